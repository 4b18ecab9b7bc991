"""From files to pieces that workers read on their own."""

import codecs
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from treepairs.sources.files import text_format
from treepairs.sources.records import ReadOptions
from treepairs.sources.source import Scan, SourceFile

PIECE_BYTES = 8 * 2**20
_MOST_TURNS = 8  # every worker on a stream reads all of it, so more would gain little


@dataclass(frozen=True)
class Piece:
    """Whole files; the lines or row groups that start in a span of one; or every so many of its batches."""

    number: int
    files: tuple[SourceFile, ...]
    batch_bytes: int
    span: tuple[int, int] | None = None
    turn: int = 0
    turns: int = 1
    scans: tuple[Scan, ...] = field(default=(), repr=False)  # of all its files, or of none

    @property
    def size(self) -> int:
        whole = sum(file.size for file in self.files)
        return self.span[1] - self.span[0] if self.span else (whole + self.turn) // self.turns


def cut_into_pieces(
    files: list[SourceFile], scans: Mapping[str, Scan], options: ReadOptions, slots: int
) -> list[Piece]:
    """The partitions that come of them do not depend on `slots`."""
    pieces: list[Piece] = []
    small: list[SourceFile] = []
    small_bytes = 0
    for file in [*files, None]:
        fits = file and small_bytes + file.text_bytes <= PIECE_BYTES
        if small and not (file and fits and (file.url in scans) == (small[0].url in scans)):
            pieces.append(Piece(len(pieces), tuple(small), PIECE_BYTES))
            small, small_bytes = [], 0
        if file and file.text_bytes <= PIECE_BYTES:
            small.append(file)
            small_bytes += file.text_bytes
        elif file:
            pieces += _cut_file(file, scans.get(file.url), options, slots, len(pieces))
    return [replace(each, scans=tuple(scans[f.url] for f in each.files if f.url in scans)) for each in pieces]


def _cut_file(
    file: SourceFile, scan: Scan | None, options: ReadOptions, slots: int, first: int
) -> list[Piece]:
    if scan.splits if scan else _splits_at_lines(file, options):
        spans = [(start, min(start + PIECE_BYTES, file.size)) for start in range(0, file.size, PIECE_BYTES)]
        batch_bytes = PIECE_BYTES if scan else 2 * PIECE_BYTES
        return [Piece(first + at, (file,), batch_bytes, span) for at, span in enumerate(spans)]
    turns = 1 if scan else min(slots, _MOST_TURNS, math.ceil(file.text_bytes / PIECE_BYTES))
    return [Piece(first, (file,), PIECE_BYTES, turn=turn, turns=turns) for turn in range(turns)]


def _splits_at_lines(file: SourceFile, options: ReadOptions) -> bool:
    found, is_utf8 = text_format(file, options), codecs.lookup(options.encoding).name == "utf-8"
    return bool(found and found.splits_at_lines and not file.compression and is_utf8)
