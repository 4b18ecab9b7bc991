"""Texts. On a tree, their distance is the L1 distance between the masses that lie below each edge."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from treepairs.columns import digests
from treepairs.columns.column import Column, Index
from treepairs.columns.digests import Digests
from treepairs.columns.numbering import number_sequences, ranks
from treepairs.columns.paths import Path
from treepairs.kernels.interface import FULL_MASS, Masses, Table
from treepairs.metric import leaves
from treepairs.metric.measure import Context, MeasureOf, MisfitError
from treepairs.metric.tracing import Tape, Traced
from treepairs.metric.word_transport import MOST_WORDS, MOVERS
from treepairs.schema.fields import Text

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from treepairs.text.lexicon import Lexicon


@dataclass(frozen=True, eq=False)
class Texts:
    masses: csr_array  # [text, word]. A missing text and one with no known word are both an empty row.
    digests: Digests
    lexicon: Lexicon

    def take(self, chosen: Index) -> Texts:
        return Texts(self.masses[chosen], self.digests[chosen], self.lexicon)

    @cached_property
    def on_edges(self) -> Masses:
        """An empty text gets more mass than any two others have, on an edge of its own."""
        from scipy.sparse import csr_array, hstack

        tree = self.lexicon.tree
        empty = csr_array((2 * FULL_MASS - 1.0) * (np.diff(self.masses.indptr) == 0)[:, None])
        both = hstack([empty, self.masses @ tree.embedding * (FULL_MASS / tree.height)], "csr")
        amounts = np.rint(both.data).astype(np.int32)
        return Masses(both.indptr.astype(np.int64), both.indices.astype(np.int32), amounts)


class TextMeasure:
    def __init__(self, field: Text, _: MeasureOf) -> None:
        self.field, self.mover = field, MOVERS.get(field.distance)

    def prepare(self, column: Column) -> tuple[Texts, Index]:
        """Without a lexicon, this only checks the values."""
        from treepairs.text.lexicon import NO_WORDS

        self._refuse_misfits(column)
        lexicon = NO_WORDS if self.field.lexicon is None else self.field.lexicon.opened()
        counts = lexicon.counts(column if len(lexicon) else Column(column.size))
        offsets = counts.indptr.astype(np.int64)
        if self.mover and (too_long := np.diff(offsets) > self.mover.most_words).any():
            cause = f"holds over {MOST_WORDS:,} different words, which is too many for {self.field.distance}"
            raise MisfitError(int(too_long.argmax()), self.field.path, cause)
        entries = counts.indices.astype(np.uint64) << 32 | counts.data.astype(np.uint64)
        examples, numbers = number_sequences(offsets, entries)
        digest = digests.of_sets(offsets, digests.mix(entries))[examples]
        order = np.argsort(digest)
        return Texts(lexicon.masses(counts[examples[order]]), digest[order], lexicon), ranks(order)[numbers]

    def _refuse_misfits(self, column: Column) -> None:
        leaves.refuse_others(self.field, column, "a scalar", "an array")
        if lists := column.arrays:
            try:
                leaves.refuse_others(self.field, lists.items, "a scalar")
            except MisfitError as misfit:
                slot = int(lists.owners()[misfit.slot])
                raise MisfitError(slot, misfit.path, "holds a list with more than words in it") from None

    def table(self, rows: Texts, columns: Texts, context: Context) -> Table:
        assert self.field.lexicon is not None
        if mover := self.mover:
            pairs = len(rows.digests) * len(columns.digests)
            return context.kernels.from_cpu("word transport", pairs, lambda: mover.matrix(rows, columns))
        unit = rows.lexicon.tree.height / FULL_MASS
        return context.kernels.manhattan(rows.on_edges, columns.on_edges, unit)

    def traced(self, rows: Texts, columns: Texts, tape: Tape) -> Traced:
        """A tree is learned on its own, so no slope goes below this table."""
        entries = len(rows.digests) * len(columns.digests)
        return tape.keep(self.table(rows, columns, tape), entries, lambda *_: None)

    def nanoseconds(self, values: Texts) -> float:
        texts = len(values.digests)
        if self.mover:
            return self.mover.nanoseconds * texts * (values.masses.nnz + 20 * texts)
        return 0.03 * texts * (len(values.on_edges.edges) + 30 * texts)

    def peak_entries(self, side: int, largest_pairs: Mapping[Path, int]) -> int:
        return side**2 * (2 if self.mover else 1)
