"""CSV and TSV, as programs and spreadsheets save them. The first rows tell the delimiter and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from treepairs.columns.limits import MAX_FIELDS, MAX_RECORD
from treepairs.columns.scalars import is_unicode
from treepairs.sources.delimited_rows import rows_of
from treepairs.sources.records import NOT_TEXT, Format, Raw, ReadOptions, Remark, UnreadableError, lines_of

_SAMPLE = 64  # lines
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+")


def find(usual: str, text: TextIO, options: ReadOptions) -> Iterator[Raw]:
    csv.field_size_limit(MAX_RECORD)
    lines = (line.removeprefix("\ufeff") for line in lines_of(text))
    sample = list(islice(lines, _SAMPLE))
    if sample and "\0" in sample[0]:
        raise UnreadableError(1, NOT_TEXT)
    if sample and (declared := re.fullmatch(r"sep=(.)\n", sample[0])):  # Excel's
        delimiter, sample[0] = declared[1], "\n"
    else:
        delimiter = max(dict.fromkeys(usual + ",;\t|"), key=partial(_fitness, sample, usual))
    rows = rows_of(chain(sample, lines), delimiter)
    first = list(islice(rows, _SAMPLE))
    if not first:
        return
    titles = _titles([cells for _, cells in first])
    line, header = first[titles]
    names = _names(header, line, options)
    if titles:
        yield Raw(
            line,
            0,
            Remark(f"is taken as the header, and what stands above it is left out: {first[0][1][0]!r:.60}"),
        )
    for line, cells in chain(first[titles + 1 :], rows):
        if cells != header:  # as in files that have been joined
            yield Raw(line, sum(map(len, cells)) + 8 * len(cells), (names, cells), delimiter.join(cells))


def decode(payload: tuple[list[str], list[str]]) -> list[Any]:
    names, cells = payload
    if not is_unicode("".join(cells)):
        raise ValueError(NOT_TEXT)
    if len(cells) < len(names) or any(cells[len(names) :]):
        raise ValueError(f"it has {len(cells)} cells, and the header has {len(names)}")
    record = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    if "" in record:
        raise ValueError(f"it has {record['']!r:.40} in a column that has no name")
    return [record]


def _fitness(sample: list[str], usual: str, delimiter: str) -> tuple[float, bool]:
    """The share of rows that it cuts into as many cells as most. A bar is also found within cells."""
    try:
        widths = Counter(len(cells) for _, cells in rows_of(sample, delimiter, strict=False))
    except UnreadableError:
        return 0, False
    width, count = max(widths.items(), key=lambda each: each[::-1], default=(0, 0))
    is_plausible = width > 1 and (delimiter != "|" or len(widths) == 1)
    return count / widths.total() if is_plausible else 0, delimiter == usual


def _titles(rows: list[list[str]]) -> int:
    """How many rows stand above the header. They fill far fewer cells than the table does."""
    filled = [sum(map(bool, cells)) for cells in rows]
    most, width = max(filled), Counter(map(len, rows)).most_common(1)[0][0]

    def is_title(cells: list[str], count: int) -> bool:
        lacks_only_the_first = count == most - 1 and not cells[0]
        return count < most and not lacks_only_the_first and (count <= most / 2 or len(cells) < width - 1)

    return next(at for at, row in enumerate(zip(rows, filled, strict=True)) if not is_title(*row))


def _names(header: list[str], line: int, options: ReadOptions) -> list[str]:
    names = header[: max(at for at, name in enumerate(header) if name) + 1]
    if not is_unicode("".join(names)):
        raise UnreadableError(line, NOT_TEXT)
    if len(names) > MAX_FIELDS:
        raise UnreadableError(line, f"it has more than {MAX_FIELDS:,} columns")
    counts_up = names == list(map(str, range(len(names))))
    if any(map(_FRACTION.fullmatch, names)) or ("".join(names).isdigit() and not counts_up):
        raise UnreadableError(
            line, "it holds numbers where the columns' names should be", "Add a header line."
        )
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise UnreadableError(line, f"{count} columns are named {name!r:.60}", "Give each its own name.")
    if not names[0]:  # the index of a data frame
        is_id = options.roles.get("id") == ("id",) and "id" not in map(str.lower, names)
        spare = (f"Unnamed: 0{'.1' * times}" for times in range(len(names)))
        names[0] = "id" if is_id else next(name for name in spare if name not in names)
    return names


CSV = Format((".csv",), partial(find, ","), decode, is_untyped=True)
TSV = Format((".tsv", ".tab"), partial(find, "\t"), decode, is_untyped=True)
