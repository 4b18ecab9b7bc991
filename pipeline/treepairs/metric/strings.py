"""Strings: Jaccard distance on 3-grams, the edit distances, which RapidFuzz computes, and embeddings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from treepairs.columns import digests
from treepairs.columns.column import Column, Index, offsets_of, spans
from treepairs.columns.digests import Digests
from treepairs.columns.numbering import compact, ranks
from treepairs.columns.paths import Path
from treepairs.kernels.interface import Bags, Holder, Kernels, Leaves, Matrix, Slopes, Table, Terms
from treepairs.metric import leaves
from treepairs.metric.measure import Context, MeasureOf, Vocabulary
from treepairs.metric.tracing import Gradient, Tape, Traced, as_leaves
from treepairs.schema.fields import String
from treepairs.text.sentences import unit_vector

_PAD = 0x110000  # just past the last character


@dataclass(frozen=True, eq=False)
class Strings(Holder):
    texts: pa.Array  # null is the missing value
    digests: Digests

    def take(self, chosen: Index) -> "Strings":
        return Strings(self.texts.take(chosen), self.digests[chosen])

    @cached_property
    def plain(self) -> list[str]:
        return self.texts.fill_null("").to_pylist()

    @cached_property
    def absent(self) -> NDArray[np.bool_]:
        return np.asarray(self.texts.is_null())

    @cached_property
    def lengths(self) -> Index:
        return pc.utf8_length(self.texts).fill_null(0).to_numpy()

    @cached_property
    def grams(self) -> tuple[Bags, Vocabulary]:
        """Each string's set of 3-grams. Three characters fit in 63 bits, so none are confused."""
        counts = self.lengths + 2
        starts = offsets_of(counts)
        padded = np.full(starts[-1] + 2, _PAD, np.int64)
        padded[spans(starts[:-1] + 2, self.lengths)] = np.frombuffer(
            "".join(self.plain).encode("utf-32-le"), "<u4"
        )
        grams = padded[:-2] << 42 | padded[1:-1] << 21 | padded[2:]
        owners = np.repeat(np.arange(len(counts)), counts)
        tokens = pa.concat_arrays([pa.nulls(1, pa.int64()), pa.array(grams, mask=self.absent[owners])])
        words, codes = leaves.distinct_tokens(tokens)
        keys = np.sort(owners << 32 | codes[1:])
        keys = keys[np.diff(keys, prepend=-1) > 0]
        offsets = np.searchsorted(keys >> 32, np.arange(len(counts) + 1))
        return Bags(offsets, keys.astype(np.int32), 0, self.digests), Vocabulary(words)


class StringMeasure:
    def __init__(self, field: String, _: MeasureOf) -> None:
        self.field = field

    def prepare(self, column: Column) -> tuple[Strings, Index]:
        tokens, places = leaves.read_tokens(self.field, column)
        texts, codes = leaves.distinct_tokens(tokens)
        used, numbers = compact(codes[places], len(texts))
        strings = Strings(texts, digests.of_texts(texts)).take(used)
        order = np.argsort(strings.digests)
        return strings.take(order), ranks(order)[numbers]

    def table(self, rows: Strings, columns: Strings, context: Context) -> Table:
        if self.field.distance == "ngram":
            (own, words), (others, other_words) = rows.grams, columns.grams
            return context.kernels.jaccard(own, others, words.recode(other_words), self.field.missing)
        if self.field.vectors:
            return self._embedded(rows, columns, context.kernels)
        pairs = len(rows.digests) * len(columns.digests)
        return context.kernels.from_cpu("edit distances", pairs, lambda: self._edited(rows, columns))

    def traced(self, rows: Strings, columns: Strings, tape: Tape) -> Traced:
        def pull(slopes: Slopes, gradient: Gradient) -> None:
            if rows.absent.any() or columns.absent.any():
                gaps = tape.slope_of_gaps(slopes, as_leaves(rows.absent), as_leaves(columns.absent))
                gradient[self.field.path, "missing"] += gaps

        return tape.keep(self.table(rows, columns, tape), len(rows.digests) * len(columns.digests), pull)

    def _embedded(self, rows: Strings, columns: Strings, kernels: Kernels) -> Table:
        own, others = (side.derived(_embeddings, self.field.vectors) for side in (rows, columns))
        ones, none = np.ones(own.numbers.shape[1], np.float32), np.empty(0, np.float32)
        table = kernels.leaf_sums(own, others, np.zeros(1, np.int32), Terms(ones, ones, none, none, 2), True)
        missing = np.float32(self.field.missing)
        for row in np.flatnonzero(rows.absent).tolist():
            kernels.paste(table, kernels.from_numpy(missing * ~columns.absent[None, :]), row, 0)
        for column in np.flatnonzero(columns.absent).tolist():
            kernels.paste(table, kernels.from_numpy(missing * ~rows.absent[:, None]), 0, column)
        return table

    def _edited(self, rows: Strings, columns: Strings) -> Matrix:
        matrix = _EDIT_DISTANCES[self.field.distance](rows, columns)
        matrix[rows.absent] = matrix[:, columns.absent] = self.field.missing
        matrix[np.ix_(rows.absent, columns.absent)] = 0
        return matrix

    def nanoseconds(self, values: Strings) -> float:
        each = 0.1 if self.field.distance == "ngram" else 2
        return each * len(values.digests) * (float(values.lengths.sum()) + 10 * len(values.digests))

    def peak_entries(self, side: int, largest_pairs: Mapping[Path, int]) -> int:
        return side**2 * (1 if self.field.distance == "ngram" else 3)


def _embeddings(strings: Strings, model: str) -> Leaves:
    vectors = np.array([unit_vector(model, text) for text in strings.plain], np.float64)
    return Leaves(vectors, np.empty((len(vectors), 0), np.int32))


def _edit(rows: Strings, columns: Strings) -> Matrix:
    from rapidfuzz import distance, process

    edits = process.cdist(rows.plain, columns.plain, scorer=distance.Levenshtein.distance, dtype=np.float32)
    total = np.add.outer(rows.lengths.astype(np.float32), columns.lengths.astype(np.float32))
    total += edits
    edits *= 2
    return np.divide(edits, total, out=edits, where=total > 0)


def _jaro_winkler(rows: Strings, columns: Strings) -> Matrix:
    from rapidfuzz import distance, process

    return process.cdist(rows.plain, columns.plain, scorer=distance.JaroWinkler.distance, dtype=np.float32)


_EDIT_DISTANCES: dict[str, Callable[[Strings, Strings], Matrix]] = {
    "edit": _edit,
    "jaro_winkler": _jaro_winkler,
}
