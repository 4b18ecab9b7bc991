"""The kernels for CPUs, in Numba."""

from treepairs.kernels.cpu.counting import count_categories, jaccard
from treepairs.kernels.cpu.dicts import add_child, leaf_sums
from treepairs.kernels.cpu.host import OUT_OF_MEMORY, from_cpu, release, take_cpu_work
from treepairs.kernels.cpu.masses import manhattan
from treepairs.kernels.cpu.nearest import group_items, nearest_items
from treepairs.kernels.cpu.selection import empty_heaps, keep_nearest, keys_in, within_radius
from treepairs.kernels.cpu.streaming import nearest_leaves, prefers_streaming
from treepairs.kernels.cpu.tables import empty, from_numpy, is_finite, paste, scale_bags, to_numpy, transposed
from treepairs.kernels.cpu.transport import cheapest_transport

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
