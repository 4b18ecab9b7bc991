"""The distances between texts as they are defined: one pair at a time, in float64."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import ot
import pyarrow as pa

from treepairs.columns.column import TEXT
from treepairs.columns.scalars import token
from treepairs.metric.word_transport import SINKHORN_BLUR
from treepairs.schema.fields import Text
from treepairs.text.lexicon import Lexicon
from treepairs.text.trees import ROOT, Tree
from treepairs.text.words import words_in

Masses = dict[int, float]  # by the number of the word


def text_distance(field: Text, x: Any, y: Any) -> float:
    assert field.lexicon is not None
    lexicon = field.lexicon.opened()
    a, b = masses(lexicon, x), masses(lexicon, y)
    if not (a and b):
        return lexicon.largest_distance if a or b else 0.0
    return _BY_VECTORS.get(field.distance, _on_tree)(lexicon, a, b) if a != b else 0.0


def masses(lexicon: Lexicon, value: Any) -> Masses:
    if isinstance(value, list):
        counts = Counter(token(item) for item in value if item is not None)
    else:
        counts = _counts_in("" if value is None else token(value))
    words = enumerate(lexicon.words.to_pylist())
    weighted = {at: counts[word] * lexicon.weights[at] for at, word in words if word in counts}
    return {word: mass / sum(weighted.values()) for word, mass in weighted.items()}


@lru_cache(maxsize=4096)
def _counts_in(prose: str) -> Counter[str]:
    return Counter(words_in(pa.array([prose], TEXT))[1].to_pylist())


def _lineage(tree: Tree, node: int) -> list[int]:
    return [] if node == ROOT else [*_lineage(tree, tree.parents[node]), node]


def _on_tree(lexicon: Lexicon, a: Masses, b: Masses) -> float:
    tree, total, below = lexicon.tree, 0.0, defaultdict[int, float](float)
    for word in a | b:
        excess, own = a.get(word, 0) - b.get(word, 0), slice(*tree.shares.indptr[word : word + 2])
        total += tree.stalks[word] * abs(excess)
        for parent, share in zip(tree.shares.indices[own], tree.shares.data[own], strict=True):
            for node in _lineage(tree, parent):
                below[node] += float(share) * excess
    return total + sum(tree.lengths[node] * abs(excess) for node, excess in below.items())


def _flowtree(lexicon: Lexicon, a: Masses, b: Masses) -> float:
    lineages = {word: _lineage(lexicon.tree, lexicon.tree.shares.indices[word]) for word in a | b}
    total = 0.0
    for depth in range(max(map(len, lineages.values())), 0, -1):
        for own in a:
            for other in b:
                if lineages[own][:depth] == lineages[other][:depth]:
                    moved = min(a[own], b[other])
                    a[own], b[other] = a[own] - moved, b[other] - moved
                    total += moved * math.dist(lexicon.vectors[own], lexicon.vectors[other])
    return total


def _problem(lexicon: Lexicon, a: Masses, b: Masses) -> list[Any]:
    costs = [[math.dist(lexicon.vectors[own], lexicon.vectors[other]) for other in b] for own in a]
    return [np.array(part) for part in (list(a.values()), list(b.values()), costs)]


def _sinkhorn(lexicon: Lexicon, a: Masses, b: Masses) -> float:
    *sides, costs = _problem(lexicon, a, b)
    return float(ot.sinkhorn2(*sides, costs, SINKHORN_BLUR * costs.max() or 1, numItermax=10**7))


_BY_VECTORS: dict[str, Callable[[Lexicon, Masses, Masses], float]] = {
    "flowtree": _flowtree,
    "wmd": lambda *arguments: float(ot.emd2(*_problem(*arguments))),
    "sinkhorn": _sinkhorn,
}
