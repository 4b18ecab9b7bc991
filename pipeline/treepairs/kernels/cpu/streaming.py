"""Chamfer and Hausdorff distances between small bags of flat items that rarely repeat.

A table of such items would be large and used once. Instead the k-th items of 32 bags are stored side
by side, and their distances to one item are computed in registers and folded into minima at once.
"""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.dicts import RowLeaves, as_rows, category_sum, plus_numbers
from treepairs.kernels.cpu.lanes import LANES, Lanes, load, maximum, minimum, splat, sqrt, store, where
from treepairs.kernels.cpu.tables import Table, allocate, in_strips, scratch
from treepairs.kernels.interface import RUN, Bags, Codes, Leaves, Terms

_PATTERN_SUMS = 2**16  # vectors that a strip may need


class Slots(NamedTuple):
    """Slot offsets[s] + k holds the k-th item of each bag of strip s; a shorter bag repeats its last."""

    offsets: Array
    sizes: Array
    items: Array
    numbers: Array
    codes: Array


def prefers_streaming(row_items: Leaves, column_items: Leaves, rows: Bags, columns: Bags) -> bool:
    small = max(rows.sizes[-1], columns.sizes[-1]) <= RUN
    patterns, numbers = len(row_items.patterns[0]), 1 + row_items.numbers.shape[1]
    categories = patterns * row_items.codes.shape[1]
    streamed = len(columns.items) * (categories + len(rows.items) * numbers)
    tabled = len(column_items) * (categories + 4 * len(row_items) * numbers)
    return bool(small and streamed < tabled and patterns * columns.sizes[-1] <= _PATTERN_SUMS)


def nearest_leaves(
    items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags, worst: bool
) -> Table:
    row_leaves, column_leaves, recode, terms = items
    own, slots = as_rows(row_leaves, recode), columns.derived(in_slots, column_leaves)
    out = allocate(len(rows), len(columns))
    work = scratch(len(own.patterns), int(columns.sizes[-1]), LANES), scratch(RUN, LANES)
    _stream(own, rows.offsets, rows.items, slots, terms, worst, *work, out.strips)
    return out


def in_slots(bags: Bags, leaves: Leaves) -> Slots:
    sizes, starts = in_strips(bags.sizes), in_strips(bags.offsets[:-1])
    depths = sizes.max(axis=1)
    offsets = np.concatenate([[0], np.cumsum(depths)])
    strip = np.repeat(np.arange(len(depths)), depths)
    depth = np.arange(offsets[-1]) - offsets[strip]
    items = bags.items[starts[strip] + np.minimum(depth[:, None], sizes[strip] - 1)].ravel()
    return Slots(
        offsets,
        sizes.astype(np.float32),
        items,
        in_strips(leaves.numbers[items]),
        in_strips(leaves.codes[items]),
    )


@kernel
def _stream(
    rows: RowLeaves,
    offsets: Array,
    items: Array,
    slots: Slots,
    terms: Terms,
    worst: bool,
    by_pattern: Array,
    nearest_to_slot: Array,
    out: Array,
) -> None:
    """Minima are taken before square roots, which keep their order."""
    zero, far = splat(np.float32(0)), splat(np.float32(np.inf))
    for strip in range(len(out)):
        first, depth = slots.offsets[strip], slots.offsets[strip + 1] - slots.offsets[strip]
        sizes = load(slots.sizes, (strip,))
        shares = np.float32(1) / sizes
        for pattern in range(len(rows.patterns)):
            for k in range(depth):
                store(
                    by_pattern,
                    (pattern, k),
                    category_sum(rows.patterns[pattern], slots.codes, first + k, terms),
                )
        for bag in range(len(offsets) - 1):
            own = items[offsets[bag] : offsets[bag + 1]]
            for k in range(depth):
                store(nearest_to_slot, (k,), far)
            there, back = zero, zero
            for item in own:
                nearest, numbers, pattern = far, rows.numbers[item], rows.pattern_of[item]
                for k in range(depth):
                    total = plus_numbers(
                        load(by_pattern, (pattern, k)), numbers, slots.numbers, first + k, terms
                    )
                    nearest = minimum(nearest, total)
                    store(nearest_to_slot, (k,), minimum(load(nearest_to_slot, (k,)), total))
                there = fold(there, nearest, terms.norm, worst)
            for k in range(depth):
                back = where(k < sizes, fold(back, load(nearest_to_slot, (k,)), terms.norm, worst), back)
            share = np.float32(1) / np.float32(len(own))
            store(out, (strip, bag), maximum(there, back) if worst else there * share + back * shares)


@inline
def fold(so_far: Lanes, total: Lanes, norm: int, worst: bool) -> Lanes:
    distance = sqrt(total) if norm == 2 else total
    return maximum(so_far, distance) if worst else so_far + distance
