"""Streamed bags, backwards. Nothing was kept, so each pair of bags finds its minima again."""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.backward.dicts import Sums, add_categories, add_numbers, carry, under_root
from treepairs.kernels.cpu.backward.tables import add
from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.dicts import RowLeaves, as_rows, category_sum, plus_numbers
from treepairs.kernels.cpu.lanes import (
    ALL_LANES,
    LANES,
    Lanes,
    bits,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from treepairs.kernels.cpu.streaming import Slots, in_slots
from treepairs.kernels.cpu.tables import Table, scratch
from treepairs.kernels.interface import Bags, Codes, Leaves, Terms


class _Work(NamedTuple):
    """A row bag's n items come first among the ends, and the strip's slots after them."""

    by_pattern: Array  # [pattern, slot]
    pattern_slopes: Array
    totals: Array  # [item, slot]
    nearest: Array  # [end]
    shares: Array  # [end]: the slope that is still to go to its nearest


def streamed_slopes(
    slopes: Table, items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags, worst: bool
) -> Terms:
    row_leaves, column_leaves, recode, terms = items
    own, slots, sums = (
        as_rows(row_leaves, recode),
        columns.derived(in_slots, column_leaves),
        Sums.start(terms),
    )
    n, m = int(rows.sizes[-1]), int(columns.sizes[-1])
    shapes = (len(own.patterns), m), (len(own.patterns), m), (n, m), (n + m,), (n + m,)
    work = _Work(*(scratch(*shape, LANES) for shape in shapes))
    _stream(slopes.strips, own, rows.offsets, rows.items, slots, terms, worst, work, sums)
    return sums.as_terms(terms)


@kernel
def _stream(
    slopes: Array,
    rows: RowLeaves,
    offsets: Array,
    items: Array,
    slots: Slots,
    terms: Terms,
    worst: bool,
    work: _Work,
    sums: Sums,
) -> None:
    for strip in range(len(slopes)):
        first, depth = slots.offsets[strip], slots.offsets[strip + 1] - slots.offsets[strip]
        sizes = load(slots.sizes, (strip,))
        for pattern in range(len(rows.patterns)):
            for k in range(depth):
                total = category_sum(rows.patterns[pattern], slots.codes, first + k, terms)
                store(work.by_pattern, (pattern, k), total)
                store(work.pattern_slopes, (pattern, k), 0)
        for bag in range(len(offsets) - 1):
            slope, own = load(slopes, (strip, bag)), items[offsets[bag] : offsets[bag + 1]]
            if bits(slope == 0) != ALL_LANES:
                _find_nearest(work, rows, own, slots.numbers, first, depth, terms)
                _share_out(work, slope, len(own), sizes, depth, terms.norm, worst)
                _hand_down(work, rows, own, slots.numbers, first, depth, terms, sums.recent)
        for pattern in range(len(rows.patterns)):
            for k in range(depth):
                slope = load(work.pattern_slopes, (pattern, k))
                add_categories(sums.recent, slope, rows.patterns[pattern], slots.codes, first + k)
        carry(sums)


@inline
def _find_nearest(
    work: _Work, rows: RowLeaves, own: Array, numbers: Array, first: int, depth: int, terms: Terms
) -> None:
    n, far = len(own), splat(np.float32(np.inf))
    for k in range(depth):
        store(work.nearest, (n + k,), far)
    for i in range(n):
        nearest, own_numbers, pattern = far, rows.numbers[own[i]], rows.pattern_of[own[i]]
        for k in range(depth):
            total = plus_numbers(load(work.by_pattern, (pattern, k)), own_numbers, numbers, first + k, terms)
            nearest = minimum(nearest, total)
            store(work.totals, (i, k), total)
            store(work.nearest, (n + k,), minimum(load(work.nearest, (n + k,)), total))
        store(work.nearest, (i,), nearest)


@inline
def _share_out(work: _Work, slope: Lanes, n: int, sizes: Lanes, depth: int, norm: int, worst: bool) -> None:
    if worst:  # a shorter bag repeats its last item, which comes after the real one
        largest = splat(np.float32(0))
        for end in range(n + depth):
            largest = maximum(largest, load(work.nearest, (end,)))
        slope = under_root(slope, sqrt(largest)) if norm == 2 else slope
        for end in range(n + depth):
            is_largest = load(work.nearest, (end,)) == largest
            store(work.shares, (end,), where(is_largest, slope, 0))
            slope = where(is_largest, 0, slope)
        return
    there, back = slope * (np.float32(1) / np.float32(n)), slope / sizes
    for end in range(n + depth):
        share = there if end < n else where(end - n < sizes, back, 0)
        store(
            work.shares, (end,), under_root(share, sqrt(load(work.nearest, (end,)))) if norm == 2 else share
        )


@inline
def _hand_down(
    work: _Work,
    rows: RowLeaves,
    own: Array,
    numbers: Array,
    first: int,
    depth: int,
    terms: Terms,
    sums: Array,
) -> None:
    n = len(own)
    for i in range(n):
        nearest, there = load(work.nearest, (i,)), load(work.shares, (i,))
        own_numbers, pattern = rows.numbers[own[i]], rows.pattern_of[own[i]]
        for k in range(depth):
            total, back = load(work.totals, (i, k)), load(work.shares, (n + k,))
            is_there, is_back = total == nearest, total == load(work.nearest, (n + k,))
            slope = where(is_there, there, 0) + where(is_back, back, 0)
            there = where(is_there, 0, there)
            store(work.shares, (n + k,), where(is_back, 0, back))
            add(work.pattern_slopes, (pattern, k), slope)
            add_numbers(sums, slope, own_numbers, numbers, first + k, terms)
