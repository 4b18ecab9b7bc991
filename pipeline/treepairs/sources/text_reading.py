"""A piece of text in, batches of records out, in bounded memory."""

import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from fsspec.compression import compr

from treepairs.columns.column import Index
from treepairs.columns.paths import Path
from treepairs.columns.roles import lift, role_array
from treepairs.columns.shredding import shred
from treepairs.errors import InputError, StoreError
from treepairs.runtime.storage import Place
from treepairs.sources.files import text_format
from treepairs.sources.filters import holds_in_records
from treepairs.sources.pieces import Piece
from treepairs.sources.records import (
    MAX_RECORD,
    BadRecordError,
    Raw,
    ReadOptions,
    Reject,
    Shredded,
    UnreadableError,
)
from treepairs.sources.source import SourceFile

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

_DAMAGE = OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, ZstdError, zipfile.BadZipFile


class _Origin(NamedTuple):
    source: str
    line: int
    text: str


@dataclass
class TextBatch:
    number: int
    records: list[Any] = field(default_factory=list)
    origins: list[_Origin] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    def only(self, rows: Index) -> "TextBatch":
        return TextBatch(
            self.number, [self.records[row] for row in rows], [self.origins[row] for row in rows]
        )

    def shredded(self, roles: Mapping[str, Path]) -> Shredded:
        records, lifted = lift(self.records, roles)
        column, faults = shred(records)
        for role, values in lifted.items():
            faults |= shred(values, roles[role])[1]
        return Shredded(
            column, {} if faults else {role: role_array(role, v) for role, v in lifted.items()}, faults
        )

    def places(self) -> tuple[pa.Array, pa.Array]:
        sources, lines, _ = zip(*self.origins, strict=True)
        return pa.array(sources).dictionary_encode(), pa.array(lines)

    def reject(self, row: int, reason: str) -> Reject:
        return Reject(*self.origins[row], reason)

    def clear(self) -> None:
        self.records.clear()


class TextReader:
    def __init__(self, piece: Piece, options: ReadOptions) -> None:
        self.piece, self.options = piece, options
        self.lines = 0  # read so far from the current file

    def batches(self) -> Iterator[TextBatch]:
        batch, length = TextBatch(0), 0
        for file in self.piece.files:
            found = text_format(file, self.options)
            assert found
            for raw in self._raws(file):
                if length >= self.piece.batch_bytes:
                    yield from self._unless_empty(batch)
                    batch, length = TextBatch(batch.number + 1), 0
                length += len(raw.text) + 32  # so that a batch of tiny records is bounded too
                if batch.number % self.piece.turns != self.piece.turn:
                    continue
                origin = _Origin(file.url, raw.line, raw.text.removesuffix("\n"))
                try:
                    for record in found.decode(raw.payload):
                        batch.records.append(record)
                        batch.origins.append(origin)
                except ValueError as error:
                    batch.rejects.append(Reject(*origin, str(error)))
        yield from self._unless_empty(batch)

    def _unless_empty(self, batch: TextBatch) -> Iterator[TextBatch]:
        kept = batch
        if self.options.where and batch.records:
            kept = batch.only(np.flatnonzero(holds_in_records(self.options.where, batch.records)))
            kept.rejects = batch.rejects
            batch.clear()
        if kept.records or kept.rejects:
            yield kept

    def _raws(self, file: SourceFile) -> Iterator[Raw]:
        place, found = Place(file.url), text_format(file, self.options)
        assert found
        self.lines = 0
        try:
            with place.reader() as stored:
                data = compr[file.compression](stored, mode="r")
                data = _whole_lines(data, *self.piece.span) if self.piece.span else data
                # Bytes that do not decode are kept as marks, so that the line that holds them can be named.
                text = io.TextIOWrapper(data, self.options.encoding, errors="surrogateescape")
                for raw in found.find(text, self.options):
                    self.lines = raw.line
                    yield raw
        except UnreadableError as error:
            raise BadRecordError(place.url, error.line, error.cause, error.advice) from None
        except StoreError:
            raise
        except _DAMAGE as error:
            raise InputError(f"Cannot read {place} past line {self.lines}: {error}") from None


def _whole_lines(data: IO[bytes], start: int, stop: int) -> IO[bytes]:
    """The lines that start within a span."""

    def next_line_from(offset: int) -> int:
        data.seek(max(offset - 1, 0))
        return offset - 1 + len(data.readline(4 * MAX_RECORD + 4)) if offset else 0

    start, stop = next_line_from(start), next_line_from(stop)
    data.seek(start)
    return io.BytesIO(data.read(stop - start))
