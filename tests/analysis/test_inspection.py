import pytest

from tests.support import orders
from treepairs import InputError, inspect, pairs, pairwise


def test_a_corpus(corpus_of):
    records = orders(60)
    fields = {field["path"]: field for field in inspect(corpus_of(records))["fields"]}
    sizes = [len(record["items"]) for record in records]
    assert fields["items"]["sizes"] == {"min": 0, "mean": sum(sizes) / 60, "max": 4}
    assert (fields["items[].sku"]["count"], fields["items[].sku"]["distinct"]) == (sum(sizes), 5)
    assert (fields["label"]["kind"], fields["label"]["share"]) == ("ignore", 0)
    assert 0 < fields["city"]["share"] < 1
    assert fields["city"]["share"] + fields["items"]["share"] == pytest.approx(1)


def test_odd_paths_are_explained(corpus_of):
    notes = {f["path"]: f["note"] for f in inspect(corpus_of([{"a": 1, "b": None}, {"a": "x"}]))["fields"]}
    assert (notes["a"], notes["b"]) == ("holds numbers and strings", "never has a value")


@pytest.mark.parametrize("output", [{}, {"knn": 3}])
def test_a_result_gives_real_pairs_in_order(corpus_of, tmp_path, output):
    pairs(corpus_of(records := orders(60)), tmp_path / "result", **output)
    quantiles, matrix = inspect(tmp_path / "result")["quantiles"], pairwise(records)
    distances = [matrix[int(each["id"][1:]), int(each["neighbor_id"][1:])] for each in quantiles]
    assert [each["distance"] for each in quantiles] == distances == sorted(distances)
    assert distances[0] < distances[-1]


def test_nothing_there(tmp_path):
    with pytest.raises(InputError, match="no corpus, model or result"):
        inspect(tmp_path / "absent")
