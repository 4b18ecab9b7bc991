"""What a release has stored must open in every later one. The folders beside this file never change."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import assert_close, assert_same_result, nearest_in, neighbours_of
from treepairs import explain, inspect, learn, load, pairs, pairwise

VERSIONS = sorted(Path(__file__).parent.glob("version-*"))


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_a_stored_corpus_and_its_results_open(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "stored")
    records = json.loads((folder / "records.json").read_text())
    expected, matrix = pairwise(records, fields=folder / "corpus/fields.yaml"), load(folder / "matrix")
    assert matrix.ids.tolist() == [record["id"] for record in records]
    assert_close(matrix.to_numpy(), expected)
    assert neighbours_of(load(folder / "nearest")) == nearest_in(matrix.to_numpy(), knn=2)
    assert_close(pairwise(records, model=folder / "model"), load(folder / "learned").to_numpy())
    assert learn(folder / "corpus", folder / "model", steps=2)["generation"] == 1
    assert inspect(folder / "corpus")["records"] == len(records)
    assert pairs(folder / "corpus", folder / "matrix")["pairs_computed"] == 0
    pairs(folder / "corpus", folder / "again")
    assert_close(load(folder / "again").to_numpy(), expected)


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_a_stored_model_of_texts_opens(stored, tmp_path):
    folder = shutil.copytree(stored / "texts", tmp_path / "stored")
    records = json.loads((folder / "records.json").read_text())
    assert_close(pairwise(records, model=folder / "model"), load(folder / "learned").to_numpy())
    assert pairs(folder / "corpus", folder / "learned", model=folder / "model")["pairs_computed"] == 0


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_a_stored_result_catches_up_with_a_stored_append(stored, tmp_path):
    folder = shutil.copytree(stored / "appended", tmp_path / "stored")
    records = json.loads((folder / "records.json").read_text())
    assert len(load(folder / "nearest").ids) == 8
    assert 0 < pairs(folder / "corpus", folder / "nearest", knn=2)["pairs_computed"] < 45
    nearest = load(folder / "nearest")
    assert nearest.ids.tolist() == [record["id"] for record in records]
    assert neighbours_of(nearest) == nearest_in(
        pairwise(records, fields=folder / "corpus/fields.yaml"), knn=2
    )
    pairs(folder / "corpus", folder / "again", knn=2, within="city", distinct=True)
    assert_same_result(folder / "grouped", folder / "again")
    assert load(folder / "grouped").groups.equals(load(folder / "again").groups)


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_a_stored_graph_opens(stored, tmp_path):
    folder = shutil.copytree(stored / "graphs", tmp_path / "stored")
    pairs(folder / "corpus", folder / "again")
    expected = load(folder / "matrix").to_numpy()
    assert_close(load(folder / "again").to_numpy(), expected)
    assert_close(explain(folder / "matrix", "n0", "n1")["distance"], expected[0, 1])
