"""Trees whose leaves are words. A word may hang from several nodes, with a share of its mass under each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack

from treepairs.columns.column import Index
from treepairs.columns.scalars import Floats

ROOT = -1  # what a root has for a parent


@dataclass(frozen=True, eq=False)
class Tree:
    """Or several side by side, whose distances then add up."""

    parents: Index  # of each inner node
    lengths: Floats  # of the edge above each inner node; 0 for a root
    stalks: Floats  # the length of the edge above each word
    shares: csr_array  # [word, inner node]; a word that has none hangs from a root

    @classmethod
    def flat(cls, words: int) -> "Tree":
        """Its distance is plain L1."""
        return cls(np.array([ROOT]), np.zeros(1), np.ones(words), csr_array((words, 1)))

    @cached_property
    def embedding(self) -> csr_array:
        """[word, edge]: the edge's length, times the share of the word that lies below it."""
        nodes, below = len(self.parents), np.flatnonzero(self.parents != ROOT)
        up = csr_array((np.ones(len(below)), (below, self.parents[below])), (nodes, nodes))
        above = step = eye_array(nodes, format="csr")
        while (step := step @ up).nnz:
            above = above + step
        embedding = hstack([diags_array(self.stalks), self.shares @ above @ diags_array(self.lengths)], "csr")
        embedding.eliminate_zeros()
        return embedding

    @cached_property
    def height(self) -> float:
        """The farthest that a word is from the root. No two texts are more than twice that apart."""
        return float(self.embedding.sum(axis=1).max(initial=0)) or 1.0

    def take(self, words: Index) -> "Tree":
        return replace(self, stalks=self.stalks[words], shares=self.shares[words])

    def lineages(self) -> Index:
        """[level, word] of one hard tree: a word's node at each depth, or else its deepest."""
        chain = [self.shares.indices.astype(np.int64)]
        while (self.parents[chain[-1]] != ROOT).any():
            chain.append(np.where(self.parents[chain[-1]] == ROOT, chain[-1], self.parents[chain[-1]]))
        upwards = np.array(chain)
        depths = (self.parents[upwards] != ROOT).sum(axis=0)
        return np.take_along_axis(upwards, np.maximum(depths - np.arange(len(chain))[:, None], 0), axis=0)


def hanging_from(nodes: Index, node_count: int) -> csr_array:
    """The shares of a hard tree."""
    return csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), (len(nodes), node_count))


def perfect_tree(branches: int, depth: int) -> Index:
    """The parent of each node, level by level."""
    return (np.arange(sum(branches**level for level in range(depth + 1))) - 1) // branches
