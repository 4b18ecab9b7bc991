"""What readers hand on: records with their places, and what they could not read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TextIO

from treepairs.errors import InputError

MAX_RECORD = 32 * 2**20  # characters


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    encoding: str = "utf-8"
    records: tuple[str, ...] = ()  # the keys under which a document keeps its records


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


class Origin(NamedTuple):
    source: str
    line: int
    text: str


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
        return "{} line {}: {}.\n{}".format(*self.args).strip()


@dataclass
class Batch:
    """The records of one partition."""

    number: int  # within its piece
    records: list[Any] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    def only(self, rows: list[int]) -> "Batch":
        return Batch(self.number, [self.records[row] for row in rows], [self.origins[row] for row in rows])
