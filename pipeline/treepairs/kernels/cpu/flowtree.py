"""Flowtree: mass is matched within the smallest cells of a tree first, and priced by the words' vectors."""

from typing import Any, NamedTuple

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import LANES, load, splat, store
from treepairs.kernels.interface import Matrix

Side = tuple[Array, Array, Array]  # a CSR array's offsets, words and masses


class Layout(NamedTuple):
    cells: Array  # [level, word], from the root's level down; ascends with the word
    vectors: Array  # in whole lanes


def layout(lineages: Array, vectors: Array) -> Layout:
    """The words must be in the order of their tree."""
    cells = np.cumsum(np.diff(lineages, prepend=-1) != 0, axis=1, dtype=np.int32)
    return Layout(cells, np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % LANES))))


def flowtree(rows: Any, columns: Any, words: Layout) -> Matrix:
    """Between the rows of two CSR arrays of masses."""
    out = np.empty((rows.shape[0], columns.shape[0]), np.float32)
    sides = [
        (side.indptr.astype(np.int64), side.indices.astype(np.int32), side.data) for side in (rows, columns)
    ]
    left = [np.empty(np.diff(side.indptr).max()) for side in (rows, columns)]
    _flow(*sides, *words, *left, np.empty(LANES, np.float32), out)
    return out


@kernel
def _flow(
    rows: Side,
    columns: Side,
    cells: Array,
    vectors: Array,
    own_left: Array,
    other_left: Array,
    sums: Array,
    out: Array,
) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            own, others = (
                rows[1][_refill(rows, row, own_left)],
                columns[1][_refill(columns, column, other_left)],
            )
            total = 0.0
            for level in range(len(cells) - 1, -1, -1):
                i = j = 0
                while i < len(own) and j < len(others):
                    here, there = cells[level, own[i]], cells[level, others[j]]
                    if own_left[i] == 0 or here < there:
                        i += 1
                    elif other_left[j] == 0 or there < here:
                        j += 1
                    else:
                        moved = min(own_left[i], other_left[j])
                        own_left[i] -= moved
                        other_left[j] -= moved
                        if own[i] != others[j]:
                            total += moved * _euclidean(vectors, own[i], others[j], sums)
            out[row, column] = total


@inline
def _refill(side: Side, text: int, left: Array) -> slice:
    """Give a text's words all their mass to move, and say where they are listed."""
    offsets, _, masses = side
    for at in range(offsets[text], offsets[text + 1]):
        left[at - offsets[text]] = masses[at]
    return slice(offsets[text], offsets[text + 1])


@inline
def _euclidean(vectors: Array, first: int, second: int, sums: Array) -> float:
    squares = splat(np.float32(0))
    for start in range(0, vectors.shape[1], LANES):
        gaps = load(vectors, (first, start)) - load(vectors, (second, start))
        squares += gaps * gaps
    store(sums, (0,), squares)
    total = np.float32(0)
    for lane in range(0, LANES, 4):
        total += (sums[lane] + sums[lane + 1]) + (sums[lane + 2] + sums[lane + 3])
    return np.sqrt(total)
