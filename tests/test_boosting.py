"""The boosting loop: limits, sampling and shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import BOOSTERS, data_for, each, small, trees_of

import forestkit as fk

CLASSIFIER, REGRESSOR = BOOSTERS


@each(BOOSTERS)
@pytest.mark.parametrize("max_bins", [255, None])
def test_trees_reach_their_limits_and_no_further(kind, max_bins):
    X, y = data_for(kind, 1000)

    def trees(**limits):
        return trees_of(small(kind, max_bins=max_bins, l2_regularization=0.0, **limits).fit(X, y))

    assert max(tree.n_leaves for tree in trees(max_leaf_nodes=7)) == 7
    assert max(tree.max_depth for tree in trees(max_depth=3)) == 3
    assert min(tree.n_node_samples.min() for tree in trees(min_samples_leaf=33)) == 33


def test_growth_is_best_first():
    X, y = data_for(REGRESSOR, 200, 3)
    X, limits = X.round(1), {"max_leaf_nodes": 9, "min_samples_leaf": 5}
    booster = small(REGRESSOR, n_estimators=1, learning_rate=1.0, l2_regularization=0.0, **limits)
    tree = small(fk.DecisionTreeRegressor, **limits)
    # The booster takes the mean away and adds it again.
    assert_allclose(booster.fit(X, y).predict(X), tree.fit(X, y).predict(X), atol=1e-12)


def test_max_bins_bounds_the_thresholds():
    model = small(REGRESSOR, max_bins=6).fit(*data_for(REGRESSOR, 1000))
    assert len({t for tree in trees_of(model) for t in tree.threshold[tree.feature == 0]}) == 5


def test_each_round_draws_its_own_sample():
    model = small(REGRESSOR, subsample=0.25).fit(*data_for(REGRESSOR, 4000))
    sizes = [tree.n_node_samples[0] for tree in trees_of(model)]
    assert_allclose(sizes, 1000, atol=110)  # four standard deviations
    assert len(set(sizes)) > 1


def test_a_sample_is_never_empty():
    model = small(REGRESSOR, subsample=1e-9).fit(*data_for(REGRESSOR, 30))
    assert {tree.n_node_samples[0] for tree in trees_of(model)} == {1}


@pytest.mark.parametrize(("n_classes", "per_round"), [(2, 1), (4, 4)])
def test_shapes(n_classes, per_round):
    X, y = data_for(CLASSIFIER, n_classes=n_classes)
    model = small(CLASSIFIER).fit(X, y)
    assert model.estimators_.shape == (8, per_round)
    assert model.apply(X).shape == (200, 8, per_round)
    assert model.decision_function(X).shape == ((200,) if n_classes == 2 else (200, 4))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 3), ("exponential", 2)]
)
def test_separable_classes_do_not_diverge_without_a_penalty(loss, n_classes):
    X = np.arange(300.0)[:, np.newaxis] // 50
    y = X[:, 0] % n_classes
    model = small(
        CLASSIFIER, loss=loss, n_estimators=300, learning_rate=1.0, l2_regularization=0
    ).fit(X, y)
    assert_array_equal(model.predict(X), y)
