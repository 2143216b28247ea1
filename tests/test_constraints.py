"""Monotone and interaction constraints."""

import numpy as np
import pandas as pd
import pytest
from custom import MeanGap, Quantile
from support import (
    BOOSTERS,
    CLASSIFIERS,
    ESTIMATORS,
    assert_same_trees,
    data_for,
    each,
    output,
    small,
    trees_of,
)

import forestkit as fk


def check_monotone(kind, direction=1, **parameters):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 60, (600, 2))
    y = 150 + direction * X[:, 0] + 25 * np.sin(X).sum(axis=1) + 10 * rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.3] = np.nan
    model = small(kind, monotonic_cst=[direction, 0], **parameters)
    model.fit(X, y > np.median(y) if kind in CLASSIFIERS else y)
    first, second = np.meshgrid(np.linspace(-1, 61, 200), [*range(0, 61, 4), np.nan])
    grid = output(model, np.column_stack([first.ravel(), second.ravel()]))
    steps = direction * np.diff(grid.reshape(*first.shape, -1)[..., -1])
    assert steps.min() >= 0
    assert steps.max() > 0


@each(ESTIMATORS)
@pytest.mark.parametrize("direction", [1, -1])
def test_predictions_are_monotone(kind, direction):
    check_monotone(kind, direction)


@pytest.mark.parametrize("criterion", ["absolute_error", "poisson", "newton", MeanGap()], ids=str)
def test_any_criterion_is_monotone(criterion):
    check_monotone(fk.DecisionTreeRegressor, criterion=criterion)


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": Quantile(0.9)},
        {"loss": Quantile(0.5)},
        {"criterion": "absolute_error"},
        {"criterion": "squared_error"},
        {"max_bins": None},
        {"subsample": 0.5, "max_features": 1},
        {"l2_regularization": 50.0},
    ],
    ids=str,
)
def test_any_booster_is_monotone(parameters):
    check_monotone(fk.GradientBoostingRegressor, min_samples_leaf=2, **parameters)


def test_a_line_search_under_a_constraint_still_reaches_its_target():
    """Bounds from the gradients' means are on another scale than the line search's steps."""
    X = np.arange(200.0)[:, np.newaxis]
    y = 1000 * X[:, 0]
    free, constrained = (
        fk.GradientBoostingRegressor(
            Quantile(), n_estimators=100, early_stopping=False, monotonic_cst=constraint
        )
        .fit(X, y)
        .score(X, y)
        for constraint in (None, [1])
    )
    assert constrained > free - 0.01  # The target obeys the constraint, which should cost nothing.


@each([fk.RandomForestRegressor, fk.GradientBoostingRegressor])
def test_constraints_by_column_name(kind):
    X, y = data_for(kind, n_features=3)
    by_name = small(kind, monotonic_cst={"b": -1}).fit(pd.DataFrame(X, columns=list("abc")), y)
    assert_same_trees(by_name, small(kind, monotonic_cst=[0, -1, 0]).fit(X, y))


@each(CLASSIFIERS)
def test_constraints_need_two_classes(kind):
    with pytest.raises(ValueError, match=r"monotonic_cst.*two classes"):
        small(kind, monotonic_cst=[1, 0]).fit(*data_for(kind, n_features=2))


def branches(tree, node=0):
    """The features on each path from the root to a leaf."""
    if tree.children_left[node] < 0:
        return [frozenset()]
    below = branches(tree, tree.children_left[node]) + branches(tree, tree.children_right[node])
    return [features | {tree.feature[node]} for features in below]


@each(BOOSTERS)
@pytest.mark.parametrize("max_bins", [255, None])
@pytest.mark.parametrize(
    ("constraints", "groups"),
    [
        ("no_interactions", [{i} for i in range(5)]),
        ("pairwise", [{i, j} for i in range(5) for j in range(i)]),
        ([[0, 1], [1, 2]], [{0, 1}, {1, 2}, {3, 4}]),
    ],
    ids=["none", "pairwise", "groups"],
)
def test_branches_stay_within_a_group(kind, max_bins, constraints, groups):
    X = np.random.default_rng(0).normal(size=(600, 5))
    y = X.sum(axis=1) > 0
    model = small(kind, interaction_cst=constraints, max_bins=max_bins, n_estimators=25).fit(X, y)
    used = {features for tree in trees_of(model) for features in branches(tree)}
    assert all(any(features <= group for group in groups) for features in used)
    assert set().union(*used) == set(range(5))
    assert max(map(len, used)) == len(groups[0])
