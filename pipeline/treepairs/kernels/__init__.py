"""Loops over flat arrays. Each device has a package that offers the names in `interface.Kernels`.

Its `backward` package offers those in `interface.Backward`.
"""

from importlib import import_module
from typing import cast

from treepairs.kernels.interface import Backward, Kernels

_PACKAGES = {"cpu": "treepairs.kernels.cpu", "cuda": "treepairs.kernels.cuda"}


def kernels_for(device: str) -> Kernels:
    return cast(Kernels, import_module(_PACKAGES[device]))


def backward_for(device: str) -> Backward:
    return cast(Backward, import_module(".backward", _PACKAGES[device]))


def are_for_cpu(kernels: Kernels) -> bool:
    """Those have `bounds` and `nested_streaming` too."""
    return getattr(kernels, "__name__", "") == _PACKAGES["cpu"]
