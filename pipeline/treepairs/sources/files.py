"""From what the user names to files, and from files to pieces that workers read on their own."""

import codecs
import math
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from glob import has_magic
from typing import Any

from fsspec.utils import infer_compression
from msgspec import Struct

from treepairs.errors import InputError, require_choice
from treepairs.runtime.progress import log
from treepairs.runtime.storage import Place, Url
from treepairs.sources import json_documents, json_lines
from treepairs.sources.records import Format, ReadOptions

FORMATS = {"jsonl": json_lines.FORMAT, "json": json_documents.FORMAT}

PIECE_BYTES = 8 * 2**20
_COMPRESSION_RATIO = 10  # a guess, which only decides how work is shared
_MOST_TURNS = 8  # every worker on a stream reads all of it, so more would gain little
_CHANGE_MARKS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")


class SourceFile(Struct, frozen=True):
    url: str
    size: int
    stamp: str  # changes when the file does

    @property
    def compression(self) -> str | None:
        return infer_compression(self.url)

    @property
    def text_bytes(self) -> int:
        return self.size * (_COMPRESSION_RATIO if self.compression else 1)

    def format(self, options: ReadOptions) -> Format | None:
        if options.format or options.records:
            return FORMATS[options.format or "json"]
        name = posixpath.splitext(self.url)[0] if self.compression else self.url
        return next((each for each in FORMATS.values() if name.lower().endswith(each.suffixes)), None)


@dataclass(frozen=True)
class Piece:
    """Whole files; or the lines that start in a span of one; or every so many of one's batches."""

    number: int
    files: tuple[SourceFile, ...]
    batch_bytes: int
    span: tuple[int, int] | None = None
    turn: int = 0
    turns: int = 1

    @property
    def size(self) -> int:
        whole = sum(file.size for file in self.files)
        return self.span[1] - self.span[0] if self.span else (whole + self.turn) // self.turns


def check_reading(options: ReadOptions) -> None:
    if options.format:
        require_choice("format", options.format, FORMATS)
    if options.records and options.format == "jsonl":
        raise InputError("--records applies to --format json, which also reads one document a line.")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise InputError(f'Unknown encoding "{options.encoding}". Try utf-8, utf-16 or cp1252.') from None


def find_files(sources: Iterable[Url], options: ReadOptions, out: Place) -> list[SourceFile]:
    """In order of name. Folders are searched at any depth, past hidden files and the output itself."""
    found: dict[str, SourceFile] = {}
    for source in sources:
        place = Place.at(source)
        named = place.fs.isfile(place.path)
        files = [_source_file(place, info) for info in _listing(place, named)]
        files = [file for file in files if not file.url.startswith(out.url + "/")]
        readable = [file for file in files if file.format(options)]
        if files and not readable:
            raise InputError(
                f"Cannot tell the format of {Place(files[0].url)}. Pass --format {'|'.join(FORMATS)}."
            )
        if not readable:
            raise InputError(f"No files at {place}.")
        if skipped := [file for file in files if not file.format(options)]:
            log.warning("Skipped %d of no known format, such as %s.", len(skipped), Place(skipped[0].url))
        found |= {file.url: file for file in readable}
    if not found:
        raise InputError("Give at least one source.")
    return [found[url] for url in sorted(found)]


def _listing(place: Place, named: bool) -> Iterator[dict[str, Any]]:
    fs = place.fs
    fs.invalidate_cache()
    if named:
        yield fs.info(place.path)
        return
    for root in fs.glob(place.path) if has_magic(place.path) and not place.exists() else [place.path]:
        for path, info in fs.find(root, detail=True).items():
            if not any(part.startswith((".", "_")) for part in path[len(root) :].split("/")):
                yield fs.info(path) if info.get("islink") else info


def _source_file(place: Place, info: dict[str, Any]) -> SourceFile:
    url = info["name"] if place.is_local else place.fs.unstrip_protocol(info["name"])
    return SourceFile(
        url, info["size"] or 0, next((str(info[key]) for key in _CHANGE_MARKS if key in info), "")
    )


def cut_into_pieces(files: list[SourceFile], options: ReadOptions, slots: int) -> list[Piece]:
    """The partitions that come of them do not depend on `slots`."""
    pieces: list[Piece] = []
    small: list[SourceFile] = []
    small_bytes = 0
    for file in [*files, None]:
        if small and (file is None or small_bytes + file.text_bytes > PIECE_BYTES):
            pieces.append(Piece(len(pieces), tuple(small), PIECE_BYTES))
            small, small_bytes = [], 0
        if file and file.text_bytes <= PIECE_BYTES:
            small.append(file)
            small_bytes += file.text_bytes
        elif file:
            pieces += _cut_file(file, options, slots, len(pieces))
    return pieces


def _cut_file(file: SourceFile, options: ReadOptions, slots: int, first: int) -> list[Piece]:
    found = file.format(options)
    if (
        found
        and found.splits_at_lines
        and not file.compression
        and codecs.lookup(options.encoding).name == "utf-8"
    ):
        spans = [(start, min(start + PIECE_BYTES, file.size)) for start in range(0, file.size, PIECE_BYTES)]
        return [Piece(first + at, (file,), 2 * PIECE_BYTES, span) for at, span in enumerate(spans)]
    turns = min(slots, _MOST_TURNS, math.ceil(file.text_bytes / PIECE_BYTES))
    return [Piece(first, (file,), PIECE_BYTES, turn=turn, turns=turns) for turn in range(turns)]
