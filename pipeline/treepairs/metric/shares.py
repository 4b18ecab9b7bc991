"""Which fields make up many pairs' distances, estimated from a sample of their matched items.

A dict hands each child the part of its sum that the child adds. A bag hands its part on to the pairs
of items that its distance matched, in proportion to what each adds, and keeps what `beta` adds. What goes
to a node's neighbours thus ends at their features, which all levels share.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from treepairs.columns.column import Index
from treepairs.columns.numbering import compact
from treepairs.columns.paths import Path
from treepairs.columns.scalars import Floats
from treepairs.kernels.interface import Table
from treepairs.metric.bag_values import BagValues
from treepairs.metric.bags import BagMeasure
from treepairs.metric.dicts import DictMeasure, Dicts
from treepairs.metric.distance import Block, Distance
from treepairs.metric.graphs import NodeMeasure
from treepairs.metric.measure import Context, Measure
from treepairs.metric.node_values import Among, Nodes
from treepairs.metric.plans import padded, plan_of
from treepairs.schema.fields import Field

_SAMPLED_PAIRS = 4096
_PAIRS = 256  # that are followed down from each bag
_ITEMS = 2048


class Pairs(NamedTuple):
    rows: Index
    columns: Index
    credit: Floats  # each pair's part of the whole


class _Level(NamedTuple):
    """Stands for the nodes one level down, and collects the pairs of them that get credit."""

    known: Floats
    followed: list[Pairs]

    def table(self, rows: Among, columns: Among, context: Context) -> Table:
        return context.kernels.from_numpy(self.known[np.ix_(rows.places, columns.places)].astype(np.float32))


def sampled_shares(schema: Field, block: Block) -> dict[Path, float]:
    """Each path's share with all that lies below it, over some pairs of a block."""
    rows, columns = np.triu_indices(len(block), 1)
    chosen = np.random.default_rng(0).permutation(len(rows))[:_SAMPLED_PAIRS]
    own = field_shares(Distance(schema, table_side=_ITEMS), block, rows[chosen], columns[chosen])
    return {field.path: float(sum(own.get(part.path, 0) for part in field.walk())) for field in schema.walk()}


def field_shares(distance: Distance, block: Block, rows: Index, columns: Index) -> dict[Path, float]:
    """Each path's own share, not counting its children's. They add up to 1, unless all distances are 0."""
    walk = _Walk(distance)
    walk.visit(distance.root, (), block.values, Pairs(rows, columns, np.full(len(rows), 1.0)))
    total = sum(walk.shares.values())
    return {path: share / total for path, share in walk.shares.items() if share}


class _Walk:
    def __init__(self, distance: Distance) -> None:
        self.distance, self.shares = distance, Counter[Path]()
        self.random = np.random.default_rng(0)

    def table(self, measure: Measure, values: Any) -> Floats:
        return self.distance.kernels.to_numpy(measure.table(values, values, self.distance)).astype(np.float64)

    def visit(self, measure: Measure | _Level, path: Path, values: Any, pairs: Pairs) -> None:
        counts = pairs.credit > 0
        pairs = Pairs(pairs.rows[counts], pairs.columns[counts], pairs.credit[counts])
        if not len(pairs.rows):
            return
        if isinstance(measure, DictMeasure):
            self.dict_(measure, values, pairs)
        elif isinstance(measure, BagMeasure):
            self.bag(measure, values, pairs)
        elif isinstance(measure, NodeMeasure):
            self.node(measure, values, pairs)
        elif isinstance(measure, _Level):
            measure.followed.append(
                Pairs(values.places[pairs.rows], values.places[pairs.columns], pairs.credit)
            )
        else:
            self.shares[path] += pairs.credit.sum()

    def dict_(self, measure: DictMeasure, values: Dicts, pairs: Pairs) -> None:
        terms = _leaf_terms(measure, values, pairs)
        below = [
            _narrowed(child.values, child.picks[pairs.rows], child.picks[pairs.columns])
            for child in values.children
        ]
        for field, child, (used, rows, columns) in zip(measure.nested, measure.children, below, strict=True):
            terms.append(field.weight * self.table(child, used)[rows, columns] ** measure.norm)
        totals = np.sum(terms, axis=0)
        credits = [pairs.credit * term / np.where(totals > 0, totals, 1) for term in terms]
        leaves: list[Field] = [*measure.numbers, *measure.categories]
        for field, credit in zip(leaves, credits, strict=False):
            self.shares[field.path] += credit.sum()
        nested = zip(measure.nested, measure.children, below, credits[len(leaves) :], strict=True)
        for field, child, (used, rows, columns), credit in nested:
            self.visit(child, field.path, used, Pairs(rows, columns, credit))

    def node(self, measure: NodeMeasure, values: Nodes, pairs: Pairs) -> None:
        """What all types of edge hand down is followed together."""
        values, rows, columns = _narrowed(values, pairs.rows, pairs.columns)
        below = None if values.below is None else _Level(self.table(measure, values.below), [])
        self.dict_(measure.level(below), values.dicts, Pairs(rows, columns, pairs.credit))
        if below and below.followed:
            followed = Pairs(*map(np.concatenate, zip(*below.followed, strict=True)))
            self.visit(measure, measure.field.path, values.below, followed)

    def bag(self, measure: BagMeasure, values: BagValues, pairs: Pairs) -> None:
        field, sizes = measure.field, values.bags.sizes
        # Follow a sample of the pairs, drawn by credit, small enough for one table of their items.
        drawn = self.random.choice(len(pairs.rows), _PAIRS, p=pairs.credit / pairs.credit.sum())
        drawn = drawn[np.maximum(sizes[pairs.rows[drawn]], sizes[pairs.columns[drawn]]) <= _ITEMS / 2]
        if not len(drawn):
            self.shares[field.path] += pairs.credit.sum()
            return
        while _narrowed(values, pairs.rows[drawn], pairs.columns[drawn])[0].item_count > _ITEMS + 1:
            drawn = drawn[: len(drawn) // 2]
        values, rows, columns = _narrowed(values, pairs.rows[drawn], pairs.columns[drawn])
        bags, items = values.bags, self.table(measure.item, values.items)
        each = pairs.credit.sum() / len(drawn)
        matched = []
        for row, column in zip(rows, columns, strict=True):
            own, others = padded(field, bags.at(row), bags.at(column), bags.null)
            costs = items[np.ix_(own, others)]
            adds = plan_of(field, costs) * costs
            by_size = field.beta * abs(values.sizes[row] - values.sizes[column])
            scale = each / (adds.sum() + by_size or 1)
            self.shares[field.path] += by_size * scale
            i, j = np.nonzero(adds)
            matched.append((own[i], others[j], adds[i, j] * scale))
        followed = Pairs(*map(np.concatenate, zip(*matched, strict=True)))
        self.visit(measure.item, field.item.path, values.items, followed)


def _narrowed(values: Any, rows: Index, columns: Index) -> tuple[Any, Index, Index]:
    used, numbers = compact(np.concatenate([rows, columns]), len(values.digests))
    return values.take(used), numbers[: len(rows)], numbers[len(rows) :]


def _leaf_terms(measure: DictMeasure, values: Dicts, pairs: Pairs) -> list[Floats]:
    terms, leaves = [], values.leaves
    for number, x, y in zip(
        measure.numbers, leaves.numbers[pairs.rows].T, leaves.numbers[pairs.columns].T, strict=True
    ):
        gap = np.hypot(np.nan_to_num(x) - np.nan_to_num(y), number.missing * (np.isnan(x) != np.isnan(y)))
        terms.append(number.weight * gap**measure.norm)
    for category, x, y in zip(
        measure.categories, leaves.codes[pairs.rows].T, leaves.codes[pairs.columns].T, strict=True
    ):
        terms.append(
            category.weight * ((x != y) * np.where((x == 0) | (y == 0), category.missing, 1)) ** measure.norm
        )
    return terms
