"""Caps for the children of a dict, and a lower bound that often shows a pair of bags to be beyond its cap.

A table of *caps* goes with a table of distances. Where a distance is beyond its cap, any value that
is beyond it too will do. Below 0, none matters.
"""

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import (
    LANES,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    summed,
    where,
)
from treepairs.kernels.cpu.tables import Table, allocate, in_strips, transposed
from treepairs.kernels.interface import Index, Matrix

_MARGIN = 1 + 1e-3  # far more than any sum here is rounded by
_LEAST = 1e-15  # whose square is still above 0, so that no bound is rounded to 0


def caps_of(row_limits: Matrix, column_limits: Matrix) -> Table:
    """A pair matters if it is within either limit."""
    caps = allocate(len(row_limits), len(column_limits))
    with np.errstate(over="ignore"):
        rows, columns = (each * np.float32(_MARGIN) for each in (row_limits, in_strips(column_limits)))
    np.maximum(rows[:, None], columns[:, None], out=caps.strips[:, : len(rows)])
    return caps


def child_caps(caps: Table, sums: Table, rows: Index, columns: Index, weight: float, norm: int) -> Table:
    """For the child of `add_child`: the most that any dict which has the pair of values leaves it."""
    by_row, out = allocate(rows.max() + 1, len(columns)), allocate(columns.max() + 1, rows.max() + 1)
    by_row.strips[...] = out.strips[...] = -1
    _room_left(caps.strips, sums.strips, rows, np.float32(weight), norm == 2, by_row.strips)
    _most_of_each(transposed(by_row).strips, columns, out.strips)
    return out


@kernel
def _room_left(caps: Array, sums: Array, rows: Array, weight: float, squared: bool, out: Array) -> None:
    for strip in range(len(out)):
        for row in range(len(rows)):
            cap = load(caps, (strip, row))
            room = (cap * cap if squared else cap) - load(sums, (strip, row))
            share = (room + _LEAST**2) / weight
            most = (sqrt(share) if squared else share) + _LEAST
            most = where(cap < 0, -1, where(room < 0, -1, most))
            store(out, (strip, rows[row]), maximum(most, load(out, (strip, rows[row]))))


@kernel
def _most_of_each(table: Array, picks: Array, out: Array) -> None:
    for strip in range(len(out)):
        for row in range(len(picks)):
            store(
                out, (strip, picks[row]), maximum(load(table, (strip, row)), load(out, (strip, picks[row])))
            )


@inline
def find_nearest(table: Array, items: Array, out: Array) -> None:
    """out[v] = the distance from column v of the table to the closest of the items."""
    for strip in range(len(table)):
        nearest = splat(np.float32(np.inf))
        for item in items:
            nearest = minimum(load(table, (strip, item)), nearest)
        store(out, (strip * LANES,), nearest)


@inline
def lower_bound(costs: Array, nearest: Array, rows: Array, null: int, width: int, partial: bool) -> float:
    """Each row pays at least its least cost, and each column at least the least that is then left.

    The costs are laid out as for the solvers, and `nearest` has each row's least.
    """
    padding, of_rows, of_columns = width - len(rows) if partial else 0, 0.0, 0.0
    for item in rows:
        of_rows += nearest[item]
    for at in range(0, width, LANES):
        least = load(costs, (null, at)) - nearest[null] if padding else splat(np.float32(np.inf))
        for item in rows:
            least = minimum(load(costs, (item, at)) - nearest[item], least)
        of_columns += summed(where(lane_numbers() < width - at, least, 0))
    if partial:
        return of_rows + padding * nearest[null] + of_columns
    return of_rows / len(rows) + of_columns / width
