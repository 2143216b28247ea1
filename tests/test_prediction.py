"""Every route of prediction, against a plain walk of `tree_`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import BOOSTERS, ESTIMATORS, data_for, each, output, small, trees_of

import forestkit as fk


def probes(model, X, n_rows, seed=0):
    """Rows made of thresholds, their neighbours, NaN, infinities and training values."""
    rng = np.random.default_rng(seed)
    columns = []
    for f, column in enumerate(X.T):
        at = np.concatenate([tree.threshold[tree.feature == f] for tree in trees_of(model)])
        with np.errstate(over="ignore", under="ignore"):
            near = [np.nextafter(at, side) for side in (-np.inf, np.inf)]
        special = [np.nan, np.nan, -np.inf, np.inf, -0.0] * (1 + len(at) // 20)
        columns.append(rng.choice(np.concatenate([at, *near, special, column[:20]]), n_rows))
    return np.column_stack(columns)


def check_predictions(model, X):
    trees = trees_of(model)
    leaves = np.column_stack([oracle.leaves_of(tree, X) for tree in trees])
    assert_array_equal(model.apply(X).reshape(len(X), -1), leaves)
    ensemble = model._ensemble
    assert_array_equal(ensemble.predict_by(X, sweeps=True), ensemble.predict_by(X, sweeps=False))
    thinned = np.where(np.random.default_rng(0).random(X.shape) < 0.3, X, 0)
    for rows in (thinned, 0 * thinned[:3].astype(bool)):
        assert_array_equal(model.apply(sparse.csr_array(rows)), model.apply(rows))
    values = np.array([tree.value[at, 0] for tree, at in zip(trees, leaves.T, strict=True)])
    if type(model) in BOOSTERS:
        scores = getattr(model, "decision_function", model.predict)(X).reshape(len(X), -1)
        sums = values.reshape(model.n_estimators_, -1, len(X)).sum(axis=0).T
        # What is left is the baseline. The sums differ in their order only.
        assert_allclose(scores - sums, np.tile(model._ensemble.baseline, (len(X), 1)), atol=1e-12)
    else:
        assert_allclose(output(model, X).reshape(len(X), -1), values.mean(axis=0), atol=1e-12)


@each(ESTIMATORS)
@pytest.mark.parametrize("max_leaf_nodes", [2, 31, 256, 257])
def test_batches_of_any_size(kind, max_leaf_nodes):
    """Walks fill 504 lanes, flocks have 64 rows, and a sweep has 256 rows and leaves a byte."""
    X, y = data_for(kind, 1500, 3, n_classes=3, missing=0.1)
    y = np.where(np.arange(len(y)) % 2, y, np.roll(y, 1))
    options = {"min_samples_leaf": 1, "n_estimators": 9} if kind in BOOSTERS else {}
    model = small(kind, max_leaf_nodes=max_leaf_nodes, **options).fit(X, y)
    assert max(tree.n_leaves for tree in trees_of(model)) == max_leaf_nodes
    rows = probes(model, X, 1300)
    check_predictions(model, rows)
    whole = model._ensemble.predict(rows)
    for n in (1, 2, 56, 57, 63, 64, 65, 128, 129, 255, 256, 257, 504, 505, 1025):
        for sweeps in (False, True):
            assert_array_equal(model._ensemble.predict_by(rows[-n:], sweeps), whole[-n:])
        assert_array_equal(model._scores(sparse.csr_array(rows[-n:])), whole[-n:])


@pytest.mark.parametrize("n_rows", [1, 47, 48, 300])
def test_more_trees_than_the_short_path_takes(n_rows):
    X, y = data_for(fk.GradientBoostingRegressor, missing=0.1)
    model = small(fk.GradientBoostingRegressor, n_estimators=1030, max_depth=1).fit(X, y)
    check_predictions(model, probes(model, X, n_rows))


@pytest.mark.parametrize("n_thresholds", [253, 254, 255])
def test_a_byte_of_thresholds(n_thresholds):
    X = np.arange(n_thresholds + 1.0)[:, np.newaxis]
    model = fk.DecisionTreeRegressor().fit(X, X[:, 0])
    check_predictions(model, probes(model, X, 5000))


def test_many_bytes_of_thresholds():
    X, y = data_for(fk.ExtraTreesRegressor, 1000, 2, missing=0.1)
    model = small(fk.ExtraTreesRegressor, max_leaf_nodes=200, n_estimators=11).fit(X, y)
    assert len({t for tree in trees_of(model) for t in tree.threshold[tree.feature == 0]}) > 600
    check_predictions(model, probes(model, X, 5000))


@pytest.mark.parametrize("growth", [3.0, 1 / 3.0], ids=["left", "right"])
@pytest.mark.parametrize("n_leaves", [256, 600])
def test_a_chain(growth, n_leaves):
    X = np.arange(float(n_leaves))[:, np.newaxis]
    model = fk.DecisionTreeRegressor().fit(X * np.log(growth), X[:, 0] % 2)
    assert model.get_n_leaves() == n_leaves
    check_predictions(model, probes(model, X, 2000))


@pytest.mark.parametrize("n_leaves", [50, 3100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_walk_that_meets_its_first_gap_late(n_leaves, dtype):
    X, y = data_for(fk.DecisionTreeRegressor, 3200, 3, missing=0.1)
    model = fk.DecisionTreeRegressor(max_leaf_nodes=n_leaves).fit(X, y)
    rows = np.vstack([np.nan_to_num(X[:1100]), X[:50], np.nan_to_num(X[:600])]).astype(dtype)
    assert_array_equal(model.apply(rows), oracle.leaves_of(model.tree_, rows.astype(float)))


def test_trees_without_splits_among_others():
    X, y = np.arange(8.0)[:, np.newaxis], np.arange(8) == 0
    model = small(fk.RandomForestRegressor, n_estimators=30).fit(X, y)
    assert {tree.n_leaves for tree in trees_of(model)} == {1, 2}
    check_predictions(model, probes(model, X, 300))
    check_predictions(model.fit(X, np.full(8, 0.25)), probes(model, X, 300))


LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int64": lambda X: np.nan_to_num(X).astype(np.int64),
    "big_endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1],
    "strided_float32": lambda X: X.astype(np.float32).repeat(2, axis=1)[:, ::2],
    "broadcast": lambda X: np.broadcast_to(X[0], X.shape),
    "unaligned": lambda X: np.frombuffer(b"0" + X.tobytes(), offset=1).reshape(X.shape),
    "list": lambda X: X.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@each([fk.RandomForestRegressor, fk.GradientBoostingClassifier])
def test_dtypes_and_strides(kind, layout):
    X, y = data_for(kind, 600, missing=0.1)
    model = small(kind).fit(X, y)
    for n_rows in (1, 45, 700):
        rows = LAYOUTS[layout](probes(model, X, n_rows).clip(-99, 99))
        plain = np.array(rows, np.float64, order="C")
        assert_array_equal(output(model, rows), output(model, plain))
        assert_array_equal(model.apply(rows), model.apply(plain))
        if model._ensemble.accepts(rows):
            for sweeps in (False, True):
                assert_array_equal(model._ensemble.predict_by(rows, sweeps), model._scores(plain))


def test_staged_sums_follow_shared_leaf_values():
    X, y = data_for(fk.RandomForestClassifier, n_classes=3)
    model = small(fk.RandomForestClassifier).fit(X, y)
    assert model[0].tree_.value_of_leaf is not None
    (total,) = model._staged_sums(X, len(model))
    assert_array_equal(total / len(model), model.predict_proba(X))


@each([fk.RandomForestRegressor, fk.GradientBoostingClassifier])
def test_threads_share_one_model(kind):
    X, y = data_for(kind, 40_000)
    serial, shared = (small(kind).fit(X[:500], y[:500]) for _ in range(2))
    batches = np.array_split(X, 16)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda rows: output(shared, rows), batches))
    assert_array_equal(np.concatenate(answers), output(serial, X))
