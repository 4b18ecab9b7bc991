"""How large blocks, tables and tasks may be, and what a run will need. Pure arithmetic."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from treepairs.tiling.grid import Grid, floor_power_of_two

PROCESS_BYTES = 400 * 10**6  # Python, Arrow, Numba and Dask before any work
LEAST_BYTES = 450 * 10**6
AMPLE_BYTES = 1700 * 10**6  # larger tables and blocks than fit in this are no faster

# Per item of `Column.item_counts`, and per neighbour.
PREPARING_BYTES = 80
BLOCK_BYTES = 24
EDGE_BYTES = 64
STORED_EDGE_BYTES = 32  # in the checkpoints and the result together

TASK_SECONDS = 4.0
_SIDES = (4096, 2048, 1024, 512, 256, 128, 64)
_LARGEST_BAND = 2**14


@dataclass(frozen=True)
class Budget:
    """How one worker's memory is shared out."""

    table_side: int
    block_rows: int
    cache_bytes: int
    cached_rows: int
    edges: int  # that a task or a checkpoint should hold
    peak_bytes: int


def share_memory(
    limit: int, items_per_row: float, heaviest: int, table_bytes: Callable[[int, bool], int]
) -> Budget:
    """`table_bytes(side, with_largest_bags)` is what the tables take. The peak may exceed the limit."""
    spare = max(min(0.85 * limit, AMPLE_BYTES) - PROCESS_BYTES, 10**7)
    tables, preparing, cache, output = 0.45 * spare, 0.2 * spare, 0.25 * spare, 0.1 * spare
    side = next((side for side in _SIDES if table_bytes(side, False) <= tables), _SIDES[-1])
    block_rows = min(side, floor_power_of_two(preparing / PREPARING_BYTES / items_per_row))
    block_items = block_rows * items_per_row + heaviest
    held = max(cache, 2 * block_items * BLOCK_BYTES)
    peak = PROCESS_BYTES + table_bytes(side, True) + block_items * PREPARING_BYTES + held + output
    cached_rows = int(cache / BLOCK_BYTES / items_per_row)
    return Budget(side, block_rows, int(cache), cached_rows, int(output / EDGE_BYTES), int(peak))


def task_side(grid: Grid, budget: Budget, rate: float, slots: int, density: float, knn: int | None) -> int:
    """`rate` is in pairs a second on one worker, and `density` is the share of pairs within the radius."""
    seconds = max(TASK_SECONDS, slots / 16)  # a scheduler hands out only some hundred tasks a second
    limits = [math.sqrt(rate * seconds), 0.8 * budget.cached_rows]
    if slots > 1:
        limits.append(math.sqrt(grid.pairs / (6 * slots)))  # enough tasks that the last ones end together
    if knn:
        limits.append(budget.edges / (2 * knn))
    if density:
        limits.append(math.sqrt(budget.edges / (2 * density)))
    return max(grid.cell, floor_power_of_two(min(limits)))


def band_rows(grid: Grid, budget: Budget, neighbours_per_row: float) -> int:
    """How many records' neighbours share a checkpoint and a file."""
    return max(grid.cell, min(_LARGEST_BAND, floor_power_of_two(budget.edges / max(neighbours_per_row, 1))))
