"""Dicts. Numbers and categories are summed in one pass; every other child brings its own table.

A lone number or category is a dict of one leaf, and a vector is a dict of its components.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treepairs.columns import digests
from treepairs.columns.column import NO_SLOTS, TEXT, TEXT_KEY, Column, Index, Scalars
from treepairs.columns.digests import Digests
from treepairs.columns.numbering import compact, number_rows, ranks
from treepairs.columns.paths import Path
from treepairs.kernels.interface import Codes, Leaves, Slopes, Table, Terms
from treepairs.metric import leaves
from treepairs.metric.measure import Context, Measure, MeasureOf, MisfitError, Values, Vocabulary, solves
from treepairs.metric.tracing import Gradient, Tape, Traced
from treepairs.schema.fields import Category, Dict, Field, Ignore, Mixed, Number, Vector, branch_types


class Child(NamedTuple):
    values: Values
    picks: Index  # which of them each dict has


@dataclass(frozen=True, eq=False)
class Dicts:
    leaves: Leaves
    vocabulary: Vocabulary
    children: tuple[Child, ...]
    digests: Digests

    def take(self, chosen: Index) -> "Dicts":
        children = []
        for values, picks in self.children:
            used, numbers = compact(picks[chosen], len(values.digests))
            children.append(Child(values if len(used) == len(values.digests) else values.take(used), numbers))
        own = Leaves(self.leaves.numbers[chosen], self.leaves.codes[chosen])
        return Dicts(own, self.vocabulary, tuple(children), self.digests[chosen])


class DictMeasure:
    def __init__(
        self,
        fields: Sequence[Field],
        norm: int,
        split: Callable[[Column], list[Column]],
        measure_of: MeasureOf,
        weighs: bool = True,
    ) -> None:
        """`split` gives each field's column. Unless it `weighs`, the fields' weights are no settings."""
        self.fields, self.norm, self.split, self.weighs = fields, norm, split, weighs
        self.numbers = [field for field in fields if isinstance(field, Number)]
        self.categories = [field for field in fields if isinstance(field, Category)]
        self.nested = [field for field in fields if not isinstance(field, Number | Category | Ignore)]
        self.children: list[Measure] = [measure_of(field) for field in self.nested]
        self.solves = any(map(solves, self.children))
        # Those that solve come last, so that all the others count towards their caps.
        self._order = sorted(range(len(self.children)), key=lambda at: solves(self.children[at]))
        self.terms = Terms(
            np.array([field.weight for field in self.numbers], np.float32),
            np.array([field.missing**2 for field in self.numbers], np.float32),
            np.array([field.weight for field in self.categories], np.float32),
            np.array([field.weight * field.missing**norm for field in self.categories], np.float32),
            norm,
        )

    def prepare(self, column: Column) -> tuple[Dicts, Index]:
        every = self.prepare_each(column)
        parts = [every.leaves.numbers.view(np.int32), every.leaves.codes]
        parts += [child.picks.astype(np.int32)[:, None] for child in every.children]
        examples, numbers = number_rows(np.concatenate(parts, axis=1))
        order = np.argsort(every.digests[examples])
        return every.take(examples[order]), ranks(order)[numbers]

    def prepare_each(self, column: Column) -> Dicts:
        """A value for each slot, equal or not."""
        of = {id(field): part for field, part in zip(self.fields, self.split(column), strict=True)}
        numbers = np.empty((column.size, len(self.numbers)))
        for place, number in enumerate(self.numbers):
            numbers[:, place] = leaves.read_number(number, of[id(number)])
        tokens, codes = [pa.nulls(1, TEXT)], np.empty((column.size, len(self.categories)), np.int64)
        for place, category in enumerate(self.categories):
            own, places = leaves.read_tokens(category, of[id(category)])
            codes[:, place] = places + sum(map(len, tokens))
            tokens.append(own)
        words, renumbered = leaves.distinct_tokens(pa.concat_arrays(tokens))
        codes = renumbered[codes]
        children = [
            Child(*child.prepare(of[id(f)])) for child, f in zip(self.children, self.nested, strict=True)
        ]
        parts = [*digests.of_numbers(numbers).T, *digests.of_texts(words)[codes].T]
        digest = np.zeros(column.size, np.uint64)
        for part in [*parts, *(values.digests[picks] for values, picks in children)]:
            digest = digests.mix(digest ^ part)
        return Dicts(Leaves(numbers, codes.astype(np.int32)), Vocabulary(words), tuple(children), digest)

    def flat(self, rows: Dicts, columns: Dicts) -> tuple[Leaves, Leaves, Codes, Terms]:
        return rows.leaves, columns.leaves, rows.vocabulary.recode(columns.vocabulary), self.terms

    def table(self, rows: Dicts, columns: Dicts, context: Context) -> Table:
        return self._summed(
            rows, columns, context, lambda at, _, *sides: self.children[at].table(*sides, context)
        )

    def pruned(self, rows: Dicts, columns: Dicts, context: Context, caps: Table) -> Table:
        from treepairs.kernels.cpu.bounds import child_caps

        def table_of(at: int, sums: Table, *sides: Values) -> Table:
            child, weight = self.children[at], self.nested[at].weight
            if not (weight and solves(child)):
                return self.children[at].table(sides[0], sides[1], context)
            own = child_caps(
                caps, sums, rows.children[at].picks, columns.children[at].picks, weight, self.norm
            )
            return child.pruned(sides[0], sides[1], context, own)

        return self._summed(rows, columns, context, table_of)

    def child_tables(
        self, rows: Dicts, columns: Dicts, context: Context
    ) -> Iterator[tuple[Table, Index, Index, float]]:
        """The arguments of each `add_child`, in their order."""
        for at in self._order:
            row, column = rows.children[at], columns.children[at]
            yield (
                self.children[at].table(column.values, row.values, context),
                row.picks,
                column.picks,
                self.nested[at].weight,
            )

    def _summed(self, rows: Dicts, columns: Dicts, context: Context, table_of: Callable[..., Table]) -> Table:
        """`table_of` takes a child's place, the sums so far, and the child's two sides."""
        sums = context.kernels.leaf_sums(*self.flat(rows, columns), not self.children)
        for at in self._order:
            row, column, is_last = rows.children[at], columns.children[at], at == self._order[-1]
            flipped = table_of(at, sums, column.values, row.values)
            weight = self.nested[at].weight
            context.kernels.add_child(sums, flipped, row.picks, column.picks, weight, self.norm, is_last)
            del flipped
        return sums

    def traced(self, rows: Dicts, columns: Dicts, tape: Tape) -> Traced:
        below: dict[int, Traced] = {}

        def table_of(at: int, _: Table, *sides: Values) -> Table:
            below[at] = self.children[at].traced(sides[0], sides[1], tape)
            return below[at].table

        def pull(slopes: Slopes, gradient: Gradient) -> None:
            if self.norm == 2:
                tape.backward.through_root(slopes, table)
            if self.numbers or self.categories:
                self.add_leaves(gradient, tape.backward.leaf_slopes(slopes, *self.flat(rows, columns)))
            for at, child in below.items():
                field, row, column = self.nested[at], rows.children[at], columns.children[at]
                own, by_weight = tape.backward.child_slopes(
                    slopes, child.table, row.picks, column.picks, field.weight, self.norm
                )
                gradient[field.path, "weight"] += by_weight * self.weighs
                child.pull(own, gradient)

        table = self._summed(rows, columns, tape, table_of)
        return tape.keep(table, len(rows.digests) * len(columns.digests), pull)

    def add_leaves(self, gradient: Gradient, slopes: Terms) -> None:
        """From the slopes of `terms` to those of the settings that they were made from."""
        for number, by_weight, by_square in zip(self.numbers, *slopes[:2], strict=True):
            gradient[number.path, "weight"] += by_weight * self.weighs
            gradient[number.path, "missing"] += by_square * 2 * number.missing
        for category, by_weight, by_term in zip(self.categories, *slopes[2:4], strict=True):
            weight, missing, norm = category.weight, category.missing, self.norm
            gradient[category.path, "weight"] += (by_weight + by_term * missing**norm) * self.weighs
            gradient[category.path, "missing"] += by_term * weight * norm * missing ** (norm - 1)

    def nanoseconds(self, values: Dicts) -> float:
        each = 0.2 + 0.1 * len(self.categories) + 0.2 * len(self.numbers) + 0.6 * len(self.children)
        below = (
            child.nanoseconds(own.values) for child, own in zip(self.children, values.children, strict=True)
        )
        return each * len(values.digests) ** 2 + sum(below)

    def solving_nanoseconds(self, values: Dicts) -> float:
        below = zip(self.children, values.children, strict=True)
        return sum(child.solving_nanoseconds(own.values) for child, own in below if solves(child))

    def peak_entries(self, side: int, largest_pairs: Mapping[Path, int]) -> int:
        return side**2 + max((child.peak_entries(side, largest_pairs) for child in self.children), default=0)


def dict_measure(field: Dict, measure_of: MeasureOf) -> DictMeasure:
    def split(column: Column) -> list[Column]:
        has_text = any(child.path[-1] == TEXT_KEY for child in field.children)
        leaves.refuse_others(field, column, "an object", *["a scalar"] * has_text)
        return [column.child(child.path[-1]) for child in field.children]

    return DictMeasure(field.children, field.norm, split, measure_of)


def mixed_measure(field: Mixed, measure_of: MeasureOf) -> DictMeasure:
    steps: list[Any] = [child.path[-1] for child in field.children]

    def split(column: Column) -> list[Column]:
        parts = [column.only(*branch_types(step, steps)) for step in steps]
        taken = np.concatenate([NO_SLOTS, *(part.filled() for part in parts)])
        for slot in np.setdiff1d(column.filled(), taken):
            raise MisfitError(int(slot), field.path, "holds a value of a type for which it has no branch")
        return parts

    return DictMeasure(field.children, field.norm, split, measure_of)


def lone_measure(field: Field, measure_of: MeasureOf) -> DictMeasure:
    """Any field, as the only child of a dict."""
    return DictMeasure([replace(field, weight=1.0)], 1, lambda column: [column], measure_of, weighs=False)


def vector_measure(field: Vector, measure_of: MeasureOf) -> DictMeasure:
    """A missing vector lies at the origin, and differs from all others in one more, hidden, component."""
    components = [Number(path=field.path) for _ in field.center]
    presence = Category(path=field.path, missing=field.missing)

    def split(column: Column) -> list[Column]:
        vectors = leaves.read_vector(field, column)
        present = np.flatnonzero(~np.isnan(vectors[:, 0]))
        parts = [Column.of("float", pa.array(component)) for component in np.nan_to_num(vectors).T]
        return [*parts, Column(column.size, {"boolean": Scalars(present, pa.repeat(True, len(present)))})]

    return DictMeasure([*components, presence], 2, split, measure_of, weighs=False)
