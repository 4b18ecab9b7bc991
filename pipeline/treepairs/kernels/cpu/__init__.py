"""The kernels for CPUs, in Numba."""

from treepairs.kernels.cpu.counting import count_categories, jaccard
from treepairs.kernels.cpu.dicts import add_child, leaf_sums
from treepairs.kernels.cpu.nearest import group_items, nearest_items
from treepairs.kernels.cpu.selection import keep_nearest, within_radius
from treepairs.kernels.cpu.streaming import nearest_leaves, prefers_streaming
from treepairs.kernels.cpu.tables import empty, from_numpy, is_finite, paste, scale_bags, to_numpy, transposed
from treepairs.kernels.cpu.transport import cheapest_transport

__all__ = [
    "add_child",
    "cheapest_transport",
    "count_categories",
    "empty",
    "from_numpy",
    "group_items",
    "is_finite",
    "jaccard",
    "keep_nearest",
    "leaf_sums",
    "nearest_items",
    "nearest_leaves",
    "paste",
    "prefers_streaming",
    "scale_bags",
    "to_numpy",
    "transposed",
    "within_radius",
]
