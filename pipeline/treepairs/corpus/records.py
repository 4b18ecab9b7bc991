"""Reading rows of a corpus. A `Records` is small, and tasks carry just the part that they need."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treepairs.columns.column import Column, Index, concatenate, offsets_of, spans
from treepairs.columns.paths import Path
from treepairs.columns.roles import as_type
from treepairs.corpus import encoding
from treepairs.corpus.manifest import Partition, Role
from treepairs.metric.distance import Block, Distance
from treepairs.runtime import parquet
from treepairs.runtime.storage import Place
from treepairs.schema.summarising import summarise
from treepairs.schema.summary import Summary

_SAMPLED_PLACES = 8
_DWARFING = 8


@dataclass(frozen=True, eq=False)
class Records:
    root: Place
    partitions: tuple[Partition, ...]
    roles: dict[str, Role]
    first: int = 0  # the corpus's row number for the first partition's first row

    @cached_property
    def starts(self) -> Index:
        return self.first + offsets_of(np.array([partition.rows for partition in self.partitions], np.int64))

    def __len__(self) -> int:
        return int(self.starts[-1]) - self.first

    def covering(self, rows: range) -> "Records":
        low, high = np.searchsorted(self.starts, [rows.start, rows.stop - 1], side="right") - 1
        return replace(self, partitions=self.partitions[low : high + 1], first=int(self.starts[low]))

    def each(self) -> Iterator["Records"]:
        return (self.covering(range(start, start + 1)) for start in self.starts[:-1].tolist())

    def rows(self) -> Index:
        return np.arange(self.first, self.first + len(self))

    def read(self, rows: Index) -> Column:
        """`rows` are in ascending order."""
        parts = []
        for partition, start in zip(self.partitions, self.starts.tolist(), strict=False):
            wanted = rows[(rows >= start) & (rows < start + partition.rows)] - start
            if len(wanted):
                with self._open(partition) as file:
                    parts.append(encoding.decode(take_rows(file, wanted)))
        return concatenate(parts)

    def prepare(self, rows: Index, distance: Distance) -> Block:
        return distance.prepare(self.read(rows), lambda at: self.name(int(rows[at])))

    def summary(self, as_dicts: Collection[Path]) -> Summary:
        labels = pa.concat_tables(self.role_tables()).column("label") if "label" in self.roles else None
        return summarise(self.read(self.rows()), labels and labels.combine_chunks(), as_dicts)

    def role_tables(self) -> Iterator[pa.Table]:
        """Each partition's ids, and its labels and splits if the corpus has them."""
        for partition, start in zip(self.partitions, self.starts.tolist(), strict=False):
            with self._open(partition) as file:
                stored = file.read([role for role in self.roles if role in file.schema_arrow.names])
            columns = {"id": pa.array(np.arange(start, start + partition.rows))}
            for name, role in self.roles.items():
                values = (
                    stored[name].combine_chunks() if name in stored.column_names else pa.nulls(partition.rows)
                )
                columns[name] = as_type(values, pa.type_for_alias(role.type))
            yield pa.table(columns)

    def name(self, row: int) -> str:
        """Where a record came from."""
        part = self.covering(range(row, row + 1))
        with self._open(part.partitions[0]) as file:
            found = file.read([name for name in ("id", "source", "line") if name in file.schema_arrow.names])
        record = found.slice(row - part.first, 1).to_pylist()[0]
        place = f"{Place(record['source'])} line {record['line'] + part.partitions[0].lines_before}"
        return place if record.get("id") is None else f"{place} (id {record['id']})"

    def sample_rows(self, count: int, seed: int) -> Index:
        """Seeded, and from a few partitions spread over the corpus, since files are often sorted.

        A record that dwarfs the others is left out: no run compares it with itself, and a sample might.
        """
        places = np.unique(np.linspace(0, len(self.partitions) - 1, _SAMPLED_PLACES).round().astype(int))
        pool = spans(self.starts[places], np.diff(self.starts)[places])
        items, row = self.heaviest()
        pool = pool[pool != row] if items > _DWARFING * self.items_per_row and len(pool) > 1 else pool
        return np.sort(np.random.default_rng(seed).choice(pool, min(count, len(pool)), replace=False))

    def sample_within(self, most_rows: int, most_items: int, seed: int) -> Index:
        return self.sample_rows(int(np.clip(most_items / self.items_per_row, 2, most_rows)), seed)

    @property
    def items_per_row(self) -> float:
        """Of the densest partition, were its heaviest record like the others."""
        return max((p.items - p.heaviest[0]) / max(p.rows - 1, 1) or p.items for p in self.partitions)

    def heaviest(self) -> tuple[int, int]:
        """The most items in one record, and its row."""
        return max(
            (p.heaviest[0], p.heaviest[1] + int(at))
            for p, at in zip(self.partitions, self.starts, strict=False)
        )

    def _open(self, partition: Partition) -> AbstractContextManager[pq.ParquetFile]:
        return parquet.opened(self.root / partition.file, "ingest with --rebuild")


def take_rows(file: pq.ParquetFile, rows: Index) -> pa.Table:
    starts = offsets_of(np.array([file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]))
    first, last = np.searchsorted(starts, rows[[0, -1]], side="right") - 1
    table, rows = file.read_row_groups(range(first, last + 1), use_threads=False), rows - starts[first]
    return table.slice(rows[0], len(rows)) if rows[-1] - rows[0] < len(rows) else table.take(rows)
