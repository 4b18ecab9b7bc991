"""`export`: a result as one file, written a strip at a time."""

from __future__ import annotations

import csv
import io
import posixpath
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treepairs.errors import InputError
from treepairs.kernels.interface import Matrix
from treepairs.runtime.pool import Pool
from treepairs.runtime.storage import Place, Url
from treepairs.tiling import tables
from treepairs.tiling.grid import cut
from treepairs.tiling.result import NEIGHBOR_COLUMNS, Stored

if TYPE_CHECKING:
    from distributed import Client

_STRIP_ENTRIES = 2**26
_TABLE_ROWS = 2**20


def export(result: Url, file: Url, *, client: Client | None = None) -> dict[str, Any]:
    """Write a result as .npy, .parquet or .csv, and return a summary. With a client, a worker writes it."""
    stored, place = Stored.open(result), Place.at(file)
    check_options(file)
    if place.exists() and not place.is_file():
        raise InputError(f"{place} is a folder. Name a file.")
    with Pool(client=client) as pool:
        pool.call(_WRITERS[_suffix(file)], stored, place)
    return {"file": place.url, "bytes": place.size()}


def check_options(file: Url) -> None:
    if _suffix(file) not in _WRITERS:
        raise InputError(f"Cannot tell a format from the name {file}. End it in {', '.join(_WRITERS)}.")


def _suffix(file: Url) -> str:
    return posixpath.splitext(file)[1].lower()


def _strips(stored: Stored) -> Iterator[Matrix]:
    grid = stored.grid
    for rows in cut(range(grid.rows), max(1, min(grid.cell, _STRIP_ENTRIES // grid.columns))):
        yield stored.matrix(slice(rows.start, rows.stop))


def _write_npy(stored: Stored, place: Place) -> None:
    if not stored.request.is_matrix:
        raise InputError(
            f"{stored.root} holds neighbours, which are a table. Export them as .parquet or .csv."
        )
    header = {"descr": "<f4", "fortran_order": False, "shape": (stored.grid.rows, stored.grid.columns)}
    with place.writer() as file:
        np.lib.format.write_array_header_1_0(file, header)
        for strip in _strips(stored):
            file.write(strip.astype("<f4", copy=False).tobytes())


def _write_parquet(stored: Stored, place: Place) -> None:
    tables.write(place, _entries(stored) if stored.request.is_matrix else stored.neighbours(NEIGHBOR_COLUMNS))


def _entries(stored: Stored) -> Iterator[pa.Table]:
    """A table row for each entry of the matrix."""
    ids, column_ids, first = stored.roles()["id"], stored.roles(of_columns=True)["id"], 0
    for strip in _strips(stored):
        for part in cut(range(strip.size), _TABLE_ROWS):
            rows, columns = np.divmod(np.arange(part.start, part.stop), strip.shape[1])
            named = {"id": ids.take(first + rows), "neighbor_id": column_ids.take(columns)}
            yield pa.table(named | {"distance": strip[rows, columns]})
        first += len(strip)


def _write_csv(stored: Stored, place: Place) -> None:
    with place.writer() as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text)
        if stored.request.is_matrix:
            writer.writerow(["id", *_cells(stored.roles(of_columns=True)["id"])])
            rows = (row for strip in _strips(stored) for row in strip)
            for name, row in zip(_cells(stored.roles()["id"]), rows, strict=True):
                writer.writerow([name, *_cells(pa.array(row))])
        else:
            writer.writerow(NEIGHBOR_COLUMNS)
            for table in stored.neighbours(NEIGHBOR_COLUMNS):
                writer.writerows(zip(*map(_cells, table.columns), strict=True))


def _cells(values: pa.Array) -> list[str]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if pa.types.is_large_string(values.type):
        values = pc.replace_substring_regex(values, r"^(\s*[=+\-@]|[\t\r'])", r"'\1", max_replacements=1)
    return values.cast(pa.large_string()).to_pylist()


_WRITERS: dict[str, Callable[[Stored, Place], None]] = {
    ".npy": _write_npy,
    ".parquet": _write_parquet,
    ".csv": _write_csv,
}
