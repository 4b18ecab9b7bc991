"""Chamfer and Hausdorff distances, backwards. The forward pass notes each item's nearest in each bag."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton.language as tl

from treepairs.kernels.cuda.compiler import Count, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.memory import resident
from treepairs.kernels.cuda.nearest import both_ways, nearest
from treepairs.kernels.cuda.tables import Listed, Table, View, at, empty, extent, inside, listed, view
from treepairs.kernels.interface import Bags, holders


class _Way(NamedTuple):
    """From the items of one side's bags to the other side's bags."""

    bags: Any
    near: Any  # [item, other bag]
    chosen: Any  # [other bag, item]


def traced_nearest(
    items: Table, rows: Bags, columns: Bags, worst: bool
) -> tuple[Table, Callable[[Table], Table]]:
    back = _traced_way(items, columns, rows)
    there = back if rows is columns else _traced_way(items.T, rows, columns)

    def pull(slopes: Table) -> Table:
        out = empty(*items.shape).zero_()
        if worst:
            ways = (_Way(listed(way.bags), view(way.near), view(way.chosen)) for way in (there, back))
            _to_farthest.launch(slopes.shape, (32, 32), view(out), view(slopes), *slopes.shape, *ways)
        elif rows is columns:
            _to_nearest(out, slopes + slopes.T, back)
        else:
            _to_nearest(out, slopes.T, back)
            _to_nearest(out.T, slopes, there)
        return out

    return both_ways(rows, there.near, columns, back.near, worst), pull


def _traced_way(items: Table, sources: Bags, targets: Bags) -> _Way:
    chosen = empty(len(targets), items.shape[1]).view(torch.int32)
    return _Way(sources, nearest(items, targets, chosen), chosen)


def _to_nearest(out: Table, slopes: Table, way: _Way) -> None:
    offsets, bags, shares = map(resident, way.bags.derived(holders, out.shape[1]))
    by_item = torch.nn.functional.embedding_bag(
        bags, slopes.contiguous(), offsets, mode="sum", per_sample_weights=shares, include_last_offset=True
    )
    out.scatter_add_(0, way.chosen.long(), by_item.T)


@kernel()
def _to_farthest(
    out: View,
    slopes: View,
    height: Count,
    width: Count,
    there: _Way,
    back: _Way,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """A pair's slope goes to the farthest item of either bag, and the other bag's nearest to that."""
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    slope = tl.load(at(slopes, rows, columns), inside(rows, columns, height, width), 0.0)
    rows, columns = tl.minimum(rows, height - 1), tl.minimum(columns, width - 1)
    far, own, partner = _farthest(there, rows, columns, height)
    other_far, other, other_partner = _farthest(back, columns, rows, width)
    is_there = far >= tl.trans(other_far)
    row, column = (
        tl.where(is_there, own, tl.trans(other_partner)),
        tl.where(is_there, partner, tl.trans(other)),
    )
    entries = out.start + row.to(tl.int64) * out.down + column.to(tl.int64) * out.across
    tl.atomic_add(entries, slope, slope != 0, sem="relaxed")


@inline
def _farthest(way: _Way, sources: Tensor, targets: Tensor, count: Tensor) -> Any:
    bags: Listed = way.bags
    starts, sizes = extent(bags.offsets, sources, count)
    largest = tl.full((sources.shape[0], targets.shape[0]), -1.0, tl.float32)
    which = tl.zeros(largest.shape, tl.int32)
    for k in range(tl.max(sizes)):
        items = tl.load(bags.items + starts + tl.minimum(k, sizes - 1))
        distances = tl.load(at(way.near, items, targets))
        largest, which = tl.maximum(largest, distances), tl.where(distances > largest, items[:, None], which)
    chosen = way.chosen.start + targets.to(tl.int64)[None, :] * way.chosen.down + which * way.chosen.across
    return largest, which, tl.load(chosen)
