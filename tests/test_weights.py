"""What a weight means."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    BOOSTERS,
    CLASSIFIERS,
    ESTIMATORS,
    FORESTS,
    REGRESSORS,
    TREES,
    assert_same_splits,
    assert_same_trees,
    data_for,
    each,
    exact,
    output,
)

import forestkit as fk


def check_repeats(kind, X, y, **parameters):
    counts = np.random.default_rng(0).integers(4, size=len(X))
    weighted = exact(kind, **parameters).fit(X, y, counts)
    repeated = exact(kind, **parameters).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_splits(weighted, repeated)
    # A product and a repeated sum round differently.
    assert_allclose(output(weighted, X), output(repeated, X), rtol=1e-9, atol=1e-12)


@each(ESTIMATORS)
@pytest.mark.parametrize("n_rows", [40, 600])
def test_a_weight_of_two_is_a_repeated_row(kind, n_rows):
    X, y = data_for(kind, n_rows, missing=0.1)
    gentle = {"learning_rate": 0.1, "l2_regularization": 1.0} if kind in BOOSTERS else {}
    check_repeats(kind, X, y, **gentle)


@pytest.mark.parametrize("name", ["entropy", "poisson", "absolute_error", "newton"])
def test_a_weight_of_two_is_a_repeated_row_among_ties(name):
    kind = TREES[name != "entropy"]
    X, y = data_for(kind, 150, missing=0.1)
    check_repeats(kind, X.round(), np.abs(y).round(), criterion=name)


@each(ESTIMATORS)
def test_unit_weights_are_no_weights(kind):
    X, y = data_for(kind)
    assert_same_trees(exact(kind).fit(X, y), exact(kind).fit(X, y, np.ones(len(y))))


@each(REGRESSORS)
def test_a_row_without_weight_moves_no_threshold(kind):
    grid = np.linspace(0, 10, 41)[:, np.newaxis]
    weighted = exact(kind).fit([[0], [1], [10]], [0, 99, 1], [1, 0, 1])
    assert_array_equal(weighted.predict(grid), exact(kind).fit([[0], [10]], [0, 1]).predict(grid))


@pytest.mark.parametrize("criterion", ["newton", "absolute_error"])
def test_bins_follow_the_weights(criterion):
    x, counts = np.arange(12.0), [1] * 9 + [6] * 3
    X, grid = x[:, np.newaxis], np.linspace(-1, 12, 53)[:, np.newaxis]
    weighted, repeated = (
        exact(fk.GradientBoostingRegressor, max_bins=4, criterion=criterion, learning_rate=0.5)
        for _ in range(2)
    )
    weighted.fit(X, x**2, counts)
    repeated.fit(X.repeat(counts, axis=0), x.repeat(counts) ** 2)
    # A product and a repeated sum round differently.
    assert_allclose(weighted.predict(grid), repeated.predict(grid), rtol=1e-12)
    assert len(set(weighted.predict(grid))) <= 4


@each(TREES + FORESTS)
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_weights_does_not_matter(kind, scale):
    X, y = np.arange(4.0)[:, np.newaxis], [0, 0, 1, 1]
    assert_array_equal(exact(kind).fit(X, y, np.full(4, scale)).predict(X), y)


@each(TREES)
def test_light_rows_beside_a_very_heavy_one_are_still_fitted(kind):
    """The right side's weight is found by subtraction from a total that the heavy row fills."""
    X, y = np.arange(4.0)[:, np.newaxis], [0, 1, 0, 1]
    assert_array_equal(exact(kind).fit(X, y, [1e12, 1, 1, 1]).predict(X), y)


@each(CLASSIFIERS)
@pytest.mark.parametrize("rule", ["balanced", {0: 4.0, 1: 4 / 7}], ids=str)
def test_class_weight_multiplies_the_rows_weights(kind, rule):
    X, y = data_for(kind, 160, n_classes=8)
    y = (y > 0).astype(int)
    by_class = exact(kind, class_weight=rule, max_depth=2).fit(X, y)
    by_row = exact(kind, max_depth=2).fit(X, y, np.where(y, 4 / 7, 4.0))
    # The factors may differ in their last bit.
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-9)


@each(CLASSIFIERS)
def test_a_class_without_weight_is_never_predicted(kind):
    X, y = data_for(kind)
    model = exact(kind).fit(X, y, y != 1)
    assert model.predict_proba(X).shape == (len(X), 3)
    assert set(model.predict(X)) == {0, 2}


def smooth_problem():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    return X, X[:, 0] + np.sin(3 * X[:, 1]) + 5


def test_weights_that_sum_to_one_boost_as_unit_weights_do():
    X, y = smooth_problem()
    model = fk.GradientBoostingRegressor(n_estimators=20, early_stopping=False, random_state=0)
    expected = model.fit(X, y).predict(X)
    # A power of two scales every sum exactly.
    assert (model.fit(X, y, np.full(1000, 2.0**-10)).predict(X) == expected).all()
    assert model.l2_regularization_ == 2.0**-10


def test_vast_weights_leave_the_newton_gain_finite():
    X, y = smooth_problem()
    model = fk.GradientBoostingClassifier(n_estimators=30, learning_rate=0.3, early_stopping=False)
    assert model.fit(X, y > 5, np.full(1000, 1e16)).score(X, y > 5) > 0.99


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("fill", [9.97e36, -1.0])
def test_a_fill_value_in_weightless_rows_changes_nothing(criterion, fill):
    X, y = smooth_problem()
    y[:600] = fill
    tree = fk.DecisionTreeRegressor(criterion=criterion, max_depth=4, random_state=0)
    expected = tree.fit(X[600:], y[600:]).predict(X)
    assert_array_equal(tree.fit(X, y, np.arange(1000) >= 600).predict(X), expected)


def test_a_share_of_tiny_weights_warns_of_tiny_bootstraps():
    with pytest.warns(UserWarning, match="only 1 rows"):
        fk.RandomForestRegressor(2, max_samples=0.5).fit(*smooth_problem(), np.full(1000, 1e-3))
