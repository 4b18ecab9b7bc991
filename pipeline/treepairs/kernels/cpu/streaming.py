"""Chamfer and Hausdorff distances between small bags of flat items that rarely repeat.

A table of such items would be large and used once. Instead the k-th items of 32 bags are stored side
by side, and their distances to one item are computed in registers and folded into minima at once.
"""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.dicts import leaf_sum
from treepairs.kernels.cpu.lanes import LANES, Lanes, load, maximum, minimum, splat, sqrt, store, where
from treepairs.kernels.cpu.nearest import RUN
from treepairs.kernels.cpu.tables import Table, allocate, in_strips, scratch
from treepairs.kernels.interface import Bags, Codes, Leaves, Terms


class Slots(NamedTuple):
    """Slot offsets[s] + k holds the k-th item of each bag of strip s; a shorter bag repeats its last."""

    offsets: Array
    sizes: Array
    numbers: Array
    codes: Array


def prefers_streaming(rows: Bags, columns: Bags, row_items: int, column_items: int) -> bool:
    small = max(rows.sizes[-1], columns.sizes[-1]) <= RUN
    return bool(small and len(rows.items) * len(columns.items) < 4 * row_items * column_items)


def nearest_leaves(
    items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags, worst: bool
) -> Table:
    row_leaves, column_leaves, recode, terms = items
    out = allocate(len(rows), len(columns))
    own = row_leaves.numbers, recode[row_leaves.codes], rows.offsets, rows.items
    _stream(*own, columns.derived(_slots, column_leaves), terms, worst, out.strips, scratch(RUN, LANES))
    return out


def _slots(bags: Bags, leaves: Leaves) -> Slots:
    sizes, starts = in_strips(bags.sizes), in_strips(bags.offsets[:-1])
    depths = sizes.max(axis=1)
    offsets = np.concatenate([[0], np.cumsum(depths)])
    strip = np.repeat(np.arange(len(depths)), depths)
    depth = np.arange(offsets[-1]) - offsets[strip]
    items = bags.items[starts[strip] + np.minimum(depth[:, None], sizes[strip] - 1)].ravel()
    return Slots(
        offsets, sizes.astype(np.float32), in_strips(leaves.numbers[items]), in_strips(leaves.codes[items])
    )


@kernel
def _stream(
    numbers: Array,
    codes: Array,
    offsets: Array,
    items: Array,
    slots: Slots,
    terms: Terms,
    worst: bool,
    out: Array,
    nearest_to_slot: Array,
) -> None:
    """Minima are taken before square roots, which keep their order."""
    zero, far = splat(np.float32(0)), splat(np.float32(np.inf))
    for strip in range(len(out)):
        first, depth = slots.offsets[strip], slots.offsets[strip + 1] - slots.offsets[strip]
        sizes = load(slots.sizes, (strip,))
        shares = np.float32(1) / sizes
        for bag in range(len(offsets) - 1):
            own = items[offsets[bag] : offsets[bag + 1]]
            for k in range(depth):
                store(nearest_to_slot, (k,), far)
            there, back = zero, zero
            for item in own:
                nearest = far
                for k in range(depth):
                    total = leaf_sum(numbers, codes, item, slots.numbers, slots.codes, first + k, terms)
                    nearest = minimum(nearest, total)
                    store(nearest_to_slot, (k,), minimum(load(nearest_to_slot, (k,)), total))
                there = _fold(there, nearest, terms.norm, worst)
            for k in range(depth):
                back = where(k < sizes, _fold(back, load(nearest_to_slot, (k,)), terms.norm, worst), back)
            share = np.float32(1) / np.float32(len(own))
            store(out, (strip, bag), maximum(there, back) if worst else there * share + back * shares)


@inline
def _fold(so_far: Lanes, total: Lanes, norm: int, worst: bool) -> Lanes:
    distance = sqrt(total) if norm == 2 else total
    return maximum(so_far, distance) if worst else so_far + distance
