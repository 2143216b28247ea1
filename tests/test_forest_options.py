"""Quantiles, honesty, bins and the out-of-bag curve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from custom import Spread, Uplift
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score
from support import FORESTS, TREES, assert_same_trees, data_for, each, output, small, trees_of

import forestkit as fk
from forestkit.forest._bootstrap import halves
from forestkit.tree import _prediction

REGRESSION_FORESTS = [fk.RandomForestRegressor, fk.ExtraTreesRegressor]
LEVELS = [0.9, 0, 0.1, 0.5, 1, 0.5]


class Centred(fk.criteria.LocalCriterion):
    def localise(self, statistics, weight, starts):
        means = np.add.reduceat(statistics[0] * weight, starts) / np.add.reduceat(weight, starts)
        return means, statistics[0] - means.repeat(np.diff(starts, append=len(weight)))

    def gain(self, left, right):
        return left.sums[0] ** 2 / left.weight + right.sums[0] ** 2 / right.weight


def mixed_data(kind, n_rows=150):
    """With gaps, and categories in the third column."""
    X, y = data_for(kind, n_rows, missing=0.1)
    X[:, 2] = np.nan_to_num(X[:, 0]).round() % 4
    return X, y


def filling_weights(forest, weight):
    """Of each tree of an honest forest."""
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        drawn = np.bincount(rows, minlength=len(weight)) * 1.0 if forest.bootstrap else weight
        yield halves(member.random_state, drawn, forest.honest_fraction)[0]


def weighted_quantiles(forest, X, y, weights, X_new):
    """Meinshausen's definition, given each tree's weights of the training rows."""
    together = forest.apply(X_new).T[:, :, None] == forest.apply(X).T[:, None, :]
    shares = together * np.array(weights)[:, None, :]
    shares = (shares / shares.sum(axis=2, keepdims=True)).mean(axis=0)
    levels = np.clip(LEVELS, 1e-13, 1) * (1 - 1e-12)
    return [np.quantile(y, levels, weights=row, method="inverted_cdf") for row in shares]


@each(REGRESSION_FORESTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"honest": True}, {"max_bins": 8}], ids=str)
def test_quantiles_follow_their_definition(kind, weighted, options):
    X, y = mixed_data(kind)
    y, weight = y.round(1), np.arange(len(y)) % 4 * 0.7 if weighted else np.ones(len(y))
    forest = small(kind, keep_targets=True, min_samples_leaf=3, categorical_features=[2], **options)
    forest.fit(X, y, weight if weighted else None)
    weights = list(filling_weights(forest, weight)) if forest.honest else [weight] * len(forest)
    X_new = X[:40] + np.array([0.1, 0.1, 0, 0, 0])
    found = pickle.loads(pickle.dumps(forest)).predict_quantiles(X_new, LEVELS)
    assert_array_equal(found, weighted_quantiles(forest, X, y, weights, X_new))


def test_intervals_cover_their_share_and_follow_the_noise():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = 5 * X[:, 0] + X[:, 1] * rng.normal(size=len(X))
    forest = small(
        fk.RandomForestRegressor, n_estimators=30, min_samples_leaf=10, keep_targets=True
    )
    low, high = forest.fit(X[:3000], y[:3000]).predict_interval(X[3000:], 0.8).T
    assert ((low <= y[3000:]) & (y[3000:] <= high)).mean() == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(high - low, X[3000:, 1])[0, 1] > 0.85
    assert_array_equal(forest.set_params(n_jobs=3).predict_interval(X[3000:], 0.8).T, [low, high])


def test_quantiles_of_several_outputs_and_of_several_fits():
    X, y = data_for(fk.RandomForestRegressor)
    y = np.column_stack([y, 10 + y])
    forest = small(fk.RandomForestRegressor, keep_targets=True, warm_start=True).fit(X, y)
    first = forest.predict_quantiles(X, [0.2, 1])
    assert_allclose(first[:, 1], 10 + first[:, 0])
    assert forest.predict_quantiles(X).shape == y.shape
    forest.set_params(n_estimators=16).fit(X[:50], y[:50] + 100, np.arange(50))
    assert_array_equal(forest.predict_quantiles(X, [0.1, 0.5]), first)
    assert forest.predict_quantiles(X, 0.51).min() > 90
    del forest.estimators_[8:]
    assert_array_equal(forest.predict_quantiles(X, [0.2, 1]), first)


def test_what_quantiles_refuse():
    X, y = data_for(fk.RandomForestRegressor)
    forest = small(fk.RandomForestRegressor)
    with pytest.raises(ValueError, match="keep_targets=True"):
        forest.fit(X, y).predict_interval(X)
    forest.set_params(keep_targets=True).fit(X, y)
    for levels in (1.5, [], [[0.5]], np.nan, "median"):
        with pytest.raises(ValueError, match="quantiles must be"):
            forest.predict_quantiles(X, levels)
    with pytest.raises(ValueError, match="coverage"):
        forest.predict_interval(X, 90)
    with pytest.raises(ValueError, match="monotonic_cst"):
        forest.set_params(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y)


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        (fk.RandomForestClassifier, "entropy"),
        (fk.ExtraTreesClassifier, "gini"),
        (fk.RandomForestRegressor, "squared_error"),
        (fk.RandomForestRegressor, "absolute_error"),
        (fk.ExtraTreesRegressor, Spread()),
        (fk.RandomForestRegressor, Centred()),
    ],
)
def test_honest_leaves_hold_the_filling_rows_alone(kind, criterion):
    X, y = mixed_data(kind, 80)
    forest = small(kind, criterion=criterion, honest=True, n_estimators=3, categorical_features=[2])
    weight = 1.0 + np.arange(len(y)) % 3
    forest.fit(X, y, weight)
    for member, filling in zip(forest, filling_weights(forest, weight), strict=True):
        rows = np.arange(len(y)).repeat(filling.astype(int))
        tree, leaves = member.tree_, member.apply(X[rows])
        assert_array_equal(np.unique(leaves), np.flatnonzero(tree.feature < 0))
        for leaf in np.unique(leaves):
            held = y[rows[leaves == leaf]]
            average = np.median if criterion == "absolute_error" else np.mean
            expected = np.eye(3)[held].mean(axis=0) if y.dtype.kind == "i" else average(held)
            if isinstance(criterion, Spread):
                expected = criterion.node_value(np.sort(held)[np.newaxis], np.ones(len(held)))
            assert_allclose(tree.value[leaf, 0], expected)
            assert tree.weighted_n_node_samples[leaf] == len(held)
            assert tree.n_node_samples[leaf] == len(set(rows[leaves == leaf]))


def test_filling_rows_have_no_say_in_honest_splits():
    X, y = data_for(fk.RandomForestRegressor)
    forest = small(fk.RandomForestRegressor, honest=True, n_estimators=1, honest_fraction=0.3)
    before = trees_of(forest.fit(X, y))[0]
    (filling,) = filling_weights(forest, np.ones(len(y)))
    assert np.count_nonzero(filling) == round(0.3 * len(set(forest.estimators_samples_[0])))
    after = trees_of(forest.fit(X, np.where(filling, -y, y)))[0]
    assert_array_equal(after.threshold, before.threshold)
    assert_allclose(after.value, -before.value)


def test_honest_forests_keep_constraints_and_take_tiny_data():
    X, y = data_for(fk.RandomForestRegressor, n_features=2)
    forest = small(fk.RandomForestRegressor, honest=True, monotonic_cst=[0, 1]).fit(X, y)
    grid = np.column_stack([np.zeros(200), np.linspace(-3, 3, 200)])
    assert np.diff(forest.predict(grid)).min() >= 0
    assert_allclose(forest.fit(X[:1], y[:1]).predict(X[:2]), y[0])


def test_an_honest_leaf_without_both_arms_is_removed():
    X, y = data_for(fk.RandomForestRegressor, 400)
    treatment = np.arange(len(y)) % 2
    forest = small(fk.RandomForestRegressor, criterion=Uplift(), honest=True, n_estimators=30)
    effects = forest.fit(X, 0.1 * y + treatment * (X[:, 2] > 0), treated=treatment).predict(X)
    assert np.abs(effects - (X[:, 2] > 0)).mean() < 0.2


@each(TREES + FORESTS)
def test_bins_bound_the_thresholds(kind):
    X, y = data_for(kind, 600)
    binned = small(kind, max_bins=16).fit(X[:400], y[:400])
    thresholds = {t for tree in trees_of(binned) for t in tree.threshold[tree.feature == 0]}
    assert 8 <= len(thresholds) <= 15
    exact = small(kind).fit(X[:400], y[:400])
    assert binned.score(X[400:], y[400:]) > exact.score(X[400:], y[400:]) - 0.12


@each([fk.RandomForestClassifier, fk.RandomForestRegressor])
def test_a_bin_for_each_value_parts_the_rows_as_exact_splits_do(kind):
    X, y = data_for(kind, missing=0.1)
    binned, exact = (small(kind, max_bins=n).fit(X.round(1), y) for n in (255, None))
    assert_same_trees(binned, exact, ["feature", "n_node_samples", "value"])


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        (fk.RandomForestRegressor, True),
        (fk.RandomForestClassifier, True),
        (fk.RandomForestClassifier, lambda *labels: f1_score(*labels, average="macro")),
    ],
)
def test_the_curve_holds_each_smaller_forests_score(kind, metric):
    X, y = data_for(kind)
    y = np.array(list("abc"))[y] if kind is fk.RandomForestClassifier else y
    forests = [small(kind, n_estimators=n, oob_score=metric).fit(X, y) for n in (1, 2, 6)]
    assert_allclose(forests[2].oob_curve(X, y)[[0, 1, 5]], [f.oob_score_ for f in forests])
    with pytest.raises(ValueError, match="200 rows of the fit"):
        forests[2].oob_curve(X[1:], y[1:])
    with pytest.raises(ValueError, match="in their order"):
        forests[2].oob_curve(X[::-1], y[::-1])
    with pytest.raises(ValueError, match="bootstrap=True"):
        small(kind, bootstrap=False).fit(X, y).oob_curve(X, y)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, lambda X: pd.DataFrame(X).astype({0: "Float64"})]
)
def test_every_option_takes_frames_and_sparse_matrices_in_blocks(monkeypatch, form):
    for name in ("_VALUES_PER_BLOCK", "_MIN_BLOCK_ROWS", "_MIN_SPARSE_ROWS"):
        monkeypatch.setattr(_prediction, name, 50)
    X, y = data_for(fk.RandomForestRegressor, 203)
    X[np.abs(X) < 1.7] = 0
    options = {"keep_targets": True, "honest": True, "oob_score": True, "max_bins": 16}
    plain, other = (
        small(fk.RandomForestRegressor, n_estimators=30, **options).fit(part, y)
        for part in (X, form(X))
    )
    assert_allclose(output(other, form(X)), output(plain, X))
    assert_allclose(other.oob_prediction_, plain.oob_prediction_)
    assert_allclose(other.oob_curve(form(X), y), plain.oob_curve(X, y))
    assert_array_equal(other.predict_interval(form(X)), plain.predict_interval(X))
    assert (other.decision_path(form(X))[0] != plain.decision_path(X)[0]).nnz == 0
