"""Text through `ingest` and `pairs`."""

import numpy as np
import pytest

from tests.support import assert_holds, documents, interrupt, write_vectors
from treepairs import InputError, inspect, load, pairs, pairwise

RECORDS = [{"id": "empty", "text": "..."}, {"id": "absent", "text": None}, *documents(68)]


@pytest.mark.parametrize("output", [{}, {"knn": 3}, {"radius": 1.7}], ids=str)
def test_many_partitions_on_a_cluster_equal_one_list(corpus_of, tmp_path, small_pieces, client, output):
    summary = pairs(corpus_of(RECORDS), tmp_path / "result", client=client, tile=16, **output)
    assert summary["empty_texts"] == {"text": 1}
    assert_holds(load(tmp_path / "result"), pairwise(RECORDS), output)


def test_empty_texts_are_no_one_s_neighbours(corpus_of, result_of):
    neighbours, _ = result_of(corpus_of(RECORDS), knn=5).to_knn()
    assert neighbours[2:].min() >= 2


def test_queries_take_the_reference_s_words(corpus_of, result_of):
    queries = documents(9, seed=1)
    result = result_of(corpus_of(queries, "queries"), against=corpus_of(RECORDS))
    np.testing.assert_array_equal(result.to_numpy(), pairwise(queries, RECORDS))


@pytest.mark.parametrize("distance", ["quadtree", "flowtree", "wmd"])
def test_a_run_resumes_with_the_vectors_that_it_began_with(corpus_of, tmp_path, monkeypatch, distance):
    records, vectors = documents(40, length=4), tmp_path / "vectors.npz"
    fields = {"text": {"distance": distance, "vectors": write_vectors(vectors, records)}}
    corpus, expected = corpus_of(records, fields=fields), pairwise(records, fields=fields)
    assert inspect(corpus)["fields"][-1]["share"] == 1
    interrupt(monkeypatch, corpus, tmp_path / "result", after=1)
    vectors.unlink()
    assert 0 < pairs(corpus, tmp_path / "result")["pairs_computed"] < 40 * 39 / 2
    np.testing.assert_array_equal(load(tmp_path / "result").to_numpy(), expected)


def test_other_stop_words_are_another_result(corpus_of, tmp_path):
    pairs(corpus_of(RECORDS), tmp_path / "result")
    with pytest.raises(InputError, match='stop_words of field "text" was not set'):
        pairs(corpus_of(RECORDS, "stopped", fields={"text": {"stop_words": ["any1"]}}), tmp_path / "result")


def test_stw_without_a_model_is_tfidf(caplog):
    np.testing.assert_array_equal(pairwise(RECORDS, fields={"text": {"distance": "stw"}}), pairwise(RECORDS))
    assert "is TF-IDF without a model" in caplog.text


def test_only_the_commonest_words_are_kept(monkeypatch, caplog):
    monkeypatch.setattr("treepairs.model.fitting.MOST_WORDS", 1)
    assert pairwise([["a", "b"], ["a", "c"], ["d"]], fields={"$": {"kind": "text"}})[0].tolist() == [0, 0, 2]
    assert "has 4 words, and keeps the commonest 1" in caplog.text
