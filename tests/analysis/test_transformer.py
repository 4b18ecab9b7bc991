import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from tests.support import assert_close, documents, planted
from treepairs import HTDTransformer, InputError, pairwise

KNOWN, NEW = planted(120), planted(90, seed=1)


def labels_of(records):
    return [record["label"] for record in records]


def nearest(count=5, **options):
    return make_pipeline(HTDTransformer(**options), KNeighborsClassifier(count, metric="precomputed"))


def test_without_labels_it_is_pairwise_under_the_fitted_statistics():
    np.testing.assert_array_equal(HTDTransformer().fit(KNOWN).transform(NEW), pairwise(NEW, KNOWN))


def test_fit_learns_and_says_what():
    learned = nearest().fit(KNOWN, labels_of(KNOWN))
    plain = nearest(method=None).fit(KNOWN, labels_of(KNOWN))
    assert learned.score(NEW, labels_of(NEW)) > plain.score(NEW, labels_of(NEW)) + 0.05
    assert_close(learned[0].transform(NEW), pairwise(NEW, KNOWN, learned[0].fields_))


def test_a_graph_holds_the_nearest_of_the_matrix():
    graph, matrix = HTDTransformer(n_neighbors=4).fit(KNOWN).transform(NEW), pairwise(NEW, KNOWN)
    np.testing.assert_array_equal(graph.indices.reshape(-1, 5), np.argsort(matrix, kind="stable")[:, :5])
    np.testing.assert_array_equal(graph.data.reshape(-1, 5), np.sort(matrix)[:, :5])
    found, expected = (
        nearest(4, method=None, n_neighbors=count).fit(KNOWN, labels_of(KNOWN)).predict(NEW)
        for count in (4, None)
    )
    np.testing.assert_array_equal(found, expected)


def test_a_grid_search_finds_the_better_fields():
    better = {"signal": {"weight": 50}}
    grid = {
        "htdtransformer__fields": [{"signal": {"kind": "ignore"}}, better],
        "htdtransformer__scale": np.array([0.5, 2]),
        "htdtransformer__bag": ["chamfer", "partial"],
    }
    pipeline = make_pipeline(HTDTransformer(method=None), SVC(kernel="precomputed"))
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(KNOWN, labels_of(KNOWN))
    assert search.best_params_["htdtransformer__fields"] == better
    assert search.score(NEW, labels_of(NEW)) > 0.75


def test_a_data_frame_in_cross_validation():
    frame = pd.DataFrame(KNOWN)
    found = cross_val_score(nearest(method=None), frame, frame["label"], error_score="raise")
    np.testing.assert_array_equal(found, cross_val_score(nearest(method=None), KNOWN, labels_of(KNOWN)))


def test_graphs():
    graphs = [shape(size) for size in range(4, 12) for shape in (nx.cycle_graph, nx.star_graph)]
    found = HTDTransformer(preset="tmd", depth=2).fit(graphs[:10]).transform(graphs[10:])
    assert_close(found, pairwise(graphs, preset="tmd", depth=2)[10:, :10])


def test_a_learned_tree_of_words_survives_pickling():
    known, new = documents(90), documents(30, seed=1)
    fitted = HTDTransformer({"text": {"kind": "text"}}, steps=5).fit(known, labels_of(known))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(new), fitted.transform(new))
    assert clone(fitted).get_params() == fitted.get_params()


def test_a_label_may_be_missing_in_any_way():
    labels = [None if row % 4 == 0 else label for row, label in enumerate(labels_of(KNOWN))]
    spellings = labels, pd.Series(labels, dtype="string"), pd.Series(labels, dtype="category")
    first, *others = (HTDTransformer(steps=3).fit(KNOWN, each).fields_ for each in spellings)
    assert others == [first, first]


def test_it_must_be_fitted_first():
    with pytest.raises(NotFittedError):
        HTDTransformer().transform(NEW)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"n_neighbors": 3, "scale": 1}, None, "not both"),
        ({"n_neighbors": 0}, None, "at least 1"),
        ({"scale": -1}, None, "above 0"),
        ({"method": "triplets"}, None, "triplet"),
        ({}, [1, 2], "120 records, and 2 labels"),
    ],
)
def test_bad_arguments(options, labels, message):
    with pytest.raises(InputError, match=message):
        HTDTransformer(**options).fit(KNOWN, labels)
