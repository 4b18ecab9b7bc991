"""What a release has stored must open in every later one. The folders beside this file never change."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import assert_close, nearest_in, neighbours_of
from treepairs import inspect, learn, load, pairs, pairwise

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
