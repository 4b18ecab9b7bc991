"""Matchings of up to four items, as of a molecule's bonds: a bag meets 32 others at once, in closed form."""

import numpy as np

from treepairs.kernels.cpu.compiler import Array, inline, kernel
from treepairs.kernels.cpu.lanes import LANES, Lanes, lane_numbers, load, minimum, store, transpose, where
from treepairs.kernels.cpu.tables import Table, padded, scratch
from treepairs.kernels.interface import Bags

SMALL = 4


def match_small(flipped: Table, own: Bags, others: Bags, spans: Array, partial: bool, out: Table) -> None:
    """Bag b meets the others from spans[b, 0] to spans[b, 1]. The rows of `flipped` are their items."""
    if count := int(np.searchsorted(own.sizes, SMALL, side="right")):
        work = scratch(padded(flipped.columns), SMALL * LANES), scratch(LANES, LANES)
        sides = (own.offsets, own.items), (others.offsets, others.items, others.null)
        _match_small(flipped.strips, *sides[0], *sides[1], spans[:count], partial, *work, out.strips)


@kernel
def _match_small(
    flipped: Array,
    offsets: Array,
    items: Array,
    other_offsets: Array,
    other_items: Array,
    null: int,
    spans: Array,
    partial: bool,
    costs: Array,
    square: Array,
    out: Array,
) -> None:
    widest = offsets[len(spans)] - offsets[len(spans) - 1]
    for first in range(0, spans[-1, 1], LANES):
        _lay_out(flipped, other_offsets[first:], other_items, null, widest, costs, square)
        for bag in range(len(spans)):
            start, stop = spans[bag, 0] - first, spans[bag, 1] - first
            if start < LANES and stop > 0:
                own = items[offsets[bag] : offsets[bag + 1]]
                distances = _cheapest(costs, own) / np.float32(1 if partial else len(own))
                is_met = (lane_numbers() > start - 1) & (lane_numbers() < stop)
                store(out, (first // LANES, bag), where(is_met, distances, 0))


@inline
def _lay_out(
    flipped: Array, offsets: Array, items: Array, null: int, widest: int, costs: Array, square: Array
) -> None:
    """costs[u, 32 k + b] = the distance from item u to the k-th item of bag b, or to null past its end."""
    for strip in range(len(flipped)):
        for k in range(widest):
            for lane in range(LANES):
                bag = min(lane, len(offsets) - 2)
                item = items[offsets[bag] + k] if offsets[bag] + k < offsets[bag + 1] else null
                store(square, (lane,), load(flipped, (strip, item)))
            transpose(square, (0,), costs, (strip * LANES, k * LANES))


@inline
def _cheapest(costs: Array, own: Array) -> Lanes:
    if len(own) == 1:
        return load(costs, (own[0], 0))
    if len(own) == 2:
        return _of_two(costs, own[0], own[1], 0)
    if len(own) == 3:
        cheapest = load(costs, (own[0], 0)) + _of_two(costs, own[1], own[2], 1)
        cheapest = minimum(cheapest, load(costs, (own[1], 0)) + _of_two(costs, own[0], own[2], 1))
        return minimum(cheapest, load(costs, (own[2], 0)) + _of_two(costs, own[0], own[1], 1))
    cheapest = minimum(
        _by_halves(costs, own[0], own[1], own[2], own[3]), _by_halves(costs, own[0], own[2], own[1], own[3])
    )
    return minimum(cheapest, _by_halves(costs, own[0], own[3], own[1], own[2]))


@inline
def _of_two(costs: Array, a: int, b: int, k: int) -> Lanes:
    """Two items, matched with the others' k-th and the next."""
    left, right = k * LANES, (k + 1) * LANES
    return minimum(
        load(costs, (a, left)) + load(costs, (b, right)), load(costs, (b, left)) + load(costs, (a, right))
    )


@inline
def _by_halves(costs: Array, a: int, b: int, c: int, d: int) -> Lanes:
    """With a and b matched to the same half of the others."""
    return minimum(
        _of_two(costs, a, b, 0) + _of_two(costs, c, d, 2), _of_two(costs, c, d, 0) + _of_two(costs, a, b, 2)
    )
