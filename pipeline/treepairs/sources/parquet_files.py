"""Parquet files, alone or as the data of a Hive-partitioned folder or a Delta table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treepairs.errors import InputError, StoreError
from treepairs.runtime.storage import Place
from treepairs.sources import filters
from treepairs.sources.conditions import Condition
from treepairs.sources.source import Rows

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_BATCH_ROWS = 2048


def hive_constants(url: str) -> dict[str, pa.Scalar]:
    """The values stay text, since 007 may be a code. Inference finds those that are numbers."""
    folders = (folder.partition("=") for folder in url.split("/")[:-1])
    return {
        unquote(key): pa.scalar(None if value == _HIVE_NULL else unquote(value), pa.string())
        for key, equals, value in folders
        if key and equals
    }


@dataclass(frozen=True)
class ParquetScan:
    place: Place
    constants: filters.Constants
    deleted: pa.BooleanArray | None = None  # by row; may stop short of the last
    renamed: Callable[[pa.Table], pa.Table] | None = None  # where the table has other names than its files

    splits = True

    def rows(
        self, where: Condition | None, span: tuple[int, int] | None = None, only: str | None = None
    ) -> Iterator[Rows]:
        if where and not filters.may_hold(where, self.constants):
            return
        try:
            with self.place.reader() as data:
                yield from self._rows(data, where, span, only)
        except StoreError:
            raise
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"Cannot read {self.place} as Parquet: {error}") from None

    def _rows(
        self, data: IO[bytes], where: Condition | None, span: tuple[int, int] | None, only: str | None
    ) -> Iterator[Rows]:
        # Nanoseconds, the default for Spark's old timestamps, would wrap around beyond the year 2262.
        file = pq.ParquetFile(data, page_checksum_verification=True, coerce_int96_timestamp_unit="us")
        schema = self._named(file.schema_arrow.empty_table()).schema
        constants = {name: value for name, value in self.constants.items() if name not in schema.names}
        holds = filters.on_columns(where, schema, constants) if where else None
        wanted = {only, *(each.keys[0] for each in (where.comparisons() if where else ()))}
        columns = [name for name in schema.names if name in wanted] if only and not self.renamed else None
        for group, first in self._groups(data, file, holds, span):
            for batch in file.iter_batches(_BATCH_ROWS, [group], columns, use_threads=False):
                table, numbers = self._named(pa.table(batch)), np.arange(first, first := first + len(batch))
                kept = np.ones(len(table), bool) if holds is None else filters.holds_in_table(holds, table)
                if self.deleted is not None:
                    gone = self.deleted[numbers[0] : first].to_numpy(zero_copy_only=False)
                    kept[: len(gone)] &= ~gone
                for name, value in constants.items():
                    table = table.append_column(name, pa.repeat(value, len(table)))
                yield filters.kept_of(Rows(table, numbers + 1), kept)

    def _named(self, table: pa.Table) -> pa.Table:
        return self.renamed(table) if self.renamed else table

    def _groups(
        self, data: IO[bytes], file: pq.ParquetFile, holds: Any, span: tuple[int, int] | None
    ) -> Iterator[tuple[int, int]]:
        """The row groups that start in the span and that statistics do not rule out, with first rows."""
        possible, first = set(range(file.num_row_groups)), 0
        if holds is not None and not self.renamed and "_view" not in str(file.schema_arrow.types):
            from pyarrow.dataset import ParquetFileFormat

            fragment = ParquetFileFormat(coerce_int96_timestamp_unit="us").make_fragment(data)
            possible = {group.id for group in fragment.subset(holds).row_groups}
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            is_wanted = number in possible and group.num_rows
            if is_wanted and (not span or span[0] <= group.column(0).data_page_offset < span[1]):
                yield number, first
            first += group.num_rows
