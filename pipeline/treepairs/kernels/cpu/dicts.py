"""Dicts: weighted sums over their leaves, then over their other children."""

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


def leaf_sums(rows: Leaves, columns: Leaves, recode: Codes, terms: Terms, finish: bool) -> Table:
    out = allocate(len(rows.codes), len(columns.codes))
    root = finish and terms.norm == 2
    _leaf_sums(rows.numbers, recode[rows.codes], *columns.derived(_leaves_in_strips), terms, root, out.strips)
    return out


def _leaves_in_strips(leaves: Leaves) -> tuple[Array, Array]:
    return in_strips(leaves.numbers), in_strips(leaves.codes)


@kernel
def _leaf_sums(
    numbers: Array,
    codes: Array,
    strip_numbers: Array,
    strip_codes: Array,
    terms: Terms,
    root: bool,
    out: Array,
) -> None:
    for strip in range(len(out)):
        for row in range(len(codes)):
            total = leaf_sum(numbers, codes, row, strip_numbers, strip_codes, strip, terms)
            store(out, (strip, row), sqrt(total) if root else total)


@inline
def leaf_sum(
    numbers: Array, codes: Array, row: int, strip_numbers: Array, strip_codes: Array, strip: int, terms: Terms
) -> Lanes:
    """The sum of weight x d ^ norm between one dict's leaves and those of a strip of dicts."""
    zero = splat(np.float32(0))
    total = zero
    for leaf in range(np.uint64(numbers.shape[1])):
        own, others = numbers[np.uint64(row), leaf], load(strip_numbers, (strip, leaf))
        if own == own:
            gap = convert(others - own, np.float32)
            alone = np.float32(own) * np.float32(own) + terms.number_missing[leaf]
            term = gap * gap if terms.norm == 2 else absolute(gap)
            term = where(gap == gap, term, alone if terms.norm == 2 else np.sqrt(alone))
        else:
            gap = convert(others, np.float32)
            term = where(gap == gap, gap * gap + terms.number_missing[leaf], zero)
            term = term if terms.norm == 2 else sqrt(term)
        total += terms.number_weights[leaf] * term
    for leaf in range(np.uint64(codes.shape[1])):
        code, other_codes = codes[np.uint64(row), leaf], load(strip_codes, (strip, leaf))
        missing = terms.category_missing[leaf]
        unequal = where(other_codes == 0, missing, terms.category_weights[leaf] if code else missing)
        total = where(other_codes == code, total, total + unequal)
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
    """The child comes transposed, so that picking its columns is picking whole vectors."""
    for strip in range(len(sums)):
        for block in range(len(child)):
            for lane in range(LANES):
                distances = load(child, (block, columns[min(strip * LANES + lane, len(columns) - 1)]))
                store(square, (lane,), weight * (distances * distances if squared else distances))
            transpose(square, (0,), terms, (block * LANES,))
        for row in range(len(rows)):
            total = load(sums, (strip, row)) + load(terms, (rows[row],))
            store(sums, (strip, row), sqrt(total) if finish and squared else total)
