"""Streamed bags, backwards. Nothing was kept, so each pair of bags finds its minima again."""

from typing import Any

import triton.language as tl

from treepairs.kernels.cuda.backward.dicts import add_leaves, as_terms, start_sums, under_root
from treepairs.kernels.cuda.compiler import INFINITY, Count, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.dicts import Flat, leaf_sum
from treepairs.kernels.cuda.nearest import share
from treepairs.kernels.cuda.streaming import Slots, slot, streamed
from treepairs.kernels.cuda.tables import Table, View, at, extent, inside, view
from treepairs.kernels.interface import Bags, Codes, Leaves, Terms


def streamed_slopes(
    slopes: Table, items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags, worst: bool
) -> Terms:
    sums, sides = start_sums(items[3]), streamed(items, rows, columns)
    _stream_back.launch(slopes.shape, (16, 32), sums, view(slopes), *slopes.shape, *sides, worst)
    return as_terms(sums, items[3])


@kernel()
def _stream_back(
    sums: Tensor,
    slopes: View,
    height: Count,
    width: Count,
    row_slots: Slots,
    column_slots: Slots,
    leaves: Flat,
    numbers: Count,
    categories: Count,
    NORM: tl.constexpr,
    WORST: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """An end is one of the row bag's items, or after those one of the column bag's."""
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    slope = tl.load(at(slopes, rows, columns), inside(rows, columns, height, width), 0.0)
    n, m = extent(row_slots.offsets, rows, height)[1], extent(column_slots.offsets, columns, width)[1]
    row_depth, column_depth = tl.max(n), tl.max(m)
    largest, worst_own, worst_other = _no_pairs(-1.0, HEIGHT, WIDTH)
    for end in range(row_depth + column_depth):
        is_row = end < row_depth
        nearest, own_at, other_at = _no_pairs(INFINITY, HEIGHT, WIDTH)
        for k in range(tl.where(is_row, column_depth, row_depth)):
            i, j = tl.where(is_row, end, k), tl.where(is_row, k, end - row_depth)
            own, others = slot(row_slots, i, rows, height), slot(column_slots, j, columns, width)
            total = leaf_sum(own, others, leaves, numbers, categories, NORM)
            closer = (i < n)[:, None] & (j < m)[None, :] & (total < nearest)
            nearest = tl.where(closer, total, nearest)
            own_at, other_at = (
                tl.where(closer, own[:, None], own_at),
                tl.where(closer, others[None, :], other_at),
            )
        if WORST:
            farther = (nearest > largest) & (nearest < INFINITY)
            largest = tl.where(farther, nearest, largest)
            worst_own, worst_other = (
                tl.where(farther, own_at, worst_own),
                tl.where(farther, other_at, worst_other),
            )
        else:
            part = tl.where(
                nearest < INFINITY, slope * tl.where(is_row, share(n)[:, None], share(m)[None, :]), 0.0
            )
            add_leaves(
                sums, _of_sum(part, nearest, NORM), own_at, other_at, leaves, numbers, categories, NORM
            )
    if WORST:
        add_leaves(
            sums, _of_sum(slope, largest, NORM), worst_own, worst_other, leaves, numbers, categories, NORM
        )


@inline
def _no_pairs(total: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> Any:
    nowhere = tl.zeros((HEIGHT, WIDTH), tl.int32)
    return tl.full((HEIGHT, WIDTH), total, tl.float32), nowhere, nowhere


@inline
def _of_sum(slope: Tensor, total: Tensor, NORM: tl.constexpr) -> Tensor:
    return under_root(slope, tl.sqrt_rn(total)) if NORM == 2 else slope
