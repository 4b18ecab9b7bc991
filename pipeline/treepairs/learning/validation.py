"""Cross-validation, on a sample of the training records: which bag distances, penalty and number of steps."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treepairs.columns.paths import Path
from treepairs.learning.course import Course
from treepairs.learning.descent import Descent
from treepairs.learning.journal import Journal
from treepairs.learning.objective import Objective
from treepairs.learning.scoring import FOLDS, Score, parted, score
from treepairs.runtime.progress import progress
from treepairs.schema.fields import BAG_DISTANCES, Bag, Category
from treepairs.schema.settings import with_settings

_MOST_ROWS, _SAMPLE_SECONDS = 1024, 0.25
_SLOWEST_SECONDS = 2.5  # of a tile of the sample, for a bag distance that is worth trying
_BAG_STEPS = (15,)
_STEPS = (5, 10, 20, 40, 80)


class Trial(NamedTuple):
    descent: Descent
    steps: tuple[int, ...]  # after which it is scored; 0 alone scores its start


@dataclass(frozen=True)
class Verdict:
    descent: Descent
    steps: int
    before: Score
    after: Score


class Validation:
    def __init__(self, course: Course, objective: Objective, journal: Journal) -> None:
        self.course, self.objective, self.journal, self.schema = (
            course,
            objective,
            journal,
            course.copy.schema,
        )
        self.rows = journal.pool.call(course.rows_within, self.schema, _SAMPLE_SECONDS, _MOST_ROWS)

    def verdict(self) -> Verdict:
        course, pool = self.course, self.journal.pool
        plain = pool.call(course.descent, self.schema, self.objective)
        rivals = pool.call(_rivals, course, self.objective, self.rows)
        fits = FOLDS * (len(rivals) * _BAG_STEPS[-1] + 3 * _STEPS[-2])
        pool.size_for(fits * (3 * pool.call(course.seconds, self.schema, plain.batch) + 0.002) / 2)
        pool.start()
        chosen = self._best_bags(plain, rivals) if rivals else plain
        variants = self.objective.variants() if course.options.penalty is None else []
        trials = [Trial(replace(chosen, objective=each), _STEPS) for each in (self.objective, *variants)]
        (before,), *curves = self._run("penalty", [Trial(replace(plain, start=self.schema), (0,)), *trials])
        best, at = np.unravel_index(
            np.argmin([[each.loss for each in curve] for curve in curves]), (len(trials), len(_STEPS))
        )
        return Verdict(trials[best].descent, _STEPS[at], before, curves[best][at])

    def _best_bags(self, plain: Descent, rivals: dict[tuple[tuple[Path, ...], str], Descent]) -> Descent:
        """Others cost more than Chamfer, or see less, so one is taken only if it is clearly better."""
        trials = [Trial(descent, _BAG_STEPS) for descent in (plain, *rivals.values())]
        (own,), *others = self._run("bag distance", trials)
        ranked = sorted(zip(rivals, others, strict=True), key=lambda each: -each[1][0].loss)
        better = {
            (path, "distance"): name for (paths, name), (its,) in ranked if its.beats(own) for path in paths
        }
        return self.journal.pool.call(self.course.descent, with_settings(self.schema, better), self.objective)

    def _run(self, what: str, trials: list[Trial]) -> list[list[Score]]:
        """For each trial, its score after each of its numbers of steps."""
        tasks = {f"{what} {n} fold {f}": (trial, f) for n, trial in enumerate(trials) for f in range(FOLDS)}
        with progress(f"choosing the {what}", len(tasks), "{:.3g} fits".format) as advance:
            curves = self.journal.each(_fit, tasks, advance, self.course, self.rows)
        by_trial = (curves[first : first + FOLDS] for first in range(0, len(curves), FOLDS))
        return [[Score.joined(list(folds)) for folds in zip(*own, strict=True)] for own in by_trial]


def _rivals(course: Course, objective: Objective, rows: int) -> dict[tuple[tuple[Path, ...], str], Descent]:
    """Bags of categories change their distance together, as do all the others. One that was set stays."""
    schema, rivals = course.copy.schema, {}
    bags = [field for field in schema.walk() if isinstance(field, Bag) and field.distance == Bag.distance]
    for of_categories in () if course.options.bag else (True, False):
        paths = tuple(bag.path for bag in bags if isinstance(bag.item, Category) == of_categories)
        for name in BAG_DISTANCES[1:] if paths else ():
            changed = with_settings(schema, {(path, "distance"): name for path in paths})
            if course.seconds(changed, rows) <= _SLOWEST_SECONDS:
                rivals[paths, name] = course.descent(changed, objective)
    return rivals


def _fit(task: tuple[Trial, int], course: Course, rows: int) -> list[list[list[float]]]:
    """Stops once the held-out loss does not fall, and repeats its last score from there on."""
    (descent, marks), fold = task
    sample = course.chunk(0).first(rows)
    if len(sample) < FOLDS:
        return [[[], []]] * len(marks)
    held, rest = parted(sample, fold)
    if marks == (0,):
        return [score(descent.start, held, rest, course.device)]
    descent, curve = replace(descent, rows=len(rest)), []
    for step, vector in enumerate(descent.steps(lambda at, step: descent.shard(rest, at, step, fold)), 1):
        if step in marks:
            curve.append(score(descent.module(vector).schema(), held, rest, course.device))
            if step == marks[-1] or (len(curve) > 1 and sum(curve[-1][0]) >= 0.995 * sum(curve[-2][0])):
                break
    return curve + curve[-1:] * (len(marks) - len(curve))
