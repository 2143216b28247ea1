"""The boosting loop: limits, sampling and early stopping."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import BOOSTERS, assert_same_trees, data_for, each, output, small, trees_of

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
    model = CLASSIFIER(loss, n_estimators=300, learning_rate=1.0, l2_regularization=0.0).fit(X, y)
    assert_array_equal(model.predict(X), y)


class Scripted(fk.losses.SquaredError):
    """The validation loss of the baseline, and then of each round."""

    def __init__(self, script):
        self.script = script

    def loss(self, y, raw):
        self.n_calls = getattr(self, "n_calls", 0) + 1
        return np.full(len(y), self.script[self.n_calls - 1], float)


def scripted(script, **parameters):
    model = small(REGRESSOR, loss=Scripted(script), early_stopping=True, n_iter_no_change=2)
    return model.set_params(**parameters).fit(*data_for(REGRESSOR))


def test_early_stopping_keeps_the_best_round():
    script = [9, 5, 4, 3, 4, 5, 6]
    stopped = scripted(script)
    assert_array_equal(-stopped.validation_score_, script[:6])
    assert stopped.n_estimators_ == 3
    assert_same_trees(stopped, scripted(script, n_estimators=3))


def test_tol_ignores_small_improvements():
    assert scripted([9, 5, 4.9, 4.8, 1], tol=0.5).n_estimators_ == 1


def test_no_round_may_be_best():
    model, (X, _) = scripted([1, 2, 3]), data_for(REGRESSOR, 2000)
    assert model.n_estimators_ == 0
    assert len(set(model.predict(X))) == 1
    assert model.apply(X).shape == (2000, 0)
    assert not model.feature_importances_.any()


@each(BOOSTERS)
@pytest.mark.parametrize(("fraction", "n_trained"), [(0.25, 450), (100, 500)])
def test_early_stopping_on_held_out_rows(kind, fraction, n_trained):
    X, y = data_for(kind, 600)
    model = small(kind, n_estimators=500, learning_rate=0.5, early_stopping=True)
    model.set_params(validation_fraction=fraction).fit(X, y)
    assert {tree.n_node_samples[0] for tree in trees_of(model)} == {n_trained}
    assert model.validation_score_.argmax() == model.n_estimators_ > 0
    assert len(model.validation_score_) == model.n_estimators_ + 11
    shorter = small(kind).set_params(**model.get_params() | {"n_estimators": model.n_estimators_})
    assert_array_equal(output(shorter.fit(X, y), X), output(model, X))


def test_validation_rows_teach_the_model_nothing():
    class Watching(fk.losses.SquaredError):
        def loss(self, y, raw):
            self.held_out = y.copy()
            return super().loss(y, raw)

    X, y = data_for(REGRESSOR, 500)
    weight = np.random.default_rng(0).uniform(1, 2, len(y))
    model = small(REGRESSOR, loss=Watching(), early_stopping=True).fit(X, y, weight)
    held = np.isin(y, model.loss_.held_out)
    assert held.sum() == 50
    assert_same_trees(model, small(REGRESSOR).fit(X, y, weight * ~held))
    loss = np.average((model.predict(X[held]) - y[held]) ** 2 / 2, weights=weight[held])
    assert_allclose(-model.validation_score_[-1], loss, rtol=1e-12)  # the order of a sum


def test_too_large_a_validation_set_is_refused():
    with pytest.raises(ValueError, match="validation_fraction"):
        small(REGRESSOR, early_stopping=True, validation_fraction=200).fit(*data_for(REGRESSOR))
