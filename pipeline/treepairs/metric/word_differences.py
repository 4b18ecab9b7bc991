"""Which words, and which nodes of their tree, set two texts apart."""

from typing import NamedTuple

import numpy as np

from treepairs.columns.column import Column, Index
from treepairs.metric.word_transport import MOVERS
from treepairs.schema.fields import Text

_NAMING = 5  # words, for a node


class Edge(NamedTuple):
    words: list[str]  # one; or for an inner node, those of the two texts that differ most below it
    node: int | None
    excess: float  # of the first text's mass below it over the second's
    fraction: float | None  # of the distance; none where it is no sum over edges


Wording = list[Edge]


def wordings(field: Text, column: Column, pairs: Index) -> list[Wording | None]:
    """None where a text counts as missing."""
    assert field.lexicon is not None
    lexicon, found = field.lexicon.opened(), list[Wording | None]()
    masses, tree = lexicon.masses(lexicon.counts(column)), lexicon.tree
    lengths = np.concatenate([tree.stalks, tree.lengths])
    for pair in pairs:
        if not np.diff(masses.indptr)[pair].all():
            found.append(None)
            continue
        excess = masses[pair[:1]] - masses[pair[1:]]
        words = lexicon.words.take(excess.indices).to_pylist()
        if field.distance in MOVERS:
            edges = [
                Edge([word], None, own, None) for word, own in zip(words, excess.data.tolist(), strict=True)
            ]
            found.append(sorted(edges, key=lambda edge: -abs(edge.excess)))
            continue
        below = tree.embedding[excess.indices]
        used = np.unique(below.indices)
        terms = below[:, used].toarray() * excess.data[:, None]  # [word, edge]
        sums, edges = terms.sum(axis=0), []
        total = np.abs(sums).sum()
        for at in np.argsort(-np.abs(sums), kind="stable")[: np.count_nonzero(np.abs(sums) > 1e-12 * total)]:
            own = terms[:, at] * np.sign(sums[at])
            names = [words[each] for each in np.argsort(-own)[:_NAMING] if own[each] > 0]
            node = int(used[at]) - len(lexicon)
            edges.append(
                Edge(
                    names,
                    node if node >= 0 else None,
                    float(sums[at] / lengths[used[at]]),
                    float(abs(sums[at]) / total),
                )
            )
        found.append(edges)
    return found
