"""The backward passes of the CPU's kernels, in files of the same names."""

from treepairs.kernels.cpu.backward.dicts import child_slopes, leaf_slopes, through_root
from treepairs.kernels.cpu.backward.nearest import traced_nearest
from treepairs.kernels.cpu.backward.streaming import streamed_slopes
from treepairs.kernels.cpu.backward.tables import add_transposed, from_tensor, inner, to_tensor
from treepairs.kernels.cpu.backward.transport import transport_slopes
from treepairs.kernels.cpu.tables import cut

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
