"""What the distance asks of a device.

The inputs are flat NumPy arrays in small immutable holders; a device keeps whatever it derives from
one (another layout, a copy in its own memory) with `Holder.derived`. Tables stay on the device, in a
layout that only it knows. Each operation is a function of its inputs, entry by entry: no entry
depends on which other rows and columns the table has, not even in its last bit.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from treepairs.columns.column import offsets_of
from treepairs.columns.numbering import number_rows

Index = NDArray[np.int64]
Codes = NDArray[np.int32]
Matrix = NDArray[np.float32]
Keys = NDArray[np.uint64]  # a distance's float32 bits, then a 32-bit row: sorts by distance, then by row
Table = Any  # float32 distances, a row for each value of one side and a column for each of the other
Slopes = Any  # a table of the derivatives of some loss by the entries of another table
Heaps = Any  # for each row, the smallest keys so far; slicing gives some of the rows

NO_KEY = np.uint64(0x7F800000_FFFFFFFF)  # an infinite distance to no row
RUN = 64  # items summed in float32 before the sum moves to float64
FULL_MASS = 2**30  # what a text's masses add up to, at most and but for rounding

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Holder:
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def derived(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """make(self, *arguments), computed once."""
        key = (make, *arguments)
        if key not in self._derived:
            self._derived[key] = make(self, *arguments)
        return self._derived[key]


@dataclass(frozen=True, eq=False)
class Leaves(Holder):
    """The numbers and categories of some dicts, a row for each dict."""

    numbers: NDArray[np.float64]  # centred and scaled; NaN is missing
    codes: Codes  # 0 is missing

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def patterns(self) -> tuple[Codes, Index]:
        """The distinct rows of `codes`, and which of them each dict has."""
        examples, numbers = number_rows(self.codes)
        return self.codes[examples], numbers


class Terms(NamedTuple):
    """How the columns of `Leaves` add up. The missing values are m squared, and weight x m ^ norm."""

    number_weights: Matrix
    number_missing: Matrix
    category_weights: Matrix
    category_missing: Matrix
    norm: int

    def slopes_from(self, sums: NDArray[Any]) -> "Terms":
        """A loss's derivatives by these numbers, from a backward pass's sums.

        Those are [leaf, weight or missing], the numbers first; a number's second still lacks its weight.
        """
        numbers, categories = np.split(sums.T, [len(self.number_weights)], axis=1)
        return Terms(numbers[0], numbers[1] * self.number_weights, categories[0], categories[1], self.norm)


class Counts(NamedTuple):
    """Bag b has counts[i] of codes[i], for i from offsets[b] to offsets[b + 1], and nulls[b] null items."""

    offsets: Index
    owners: Index  # b, for each i
    codes: Codes
    counts: NDArray[Any]
    nulls: Index


@dataclass(frozen=True, eq=False)
class Bags(Holder):
    """Bag b is items[offsets[b]:offsets[b + 1]], in ascending order and never empty.

    Bags come in order of size. `null` is the item that stands for a missing value, and `digests`
    decide by content which of two bags goes first.
    """

    offsets: Index
    items: Codes
    null: int
    digests: Keys

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def at(self, bag: int) -> Codes:
        return self.items[self.offsets[bag] : self.offsets[bag + 1]]

    @cached_property
    def sizes(self) -> Index:
        return np.diff(self.offsets)

    @cached_property
    def counts(self) -> Counts:
        owners, known = np.repeat(np.arange(len(self)), self.sizes), self.items != self.null
        keys, counts = np.unique(owners[known] << 32 | self.items[known], return_counts=True)
        offsets = np.searchsorted(keys >> 32, np.arange(len(self) + 1))
        nulls = np.bincount(owners[~known], minlength=len(self))
        return Counts(offsets, keys >> 32, keys.astype(np.int32), counts.astype(np.float32), nulls)


def holders(bags: Bags, item_count: int) -> tuple[Index, Index, Matrix]:
    """The other way round: offsets by item, into the bags that hold it and its share of each."""
    owners = np.repeat(np.arange(len(bags)), bags.sizes)
    keys, counts = np.unique(bags.items.astype(np.int64) << 32 | owners, return_counts=True)
    held_by = keys & 0xFFFFFFFF
    offsets = np.searchsorted(keys >> 32, np.arange(item_count + 1))
    return offsets, held_by, (counts / bags.sizes[held_by]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Masses(Holder):
    """Text t has amounts[i] on edges[i], for i from offsets[t] to offsets[t + 1]. Its total fits in int32."""

    offsets: Index
    edges: Codes
    amounts: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def edge_count(self) -> int:
        return int(self.edges.max(initial=0)) + 1

    @cached_property
    def totals(self) -> NDArray[np.int32]:
        return np.diff(offsets_of(self.amounts.astype(np.int64))[self.offsets]).astype(np.int32)


class Backward(Protocol):
    """The operations of `Kernels`, from the slopes of their results to the slopes of their inputs.

    Where a minimum, a maximum or a matching is tied, one of the tied choices takes the whole slope.
    """

    def to_tensor(self, table: Table) -> Any: ...

    def from_tensor(self, tensor: Any) -> Slopes: ...

    def cut(self, slopes: Slopes, rows: range, columns: range) -> Slopes:
        """A copy of a part."""

    def add_transposed(self, slopes: Slopes, other: Slopes) -> None: ...

    def inner(self, slopes: Slopes, table: Table) -> float:
        """The sum of the entries' products, in float64."""

    def through_root(self, slopes: Slopes, roots: Table) -> None:
        """From the slopes of square roots to those of their squares, which are 0 at 0."""

    def leaf_slopes(
        self, slopes: Slopes, rows: Leaves, columns: Leaves, recode: Codes, terms: Terms
    ) -> Terms:
        """Of `leaf_sums`, without the root."""

    def child_slopes(
        self, slopes: Slopes, child: Table, rows: Index, columns: Index, weight: float, norm: int
    ) -> tuple[Slopes, float]:
        """Of `add_child`, without the root: by the child's entries, and by the weight."""

    def traced_nearest(
        self, items: Table, rows: Bags, columns: Bags, worst: bool
    ) -> tuple[Table, Callable[[Slopes], Slopes]]:
        """`nearest_items`, and its backward pass, which goes through the minima that were chosen."""

    def streamed_slopes(
        self,
        slopes: Slopes,
        items: tuple[Leaves, Leaves, Codes, Terms],
        rows: Bags,
        columns: Bags,
        worst: bool,
    ) -> Terms:
        """Of `nearest_leaves`."""

    def transport_slopes(
        self, slopes: Slopes, items: Table, rows: Bags, columns: Bags, partial: bool
    ) -> Slopes:
        """Of `cheapest_transport`. Pairs that have a slope are solved again."""


class Kernels(Protocol):
    """`recode[c]` is the column side's code for the row side's code c, or -1 if it has none."""

    OUT_OF_MEMORY: tuple[type[Exception], ...]

    def release(self) -> None:
        """Give up what the device has kept and can make again."""

    def from_cpu(self, what: str, pairs: int, compute: Callable[[], Matrix]) -> Table:
        """A table that only the CPU can compute."""

    def take_cpu_work(self) -> Counter[str]:
        """What this thread has left to the CPU since it last asked: pairs by `what`, and "microseconds"."""

    def group_items(self, sharing: float) -> int:
        """How many distinct items a table should have a side, when each is in `sharing` bags."""

    def empty(self, rows: int, columns: int) -> Table: ...

    def from_numpy(self, matrix: Matrix) -> Table: ...

    def to_numpy(self, table: Table) -> Matrix: ...

    def transposed(self, table: Table) -> Table: ...

    def paste(self, table: Table, part: Table, row: int, column: int) -> None: ...

    def is_finite(self, table: Table) -> bool: ...

    def leaf_sums(self, rows: Leaves, columns: Leaves, recode: Codes, terms: Terms, finish: bool) -> Table:
        """The sum of weight x d ^ norm over the leaves; with `finish`, its root."""

    def add_child(
        self, sums: Table, child: Table, rows: Index, columns: Index, weight: float, norm: int, finish: bool
    ) -> None:
        """sums[r, c] += weight x child[columns[c], rows[r]] ^ norm; with `finish`, then take the root."""

    def nearest_items(self, items: Table, rows: Bags, columns: Bags, worst: bool) -> Table:
        """Chamfer distances from a table of the items' distances; with `worst`, Hausdorff distances."""

    def prefers_streaming(
        self, row_items: Leaves, column_items: Leaves, rows: Bags, columns: Bags
    ) -> bool: ...

    def nearest_leaves(
        self, items: tuple[Leaves, Leaves, Codes, Terms], rows: Bags, columns: Bags, worst: bool
    ) -> Table:
        """`nearest_items` of `leaf_sums`, bit for bit, without the table in between."""

    def cheapest_transport(self, items: Table, rows: Bags, columns: Bags, partial: bool) -> Table:
        """Wasserstein distances from a table of the items' distances; with `partial`, matchings' sums."""

    def count_categories(
        self, rows: Bags, columns: Bags, recode: Codes, distance: str, missing: float
    ) -> Table:
        """Any bag distance between bags of category codes, by counting. `missing` is at least 0.5."""

    def jaccard(self, rows: Bags, columns: Bags, recode: Codes, missing: float) -> Table:
        """Jaccard distances between sets of codes. A set of just the null code is a missing value."""

    def manhattan(self, rows: Masses, columns: Masses, unit: float) -> Table:
        """`unit` x the L1 distances, of which none counts as more than 2 x FULL_MASS."""

    def scale_bags(
        self, table: Table, row_sizes: Index, column_sizes: Index, alpha: float, beta: float
    ) -> None:
        """table = alpha x table + beta x the difference in size."""

    def empty_heaps(self, count: int, knn: int) -> Heaps: ...

    def keys_in(self, heaps: Heaps) -> Keys: ...

    def keep_nearest(
        self, table: Table, heaps: Heaps, first: int, *, by_column: bool, skip_diagonal: bool
    ) -> None:
        """Offer each row's (or column's) entries, numbered from `first`, to its heap of smallest keys."""

    def within_radius(self, table: Table, radius: float) -> tuple[Index, Index, Matrix]:
        """The row, column and value of every entry that is at most `radius`."""
