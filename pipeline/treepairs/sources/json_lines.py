"""JSON Lines: one record a line."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

from treepairs.columns.scalars import is_unicode
from treepairs.sources.records import MAX_RECORD, Format, Raw, ReadOptions, UnreadableError

# The standard decoder is the one that keeps every integer and takes NaN.
DECODER = json.JSONDecoder()

TOO_LONG = f"the record is longer than {MAX_RECORD:,} characters"
NOT_TEXT = "it is not text in the given encoding (UTF-8, unless --encoding names another)"
TOO_DEEP = "it is nested too deeply"


def find(text: TextIO, _: ReadOptions) -> Iterator[Raw]:
    for number, line in enumerate(iter(partial(text.readline, MAX_RECORD + 1), ""), 1):
        if len(line) > MAX_RECORD:
            raise UnreadableError(number, TOO_LONG, "If the file is one JSON array, pass --format json.")
        yield Raw(number, line, line)


def decode(line: str) -> list[Any]:
    line = line.lstrip("\ufeff").rstrip()
    if not is_unicode(line):
        raise ValueError(NOT_TEXT)
    try:
        return [DECODER.decode(line)] if line else []
    except json.JSONDecodeError as error:
        opens = line.strip() in ("{", "[", "[{") or line.endswith("},")
        hint = "; if records span lines or stand in one array, pass --format json" if opens else ""
        raise ValueError(f"{not_json(error)} at column {error.colno}{hint}") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def not_json(error: json.JSONDecodeError) -> str:
    return NOT_TEXT if "\0" in error.doc[:4] else f"it is not valid JSON: {error.msg.removesuffix(' at')}"


FORMAT = Format((".jsonl", ".ndjson", ".jsonlines"), find, decode, splits_at_lines=True)
