"""A sparse matrix gives the model of its dense form, without becoming it."""

import tracemalloc

import numpy as np
import pytest
from custom import Tsallis
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import ClassifierMixin
from support import (
    BOOSTERS,
    WITH_ADABOOST,
    assert_same_splits,
    assert_same_trees,
    each,
    exact,
    output,
    small,
)

import forestkit as fk


def awkward(n_rows, seed=0):
    """Columns from empty to full, one-hot ones among them, with signs, gaps and infinities."""
    rng = np.random.default_rng(seed)
    densities = np.r_[0, 1, 0.5, 0.2, np.full(26, 0.03), np.full(10, 0.003)]
    X = rng.normal(size=(n_rows, 40)).round(1) * (rng.random((n_rows, 40)) < densities)
    X[:, 5::4] = np.where(X[:, 5::4] > 1, np.nan, X[:, 5::4])
    X[X < -2.2] = -np.inf
    X = np.column_stack([X, np.eye(40)[rng.integers(40, size=n_rows)]])
    return X, np.nan_to_num(X, nan=2, neginf=-3) @ rng.normal(size=80) + rng.normal(size=n_rows)


def check_same_model(kind, n_rows, n_classes=2, weighted=False, **parameters):
    X, y = awkward(n_rows)
    y = y.argsort().argsort() * n_classes // n_rows if issubclass(kind, ClassifierMixin) else y
    weight = np.arange(n_rows) % 4 if weighted else None
    dense = small(kind, **parameters).fit(X, y, weight)
    model = small(kind, **parameters).fit(sparse.csr_array(X), y, weight)
    assert_same_splits(model, dense)
    assert_allclose(output(model, sparse.csc_array(X)), output(dense, X), atol=1e-12)
    assert_array_equal(model.apply(sparse.csr_array(X[:3])), dense.apply(X[:3]))


@each(WITH_ADABOOST)
@pytest.mark.parametrize(("n_rows", "n_classes", "weighted"), [(60, 2, True), (900, 4, False)])
def test_the_model_is_the_dense_one(kind, n_rows, n_classes, weighted):
    options = {"subsample": 0.8, "max_features": 0.5, "min_samples_leaf": 3}
    check_same_model(kind, n_rows, n_classes, weighted, **options if kind in BOOSTERS else {})


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (fk.DecisionTreeRegressor, {"criterion": "absolute_error", "max_depth": 6}),
        (fk.DecisionTreeRegressor, {"criterion": fk.criteria.FromLoss(), "max_depth": 6}),
        (fk.DecisionTreeRegressor, {"monotonic_cst": [1, -1] * 40, "min_samples_leaf": 2}),
        (fk.DecisionTreeClassifier, {"criterion": Tsallis(), "max_depth": 6}),
        (fk.RandomForestClassifier, {"oob_score": True, "n_estimators": 25, "max_depth": 3}),
        (fk.GradientBoostingRegressor, {"max_bins": None, "min_samples_leaf": 2}),
        (fk.GradientBoostingRegressor, {"max_bins": 7, "early_stopping": True}),
    ],
    ids=str,
)
def test_options(kind, parameters):
    check_same_model(kind, 500, **parameters)


def test_threads_and_heavy_rows_in_bundles_and_lists():
    X, y = awkward(20_000)
    y[::500] *= 1e4
    kind, matrix = fk.GradientBoostingRegressor, sparse.csr_array(X)
    models = [small(kind, n_estimators=2, n_jobs=n).fit(matrix, y) for n in (1, 3)]
    assert_same_trees(*models)
    assert_array_equal(models[1].predict(matrix), models[0].predict(X))
    tree = models[0].estimators_[0, 0].tree_
    left = X[:, tree.feature[0]] <= tree.threshold[0]
    sums = [((y - y.mean())[side].sum()) ** 2 / (side.sum() + 1) for side in (left, ~left)]
    assert_allclose(tree.gain[0], sum(sums), rtol=1e-3)


def untidy(format_, index_type):
    """[[0, 2], [-1, 0], [3, 0]], with stored zeros, reversed indices and a duplicate."""
    parts = {
        sparse.csr_matrix: ([2, 0, 0, -1, 1, 2], [1, 0, 1, 0, 0, 0], [0, 2, 4, 6]),
        sparse.csc_array: ([3, -1, 0, 0, 1, 1], [2, 1, 0, 1, 0, 0], [0, 3, 6]),
    }[format_]
    matrix = format_((np.array(parts[0], float), *parts[1:]), shape=(3, 2))
    matrix.indices = matrix.indices.astype(index_type)
    matrix.indptr = matrix.indptr.astype(index_type)
    return matrix


@each(WITH_ADABOOST)
@pytest.mark.parametrize("format_", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_untidy_matrices_are_read_and_left_as_they_are(kind, format_, index_type):
    X, before = untidy(format_, index_type), untidy(format_, index_type)
    dense = exact(kind).fit(np.array([[0, 2], [-1, 0], [3, 0]]), [0, 1, 2])
    assert_array_equal(output(exact(kind).fit(X, [0, 1, 2]), X), output(dense, before.toarray()))
    for name in ("data", "indices", "indptr"):
        assert_array_equal(getattr(X, name), getattr(before, name), strict=True)


@pytest.mark.parametrize("format_", ["coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32])
def test_formats_and_types(format_, dtype):
    X = np.eye(6, dtype=dtype)
    matrix = sparse.csr_array(X).asformat(format_)
    assert_array_equal(fk.DecisionTreeRegressor().fit(matrix, range(6)).predict(matrix), range(6))


@each(WITH_ADABOOST)
def test_a_matrix_of_zeros(kind):
    X = sparse.csr_array((30, 4))
    assert len(np.unique(output(small(kind).fit(X, np.arange(30) % 2), X), axis=0)) == 1


@each([fk.RandomForestClassifier, fk.GradientBoostingClassifier])
def test_memory_follows_the_entries(kind):
    X = sparse.random_array((4000, 100_000), density=1e-4, format="csr", rng=0)
    y = np.arange(4000) % 2
    tracemalloc.start()
    small(kind, n_estimators=2, max_depth=8, n_jobs=1).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1] / 10


def test_refusals():
    X = sparse.csr_array(np.eye(3))
    with pytest.raises(ValueError, match="sparse X cannot hold categorical"):
        fk.DecisionTreeRegressor(categorical_features=[0]).fit(X, [1, 2, 3])
    model = fk.DecisionTreeRegressor().fit(X, [1, 2, 3])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(X[:, :2])
    X.indices[0] = 99
    with pytest.raises(ValueError, match="indices"):
        model.predict(X)
