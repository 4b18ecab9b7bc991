"""Dicts, backwards: a weight's slope is the sum of its term times the slopes of the dicts' sums."""

import torch
import triton.language as tl

from treepairs.kernels.cuda.backward.tables import inner
from treepairs.kernels.cuda.compiler import Count, Tensor, inline, kernel, own_patch
from treepairs.kernels.cuda.dicts import Flat, by_leaf, flat, from_missing, read
from treepairs.kernels.cuda.memory import DEVICE, resident
from treepairs.kernels.cuda.tables import Table, View, at, empty, inside, view
from treepairs.kernels.interface import Codes, Index, Leaves, Terms

_COPIES = tl.constexpr(128)  # of the sums, so that few programs add to one address at a time


def start_sums(terms: Terms) -> torch.Tensor:
    leaves = len(terms.number_weights) + len(terms.category_weights)
    return torch.zeros((leaves, 2, _COPIES.value), dtype=torch.float64, device=DEVICE)


def as_terms(sums: torch.Tensor, terms: Terms) -> Terms:
    return terms.slopes_from(sums.sum(2).cpu().numpy())


def through_root(slopes: Table, roots: Table) -> None:
    slopes.div_(2 * roots).masked_fill_(roots == 0, 0)


@inline
def under_root(slope: Tensor, root: Tensor) -> Tensor:
    return tl.where(root > 0, slope, 0.0) / tl.where(root > 0, root + root, 1.0)


def leaf_slopes(slopes: Table, rows: Leaves, columns: Leaves, recode: Codes, terms: Terms) -> Terms:
    leaves, sums = flat(rows.derived(by_leaf), columns.derived(by_leaf), recode, terms), start_sums(terms)
    _leaf_slopes.launch(slopes.shape, (32, 32), sums, view(slopes), *slopes.shape, *leaves)
    return as_terms(sums, terms)


@kernel()
def _leaf_slopes(
    sums: Tensor,
    slopes: View,
    height: Count,
    width: Count,
    leaves: Flat,
    numbers: Count,
    categories: Count,
    NORM: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows, columns = own_patch(height, HEIGHT, WIDTH)
    slope = tl.load(at(slopes, rows, columns), inside(rows, columns, height, width), 0.0)
    own, others = tl.minimum(rows, height - 1)[:, None], tl.minimum(columns, width - 1)[None, :]
    add_leaves(sums, slope, own, others, leaves, numbers, categories, NORM)


@inline
def add_leaves(
    sums: Tensor,
    slope: Tensor,
    rows: Tensor,
    columns: Tensor,
    leaves: Flat,
    numbers: Tensor,
    categories: Tensor,
    NORM: tl.constexpr,
) -> None:
    """`rows` and `columns` broadcast to the pairs of dicts whose sums have these slopes."""
    for leaf in range(numbers):
        x = read(leaves.rows.numbers, leaves.rows.pitch, leaf, rows)
        y = read(leaves.columns.numbers, leaves.columns.pitch, leaf, columns)
        gap, missing = (y - x).to(tl.float32), tl.load(leaves.number_missing + leaf)
        alone = from_missing(x, missing, NORM) + from_missing(y, missing, NORM)
        term = tl.where(gap == gap, gap * gap if NORM == 2 else tl.abs(gap), alone)
        by_square = slope if NORM == 2 else under_root(slope, alone)
        _add(sums, leaf, slope * term, tl.where((x == x) != (y == y), by_square, 0.0))
    for leaf in range(categories):
        own = tl.load(leaves.recode + read(leaves.rows.codes, leaves.rows.pitch, leaf, rows))
        others = read(leaves.columns.codes, leaves.columns.pitch, leaf, columns)
        unequal, lacking = tl.where(own == others, 0.0, slope), (own == 0) | (others == 0)
        _add(sums, numbers + leaf, tl.where(lacking, 0.0, unequal), tl.where(lacking, unequal, 0.0))


@inline
def _add(sums: Tensor, leaf: Tensor, by_weight: Tensor, by_missing: Tensor) -> None:
    own = sums + 2 * leaf * _COPIES + tl.program_id(0) % _COPIES
    tl.atomic_add(own, tl.sum(by_weight).to(tl.float64), sem="relaxed")
    tl.atomic_add(own + _COPIES, tl.sum(by_missing).to(tl.float64), sem="relaxed")


def child_slopes(
    slopes: Table, child: Table, rows: Index, columns: Index, weight: float, norm: int
) -> tuple[Table, float]:
    by_row = empty(child.shape[1], slopes.shape[1]).zero_().index_add_(0, resident(rows), slopes)
    out = empty(*child.shape).zero_().index_add_(0, resident(columns), by_row.T)
    if norm == 2:
        out *= child
    by_weight = inner(out, child)
    return out.mul_(weight * norm), by_weight
