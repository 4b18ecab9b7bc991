"""Each library gives the same answer from a result's neighbours as from the full matrix."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.svm import SVC

from tests.support import planted
from treepairs import InputError, pairwise

FIELDS = {"signal": {"weight": 60}}
KNOWN, NEW = planted(150), planted(40, seed=1)
MATRIX, ACROSS = pairwise(KNOWN, fields=FIELDS), pairwise(NEW, KNOWN, FIELDS)


@pytest.fixture
def known(corpus_of):
    return corpus_of(KNOWN, fields=FIELDS)


def test_nearest_neighbours_classify(known, corpus_of, result_of):
    among, across = result_of(known, knn=7), result_of(corpus_of(NEW, "new"), against=known, knn=7)
    found, expected = (
        KNeighborsClassifier(7, weights="distance", metric="precomputed")
        .fit(own, among.labels)
        .predict_proba(new)
        for own, new in ((among.to_sparse(), across.to_sparse()), (MATRIX, ACROSS))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_support_vectors(known, corpus_of, result_of):
    among, across = result_of(known), result_of(corpus_of(NEW, "new"), against=known)
    found = SVC(kernel="precomputed").fit(among.to_kernel(5), among.labels)
    expected = SVC(kernel="precomputed").fit(np.exp(-MATRIX / 5), among.labels)
    np.testing.assert_allclose(
        found.decision_function(across.to_kernel(5)),
        expected.decision_function(np.exp(-ACROSS / 5)),
        atol=1e-4,
    )
    assert found.score(across.to_kernel(5), across.labels) > 0.7


def test_local_outlier_factor(known, result_of):
    found, expected = (
        LocalOutlierFactor(10, metric="precomputed").fit(each).negative_outlier_factor_
        for each in (result_of(known, knn=10).to_sparse(), MATRIX)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_dbscan(known, result_of):
    radius = float(np.quantile(MATRIX, 0.02))
    found, expected = (
        DBSCAN(radius, min_samples=3, metric="precomputed").fit_predict(each)
        for each in (result_of(known, radius=radius).to_sparse(), MATRIX)
    )
    assert expected.max() > 0
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("knn", [12, 119])
def test_hdbscan_with_equal_records_and_separate_components(corpus_of, result_of, knn):
    random = np.random.default_rng(0)
    records = [{"x": 30 * (row % 3) + random.normal(), "y": random.normal() / 40} for row in range(110)]
    records, fields = records + records[:10], {"*": {"kind": "number", "scale": 1}}
    graph = result_of(corpus_of(records, fields=fields), knn=knn).to_connected()
    # A sparse row does not hold the record itself, which a dense one counts among its samples.
    found = HDBSCAN(20, min_samples=4, metric="precomputed", copy=True).fit_predict(graph)
    matrix = pairwise(records, fields=fields).astype(np.float64)
    expected = HDBSCAN(20, min_samples=5, metric="precomputed", copy=True).fit_predict(matrix)
    assert expected.max() == 2
    assert adjusted_rand_score(found, expected) == 1


def test_linkage(known, result_of):
    expected = linkage(MATRIX[np.triu_indices(len(MATRIX), 1)], "average")
    np.testing.assert_array_equal(linkage(result_of(known).to_condensed(), "average"), expected)


@pytest.mark.filterwarnings("ignore")
def test_umap(known, result_of):
    from umap import UMAP

    options = {"n_neighbors": 11, "n_epochs": 0, "init": "random", "random_state": 0}
    found = UMAP(precomputed_knn=result_of(known, knn=10).to_knn(), **options).fit(np.zeros((len(KNOWN), 1)))
    expected = UMAP(metric="precomputed", **options).fit(MATRIX)
    np.testing.assert_allclose(found.graph_.toarray(), expected.graph_.toarray(), atol=1e-5)


def test_what_a_result_cannot_give_is_refused(known, corpus_of, result_of):
    with pytest.raises(InputError, match="no diagonal"):
        result_of(corpus_of(NEW, "new"), against=known).to_condensed()
    with pytest.raises(InputError, match="above 0"):
        result_of(known).to_kernel(0)
