"""L1 distances between sparse masses, in whole numbers, and so bit for bit the CPU's."""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from treepairs.columns.numbering import compact
from treepairs.kernels.cuda.compiler import Count, Real, Tensor, kernel, own_patch
from treepairs.kernels.cuda.counting import spread_in_steps
from treepairs.kernels.cuda.memory import resident
from treepairs.kernels.cuda.tables import Table, View, at, empty, extent, inside, view
from treepairs.kernels.interface import FULL_MASS, Counts, Index, Masses

_FARTHEST = tl.constexpr(2.0 * FULL_MASS)


class Side(NamedTuple):
    """`Masses` on the device, with the other side's code for each edge."""

    offsets: Any
    codes: Any
    amounts: Any
    totals: Any


def manhattan(rows: Masses, columns: Masses, unit: float) -> Table:
    out, (used, counts) = empty(len(rows), len(columns)), columns.derived(_on_own_edges)
    edges = resident(rows.edges)
    recode = edges.new_full((max(rows.edge_count, columns.edge_count),), -1)
    recode[resident(used)] = torch.arange(len(used)).to(recode)
    own = Side(resident(rows.offsets), recode[edges], resident(rows.amounts), resident(rows.totals))
    for first, part, spread in spread_in_steps(out, counts, len(used)):
        others = resident(columns.totals), first, view(spread)
        _manhattan.launch(part.shape, (1, 128), view(part), *part.shape, own, *others, float(unit))
    return out


def _on_own_edges(masses: Masses) -> tuple[Index, Counts]:
    used, codes = compact(masses.edges, masses.edge_count)
    owners = np.repeat(np.arange(len(masses)), np.diff(masses.offsets))
    return used, Counts(masses.offsets, owners, codes.astype(np.int32), masses.amounts, owners[:0])


@kernel(warps=1)
def _manhattan(
    out: View,
    height: Count,
    width: Count,
    own: Side,
    column_totals: Tensor,
    first: Count,
    spread: View,
    unit: Real,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    starts, sizes = extent(own.offsets, rows, height)
    shared = tl.zeros((HEIGHT, WIDTH), tl.int32)
    for k in range(tl.max(sizes)):
        codes = tl.load(own.codes + starts + k, k < sizes, -1)
        found = tl.load(
            at(spread, codes, columns), (codes >= 0)[:, None] & (columns < spread.down)[None, :], 0
        )
        shared += tl.minimum(found, tl.load(own.amounts + starts + k, k < sizes, 0)[:, None])
    totals = tl.load(own.totals + rows, rows < height, 0)[:, None]
    others = tl.load(column_totals + first + columns, columns < width, 0)[None, :]
    apart = (totals - shared).to(tl.float32) + (others - shared).to(tl.float32)
    tl.store(
        at(out, rows, columns), tl.minimum(apart, _FARTHEST) * unit, inside(rows, columns, height, width)
    )
