"""Bootstraps, out-of-bag scores and warm starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, r2_score
from support import (
    CLASSIFIERS,
    FORESTS,
    NODE_ARRAYS,
    assert_same_trees,
    data_for,
    each,
    output,
    small,
    trees_of,
)

import forestkit as fk

CLASSIFIER, REGRESSOR = FORESTS[:2]


@each(FORESTS)
def test_each_member_is_the_tree_of_its_bootstrap(kind):
    X, y = data_for(kind, missing=0.1)
    forest = small(kind, bootstrap=True).fit(X, y)
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        alone = type(member)(**member.get_params()).fit(X, y, np.bincount(rows, minlength=len(X)))
        assert_same_trees(member, alone, [*NODE_ARRAYS[:7], "value"])
        # The forest centres y on all rows and the tree on its own, which rounds differently.
        assert_allclose(member.tree_.gain, alone.tree_.gain, rtol=1e-9)
        assert_allclose(member.tree_.impurity, alone.tree_.impurity, rtol=1e-9)
    assert len({tuple(rows) for rows in forest.estimators_samples_}) == 8


@pytest.mark.parametrize(("max_samples", "size"), [(None, 200), (30, 30), (0.25, 50), (1e-9, 1)])
def test_max_samples(max_samples, size):
    forest = small(REGRESSOR, max_samples=max_samples).fit(*data_for(REGRESSOR))
    assert {tree.weighted_n_node_samples[0] for tree in trees_of(forest)} == {size}


def test_bootstraps_draw_in_proportion_to_weight():
    X, weight = np.arange(5.0)[:, np.newaxis], np.array([0, 1, 0, 3, 0])
    forest = small(REGRESSOR, max_samples=5000).fit(X, X[:, 0], weight)
    counts = np.bincount(np.concatenate(forest.estimators_samples_), minlength=5)
    assert_allclose(counts, 10_000 * weight, rtol=0.04)  # over four standard deviations


def test_balanced_subsample_balances_each_bootstrap():
    X, y = data_for(CLASSIFIER, n_classes=5)
    forest = small(CLASSIFIER, class_weight="balanced_subsample").fit(X, y > 0)
    assert_allclose([tree.value[0, 0] for tree in trees_of(forest)], 0.5)  # but for rounding


def test_random_thresholds_are_uniform_over_the_values():
    X = np.array([[0.0], [1], [2], [100]])
    forest = small(fk.ExtraTreesRegressor, n_estimators=400, max_depth=1).fit(X, X[:, 0])
    thresholds = np.sort([tree.threshold[0] for tree in trees_of(forest)])
    assert_allclose(thresholds, np.linspace(0, 100, 400), atol=10)  # Kolmogorov's bound at 0.1%


def test_features_are_drawn_evenly():
    X, y = data_for(REGRESSOR, 20)
    forest = small(REGRESSOR, n_estimators=500, max_depth=1, max_features=1).fit(X, y)
    counts = np.bincount([tree.feature[0] for tree in trees_of(forest)], minlength=5)
    assert_allclose(counts, 100, atol=36)  # four standard deviations


@each(FORESTS)
def test_out_of_bag(kind):
    X, y = data_for(kind)
    forest = small(kind, n_estimators=30, bootstrap=True, oob_score=True).fit(X, y)
    unseen = np.array([~np.isin(range(len(X)), rows) for rows in forest.estimators_samples_])
    votes = np.array([output(member, X).reshape(len(X), -1) for member in forest.estimators_])
    expected = np.einsum("tn,tnk->nk", unseen / unseen.sum(axis=0), votes)
    # Means of the same numbers, in another order.
    if kind in CLASSIFIERS:
        assert_allclose(forest.oob_decision_function_, expected, atol=1e-12)
        assert forest.oob_score_ == accuracy_score(y, forest.oob_decision_function_.argmax(axis=1))
    else:
        assert_allclose(forest.oob_prediction_, expected[:, 0], atol=1e-12)
        assert forest.oob_score_ == r2_score(y, forest.oob_prediction_)
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_rows_in_every_bag_get_nan_and_are_not_scored():
    X, y = np.arange(20.0)[:, np.newaxis], 100 + np.arange(20)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        forest = small(REGRESSOR, n_estimators=2, oob_score=True).fit(X, y)
    in_both = np.isin(range(20), np.intersect1d(*forest.estimators_samples_))
    assert_array_equal(np.isnan(forest.oob_prediction_), in_both)
    assert forest.oob_score_ == r2_score(y[~in_both], forest.oob_prediction_[~in_both])


def test_a_custom_metric_sees_the_labels():
    X, y = data_for(CLASSIFIER)
    forest = small(CLASSIFIER, n_estimators=30, oob_score=lambda a, b: len({*a, *b} & {*"xyz"}))
    assert forest.fit(X, np.array(list("xyz"))[y]).oob_score_ == 3


@pytest.mark.parametrize("parameters", [{"oob_score": True}, {"max_samples": 0.5}], ids=str)
def test_bag_parameters_need_a_bootstrap(parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))}.*bootstrap"):
        small(REGRESSOR, bootstrap=False, **parameters).fit(*data_for(REGRESSOR))


@each(FORESTS)
@pytest.mark.parametrize("seed", [int, np.random.RandomState])
def test_a_warm_start_equals_one_fit(kind, seed):
    X, y = data_for(kind)
    warm = small(kind, n_estimators=10, bootstrap=True, warm_start=True, random_state=seed(3))
    warm.fit(X, y).set_params(n_estimators=25, oob_score=True).fit(X, y)
    cold = small(kind, n_estimators=25, bootstrap=True, oob_score=True, random_state=seed(3))
    assert_same_trees(warm, cold.fit(X, y))
    assert_array_equal(output(warm, X), output(cold, X))
    assert warm.oob_score_ == cold.oob_score_


def test_a_warm_start_refuses_what_does_not_match():
    X, y = data_for(CLASSIFIER)
    forest = small(CLASSIFIER, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="n_estimators"):
        forest.fit(X, y)
    with pytest.raises(ValueError, match="n_estimators"):
        forest.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="classes_"):
        forest.set_params(n_estimators=12).fit(X, y + 1)
    with pytest.raises(ValueError, match="n_features_in_"):
        forest.fit(X[:, :2], y)
    assert len(forest.estimators_) == 8


def test_a_warm_start_takes_the_same_classes_in_another_dtype():
    X, y = data_for(CLASSIFIER)
    forest = small(CLASSIFIER, warm_start=True).fit(X, y)
    assert len(forest.set_params(n_estimators=12).fit(X, y.astype(np.int32)).estimators_) == 12


def test_editing_the_members_changes_the_predictions():
    X, y = data_for(REGRESSOR)
    forest = small(REGRESSOR).fit(X, y)
    del forest.estimators_[3:]
    assert_array_equal(forest.predict(X), small(REGRESSOR, n_estimators=3).fit(X, y).predict(X))


@pytest.mark.parametrize(("edit", "message"), [("foreign", "classes_"), ("empty", "empty")])
def test_trees_that_do_not_belong_are_refused(edit, message):
    X, y = np.arange(8.0)[:, None], np.arange(8) % 2
    forest, other = (fk.RandomForestClassifier(2).fit(X, y + shift) for shift in (0, 5))
    forest.estimators_ = forest.estimators_ + other.estimators_ if edit == "foreign" else []
    with pytest.raises(ValueError, match=message):
        forest.predict(X)
