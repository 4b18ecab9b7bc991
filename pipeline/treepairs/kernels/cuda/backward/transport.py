"""Partial and Wasserstein distances, backwards: a pair's slope follows the mass that its plan moves."""

import triton.language as tl

from treepairs.kernels.cuda.compiler import Count, kernel, own_patch
from treepairs.kernels.cuda.host import from_cpu
from treepairs.kernels.cuda.tables import Table, View, empty, to_numpy, view
from treepairs.kernels.cuda.transport import (
    LARGEST_MATCHING,
    Rest,
    Side,
    is_smaller,
    left_to_cpu,
    match_where_larger,
    solved,
)
from treepairs.kernels.interface import Bags, Matrix


def transport_slopes(slopes: Table, items: Table, rows: Bags, columns: Bags, partial: bool) -> Table:
    out = empty(*items.shape).zero_()
    match_where_larger(_follow_matching, slopes, items, rows, columns, partial, view(out))
    if rows is not columns:
        match_where_larger(_follow_matching, slopes.T, items.T, columns, rows, partial, view(out.T))
    for rest in left_to_cpu(rows, columns, partial):
        out[rest.items] += _on_cpu(rest, slopes, items, partial)
    return out


def _on_cpu(rest: Rest, slopes: Table, items: Table, partial: bool) -> Table:
    def solve() -> Matrix:
        from treepairs.kernels import cpu
        from treepairs.kernels.cpu import backward

        own, costs = (cpu.from_numpy(to_numpy(part)) for part in (slopes[rest.place], items[rest.items]))
        bags = rest.rows.bags, rest.columns.bags
        return cpu.to_numpy(backward.transport_slopes(own, costs, *bags, partial, LARGEST_MATCHING))

    return from_cpu(rest.what, rest.pairs, solve)


@kernel(warps=1)
def _follow_matching(
    out: View,
    slopes: View,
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
    row, column = bag.to(tl.int64), batch.to(tl.int64)
    slope = tl.load(slopes.start + row * slopes.down + column * slopes.across, wanted, 0.0)
    slope += tl.load(slopes.start + column * slopes.down + row * slopes.across, wanted & (mirror != 0), 0.0)
    _, own, partners, size = solved(table, larger, bag, others, batch, count, null, slope != 0, LANES)
    entries = out.start + own.to(tl.int64) * out.down + partners.to(tl.int64) * out.across
    each = tl.broadcast_to(slope / tl.where(partial != 0, 1, size).to(tl.float32), (HEIGHT, LANES))
    tl.atomic_add(entries, each, (each != 0) & (tl.arange(0, LANES)[None, :] < size), sem="relaxed")
