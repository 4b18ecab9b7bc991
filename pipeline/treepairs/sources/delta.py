"""Delta tables. The log is read here, once; workers then read its Parquet files by themselves."""

from functools import partial
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from treepairs.errors import InputError
from treepairs.runtime import lakes
from treepairs.runtime.storage import Place
from treepairs.sources import filters
from treepairs.sources.conditions import Condition
from treepairs.sources.parquet_files import ParquetScan
from treepairs.sources.source import Snapshot, Source, SourceFile

_READABLE_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
_CHANGING_NO_ROW = ("OPTIMIZE", "VACUUM START", "VACUUM END")
_PHYSICAL_NAME = b"delta.columnMapping.physicalName"


def open_table(place: Place, where: Condition | None) -> Source:
    table = lakes.open_delta(place)
    with lakes.explaining(place):
        schema, mapping = pa.schema(table.schema().to_arrow()), _column_mapping(table, place)
        if where:
            filters.require_columns(where, schema, place)
        actions = pa.table(table.get_add_actions())
        order = [("modification_time", "ascending"), ("path", "ascending")]
        actions = actions.take(pc.sort_indices(actions.select([name for name, _ in order]), order))
        deleted = _deleted_rows(table) if "deletion_vector" in actions.column_names else {}
    # A column that is renamed or dropped changes every row, though no file.
    shape = table.schema().to_json() if mapping else ""
    files, scans = [], {}
    for at, path in enumerate(map(unquote, actions["path"].to_pylist())):
        constants = dict(actions["partition"][at]) if "partition" in actions.column_names else {}
        if where and not _may_hold(where, constants, actions, at):
            continue
        vector = actions["deletion_vector"][at].as_py() if deleted else None
        stamp = xxh3_64_hexdigest(f"{shape}{vector}".encode())
        files.append(SourceFile(f"{place.url}/{path}", actions["size_bytes"][at].as_py(), stamp))
        scans[files[-1].url] = ParquetScan(
            Place(path if "://" in path else files[-1].url),
            constants,
            deleted[path.rpartition("/")[2]] if vector else None,
            partial(_renamed, schema) if mapping else None,
        )
    snapshot = {"version": table.version(), "table": str(table.metadata().id)}
    return Source(place.url, files, scans, True, snapshot, partial(_only_moved_since, table, snapshot))


def _column_mapping(table: Any, place: Place) -> bool:
    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    unknown = set(table.protocol().reader_features or ()) - _READABLE_FEATURES
    if "variant" not in table.schema().to_json():  # some writers declare it for every table
        unknown -= {"variantType"}
    for feature in sorted(unknown) + ["column mapping by id"] * (mode == "id"):
        raise InputError(f"{place} uses {feature}, which treepairs cannot read.")
    return mode == "name"


def _deleted_rows(table: Any) -> dict[str, pa.BooleanArray]:
    """By the name of the file, which its writer makes unique."""
    vectors = pa.table(table.deletion_vectors())
    names = (unquote(url).rpartition("/")[2] for url in vectors["filepath"].to_pylist())
    return {
        name: pc.invert(kept.values) for name, kept in zip(names, vectors["selection_vector"], strict=True)
    }


def _may_hold(where: Condition, constants: filters.Constants, actions: pa.Table, at: int) -> bool:
    low, high = (actions[name][at] if name in actions.column_names else None for name in ("min", "max"))
    return filters.may_hold(where, constants, (low, high))


def _only_moved_since(table: Any, now: Snapshot, then: Snapshot) -> bool:
    since = list(takewhile(lambda commit: commit["version"] > then["version"], table.history()))
    is_complete = then["table"] == now["table"] and len(since) == now["version"] - then["version"] > 0
    return is_complete and all(commit.get("operation") in _CHANGING_NO_ROW for commit in since)


def _renamed(schema: pa.Schema, table: pa.Table) -> pa.Table:
    """From the names in a file to the table's. Casting picks a struct's fields by name."""
    stored = {field.name: _as_stored(field) for field in schema}
    return pa.table(
        {
            name: table[field.name].combine_chunks().cast(field.type).view(schema.field(name).type)
            for name, field in stored.items()
            if field.name in table.column_names
        }
    )


def _as_stored(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_as_stored, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_as_stored(kind.key_field), _as_stored(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_as_stored(kind.value_field))
    return field.with_type(kind).with_name((field.metadata or {}).get(_PHYSICAL_NAME, field.name))
