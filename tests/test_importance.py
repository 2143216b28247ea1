"""Importances equal their definitions, and out-of-bag ones see through noise."""

import numpy as np
import pytest
from explained import BOOSTED, cascade, case, every_case
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import inspection
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score
from support import data_for

import forestkit as fk
from forestkit.inspection import (
    _shuffling,
    impurity_importance,
    partial_dependence,
    permutation_importance,
    shap_values,
)


@every_case
def test_the_mean_impurity_importance_is_the_models(name):
    model, X, _ = case(name)
    result = impurity_importance(model)
    assert_allclose(result.importances_mean, model.feature_importances_)
    assert len(result.feature_names) == len(result.importances_std) == X.shape[1]


def test_the_spread_is_that_of_the_trees():
    forest = case("forest")[0]
    by_tree = [member.feature_importances_ for member in forest.estimators_]
    assert_allclose(impurity_importance(forest).importances_std, np.std(by_tree, axis=0))


def mean_probability(model, X, y, sample_weight):
    of_own_class = model.predict_proba(X)[y[:, np.newaxis] == model.classes_]
    return np.average(of_own_class, weights=sample_weight)


@pytest.fixture(params=["following", "predicting"])
def each_route(request, monkeypatch):
    limit = 0 if request.param == "following" else np.inf
    monkeypatch.setattr(_shuffling, "_FEW_FEATURES", limit)
    monkeypatch.setattr(_shuffling, "_SMALL_TREE_LEAVES", limit)


@every_case
@pytest.mark.usefixtures("each_route")
def test_permutation_importance_equals_scikit_learns(name):
    model, X, y = case(name)
    options = {
        "n_repeats": 2,
        "random_state": 1,
        "sample_weight": np.arange(len(y)) % 3,
        "scoring": mean_probability if is_classifier(model) else None,
    }
    dense = X.toarray() if sparse.issparse(X) else X
    expected = inspection.permutation_importance(model, dense, y, **options).importances
    assert_allclose(permutation_importance(model, X, y, **options).importances, expected, atol=1e-9)


@pytest.mark.parametrize("name", ["forest", "pairs"])
@pytest.mark.usefixtures("each_route")
def test_passes_and_threads_change_nothing(name, monkeypatch):
    model, X, y = case(name)
    options = {"random_state": 0, "scoring": "neg_log_loss" if is_classifier(model) else None}
    whole = permutation_importance(model, X, y, n_jobs=1, **options)
    monkeypatch.setattr(_shuffling, "_VALUES_PER_PASS", 1)
    parts = permutation_importance(model, X, y, n_jobs=3, **options)
    assert_array_equal(parts.importances, whole.importances)


class Pessimist(fk.RandomForestClassifier):
    def score(self, X, y):
        return -super().score(X, y)


@pytest.mark.parametrize("kind", [fk.RandomForestClassifier, fk.RandomForestRegressor, Pessimist])
@pytest.mark.parametrize("n_repeats", [1, 9, 33])
def test_any_number_of_repeats_falls_by_the_models_own_score(kind, n_repeats, monkeypatch):
    monkeypatch.setattr(_shuffling, "_FEW_FEATURES", 0)
    X, y = data_for(kind, n_rows=150, missing=0.1)
    model, options = kind(2, random_state=0).fit(X[:, :2], y), {"n_repeats": n_repeats}
    found, expected = (
        function(model, X[:, :2], y, random_state=0, **options).importances
        for function in (permutation_importance, inspection.permutation_importance)
    )
    assert_allclose(found, expected, atol=1e-12)


def test_out_of_bag_rows_are_predicted_by_the_trees_that_lack_them():
    X, y = data_for(fk.RandomForestRegressor, n_rows=203, missing=0.1)
    forest = fk.RandomForestRegressor(5, random_state=0).fit(X, y)
    unseen = np.array([~np.isin(range(len(y)), rows) for rows in forest.estimators_samples_])
    scored = unseen.any(axis=0)

    def score(forest, X, y):
        sums = (unseen * [member.predict(X) for member in forest.estimators_]).sum(axis=0)
        return r2_score(y[scored], sums[scored] / unseen.sum(axis=0)[scored])

    options = {"n_repeats": 2, "random_state": 0}
    expected = inspection.permutation_importance(forest, X, y, scoring=score, **options)
    result = permutation_importance(forest, X, y, out_of_bag=True, n_jobs=2, **options)
    assert not scored.all()
    assert_allclose(result.importances, expected.importances, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1, "max_samples": 0.5},
        {"honest": True, "max_depth": 2},
        {"honest": True, "class_weight": "balanced_subsample"},
        {"max_bins": 8, "ccp_alpha": 0.01, "class_weight": "balanced"},
    ],
)
def test_out_of_bag_rows_must_come_in_their_order(options):
    X, y = data_for(fk.RandomForestClassifier, missing=0.1)
    forest = fk.RandomForestClassifier(5, random_state=0, **options).fit(X, y)
    assert permutation_importance(forest, X, y, out_of_bag=True).importances.any()
    with pytest.raises(ValueError, match="in their order"):
        permutation_importance(forest, X[::-1], y[::-1], out_of_bag=True)


def test_a_many_valued_noise_column_fools_impurity_but_not_out_of_bag_rows():
    rng = np.random.default_rng(0)
    signal, noise = rng.integers(2, size=2000), rng.random(2000)
    X, y = np.c_[signal, noise], signal ^ (rng.random(2000) < 0.25)
    forest = fk.RandomForestClassifier(30, min_samples_leaf=3, random_state=0).fit(X, y)
    by_impurity = impurity_importance(forest).importances_mean
    in_bag = permutation_importance(forest, X, y, random_state=0).importances_mean
    unseen = permutation_importance(forest, X, y, out_of_bag=True, random_state=0).importances_mean
    assert by_impurity[1] > by_impurity[0]
    assert in_bag[1] > 0.1
    assert unseen[0] > 0.15
    assert abs(unseen[1]) < 0.02


def test_bad_arguments_are_named():
    forest, X, y = case("forest")
    with pytest.raises(ValueError, match="the 400 rows of the fit"):
        permutation_importance(forest, X[:99], y[:99], out_of_bag=True)
    with pytest.raises(ValueError, match="bootstrap=True"):
        permutation_importance(*case("booster"), out_of_bag=True)
    with pytest.raises(ValueError, match="y has the shape"):
        permutation_importance(forest, X, y[1:])
    with pytest.raises(ValueError, match="the very X"):
        permutation_importance(forest, X, y, scoring=lambda model, X, y: model.score(X[:9], y[:9]))
    with pytest.raises(ValueError, match="n_repeats"):
        permutation_importance(forest, X, y, n_repeats=0)


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_cascade_has_importances(pos_label, scoring):
    model, X, y = cascade()
    model = clone(model).set_params(pos_label=pos_label).fit(X, y)
    assert_allclose(impurity_importance(model).importances_mean, model.feature_importances_)
    found, expected = (
        function(model, X, y, scoring=scoring, n_repeats=2, random_state=0).importances
        for function in (permutation_importance, inspection.permutation_importance)
    )
    assert found.max() > 0.02
    assert_allclose(found, expected, atol=1e-12)


def test_a_rankers_groups_reach_its_score():
    X, y = data_for(fk.RandomForestClassifier)
    group = np.arange(len(y)) // 10
    ranker = fk.GradientBoostingRanker(**BOOSTED).fit(X, y, group=group)
    expected = inspection.permutation_importance(
        ranker, X, y, scoring=lambda model, X, y: model.score(X, y, group=group), random_state=0
    )
    result = permutation_importance(ranker, X, y, group=group, random_state=0)
    assert_allclose(result.importances, expected.importances, atol=1e-12)


def test_an_offset_beside_the_rows_counts_as_one_among_them_does():
    within, X, y = case("offset")
    offset, rest = X["exposure"], X.drop(columns="exposure")
    beside = fk.GradientBoostingRegressor("poisson", **BOOSTED).fit(rest, y, offset=offset)
    assert_allclose(
        permutation_importance(beside, rest, y, offset=offset, random_state=0).importances,
        permutation_importance(within, X, y, random_state=0).importances[1:],
    )
    for method in "auto", "decision_function":
        assert_allclose(
            partial_dependence(beside, rest, "size", offset=offset, response_method=method).average,
            partial_dependence(within, X, "size", response_method=method).average,
        )
    explanation = shap_values(beside, rest, offset=offset)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, within.predict_raw(X))
    with pytest.raises(ValueError, match="needs offset"):
        shap_values(beside, rest)
