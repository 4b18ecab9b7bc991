"""How well a distance finds neighbours of the right class, for records that did not train it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from treepairs.columns.column import Index
from treepairs.columns.scalars import Floats
from treepairs.kernels.interface import Matrix
from treepairs.learning.descent import TABLE_SIDE, one_thread
from treepairs.learning.neighbourhoods import standardised, surprise
from treepairs.learning.shuffled import Batch
from treepairs.metric.distance import Distance
from treepairs.schema.fields import Field

FOLDS = 4
NEIGHBOURS = (1, 3, 5, 9, 15)
_SHARPNESSES = 2.0 ** np.arange(-1, 5.5, 0.5)
_ENOUGH = 8  # records, to tell two distances apart


@dataclass(frozen=True, eq=False)
class Score:
    """For each held-out record: its neighbourhood loss, and how often its nearest vote for its class."""

    losses: Floats
    hits: Floats

    @classmethod
    def joined(cls, folds: list[list[list[float]]]) -> Self:
        return cls(*np.concatenate(folds, axis=1))

    @property
    def loss(self) -> float:
        return float(self.losses.mean()) if len(self.losses) else 0.0

    @property
    def accuracy(self) -> float | None:
        return float(self.hits.mean()) if len(self.hits) else None

    def beats(self, other: "Score") -> bool:
        """By more than a standard error in loss, and with no fewer right."""
        gains = other.losses - self.losses
        if len(gains) < _ENOUGH or self.hits.sum() < other.hits.sum():
            return False
        return bool(gains.mean() > max(gains.std(ddof=1) / np.sqrt(len(gains)), 1e-4))


def parted(sample: Batch, fold: int) -> tuple[Batch, Batch]:
    """Held out, and the rest. Neighbours in the shuffled order share a class, so each fold gets its part."""
    held = sample.places % FOLDS == fold
    return sample.where(held), sample.where(~held)


def score(schema: Field, held: Batch, rest: Batch, device: str) -> list[list[float]]:
    """The two lists of a `Score`. A record whose class is not among the rest has no right answer."""
    distance, known = Distance(schema, device, TABLE_SIDE), np.isin(held.classes, rest.classes)
    if not known.any():
        return [[], []]
    matrix = distance.kernels.to_numpy(distance.tile(held.block, rest.block))[known]
    # The shuffled order breaks ties: the rows' own is often that of the labels.
    order, classes = np.argsort(rest.places), held.classes[known]
    matrix, others = matrix[:, order], rest.classes[order]
    with one_thread():
        scores, same = (
            standardised(torch.tensor(matrix).double()).float(),
            torch.tensor(classes[:, None] == others),
        )
        losses = min(
            (surprise(scores, same, each) for each in _SHARPNESSES), key=lambda each: each.sum().item()
        )
    return [losses.tolist(), _hits(matrix, classes, others).tolist()]


def _hits(matrix: Matrix, classes: Index, others: Index) -> Floats:
    """A tied vote goes to the class with the nearest record."""
    nearest, hits = others[np.argsort(matrix, axis=1, kind="stable")[:, : max(NEIGHBOURS)]], []
    for k in NEIGHBOURS:
        votes = (nearest[:, :k, None] == nearest[:, None, :k]).sum(axis=2)
        hits.append(nearest[np.arange(len(classes)), votes.argmax(axis=1)] == classes)
    return np.mean(hits, axis=0)
