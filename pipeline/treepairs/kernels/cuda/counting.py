"""Distances that depend only on how many codes two bags share: bags of categories, and n-gram sets.

The counts of some column bags are spread into a dense table with a row for each code.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import triton.language as tl

from treepairs.kernels.cuda.compiler import Count, Real, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.memory import resident
from treepairs.kernels.cuda.tables import Table, View, aligned, at, empty, extent, inside, view
from treepairs.kernels.interface import Bags, Codes, Counts

_SPREAD_ENTRIES = 2**25


class Counted(NamedTuple):
    """`Counts` and the bags' offsets, on the device."""

    offsets: Any
    codes: Any
    counts: Any
    nulls: Any
    item_offsets: Any


def count_categories(rows: Bags, columns: Bags, recode: Codes, distance: str, missing: float) -> Table:
    out, counts = empty(len(rows), len(columns)), columns.counts
    own, others = _counted(rows), _counted(columns)
    codes = max(int(recode.max()), int(counts.codes.max(initial=0))) + 1
    for first, part, spread in spread_in_steps(out, counts, codes):
        sides = own, resident(recode), others, first, view(spread)
        _count.launch(part.shape, (16, 32), view(part), *part.shape, *sides, float(missing), distance)
    return out


def spread_in_steps(out: Table, columns: Counts, codes: int) -> Iterator[tuple[int, Table, Table]]:
    """For some columns at a time: the first, their part of `out`, and their counts by [code, column]."""
    step, counts = aligned(min(out.shape[1], max(_SPREAD_ENTRIES // codes, 1))), resident(columns.counts)
    spread = counts.new_zeros((codes, step))
    for first in range(0, out.shape[1], step):
        part = out[:, first : first + step]
        listed = slice(columns.offsets[first], columns.offsets[first + part.shape[1]])
        places = resident(columns.codes)[listed], resident(columns.owners)[listed] - first
        spread[places] = counts[listed]
        yield first, part, spread
        spread[places] = torch.zeros_like(counts[listed])


def jaccard(rows: Bags, columns: Bags, recode: Codes, missing: float) -> Table:
    return count_categories(rows, columns, recode, "jaccard", missing)


def _counted(bags: Bags) -> Counted:
    own = bags.counts
    arrays: list[Any] = [own.offsets, own.codes, own.counts, own.nulls, bags.offsets]
    return Counted(*map(resident, arrays))


@kernel()
def _count(
    out: View,
    height: Count,
    width: Count,
    own: Counted,
    recode: Tensor,
    others: Counted,
    first: Count,
    spread: View,
    missing: Real,
    DISTANCE: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    n, null_n = _sizes(own, rows, height)
    m, null_m = _sizes(others, first + columns, first + width)
    n, null_n, m, null_m = n[:, None], null_n[:, None], m[None, :], null_m[None, :]
    starts, distinct = extent(own.offsets, rows, height)
    # Shared items or mass; or how many of the row's items are met, and how many of the column's.
    shared = tl.zeros((HEIGHT, WIDTH), tl.float64 if DISTANCE == "wasserstein" else tl.float32)
    met = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for k in range(tl.max(distinct)):
        codes = tl.load(recode + tl.load(own.codes + starts + k, k < distinct, 0), k < distinct, -1)
        counts = tl.load(own.counts + starts + k, k < distinct, 0.0)[:, None]
        found = tl.load(at(spread, codes, columns), (codes >= 0)[:, None] & (columns < width)[None, :], 0.0)
        if DISTANCE == "wasserstein":
            shared += tl.minimum(found.to(tl.float64) * n, counts.to(tl.float64) * m)
        elif DISTANCE == "partial" or DISTANCE == "jaccard":
            shared += tl.minimum(found, counts)
        else:
            shared, met = shared + tl.where(found == 0, 0.0, counts), met + found
    common, gap = shared.to(tl.float64), tl.cast(missing, tl.float64)
    if DISTANCE == "jaccard":
        union = n + m - common
        result = tl.where(null_n + null_m == 0, (union - common) / union, tl.abs(null_n - null_m) * gap)
    elif DISTANCE == "partial":
        result = _move(n - null_n - common, m - null_m - common, gap)
    elif DISTANCE == "wasserstein":
        result = _move((n - null_n) * m - common, (m - null_m) * n - common, gap) / (n * m)
    else:
        there = _one_way(n, null_n, common, m, null_m, gap, DISTANCE == "hausdorff")
        back = _one_way(m, null_m, met.to(tl.float64), n, null_n, gap, DISTANCE == "hausdorff")
        result = tl.maximum(there, back) if DISTANCE == "hausdorff" else there + back
    tl.store(at(out, rows, columns), result.to(tl.float32), inside(rows, columns, height, width))


@inline
def _sizes(side: Counted, bags: Tensor, count: Tensor) -> Any:
    """How many items each bag has, and how many of them are null."""
    sizes = extent(side.item_offsets, bags, count)[1]
    return sizes.to(tl.float64), tl.load(side.nulls + bags, bags < count, 0).to(tl.float64)


@inline
def _move(left: Tensor, right: Tensor, missing: Tensor) -> Tensor:
    """What is left on both sides pairs up at cost 1, and the rest goes to nulls."""
    return tl.minimum(left, right) + tl.abs(left - right) * missing


@inline
def _one_way(
    n: Tensor, null_n: Tensor, met: Tensor, m: Tensor, null_m: Tensor, missing: Tensor, WORST: tl.constexpr
) -> Tensor:
    """The mean or worst distance from one bag's items to the nearest of the other's."""
    unmet, stray_nulls = n - null_n - met, tl.where(null_m == 0, null_n, 0.0)
    each = tl.where(null_m == 0, 1.0, tl.where(null_m == m, missing, tl.minimum(missing, 1.0)))
    worst = tl.maximum(tl.where(unmet == 0, 0.0, each), tl.where(stray_nulls == 0, 0.0, missing))
    return worst if WORST else (unmet * each + stray_nulls * missing) / n
