"""The backward passes of the GPU's kernels, in files of the same names."""

from treepairs.kernels.cuda.backward.dicts import child_slopes, leaf_slopes, through_root
from treepairs.kernels.cuda.backward.nearest import traced_nearest
from treepairs.kernels.cuda.backward.streaming import streamed_slopes
from treepairs.kernels.cuda.backward.tables import add_transposed, cut, from_tensor, inner, to_tensor
from treepairs.kernels.cuda.backward.transport import transport_slopes

__all__ = [
    "add_transposed",
    "child_slopes",
    "cut",
    "from_tensor",
    "inner",
    "leaf_slopes",
    "streamed_slopes",
    "through_root",
    "to_tensor",
    "traced_nearest",
    "transport_slopes",
]
