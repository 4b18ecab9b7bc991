"""Iceberg tables. The snapshot is planned here, once; workers need no catalog to read its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from treepairs.runtime import lakes
from treepairs.runtime.progress import log
from treepairs.runtime.storage import Place
from treepairs.sources import filters
from treepairs.sources.conditions import Comparison, Condition
from treepairs.sources.source import Rows, Snapshot, Source, SourceFile

_METADATA = ".metadata.json"


def metadata_at(place: Place) -> Place | None:
    """The metadata file of a table that is named by that or by its folder."""
    if place.url.endswith(_METADATA):
        return place
    names = [] if place.is_file() else (place / "metadata").names()
    if "version-hint.text" in names:
        return place
    if not (names := [name for name in names if name.endswith(_METADATA)]):
        return None
    # Not by number alone, since a table that is dropped and made again leaves higher ones behind.
    newest = max(names, key=lambda name: ((place / "metadata" / name).modified(), len(name), name))
    log.warning("Taking %s as current. Only its catalog knows for sure: name the table through that.", newest)
    return place / "metadata" / newest


def from_metadata(place: Place, where: Condition | None) -> Source:
    defaults = lakes.iceberg_defaults(place)
    from pyiceberg.table import StaticTable

    with lakes.explaining(place):
        table = StaticTable.from_metadata(place.url, defaults)
        return _planned(table, table.location().removeprefix("file://"), where)


def from_catalog(url: str, where: Condition | None) -> Source:
    catalog, name = lakes.iceberg_catalog(url)
    with lakes.explaining(url):
        return _planned(catalog.load_table(name), url, where)


def _planned(table: Any, name: str, where: Condition | None) -> Source:
    from pyiceberg.expressions import AlwaysTrue

    schema = table.schema().as_arrow()
    if where:
        filters.require_columns(where, schema, name)
    pruning = where.fold(partial(_Bounds.of, schema)).possible if where else AlwaysTrue()
    current = table.current_snapshot()
    snapshot = {
        "snapshot": current and current.snapshot_id,
        "schema": table.schema().schema_id,
        "table": str(table.metadata.table_uuid),
    }
    ages = {entry.data_file.file_path: entry.sequence_number or 0 for entry in _entries(table)}
    tasks = sorted(table.scan(pruning).plan_files(), key=lambda t: (ages[t.file.file_path], t.file.file_path))
    metadata = table.metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": []})
    files, scans = [], {}
    for task in tasks:
        # A column that is renamed or dropped changes every row, though no file.
        stamp = f"{snapshot['schema']} {sorted(each.file_path for each in task.delete_files)}"
        url = f"{name}/{task.file.file_path.removeprefix(table.location() + '/')}"
        files.append(SourceFile(url, task.file.file_size_in_bytes, xxh3_64_hexdigest(stamp.encode())))
        scans[url] = IcebergScan(url, metadata, table.io, task, pruning)
    return Source(name, files, scans, True, snapshot, partial(_only_moved_since, table))


def _entries(table: Any) -> Iterator[Any]:
    current = table.current_snapshot()
    for manifest in current.manifests(table.io) if current else ():
        yield from manifest.fetch_manifest_entry(table.io)


def _only_moved_since(table: Any, then: Snapshot) -> bool:
    from pyiceberg.table.snapshots import Operation, ancestors_of

    line = list(ancestors_of(table.current_snapshot(), table.metadata))
    since = list(takewhile(lambda each: each.snapshot_id != then["snapshot"], line))
    is_complete = bool(since) and since[-1].parent_snapshot_id == then["snapshot"]
    moved = (each.summary and each.summary.operation == Operation.REPLACE for each in since)
    return is_complete and then["schema"] == table.schema().schema_id and all(moved)


@dataclass(frozen=True)
class _Bounds:
    """Iceberg's filters for the rows in which a condition may be true, and may be false."""

    possible: Any
    refutable: Any

    @classmethod
    def of(cls, schema: pa.Schema, comparison: Comparison) -> "_Bounds":
        from pyiceberg import expressions

        makers: dict[str, Any] = {
            "eq": expressions.EqualTo,
            "neq": expressions.NotEqualTo,
            "lt": expressions.LessThan,
            "lte": expressions.LessThanOrEqual,
            "gt": expressions.GreaterThan,
            "gte": expressions.GreaterThanOrEqual,
        }
        kind = filters.type_at(schema, comparison.keys)
        value = filters.typed_value(comparison, kind)
        if value is None or pa.types.is_floating(value.type) or pa.types.is_decimal(kind):
            return cls(expressions.AlwaysTrue(), expressions.AlwaysTrue())  # Iceberg would round otherwise
        holds = makers[comparison.name](".".join(comparison.keys), value.as_py())
        return cls(holds, ~holds)

    def __and__(self, other: "_Bounds") -> "_Bounds":
        return _Bounds(self.possible & other.possible, self.refutable | other.refutable)

    def __or__(self, other: "_Bounds") -> "_Bounds":
        return _Bounds(self.possible | other.possible, self.refutable & other.refutable)

    def __invert__(self) -> "_Bounds":
        return _Bounds(self.refutable, self.possible)


@dataclass(frozen=True)
class IcebergScan:
    url: str
    metadata: Any = field(repr=False)
    io: Any = field(repr=False)  # holds the credentials that the catalog gave
    task: Any = field(repr=False)
    pruning: Any = field(repr=False)

    splits = False

    def rows(
        self, where: Condition | None, span: tuple[int, int] | None = None, only: str | None = None
    ) -> Iterator[Rows]:
        """They are numbered as they are read, which is past those that are deleted."""
        from pyiceberg.io.pyarrow import ArrowScan

        schema, first = self.metadata.schema(), 1
        if only:
            wanted = {only, *(each.keys[0] for each in (where.comparisons() if where else ()))}
            schema = schema.select(*(column.name for column in schema.columns if column.name in wanted))
        with lakes.explaining(self.url):
            batches = list(
                ArrowScan(self.metadata, self.io, schema, self.pruning).to_record_batches([self.task])
            )
        for table in map(pa.table, batches):
            numbers = np.arange(first, first := first + len(table))
            yield filters.meeting(where, Rows(table, numbers))
