"""The estimators as scikit-learn's tools see them."""

import copy
import pickle

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from custom import LinEx, Quantile, Tsallis
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator
from support import (
    BOOSTERS,
    CLASSIFIERS,
    ESTIMATORS,
    FORESTS,
    TREES,
    assert_same_trees,
    data_for,
    each,
    exact,
    output,
    run_python,
    small,
)

import forestkit as fk

# A bootstrap of weighted rows and one of repeated rows agree only in distribution.
EXPECTED_FAILURES = {
    kind: {f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")}
    for kind in (fk.RandomForestClassifier, fk.RandomForestRegressor)
}


@each(ESTIMATORS)
def test_check_estimator(kind):
    model = kind(n_estimators=5) if kind in FORESTS else kind()
    model.set_params(**{"learning_rate": 0.5} if kind in BOOSTERS else {})
    results = check_estimator(model, on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed.keys() == EXPECTED_FAILURES.get(kind, set()), failed


@each(list(EXPECTED_FAILURES))
def test_scikit_learn_has_the_same_expected_failures(kind):
    counterpart = getattr(sklearn.ensemble, kind.__name__)(n_estimators=5)
    checks = {check.func.__name__: check for _, check in estimator_checks_generator(counterpart)}
    for name in EXPECTED_FAILURES[kind]:
        with pytest.raises(AssertionError):
            checks[name](counterpart)


@each(TREES + FORESTS)
def test_parameters_and_defaults_are_scikit_learns(kind):
    module = sklearn.tree if kind in TREES else sklearn.ensemble
    ours, theirs = kind().get_params(), getattr(module, kind.__name__)().get_params()
    assert (theirs | {"categorical_features": None}).items() <= ours.items()


@each(ESTIMATORS)
def test_held_out_score_and_importances(kind):
    X, y = data_for(kind, 1200)
    model = (kind() if kind in TREES else kind(n_estimators=30)).set_params(random_state=0)
    assert model.fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.8
    assert list(model.feature_importances_.argsort()[-2:]) == [1, 0]
    assert model.feature_importances_.sum() == pytest.approx(1)  # but for rounding


@each(ESTIMATORS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_whole(kind, duplicate):
    X, y = data_for(kind, 700, missing=0.1)
    model = small(kind).fit(X, y, np.random.default_rng(0).random(len(y)))
    twin = duplicate(model)
    assert_same_trees(twin, model)
    assert_array_equal(output(twin, X), output(model, X))
    assert_array_equal(twin.apply(X), model.apply(X))
    assert_array_equal(twin.feature_importances_, model.feature_importances_)


def test_models_with_plugins_pickle():
    for kind, plugin in [
        (fk.RandomForestClassifier, {"criterion": Tsallis(q=3)}),
        (fk.GradientBoostingRegressor, {"loss": LinEx()}),
    ]:
        X, y = data_for(kind)
        model = small(kind, **plugin).fit(X, y)
        assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), output(model, X))


@each(FORESTS)
def test_a_pickled_forest_is_four_times_smaller_than_scikit_learns(kind):
    X, y = data_for(kind, 2000)
    ours = small(kind).fit(X, y)
    theirs = getattr(sklearn.ensemble, kind.__name__)(8, random_state=0).fit(X, y)
    assert 4 * len(pickle.dumps(ours)) <= len(pickle.dumps(theirs))


def test_a_long_chain_needs_no_recursion():
    X = np.arange(3000.0)[:, np.newaxis]
    model = fk.DecisionTreeClassifier().fit(X, np.arange(3000) % 2)
    assert model.get_depth() == 2999
    assert_same_trees(pickle.loads(pickle.dumps(copy.deepcopy(model))), model)
    assert_array_equal(model.predict(X), np.arange(3000) % 2)


@each(ESTIMATORS)
def test_grid_search_over_a_pipeline(kind):
    X, _ = data_for(kind, 400, 2)
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0.5)  # Stumps cannot learn this.
    depth = f"{kind.__name__.lower()}__max_depth"
    search = GridSearchCV(make_pipeline(StandardScaler(), small(kind)), {depth: [1, 4]}, cv=2)
    assert search.fit(X, y).best_params_ == {depth: 4}


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (small(fk.RandomForestClassifier, criterion=Tsallis()), {"criterion__q": [0.5, 2, 9]}),
        (small(fk.GradientBoostingRegressor, loss=Quantile()), {"loss__level": [0.1, 0.5, 0.8]}),
    ],
    ids=["criterion", "loss"],
)
def test_grid_search_over_a_plugins_parameter(model, grid):
    scoring = "neg_brier_score" if "criterion__q" in grid else "r2"
    X, y = data_for(type(model), n_classes=2)
    search = GridSearchCV(model, grid, cv=2, scoring=scoring).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 3


@each(ESTIMATORS)
def test_an_unfitted_estimator_says_so(kind):
    model = kind()
    for use in (model.predict, model.apply, lambda _: model.feature_importances_):
        with pytest.raises(NotFittedError):
            use(np.zeros((1, 1)))


@each(ESTIMATORS)
def test_a_failed_refit_leaves_the_earlier_model_whole(kind):
    X, y = data_for(kind)
    model = small(kind).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="monotonic_cst"):
        model.set_params(monotonic_cst=[1]).fit(X[:, :2], y + 10)
    assert model.n_features_in_ == X.shape[1]
    assert_array_equal(model.predict(X), before)


@each(TREES + FORESTS)
def test_several_outputs(kind):
    X, y = data_for(kind)
    Y = np.column_stack([y, 10 + (X[:, 2] > 0)])
    model = exact(kind).fit(X, Y)
    # Eight equal trees are added up and divided.
    assert_allclose(model.predict(X), Y, rtol=1e-14)
    if kind in CLASSIFIERS:
        assert [shares.shape for shares in model.predict_proba(X)] == [(200, 3), (200, 2)]


@each(CLASSIFIERS)
def test_a_class_of_one_row(kind):
    X, y = np.arange(61.0)[:, np.newaxis], [0] * 30 + [1] + [2] * 30
    model = small(kind, **{"early_stopping": True} if kind in BOOSTERS else {}).fit(X, y)
    assert_array_equal(model.predict_proba(X)[[0, -1]].argmax(axis=1), [0, 2])
    assert_allclose(model.predict_proba(X) @ np.ones(3), 1, rtol=1e-14)  # but for rounding


@each(CLASSIFIERS)
def test_a_single_class(kind):
    X = np.arange(5.0)[:, np.newaxis]
    model = small(kind).fit(X, ["only"] * 5)
    assert model.predict(X).tolist() == ["only"] * 5
    assert_array_equal(model.predict_proba(X), np.ones((5, 1)), strict=True)


@each(CLASSIFIERS)
@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [7, -3]], ids=str)
def test_labels_keep_their_type(kind, labels):
    X, y = np.array([[0], [1]] * 50), np.array(labels * 50)
    model = small(kind, **{"early_stopping": True} if kind in BOOSTERS else {}).fit(X, y)
    assert_array_equal(model.predict(X), y, strict=True)


def test_node_arrays_are_read_only():
    tree = fk.DecisionTreeRegressor().fit([[0], [1]], [0, 1]).tree_
    for array in (tree.threshold, tree.value, tree.children_left):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_subpackages_are_attributes():
    run_python("-c", "import forestkit as fk; fk.interop.to_onnx; assert not hasattr(fk, 'plots')")
