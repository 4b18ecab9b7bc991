"""A piece in, batches of records out, in bounded memory."""

import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from treepairs.errors import InputError
from treepairs.runtime.storage import Place
from treepairs.sources.files import Piece, SourceFile
from treepairs.sources.records import (
    MAX_RECORD,
    BadRecordError,
    Batch,
    Origin,
    Raw,
    ReadOptions,
    Reject,
    UnreadableError,
)

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

_DAMAGE = OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, ZstdError, zipfile.BadZipFile


class PieceReader:
    def __init__(self, piece: Piece, options: ReadOptions) -> None:
        self.piece, self.options = piece, options
        self.lines = 0  # read so far from the current file

    def batches(self) -> Iterator[Batch]:
        batch, length = Batch(0), 0
        for file in self.piece.files:
            found = file.format(self.options)
            assert found
            for raw in self._raws(file):
                if length >= self.piece.batch_bytes:
                    yield from self._unless_empty(batch)
                    batch, length = Batch(batch.number + 1), 0
                length += len(raw.text) + 32  # so that a batch of tiny records is bounded too
                if batch.number % self.piece.turns != self.piece.turn:
                    continue
                origin = Origin(file.url, raw.line, raw.text.removesuffix("\n"))
                try:
                    for record in found.decode(raw.payload):
                        batch.records.append(record)
                        batch.origins.append(origin)
                except ValueError as error:
                    batch.rejects.append(Reject(*origin, str(error)))
        yield from self._unless_empty(batch)

    @staticmethod
    def _unless_empty(batch: Batch) -> list[Batch]:
        return [batch] if batch.records or batch.rejects else []

    def _raws(self, file: SourceFile) -> Iterator[Raw]:
        place, found = Place(file.url), file.format(self.options)
        assert found
        self.lines = 0
        try:
            with place.fs.open(place.path, "rb", compression=file.compression) as data:
                data = _whole_lines(data, *self.piece.span) if self.piece.span else data
                # Bytes that do not decode are kept as marks, so that the line that holds them can be named.
                text = io.TextIOWrapper(data, self.options.encoding, errors="surrogateescape")
                for raw in found.find(text, self.options):
                    self.lines = raw.line
                    yield raw
        except UnreadableError as error:
            raise BadRecordError(str(place), error.line, error.cause, error.advice) from None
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
