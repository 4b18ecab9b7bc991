"""Shortest augmenting paths: the exact solvers for assignment and for transport.

Row i of a cost matrix is costs[rows[i], :width], so the rows are never gathered; the columns lie
along the lanes. Each column has a price, and a row is only ever assigned to columns where its cost
less the price is least. Dijkstra's search then finds the cheapest way to make room for one more.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from treepairs.kernels.cpu.compiler import Array, inline
from treepairs.kernels.cpu.lanes import (
    LANES,
    bits,
    convert,
    first_bit,
    lane_numbers,
    least,
    load,
    minimum,
    splat,
    store,
    where,
)
from treepairs.kernels.cpu.tables import scratch

FREE = -1


class Search(NamedTuple):
    """Working memory. All but the last two have an entry for each column."""

    price: Array
    open_price: Array  # the price, or minus infinity once the search has settled the column
    reach: Array  # the length of the shortest path so far, or infinity once settled
    via: Array  # the row from which that path arrives
    holder: Array  # assignment: the column's row. Transport: minus its unmet demand. Negative is free.
    settled: Array  # the settled columns, in order
    settled_reach: Array
    held: Array  # for each row, the column that it has (assignment) or was reached from (transport)
    flow: Array  # [column, row]

    @classmethod
    def allocate(cls, width: int, dtype: DTypeLike, flow_width: int = 0) -> "Search":
        real, whole = (lambda: scratch(width, dtype=dtype)), (lambda: scratch(width, dtype=np.int32))
        flow = scratch(flow_width, flow_width, dtype=np.int32)
        return cls(real(), real(), real(), whole(), whole(), whole(), real(), whole(), flow)


@inline
def _begin(search: Search, width: int) -> None:
    for at in range(0, width, LANES):
        store(search.reach, (at,), np.inf)
        store(
            search.open_price, (at,), where(lane_numbers() < width - at, load(search.price, (at,)), -np.inf)
        )


@inline
def _scan(search: Search, costs: Array, item: int, row: int, base: float, settled: int, width: int) -> float:
    """Close the column `settled`, extend the paths through a row, and give the shortest open reach."""
    shortest = splat(search.reach.dtype.type(np.inf))
    for at in range(0, width, LANES):
        closing = lane_numbers() == settled - at
        price = where(closing, -np.inf, load(search.open_price, (at,)))
        reach = where(closing, np.inf, load(search.reach, (at,)))
        through = convert(load(costs, (item, at)), search.reach.dtype) - price + base
        store(search.via, (at,), where(through < reach, row, load(search.via, (at,))))
        reach = minimum(through, reach)
        store(search.reach, (at,), reach)
        store(search.open_price, (at,), price)
        shortest = minimum(shortest, reach)
    return least(shortest)


@inline
def _column_at(search: Search, reach: float, width: int) -> int:
    """A column with this reach: a free one if there is one, as that ends the search."""
    column = 0
    for at in range(0, width, LANES):
        found = load(search.reach, (at,)) == reach
        free = bits(found & (load(search.holder, (at,)) < 0))
        if free:
            return at + first_bit(free)
        if bits(found):
            column = at + first_bit(bits(found))
    return column


@inline
def _reprice(search: Search, count: int, reach: float) -> None:
    for step in range(count):
        search.price[search.settled[step]] += search.settled_reach[step] - reach


@inline
def _price_at_cheapest_row(search: Search, costs: Array, rows: Array, width: int) -> None:
    """Price each column at its least cost, and note in `via` which row has it."""
    for at in range(0, width, LANES):
        cheapest, row_of = load(costs, (rows[0], at)), splat(np.int32(0))
        for row in range(1, len(rows)):
            cost = load(costs, (rows[row], at))
            row_of = where(cost < cheapest, row, row_of)
            cheapest = minimum(cost, cheapest)
        store(search.price, (at,), convert(cheapest, search.price.dtype))
        store(search.via, (at,), row_of)


@inline
def _assign(search: Search, costs: Array, rows: Array, start: int, width: int) -> bool:
    """Give one more row a column. False if the costs are not finite."""
    _begin(search, width)
    row, base, column, count = start, np.float32(0), FREE, 0
    while True:
        reach = _scan(search, costs, rows[row], row, base, column, width)
        if not abs(reach) < np.inf:
            return False
        column = _column_at(search, reach, width)
        row = search.holder[column]
        if row == FREE:
            break
        search.settled[count], search.settled_reach[count] = column, reach
        count += 1
        base = reach - (costs[rows[row], column] - search.price[column])
    _reprice(search, count, reach)
    while row != start:
        row = search.via[column]
        search.holder[column] = row
        column, search.held[row] = search.held[row], column
    return True


@inline
def _assign_all(search: Search, costs: Array, rows: Array, null: int, width: int) -> float:
    """The cost of the cheapest assignment; columns that are left over take the null row's."""
    for row in range(len(rows)):
        if search.held[row] == FREE and not _assign(search, costs, rows, row, width):
            return np.inf
    total = 0.0
    for column in range(width):
        row = search.holder[column]
        total += costs[null if row == FREE else rows[row], column]
    return total


@inline
def _free_all(search: Search, width: int) -> None:
    for at in range(0, width, LANES):
        store(search.holder, (at,), FREE)
        store(search.held, (at,), FREE)


@inline
def assignment(search: Search, costs: Array, rows: Array, null: int, width: int) -> float:
    """The cheapest matching of `width` columns with the rows, padded with null rows to as many."""
    if len(rows) == width:
        _free_all(search, width)
        _price_at_cheapest_row(search, costs, rows, width)
        for column in range(width):
            if search.held[search.via[column]] == FREE:
                search.held[search.via[column]], search.holder[column] = column, search.via[column]
        return _assign_all(search, costs, rows, null, width)
    # Priced at the null row's costs, the null rows need no search: they take what is left. But a price
    # far above the answer rounds away the costs beside it. Such a column cannot be left over, so lowering
    # its price to twice a known answer changes nothing else.
    ceiling = np.inf
    while True:
        _free_all(search, width)
        highest = 0.0
        for column in range(width):
            search.price[column] = min(costs[null, column], ceiling)
            highest = max(highest, search.price[column])
        total = _assign_all(search, costs, rows, null, width)
        if total == 0 or not highest > 8 * total:
            return total
        ceiling = 2 * total


@inline
def transport(search: Search, costs: Array, rows: Array, width: int) -> float:
    """Optimal transport between uniform masses, counted in whole units so that no mass is rounded."""
    height = len(rows)
    supply, demand = width // np.gcd(width, height), height // np.gcd(width, height)
    _price_at_cheapest_row(search, costs, rows, width)
    search.holder[:width] = -demand
    for column in range(width):
        for at in range(0, height, LANES):
            store(search.flow, (column, at), 0)
    for row in range(height):
        left = supply
        while left:
            sent = _send(search, costs, rows, row, left, width)
            if not sent:
                return np.inf
            left -= sent
    total = 0.0
    for column in range(width):
        for row in range(height):
            if search.flow[column, row]:
                total += search.flow[column, row] * np.float64(costs[rows[row], column])
    return total / (supply * height)


@inline
def _send(search: Search, costs: Array, rows: Array, start: int, most: int, width: int) -> int:
    """Send as much as the shortest path from a row to an unfilled column can carry."""
    _begin(search, width)
    for at in range(0, start + 1, LANES):
        store(search.held, (at,), FREE)
    search.held[start] = width
    reach, count = _scan(search, costs, rows[start], start, 0.0, FREE, width), 0
    while True:
        if not abs(reach) < np.inf:
            return 0
        column = _column_at(search, reach, width)
        if search.holder[column] < 0:
            break
        search.settled[count], search.settled_reach[count] = column, reach
        count += 1
        reach = _scan_senders(search, costs, rows, start, column, reach, width)
    _reprice(search, count, reach)
    amount, row = min(most, -search.holder[column]), search.via[column]
    while row != start:
        amount = min(amount, search.flow[search.held[row], row])
        row = search.via[search.held[row]]
    search.holder[column] += amount
    while True:
        row = search.via[column]
        search.flow[column, row] += amount
        if row == start:
            return amount
        column = search.held[row]
        search.flow[column, row] -= amount


@inline
def _scan_senders(
    search: Search, costs: Array, rows: Array, start: int, column: int, reach: float, width: int
) -> float:
    """Settle a full column, and scan the rows that send to it and have not been reached."""
    shortest, scanned = np.inf, False
    for at in range(0, start + 1, LANES):
        senders = bits((load(search.flow, (column, at)) > 0) & (load(search.held, (at,)) == FREE))
        while senders:
            row = at + first_bit(senders)
            senders &= senders - 1
            search.held[row] = column
            base = reach - (costs[rows[row], column] - search.price[column])
            shortest, scanned = _scan(search, costs, rows[row], row, base, column, width), True
    return shortest if scanned else _scan(search, costs, rows[start], start, np.inf, column, width)
