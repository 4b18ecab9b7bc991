"""Helpers that several test files share."""

import json
from pathlib import Path

import numpy as np
import pytest

from treepairs.columns.shredding import shred
from treepairs.schema.fieldsfile import Overrides
from treepairs.schema.inference import infer
from treepairs.schema.summarising import summarise

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the public data beside the checkout")


def conformance_cases():
    cases = json.loads((SHARED / "conformance/cases.json").read_text()) if SHARED.exists() else []
    return [pytest.param(case, id=case["name"]) for case in cases]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def column_of(records):
    column, faults = shred(records)
    assert not faults
    return column


def schema_of(records, fields=None):
    column = column_of(records)
    return infer(lambda as_dicts: summarise(column, None, as_dicts), Overrides(fields or {}), {}).schema


def reference_matrix(records, fields=None):
    from treepairs.metric import reference

    schema, matrix = schema_of(records, fields), np.zeros((len(records), len(records)))
    for row, column in zip(*np.triu_indices(len(records), 1), strict=True):
        matrix[row, column] = reference.distance(schema, records[row], records[column])
    return matrix + matrix.T


def tile(distance, records, others=None):
    rows = distance.prepare(column_of(records))
    columns = rows if others is None else distance.prepare(column_of(others))
    return distance.kernels.to_numpy(distance.tile(rows, columns))


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def orders(count, seed=0):
    """Small nested records with many ties."""
    random = np.random.default_rng(seed)

    def item():
        return {"sku": "abcde"[random.integers(5)], "amount": int(random.integers(1, 4))}

    return [
        {
            "id": f"o{row}",
            "label": row % 3,
            "city": "xyz"[random.integers(3)],
            "items": [item() for _ in range(random.integers(5))],
        }
        for row in range(count)
    ]


def nearest_in(matrix, knn=None, radius=None, within_one_corpus=True):
    """Rows of (row, neighbour, rank, distance), as a result should hold them."""
    found = []
    for row, distances in enumerate(matrix):
        order = [c for c in np.argsort(distances, kind="stable") if c != row or not within_one_corpus]
        kept = order[:knn] if knn else [c for c in order if distances[c] <= np.float32(radius)]
        found += [(row, column, rank, distances[column]) for rank, column in enumerate(kept, 1)]
    return found


def neighbours_of(result):
    rows, columns = ({name: at for at, name in enumerate(ids)} for ids in (result.ids, result.column_ids))
    return [
        (rows[each["id"]], columns[each["neighbor_id"]], each["rank"], each["distance"])
        for each in result.to_table().to_pylist()
    ]
