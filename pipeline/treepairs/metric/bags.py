"""Bags and maps. A bag is a sorted list of its items' numbers, so equal items are compared once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from treepairs.columns import digests
from treepairs.columns.column import Column, Index, concatenate, offsets_of, spans
from treepairs.columns.digests import Digests
from treepairs.columns.numbering import compact, number_sequences, ranks
from treepairs.columns.paths import Mark, Path
from treepairs.kernels.interface import Bags, Holder, Table
from treepairs.metric import leaves
from treepairs.metric.dicts import DictMeasure
from treepairs.metric.measure import Context, MeasureOf, MisfitError
from treepairs.schema.fields import Bag, Category, Map


@dataclass(frozen=True, eq=False)
class BagValues(Holder):
    bags: Bags  # here an empty bag holds the null item
    sizes: Index  # the true sizes
    items: Any

    @property
    def digests(self) -> Digests:
        return self.bags.digests

    @property
    def item_count(self) -> int:
        return len(self.items.digests)

    def take(self, chosen: Index) -> "BagValues":
        bags = self.bags
        listed = bags.items[spans(bags.offsets[chosen], bags.sizes[chosen])]
        used, numbers = compact(np.append(listed, bags.null), self.item_count)
        items = self.items if len(used) == self.item_count else self.items.take(used)
        kept = Bags(
            offsets_of(bags.sizes[chosen]),
            numbers[:-1].astype(np.int32),
            int(numbers[-1]),
            self.digests[chosen],
        )
        return BagValues(kept, self.sizes[chosen], items)

    def groups(self, most_items: int) -> list[tuple[int, "BagValues"]]:
        """Runs of bags, each with its start, that have at most so many distinct items or are one bag."""
        return [(0, self)] if self.item_count <= most_items else self.derived(_groups, most_items)


def _groups(values: BagValues, most_items: int) -> list[tuple[int, BagValues]]:
    bags = values.bags
    # An item is new to a run if it last occurred before the run began.
    order = np.argsort(bags.items, kind="stable")
    previous = np.full(len(order), -1)
    previous[order[1:]] = np.where(np.diff(bags.items[order]) == 0, order[:-1], -1)
    groups, start = [], 0
    while start < len(bags):
        first = bags.offsets[start]
        new = first + np.flatnonzero(previous[first:] < first)
        end = new[most_items - 1] if len(new) >= most_items else len(previous)  # one place is the null item's
        count = int(np.searchsorted(bags.offsets, end, side="right")) - 1 - start
        count = count // 32 * 32 if 32 < count < len(bags) - start else max(count, 1)  # whole vectors
        groups.append((start, values.take(np.arange(start, start + count))))
        start += count
    return groups


class BagMeasure:
    def __init__(self, field: Bag, measure_of: MeasureOf) -> None:
        self.field, self.item = field, measure_of(field.item)
        self.is_nearest = field.distance in ("chamfer", "hausdorff")
        # Equal categories cancel in a matching only while the triangle inequality holds.
        self.is_counted = isinstance(field.item, Category) and field.item.missing >= 0.5

    def prepare(self, column: Column) -> tuple[BagValues, Index]:
        owners, item_column = self._items(column)
        try:
            items, numbers = self.item.prepare(concatenate([item_column, Column(1)]))
        except MisfitError as misfit:
            misfit.slot = int(owners[misfit.slot])
            raise
        sizes, null = np.bincount(owners, minlength=column.size), int(numbers[-1])
        listed = np.sort(owners << 32 | numbers[:-1]).astype(np.int32)
        offsets = offsets_of(sizes)
        examples, bag_numbers = number_sequences(offsets, listed)
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(digests.mix(items.digests)[listed])])
        digest = digests.mix(running[offsets[examples + 1]] - running[offsets[examples]])
        order = np.lexsort([digest, sizes[examples]])
        chosen = examples[order]
        starts, lengths = np.where(sizes[chosen], offsets[chosen], len(listed)), np.maximum(sizes[chosen], 1)
        kept = np.append(listed, np.int32(null))[spans(starts, lengths)]
        bags = Bags(offsets_of(lengths), kept, null, digest[order])
        return BagValues(bags, sizes[chosen], items), ranks(order)[bag_numbers]

    def _items(self, column: Column) -> tuple[Index, Column]:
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
        table = (
            self._counted(rows, columns, context)
            if self.is_counted
            else self._in_groups(rows, columns, context)
        )
        if (self.field.alpha, self.field.beta) != (1, 0):
            context.kernels.scale_bags(table, rows.sizes, columns.sizes, self.field.alpha, self.field.beta)
        return table

    def _counted(self, rows: BagValues, columns: BagValues, context: Context) -> Table:
        assert isinstance(self.field.item, Category)
        recode = rows.items.vocabulary.recode(columns.items.vocabulary)
        coded = rows.derived(_with_codes), columns.derived(_with_codes)
        return context.kernels.count_categories(*coded, recode, self.field.distance, self.field.item.missing)

    def _in_groups(self, rows: BagValues, columns: BagValues, context: Context) -> Table:
        """Work through groups of bags, so that no table of items outgrows the memory (or the cache)."""
        kernels = context.kernels
        if self._streams(rows, columns, context):
            return self._between(rows, columns, context)
        row_groups = rows.groups(_group_size(rows, columns, context))
        column_groups = columns.groups(_group_size(columns, rows, context))
        if len(row_groups) == len(column_groups) == 1:
            return self._between(rows, columns, context)
        table = kernels.empty(len(rows.bags), len(columns.bags))
        for top, row_group in row_groups:
            for left, column_group in column_groups:
                if rows is columns and left < top:
                    continue
                part = self._between(row_group, column_group, context)
                kernels.paste(table, part, top, left)
                if rows is columns and left > top:
                    kernels.paste(table, kernels.transposed(part), left, top)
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
        items = self.item.table(rows.items, columns.items, context)
        if self.is_nearest:
            return kernels.nearest_items(items, rows.bags, columns.bags, distance == "hausdorff")
        return kernels.cheapest_transport(items, rows.bags, columns.bags, distance == "partial")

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


def _with_codes(values: BagValues) -> Bags:
    """Bags of categories, with each item's number replaced by its code."""
    return replace(values.bags, items=values.items.leaves.codes[values.bags.items, 0], null=0)
