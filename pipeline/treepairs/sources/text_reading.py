"""A piece of feeds in, batches of Python records out, in bounded memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treepairs.columns.column import Index
from treepairs.columns.paths import Path
from treepairs.columns.roles import lift, role_array, with_whole_numbers
from treepairs.columns.shredding import shred
from treepairs.errors import InputError, StoreError
from treepairs.runtime.storage import Place
from treepairs.sources.filters import holds_in_records
from treepairs.sources.pieces import Piece
from treepairs.sources.records import (
    BadRecordError,
    Raw,
    ReadOptions,
    Reject,
    Remark,
    Shredded,
    UnreadableError,
    place_name,
    text_of,
)
from treepairs.sources.source import Feed
from treepairs.sources.streams import DAMAGE, FileFeed


class _Origin(NamedTuple):
    source: str
    line: int
    text: str | None


@dataclass
class TextBatch:
    number: int
    is_untyped: bool
    records: list[Any] = field(default_factory=list)
    origins: list[_Origin] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    def only(self, rows: Index) -> "TextBatch":
        records, origins = ([each[row] for row in rows] for each in (self.records, self.origins))
        return replace(self, records=records, origins=origins, rejects=[])

    def shredded(self, roles: Mapping[str, Path]) -> Shredded:
        records, lifted = lift(self.records, roles)
        column, faults = shred(records)
        for role, values in lifted.items():
            faults |= shred(values, roles[role])[1]
        arrays = {} if faults else {role: role_array(role, values) for role, values in lifted.items()}
        if self.is_untyped:
            column, arrays = (
                column.untyped(),
                {role: with_whole_numbers(each) for role, each in arrays.items()},
            )
        return Shredded(column, arrays, faults)

    def places(self) -> tuple[pa.Array, pa.Array]:
        sources, lines, _ = zip(*self.origins, strict=True)
        return pa.array(sources).dictionary_encode(), pa.array(lines)

    def reject(self, row: int, reason: str) -> Reject:
        source, line, text = self.origins[row]
        return Reject(
            source,
            line,
            text_of(lambda: self.records[row]) if text is None else text.removesuffix("\n"),
            reason,
        )

    def clear(self) -> None:
        self.records.clear()


class TextReader:
    def __init__(self, piece: Piece, options: ReadOptions) -> None:
        self.piece, self.options, self.first = piece, options, piece.feeds[0]
        self.lines = 0  # read so far from the current file
        self.remarks: list[str] = []

    def batches(self) -> Iterator[TextBatch]:
        piece, batch, length = self.piece, TextBatch(0, self.first.is_untyped), 0
        for file, feed in zip(piece.files, piece.feeds, strict=True):
            for line, size, payload, text in _raws(file.url, feed, self.options):
                self.lines = line
                if length >= piece.batch_bytes:
                    yield from self._unless_empty(batch)
                    batch, length = TextBatch(batch.number + 1, batch.is_untyped), 0
                length += size + 32  # so that a batch of tiny records is bounded too
                if batch.number % piece.turns != piece.turn:
                    continue
                if isinstance(payload, Remark):
                    self.remarks.append(f"{place_name(file.url, line)} {payload.text}.")
                    continue
                try:
                    for record in feed.decode(payload):
                        batch.records.append(record)
                        batch.origins.append(_Origin(file.url, line, text))
                except ValueError as error:
                    batch.rejects.append(Reject(file.url, line, (text or "").removesuffix("\n"), str(error)))
        yield from self._unless_empty(batch)

    def _unless_empty(self, batch: TextBatch) -> Iterator[TextBatch]:
        kept = batch
        if self.options.where and batch.records and not self.first.keeps_all:
            kept = batch.only(np.flatnonzero(holds_in_records(self.options.where, batch.records)))
            kept.rejects = batch.rejects
            batch.clear()
        if kept.records or kept.rejects:
            yield kept


def each_record(feed: FileFeed, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    """With its line. Any bad one stops it."""
    for line, _, payload, _ in _raws(feed.file.url, feed, options):
        try:
            yield from (
                (line, record) for record in ([] if isinstance(payload, Remark) else feed.decode(payload))
            )
        except ValueError as error:
            raise BadRecordError(feed.file.url, line, str(error), "Fix the record.") from None


def _raws(url: str, feed: Feed, options: ReadOptions) -> Iterator[Raw]:
    raw = Raw(0, 0, None)
    try:
        for raw in feed.raws(options):
            yield raw
    except UnreadableError as error:
        raise BadRecordError(url, error.line, error.cause, error.advice) from None
    except StoreError:
        raise
    except DAMAGE as error:
        raise InputError(f"Cannot read {Place(url)} past line {raw.line}: {error}") from None
