"""On a worker: reading and caching blocks, and computing the tiles of a task."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from treepairs.corpus.records import Records
from treepairs.kernels.interface import Table
from treepairs.metric.distance import Block, Distance
from treepairs.schema.fields import Field
from treepairs.tiling.grid import Grid, Task
from treepairs.tiling.sizing import BLOCK_BYTES, Budget

_blocks: OrderedDict[Hashable, tuple[Block, int]] = OrderedDict()  # with their bytes, least recent first
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Work:
    """What every task of a run needs."""

    run: str
    schema: Field
    device: str
    budget: Budget
    rows: Records
    columns: Records

    def for_task(self, task: Task) -> "Work":
        return replace(self, rows=self.rows.covering(task.rows), columns=self.columns.covering(task.columns))

    def distance(self) -> Distance:
        return Distance(self.schema, self.device, self.budget.table_side)

    def tiles(
        self, grid: Grid, rows: range, columns: range, distance: Distance
    ) -> Iterator[tuple[range, range, Table]]:
        for top, left in grid.squares(rows, columns, self.budget.block_rows):
            row_block = self._block(self.rows, top, distance)
            same = grid.symmetric and top == left
            column_block = row_block if same else self._block(self.columns, left, distance)
            yield top, left, distance.tile(row_block, column_block)

    def patch_side(self, grid: Grid) -> int:
        """Of the smallest squares that are made of both whole cells and whole blocks."""
        return max(grid.cell, self.budget.block_rows)

    def _block(self, records: Records, rows: range, distance: Distance) -> Block:
        key = self.run, records.root.url, rows
        with _lock:
            if key in _blocks:
                _blocks.move_to_end(key)
                return _blocks[key][0]
        records = records.covering(rows)
        block = records.prepare(np.arange(rows.start, rows.stop), distance)
        with _lock:
            _blocks[key] = block, block.items * BLOCK_BYTES
            while sum(size for _, size in _blocks.values()) > self.budget.cache_bytes and len(_blocks) > 2:
                _blocks.popitem(last=False)
        return block


def forget_blocks() -> None:
    with _lock:
        _blocks.clear()
