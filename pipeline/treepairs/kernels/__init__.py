"""Loops over flat arrays. Each device has a package that offers the names in `interface.Kernels`."""

from importlib import import_module
from typing import cast

from treepairs.kernels.interface import Kernels

_PACKAGES = {"cpu": "treepairs.kernels.cpu", "cuda": "treepairs.kernels.cuda"}


def kernels_for(device: str) -> Kernels:
    return cast(Kernels, import_module(_PACKAGES[device]))
