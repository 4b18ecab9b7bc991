"""What readers hand on: records with their places, and what they could not read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TextIO

import pyarrow as pa

from treepairs.columns.column import Column, Index
from treepairs.columns.paths import Path
from treepairs.errors import InputError
from treepairs.runtime.storage import Place
from treepairs.sources.conditions import Condition

MAX_RECORD = 32 * 2**20  # characters


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    encoding: str = "utf-8"
    records: tuple[str, ...] = ()  # the keys under which a document keeps its records
    where: Condition | None = None


class Raw(NamedTuple):
    """A record that has been found, and perhaps not yet decoded."""

    line: int
    text: str
    payload: Any


class Format(NamedTuple):
    """`find` may be run by several workers over one file; each then decodes only its share."""

    suffixes: tuple[str, ...]
    find: Callable[[TextIO, ReadOptions], Iterator[Raw]]
    decode: Callable[[Any], list[Any]]  # a payload's records; a ValueError says what is wrong with it
    splits_at_lines: bool


class UnreadableError(Exception):
    """A reader cannot go on from this line."""

    def __init__(self, line: int, cause: str, advice: str = "") -> None:
        self.line, self.cause, self.advice = line, cause, advice


class Reject(NamedTuple):
    source: str
    line: int
    text: str
    reason: str


class BadRecordError(InputError):
    """Its line counts from the start of its piece, until `after` says how many came before."""

    def __init__(self, source: str, line: int, cause: str, advice: str) -> None:
        super().__init__(source, line, cause, advice)

    def after(self, lines: int) -> "BadRecordError":
        source, line, cause, advice = self.args
        return BadRecordError(source, line + lines, cause, advice)

    def __str__(self) -> str:
        source, line, cause, advice = self.args
        return f"{place_name(source, line)}: {cause}.\n{advice}".strip()


def place_name(source: str, line: int) -> str:
    return f"{Place(source)} {'row' if source.endswith('.parquet') else 'line'} {line}"


class Shredded(NamedTuple):
    column: Column
    roles: dict[str, pa.Array]
    faults: dict[int, str]  # why a row cannot be kept; with any, the rest is void


class Batch(Protocol):
    """The records of one partition."""

    number: int  # within its piece
    rejects: list[Reject]

    def __len__(self) -> int: ...

    def only(self, rows: Index) -> Self:
        """Some ascending rows, and no rejects."""

    def shredded(self, roles: Mapping[str, Path]) -> Shredded: ...

    def places(self) -> tuple[pa.Array, pa.Array]:
        """Each record's source and line."""

    def reject(self, row: int, reason: str) -> Reject: ...

    def clear(self) -> None: ...
