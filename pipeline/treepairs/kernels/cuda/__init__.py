"""The kernels for NVIDIA GPUs, in Triton, on PyTorch tensors."""

from treepairs.kernels.cuda.counting import count_categories, jaccard
from treepairs.kernels.cuda.dicts import add_child, leaf_sums
from treepairs.kernels.cuda.host import from_cpu, take_cpu_work
from treepairs.kernels.cuda.masses import manhattan
from treepairs.kernels.cuda.memory import OUT_OF_MEMORY, release
from treepairs.kernels.cuda.nearest import group_items, nearest_items
from treepairs.kernels.cuda.selection import empty_heaps, keep_nearest, keys_in, within_radius
from treepairs.kernels.cuda.streaming import nearest_leaves, prefers_streaming
from treepairs.kernels.cuda.tables import (
    empty,
    from_numpy,
    is_finite,
    paste,
    scale_bags,
    to_numpy,
    transposed,
)
from treepairs.kernels.cuda.transport import cheapest_transport

__all__ = [
    "OUT_OF_MEMORY",
    "add_child",
    "cheapest_transport",
    "count_categories",
    "empty",
    "empty_heaps",
    "from_cpu",
    "from_numpy",
    "group_items",
    "is_finite",
    "jaccard",
    "keep_nearest",
    "keys_in",
    "leaf_sums",
    "manhattan",
    "nearest_items",
    "nearest_leaves",
    "paste",
    "prefers_streaming",
    "release",
    "scale_bags",
    "take_cpu_work",
    "to_numpy",
    "transposed",
    "within_radius",
]
