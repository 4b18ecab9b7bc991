"""Tables of slopes. Unlike a table of distances, one holds zeros in all its padding."""

from typing import Any

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import LANES, Lanes, convert, load, splat, store, transpose
from treepairs.kernels.cpu.tables import Table, from_numpy, scratch, to_numpy


def to_tensor(table: Table) -> Any:
    import torch

    return torch.from_numpy(to_numpy(table))


def from_tensor(tensor: Any) -> Table:
    return from_numpy(tensor.numpy())


def add_transposed(slopes: Table, other: Table) -> None:
    _add_transposed(slopes.strips, other.strips, scratch(LANES, LANES))


@kernel
def _add_transposed(slopes: Array, other: Array, square: Array) -> None:
    for strip in range(len(slopes)):
        for block in range(len(other)):
            transpose(other, (block, strip * LANES), square, (0,))
            for lane in range(LANES):
                add(slopes, (strip, block * LANES + lane), load(square, (lane,)))


def inner(slopes: Table, table: Table) -> float:
    sums = scratch(LANES, dtype=np.float64)
    _inner(slopes.strips.ravel(), table.strips.ravel(), sums)
    return float(sums.sum())


@kernel
def _inner(slopes: Array, table: Array, sums: Array) -> None:
    total = splat(0.0)
    for at in range(0, len(slopes), LANES):
        total += convert(load(slopes, (at,)), np.float64) * convert(load(table, (at,)), np.float64)
    store(sums, (0,), total)


@inline
def add(array: Array, index: tuple[int, ...], lanes: Lanes) -> None:
    store(array, index, load(array, index) + lanes)
