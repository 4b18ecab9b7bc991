"""Chamfer and Hausdorff distances from a table of distinct items.

They factor: once each item's distance to the nearest item of each bag is known, a pair of bags
costs n + m additions instead of n x m comparisons, and every step works on whole vectors.
"""

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import LANES, Lanes, convert, load, maximum, minimum, splat, store, transpose
from treepairs.kernels.cpu.tables import Table, allocate, scratch, transposed
from treepairs.kernels.interface import RUN, Bags


def group_items(sharing: float) -> int:
    """Items that many bags share repay a large table; otherwise it should stay in the cache."""
    return 4096 if sharing > 2 else 768


def nearest_items(items: Table, rows: Bags, columns: Bags, worst: bool) -> Table:
    flipped = _one_way(items, rows, columns, worst)
    if rows is columns:
        out = flipped._replace(strips=flipped.strips.copy())
    else:
        out = _one_way(transposed(items), columns, rows, worst)
    _both_ways(out.strips, flipped.strips, worst, scratch(LANES, LANES))
    return out


def _one_way(items: Table, targets: Bags, sources: Bags, worst: bool) -> Table:
    """[s, t] = the mean or worst distance from the items of source s to the nearest in target t."""
    near, out = allocate(items.columns, len(targets)), allocate(len(sources), len(targets))
    _nearest_in_bag(items.strips, targets.offsets, targets.items, near.strips, scratch(LANES, LANES))
    _over_bag(near.strips, sources.offsets, sources.items, worst, out.strips)
    return out


@kernel
def _nearest_in_bag(table: Array, offsets: Array, items: Array, out: Array, square: Array) -> None:
    """out[u, b] = the distance from column u of the table to the closest item of bag b."""
    for strip in range(len(table)):
        for block in range(len(out)):
            for lane in range(LANES):
                bag = min(block * LANES + lane, len(offsets) - 2)
                nearest = splat(np.float32(np.inf))
                for item in items[offsets[bag] : offsets[bag + 1]]:
                    nearest = minimum(nearest, load(table, (strip, item)))
                store(square, (lane,), nearest)
            transpose(square, (0,), out, (block, strip * LANES))


@kernel
def _over_bag(table: Array, offsets: Array, items: Array, worst: bool, out: Array) -> None:
    """out[b] = the mean, or the largest, of the table's rows for the items of bag b."""
    for strip in range(len(table)):
        for bag in range(len(offsets) - 1):
            own = items[offsets[bag] : offsets[bag + 1]]
            store(out, (strip, bag), _largest(table, strip, own) if worst else _mean(table, strip, own))


@inline
def _largest(table: Array, strip: int, items: Array) -> Lanes:
    largest = splat(np.float32(0))
    for item in items:
        largest = maximum(largest, load(table, (strip, item)))
    return largest


@inline
def _mean(table: Array, strip: int, items: Array) -> Lanes:
    share = np.float32(1) / np.float32(len(items))
    if len(items) <= RUN:
        return _sum(table, strip, items) * share
    total = splat(0.0)
    for start in range(0, len(items), RUN):
        total += convert(_sum(table, strip, items[start : start + RUN]), np.float64)
    return convert(total, np.float32) * share


@inline
def _sum(table: Array, strip: int, items: Array) -> Lanes:
    total = splat(np.float32(0))
    for item in items:
        total += load(table, (strip, item))
    return total


@kernel
def _both_ways(table: Array, flipped: Array, worst: bool, square: Array) -> None:
    for strip in range(len(table)):
        for block in range(len(flipped)):
            transpose(flipped, (block, strip * LANES), square, (0,))
            for lane in range(LANES):
                there, back = load(table, (strip, block * LANES + lane)), load(square, (lane,))
                store(table, (strip, block * LANES + lane), maximum(there, back) if worst else there + back)
