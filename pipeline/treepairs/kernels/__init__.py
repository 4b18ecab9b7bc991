"""Loops over flat arrays. Each device has a package that offers the names in `interface.Kernels`."""

from importlib import import_module
from typing import cast

from treepairs.errors import InputError, require_choice
from treepairs.kernels.interface import Kernels

_PACKAGES = {"cpu": "treepairs.kernels.cpu"}


def choose_device(device: str) -> str:
    require_choice("device", device, ("auto", "cpu", "cuda"))
    if device == "cuda":
        raise InputError("This version of treepairs has no CUDA kernels. Pass --device cpu.")
    return "cpu"


def kernels_for(device: str) -> Kernels:
    return cast(Kernels, import_module(_PACKAGES[device]))
