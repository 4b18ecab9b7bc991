"""Each method of learning, from the shuffled copy to a schema and an account of it."""

from dataclasses import fields
from typing import Any

from treepairs.learning.course import Course
from treepairs.learning.gaussian_process import GaussianProcess
from treepairs.learning.journal import Journal
from treepairs.learning.neighbourhoods import Neighbourhoods
from treepairs.learning.objective import Objective
from treepairs.learning.scoring import Score
from treepairs.learning.search import DRAWS, search
from treepairs.learning.training import shard_count, train
from treepairs.learning.triplets import Triplets
from treepairs.learning.validation import Validation
from treepairs.schema.fields import Field

_OBJECTIVES: dict[str, type[Objective]] = {"nca": Neighbourhoods, "triplet": Triplets, "gp": GaussianProcess}
_STEPS_WITHOUT_LABELS = 10  # nothing can say when to stop, and in the end one field takes all the weight

Outcome = dict[str, Any]


def learned(course: Course, journal: Journal) -> tuple[Field, Outcome]:
    return (_by_search if course.options.method == "random" else _by_gradient)(course, journal)


def _by_search(course: Course, journal: Journal) -> tuple[Field, Outcome]:
    schema, before, after = search(course, journal)
    outcome = _compared(before, after) | {"draws": course.options.draws or DRAWS}
    return schema if outcome["learned"] else course.copy.schema, outcome


def _by_gradient(course: Course, journal: Journal) -> tuple[Field, Outcome]:
    options, pool, schema = course.options, journal.pool, course.copy.schema
    kind = _OBJECTIVES[options.method]
    given = options.given()
    objective = kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})
    if options.steps or options.ignore_labels:
        descent, steps = pool.call(course.descent, schema, objective), options.steps or _STEPS_WITHOUT_LABELS
        outcome: Outcome = {"learned": True, "validation": None}
    else:
        verdict = Validation(course, objective, journal).verdict()
        descent, steps, outcome = verdict.descent, verdict.steps, _compared(verdict.before, verdict.after)
    if not outcome["learned"]:
        return schema, outcome
    shards = shard_count(course, descent)
    if shards > 1:
        course.start_for(steps * shards, descent, pool)
    outcome |= {"steps": steps, "shards": shards, "batch": descent.batch, **vars(descent.objective)}
    return train(course, descent, steps, journal), outcome


def _compared(before: Score, after: Score) -> Outcome:
    scores = {"accuracy_before": before.accuracy, "accuracy": after.accuracy}
    scores |= {"loss_before": before.loss, "loss": after.loss}
    return {"learned": after.beats(before), "validation": {"records": len(after.hits), **scores}}
