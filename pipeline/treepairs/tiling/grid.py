"""Cells are the unit of storage and resume. A task is a square of them. Pure arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Done = NDArray[np.bool_]  # [cell row, cell column]


def floor_power_of_two(number: float) -> int:
    return 1 << max(int(number), 1).bit_length() - 1


def cut(rows: range, step: int) -> list[range]:
    return [rows[at : at + step] for at in range(0, len(rows), step)]


@dataclass(frozen=True)
class Grid:
    rows: int
    columns: int
    cell: int
    symmetric: bool  # a corpus against itself: only one triangle is computed

    @staticmethod
    def cell_for(rows: int, columns: int) -> int:
        """Small enough that a small corpus can be shared out, and large enough for a file of its own."""
        return min(max(floor_power_of_two(max(rows, columns) / 8), 32), 1024)

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.rows // self.cell), -(-self.columns // self.cell)

    @property
    def pairs(self) -> int:
        return self.rows * (self.rows - 1) // 2 if self.symmetric else self.rows * self.columns

    def cells(self, rows: range | slice) -> slice:
        return slice(rows.start // self.cell, -(-rows.stop // self.cell))

    def squares(self, rows: range, columns: range, side: int) -> Iterator[tuple[range, range]]:
        """Cut a region into squares, leaving out those below the diagonal.

        They go to and fro, so that each row of them begins with the blocks that the last one ended with.
        """
        parts = cut(columns, side)
        for top in cut(rows, side):
            yield from ((top, left) for left in parts if not self.symmetric or left.start >= top.start)
            parts.reverse()

    def tasks(self, side: int, done: Done) -> Iterator["Task"]:
        """Made as they are asked for, since there may be millions."""
        for rows, columns in self.squares(range(self.rows), range(self.columns), side):
            if not (own := done[self.cells(rows), self.cells(columns)]).all():
                yield Task(self, rows, columns, own.copy())

    def pairs_left(self, done: Done) -> int:
        return Task(self, range(self.rows), range(self.columns), done).pairs


@dataclass(frozen=True, eq=False)
class Task:
    grid: Grid
    rows: range
    columns: range
    done: Done  # of its own cells

    @property
    def on_diagonal(self) -> bool:
        return self.grid.symmetric and self.rows == self.columns

    @property
    def pairs(self) -> int:
        """Those still to compute."""
        heights, widths = (
            np.array([len(part) for part in cut(s, self.grid.cell)]) for s in (self.rows, self.columns)
        )
        entries = sum(
            int(height) * int(widths[~done].sum()) for height, done in zip(heights, self.done, strict=True)
        )
        return (entries - int(heights[~self.done.diagonal()].sum())) // 2 if self.on_diagonal else entries

    def squares(self, side: int) -> Iterator[tuple[range, range]]:
        """Those of its squares that have a cell still to compute."""
        for rows, columns in self.grid.squares(self.rows, self.columns, side):
            cells = self.grid.cells(local(rows, self.rows)), self.grid.cells(local(columns, self.columns))
            if not self.done[cells].all():
                yield rows, columns


def local(part: range, whole: range) -> slice:
    """Where a part lies in an array that holds the whole."""
    return slice(part.start - whole.start, part.stop - whole.start)
