"""Timing a few real tiles of sampled records, to size the tasks and the output."""

import math
import time
from typing import NamedTuple

import numpy as np

from treepairs.tiling.tiles import Work

_FIRST_SIDE = 8
_SAMPLE = 1024


class Probe(NamedTuple):
    rate: float  # pairs a second on one worker
    density: float  # the share of pairs within the radius


def probe(work: Work, symmetric: bool, radius: float | None, patience: float) -> Probe:
    """Tiles grow until one takes `patience` seconds, since larger ones share more."""
    if symmetric and len(work.rows) == 1:
        return Probe(1, 0)
    larger = (4 if patience >= 1 else 1) * (4 if work.device != "cpu" else 1)
    distance, count = work.distance(), min(work.budget.block_rows, larger * _SAMPLE)
    kernels, shuffler = distance.kernels, np.random.default_rng(0)
    row_numbers = work.rows.sample_rows(count, seed=0)
    column_numbers = work.columns.sample_rows(count, seed=1)
    rows, columns = work.rows.prepare(row_numbers, distance), work.columns.prepare(column_numbers, distance)
    row_order, column_order = shuffler.permutation(len(rows)), shuffler.permutation(len(columns))
    distance.tile(rows.take(row_order[:1]), columns.take(column_order[:1]))  # loads the kernels
    side, before = _FIRST_SIDE, math.inf
    while True:
        top, left = np.sort(row_order[:side]), np.sort(column_order[:side])
        began = time.perf_counter()
        table = distance.tile(rows.take(top), columns.take(left))
        seconds = time.perf_counter() - began
        # Twice the side takes about four times as long. Far less is overhead, and far more is compiling.
        if side >= max(len(rows), len(columns)) or (seconds > patience and 2 < seconds / before < 8):
            break
        side, before = 2 * side, seconds
    density = 0.0
    if radius is not None:
        near_rows, near_columns, _ = kernels.within_radius(table, radius)
        own = row_numbers[top][near_rows] == column_numbers[left][near_columns]
        density = (len(own) - (own.sum() if symmetric else 0)) / (len(top) * len(left))
    return Probe(len(top) * len(left) / seconds, float(density))
