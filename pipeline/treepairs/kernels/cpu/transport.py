"""Partial and Wasserstein distances: an exact solve for each pair of bags.

The larger bag of a pair (of two as large, the one with the larger digest) lies along the lanes, so a
pair is solved the same way whichever side of a tile each bag is on.
"""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.bounds import find_nearest, lower_bound
from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import LANES, load, store, transpose
from treepairs.kernels.cpu.small_matchings import SMALL, match_small
from treepairs.kernels.cpu.solvers import Search, assignment, transport
from treepairs.kernels.cpu.tables import Table, padded, raise_to_mirror, scratch, to_numpy, transposed, zeros
from treepairs.kernels.interface import Bags

LARGEST_TRANSPORT = 512  # items; POT's network simplex takes larger bags
_LEFT_TO_POT = -1.0


class Side(NamedTuple):
    offsets: Array
    items: Array
    null: int
    digests: Array


def cheapest_transport(
    items: Table, rows: Bags, columns: Bags, partial: bool, matched: int = 0, caps: Table | None = None
) -> Table:
    """Pairs of one size, up to `matched`, are left at 0: a GPU has solved them. See `bounds` for `caps`."""
    flipped = items if rows is columns else transposed(items)
    out = rest = _where_larger(items, flipped, rows, columns, partial, matched, caps)
    if rows is not columns:
        rest = _where_larger(flipped, items, columns, rows, partial, matched, caps and transposed(caps))
    raise_to_mirror(out, rest)
    return out


def _where_larger(
    items: Table, flipped: Table, larger: Bags, others: Bags, partial: bool, matched: int, caps: Table | None
) -> Table:
    """The distances from each bag to the bags that come before it; 0 for the other pairs."""
    out, work = zeros(len(larger), len(others)), workspace(items, larger, partial)
    smaller = np.searchsorted(others.sizes, larger.sizes)
    before = np.where(larger.sizes > matched, _count_before(larger, others), smaller)
    unequal = np.zeros_like(smaller) if partial else smaller  # these need transport, and the rest a matching
    match_small(flipped, larger, others, np.stack([unequal, before], axis=1), partial, out)
    left = np.where(larger.sizes > SMALL, before, unequal)
    bounding = caps.strips if caps else out.strips[:0], scratch(padded(items.columns))
    _solve_pairs(items.strips, side(larger), side(others), left, partial, *work, *bounding, out.strips)
    if larger.sizes[-1] > LARGEST_TRANSPORT and not partial:
        costs = to_numpy(items)
        for strip, bag, lane in np.argwhere(out.strips == _LEFT_TO_POT):
            pairs, plan = plan_by_pot(costs, larger.at(bag), others.at(strip * LANES + lane))
            out.strips[strip, bag, lane] = plan @ costs[pairs]
    return out


def _count_before(bags: Bags, others: Bags) -> Array:
    """How many of the others come before each bag, by size and then digest."""
    if bags is others:
        return np.arange(len(bags))
    order = np.lexsort([np.append(others.digests, bags.digests), np.append(others.sizes, bags.sizes)])
    counts = np.flatnonzero(order >= len(others)) - np.arange(len(bags))
    # The empty bag is out of that order, but two lone items are as far apart either way round.
    return np.maximum(counts, np.searchsorted(others.sizes, 2))


def side(bags: Bags) -> Side:
    return Side(bags.offsets, bags.items, bags.null, bags.digests)


def workspace(items: Table, larger: Bags, partial: bool) -> tuple[Array, Array, Search, Search]:
    width = padded(int(larger.sizes[-1]))
    matching = Search.allocate(width, np.float32)
    moving = Search.allocate(width, np.float64, 0 if partial else min(width, LARGEST_TRANSPORT))
    return scratch(len(items.strips) * LANES, width), scratch(LANES, LANES), matching, moving


@kernel
def _solve_pairs(
    table: Array,
    larger: Side,
    others: Side,
    counts: Array,
    partial: bool,
    costs: Array,
    square: Array,
    matching: Search,
    moving: Search,
    caps: Array,
    nearest: Array,
    out: Array,
) -> None:
    """Each bag meets so many of the others, from the first on. The caps may be empty."""
    for bag in range(len(counts)):
        own = larger.items[larger.offsets[bag] : larger.offsets[bag + 1]]
        width = len(own)
        if counts[bag]:
            lay_along_lanes(table, own, costs, square)
            if len(caps):
                find_nearest(table, own, nearest)
        for other in range(counts[bag]):
            rows = others.items[others.offsets[other] : others.offsets[other + 1]]
            cap = caps[other // LANES, bag, other % LANES] if len(caps) else np.inf
            bound = lower_bound(costs, nearest, rows, others.null, width, partial) if 0 <= cap < np.inf else 0
            if bound > cap:
                distance = bound
            elif partial or len(rows) == width:
                total = assignment(matching, costs, rows, others.null, width)
                distance = total if partial else total / width
            elif len(rows) == 1:
                distance = _mean(costs[rows[0], :width])
            else:
                distance = (
                    transport(moving, costs, rows, width) if width <= LARGEST_TRANSPORT else _LEFT_TO_POT
                )
            out[other // LANES, bag, other % LANES] = distance


@inline
def lay_along_lanes(table: Array, items: Array, costs: Array, square: Array) -> None:
    """costs[v, k] = the distance from the bag's k-th item to column v of the table."""
    for strip in range(len(table)):
        for at in range(0, len(items), LANES):
            for lane in range(LANES):
                store(square, (lane,), load(table, (strip, items[min(at + lane, len(items) - 1)])))
            transpose(square, (0,), costs, (strip * LANES, at))


@inline
def _mean(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


def plan_by_pot(items: Array, own: Array, others: Array) -> tuple[tuple[Array, Array], Array]:
    """The entries of the table along which mass moves between two bags, and how much."""
    import ot  # takes seconds, as it imports PyTorch

    n, m = len(own), len(others)
    costs = items[np.ix_(own, others)].astype(np.float64)
    plan, log = ot.emd(np.full(n, float(m)), np.full(m, float(n)), costs, numItermax=2**31 - 1, log=True)
    if log["warning"]:
        raise ArithmeticError(f"Transport between bags of {n} and {m} items failed: {log['warning']}")
    rows, columns = np.nonzero(plan)
    return (own[rows], others[columns]), plan[rows, columns] / (n * m)
