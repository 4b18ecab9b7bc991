"""Neighbours so far. Each band of rows has one file, into which the tasks' candidates are folded.

The file also says which cells it covers. So scratch space grows with the answer and not with the
tasks, a fold can be repeated without harm, and a run can resume with tasks of another size.
"""

import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treepairs.runtime.pool import Future, Pool
from treepairs.runtime.progress import Advance
from treepairs.runtime.storage import Place
from treepairs.tiling.edges import Edges, Selection, find_edges
from treepairs.tiling.grid import Done, Grid, Task, cut
from treepairs.tiling.tiles import Work, within_memory

_DAMAGE = (FileNotFoundError, zipfile.BadZipFile, ValueError, KeyError, EOFError)


@dataclass(frozen=True)
class Checkpoints:
    folder: Place
    grid: Grid
    band: int
    selection: Selection

    @property
    def place(self) -> Place:
        return self.folder / "scratch"

    @property
    def bands(self) -> list[range]:
        return cut(range(self.grid.rows), self.band)

    def read(self, band: range) -> tuple[Edges, Done]:
        """A damaged checkpoint counts as none, and its cells are computed again."""
        try:
            with (self.place / f"{band.start:010}.npz").reader() as file, np.load(file) as stored:
                return Edges(stored["rows"] + np.int64(band.start), stored["keys"]), stored["covered"]
        except _DAMAGE:
            return Edges.joined([]), np.zeros((len(cut(band, self.grid.cell)), self.grid.shape[1]), bool)

    def done(self, pool: Pool) -> Done:
        if not self.place.names():
            return np.zeros(self.grid.shape, bool)
        done = np.concatenate(list(pool.map(_covered, self.bands, self)))
        return done & done.T if self.grid.symmetric else done

    def fill(self, tasks: Iterator[Task], work: Work, pool: Pool, advance: Advance) -> None:
        """One fold runs at a time for each band, and takes all the candidates that have come in for it."""
        task_of: dict[Future, Task] = {}  # until its candidates are in every band that they concern
        bands_left: Counter[Future] = Counter()
        waiting: dict[range, list[Future]] = defaultdict(list)
        folding: dict[Future, tuple[range, list[Future]]] = {}
        while True:
            while len(task_of) < pool.window and not pool.has_finished and (task := next(tasks, None)):
                future = pool.compute(within_memory, find_edges, task, work.for_task(task), self.selection)
                task_of[pool.watch(future)] = task
            if not task_of:
                return
            future = pool.next_finished()
            if future in folding:
                for folded in folding.pop(future)[1]:
                    bands_left[folded] -= 1
                    if not bands_left[folded]:
                        del bands_left[folded]
                        advance(task_of.pop(folded).pairs)
            else:
                for band in self._bands_of(task_of[future]):
                    waiting[band].append(future)
                    bands_left[future] += 1
            for band in waiting.keys() - {band for band, _ in folding.values()}:
                found = waiting.pop(band)
                regions = [self._regions(task_of[each]) for each in found]
                fold = pool.write(_fold, _Fold(self, band, regions), *found)
                folding[pool.watch(fold)] = band, found

    def _regions(self, task: Task) -> list[tuple[range, range]]:
        mirror = [(task.columns, task.rows)] if self.grid.symmetric and not task.on_diagonal else []
        return [(task.rows, task.columns), *mirror]

    def _bands_of(self, task: Task) -> set[range]:
        whole = range(self.grid.rows)
        starts = (
            range(rows.start // self.band * self.band, rows.stop, self.band)
            for rows, _ in self._regions(task)
        )
        return {whole[start : start + self.band] for each in starts for start in each}


@dataclass(frozen=True)
class _Fold:
    store: Checkpoints
    band: range
    regions: list[list[tuple[range, range]]]  # that each set of candidates stands for


def _covered(band: range, store: Checkpoints) -> Done:
    return store.read(band)[1]


def _fold(fold: _Fold, *candidates: Edges) -> None:
    store, band, cell = fold.store, fold.band, fold.store.grid.cell
    edges, covered = store.read(band)
    parts = [edges]
    for found, regions in zip(candidates, fold.regions, strict=True):
        own = found[(found.rows >= band.start) & (found.rows < band.stop)]
        parts.append(own[~covered[(own.rows - band.start) // cell, own.neighbours // cell]])
        for rows, columns in regions:
            inside = range(max(rows.start - band.start, 0), max(rows.stop - band.start, 0))
            covered[store.grid.cells(inside), store.grid.cells(columns)] = True
    store.selection.check(sum(map(len, parts)))
    edges = Edges.joined(parts).nearest(store.selection.knn)
    with (store.place / f"{band.start:010}.npz").writer() as file:
        np.savez(file, rows=(edges.rows - band.start).astype(np.uint16), keys=edges.keys, covered=covered)
