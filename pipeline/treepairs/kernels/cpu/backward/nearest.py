"""Chamfer and Hausdorff distances, backwards. The forward pass notes which items it chose."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treepairs.kernels.cpu.backward.tables import add, add_transposed
from treepairs.kernels.cpu.compiler import Array, kernel
from treepairs.kernels.cpu.lanes import (
    LANES,
    bits,
    first_bit,
    lane_numbers,
    load,
    splat,
    store,
    transpose,
    where,
)
from treepairs.kernels.cpu.nearest import both_ways, one_way
from treepairs.kernels.cpu.tables import Table, allocate, copied, padded, scratch, transposed, zeros
from treepairs.kernels.interface import Bags, holders

_FEW_ITEMS = 12  # for which a vector operation each is quicker than one addition for each lane


class _Way(NamedTuple):
    """The choices of one `one_way`."""

    targets: Bags
    sources: Bags
    shape: tuple[int, int]  # of the items' table
    nearest: Array
    farthest: Array | None  # -1 where the other way is the farther

    def pull(self, slopes: Table) -> Table:
        out = zeros(*self.shape)
        if self.farthest is not None:
            _to_farthest(slopes.strips, slopes.rows, self.farthest, self.nearest, out.strips)
            return out
        near = allocate(out.columns, len(self.targets))
        _to_holders(slopes.strips, *self.sources.derived(holders, out.columns), near.strips)
        bags = self.targets.offsets, self.targets.items
        _to_nearest(near.strips, *bags, self.nearest, scratch(LANES, LANES), out.strips)
        return out


def traced_nearest(
    items: Table, rows: Bags, columns: Bags, worst: bool
) -> tuple[Table, Callable[[Table], Table]]:
    back, way_back = _traced_way(items, rows, columns, worst)
    if rows is columns:
        there, way_there = copied(back), way_back
    else:
        there, way_there = _traced_way(transposed(items), columns, rows, worst)
    if worst:
        _drop_nearer(
            there.strips, back.strips, way_there.farthest, rows is columns, True, scratch(LANES, LANES)
        )
        if rows is not columns:
            _drop_nearer(back.strips, there.strips, way_back.farthest, False, False, scratch(LANES, LANES))

    def pull(slopes: Table) -> Table:
        flipped = transposed(slopes)
        if rows is columns:
            flipped.strips[...] += slopes.strips
            return way_back.pull(flipped)
        out = way_back.pull(flipped)
        add_transposed(out, way_there.pull(slopes))
        return out

    return both_ways(there, back, worst), pull


def _traced_way(items: Table, targets: Bags, sources: Bags, worst: bool) -> tuple[Table, _Way]:
    nearest = scratch(len(items.strips), len(targets), LANES, dtype=np.int32)
    shape = padded(len(targets)) // LANES, padded(len(sources)), LANES
    farthest = scratch(*shape, dtype=np.int32) if worst else None
    way = _Way(targets, sources, (items.rows, items.columns), nearest, farthest)
    return one_way(items, targets, sources, worst, nearest, farthest), way


@kernel
def _drop_nearer(
    own: Array, other: Array, farthest: Array, same: bool, wins_ties: bool, square: Array
) -> None:
    """If the two ways are the same table, a tie goes to the entry above the diagonal."""
    for strip in range(len(own)):
        for block in range(len(other)):
            transpose(other, (block, strip * LANES), square, (0,))
            for place in range(LANES):
                entry = strip, block * LANES + place
                distances, rival, items = load(own, entry), load(square, (place,)), load(farthest, entry)
                last_loser = entry[1] - strip * LANES if same else -1 if wins_ties else LANES
                tied = where(lane_numbers() > last_loser, items, -1)
                store(farthest, entry, where(distances > rival, items, where(distances == rival, tied, -1)))


@kernel
def _to_holders(slopes: Array, offsets: Array, bags: Array, shares: Array, out: Array) -> None:
    """out[u] = the sum of the slopes' rows for the bags that hold item u, by its share of each."""
    for strip in range(len(slopes)):
        for item in range(len(offsets) - 1):
            total = splat(np.float32(0))
            for at in range(offsets[item], offsets[item + 1]):
                total += shares[np.uint64(at)] * load(slopes, (strip, bags[np.uint64(at)]))
            store(out, (strip, item), total)


@kernel
def _to_nearest(
    slopes: Array, offsets: Array, items: Array, nearest: Array, square: Array, out: Array
) -> None:
    """out[nearest[b, u], u] += slopes[u, b]."""
    for strip in range(len(out)):
        for block in range(len(slopes)):
            transpose(slopes, (block, strip * LANES), square, (0,))
            for place in range(min(LANES, len(offsets) - 1 - block * LANES)):
                bag = block * LANES + place
                if offsets[bag + 1] - offsets[bag] > _FEW_ITEMS:
                    for lane in range(LANES):
                        out[strip, np.uint32(nearest[strip, bag, lane]), lane] += square[place, lane]
                    continue
                slope, chosen = load(square, (place,)), load(nearest, (strip, bag))
                for item in items[offsets[bag] : offsets[bag + 1]]:
                    add(out, (strip, item), where(chosen == item, slope, 0))
                    slope = where(chosen == item, 0, slope)


@kernel
def _to_farthest(slopes: Array, sources: int, farthest: Array, nearest: Array, out: Array) -> None:
    """A pair's slope goes to the source's farthest item, and the target's nearest to that."""
    for strip in range(len(slopes)):
        for source in range(sources):
            places = bits(load(farthest, (strip, source)) > -1) & ~bits(load(slopes, (strip, source)) == 0)
            while places:
                place = np.uint64(first_bit(places))
                places &= places - 1
                own, lane = divmod(np.uint32(farthest[strip, source, place]), np.uint32(LANES))
                other = np.uint32(nearest[own, np.uint64(strip * LANES) + place, lane])
                out[own, other, lane] += slopes[strip, source, place]
