"""Chamfer and Hausdorff distances between bags of dicts that rarely repeat, and have children.

As in `streaming`, the dicts need no table of their own, though each child has one. The slots are taken one
at a time, so that the children's entries for a slot stay in the cache.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, kernel
from treepairs.kernels.cpu.dicts import RowLeaves, as_rows, category_sum, plus_numbers, spread_child
from treepairs.kernels.cpu.lanes import LANES, load, maximum, minimum, splat, store, where
from treepairs.kernels.cpu.streaming import Slots, fold, in_slots
from treepairs.kernels.cpu.tables import Table, allocate, padded, scratch
from treepairs.kernels.interface import RUN, Bags, Codes, Index, Leaves, Terms

_MOST_CHILDREN = 4  # a tuple of another length would be compiled anew


class Child(NamedTuple):
    """The arguments of `add_child`."""

    table: Table
    rows: Index
    columns: Index
    weight: float


class _Children(NamedTuple):
    tables: tuple[Array, ...]
    weights: Array
    starts: Array  # of each child's values, when those of the row side are stacked
    rows: Array  # [item, child], in that stack
    columns: Array  # [child, 32 x slot + lane]


def prefers_nested_streaming(
    children: int, row_items: int, column_items: int, rows: Bags, columns: Bags
) -> bool:
    """An entry of a table costs about four times what a streamed one does."""
    streamed = len(rows.items) * padded(len(columns)) * int(columns.sizes[-1])
    is_small = children <= _MOST_CHILDREN and max(rows.sizes[-1], columns.sizes[-1]) <= RUN
    return bool(is_small and streamed < 4 * row_items * column_items)


def nearest_nested(
    items: tuple[Leaves, Leaves, Codes, Terms],
    children: Sequence[Child],
    rows: Bags,
    columns: Bags,
    worst: bool,
) -> Table:
    """`nearest_items` of the dicts' table, bit for bit."""
    row_leaves, column_leaves, recode, terms = items
    own, slots = as_rows(row_leaves, recode), columns.derived(in_slots, column_leaves)
    starts = np.cumsum([0, *(padded(child.table.columns) for child in children)])
    stacked = _Children(
        tuple(children[at % len(children)].table.strips for at in range(_MOST_CHILDREN)),
        np.array([child.weight for child in children], np.float32),
        starts,
        np.stack([child.rows for child in children], axis=1) + starts[:-1],
        np.stack([child.columns[slots.items] for child in children]),
    )
    out = allocate(len(rows), len(columns))
    work = (scratch(count, LANES) for count in (len(own.patterns), int(starts[-1]), len(rows.items), LANES))
    _stream_nested(own, rows.offsets, rows.items, slots, terms, stacked, worst, *work, out.strips)
    return out


@kernel
def _stream_nested(
    rows: RowLeaves,
    offsets: Array,
    items: Array,
    slots: Slots,
    terms: Terms,
    children: _Children,
    worst: bool,
    by_pattern: Array,
    by_child: Array,
    nearest_to_item: Array,
    square: Array,
    out: Array,
) -> None:
    """Until a strip's last slot, `out` holds the way back."""
    zero, far, count = splat(np.float32(0)), splat(np.float32(np.inf)), len(children.weights)
    for strip in range(len(out)):
        sizes = load(slots.sizes, (strip,))
        for at in range(len(items)):
            store(nearest_to_item, (at,), far)
        for bag in range(len(offsets) - 1):
            store(out, (strip, bag), zero)
        for slot in range(slots.offsets[strip], slots.offsets[strip + 1]):
            is_filled = slot - slots.offsets[strip] < sizes
            for pattern in range(len(rows.patterns)):
                store(by_pattern, (pattern,), category_sum(rows.patterns[pattern], slots.codes, slot, terms))
            for child in range(count):
                picks, spread = children.columns[child, slot * LANES :], by_child[children.starts[child] :]
                spread_child(
                    children.tables[child], picks, children.weights[child], terms.norm == 2, square, spread
                )
            for bag in range(len(offsets) - 1):
                nearest = far
                for at in range(offsets[bag], offsets[bag + 1]):
                    item = items[at]
                    total = load(by_pattern, (rows.pattern_of[item],))
                    total = plus_numbers(total, rows.numbers[item], slots.numbers, slot, terms)
                    for child in range(count):
                        total += load(by_child, (children.rows[item, child],))
                    nearest = minimum(nearest, total)
                    store(nearest_to_item, (at,), minimum(load(nearest_to_item, (at,)), total))
                back = load(out, (strip, bag))
                store(out, (strip, bag), where(is_filled, fold(back, nearest, terms.norm, worst), back))
        for bag in range(len(offsets) - 1):
            there, back = zero, load(out, (strip, bag))
            for at in range(offsets[bag], offsets[bag + 1]):
                there = fold(there, load(nearest_to_item, (at,)), terms.norm, worst)
            share = np.float32(1) / np.float32(offsets[bag + 1] - offsets[bag])
            both = maximum(there, back) if worst else there * share + back * (np.float32(1) / sizes)
            store(out, (strip, bag), both)
