"""What a forward pass keeps, so that a loss's slopes can run back through it to the fields' settings."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from treepairs.kernels.interface import Backward, Kernels, Leaves, Slopes, Table, Terms
from treepairs.schema.settings import Setting

Gradient = defaultdict[Setting, float]

_KEPT_ENTRIES = 2**25  # of the tables of a traced tile


class Traced(NamedTuple):
    table: Table
    pull: Callable[[Slopes, Gradient], None]  # adds to the gradient, and may overwrite the slopes


@dataclass
class Tape:
    """The `Context` of a traced pass."""

    kernels: Kernels
    backward: Backward
    table_side: int
    may_stream: bool
    kept: int = 0

    def keep(self, table: Table, entries: int, pull: Callable[[Slopes, Gradient], None]) -> Traced:
        self.kept += entries
        return Traced(table, pull)

    def part(self, traced: Callable[..., Traced], plain: Callable[..., Table], *sides: Any) -> Traced:
        """One of many tables. Once the tape is full, the backward pass computes it again."""
        if self.kept < _KEPT_ENTRIES:
            return traced(*sides, self)
        return Traced(
            plain(*sides, self), lambda *arguments: traced(*sides, replace(self, kept=0)).pull(*arguments)
        )

    def slope_of_gaps(self, slopes: Slopes, rows: Leaves, columns: Leaves) -> float:
        """The sum of the slopes, each times the gap between one number of its row and one of its column."""
        none = np.empty(0, np.float32)
        terms = Terms(np.ones(1, np.float32), np.zeros(1, np.float32), none, none, 1)
        found = self.backward.leaf_slopes(slopes, rows, columns, np.zeros(1, np.int32), terms)
        return float(found.number_weights[0])


def as_leaves(numbers: np.ndarray) -> Leaves:
    return Leaves(numbers.astype(np.float64)[:, None], np.empty((len(numbers), 0), np.int32))
