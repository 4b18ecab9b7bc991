"""Sources that are a file, a folder or a glob."""

import posixpath
from collections.abc import Iterator
from glob import has_magic
from typing import Any

from treepairs.errors import InputError
from treepairs.runtime.lakes import DELTA_LOG
from treepairs.runtime.progress import log
from treepairs.runtime.storage import Place
from treepairs.sources import json_documents, json_lines
from treepairs.sources.parquet_files import ParquetScan, hive_constants
from treepairs.sources.records import Format, ReadOptions
from treepairs.sources.source import Source, SourceFile

TEXT_FORMATS = {"jsonl": json_lines.FORMAT, "json": json_documents.FORMAT}
PARQUET = "parquet"

_CHANGE_MARKS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")


def text_format(file: SourceFile, options: ReadOptions) -> Format | None:
    if options.format or options.records:
        return TEXT_FORMATS.get(options.format or "json")
    name = posixpath.splitext(file.url)[0] if file.compression else file.url
    return next((each for each in TEXT_FORMATS.values() if name.lower().endswith(each.suffixes)), None)


def open_files(place: Place, options: ReadOptions, out: Place) -> Source:
    """Folders are searched at any depth, past hidden files and the output itself."""
    files = [_source_file(place, info) for info in _listing(place)]
    files = sorted((file for file in files if not file.url.startswith(out.url + "/")), key=lambda f: f.url)
    scans = {
        file.url: ParquetScan(Place(file.url), hive_constants(file.url))
        for file in files
        if _is_parquet(file, options)
    }
    readable = [file for file in files if file.url in scans or text_format(file, options)]
    if files and not readable:
        formats = "|".join([*TEXT_FORMATS, PARQUET])
        raise InputError(f"Cannot tell the format of {Place(files[0].url)}. Pass --format {formats}.")
    if skipped := [file for file in files if file.url not in scans and not text_format(file, options)]:
        log.warning("Skipped %d of no known format, such as %s.", len(skipped), Place(skipped[0].url))
    name = place.url if place.is_local else place.fs.unstrip_protocol(place.path)
    is_table = bool(scans) and len(scans) == len(readable) and readable[0].url.startswith(name + "/")
    return Source(name, readable, scans, is_table)


def _is_parquet(file: SourceFile, options: ReadOptions) -> bool:
    if options.format:
        return options.format == PARQUET
    return not options.records and file.url.lower().endswith((".parquet", ".parq", ".pq"))


def _listing(place: Place) -> Iterator[dict[str, Any]]:
    fs = place.fs
    if place.is_file():
        yield place.patiently(lambda: fs.info(place.path))
        return
    is_glob = has_magic(place.path) and not place.exists()
    roots = place.patiently(lambda: fs.glob(place.path, detail=True)) if is_glob else {place.path: None}
    for root, info in roots.items():
        if info and info["type"] != "directory":
            found = {"": info}
        else:
            found = Place(root if place.is_local else fs.unstrip_protocol(root)).files()
        for name, info in found.items():
            if f"/{DELTA_LOG}/" in f"/{name}" or name.endswith(".metadata.json"):
                raise InputError(
                    f"{place} has a table inside, whose files may hold deleted rows: see {name}.\n"
                    "Name each table as a source of its own."
                )
            if not any(part.startswith((".", "_")) for part in name.split("/")):
                yield fs.info(info["name"]) if info.get("islink") else info


def _source_file(place: Place, info: dict[str, Any]) -> SourceFile:
    url = info["name"] if place.is_local else place.fs.unstrip_protocol(info["name"])
    return SourceFile(
        url, info["size"] or 0, next((str(info[key]) for key in _CHANGE_MARKS if key in info), "")
    )
