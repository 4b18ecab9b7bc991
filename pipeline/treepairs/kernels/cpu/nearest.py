"""Chamfer and Hausdorff distances from a table of distinct items.

They factor: once each item's distance to the nearest item of each bag is known, a pair of bags
costs n + m additions instead of n x m comparisons, and every step works on whole vectors.
"""

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import (
    LANES,
    Lanes,
    convert,
    load,
    maximum,
    minimum,
    splat,
    store,
    transpose,
    where,
)
from treepairs.kernels.cpu.tables import Table, allocate, copied, scratch, transposed
from treepairs.kernels.interface import RUN, Bags


def group_items(sharing: float) -> int:
    """Items that many bags share repay a large table; otherwise it should stay in the cache."""
    return 4096 if sharing > 2 else 768


def nearest_items(items: Table, rows: Bags, columns: Bags, worst: bool) -> Table:
    back = one_way(items, rows, columns, worst)
    there = copied(back) if rows is columns else one_way(transposed(items), columns, rows, worst)
    return both_ways(there, back, worst)


def one_way(
    items: Table,
    targets: Bags,
    sources: Bags,
    worst: bool,
    nearest: Array | None = None,
    farthest: Array | None = None,
) -> Table:
    """[s, t] = the mean or worst distance from the items of source s to the nearest in target t.

    If given, the strips nearest[t, u] and farthest[s, t] are told which items those were.
    """
    near, out = allocate(items.columns, len(targets)), allocate(len(sources), len(targets))
    _nearest_in_bag(items.strips, targets.offsets, targets.items, near.strips, nearest, scratch(LANES, LANES))
    _over_bag(near.strips, sources.offsets, sources.items, worst, out.strips, farthest)
    return out


def both_ways(there: Table, back: Table, worst: bool) -> Table:
    """Overwrites `there`."""
    _both_ways(there.strips, back.strips, worst, scratch(LANES, LANES))
    return there


@kernel
def _nearest_in_bag(
    table: Array, offsets: Array, items: Array, out: Array, chosen: Array | None, square: Array
) -> None:
    """out[u, b] = the distance from column u of the table to the closest item of bag b."""
    for strip in range(len(table)):
        for block in range(len(out)):
            bags = range(block * LANES, min((block + 1) * LANES, len(offsets) - 1))
            for lane, bag in enumerate(bags):
                nearest, which = splat(np.float32(np.inf)), splat(items[offsets[bag]])
                for item in items[offsets[bag] : offsets[bag + 1]]:
                    distances = load(table, (strip, item))
                    nearest, which = minimum(distances, nearest), where(distances < nearest, item, which)
                store(square, (lane,), nearest)
                if chosen is not None:
                    store(chosen, (strip, bag), which)
            for lane in range(len(bags), LANES):  # padding must hold ordinary numbers
                store(square, (lane,), load(square, (lane - 1,)))
            transpose(square, (0,), out, (block, strip * LANES))


@kernel
def _over_bag(
    table: Array, offsets: Array, items: Array, worst: bool, out: Array, chosen: Array | None
) -> None:
    """out[b] = the mean, or the largest, of the table's rows for the items of bag b."""
    for strip in range(len(table)):
        for bag in range(len(offsets) - 1):
            own = items[offsets[bag] : offsets[bag + 1]]
            if worst:
                largest, which = _largest(table, strip, own)
                store(out, (strip, bag), largest)
                if chosen is not None:
                    store(chosen, (strip, bag), which)
            else:
                store(out, (strip, bag), _mean(table, strip, own))


@inline
def _largest(table: Array, strip: int, items: Array) -> tuple[Lanes, Lanes]:
    largest, which = splat(np.float32(0)), splat(items[0])
    for item in items:
        distances = load(table, (strip, item))
        largest, which = maximum(distances, largest), where(distances > largest, item, which)
    return largest, which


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
