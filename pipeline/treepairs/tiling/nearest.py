"""The task that reduces tiles to neighbours."""

from dataclasses import dataclass, field

import numpy as np

from treepairs.columns.column import Index
from treepairs.kernels.interface import NO_KEY, Heaps, Kernels, Matrix, Table
from treepairs.tiling.edges import Edges, Selection
from treepairs.tiling.grid import local
from treepairs.tiling.layout import Task
from treepairs.tiling.tiles import Work


def find_edges(task: Task, work: Work, selection: Selection) -> Edges:
    """The candidates for a task's rows, and in a triangle for its columns too.

    Rows are places in the layout. Neighbours are rows of the result, since those decide ties.
    """
    kernels, knn, radius = work.distance().kernels, selection.knn, selection.radius
    nearest, parts, count = _Nearest(task, kernels, knn or 0), [], 0
    for top, left, table in (tile for _, _, own in work.patches(task) for tile in own):
        if (mask := task.wanted.mask(top, left)) is not None:
            matrix = kernels.to_numpy(table)
            rows, columns = np.nonzero(mask if radius is None else mask & (matrix <= np.float32(radius)))
            edges = _edges(task, rows + top.start, columns + left.start, matrix[rows, columns])
            parts.append(edges.nearest(knn) if knn else edges)
        elif radius is not None:
            rows, columns, distances = kernels.within_radius(table, radius)
            parts.append(_edges(task, rows + top.start, columns + left.start, distances))
        else:
            nearest.offer(top, left, table)
            continue
        selection.check(count := count + len(parts[-1]))
    return Edges.joined(parts + nearest.found())


def _edges(task: Task, rows: Index, columns: Index, distances: Matrix) -> Edges:
    if not task.grid.symmetric:
        return Edges.of(rows, task.column_numbers[columns - task.columns.start], distances)
    upper = rows < columns
    rows, columns, distances = rows[upper], columns[upper], distances[upper]
    onward = Edges.of(rows, task.column_numbers[columns - task.columns.start], distances)
    return Edges.joined([onward, Edges.of(columns, task.row_numbers[rows - task.rows.start], distances)])


@dataclass
class _Nearest:
    """A heap breaks ties by place. That is row order only among the changed, or the unchanged, of a group."""

    task: Task
    kernels: Kernels
    knn: int
    heaps: dict[tuple[bool, bool], Heaps] = field(default_factory=dict)  # (of columns, with changed others)

    def offer(self, top: range, left: range, table: Table) -> None:
        symmetric = self.task.grid.symmetric
        self._offer(table, top, left, self.task.wanted.has_changed(top.start, left.start), by_column=False)
        if symmetric and top != left:
            self._offer(table, left, top, self.task.wanted.has_changed(top.start, top.start), by_column=True)

    def _offer(self, table: Table, own: range, others: range, changed: bool, by_column: bool) -> None:
        task, of_columns = self.task, by_column and not self.task.on_diagonal
        span, other_span = (task.columns, task.rows) if of_columns else (task.rows, task.columns)
        if (key := (of_columns, changed)) not in self.heaps:
            self.heaps[key] = self.kernels.empty_heaps(len(span), min(self.knn, len(other_span)))
        heaps, first = self.heaps[key][local(own, span)], others.start - other_span.start
        on_diagonal = task.grid.symmetric and own == others
        self.kernels.keep_nearest(table, heaps, first, by_column=by_column, skip_diagonal=on_diagonal)

    def found(self) -> list[Edges]:
        task, parts = self.task, []
        for (of_columns, _), heaps in self.heaps.items():
            span, numbers = (
                (task.columns, task.row_numbers) if of_columns else (task.rows, task.column_numbers)
            )
            keys = self.kernels.keys_in(heaps)
            edges = Edges(np.arange(span.start, span.stop).repeat(keys.shape[1]), keys.ravel())
            edges = edges[edges.keys != NO_KEY]
            parts.append(Edges.of(edges.rows, numbers[edges.neighbours], edges.distances))
        return parts
