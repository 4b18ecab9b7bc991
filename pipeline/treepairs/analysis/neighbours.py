"""What the nearest records say of each record, from any kind of result, a part at a time."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Integral

import numpy as np

from treepairs.columns.column import Index
from treepairs.columns.scalars import Floats
from treepairs.errors import InputError
from treepairs.tiling.edges import Edges
from treepairs.tiling.grid import cut
from treepairs.tiling.result import Stored

USUAL_K = 10
_STRIP_ENTRIES = 2**24


def check_k(k: int | None = None) -> None:
    if k is not None and not (isinstance(k, Integral) and k >= 1):
        raise InputError(f"--k must be a whole number, at least 1, not {k}.")


class Neighbours:
    def __init__(self, stored: Stored, k: int | None) -> None:
        check_k(k)
        if k and stored.request.knn and k > stored.request.knn:
            raise InputError(
                f"{stored.root} has each record's {stored.request.knn:,} nearest, so --k can be at most that."
            )
        self.stored, self.k = stored, int(k or stored.request.knn or USUAL_K)

    def parts(self, radius: float = -1) -> Iterator[Edges]:
        """In order. Of a matrix, the k nearest and all within the radius; else all that is stored."""
        grid = self.stored.grid
        if not self.stored.request.is_matrix:
            return (self.stored.edges([part]) for part in self.stored.parts)
        strips = cut(range(grid.rows), max(1, min(grid.cell, _STRIP_ENTRIES // grid.columns)))
        return (self._in_strip(rows, radius) for rows in strips)

    def of(self, rows: Index) -> Edges:
        """The k nearest of a few."""
        stored = self.stored
        if stored.request.is_matrix and len(rows) == 1:
            return self._in_strip(range(rows[0], rows[0] + 1), -1)
        bands = np.unique(rows // stored.manifest.plan.band)
        parts = (
            self.parts() if stored.request.is_matrix else (stored.edges([stored.parts[at]]) for at in bands)
        )
        return Edges.joined([edges[np.isin(edges.rows, rows) & (edges.ranks() <= self.k)] for edges in parts])

    def _in_strip(self, rows: range, radius: float) -> Edges:
        grid, matrix = self.stored.grid, self.stored.matrix(slice(rows.start, rows.stop))
        if grid.symmetric:
            matrix[np.arange(len(rows)), rows] = np.inf
        count = max(min(self.k, grid.columns - grid.symmetric), (matrix <= radius).sum(axis=1).max())
        edges = Edges.nearest_in(matrix, count, rows.start)
        return edges[(edges.ranks() <= self.k) | (edges.distances <= radius)]

    @cached_property
    def counts(self) -> Index:
        counts = np.zeros(self.stored.grid.rows, np.int64)
        for edges in self.parts():
            np.add.at(counts, edges.rows, 1)
        return counts

    @cached_property
    def scores(self) -> Floats:
        """Each row's distance to its k-th nearest, where a record that stands for its equals counts for all.

        With fewer neighbours it is the farthest's, or the radius within which there were no more; else NaN.
        """
        request, grid = self.stored.request, self.stored.grid
        copies = (
            np.bincount(self.stored.groups(True)["row"])
            if request.distinct
            else np.ones(grid.columns, np.int64)
        )
        needed = self.k - (copies - 1 if grid.symmetric else np.zeros(grid.rows, np.int64))
        scores = np.where(needed < self.k, 0, np.nan)
        for edges in self.parts():
            counts = copies[edges.neighbours]
            before = np.cumsum(counts) - counts
            is_needed = before - before[np.searchsorted(edges.rows, edges.rows)] < needed[edges.rows]
            np.fmax.at(scores, edges.rows[is_needed], edges.distances[is_needed])
            np.subtract.at(needed, edges.rows, counts)
        return scores if request.radius is None else np.where(needed > 0, request.radius, scores)
