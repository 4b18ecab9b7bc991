"""Chamfer and Hausdorff distances from a table of distinct items, factored as on the CPU."""

import sys

import triton.language as tl

from treepairs.kernels.cuda.compiler import INFINITY, Count, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.tables import PATCH, Listed, Table, View, at, empty, extent, inside, listed, view
from treepairs.kernels.interface import RUN, Bags

_RUN = tl.constexpr(RUN)


def group_items(sharing: float) -> int:
    """No cache would hold a table that is large enough to keep the device busy."""
    return sys.maxsize


def nearest_items(items: Table, rows: Bags, columns: Bags, worst: bool) -> Table:
    to_rows = nearest(items, rows)
    return both_ways(rows, to_rows if rows is columns else nearest(items.T, columns), columns, to_rows, worst)


def both_ways(rows: Bags, to_columns: Table, columns: Bags, to_rows: Table, worst: bool) -> Table:
    out = empty(len(rows), len(columns))
    sides = listed(rows), view(to_columns), listed(columns), view(to_rows)
    _both_ways.launch(out.shape, (32, 128), view(out), *out.shape, *sides, worst)
    return out


def nearest(items: Table, bags: Bags, chosen: Table | None = None) -> Table:
    """[u, b] = the distance from column u of the table to the closest item of bag b: item chosen[b, u]."""
    out, traced = empty(items.shape[1], len(bags)).T, chosen is not None
    sources = view(items), listed(bags), view(out if chosen is None else chosen)
    _nearest_in_bag.launch(
        out.shape, PATCH if items.stride(1) == 1 else (256, 8), view(out), *out.shape, *sources, traced
    )
    return out.T


@kernel()
def _nearest_in_bag(
    out: View,
    height: Count,
    width: Count,
    table: View,
    bags: Listed,
    chosen: View,
    TRACED: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    starts, sizes = extent(bags.offsets, rows, height)
    least, which = tl.full((HEIGHT, WIDTH), INFINITY, tl.float32), tl.zeros((HEIGHT, WIDTH), tl.int32)
    for k in range(tl.max(sizes)):
        items = tl.load(bags.items + starts + tl.minimum(k, sizes - 1))
        distances = tl.load(at(table, items, columns), (columns < width)[None, :], 0.0)
        least, which = tl.minimum(least, distances), tl.where(distances < least, items[:, None], which)
    tl.store(at(out, rows, columns), least, inside(rows, columns, height, width))
    if TRACED:
        tl.store(at(chosen, rows, columns), which, inside(rows, columns, height, width))


@kernel()
def _both_ways(
    out: View,
    height: Count,
    width: Count,
    row_bags: Listed,
    to_columns: View,
    column_bags: Listed,
    to_rows: View,
    WORST: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    there = _over_bag(to_columns, row_bags, rows, columns, height, width, WORST)
    back = tl.trans(_over_bag(to_rows, column_bags, columns, rows, width, height, WORST))
    both = tl.maximum(there, back) if WORST else there + back
    tl.store(at(out, rows, columns), both, inside(rows, columns, height, width))


@inline
def _over_bag(
    table: View,
    bags: Listed,
    rows: Tensor,
    columns: Tensor,
    height: Tensor,
    width: Tensor,
    WORST: tl.constexpr,
) -> Tensor:
    """The mean, or the largest, of the table's rows for the items of each row's bag."""
    starts, sizes = extent(bags.offsets, rows, height)
    depth = tl.max(sizes)
    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float64)
    for first in range(0, depth, _RUN):
        run = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
        for k in range(first, tl.minimum(first + _RUN, depth)):
            items = tl.load(bags.items + starts + k, k < sizes, 0)
            distances = tl.load(
                at(table, items, columns), (k < sizes)[:, None] & (columns < width)[None, :], 0.0
            )
            run = tl.maximum(run, distances) if WORST else run + distances
        total = tl.maximum(total, run.to(tl.float64)) if WORST else total + run.to(tl.float64)
    return total.to(tl.float32) if WORST else total.to(tl.float32) * share(sizes)[:, None]


@inline
def share(sizes: Tensor) -> Tensor:
    return tl.div_rn(tl.full(sizes.shape, 1.0, tl.float32), sizes.to(tl.float32))
