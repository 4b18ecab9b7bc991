"""Bags and maps: which kernel compares them, and in which groups."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from treepairs.columns.column import Column, Index, concatenate
from treepairs.columns.paths import Mark, Path
from treepairs.kernels import are_for_cpu
from treepairs.kernels.interface import Bags, Leaves, Slopes, Table
from treepairs.metric import leaves
from treepairs.metric.bag_values import BagValues, distinct_bags
from treepairs.metric.dicts import DictMeasure
from treepairs.metric.measure import Context, MeasureOf, MisfitError
from treepairs.metric.tracing import Gradient, Tape, Traced, as_leaves
from treepairs.schema.fields import Bag, Category, Map

Between = Callable[[range, range, BagValues, BagValues], Table]

_LEAST_SOLVED = 5  # items; smaller bags are matched faster than they can be bounded
_LEAST_ALPHA = 1e-20  # that caps can be divided by


class BagMeasure:
    def __init__(self, field: Bag, measure_of: MeasureOf) -> None:
        self.field, self.item = field, measure_of(field.item)
        self.is_nearest = field.distance in ("chamfer", "hausdorff")
        # Equal categories cancel in a matching only while the triangle inequality holds.
        self.is_counted = isinstance(field.item, Category) and field.item.missing >= 0.5
        self.solves = not (self.is_nearest or self.is_counted) and field.alpha > _LEAST_ALPHA

    def prepare(self, column: Column) -> tuple[BagValues, Index]:
        owners, item_column = self.items_of(column)
        try:
            items, numbers = self.item.prepare(concatenate([item_column, Column(1)]))
        except MisfitError as misfit:
            misfit.slot = int(owners[misfit.slot])
            raise
        return distinct_bags(column.size, owners, items, numbers)

    def items_of(self, column: Column) -> tuple[Index, Column]:
        """Each item's slot in the column, and the items."""
        if isinstance(self.field, Map):
            leaves.refuse_others(self.field, column, "an object")
            return column.as_entries()
        lists = column.as_arrays()
        if not self.field.ordered:
            return lists.owners(), lists.items
        positions = Column.of("integer", pa.array(lists.positions()))
        return lists.owners(), Column(
            positions.size, fields={Mark.ITEM: lists.items, Mark.POSITION: positions}
        )

    def table(self, rows: BagValues, columns: BagValues, context: Context) -> Table:
        if isinstance(self.field.item, Category) and self.is_counted:
            return self._counted(rows, columns, context, self.field.item.missing)
        table = self._in_groups(rows, columns, context, lambda _, __, a, b: self._between(a, b, context))
        return self._scaled(table, rows, columns, context)

    def pruned(self, rows: BagValues, columns: BagValues, context: Context, caps: Table) -> Table:
        from treepairs.kernels.cpu import cheapest_transport
        from treepairs.kernels.cpu.tables import cut, raise_to_mirror

        def between(top: range, left: range, own: BagValues, others: BagValues) -> Table:
            if len(top) == len(left) == 1:
                return self._between(own, others, context)
            items, partial = (
                self.item.table(own.items, others.items, context),
                self.field.distance == "partial",
            )
            return cheapest_transport(items, own.bags, others.bags, partial, caps=cut(caps, top, left))

        if rows is columns:  # as two different sets of dicts may hold the same bags
            raise_to_mirror(caps, caps)
        alpha, beta = self.field.alpha, self.field.beta
        context.kernels.scale_bags(caps, rows.sizes, columns.sizes, 1 / alpha, -beta / alpha)
        return self._scaled(self._in_groups(rows, columns, context, between), rows, columns, context)

    def _scaled(self, table: Table, rows: BagValues, columns: BagValues, context: Context) -> Table:
        if (self.field.alpha, self.field.beta) != (1, 0):
            context.kernels.scale_bags(table, rows.sizes, columns.sizes, self.field.alpha, self.field.beta)
        return table

    def _counted(self, rows: BagValues, columns: BagValues, context: Context, missing: float) -> Table:
        recode = rows.items.vocabulary.recode(columns.items.vocabulary)
        coded = rows.derived(_with_codes), columns.derived(_with_codes)
        table = context.kernels.count_categories(*coded, recode, self.field.distance, missing)
        return self._scaled(table, rows, columns, context)

    def _in_groups(self, rows: BagValues, columns: BagValues, context: Context, between: Between) -> Table:
        """Work through groups of bags, so that no table of items outgrows the memory (or the cache)."""
        kernels, whole = context.kernels, (range(len(rows.bags)), range(len(columns.bags)))
        if self._streams(rows, columns, context):
            return between(*whole, rows, columns)
        row_groups = rows.groups(_group_size(rows, columns, context))
        column_groups = columns.groups(_group_size(columns, rows, context))
        if len(row_groups) == len(column_groups) == 1:
            return between(*whole, rows, columns)
        table = kernels.empty(len(rows.bags), len(columns.bags))
        for top, row_group in row_groups:
            for left, column_group in column_groups:
                if rows is columns and left.start < top.start:
                    continue
                part = between(top, left, row_group, column_group)
                kernels.paste(table, part, top.start, left.start)
                if rows is columns and left != top:
                    kernels.paste(table, kernels.transposed(part), left.start, top.start)
        return table

    def _streams(self, rows: BagValues, columns: BagValues, context: Context) -> bool:
        flat = isinstance(self.item, DictMeasure) and not self.item.children
        if not (flat and self.is_nearest and context.may_stream):
            return False
        return context.kernels.prefers_streaming(
            rows.items.leaves, columns.items.leaves, rows.bags, columns.bags
        )

    def _between(self, rows: BagValues, columns: BagValues, context: Context) -> Table:
        kernels, distance = context.kernels, self.field.distance
        if rows is columns and len(rows.bags) == 1:  # spares a huge bag the table against itself
            return kernels.from_numpy(np.zeros((1, 1), np.float32))
        if self._streams(rows, columns, context):
            assert isinstance(self.item, DictMeasure)
            flat = self.item.flat(rows.items, columns.items)
            return kernels.nearest_leaves(flat, rows.bags, columns.bags, distance == "hausdorff")
        if self.is_nearest and (table := self._streamed_with_children(rows, columns, context)):
            return table
        items = self.item.table(rows.items, columns.items, context)
        if self.is_nearest:
            return kernels.nearest_items(items, rows.bags, columns.bags, distance == "hausdorff")
        return kernels.cheapest_transport(items, rows.bags, columns.bags, distance == "partial")

    def _streamed_with_children(self, rows: BagValues, columns: BagValues, context: Context) -> Table | None:
        item, bags = self.item, (rows.bags, columns.bags)
        if not (
            isinstance(item, DictMeasure)
            and item.children
            and context.may_stream
            and are_for_cpu(context.kernels)
        ):
            return None
        from treepairs.kernels.cpu.nested_streaming import Child, nearest_nested, prefers_nested_streaming

        if not prefers_nested_streaming(len(item.children), rows.item_count, columns.item_count, *bags):
            return None
        children = [Child(*each) for each in item.child_tables(rows.items, columns.items, context)]
        return nearest_nested(
            item.flat(rows.items, columns.items), children, *bags, self.field.distance == "hausdorff"
        )

    def traced(self, rows: BagValues, columns: BagValues, tape: Tape) -> Traced:
        table, pull_items = (self._traced_counts if self.is_counted else self._traced_groups)(
            rows, columns, tape
        )

        def pull(slopes: Slopes, gradient: Gradient) -> None:
            sizes = rows.derived(_sizes), columns.derived(_sizes)
            gradient[self.field.path, "beta"] += tape.slope_of_gaps(slopes, *sizes)
            pull_items(slopes, gradient)

        return tape.keep(table, len(rows.bags) * len(columns.bags), pull)

    def _traced_counts(self, rows: BagValues, columns: BagValues, tape: Tape) -> Traced:
        """These distances are linear in `missing` on either side of 1, so a second table gives the slope."""
        item, table = self.field.item, self.table(rows, columns, tape)

        def pull(slopes: Slopes, gradient: Gradient) -> None:
            assert isinstance(item, Category)
            has_nulls = any(side.derived(_with_codes).counts.nulls.any() for side in (rows, columns))
            if has_nulls or self.field.distance == "partial":
                step = item.missing if item.missing >= 1 else -item.missing
                moved = self._counted(rows, columns, tape, item.missing + step)
                rise = tape.backward.inner(slopes, moved) - tape.backward.inner(slopes, table)
                gradient[item.path, "missing"] += rise / step

        return Traced(table, pull)

    def _traced_groups(self, rows: BagValues, columns: BagValues, tape: Tape) -> Traced:
        parts, backward = [], tape.backward

        def between(top: range, left: range, *sides: BagValues) -> Table:
            table, pull_part = tape.part(self._traced_between, self._between, *sides)
            parts.append((top, left, pull_part))
            return table

        def pull(slopes: Slopes, gradient: Gradient) -> None:
            if self.field.alpha != 1:
                tape.kernels.scale_bags(slopes, rows.sizes, columns.sizes, self.field.alpha, 0)
            for top, left, pull_part in parts:
                own = slopes if len(parts) == 1 else backward.cut(slopes, top, left)
                if rows is columns and left != top:
                    backward.add_transposed(own, backward.cut(slopes, left, top))
                pull_part(own, gradient)

        return Traced(self._scaled(self._in_groups(rows, columns, tape, between), rows, columns, tape), pull)

    def _traced_between(self, rows: BagValues, columns: BagValues, tape: Tape) -> Traced:
        backward, item, bags = tape.backward, self.item, (rows.bags, columns.bags)
        worst, partial = self.field.distance == "hausdorff", self.field.distance == "partial"
        if rows is columns and len(rows.bags) == 1:
            return Traced(self._between(rows, columns, tape), lambda *_: None)
        if isinstance(item, DictMeasure) and self._streams(rows, columns, tape):
            flat = item.flat(rows.items, columns.items)
            return Traced(
                tape.kernels.nearest_leaves(flat, *bags, worst),
                lambda slopes, gradient: item.add_leaves(
                    gradient, backward.streamed_slopes(slopes, flat, *bags, worst)
                ),
            )
        items = item.traced(rows.items, columns.items, tape)
        if not self.is_nearest:
            return Traced(
                tape.kernels.cheapest_transport(items.table, *bags, partial),
                lambda slopes, gradient: items.pull(
                    backward.transport_slopes(slopes, items.table, *bags, partial), gradient
                ),
            )
        table, to_items = backward.traced_nearest(items.table, *bags, worst)
        choices = rows.item_count * len(columns.bags) + columns.item_count * len(rows.bags)
        return tape.keep(table, choices, lambda slopes, gradient: items.pull(to_items(slopes), gradient))

    def nanoseconds(self, values: BagValues) -> float:
        bags, sizes = len(values.bags), values.bags.sizes.astype(np.float64)
        if self.is_counted:
            return bags * (0.1 * sizes.sum() + 2 * bags)
        items = self.item.nanoseconds(values.items)
        if self.is_nearest:
            return items + (values.item_count + bags) * (0.1 * sizes.sum() + 0.5 * bags)
        return items + self.solving_nanoseconds(values, least_size=1)

    def solving_nanoseconds(self, values: BagValues, least_size: int = _LEAST_SOLVED) -> float:
        """The sizes ascend, and each bag is solved against those before it."""
        sizes = values.bags.sizes.astype(np.float64)
        steps = ((sizes + 8) * (sizes >= least_size)) @ (np.cumsum(sizes) - sizes)
        return float(steps) * (3 if self.field.distance == "partial" else 25)

    def peak_entries(self, side: int, largest_pairs: Mapping[Path, int]) -> int:
        if self.is_counted:
            return side**2
        # No grouping can part the two largest bags.
        item_side = max(side, int(largest_pairs.get(self.field.path, 0) ** 0.5))
        return side**2 + max(self.item.peak_entries(item_side, largest_pairs), 3 * item_side**2 + 2 * side**2)


def _group_size(own: BagValues, others: BagValues, context: Context) -> int:
    """The most distinct items in a group: fewer where the other side has a huge bag."""
    side = context.table_side
    sharing = len(own.bags.items) / own.item_count
    beside_largest = 1 << max(side**2 // int(others.bags.sizes[-1]), 2).bit_length() - 1
    return min(side, context.kernels.group_items(sharing), beside_largest)


def _sizes(values: BagValues) -> Leaves:
    return as_leaves(values.sizes)


def _with_codes(values: BagValues) -> Bags:
    """Bags of categories, with each item's number replaced by its code."""
    return replace(values.bags, items=values.items.leaves.codes[values.bags.items, 0], null=0)
