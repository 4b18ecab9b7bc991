"""What every kind of field has in common.

A measure turns a column into its distinct values, and two sets of values into a table of distances.
Values are numbered in an order set by their content, so sums over them do not depend on the block.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treepairs.columns.column import Index
from treepairs.columns.digests import Digests
from treepairs.columns.paths import Path
from treepairs.kernels.interface import Codes, Kernels, Table
from treepairs.metric.tracing import Tape, Traced
from treepairs.schema.fields import Field


class Values(Protocol):
    @property
    def digests(self) -> Digests: ...

    def take(self, chosen: Index) -> Self:
        """Some of the values, with only what they refer to. `chosen` is in ascending order."""


class Context(Protocol):
    """Where tables are computed, and how many distinct items one may have a side."""

    @property
    def kernels(self) -> Kernels: ...

    @property
    def table_side(self) -> int: ...

    @property
    def may_stream(self) -> bool:
        """Whether flat items may do without a table."""


class Measure(Protocol):
    def prepare(self, column: Any) -> tuple[Any, Index]:
        """The distinct `Values` of a column, and which of them each slot holds."""

    def table(self, rows: Any, columns: Any, context: Context) -> Table: ...

    def traced(self, rows: Any, columns: Any, tape: Tape) -> Traced:
        """The same table, bit for bit, with its backward pass."""

    def nanoseconds(self, values: Any) -> float:
        """A rough count of what the table of these values with themselves takes on one core."""

    def peak_entries(self, side: int, largest_pairs: Mapping[Path, int]) -> int:
        """The most table entries alive at once while it computes a table of side x side."""


class Prunable(Protocol):
    """A measure that can spare solves, on the CPU. `kernels/cpu/bounds.py` says what caps are."""

    @property
    def solves(self) -> bool:
        """Whether its schema has any to spare."""

    def solving_nanoseconds(self, values: Any) -> float:
        """Their part of `nanoseconds`."""

    def pruned(self, rows: Any, columns: Any, context: Context, caps: Table) -> Table:
        """The same table, bit for bit, where it is within the caps. It may overwrite them."""


def solves(measure: Measure) -> TypeGuard[Prunable]:
    return getattr(measure, "solves", False)


MeasureOf = Callable[[Field], Measure]


class MisfitError(Exception):
    """A value that its field cannot take. Each bag above it turns the slot into its own."""

    def __init__(self, slot: int, path: Path, cause: str) -> None:
        self.slot, self.path, self.cause = slot, path, cause


class Vocabulary:
    """The tokens that a block's codes stand for. Code 0 is the missing value."""

    def __init__(self, tokens: pa.Array) -> None:
        self.tokens = tokens
        self._last: tuple[pa.Array, Codes] = tokens, np.arange(len(tokens), dtype=np.int32)

    def recode(self, other: "Vocabulary") -> Codes:
        """The other's code for each of these, or -1. Tables come in runs between the same two blocks."""
        tokens, codes = self._last
        if tokens is not other.tokens:
            codes = pc.index_in(self.tokens, other.tokens).fill_null(-1).to_numpy(zero_copy_only=False).copy()
            self._last = other.tokens, codes
        return codes
