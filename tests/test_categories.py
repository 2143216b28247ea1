"""Splits on sets of categories."""

import pickle
from itertools import combinations

import numpy as np
import oracle
import pytest
from custom import Hellinger, MeanGap, Spread, Tsallis
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import ClassifierMixin
from support import (
    BOOSTERS,
    CLASSIFIERS,
    FORESTS,
    REGRESSORS,
    WITH_ADABOOST,
    assert_same_trees,
    each,
    exact,
    output,
    small,
    trees_of,
)

import forestkit as fk
from forestkit.criteria import Criterion, FromLoss


class Moments(Criterion):
    """The variance, as a stranger would write it."""

    predicted = slice(0, 1)

    def statistics(self, y):
        return np.stack([y, y**2])

    def impurity(self, means):
        return means[1] - means[0] ** 2


def all_sets(x):
    """Each way to part the levels, as masks of rows. Missing values are one more level."""
    x = np.nan_to_num(x, nan=-1)
    levels = np.unique(x)
    subsets = (s for size in range(1, len(levels)) for s in combinations(levels[1:], size))
    return np.array([np.isin(x, subset) for subset in subsets])


def gains(impurity, y, weight, masks):
    sides = weight[np.newaxis], masks * weight, ~masks * weight
    whole, left, right = (W.sum(axis=1) * impurity(y, W) for W in sides)
    return whole - left - right


def category_codes(model, X):
    """As the trees see them."""
    X = X.copy()
    for column, values in zip(X.T, model.categories_, strict=True):
        if values is not None:
            known = np.isin(column, values)
            column[:] = np.where(known, values.astype(float).searchsorted(column), np.nan)
    return X


def walk(tree, codes):
    """Each node's rows, from the public arrays alone."""
    reached = {0: np.arange(len(codes))}
    for node in np.flatnonzero(tree.feature >= 0):
        rows = reached[node]
        x, left_set = codes[rows, tree.feature[node]], tree.left_categories[node]
        left = x <= tree.threshold[node] if left_set is None else np.isin(x, left_set)
        left |= np.isnan(x) & bool(tree.missing_go_to_left[node])
        reached[tree.children_left[node]] = rows[left]
        reached[tree.children_right[node]] = rows[~left]
    return reached


def mixed_data(n_rows, levels, seed=0, missing=0.05):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(n, size=n_rows) for n in levels] + [rng.normal(size=n_rows)])
    y = X[:, -1] + 0.3 * rng.normal(size=n_rows)
    for column, n in zip(X.T, levels, strict=False):
        y += rng.normal(size=n)[column.astype(int)]
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def target_for(kind, y, n_classes=2):
    return y.argsort().argsort() * n_classes // len(y) if issubclass(kind, ClassifierMixin) else y


@pytest.mark.parametrize(
    ("criterion", "impurity"),
    [
        ("gini", oracle.gini),
        ("entropy", oracle.entropy),
        (Tsallis(q=2), oracle.gini),
        ("squared_error", oracle.variance),
        ("poisson", oracle.poisson),
        (Moments(), oracle.variance),
        (FromLoss("squared_error"), oracle.variance),
    ],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
@pytest.mark.parametrize("seed", range(3))
def test_each_node_takes_the_best_set(criterion, impurity, seed):
    classifies = impurity in (oracle.gini, oracle.entropy)
    kind = fk.DecisionTreeClassifier if classifies else fk.DecisionTreeRegressor
    X, y = mixed_data(150, [7, 3], seed)
    X, y = X[:, :2], target_for(kind, np.exp(y / 2))
    weight = np.random.default_rng(seed).lognormal(size=len(y))
    model = kind(criterion=criterion, categorical_features=[0, 1], max_depth=3).fit(X, y, weight)
    tree = model.tree_
    reached = walk(tree, category_codes(model, X))
    for node in np.flatnonzero(tree.feature >= 0):
        rows = reached[node]
        masks = np.concatenate([sets for x in X[rows].T if len(sets := all_sets(x))])
        taken = np.isin(rows, reached[tree.children_left[node]])[np.newaxis]
        best = gains(impurity, y[rows], weight[rows], masks).max()
        assert_allclose([tree.gain[node], *gains(impurity, y[rows], weight[rows], taken)], best)


@pytest.mark.parametrize("seed", range(4))
def test_histograms_take_the_best_set(seed):
    X, y = mixed_data(3000, [9, 4], seed)
    model = exact(
        fk.GradientBoostingRegressor, n_estimators=1, max_leaf_nodes=2, categorical_features=[0, 1]
    ).fit(X[:, :2], y)
    masks = np.concatenate([all_sets(x) for x in X.T[:2]])
    best = gains(oracle.variance, y, np.ones(len(y)), masks).max()
    assert_allclose(((y - y.mean()) ** 2).sum() - ((y - model.predict(X[:, :2])) ** 2).sum(), best)


@pytest.mark.parametrize(
    "criterion", ["absolute_error", Spread(), MeanGap(), Hellinger(), "gini"], ids=str
)
@pytest.mark.parametrize("n_levels", [6, 70])
def test_any_criterion_finds_a_clear_set(criterion, n_levels):
    x = np.arange(40 * n_levels) % n_levels
    y = np.random.default_rng(0).permutation(n_levels)[x] % 2
    classifies = fk.criteria.get(criterion).task == "classification"
    kind = fk.DecisionTreeClassifier if classifies else fk.DecisionTreeRegressor
    model = kind(criterion=criterion, categorical_features=[0], max_depth=1).fit(np.c_[x], y)
    assert_array_equal(model.predict(np.c_[x]), y)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_many_classes_need_a_split_each(n_outputs):
    x = np.arange(600) % 20
    y = np.column_stack([x * 7 % 5, x * 7 % 5 > 2])[:, :n_outputs].squeeze()
    model = fk.DecisionTreeClassifier(categorical_features=[0]).fit(np.c_[x], y)
    assert model.get_n_leaves() == 5
    assert_array_equal(model.predict(np.c_[x]), y)


@each([fk.DecisionTreeRegressor, fk.GradientBoostingRegressor])
def test_a_criterion_orders_categories_by_its_own_key(kind):
    class BySize(fk.criteria.Newton):
        def category_key(self, levels):
            return levels.weight

    x = np.repeat(np.arange(4), [10, 20, 30, 40])
    model = exact(kind, criterion=BySize(), categorical_features=[0], max_depth=1)
    left = trees_of(model.fit(np.c_[x], x % 2))[0].left_categories[0]
    assert left.tolist() == [3]


@each(WITH_ADABOOST)
@pytest.mark.parametrize("levels", [[3, 32], [51, 53, 126], [128, 255], [300]], ids=str)
def test_predictions_follow_the_public_arrays(kind, levels):
    X, y = mixed_data(7000 if max(levels) > 100 else 2000, levels)
    options = {"n_estimators": 3, "target_statistics": False} if kind in BOOSTERS else {}
    options |= {"n_estimators": 2} if kind in FORESTS else {}
    model = small(kind, categorical_features=range(len(levels)), max_leaf_nodes=40, **options)
    model = pickle.loads(pickle.dumps(model.fit(X, target_for(kind, y))))
    X = np.vstack([X, np.full(X.shape[1], 1e9)])
    leaves = model.apply(X).reshape(len(X), -1)
    for tree, found in zip(trees_of(model), leaves.T, strict=True):
        assert_array_equal(
            tree.split_kind, np.where(tree.feature < 0, -1, np.isnan(tree.threshold))
        )
        for node, rows in walk(tree, category_codes(model, X)).items():
            if tree.feature[node] < 0:
                assert (found[rows] == node).all()
            if not getattr(model, "bootstrap", False):
                assert (rows < len(y)).sum() == tree.n_node_samples[node]
    swept, walked = (
        model._run(lambda ensemble, rows, _, by=sweeps: ensemble.predict_by(rows, by), X)
        for sweeps in (True, False)
    )
    assert_array_equal(swept, walked)
    assert_array_equal(output(model, X)[-1:], output(model, X[-1:]))


@each(WITH_ADABOOST)
def test_unseen_categories_are_missing(kind):
    x = np.tile([0, 1, 2, np.nan], 30)
    model = exact(kind, categorical_features=[True]).fit(np.c_[x], np.tile([0, 1, 2, 3], 30))
    assert_allclose(model.predict(np.c_[[-1, 3, 70000, 0.5, np.inf, np.nan]]), 3, atol=1e-9)
    assert_allclose(model.predict(np.c_[[2, 0]]), [2, 0], atol=1e-9)


@each(CLASSIFIERS)
def test_a_thousand_categories_are_learnt(kind):
    x = np.c_[np.arange(30_000) % 1000]
    model = small(kind, categorical_features=[0]).fit(x, x[:, 0] % 3 == 1)
    assert_array_equal(model.predict(x[:1000]), np.arange(1000) % 3 == 1)


def test_a_thousand_categories_are_learnt_without_target_statistics():
    x = np.c_[np.arange(30_000) % 1000]
    model = small(fk.GradientBoostingClassifier, categorical_features=[0], target_statistics=False)
    assert model.fit(x, x[:, 0] % 3 == 1).score(x, x[:, 0] % 3 == 1) == 1


@each([fk.DecisionTreeRegressor, fk.RandomForestRegressor, fk.GradientBoostingRegressor])
@pytest.mark.parametrize("n_levels", [300, 100_000])
def test_a_column_of_ids_does_not_overfit(kind, n_levels):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=16_000), rng.integers(n_levels, size=16_000)])
    y = X[:, 0] + rng.normal(size=len(X))
    options = {"max_depth": 5} | ({"max_features": 1} if kind in FORESTS else {})
    scores = [
        small(kind, categorical_features=named, **options)
        .fit(X[:12_000], y[:12_000])
        .score(X[12_000:], y[12_000:])
        for named in (None, [1])
    ]
    assert scores[1] > scores[0] - 0.01


@each([fk.DecisionTreeClassifier, *(kind for kind in REGRESSORS if kind not in FORESTS)])
def test_a_weight_of_two_is_a_repeated_row(kind):
    X, y = mixed_data(300, [5, 12])
    y, weight = target_for(kind, y, 3), np.arange(300) % 3 + 1
    options = {"categorical_features": [0, 1], "max_depth": 4}
    weighted = exact(kind, **options).fit(X, y, weight)
    repeated = exact(kind, **options).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(output(weighted, X), output(repeated, X), atol=1e-9)


@each([fk.RandomForestClassifier, *BOOSTERS])
def test_threads_change_nothing(kind):
    X, y = mixed_data(20_000, [5, 30, 400])
    options = {"subsample": 0.7} if kind in BOOSTERS else {"max_depth": 5}
    models = [
        small(kind, n_estimators=3, categorical_features=[0, 1, 2], n_jobs=n_jobs, **options)
        for n_jobs in (1, 3)
    ]
    assert_same_trees(*(model.fit(X, target_for(kind, y)) for model in models))


@each(REGRESSORS)
def test_monotone_constraints_hold_beside_categories_and_not_on_them(kind):
    X, y = mixed_data(1500, [6, 60])
    model = small(kind, categorical_features=[0, 1], monotonic_cst=[0, 0, 1]).fit(X, np.sin(y))
    grid = X[:40].repeat(30, axis=0)
    grid[:, 2] = np.tile(np.linspace(-3, 3, 30), 40)
    assert (np.diff(model.predict(grid).reshape(40, 30)) >= 0).all()
    with pytest.raises(ValueError, match="Column 1 of X is categorical"):
        model.set_params(monotonic_cst=[0, 1, 0]).fit(X, y)


@pytest.mark.parametrize("named", [[5], [-1], ["a"], [True], "a", 0, [0.5]], ids=str)
def test_bad_categorical_features(named):
    with pytest.raises(ValueError, match="categorical_features"):
        fk.DecisionTreeRegressor(categorical_features=named).fit(np.eye(3), [1, 2, 3])


def test_ids_that_follow_the_label_fool_no_validation():
    """New ids are unseen, so those of held-out rows must be too."""
    y = np.arange(400) // 200
    X = np.array([[f"id {i:03}", f"shop {i % 33}"] for i in range(400)], object)
    X[0, 0] = X[1, 0]
    forest = fk.RandomForestClassifier(30, oob_score=True, categorical_features=[0, 1])
    forest.set_params(random_state=0).fit(X, y)
    assert [len(each) for each in forest.categories_] == [1, 33]
    assert forest.oob_score_ < 0.6
    booster = fk.GradientBoostingClassifier(categorical_features=[0, 1], random_state=0).fit(X, y)
    assert booster.validation_score_.max() < -0.6
    assert len(forest.set_params(oob_score=False).fit(X[2:34], y[2:34]).categories_[0]) == 32
