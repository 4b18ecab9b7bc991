"""Chamfer and Hausdorff distances between small bags of flat items that rarely repeat.

The items' distances are computed in registers, once for each direction, and never stored.
"""

from typing import Any, NamedTuple

import numpy as np
import triton.language as tl

from treepairs.columns.column import offsets_of
from treepairs.kernels.cuda.compiler import INFINITY, Count, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.dicts import ByLeaf, Flat, by_leaf, flat, leaf_sum
from treepairs.kernels.cuda.memory import resident
from treepairs.kernels.cuda.nearest import share
from treepairs.kernels.cuda.tables import Table, View, at, empty, extent, inside, view
from treepairs.kernels.interface import RUN, Bags, Codes, Index, Leaves, Terms


class Slots(NamedTuple):
    """The k-th item of bag b is at shifts[k] + b. As bags come in order of size, there are no gaps."""

    offsets: Any
    shifts: Any


def prefers_streaming(row_items: Leaves, column_items: Leaves, rows: Bags, columns: Bags) -> bool:
    small = max(rows.sizes[-1], columns.sizes[-1]) <= RUN
    return bool(small and len(rows.items) * len(columns.items) < 2 * len(row_items) * len(column_items))


def nearest_leaves(
    items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags, worst: bool
) -> Table:
    out = empty(len(rows), len(columns))
    _stream.launch(out.shape, (4, 512), view(out), *out.shape, *streamed(items, rows, columns), worst)
    return out


def streamed(items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags) -> tuple[Any, ...]:
    """Both sides' `Slots`, and the arguments of `leaf_sum` but for its rows and columns."""
    row_leaves, column_leaves, recode, terms = items
    row_shifts, own = rows.derived(_in_slots, row_leaves)
    column_shifts, others = columns.derived(_in_slots, column_leaves)
    row_slots = Slots(resident(rows.offsets), resident(row_shifts))
    column_slots = Slots(resident(columns.offsets), resident(column_shifts))
    return row_slots, column_slots, *flat(own, others, recode, terms)


def _in_slots(bags: Bags, leaves: Leaves) -> tuple[Index, ByLeaf]:
    firsts = np.searchsorted(bags.sizes, np.arange(bags.sizes[-1]), side="right")  # to have a k-th item
    order = np.concatenate([bags.items[bags.offsets[first:-1] + k] for k, first in enumerate(firsts)])
    return offsets_of(len(bags) - firsts)[:-1] - firsts, by_leaf(leaves, order)


@kernel()
def _stream(
    out: View,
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
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    n, m = extent(row_slots.offsets, rows, height)[1], extent(column_slots.offsets, columns, width)[1]
    row_depth, column_depth = tl.max(n), tl.max(m)
    there, back = tl.zeros((HEIGHT, WIDTH), tl.float32), tl.zeros((HEIGHT, WIDTH), tl.float32)
    for i in range(row_depth):
        nearest = tl.full((HEIGHT, WIDTH), INFINITY, tl.float32)
        for j in range(column_depth):
            own, others = slot(row_slots, i, rows, height), slot(column_slots, j, columns, width)
            total = leaf_sum(own, others, leaves, numbers, categories, NORM)
            nearest = tl.where((j < m)[None, :], tl.minimum(nearest, total), nearest)
        there = tl.where((i < n)[:, None], _fold(there, nearest, NORM, WORST), there)
    for j in range(column_depth):
        nearest = tl.full((HEIGHT, WIDTH), INFINITY, tl.float32)
        for i in range(row_depth):
            own, others = slot(row_slots, i, rows, height), slot(column_slots, j, columns, width)
            total = leaf_sum(own, others, leaves, numbers, categories, NORM)
            nearest = tl.where((i < n)[:, None], tl.minimum(nearest, total), nearest)
        back = tl.where((j < m)[None, :], _fold(back, nearest, NORM, WORST), back)
    both = tl.maximum(there, back) if WORST else there * share(n)[:, None] + back * share(m)[None, :]
    tl.store(at(out, rows, columns), both, inside(rows, columns, height, width))


@inline
def slot(slots: Slots, k: Tensor, bags: Tensor, count: Tensor) -> Tensor:
    """A bag with no k-th item gets some other bag's."""
    return tl.maximum(tl.load(slots.shifts + k).to(tl.int32) + tl.minimum(bags, count - 1), 0)


@inline
def _fold(so_far: Tensor, total: Tensor, NORM: tl.constexpr, WORST: tl.constexpr) -> Tensor:
    distance = tl.sqrt_rn(total) if NORM == 2 else total
    return tl.maximum(so_far, distance) if WORST else so_far + distance
