"""HTD as it is defined: one pair of plain Python records at a time, in float64.

It shares nothing with the fast path but the schema, and is what that path is tested against.
"""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import ot
from rapidfuzz.distance import JaroWinkler, Levenshtein

from treepairs.columns.column import TEXT_KEY
from treepairs.columns.paths import Mark
from treepairs.columns.scalars import token
from treepairs.metric.text_reference import text_distance
from treepairs.schema.fields import (
    SELF,
    Bag,
    Category,
    Dict,
    Field,
    Graph,
    Map,
    Mixed,
    Neighbours,
    Node,
    Number,
    String,
    Vector,
    branch_types,
)
from treepairs.text.sentences import unit_vectors


def distance(field: Field, x: Any, y: Any) -> float:
    """None, an absent key and NaN are all the missing value."""
    x, y = (None if isinstance(value, float) and math.isnan(value) else value for value in (x, y))
    return 0.0 if x is None and y is None else _DISTANCES[field.kind](field, x, y)


def _number(field: Number, x: Any, y: Any) -> float:
    z = [None if value is None else [(_as_float(value) - field.center) / field.scale] for value in (x, y)]
    return _euclidean(z[0], z[1], field.missing)


def _vector(field: Vector, x: Any, y: Any) -> float:
    def scaled(value: Any) -> Any:
        if not value or any(part is None or math.isnan(float(part)) for part in value):
            return None
        return (np.array(value, float) - field.center) / field.scale

    return _euclidean(scaled(x), scaled(y), field.missing)


def _euclidean(x: Any, y: Any, missing: float) -> float:
    if x is None and y is None:
        return 0.0
    if x is None or y is None:
        return math.hypot(missing, *(y if x is None else x))
    return math.dist(x, y)


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except ValueError:
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _category(field: Category, x: Any, y: Any) -> float:
    return field.missing if x is None or y is None else float(token(x) != token(y))


def _string(field: String, x: Any, y: Any) -> float:
    if x is None or y is None:
        return field.missing
    if field.vectors:
        return math.dist(*unit_vectors(field.vectors, [token(x), token(y)]))
    return _STRING_DISTANCES[field.distance](token(x), token(y))


def _ngram(x: str, y: str) -> float:
    padded = ([None, None, *text, None, None] for text in (x, y))
    a, b = (set(zip(marks, marks[1:], marks[2:], strict=False)) for marks in padded)
    return 1 - len(a & b) / len(a | b)


def _edit(x: str, y: str) -> float:
    edits = Levenshtein.distance(x, y)
    return 2 * edits / (len(x) + len(y) + edits) if edits else 0.0


def _dict(field: Dict, x: Any, y: Any) -> float:
    x, y = (value if isinstance(value, dict) else {TEXT_KEY: value} for value in (x, y))
    terms = (
        c.weight * distance(c, x.get(c.path[-1]), y.get(c.path[-1])) ** field.norm for c in field.children
    )
    return float(sum(terms) ** (1 / field.norm))


def _mixed(field: Mixed, x: Any, y: Any) -> float:
    steps: list[Any] = [child.path[-1] for child in field.children]
    x, y = ({step: v for step in steps if _BRANCH.get(type(v)) in branch_types(step, steps)} for v in (x, y))
    return _dict(field, x, y)


def _bag(field: Bag, x: Any, y: Any) -> float:
    a, b = _items(field, x), _items(field, y)
    size = max(len(a), len(b), 1) if field.distance == "partial" else 1
    rows, columns = (items + [None] * (size - len(items)) for items in (a, b))
    costs = np.array([[distance(field.item, row, column) for column in columns] for row in rows])
    return field.alpha * float(_BAG_DISTANCES[field.distance](costs)) + field.beta * abs(len(a) - len(b))


def _graph(field: Graph, x: Any, y: Any) -> float:
    """Unrolls both into plain records, under a plain schema."""
    node = field.item
    assert isinstance(node, Node)
    features, *others = node.children
    links = [each for each in others if isinstance(each, Neighbours)]

    def schema(depth: int) -> Field:
        if depth == 1 or not links:
            return features
        bags = (_plain_bag(each, schema(depth - 1)) for each in links)
        return Dict(path=node.path, norm=node.norm, children=(features, *bags))

    def unrolled(nodes: list[Any], place: int, depth: int) -> Any:
        if depth == 1 or not links:
            return nodes[place].get(SELF)
        keys = (each.path[-1] for each in links)
        below = {
            key: [unrolled(nodes, other, depth - 1) for other in nodes[place].get(key) or ()] for key in keys
        }
        return {SELF: nodes[place].get(SELF), **below}

    bags = ([unrolled(nodes, place, node.depth) for place in range(len(nodes or ()))] for nodes in (x, y))
    return _bag(_plain_bag(field, schema(node.depth)), *bags)


def _plain_bag(like: Bag, item: Field) -> Bag:
    settings = {name: getattr(like, name) for name in ("path", "weight", *like.settings)}
    return Bag(children=(item,), **settings)


def _items(field: Bag, value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(field, Map):
        return [
            {Mark.KEY: key, Mark.ANY: item}
            for key, item in value.items()
            if item is not None and item == item
        ]
    items = value if isinstance(value, list) else [value]
    return [{Mark.ITEM: item, Mark.POSITION: at} for at, item in enumerate(items)] if field.ordered else items


def _wasserstein(costs: Any) -> float:
    total, log = ot.emd2(ot.unif(costs.shape[0]), ot.unif(costs.shape[1]), costs, numItermax=10**8, log=True)
    if log["warning"]:
        raise ArithmeticError(log["warning"])
    return float(total)


_BRANCH = {bool: Mark.BOOLEAN, int: Mark.NUMBER, float: Mark.NUMBER, str: Mark.STRING, dict: Mark.OBJECT}

_STRING_DISTANCES: dict[str, Callable[[str, str], float]] = {
    "ngram": _ngram,
    "edit": _edit,
    "jaro_winkler": JaroWinkler.distance,
}

_BAG_DISTANCES: dict[str, Callable[[Any], float]] = {
    "chamfer": lambda costs: costs.min(axis=1).mean() + costs.min(axis=0).mean(),
    "hausdorff": lambda costs: max(costs.min(axis=1).max(), costs.min(axis=0).max()),
    "wasserstein": _wasserstein,
    "partial": lambda costs: len(costs) * _wasserstein(costs),  # between equal sizes, transport is a matching
}

_DISTANCES: dict[str, Callable[[Any, Any, Any], float]] = {
    "number": _number,
    "time": _number,
    "vector": _vector,
    "category": _category,
    "string": _string,
    "text": text_distance,
    "dict": _dict,
    "mixed": _mixed,
    "bag": _bag,
    "map": _bag,
    "graph": _graph,
    "ignore": lambda *_: 0.0,
}
