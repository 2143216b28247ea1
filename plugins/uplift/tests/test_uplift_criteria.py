import enum
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from forestkit_uplift import ChiSquared, Euclidean, KullbackLeibler
from scipy.stats import entropy
from sklearn.model_selection import cross_validate

from forestkit import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    criteria,
)
from forestkit.testing import check_criterion

# Between two distributions over the outcomes.
DIVERGENCES = {
    KullbackLeibler: entropy,
    Euclidean: lambda p, q: ((p - q) ** 2).sum(),
    ChiSquared: lambda p, q: ((p - q) ** 2 / q).sum(),
}
NAMES = ["uplift_kl", "uplift_euclidean", "uplift_chi_squared"]


def effects(X):
    return np.column_stack([0.3 * (X[:, 0] > 0.5), -0.2 * (X[:, 1] > 0.5)])


def trial(n_rows, seed=0):
    """The last feature moves the outcome of all arms alike."""
    rng = np.random.default_rng(seed)
    X, arm = rng.random((n_rows, 3)), rng.integers(3, size=n_rows)
    chance = 0.25 + 0.3 * X[:, 2] + np.choose(arm, [0, *effects(X).T])
    return X, (rng.random(n_rows) < chance).astype(float), arm


def grow_slowly(criterion, X, y, arm, weight, rows, depth, out):
    """Try every cut, and write each leaf's uplifts into its rows of `out`."""
    overall, prior = np.average(y[rows], weights=weight[rows]), criterion.smoothing

    def spread(part):
        shares = []
        for own in (part & (arm == a) for a in range(3)):
            rate = (weight[own] @ y[own] + prior * overall) / (weight[own].sum() + prior)
            shares.append(np.array([rate, 1 - rate]))
        divergence = DIVERGENCES[type(criterion)]
        return weight[part].sum() * sum(divergence(p, shares[0]) for p in shares[1:])

    best, best_sides = 0, None
    for feature in X.T if depth and 0 < overall < 1 else ():
        for cut in np.unique(feature[rows]):
            sides = rows & (feature <= cut), rows & (feature > cut)
            lightest = min(weight[side & (arm == a)].sum() for side in sides for a in range(3))
            if lightest >= criterion.min_per_arm:
                gain = sum(map(spread, sides)) - spread(rows)
                if gain > best:
                    best, best_sides = gain, sides
    rates = [np.average(y, weights=weight * (rows & (arm == a))) for a in range(3)]
    out[rows] = np.subtract(rates[1:], rates[0])
    for side in best_sides or ():
        grow_slowly(criterion, X, y, arm, weight, side, depth - 1, out)


@pytest.mark.parametrize("kind", DIVERGENCES)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_tree_matches_exhaustive_search(kind, weighted):
    X, y, arm = trial(300)
    X = X.round(1)
    weight = np.random.default_rng(1).uniform(0.5, 2, 300) if weighted else np.ones(300)
    criterion, expected = kind(min_per_arm=6, smoothing=2), np.empty((300, 2))
    grow_slowly(criterion, X, y, arm, weight, np.ones(300, bool), 3, expected)
    tree = DecisionTreeRegressor(criterion=criterion, max_depth=3, random_state=0)
    tree.fit(X, y, weight, treatment=arm)
    assert tree.get_n_leaves() > 3
    np.testing.assert_allclose(tree.predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("kind", DIVERGENCES)
def test_the_contract_holds(kind):
    _, y, arm = trial(120)
    check_criterion(kind(min_per_arm=2), y, treatment=arm)


@pytest.mark.parametrize(("name", "kind"), list(zip(NAMES, DIVERGENCES, strict=True)))
def test_entry_points(name, kind):
    assert type(criteria.get(name)) is kind


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("name", NAMES)
def test_forests_recover_the_effects(forest, name):
    X, y, arm = trial(9000)
    model = forest(n_estimators=10, criterion=name, max_depth=3, random_state=0)
    new = trial(1000, seed=1)[0]
    error = np.abs(model.fit(X, y, treatment=arm).predict(new) - effects(new)).mean(axis=0)
    constant = np.abs(effects(new) - effects(new).mean(axis=0)).mean(axis=0)
    assert (error < 0.75 * constant).all()


def test_every_leaf_holds_the_minimum_of_every_arm():
    X, y, arm = trial(2000)
    tree = DecisionTreeRegressor(criterion=Euclidean(min_per_arm=7), random_state=0)
    leaves = tree.fit(X, y, treatment=arm).apply(X)
    assert pd.crosstab(leaves, arm).min(axis=None) == 7


Offer = enum.Enum("Offer", ["NONE", "CALL", "MAIL"])


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["none", "call", "mail"]),
        np.array([2.5, -1.0, 10.0]),
        np.array([0, "call", 7], object),
        np.array(list(Offer)),
        np.array(["2020-03", "2020-01", "2020-02"], "datetime64[ns]"),
        pd.Categorical(["none", "call", "mail"], categories=["mail", "none", "call"]),
    ],
)
def test_labels_of_any_type_give_columns_in_sorted_order(labels):
    X, y, arm = trial(600)
    tree = DecisionTreeRegressor(criterion="uplift_kl", random_state=0)
    expected = tree.fit(X, y, treatment=arm).predict(X)
    tree.set_params(criterion=KullbackLeibler(control=labels[0]))
    np.testing.assert_array_equal(tree.fit(X, y, treatment=labels[arm]).predict(X), expected)
    assert tree.criterion.arms(labels[arm]) == list(labels[1:])


def test_one_arm_gives_a_vector():
    X, y, arm = trial(300)
    tree = DecisionTreeRegressor(criterion="uplift_kl").fit(X, y, treatment=arm == 1)
    assert tree.predict(X).shape == (300,)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("outcome", [0, 1])
def test_a_constant_outcome_has_no_splits_and_no_uplift(name, outcome):
    X, _, arm = trial(300)
    tree = DecisionTreeRegressor(criterion=name).fit(X, np.full(300, outcome), treatment=arm)
    assert tree.get_n_leaves() == 1
    assert not tree.predict(X).any()


def test_an_arm_without_weight_has_no_uplift():
    X, y, arm = trial(300)
    tree = DecisionTreeRegressor(criterion="uplift_kl").fit(X, y, 1.0 * (arm != 2), treatment=arm)
    np.testing.assert_allclose(tree.predict(X[:1]), [[y[arm == 1].mean() - y[arm == 0].mean(), 0]])


def test_treatment_follows_its_rows_through_cross_validation():
    X, y, arm = trial(600)
    tree = DecisionTreeRegressor(criterion="uplift_kl", random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        folds = cross_validate(
            tree, X, y, cv=2, params={"treatment": arm}, scoring=lambda *_: 0, return_estimator=True
        )
    tree.fit(X[300:], y[300:], treatment=arm[300:])
    np.testing.assert_array_equal(folds["estimator"][0].predict(X), tree.predict(X))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda arm: arm + 1, "control 0 is not among"),
        (lambda arm: 0 * arm, "an arm beside"),
        (lambda arm: np.where(arm == 2, np.nan, arm), "missing values"),
        (lambda arm: np.where(arm == 2, None, arm), "missing values"),
        (lambda arm: pd.array(["a", "b", None], "string")[arm], "missing values"),
        (lambda arm: np.column_stack([arm, arm]), "one label a row"),
        (lambda arm: np.linspace(0, 1, len(arm)), "Of the 90 labels.* fewer than min_per_arm"),
        (lambda arm: None, "needs.*treatment"),
    ],
)
def test_bad_treatments_are_refused(spoil, message):
    X, y, arm = trial(90)
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(criterion="uplift_kl").fit(X, y, treatment=spoil(arm))


@pytest.mark.parametrize("name", ["min_per_arm", "smoothing"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "5"])
def test_bad_parameters_are_refused(name, value):
    X, y, arm = trial(90)
    with pytest.raises(ValueError, match=f"{name} must be a positive"):
        DecisionTreeRegressor(criterion=Euclidean(**{name: value})).fit(X, y, treatment=arm)


def test_other_outcomes_and_estimators_are_refused():
    X, y, arm = trial(90)
    with pytest.raises(ValueError, match="0 or 1, but got 2"):
        DecisionTreeRegressor(criterion="uplift_kl").fit(X, 2 * y, treatment=arm)
    with pytest.raises(ValueError, match="boosting"):
        GradientBoostingRegressor(criterion="uplift_kl").fit(X, y, treatment=arm)
    with pytest.raises(ValueError, match="is for regression"):
        RandomForestClassifier(criterion="uplift_kl").fit(X, y, treatment=arm)


def test_the_readme_example():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert names["arms"] == ["coupon", "email"]
    np.testing.assert_allclose(names["uplift"], [[0.4, 0], [0, 0]], atol=0.07)
