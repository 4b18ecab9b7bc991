"""Partial and Wasserstein distances, backwards: a pair's slope follows the mass that its plan moves."""

from itertools import permutations

import numpy as np

from treepairs.kernels.cpu.backward.tables import add_transposed
from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import LANES
from treepairs.kernels.cpu.solvers import FREE, Search, assignment, transport
from treepairs.kernels.cpu.tables import Table, to_numpy, transposed, zeros
from treepairs.kernels.cpu.transport import (
    LARGEST_TRANSPORT,
    Side,
    lay_along_lanes,
    plan_by_pot,
    side,
    workspace,
)
from treepairs.kernels.interface import Bags

# The first n! are the orders of n items.
_ORDERS = np.array([order[::-1] for order in permutations((2, 1, 0))])


def transport_slopes(
    slopes: Table, items: Table, rows: Bags, columns: Bags, partial: bool, matched: int = 0
) -> Table:
    """Pairs of one size, up to `matched`, are left out: a GPU has them."""
    if rows is columns:
        both = transposed(slopes)
        both.strips[...] += slopes.strips
        return _where_larger(both, items, rows, columns, partial, matched)
    out = _where_larger(slopes, items, rows, columns, partial, matched)
    add_transposed(out, _where_larger(transposed(slopes), transposed(items), columns, rows, partial, matched))
    return out


def _where_larger(
    slopes: Table, items: Table, larger: Bags, others: Bags, partial: bool, matched: int
) -> Table:
    out, work = zeros(items.rows, items.columns), workspace(items, larger, partial)
    _follow_plans(
        slopes.strips, items.strips, side(larger), side(others), partial, matched, *work, out.strips
    )
    if larger.sizes[-1] > LARGEST_TRANSPORT and not partial:
        costs, wanted = to_numpy(items), to_numpy(slopes)
        n, m = larger.sizes[:, None], others.sizes
        for bag, other in np.argwhere((wanted != 0) & (n > LARGEST_TRANSPORT) & (m > 1) & (m < n)):
            (own, theirs), plan = plan_by_pot(costs, larger.at(bag), others.at(other))
            np.add.at(out.strips, (theirs // LANES, own, theirs % LANES), wanted[bag, other] * plan)
    return out


@kernel
def _follow_plans(
    slopes: Array,
    table: Array,
    larger: Side,
    others: Side,
    partial: bool,
    matched: int,
    costs: Array,
    square: Array,
    matching: Search,
    moving: Search,
    out: Array,
) -> None:
    """Equal bags are passed over: they are at distance 0 whatever the settings."""
    for bag in range(len(larger.digests)):
        own = larger.items[larger.offsets[bag] : larger.offsets[bag + 1]]
        width, is_laid = len(own), False
        for other in range(len(others.digests)):
            slope = slopes[other // LANES, bag, other % LANES]
            if slope == 0:
                continue
            rows = others.items[others.offsets[other] : others.offsets[other + 1]]
            if len(rows) > width:
                break
            if len(rows) == width and (width <= matched or others.digests[other] >= larger.digests[bag]):
                continue
            if not is_laid:
                lay_along_lanes(table, own, costs, square)
                is_laid = True
            if partial or len(rows) == width:
                if width <= 3:
                    _match_tiny(matching.holder, costs, rows, others.null, width)
                else:
                    assignment(matching, costs, rows, others.null, width)
                for column in range(width):
                    row = matching.holder[column]
                    item = others.null if row == FREE else rows[row]
                    _add(out, own[column], item, slope if partial else slope / width)
            elif len(rows) == 1:
                for column in range(width):
                    _add(out, own[column], rows[0], slope / width)
            elif width <= LARGEST_TRANSPORT:
                transport(moving, costs, rows, width)
                unit = slope * np.gcd(width, len(rows)) / (width * len(rows))
                for column in range(width):
                    for row in range(len(rows)):
                        if moving.flow[column, row]:
                            _add(out, own[column], rows[row], unit * moving.flow[column, row])


@inline
def _add(out: Array, row: int, column: int, slope: float) -> None:
    out[column // LANES, row, column % LANES] += slope


@inline
def _match_tiny(holder: Array, costs: Array, rows: Array, null: int, width: int) -> None:
    cheapest, best = np.inf, 0
    for order in range(6 if width == 3 else width):
        total = 0.0
        for column in range(width):
            row = _ORDERS[order, column]
            total += costs[rows[row] if row < len(rows) else null, column]
        if total < cheapest:
            cheapest, best = total, order
    for column in range(width):
        holder[column] = _ORDERS[best, column] if _ORDERS[best, column] < len(rows) else FREE
