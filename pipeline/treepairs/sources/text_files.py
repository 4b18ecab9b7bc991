"""A folder of documents, each a file, with a subfolder for each label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from treepairs.columns.limits import MAX_RECORD
from treepairs.columns.scalars import is_unicode
from treepairs.runtime.progress import log
from treepairs.runtime.storage import Place
from treepairs.sources.records import NOT_TEXT, TOO_LONG, Raw, ReadOptions, UnreadableError
from treepairs.sources.source import Source, SourceFile
from treepairs.sources.streams import opened

SUFFIXES = ".txt", ".text", ".md"
_SPLIT = re.compile(r"(?:.*[-_. ])?(train|test|validation|valid|val|dev)(?:ing)?(?:[-_ ]?(?:set|data))?")
_ABOUT_A_FOLDER = re.compile(r"(?i).*/(readme|licen[cs]e|changelog|notice)[^/]*")


def source_of(name: str, files: list[SourceFile]) -> Source:
    paths = {file.url: file.url.removeprefix(_folder_of(name, files)).split("/") for file in files}
    if (loose := [file for file in files if len(paths[file.url]) == 1]) and len(loose) < len(files) / 2:
        log.warning("Skipped %d in no label's folder, such as %s.", len(loose), Place(loose[0].url))
        files = [file for file in files if len(paths[file.url]) > 1]
    splits = _splits({path[0] for path in paths.values() if len(path) > 1})
    feeds = {file.url: _Document(file, paths[file.url], splits.get(paths[file.url][0])) for file in files}
    return Source(name, files, feeds=feeds, implied={"text": {"kind": "text"}})


def outnumber(texts: list[SourceFile], others: int) -> bool:
    """Whether they are the data, and not notes beside some files of records."""
    return sum(not _ABOUT_A_FOLDER.fullmatch(file.url) for file in texts) > 2 * others


def _splits(folders: set[str]) -> dict[str, str]:
    """Among other labels, one such as `dev` is a label too."""
    found = {folder: named[1] for folder in folders if (named := _SPLIT.fullmatch(folder.lower()))}
    return found if len(found) == len(folders) or {"train"} < set(found.values()) else {}


def _folder_of(name: str, files: list[SourceFile]) -> str:
    """A glob's is what comes before its first wildcard."""
    while not files[0].url.startswith(name + "/") and "/" in name:
        name = name.rpartition("/")[0]
    return name + "/"


@dataclass(frozen=True)
class _Document:
    file: SourceFile
    path: list[str]
    split: str | None

    is_untyped = keeps_all = False

    def raws(self, options: ReadOptions) -> Iterator[Raw]:
        with opened(self.file, options.encoding) as stream:
            text = stream.read(MAX_RECORD + 1).removeprefix("\ufeff")
        label = next(iter(self.path[bool(self.split) : -1]), None)
        if len(text) > MAX_RECORD:
            raise UnreadableError(1, TOO_LONG)
        record = {"id": "/".join(self.path), "label": label, "split": self.split, "text": text}
        yield Raw(1, len(text), {key: value for key, value in record.items() if value})

    def decode(self, record: dict[str, str]) -> list[dict[str, str]]:
        if not is_unicode(text := record.get("text", "")) or "\0" in text:
            raise ValueError(NOT_TEXT)
        return [record]
