"""Graphs and their nodes. A level of unrolling has one table, which every type of edge above it shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from treepairs.columns.column import GRAPH_KEY, Column, Index, Lists, concatenate, offsets_of
from treepairs.columns.paths import Path
from treepairs.kernels.interface import Slopes, Table
from treepairs.metric.bag_values import BagValues, distinct_bags
from treepairs.metric.bags import BagMeasure, Between
from treepairs.metric.dicts import DictMeasure
from treepairs.metric.measure import Context, Measure, MeasureOf, MisfitError
from treepairs.metric.node_values import Among, Network, Nodes
from treepairs.metric.tracing import Gradient, Tape, Traced
from treepairs.schema.fields import SELF, Field, Neighbours, Node

MOST_ENTRIES = 2**26  # in a level's table. Past that, it is computed in parts, and the levels below for each.


class GraphMeasure(BagMeasure):
    item: "NodeMeasure"

    def network_of(self, lists: Lists) -> Network:
        firsts, sizes = (np.repeat(each, lists.sizes) for each in (offsets_of(lists.sizes)[:-1], lists.sizes))
        return Network.of(lists.items, self.item.links, firsts, sizes)

    def prepare(self, column: Column) -> tuple[BagValues, Index]:
        lists = column.as_arrays()
        try:
            network = self.network_of(lists)
            nodes, numbers = self.item.unrolled(network, np.arange(network.null + 1), self.item.field.depth)
        except MisfitError as misfit:
            misfit.slot = int(lists.owners()[misfit.slot])
            raise
        return distinct_bags(column.size, lists.owners(), nodes, numbers)


class NodeMeasure:
    def __init__(self, field: Node, measure_of: MeasureOf) -> None:
        self.field, self.links = field, [child for child in field.children if isinstance(child, Neighbours)]
        self.own = next(child for child in field.children if child.path[-1] == SELF)
        self._features = measure_of(self.own)

    def level(self, below: Any) -> DictMeasure:
        """`below` stands for the nodes one level down. With none, a node is its features."""

        def measure_of(field: Field) -> Measure:
            return (
                _NeighbourMeasure(field, lambda _: below) if isinstance(field, Neighbours) else self._features
            )

        fields = [replace(self.own, weight=1.0)] if below is None else [self.own, *self.links]
        norm = 1 if below is None else self.field.norm
        return DictMeasure(
            fields, norm, lambda column: list(column.fields.values()), measure_of, below is not None
        )

    def _table_for(self, column: Column) -> Column:
        names = column.child(GRAPH_KEY).scalars.get("string")
        if not names or (name := names.values[0].as_py()) not in self.field.tables:
            raise MisfitError(0, self.field.path, "is a node, but the record comes from no graph")
        return self.field.tables[name].opened()

    def network_of(self, column: Column) -> tuple[Network, Index]:
        """Of records that are nodes, whose neighbours are in their graph's table; and their places in it."""
        nodes = concatenate([table := self._table_for(column), column])
        network = Network.of(
            nodes, self.links, np.zeros(nodes.size, np.int64), np.full(nodes.size, table.size)
        )
        return network, np.arange(table.size, nodes.size)

    def prepare(self, column: Column) -> tuple[Nodes, Index]:
        table = self._table_for(column)
        try:
            return self.unrolled(*self.network_of(column), self.field.depth)
        except MisfitError as misfit:
            misfit.cause += f" (in node {misfit.slot + 1} of its graph)" * (misfit.slot < table.size)
            misfit.slot = max(misfit.slot - table.size, 0)
            raise

    def unrolled(self, network: Network, nodes: Index, depth: int) -> tuple[Nodes, Index]:
        """Of some ascending nodes."""
        fields: dict[Any, Column] = {SELF: network.features.take(nodes)}
        below = numbered = None
        if depth > 1 and self.links:
            neighbours = [links.of(nodes) for links in network.links]
            reached = np.unique(np.concatenate([[network.null], *(targets for _, targets in neighbours)]))
            below, numbers = self.unrolled(network, reached, depth - 1)
            numbered = _Numbered(Among.all_of(below), int(numbers[-1]))
            for at, (sizes, targets) in enumerate(neighbours):
                items = Column.of("integer", pa.array(numbers[np.searchsorted(reached, targets)]))
                fields[at] = Column(len(nodes), arrays=Lists(np.arange(len(nodes)), sizes, items))
        try:
            dicts, numbers = self.level(numbered).prepare(Column(len(nodes), fields=fields))
        except MisfitError as misfit:
            misfit.slot = int(nodes[misfit.slot])
            raise
        return Nodes(dicts, below), numbers

    def table(self, rows: Nodes, columns: Nodes, context: Context) -> Table:
        if rows.below is None or columns.below is None:
            return self.level(None).table(rows.dicts, columns.dicts, context)
        if parts := _halves(rows, columns):
            table = context.kernels.empty(len(rows), len(columns))
            for top, left, own, others in parts:
                context.kernels.paste(table, self.table(own, others, context), top.start, left.start)
            return table
        below = _Computed(self.table(columns.below, rows.below, context))  # a dict takes its children flipped
        return self.level(below).table(rows.dicts, columns.dicts, context)

    def traced(self, rows: Nodes, columns: Nodes, tape: Tape) -> Traced:
        if rows.below is None or columns.below is None:
            return self.level(None).traced(rows.dicts, columns.dicts, tape)
        if parts := _halves(rows, columns):
            return self._traced_in_parts(parts, tape.kernels.empty(len(rows), len(columns)), tape)
        lower = self.traced(columns.below, rows.below, tape)
        own = self.level(below := _Computed(lower.table)).traced(rows.dicts, columns.dicts, tape)

        def pull(slopes: Slopes, gradient: Gradient) -> None:
            own.pull(slopes, gradient)
            if below.slopes:
                lower.pull(below.slopes.pop(), gradient)

        return Traced(own.table, pull)

    def _traced_in_parts(self, parts: list[Any], table: Table, tape: Tape) -> Traced:
        pulls = []
        for top, left, rows, columns in parts:
            part, pull_part = tape.part(self.traced, self.table, rows, columns)
            tape.kernels.paste(table, part, top.start, left.start)
            pulls.append((top, left, pull_part))

        def pull(slopes: Slopes, gradient: Gradient) -> None:
            for top, left, pull_part in pulls:
                pull_part(tape.backward.cut(slopes, top, left), gradient)

        return Traced(table, pull)

    def nanoseconds(self, values: Nodes) -> float:
        if values.below is None:
            return self.level(None).nanoseconds(values.dicts)
        return self.level(_Computed(None)).nanoseconds(values.dicts) + self.nanoseconds(values.below)

    def peak_entries(self, side: int, largest_pairs: Mapping[Path, int]) -> int:
        """For records that are nodes, `largest_pairs` has the product of their graphs' sizes."""
        reach = largest_pairs.get(self.field.path, 0) if self.field.depth > 1 else 0
        tables = 4 + (self.field.depth - 2) * (reach > MOST_ENTRIES)
        return tables * max(side**2, min(reach, MOST_ENTRIES)) + self._features.peak_entries(
            side, largest_pairs
        )


def _halves(rows: Nodes, columns: Nodes) -> list[tuple[range, range, Nodes, Nodes]]:
    """None unless the table below would be too large."""
    reaches = [len(side.below or ()) for side in (rows, columns)]
    if reaches[0] * reaches[1] <= MOST_ENTRIES or len(rows) == len(columns) == 1:
        return []
    top, left = range(len(rows)), range(len(columns))
    if len(columns) == 1 or (len(rows) > 1 and reaches[0] >= reaches[1]):
        return [(half, left, rows.take(np.array(half)), columns) for half in _halved(top)]
    return [(top, half, rows, columns.take(np.array(half))) for half in _halved(left)]


def _halved(span: range) -> tuple[range, range]:
    return span[: len(span) // 2], span[len(span) // 2 :]


class _NeighbourMeasure(BagMeasure):
    def _in_groups(self, rows: BagValues, columns: BagValues, context: Context, between: Between) -> Table:
        """Its items' table is there already."""
        return between(range(len(rows.bags)), range(len(columns.bags)), rows, columns)

    def _traced_groups(self, rows: BagValues, columns: BagValues, tape: Tape) -> Traced:
        return super()._traced_groups(rows, columns, replace(tape, kept=0))


@dataclass(frozen=True)
class _Numbered:
    """The level below, while the one above is prepared."""

    nodes: Among
    null: int

    def prepare(self, column: Column) -> tuple[Among, Index]:
        return self.nodes, np.append(column.scalars["integer"].values.to_numpy(), self.null)


@dataclass(frozen=True)
class _Computed:
    """The level below, once its table is known. It adds up the slopes that each type of edge hands it."""

    known: Table
    slopes: list[Slopes] = field(default_factory=list)

    def table(self, *_: object) -> Table:
        return self.known

    def traced(self, _: Among, __: Among, tape: Tape) -> Traced:
        def pull(slopes: Slopes, _: Gradient) -> None:
            if self.slopes:
                tape.backward.add_transposed(self.slopes[0], tape.kernels.transposed(slopes))
            else:
                self.slopes.append(slopes)

        return Traced(self.known, pull)

    def nanoseconds(self, _: Among) -> float:
        return 0
