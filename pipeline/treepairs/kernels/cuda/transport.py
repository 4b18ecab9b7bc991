"""Partial and Wasserstein distances. Matchings are solved on the device, and the rest on the CPU.

As on the CPU, the larger bag of a pair (of two as large, the one with the larger digest) gives the
columns, so a pair is solved the same way whichever side of a tile each bag is on.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from treepairs.columns.numbering import compact
from treepairs.kernels.cuda.compiler import Count, Kernel, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.host import from_cpu
from treepairs.kernels.cuda.memory import resident
from treepairs.kernels.cuda.solver import assignment
from treepairs.kernels.cuda.tables import Table, View, empty, extent, listed, to_numpy, view
from treepairs.kernels.interface import Bags, Index, Matrix

_BATCHES = {4: 32, 8: 16, 16: 4, 32: 2, 64: 1, 128: 1, 256: 1}  # problems to a warp, by their width
LARGEST_MATCHING = max(_BATCHES)


class Side(NamedTuple):
    offsets: Any
    items: Any
    digests: Any


def cheapest_transport(items: Table, rows: Bags, columns: Bags, partial: bool) -> Table:
    out = empty(len(rows), len(columns)).zero_()
    match_where_larger(_match, out, items, rows, columns, partial)
    if rows is not columns:
        match_where_larger(_match, out.T, items.T, columns, rows, partial)
    for rest in left_to_cpu(rows, columns, partial):
        torch.maximum(out[rest.place], _on_cpu(rest, items, partial), out=out[rest.place])
    return out


class _Part(NamedTuple):
    bags: Bags
    items: Index  # the table's number for each of theirs


class Rest(NamedTuple):
    """A part of a table that has pairs which the device does not solve."""

    what: str
    pairs: int
    place: tuple[slice, slice]
    rows: _Part
    columns: _Part

    @property
    def items(self) -> tuple[torch.Tensor, torch.Tensor]:
        return resident(self.rows.items)[:, None], resident(self.columns.items)


def left_to_cpu(rows: Bags, columns: Bags, partial: bool) -> Iterator[Rest]:
    n, m, matched_rows, matched_columns = len(rows), len(columns), _matched(rows), _matched(columns)
    if partial:
        for top, left in (
            (slice(matched_rows, n), slice(0, m)),
            (slice(0, matched_rows), slice(matched_columns, m)),
        ):
            if pairs := (top.stop - top.start) * (left.stop - left.start):
                yield Rest("large bags", pairs, (top, left), _part(rows, top), _part(columns, left))
    elif pairs := n * m - _equal_pairs(rows.sizes[:matched_rows], columns.sizes[:matched_columns]):
        place = slice(0, n), slice(0, m)
        own = _part(rows, place[0])
        yield Rest("transport", pairs, place, own, own if rows is columns else _part(columns, place[1]))


def _matched(bags: Bags) -> int:
    """How many of the first bags are small enough for the device."""
    return int(np.searchsorted(bags.sizes, LARGEST_MATCHING, side="right"))


def _equal_pairs(row_sizes: Index, column_sizes: Index) -> int:
    own, others = (np.bincount(sizes, minlength=LARGEST_MATCHING + 1) for sizes in (row_sizes, column_sizes))
    return int(own @ others)


def _part(bags: Bags, chosen: slice) -> _Part:
    offsets = bags.offsets[chosen.start : chosen.stop + 1]
    items = np.append(bags.items[offsets[0] : offsets[-1]], bags.null)
    used, numbers = compact(items, items.max() + 1)
    kept = Bags(offsets - offsets[0], numbers[:-1].astype(np.int32), int(numbers[-1]), bags.digests[chosen])
    return _Part(kept, used)


def _on_cpu(rest: Rest, items: Table, partial: bool) -> Table:
    def solve() -> Matrix:
        from treepairs.kernels import cpu

        costs, bags = cpu.from_numpy(to_numpy(items[rest.items])), (rest.rows.bags, rest.columns.bags)
        return cpu.to_numpy(cpu.cheapest_transport(costs, *bags, partial, LARGEST_MATCHING))

    return from_cpu(rest.what, rest.pairs, solve)


def _signed_digests(bags: Bags) -> Any:
    return (bags.digests ^ np.uint64(1 << 63)).view(np.int64)


def match_where_larger(
    match: Kernel, pairs: Table, items: Table, larger: Bags, others: Bags, partial: bool, *more: View
) -> None:
    """Launch a kernel like `_match` for each width of problem."""
    sides = [Side(*listed(bags), resident(bags.derived(_signed_digests))) for bags in (larger, others)]
    first = 0
    for width, batch in _BATCHES.items():
        stop, count = (int(np.searchsorted(bags.sizes, width, side="right")) for bags in (larger, others))
        if stop > first and count:
            options = others.null, int(partial), int(larger is others), width
            tables = *more, view(pairs), view(items)
            match.launch((count, stop - first), (batch, 1), *tables, *sides, first, count, *options)
        first = stop


@kernel(warps=1)
def _match(
    out: View,
    table: View,
    larger: Side,
    others: Side,
    first: Count,
    count: Count,
    null: Count,
    partial: Count,
    mirror: Count,
    LANES: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    batch, place = own_patch(count, HEIGHT, WIDTH)
    bag, batch = first + tl.max(place), batch[:, None]
    wanted = is_smaller(larger, bag, others, batch, count, partial)
    total, _, _, size = solved(table, larger, bag, others, batch, count, null, wanted, LANES)
    distance = tl.div_rn(total, tl.where(partial != 0, 1, size).to(tl.float32))
    row, column = bag.to(tl.int64), batch.to(tl.int64)
    tl.store(out.start + row * out.down + column * out.across, distance, wanted)
    tl.store(out.start + column * out.down + row * out.across, distance, wanted & (mirror != 0))


@inline
def is_smaller(
    larger: Side, bag: Tensor, others: Side, batch: Tensor, count: Tensor, partial: Tensor
) -> Tensor:
    """Which of a batch of the first `count` others the bag is matched with. An equal one is at distance 0."""
    size, sizes = extent(larger.offsets, bag, bag + 1)[1], extent(others.offsets, batch, count)[1]
    goes_second = tl.load(others.digests + batch, batch < count, 0) < tl.load(larger.digests + bag)
    return (batch < count) & tl.where(sizes == size, goes_second, (sizes < size) & (partial != 0))


@inline
def solved(
    table: View,
    larger: Side,
    bag: Tensor,
    others: Side,
    batch: Tensor,
    count: Tensor,
    null: Tensor,
    wanted: Tensor,
    LANES: tl.constexpr,
) -> Any:
    """Each matching's cost, the bag's items, their partners, and the bag's size."""
    start, size = extent(larger.offsets, bag, bag + 1)
    starts, sizes = extent(others.offsets, batch, count)
    lanes = tl.broadcast_to(tl.arange(0, LANES)[None, :], (batch.shape[0], LANES))
    own = tl.load(larger.items + start + tl.minimum(lanes, size - 1))
    columns = table.start + own.to(tl.int64) * table.down
    heights = tl.where(wanted, sizes, 0)
    total, partners = assignment(columns, table.across, others.items + starts, heights, null, lanes < size)
    return total, own, partners, size
