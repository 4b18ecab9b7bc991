"""Exact assignment by shortest augmenting paths, for a batch of problems held in registers.

Every block is [problem, column]. The problems share their columns, which are the items of one bag,
and each has its own rows, no more of them than there are columns. They take their steps together.
"""

from typing import Any

import triton.language as tl

from treepairs.kernels.cuda.compiler import INFINITY, Tensor, inline

FREE = tl.constexpr(-1)


@inline
def assignment(
    columns: Tensor, stride: Tensor, items: Tensor, heights: Tensor, null: Tensor, real: Tensor
) -> Any:
    """The cheapest matching of each problem's rows, padded with null rows, with the real columns.

    Gives its cost, and each column's item. Row i costs columns[items[i] x stride].
    A problem of height 0 is skipped.
    """
    left_over = _costs(columns, stride, tl.zeros_like(heights) + null)
    # Priced at the null row's costs, the null rows need no search: they take what is left. But a price
    # far above the answer rounds away the costs beside it. Such a column cannot be left over, so lowering
    # its price to twice a known answer changes nothing else.
    ceiling = tl.where(heights == tl.sum(real.to(tl.int32), 1, keep_dims=True), 0.0, INFINITY)
    answer = tl.zeros(heights.shape, tl.float32)
    partners = tl.zeros(real.shape, tl.int32)
    while tl.max(heights) > 0:
        price = tl.where(real, tl.minimum(left_over, ceiling), 0.0)
        holder = _assign_all(columns, stride, items, heights, price, real)
        partners = tl.where(heights > 0, tl.load(items + holder, holder != FREE, null), partners)
        matched = _costs(columns, stride, partners)
        total = tl.sum(tl.where(real, matched, 0.0).to(tl.float64), 1, keep_dims=True).to(tl.float32)
        answer = tl.where(heights > 0, total, answer)
        again = (total > 0) & (tl.max(price, 1, keep_dims=True) > 8 * total)
        heights, ceiling = tl.where(again, heights, 0), 2 * total
    return answer, partners


@inline
def _costs(columns: Tensor, stride: Tensor, items: Tensor) -> Tensor:
    return tl.load(columns + items.to(tl.int64) * stride)


@inline
def _at(values: Tensor, chosen: Tensor) -> Tensor:
    """Each problem's value in its one chosen column."""
    return tl.sum(tl.where(chosen, values, 0), 1, keep_dims=True)


@inline
def _assign_all(
    columns: Tensor, stride: Tensor, items: Tensor, heights: Tensor, price: Tensor, real: Tensor
) -> Tensor:
    """The row that holds each column."""
    lanes = tl.arange(0, price.shape[1])[None, :]
    holder = tl.full(price.shape, FREE, tl.int32)
    for start in range(tl.max(heights)):
        end, via, price = _search(columns, stride, items, start, start < heights, price, holder, real)
        # Along the path, each column passes to the row that held the one before it.
        while tl.max(end) != FREE:
            before = tl.where(end == FREE, FREE, _at(via, lanes == end))
            holder = tl.where(
                lanes == end, tl.where(before == FREE, start, _at(holder, lanes == before)), holder
            )
            end = before
    return holder


@inline
def _search(
    columns: Tensor,
    stride: Tensor,
    items: Tensor,
    start: Tensor,
    searching: Tensor,
    price: Tensor,
    holder: Tensor,
    real: Tensor,
) -> Any:
    """Dijkstra's search from a row to a free column. Gives that, the predecessors, and new prices."""
    width: tl.constexpr = price.shape[1]
    lanes = tl.arange(0, width)[None, :]
    # Of equally near columns a free one goes first, as it ends the search. The rank also carries the holder.
    rank = (holder + 1) * width + lanes
    reach, via = tl.full(price.shape, INFINITY, tl.float32), tl.full(price.shape, FREE, tl.int32)
    is_open = real & searching
    row, column = tl.zeros(searching.shape, tl.int32) + start, tl.full(searching.shape, FREE, tl.int32)
    shortest = tl.zeros(searching.shape, tl.float32)
    while tl.max(searching.to(tl.int32)) > 0:
        reduced = _costs(columns, stride, tl.load(items + row, searching, 0)) - price
        through = reduced + (shortest - _at(reduced, lanes == column))
        closer = is_open & searching & (through < reach)
        reach, via = tl.where(closer, through, reach), tl.where(closer, column, via)
        nearest = tl.min(tl.where(is_open, reach, INFINITY), 1, keep_dims=True)
        # Some open column is always chosen, so the search ends even if the costs are not finite.
        best = tl.min(tl.where(is_open & ~(reach > nearest), rank, 2**30), 1, keep_dims=True)
        shortest, column = tl.where(searching, nearest, shortest), tl.where(searching, best % width, column)
        row = best // width - 1
        is_open &= lanes != column
        searching &= row != FREE
    settled = real & (column != FREE) & ~is_open
    return column, via, tl.where(settled, price + (reach - shortest), price)
