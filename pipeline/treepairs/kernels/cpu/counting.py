"""Distances that depend only on how many codes two bags share: bags of categories, and n-gram sets.

The counts of a strip of column bags are spread into a small dense table, so a row bag meets all 32
with one vector operation for each of its distinct codes.
"""

from typing import Any, NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import (
    LANES,
    Lanes,
    absolute,
    convert,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from treepairs.kernels.cpu.tables import Table, allocate, in_strips, scratch
from treepairs.kernels.interface import Bags, Codes

_CHAMFER, _HAUSDORFF, _WASSERSTEIN, _PARTIAL, _JACCARD = range(5)
_BY_NAME = {"chamfer": _CHAMFER, "hausdorff": _HAUSDORFF, "wasserstein": _WASSERSTEIN, "partial": _PARTIAL}


class _Side(NamedTuple):
    """`Counts`, with the bags' sizes."""

    offsets: Array
    codes: Array
    counts: Array
    sizes: Array  # sizes and nulls are in strips
    nulls: Array


def count_categories(rows: Bags, columns: Bags, recode: Codes, distance: str, missing: float) -> Table:
    return _table(rows, columns, recode, _BY_NAME[distance], missing)


def jaccard(rows: Bags, columns: Bags, recode: Codes, missing: float) -> Table:
    return _table(rows, columns, recode, _JACCARD, missing)


def _table(rows: Bags, columns: Bags, recode: Codes, distance: int, missing: float) -> Table:
    out = allocate(len(rows), len(columns))
    own, others = rows.derived(_counts), columns.derived(_counts)
    room = room_for_strips(others, max(recode.max(), columns.items.max()) + 1)
    _count(own._replace(codes=recode[own.codes]), others, distance, float(missing), *room, out.strips)
    return out


def room_for_strips(columns: Any, codes: int) -> tuple[Array, Array]:
    """The `places` and the `spread` of `spread_strip`."""
    widest = int(np.diff(columns.offsets[::LANES], append=columns.offsets[-1]).max())
    # The last place stands for code -1, and like every code that a strip lacks, leads to a row of zeros.
    return np.zeros(codes + 1, np.int32), scratch(min(widest, codes) + 1, LANES, dtype=columns.counts.dtype)


def _counts(bags: Bags) -> _Side:
    counts = bags.counts
    sizes, nulls = (in_strips(each.astype(np.float64)) for each in (bags.sizes, counts.nulls))
    return _Side(counts.offsets, counts.codes, counts.counts, sizes, nulls)


@kernel
def _count(
    rows: _Side, columns: _Side, distance: int, missing: float, places: Array, spread: Array, out: Array
) -> None:
    for strip in range(len(out)):
        spread_strip(columns, strip, places, spread)
        m, null_m = load(columns.sizes, (strip,)), load(columns.nulls, (strip,))
        for row in range(len(rows.offsets) - 1):
            start, stop = rows.offsets[row], rows.offsets[row + 1]
            own = rows.codes[start:stop], rows.counts[start:stop], places, spread
            n, null_n = splat(rows.sizes.flat[row]), splat(rows.nulls.flat[row])
            if distance == _JACCARD:
                result = _jaccard(_common(*own), n, m, null_n, null_m, missing)
            elif distance == _PARTIAL:
                shared = _common(*own)
                result = _move(n - null_n - shared, m - null_m - shared, missing)
            elif distance == _WASSERSTEIN:
                shared = _common_mass(*own, n, m)
                result = _move((n - null_n) * m - shared, (m - null_m) * n - shared, missing) / (n * m)
            else:
                met_n, met_m = _met(*own)
                there = _one_way(n, null_n, met_n, m, null_m, missing, distance == _HAUSDORFF)
                back = _one_way(m, null_m, met_m, n, null_n, missing, distance == _HAUSDORFF)
                result = maximum(there, back) if distance == _HAUSDORFF else there + back
            store(out, (strip, row), convert(result, np.float32))
        forget_strip(columns, strip, places)


@inline
def spread_strip(bags: Any, strip: int, places: Array, spread: Array) -> None:
    """spread[places[code], lane] = how many of the code the strip's bag in that lane has."""
    first, last = _bags_of(bags, strip)
    store(spread, (0,), 0)
    used = 0
    for bag in range(first, last):
        for at in range(bags.offsets[bag], bags.offsets[bag + 1]):
            code = bags.codes[at]
            if not places[code]:
                used += 1
                places[code] = used
                store(spread, (used,), 0)
            spread[places[code], bag - first] = bags.counts[at]


@inline
def forget_strip(bags: Any, strip: int, places: Array) -> None:
    first, last = _bags_of(bags, strip)
    for code in bags.codes[bags.offsets[first] : bags.offsets[last]]:
        places[code] = 0


@inline
def _bags_of(bags: Any, strip: int) -> tuple[int, int]:
    return strip * LANES, min((strip + 1) * LANES, len(bags.offsets) - 1)


@inline
def _common(codes: Array, counts: Array, places: Array, spread: Array) -> Lanes:
    """The size of the intersection."""
    total = splat(np.float32(0))
    for at in range(len(codes)):
        total += minimum(load(spread, (places[codes[at]],)), counts[at])
    return convert(total, np.float64)


@inline
def _common_mass(codes: Array, counts: Array, places: Array, spread: Array, n: Lanes, m: Lanes) -> Lanes:
    """The mass that need not move, when each bag has n x m in all."""
    total = splat(0.0)
    for at in range(len(codes)):
        total += minimum(convert(load(spread, (places[codes[at]],)), np.float64) * n, counts[at] * m)
    return total


@inline
def _met(codes: Array, counts: Array, places: Array, spread: Array) -> tuple[Lanes, Lanes]:
    """How many of the row's items occur in the column's bag, and the other way round."""
    own = others = splat(np.float32(0))
    for at in range(len(codes)):
        found = load(spread, (places[codes[at]],))
        own = where(found == 0, own, own + counts[at])
        others += found
    return convert(own, np.float64), convert(others, np.float64)


@inline
def _jaccard(shared: Lanes, n: Lanes, m: Lanes, null_n: Lanes, null_m: Lanes, missing: float) -> Lanes:
    union = n + m - shared
    return where(null_n + null_m == 0, (union - shared) / union, absolute(null_n - null_m) * missing)


@inline
def _move(left: Lanes, right: Lanes, missing: float) -> Lanes:
    """What is left on both sides pairs up at cost 1, and the rest goes to nulls."""
    return minimum(left, right) + absolute(left - right) * missing


@inline
def _one_way(
    n: Lanes, null_n: Lanes, met: Lanes, m: Lanes, null_m: Lanes, missing: float, worst: bool
) -> Lanes:
    """The mean or worst distance from one bag's items to the nearest of the other's."""
    unmet, stray_nulls = n - null_n - met, where(null_m == 0, null_n, 0)
    each = where(null_m == 0, 1.0, where(null_m == m, missing, min(missing, 1.0)))
    if worst:
        return maximum(where(unmet == 0, 0, each), where(stray_nulls == 0, 0.0, missing))
    return (unmet * each + stray_nulls * missing) / n
