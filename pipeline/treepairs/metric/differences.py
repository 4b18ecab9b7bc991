"""The distance between two records, taken apart exactly: by field, by matched items, and by word."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treepairs.columns.column import Column, Index, concatenate, offsets_of
from treepairs.columns.paths import Path
from treepairs.columns.rebuilding import rebuilt
from treepairs.columns.scalars import Floats
from treepairs.metric.bags import BagMeasure
from treepairs.metric.dicts import DictMeasure
from treepairs.metric.distance import Distance, measure_of
from treepairs.metric.graphs import GraphMeasure, NodeMeasure
from treepairs.metric.measure import Measure
from treepairs.metric.node_values import Adjacency, Network
from treepairs.metric.plans import padded, plan_of
from treepairs.metric.word_differences import Wording, wordings
from treepairs.schema.fields import Bag, Dict, Field, Ignore, Text

MOST_ITEMS = 1024  # in a bag whose items are matched one by one
_MOST_ENTRIES = 2**25  # in a table of items
_LEAST_MASS = 1e-12


class Link(NamedTuple):
    part: "Difference"
    fraction: float  # of the distance above it
    items: tuple[int | None, ...] = ()  # their places in the two bags; None is the missing value
    mass: float = 1.0


@dataclass(frozen=True, eq=False)
class Difference:
    """Of two values. One of these may lie under several, as a graph's nodes do."""

    field: Field
    distance: float
    values: tuple[Any, Any]
    own: float = 1.0  # the fraction that no link accounts for
    links: Sequence[Link] = ()
    wording: Wording | None = None

    @cached_property
    def shares(self) -> Counter[Path]:
        """Each path's own. They add up to 1, unless the distance is 0."""
        shares = Counter[Path]()
        if self.distance:
            shares[self.field.path] += self.own  # type: ignore[assignment]
            for link in self.links:
                shares.update({path: link.fraction * share for path, share in link.part.shares.items()})
        return +shares


class _Level(NamedTuple):
    """A graph's nodes at one depth. It stands where a column would."""

    measure: NodeMeasure
    network: Network
    depth: int


class _Bags(NamedTuple):
    members: Adjacency  # each slot's items
    item: Field
    items: Column | _Level
    null: int


def differences(field: Field, source: Column | _Level, pairs: Index) -> list[Difference]:
    """For each row of `pairs`, which holds two slots."""
    pairs, again = np.unique(pairs, axis=0, return_inverse=True)
    if isinstance(source, _Level):
        found = _of_nodes(source, pairs)
    else:
        used, numbers = np.unique(pairs, return_inverse=True)
        found = _of_column(field, source.take(used), numbers.reshape(pairs.shape))
    return [found[at] for at in again.ravel()]


def _of_column(field: Field, column: Column, pairs: Index) -> list[Difference]:
    if not len(column.filled()) and not column.fields:
        return [Difference(field, 0.0, (None, None))] * len(pairs)
    measure, values = measure_of(field), _values(column, pairs)
    if isinstance(measure, NodeMeasure):
        network, nodes = measure.network_of(column)
        return _of_nodes(_Level(measure, network, measure.field.depth), nodes[pairs])
    if isinstance(field, Dict) and isinstance(measure, DictMeasure):
        children = zip(field.children, measure.split(column), strict=True)
        below = [
            (each.weight, differences(each, part, pairs))
            for each, part in children
            if not isinstance(each, Ignore)
        ]
        return _summed(field, field.norm, below, values)
    if isinstance(measure, BagMeasure) and _is_small(bags := _bags_in(measure, column), pairs):
        return _matched(measure.field, bags, pairs, values)
    distances = _table(field, column, pairs[:, 0], pairs[:, 1], paired=True).tolist()
    words = wordings(field, column, pairs) if isinstance(field, Text) else [None] * len(pairs)
    return [
        Difference(field, d, own, wording=each) for d, own, each in zip(distances, values, words, strict=True)
    ]


def _of_nodes(level: _Level, pairs: Index) -> list[Difference]:
    measure, network, node = level.measure, level.network, level.measure.field
    features = differences(measure.own, network.features, pairs)
    values = [each.values for each in features]
    if level.depth == 1 or not measure.links:
        return _summed(node, 1, [(1.0, features)], values)
    below, lower = [(measure.own.weight, features)], level._replace(depth=level.depth - 1)
    for links, members in zip(measure.links, network.links, strict=True):
        degrees = [tuple(each) for each in np.diff(members.offsets)[pairs].tolist()]
        below.append(
            (links.weight, _matched(links, _Bags(members, node, lower, network.null), pairs, degrees))
        )
    return _summed(node, node.norm, below, values)


def _summed(
    field: Field, norm: int, below: list[tuple[float, list[Difference]]], values: list[Any]
) -> list[Difference]:
    found = []
    for at, own in enumerate(values):
        terms = [(parts[at], weight * parts[at].distance ** norm) for weight, parts in below]
        total = sum(term for _, term in terms)
        links = [
            Link(part, term / (total or 1)) for part, term in terms if part.values != (None, None) or term
        ]
        found.append(Difference(field, total ** (1 / norm), own, 0.0, links))
    return found


def _bags_in(measure: BagMeasure, column: Column) -> _Bags:
    owners, items = measure.items_of(column)
    members = Adjacency(
        offsets_of(np.bincount(owners, minlength=column.size)), np.argsort(owners, kind="stable")
    )
    if isinstance(measure, GraphMeasure):
        level = _Level(measure.item, measure.network_of(column.as_arrays()), measure.item.field.depth)
        return _Bags(members, measure.field.item, level, items.size)
    return _Bags(members, measure.field.item, concatenate([items, Column(1)]), items.size)


def _is_small(bags: _Bags, pairs: Index) -> bool:
    rows, columns = (np.diff(bags.members.offsets)[np.unique(side)] for side in pairs.T)
    return max(rows.max(), columns.max()) <= MOST_ITEMS and rows.sum() * columns.sum() <= _MOST_ENTRIES


def _matched(field: Bag, bags: _Bags, pairs: Index, values: list[Any]) -> list[Difference]:
    sides = [np.unique(np.append(bags.members.of(np.unique(side))[1], bags.null)) for side in pairs.T]
    table, plans, matched = _table(bags.item, bags.items, sides[0], sides[1]), [], []
    for pair in pairs:
        rows, columns = (bags.members.of(slot[None])[1] for slot in pair)
        items = padded(field, rows, columns, bags.null)
        plan = plan_of(field, table[np.ix_(*map(np.searchsorted, sides, items))])
        places = np.nonzero(plan > _LEAST_MASS)
        plans.append((np.transpose(places).tolist(), plan[places].tolist()))
        matched.append(np.column_stack([own[at] for own, at in zip(items, places, strict=True)]))
    every = np.concatenate(matched)
    parts, found = iter(differences(bags.item, bags.items, every) if len(every) else ()), []
    for (places, masses), sizes, own in zip(
        plans, np.diff(bags.members.offsets)[pairs].tolist(), values, strict=True
    ):
        links = [
            Link(
                part := next(parts),
                mass * part.distance,
                tuple(at if at < size else None for at, size in zip(place, sizes, strict=True)),
                mass,
            )
            for place, mass in zip(places, masses, strict=True)
        ]
        by_size = field.beta * abs(sizes[0] - sizes[1])
        total = by_size + sum(link.fraction for link in links)
        links = [
            link._replace(fraction=link.fraction / (total or 1))
            for link in links
            if link.items != (None, None)
        ]
        found.append(Difference(field, total, own, by_size / (total or 1), links))
    return found


def _values(column: Column, pairs: Index) -> list[Any]:
    values = rebuilt(column)
    return [(values[row], values[other]) for row, other in pairs]


def _table(
    field: Field, source: Column | _Level, rows: Index, columns: Index, paired: bool = False
) -> Floats:
    """From every row to every column, or to the column beside it."""
    measure: Measure
    if isinstance(source, _Level):
        used = np.union1d(rows, columns)
        measure, (values, numbers) = (
            source.measure,
            source.measure.unrolled(source.network, used, source.depth),
        )
        rows, columns = np.searchsorted(used, rows), np.searchsorted(used, columns)
    else:
        values, numbers = (measure := measure_of(field)).prepare(source)
    (own, top), (others, left) = (np.unique(numbers[side], return_inverse=True) for side in (rows, columns))
    context = Distance(Ignore(path=()))
    table = context.kernels.to_numpy(measure.table(values.take(own), values.take(others), context))
    return (table[top, left] if paired else table[np.ix_(top, left)]).astype(np.float64)
