"""L1 distances between sparse masses: both totals, less twice what the two have in common.

A strip of columns is spread out as in `counting`, so edges that most texts share cost no more than a dense
loop. Sums of whole numbers are exact, and so are the same in any order.
"""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, kernel
from treepairs.kernels.cpu.counting import forget_strip, room_for_strips, spread_strip
from treepairs.kernels.cpu.lanes import LANES, convert, load, minimum, splat, store
from treepairs.kernels.cpu.tables import Table, allocate, in_strips
from treepairs.kernels.interface import FULL_MASS, Masses

_FARTHEST = np.float32(2 * FULL_MASS)


class _Side(NamedTuple):
    offsets: Array
    codes: Array
    counts: Array
    totals: Array  # in strips


def manhattan(rows: Masses, columns: Masses, unit: float) -> Table:
    out = allocate(len(rows), len(columns))
    own, others = rows.derived(_side), columns.derived(_side)
    room = room_for_strips(others, max(rows.edge_count, columns.edge_count))
    _manhattan(own, others, np.float32(unit), *room, out.strips)
    return out


def _side(masses: Masses) -> _Side:
    return _Side(masses.offsets, masses.edges, masses.amounts, in_strips(masses.totals))


@kernel
def _manhattan(rows: _Side, columns: _Side, unit: float, places: Array, spread: Array, out: Array) -> None:
    for strip in range(len(out)):
        spread_strip(columns, strip, places, spread)
        totals = load(columns.totals, (strip,))
        for row in range(len(rows.offsets) - 1):
            shared = splat(np.int32(0))
            for at in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
                found = load(spread, (np.uint32(places[np.uint32(rows.codes[at])]),))
                shared += minimum(found, rows.counts[at])
            own = splat(rows.totals[row // LANES, row % LANES])
            apart = convert(own - shared, np.float32) + convert(totals - shared, np.float32)
            store(out, (strip, row), minimum(apart, _FARTHEST) * unit)
        forget_strip(columns, strip, places)
