"""Dicts: weighted sums over their leaves, then over their other children."""

from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import (
    LANES,
    Lanes,
    absolute,
    convert,
    load,
    splat,
    sqrt,
    store,
    transpose,
    where,
)
from treepairs.kernels.cpu.tables import Table, allocate, in_strips, scratch
from treepairs.kernels.interface import Codes, Index, Leaves, Terms


class RowLeaves(NamedTuple):
    """Many dicts have the same pattern of categories, so each pattern's sum is taken once."""

    numbers: Array
    pattern_of: Array
    patterns: Array


def as_rows(leaves: Leaves, recode: Codes) -> RowLeaves:
    patterns, pattern_of = leaves.patterns
    return RowLeaves(leaves.numbers, pattern_of, recode[patterns])


def leaf_sums(rows: Leaves, columns: Leaves, recode: Codes, terms: Terms, finish: bool) -> Table:
    own, out = as_rows(rows, recode), allocate(len(rows), len(columns))
    root, by_pattern = finish and terms.norm == 2, scratch(len(own.patterns), LANES)
    _leaf_sums(own, *columns.derived(leaves_in_strips), terms, root, by_pattern, out.strips)
    return out


def leaves_in_strips(leaves: Leaves) -> tuple[Array, Array]:
    return in_strips(leaves.numbers), in_strips(leaves.codes)


@kernel
def _leaf_sums(
    rows: RowLeaves, numbers: Array, codes: Array, terms: Terms, root: bool, by_pattern: Array, out: Array
) -> None:
    for strip in range(len(out)):
        for pattern in range(len(rows.patterns)):
            store(by_pattern, (pattern,), category_sum(rows.patterns[pattern], codes, strip, terms))
        for row in range(len(rows.numbers)):
            total = load(by_pattern, (rows.pattern_of[row],))
            total = plus_numbers(total, rows.numbers[row], numbers, strip, terms)
            store(out, (strip, row), sqrt(total) if root else total)


@inline
def category_sum(pattern: Array, codes: Array, strip: int, terms: Terms) -> Lanes:
    """The sum of weight x d ^ norm between one dict's categories and those of a strip of dicts."""
    total = splat(np.float32(0))
    for leaf in range(np.uint64(len(pattern))):
        code, others, missing = pattern[leaf], load(codes, (strip, leaf)), terms.category_missing[leaf]
        unequal = where(others == 0, missing, terms.category_weights[leaf] if code else missing)
        total = where(others == code, total, total + unequal)
    return total


@inline
def plus_numbers(total: Lanes, own_numbers: Array, numbers: Array, strip: int, terms: Terms) -> Lanes:
    """The same sum, carried on over the numbers."""
    for leaf in range(np.uint64(len(own_numbers))):
        own, others = own_numbers[leaf], load(numbers, (strip, leaf))
        if own == own:
            gap = convert(others - own, np.float32)
            alone = np.float32(own) * np.float32(own) + terms.number_missing[leaf]
            term = gap * gap if terms.norm == 2 else absolute(gap)
            term = where(gap == gap, term, alone if terms.norm == 2 else np.sqrt(alone))
        else:
            gap = convert(others, np.float32)
            term = where(gap == gap, gap * gap + terms.number_missing[leaf], 0)
            term = term if terms.norm == 2 else sqrt(term)
        total += terms.number_weights[leaf] * term
    return total


def add_child(
    sums: Table, child: Table, rows: Index, columns: Index, weight: float, norm: int, finish: bool
) -> None:
    work = scratch(LANES, LANES), scratch(len(child.strips) * LANES, LANES)
    _add_child(sums.strips, child.strips, rows, columns, np.float32(weight), norm == 2, finish, *work)


@kernel
def _add_child(
    sums: Array,
    child: Array,
    rows: Array,
    columns: Array,
    weight: float,
    squared: bool,
    finish: bool,
    square: Array,
    terms: Array,
) -> None:
    for strip in range(len(sums)):
        spread_child(child, columns[strip * LANES :], weight, squared, square, terms)
        for row in range(len(rows)):
            total = load(sums, (strip, row)) + load(terms, (rows[row],))
            store(sums, (strip, row), sqrt(total) if finish and squared else total)


@inline
def spread_child(
    child: Array, columns: Array, weight: float, squared: bool, square: Array, terms: Array
) -> None:
    """terms[v, lane] = what the child adds between the row side's value v and that of columns[lane].

    The child comes transposed, so that picking its columns is picking whole vectors.
    """
    for block in range(len(child)):
        for lane in range(LANES):
            distances = load(child, (block, columns[min(lane, len(columns) - 1)]))
            store(square, (lane,), weight * (distances * distances if squared else distances))
        transpose(square, (0,), terms, (block * LANES,))
