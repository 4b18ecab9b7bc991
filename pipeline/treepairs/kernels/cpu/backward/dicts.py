"""Dicts, backwards: a weight's slope is the sum of its term times the slopes of the dicts' sums."""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.backward.tables import add
from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.dicts import RowLeaves, as_rows, leaves_in_strips
from treepairs.kernels.cpu.lanes import (
    ALL_LANES,
    LANES,
    Lanes,
    absolute,
    bits,
    convert,
    load,
    splat,
    sqrt,
    store,
    transpose,
    where,
)
from treepairs.kernels.cpu.tables import Table, scratch, zeros
from treepairs.kernels.interface import Codes, Index, Leaves, Terms

_WEIGHT, _MISSING = 0, 1


class Sums(NamedTuple):
    """[leaf, weight or missing, lane], with the numbers first. Recent sums move to float64 now and then."""

    recent: Array
    totals: Array

    @classmethod
    def start(cls, terms: Terms) -> "Sums":
        shape = len(terms.number_weights) + len(terms.category_weights), 2, LANES
        recent = scratch(*shape)
        recent[...] = 0
        return cls(recent, np.zeros(shape))

    def as_terms(self, terms: Terms) -> Terms:
        return terms.slopes_from(self.totals.sum(axis=2))


@inline
def carry(sums: Sums) -> None:
    for leaf in range(len(sums.recent)):
        for setting in (_WEIGHT, _MISSING):
            add(sums.totals, (leaf, setting), convert(load(sums.recent, (leaf, setting)), np.float64))
            store(sums.recent, (leaf, setting), 0)


def through_root(slopes: Table, roots: Table) -> None:
    _through_root(slopes.strips.ravel(), roots.strips.ravel())


@kernel
def _through_root(slopes: Array, roots: Array) -> None:
    for at in range(0, len(slopes), LANES):
        store(slopes, (at,), under_root(load(slopes, (at,)), load(roots, (at,))))


@inline
def under_root(slope: Lanes, root: Lanes) -> Lanes:
    return where(root > 0, slope / (root + root), 0)


def leaf_slopes(slopes: Table, rows: Leaves, columns: Leaves, recode: Codes, terms: Terms) -> Terms:
    own, sums = as_rows(rows, recode), Sums.start(terms)
    by_pattern = scratch(len(own.patterns), LANES)
    _leaf_slopes(slopes.strips, own, *columns.derived(leaves_in_strips), terms, by_pattern, sums)
    return sums.as_terms(terms)


@kernel
def _leaf_slopes(
    slopes: Array, rows: RowLeaves, numbers: Array, codes: Array, terms: Terms, by_pattern: Array, sums: Sums
) -> None:
    for strip in range(len(slopes)):
        for pattern in range(len(rows.patterns)):
            store(by_pattern, (pattern,), 0)
        for row in range(len(rows.numbers)):
            slope = load(slopes, (strip, row))
            add(by_pattern, (rows.pattern_of[row],), slope)
            add_numbers(sums.recent, slope, rows.numbers[row], numbers, strip, terms)
        for pattern in range(len(rows.patterns)):
            add_categories(sums.recent, load(by_pattern, (pattern,)), rows.patterns[pattern], codes, strip)
        carry(sums)


@inline
def add_categories(sums: Array, slope: Lanes, pattern: Array, codes: Array, strip: int) -> None:
    if bits(slope == 0) == ALL_LANES:
        return
    first = np.uint64(len(sums) - len(pattern))
    for leaf in range(np.uint64(len(pattern))):
        code, others = pattern[leaf], load(codes, (strip, leaf))
        unequal = where(others == code, 0, slope)
        if not code or bits(others == 0):
            lacking = where(others == 0, unequal, 0) if code else unequal
            add(sums, (first + leaf, _MISSING), lacking)
            unequal = unequal - lacking
        add(sums, (first + leaf, _WEIGHT), unequal)


@inline
def add_numbers(
    sums: Array, slope: Lanes, own_numbers: Array, numbers: Array, strip: int, terms: Terms
) -> None:
    for leaf in range(np.uint64(len(own_numbers))):
        own, others = own_numbers[leaf], load(numbers, (strip, leaf))
        gap = convert(others - own, np.float32)
        term = gap * gap if terms.norm == 2 else absolute(gap)
        if bits(gap == gap) != ALL_LANES:
            known = splat(np.float32(own)) if own == own else convert(others, np.float32)
            alone = where(known == known, known * known + terms.number_missing[leaf], 0)
            by_square = where(known == known, slope, 0)
            if terms.norm == 1:
                alone = sqrt(alone)
                by_square = under_root(slope, alone)
            term = where(gap == gap, term, alone)
            add(sums, (leaf, _MISSING), where(gap == gap, 0, by_square))
        add(sums, (leaf, _WEIGHT), slope * term)


def child_slopes(
    slopes: Table, child: Table, rows: Index, columns: Index, weight: float, norm: int
) -> tuple[Table, float]:
    out, by_weight = zeros(child.rows, child.columns), scratch(LANES, dtype=np.float64)
    work = scratch(LANES, LANES), scratch(len(child.strips) * LANES, LANES)
    _child_slopes(
        slopes.strips,
        child.strips,
        rows,
        columns,
        np.float32(weight),
        norm == 2,
        *work,
        out.strips,
        by_weight,
    )
    return out, float(by_weight.sum())


@kernel
def _child_slopes(
    slopes: Array,
    child: Array,
    rows: Array,
    columns: Array,
    weight: float,
    squared: bool,
    square: Array,
    terms: Array,
    out: Array,
    by_weight: Array,
) -> None:
    total = splat(0.0)
    for strip in range(len(slopes)):
        for picked in range(len(terms)):
            store(terms, (picked,), 0)
        for row in range(len(rows)):
            add(terms, (rows[row],), load(slopes, (strip, row)))
        for block in range(len(child)):
            transpose(terms, (block * LANES,), square, (0,))
            recent = splat(np.float32(0))
            for lane in range(min(LANES, len(columns) - strip * LANES)):
                entry = block, columns[strip * LANES + lane]
                slope, distances = load(square, (lane,)), load(child, entry)
                product = slope * distances
                recent += product * distances if squared else product
                add(out, entry, weight * (product + product if squared else slope))
            total += convert(recent, np.float64)
    store(by_weight, (0,), total)
