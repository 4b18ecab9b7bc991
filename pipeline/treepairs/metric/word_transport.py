"""Distances that move a text's mass from word to word, at the Euclidean distance between their vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from treepairs.columns.column import Index
from treepairs.columns.scalars import Floats
from treepairs.kernels.interface import Matrix

if TYPE_CHECKING:
    from treepairs.metric.texts import Texts
    from treepairs.text.lexicon import Lexicon

SINKHORN_BLUR = 0.1  # the weight of the entropy, as a share of the pair's largest cost
MOST_WORDS = 4096  # distinct, in a text whose costs are held as a matrix
_SINKHORN_TOLERANCE, _SINKHORN_STEPS = 1e-7, 10**7

Solver = Callable[[Floats, Floats, Floats], float]

_flow_layouts: WeakKeyDictionary[Lexicon, Any] = WeakKeyDictionary()


class Mover(NamedTuple):
    between: Callable[[Texts, Texts], Matrix]  # leaves the entries of empty texts as they may be
    nanoseconds: float  # for a pair, and each word of one text
    most_words: float = MOST_WORDS

    def matrix(self, rows: Texts, columns: Texts) -> Matrix:
        matrix = self.between(rows, columns)
        own, others = (np.diff(side.masses.indptr) == 0 for side in (rows, columns))
        matrix[own] = matrix[:, others] = rows.lexicon.largest_distance
        matrix[np.ix_(own, others)] = 0
        return matrix


def _flowtree(rows: Texts, columns: Texts) -> Matrix:
    from treepairs.kernels.cpu.flowtree import flowtree, layout

    if (lexicon := rows.lexicon) not in _flow_layouts:
        _flow_layouts[lexicon] = layout(lexicon.tree.lineages(), lexicon.vectors)
    return flowtree(rows.masses, columns.masses, _flow_layouts[lexicon])


def _pair_by_pair(solve: Solver, rows: Texts, columns: Texts) -> Matrix:
    """The text with the smaller digest goes first, so that a pair is solved the same way in any tile."""
    matrix, vectors = np.zeros((len(rows.digests), len(columns.digests)), np.float32), rows.lexicon.vectors
    for row, column in np.ndindex(matrix.shape):
        if rows is columns and column < row:
            matrix[row, column] = matrix[column, row]
        elif rows.digests[row] != columns.digests[column]:
            sides = [_words_of(rows, row), _words_of(columns, column)]
            (own, a), (others, b) = sides if rows.digests[row] < columns.digests[column] else sides[::-1]
            if len(a) and len(b):
                matrix[row, column] = solve(
                    a, b, _costs(vectors[own].astype(np.float64), vectors[others].astype(np.float64))
                )
    return matrix


def _words_of(texts: Texts, text: int) -> tuple[Index, Floats]:
    listed = slice(*texts.masses.indptr[text : text + 2])
    return texts.masses.indices[listed], texts.masses.data[listed]


def _costs(x: Floats, y: Floats) -> Floats:
    y -= x[0]  # near the origin, the squares cancel with less loss
    x -= x[0].copy()
    squares = np.einsum("ij,ij->i", x, x)[:, None] + np.einsum("ij,ij->i", y, y) - 2 * x @ y.T
    return np.sqrt(np.maximum(squares, 0))


def _exact(a: Floats, b: Floats, costs: Floats) -> float:
    import ot

    total, log = ot.emd2(a, b, costs, numItermax=10**9, log=True, center_dual=False, check_marginals=False)
    if log["warning"]:
        raise ArithmeticError(log["warning"])
    return float(total)


def _sinkhorn(a: Floats, b: Floats, costs: Floats) -> float:
    import ot

    blur = SINKHORN_BLUR * costs.max() or 1
    plan, log = ot.sinkhorn(
        a, b, costs, blur, numItermax=_SINKHORN_STEPS, stopThr=_SINKHORN_TOLERANCE, log=True
    )
    if log["err"][-1] >= _SINKHORN_TOLERANCE:
        raise ArithmeticError("Sinkhorn's iteration did not converge.")
    return float(np.vdot(plan, costs))


MOVERS = {
    "flowtree": Mover(_flowtree, 100, np.inf),
    "wmd": Mover(partial(_pair_by_pair, _exact), 6000),
    "sinkhorn": Mover(partial(_pair_by_pair, _sinkhorn), 10000),
}
