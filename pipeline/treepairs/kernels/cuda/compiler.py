"""Every Triton option, and how a kernel's programs are laid over a table."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import triton
import triton.language as tl

Tensor: TypeAlias = tl.tensor  # inside a kernel: a pointer, a number, or a block of either
Count: TypeAlias = tl.int32  # an argument whose value never causes a recompilation
Real: TypeAlias = tl.float32

INFINITY = tl.constexpr(float("inf"))

# A fused multiply-add rounds differently, which would make a distance depend on the kernel chosen.
# Without a number of registers to use, the assembler spills some to fit more warps.
_OPTIONS = {"enable_fp_fusion": False, "maxnreg": 168, "num_stages": 1}

inline = triton.jit


class Kernel:
    """Its last two arguments are the HEIGHT and WIDTH of the patch that one program computes."""

    def __init__(self, function: Callable[..., None], warps: int) -> None:
        parameters = inspect.signature(function).parameters
        counts = [name for name, parameter in parameters.items() if parameter.annotation is Count]
        self.compiled, self.warps = triton.jit(function, do_not_specialize=counts), warps

    def launch(self, shape: tuple[int, ...], patch: tuple[int, int], *arguments: Any) -> None:
        programs = -(-shape[0] // patch[0]) * -(-shape[1] // patch[1])
        self.compiled[(programs,)](*arguments, *patch, num_warps=self.warps, **_OPTIONS)


def kernel(warps: int = 4) -> Callable[[Callable[..., None]], Kernel]:
    return lambda function: Kernel(function, warps)


@inline
def own_patch(height: Tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> Any:
    """This program's rows and columns, some perhaps past the edge.

    Programs that run together lie one below the other, so what they gather by column is in the L2 cache.
    """
    down = tl.cdiv(height, HEIGHT)
    program = tl.program_id(0)
    return program % down * HEIGHT + tl.arange(0, HEIGHT), program // down * WIDTH + tl.arange(0, WIDTH)
