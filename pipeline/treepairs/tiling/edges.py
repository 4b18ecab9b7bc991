"""Neighbours in memory, and the task that reduces tiles to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treepairs.columns.column import Index
from treepairs.errors import InputError
from treepairs.kernels.interface import NO_KEY, Keys, Matrix
from treepairs.metric.distance import Distance
from treepairs.runtime import units
from treepairs.tiling.grid import Task, local
from treepairs.tiling.tiles import Tile, Work


@dataclass(frozen=True, eq=False)
class Edges:
    rows: Index
    keys: Keys  # the distance and the neighbour

    @classmethod
    def of(cls, rows: Index, neighbours: Index, distances: Matrix) -> "Edges":
        return cls(rows, distances.view(np.uint32).astype(np.uint64) << 32 | neighbours.astype(np.uint64))

    @classmethod
    def joined(cls, parts: Sequence["Edges"]) -> "Edges":
        rows, keys = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
        return cls(
            np.concatenate(rows + [p.rows for p in parts]), np.concatenate(keys + [p.keys for p in parts])
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Edges":
        return Edges(self.rows[chosen], self.keys[chosen])

    def __sizeof__(self) -> int:  # tells Dask which worker a fold should run on
        return self.rows.nbytes + self.keys.nbytes

    @property
    def neighbours(self) -> Index:
        return (self.keys & 0xFFFFFFFF).astype(np.int64)

    @property
    def distances(self) -> Matrix:
        return (self.keys >> 32).astype(np.uint32).view(np.float32)

    def ranks(self) -> Index:
        """From 1, of edges that are in order."""
        return np.arange(len(self)) - np.searchsorted(self.rows, self.rows) + 1

    def nearest(self, knn: int | None) -> "Edges":
        """In order of row, distance and neighbour, and at most `knn` to a row."""
        by_key = self[np.argsort(self.keys)]
        rows = by_key.rows - by_key.rows.min(initial=2**62)
        ordered = by_key[np.argsort(rows.astype(np.min_scalar_type(rows.max(initial=0))), kind="stable")]
        return ordered if knn is None else ordered[ordered.ranks() <= knn]


@dataclass(frozen=True)
class Selection:
    knn: int | None
    radius: float | None
    most_edges: int  # that a worker can hold

    def check(self, edges: int) -> None:
        if self.radius is not None and edges > self.most_edges:
            raise InputError(
                f"--radius {self.radius:g} gives more neighbours than a worker can hold "
                f"({units.quantity(edges)} at once).\nGive a smaller radius, --knn, or more --memory-limit."
            )


def find_edges(task: Task, work: Work, selection: Selection) -> Edges:
    """The task's candidates for its rows, and in a triangle for its columns too."""
    distance = work.distance()
    tiles = (tile for _, _, own in work.patches(task) for tile in own)
    if selection.knn is None:
        return _within_radius(task, tiles, distance, selection)
    return _nearest(task, tiles, distance, selection.knn)


def _nearest(task: Task, tiles: Iterator[Tile], distance: Distance, knn: int) -> Edges:
    kernels = distance.kernels
    heaps = {task.rows: kernels.empty_heaps(len(task.rows), min(knn, len(task.columns)))}
    if task.grid.symmetric and not task.on_diagonal:
        heaps[task.columns] = kernels.empty_heaps(len(task.columns), min(knn, len(task.rows)))
    for top, left, table in tiles:
        on_diagonal = task.grid.symmetric and top == left
        own = heaps[task.rows][local(top, task.rows)]
        kernels.keep_nearest(table, own, left.start, by_column=False, skip_diagonal=on_diagonal)
        if task.grid.symmetric and not on_diagonal:
            others = heaps[task.columns][local(left, task.columns)]
            kernels.keep_nearest(table, others, top.start, by_column=True, skip_diagonal=False)
    found = {rows: kernels.keys_in(each) for rows, each in heaps.items()}
    parts = [
        Edges(np.arange(rows.start, rows.stop).repeat(keys.shape[1]), keys.ravel())
        for rows, keys in found.items()
    ]
    return Edges.joined([part[part.keys != NO_KEY] for part in parts])


def _within_radius(task: Task, tiles: Iterator[Tile], distance: Distance, selection: Selection) -> Edges:
    assert selection.radius is not None
    parts = []
    for top, left, table in tiles:
        rows, columns, distances = distance.kernels.within_radius(table, selection.radius)
        rows, columns = rows + top.start, columns + left.start
        if task.grid.symmetric:
            upper = rows < columns
            rows, columns, distances = rows[upper], columns[upper], distances[upper]
            parts.append(Edges.of(columns, rows, distances))
        parts.append(Edges.of(rows, columns, distances))
        selection.check(sum(map(len, parts)))
    return Edges.joined(parts)
