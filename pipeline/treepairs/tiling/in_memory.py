"""Distances between records that are already in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from treepairs.columns.column import Column
from treepairs.columns.roles import lift, role_paths
from treepairs.columns.shredding import shred
from treepairs.corpus.notes import absent_fields
from treepairs.corpus.overrides import FieldsArgument, read_overrides
from treepairs.errors import InputError
from treepairs.kernels.interface import Matrix
from treepairs.metric.distance import Block, Distance
from treepairs.model.lexicons import empty_in_column, for_column, warn_of_empty
from treepairs.model.store import Model
from treepairs.model.suitability import require_a_field, warn_of_new_fields, with_unlearned_texts
from treepairs.runtime.progress import log
from treepairs.runtime.storage import Url
from treepairs.schema.fields import Field, with_bag_distance
from treepairs.schema.inference import Inferred, infer
from treepairs.schema.summarising import summarise

_BLOCK = 2048


def pairwise(
    records: Iterable[Any],
    others: Iterable[Any] | None = None,
    fields: FieldsArgument = None,
    bag: str | None = None,
    model: Url | None = None,
) -> Matrix:
    """The float32 distances between all records, or from each to each of `others`. Starts no cluster.

    `fields` is a fields file or its content, and `bag` replaces every bag's distance. Whatever they leave
    open is inferred, from `others` if given. Top-level id, label and split fields stay out of the distance.
    A `model` from `learn` takes the place of `fields`.

    >>> pairwise([{"tags": ["a", "b"]}, {"tags": ["b", "a"]}, {"tags": ["a", "c"]}], bag="partial")
    array([[0., 0., 1.],
           [0., 0., 1.],
           [1., 1., 0.]], dtype=float32)
    """
    rows = column_of(records, "records")
    columns = rows if others is None else column_of(others, "others")
    schema = schema_for(columns, fields, bag, model, None if others is None else rows)
    if model is not None:
        require_a_field(schema, rows.keys(), model)
    distance = Distance(schema)
    row_blocks = _blocks(distance, rows, "records")
    warn_of_empty(empty_in_column(rows, schema))
    column_blocks = row_blocks if others is None else _blocks(distance, columns, "others")
    matrix = np.empty((rows.size, columns.size), np.float32)
    for top, row_block in row_blocks:
        for left, column_block in column_blocks:
            if others is not None or left.start >= top.start:
                matrix[top, left] = distance.kernels.to_numpy(distance.tile(row_block, column_block))
            else:
                matrix[top, left] = matrix[left, top].T
    return matrix


def schema_for(
    column: Column, fields: FieldsArgument, bag: str | None, model: Url | None, queries: Column | None = None
) -> Field:
    if model is not None and fields is not None:
        raise InputError("Give fields or a model, not both. To change a model, edit its fields.yaml.")
    inferred = infer(
        lambda as_dicts: summarise(column, None, as_dicts), read_overrides(fields), role_paths({})
    )
    for warning in absent_fields(inferred):
        log.warning("%s", warning)
    schema = inferred.schema if model is None else _schema_of(Model.open(model), inferred, column)
    schema = with_unlearned_texts(schema, model is not None)
    return for_column(with_bag_distance(schema, bag), column, queries)


def _schema_of(learned: Model, inferred: Inferred, column: Column) -> Field:
    require_a_field(learned.schema, column.keys(), learned.root)
    warn_of_new_fields(inferred, learned.schema, "model")
    for field in learned.schema.children:
        if field.path in role_paths({}).values() and field.kind != "ignore":
            log.warning('The model compares "%s", which stays out of the distance here.', field.path[0])
    return learned.schema


def column_of(records: Iterable[Any], name: str) -> Column:
    if (
        isinstance(records, str | bytes | Mapping)
        or hasattr(records, "columns")
        or not isinstance(records, Iterable)
    ):
        raise InputError(f"{name} must be a list of records, not a {type(records).__name__}.")
    column, faults = shred(lift(list(records), role_paths({}))[0])
    if faults:
        raise InputError(f"{name}[{min(faults)}]: {faults[min(faults)]}.")
    if not column.size:
        raise InputError(f"{name} is empty: there is nothing to compare.")
    return column


def _blocks(distance: Distance, column: Column, name: str) -> list[tuple[slice, Block]]:
    whole = distance.prepare(column, f"{name}[{{}}]".format)
    spans = [slice(start, min(start + _BLOCK, column.size)) for start in range(0, column.size, _BLOCK)]
    return [(span, whole.take(np.arange(span.start, span.stop))) for span in spans]
