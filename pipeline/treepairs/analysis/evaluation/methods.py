"""Each method answers for some queries from some known records, once for each of its settings.

Where settings tie on validation the first is taken, so each list begins with the usual value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.svm import SVC

from treepairs.columns.column import Index
from treepairs.columns.scalars import Floats
from treepairs.kernels.interface import Matrix

MOST_NEIGHBOURS = 150
MOST_IN_A_KERNEL = 2000  # known records; time grows with their cube
_SCALES = 1, 0.5, 2, 0.25, 4, 0.125  # of the median distance
_COSTS = 10, 100, 1
_NOISES = 0.1, 0.01, 1
_LINKAGES = "ward", "average", "complete"
_CLUSTERS_A_CLASS = 1, 2, 4

Answers = Iterator[tuple[dict[str, Any], np.ndarray]]


@dataclass(frozen=True, eq=False)
class Distances:
    matrix: Matrix
    classes: Index

    @cached_property
    def dendrograms(self) -> dict[str, Floats]:
        condensed = squareform(self.matrix, checks=False)
        return {name: hierarchy.linkage(condensed, name) for name in _LINKAGES}


Method = Callable[[Distances, Index, Index], Answers]


def vote(data: Distances, known: Index, queries: Index) -> Answers:
    """A tied vote goes to the class that reached the count first."""
    order = np.argsort(data.matrix[np.ix_(queries, known)], axis=1, kind="stable")[:, :MOST_NEIGHBOURS]
    voters, rows = data.classes[known][order].T, np.arange(len(queries))
    votes, leaders = np.zeros((len(queries), data.classes.max() + 1), np.int16), voters[0]
    for k, voter in enumerate(voters, 1):
        votes[rows, voter] += 1
        leaders = np.where(votes[rows, voter] > votes[rows, leaders], voter, leaders)
        yield {"k": k}, leaders


def support_vectors(data: Distances, known: Index, queries: Index) -> Answers:
    classes = data.classes[known[:MOST_IN_A_KERNEL]]
    for scale, among, across in _kernels(data, known, queries):
        for cost in _COSTS:
            yield (
                {"scale": scale, "C": cost},
                SVC(C=cost, kernel="precomputed").fit(among, classes).predict(across),
            )


def posterior_mean(data: Distances, known: Index, queries: Index) -> Answers:
    """A Gaussian process regresses on each class's indicator."""
    present, classes = np.unique(data.classes[known[:MOST_IN_A_KERNEL]], return_inverse=True)
    targets = classes[:, None] == np.arange(len(present))
    prior = targets.mean(axis=0)
    for settings, vectors, projected, variances in _processes(data, known, queries):
        yield (
            settings,
            present[(prior + projected / variances @ (vectors.T @ (targets - prior))).argmax(axis=1)],
        )


def kth_distance(data: Distances, known: Index, queries: Index) -> Answers:
    nearest = np.sort(data.matrix[np.ix_(queries, known)], axis=1)[:, :MOST_NEIGHBOURS]
    return (({"k": k}, distances) for k, distances in enumerate(nearest.T, 1))


def posterior_variance(data: Distances, known: Index, queries: Index) -> Answers:
    """Less the prior's, which is the same for all, and would round small differences away."""
    for settings, _, projected, variances in _processes(data, known, queries):
        yield settings, -(projected**2 / variances).sum(axis=1)


def agglomerate(data: Distances, _: Index, queries: Index) -> Answers:
    """All records are clustered together, with no labels."""
    for name, dendrogram in data.dendrograms.items():
        for count in (each * (int(data.classes.max()) + 1) for each in _CLUSTERS_A_CLASS):
            yield (
                {"linkage": name, "clusters": count},
                hierarchy.fcluster(dendrogram, count, "maxclust")[queries],
            )


def _kernels(data: Distances, known: Index, queries: Index) -> Iterator[tuple[float, Floats, Floats]]:
    known = known[:MOST_IN_A_KERNEL]
    among, across = (data.matrix[np.ix_(rows, known)].astype(np.float64) for rows in (known, queries))
    median = np.median(among[among > 0]) if among.any() else 1
    return (
        (scale, np.exp(-among / (scale * median)), np.exp(-across / (scale * median))) for scale in _SCALES
    )


def _processes(
    data: Distances, known: Index, queries: Index
) -> Iterator[tuple[dict[str, Any], Floats, Floats, Floats]]:
    """In the kernel's eigenvectors. It need not be positive definite, so only the positive ones are kept."""
    for scale, among, across in _kernels(data, known, queries):
        values, vectors = np.linalg.eigh(among)
        values, vectors = values[values > 0], vectors[:, values > 0]
        projected = across @ vectors
        for noise in _NOISES:
            yield {"scale": scale, "noise": noise}, vectors, projected, values + noise
