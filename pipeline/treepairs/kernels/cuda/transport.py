"""Partial and Wasserstein distances. Matchings are solved on the device, and the rest on the CPU.

As on the CPU, the larger bag of a pair (of two as large, the one with the larger digest) gives the
columns, so a pair is solved the same way whichever side of a tile each bag is on.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from treepairs.columns.numbering import compact
from treepairs.kernels.cuda.compiler import Count, kernel, own_patch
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
    _match_where_larger(out, items, rows, columns, partial)
    if rows is not columns:
        _match_where_larger(out.T, items.T, columns, rows, partial)
    (_match_large_bags if partial else _transport_the_rest)(out, items, rows, columns)
    return out


def _matched(bags: Bags) -> int:
    """How many of the first bags are small enough for the device."""
    return int(np.searchsorted(bags.sizes, LARGEST_MATCHING, side="right"))


def _match_large_bags(out: Table, items: Table, rows: Bags, columns: Bags) -> None:
    last_rows = slice(_matched(rows), len(rows)), slice(0, len(columns))
    last_columns = slice(0, _matched(rows)), slice(_matched(columns), len(columns))
    for top, left in (last_rows, last_columns):
        if pairs := out[top, left].numel():
            sides = _part(rows, top), _part(columns, left)
            out[top, left] = _on_cpu("large bags", pairs, items, *sides, partial=True)


def _transport_the_rest(out: Table, items: Table, rows: Bags, columns: Bags) -> None:
    if pairs := out.numel() - _equal_pairs(rows.sizes[: _matched(rows)], columns.sizes[: _matched(columns)]):
        own = _part(rows, slice(0, len(rows)))
        others = own if rows is columns else _part(columns, slice(0, len(columns)))
        torch.maximum(out, _on_cpu("transport", pairs, items, own, others, partial=False), out=out)


def _equal_pairs(row_sizes: Index, column_sizes: Index) -> int:
    own, others = (np.bincount(sizes, minlength=LARGEST_MATCHING + 1) for sizes in (row_sizes, column_sizes))
    return int(own @ others)


class _Part(NamedTuple):
    bags: Bags
    items: Index  # the table's number for each of theirs


def _part(bags: Bags, chosen: slice) -> _Part:
    offsets = bags.offsets[chosen.start : chosen.stop + 1]
    items = np.append(bags.items[offsets[0] : offsets[-1]], bags.null)
    used, numbers = compact(items, items.max() + 1)
    kept = Bags(offsets - offsets[0], numbers[:-1].astype(np.int32), int(numbers[-1]), bags.digests[chosen])
    return _Part(kept, used)


def _on_cpu(what: str, pairs: int, items: Table, rows: _Part, columns: _Part, partial: bool) -> Table:
    def solve() -> Matrix:
        from treepairs.kernels import cpu

        costs = cpu.from_numpy(to_numpy(items[resident(rows.items)[:, None], resident(columns.items)]))
        return cpu.to_numpy(cpu.cheapest_transport(costs, rows.bags, columns.bags, partial, LARGEST_MATCHING))

    return from_cpu(what, pairs, solve)


def _signed_digests(bags: Bags) -> Any:
    return (bags.digests ^ np.uint64(1 << 63)).view(np.int64)


def _match_where_larger(out: Table, items: Table, larger: Bags, others: Bags, partial: bool) -> None:
    sides = [Side(*listed(bags), resident(bags.derived(_signed_digests))) for bags in (larger, others)]
    first = 0
    for width, batch in _BATCHES.items():
        stop, count = (int(np.searchsorted(bags.sizes, width, side="right")) for bags in (larger, others))
        if stop > first and count:
            options = others.null, int(partial), int(larger is others), width
            _match.launch(
                (count, stop - first), (batch, 1), view(out), view(items), *sides, first, count, *options
            )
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
    """One of the larger bags, from `first` on, against a batch of the first `count` others."""
    batch, place = own_patch(count, HEIGHT, WIDTH)
    batch, bag = batch[:, None], first + tl.max(place)
    start, size = extent(larger.offsets, bag, bag + 1)
    starts, sizes = extent(others.offsets, batch, count)
    goes_second = tl.load(others.digests + batch, batch < count, 0) <= tl.load(larger.digests + bag)
    wanted = (batch < count) & tl.where(sizes == size, goes_second, (sizes < size) & (partial != 0))
    lanes = tl.broadcast_to(tl.arange(0, LANES)[None, :], (HEIGHT, LANES))
    own = tl.load(larger.items + start + tl.minimum(lanes, size - 1))
    columns = table.start + own.to(tl.int64) * table.down
    heights = tl.where(wanted, sizes, 0)
    total = assignment(columns, table.across, others.items + starts, heights, null, lanes < size)
    distance = tl.div_rn(total, tl.where(partial != 0, 1, sizes).to(tl.float32))
    row, column = bag.to(tl.int64), batch.to(tl.int64)
    tl.store(out.start + row * out.down + column * out.across, distance, wanted)
    tl.store(out.start + column * out.down + row * out.across, distance, wanted & (mirror != 0))
