"""From what the user names to sources."""

import os
from collections.abc import Collection, Iterable
from fnmatch import fnmatch

from treepairs.errors import InputError, require_choice
from treepairs.runtime import lakes
from treepairs.runtime.storage import Place, Url
from treepairs.sources import delta, iceberg
from treepairs.sources.files import PARQUET, TEXT_FORMATS, open_files
from treepairs.sources.records import ReadOptions
from treepairs.sources.source import Source, SourceFile

FORMATS = (*TEXT_FORMATS, PARQUET, "delta", "iceberg")


def check_reading(options: ReadOptions) -> None:
    if options.format:
        require_choice("format", options.format, FORMATS)
    if options.records and options.format not in (None, "json"):
        raise InputError("--records applies to --format json, which also reads one document a line.")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise InputError(f'Unknown encoding "{options.encoding}". Try utf-8, utf-16 or cp1252.') from None


def find_sources(
    urls: Iterable[Url], options: ReadOptions, out: Place, seen: Collection[str] = ()
) -> list[Source]:
    """A folder may be empty if files that it once had have been `seen`."""
    sources = [_source(os.fspath(url), options, out) for url in urls]
    if not sources:
        raise InputError("Give at least one source.")
    for source in sources:
        was_filled = (source.holds(url) or fnmatch(url, source.name) for url in seen)
        if not (source.files or source.snapshot or any(was_filled)):
            raise InputError(f"No files at {Place(source.name)}.")
    return sources


def in_row_order(sources: list[Source]) -> list[SourceFile]:
    """By name; but a Delta or Iceberg table's files stay together, oldest first."""
    keyed = {
        file.url: ((source.name, place) if source.snapshot else (file.url, 0), file)
        for source in sources
        for place, file in enumerate(source.files)
    }
    return [file for _, file in sorted(keyed.values(), key=lambda each: each[0])]


def _source(url: str, options: ReadOptions, out: Place) -> Source:
    if url.startswith(lakes.ICEBERG):
        return iceberg.from_catalog(url, options.where)
    place = Place.at(url)
    if options.format == "delta" or lakes.is_delta(place):
        return delta.open_table(place, options.where)
    if (metadata := iceberg.metadata_at(place)) is not None:
        return iceberg.from_metadata(metadata, options.where)
    if options.format == "iceberg":
        raise InputError(
            f"{place} is no Iceberg table. Name its folder, a metadata file, or "
            f"{lakes.ICEBERG}CATALOG/NAMESPACE.TABLE."
        )
    return open_files(place, options, out)
