"""Each option of the boosting loop, and the defaults."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_pinball_score, log_loss
from support import BOOSTERS, assert_same_trees, data_for, each, output, small, trees_of

import forestkit as fk
from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit.boosting._ordered import OrderedGradients
from forestkit.boosting._rows import Rows
from forestkit.criteria import Newton
from forestkit.testing._oracle import nodes_of

CLASSIFIER, REGRESSOR = BOOSTERS
OPTIONS = [
    {"grow_policy": "depthwise"},
    {"grow_policy": "symmetric", "max_features": 0.7},
    {"splitter": "random"},
    {"max_features_per_tree": 0.6, "subsample": 0.6},
    {"sampling": "goss"},
    {"ordered": True},
    {"l1_regularization": 2.0, "max_step": 1.0},
]


def one_tree(X, y, **parameters):
    model = small(REGRESSOR, n_estimators=1, learning_rate=1.0, l2_regularization=2.0, **parameters)
    return trees_of(model.fit(X, y))[0]


class InNumPy(Newton):
    def gain(self, left, right):
        return super().gain(left, right)


@pytest.mark.parametrize("max_bins", [255, None])
@pytest.mark.parametrize("criterion", ["newton", InNumPy()], ids=str)
def test_penalties_and_the_cap_follow_their_definitions(criterion, max_bins):
    X, y = data_for(REGRESSOR, 300, missing=0.1)
    tree = one_tree(
        X, y, l1_regularization=3.0, max_step=2.0, criterion=criterion, max_bins=max_bins
    )
    steps, drops = np.linspace(-2, 2, 40_001), {}
    for node, _, rows in nodes_of(tree, X):
        total = (y[rows] - y.mean()).sum()
        each_drop = 2 * steps * total - (len(rows) + 2) * steps**2 - 2 * 3 * np.abs(steps)
        drops[node] = each_drop.max()
        if tree.feature[node] < 0:
            assert_allclose(tree.value[node], steps[each_drop.argmax()], atol=1e-4)
    for node in np.flatnonzero(tree.feature >= 0):
        gain = drops[tree.children_left[node]] + drops[tree.children_right[node]] - drops[node]
        assert_allclose(tree.gain[node], gain, rtol=0.01, atol=0.02)  # fixed point
    assert np.abs(tree.value).max() == 2


@pytest.mark.parametrize("max_bins", [255, None])
def test_least_gain_and_curvature(max_bins):
    X, y = data_for(REGRESSOR, 400)
    free, bound = (one_tree(X, y, min_split_gain=gain, max_bins=max_bins) for gain in (0, 80.0))
    assert_array_equal(bound.gain[bound.feature >= 0], free.gain[free.gain >= 80])
    model = small(CLASSIFIER, min_curvature_leaf=7.0, min_samples_leaf=1, max_bins=max_bins)
    least = min(tree.weighted_n_node_samples.min() for tree in trees_of(model.fit(X, y > 0)))
    assert 6.98 < least < 7.3


def test_depthwise_growth_fills_each_level_first():
    X, y = data_for(REGRESSOR, 2000)
    tree = one_tree(
        X, np.exp(y / 3), grow_policy="depthwise", max_leaf_nodes=11, min_samples_leaf=1
    )
    assert (
        sorted(d for node, d, _ in nodes_of(tree, X) if tree.feature[node] < 0) == [3] * 5 + [4] * 6
    )


@pytest.mark.parametrize("criterion", ["newton", InNumPy()], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_symmetric_tree_takes_the_best_cut_for_each_level(criterion, seed):
    X, y = data_for(REGRESSOR, 200, 3, missing=0.1 * seed, seed=seed)
    X, residual = X.round(1), y - y.mean()
    tree = one_tree(
        X, y, grow_policy="symmetric", max_depth=4, min_samples_leaf=4, criterion=criterion
    )
    cuts = [
        (x <= threshold) | (np.isnan(x) & missing_left)
        for x in X.T
        for threshold in np.unique(x)
        for missing_left in (False, True)
    ]

    def gain(node, left):
        sides = node & left, node & ~left, node
        drops = [residual[side].sum() ** 2 / (side.sum() + 2) for side in sides]
        return drops[0] + drops[1] - drops[2] if min(map(np.sum, sides)) >= 4 else 0

    nodes = [np.ones(len(y), bool)]
    for _ in range(4):
        left = max(cuts, key=lambda cut: sum(max(gain(node, cut), 0) for node in nodes))
        parts = [[node & left, node & ~left] if gain(node, left) > 0 else [node] for node in nodes]
        nodes = [node for part in parts for node in part]
    leaves = {frozenset(rows) for node, _, rows in nodes_of(tree, X) if tree.feature[node] < 0}
    assert leaves == {frozenset(np.flatnonzero(node)) for node in nodes}
    assert len(set(zip(tree.feature, tree.threshold, strict=True))) <= 4 + 1


@pytest.mark.parametrize("max_bins", [255, None])
def test_each_tree_keeps_to_its_features_and_finds_their_best_splits(max_bins):
    X, y = data_for(REGRESSOR, 600, 12)
    X[:, 6:] = X[:, 6:] > 0
    y, seen = y + X.sum(axis=1), set()
    for seed in range(8):
        tree = one_tree(X, y, max_features_per_tree=3, max_bins=max_bins, random_state=seed)
        used = np.unique(tree.feature[tree.feature >= 0])
        assert len(used) <= 3
        assert_allclose(
            tree.gain.sum(), one_tree(X[:, used], y, max_bins=max_bins).gain.sum(), 1e-4
        )
        seen |= set(used)
    assert len(seen) > 8


def test_random_thresholds_spread_evenly_and_report_their_gain():
    X = np.c_[np.r_[np.arange(500) % 10, [np.nan] * 20]]
    y, thresholds = np.nan_to_num(X[:, 0]) ** 2, []
    for seed in range(60):
        tree = one_tree(X, y, splitter="random", max_depth=1, random_state=seed)
        left, right = [rows for node, _, rows in nodes_of(tree, X) if node]
        gain = sum((y[side] - y.mean()).sum() ** 2 / (len(side) + 2) for side in (left, right))
        assert_allclose(tree.gain[0], gain, rtol=0.01)
        thresholds.append(tree.threshold[0])
    assert set(thresholds) == {*np.arange(9) + 0.5, np.inf}


def test_row_draws_are_fair_and_unrelated():
    draws = np.array([grow.draw_rows(grow.derive_key(0, i), 0.3, 2000) for i in range(200)])
    assert_allclose(draws.mean(), 0.3, atol=0.003)
    for a, b in [(draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])]:
        assert_allclose((a & b).mean(), 0.09, atol=0.002)
    assert_allclose(draws.sum(axis=0).var(), 200 * 0.21, rtol=0.15)


def test_goss_keeps_the_steep_rows_and_the_total_weight():
    X, y = data_for(REGRESSOR, 6000)
    y[:60] += 100
    X[:, 4] = np.arange(6000) < 60
    tree = one_tree(X, y, sampling="goss", subsample=0.3, max_depth=1)
    assert_allclose(tree.n_node_samples, [1800, 1740, 60], rtol=0.08)
    assert tree.n_node_samples[2] == 60
    assert_allclose(tree.weighted_n_node_samples[0], 6000, rtol=0.08)


def test_no_ordered_gradient_comes_from_a_model_that_fitted_its_label():
    rng = np.random.default_rng(0)
    y, leaves = rng.normal(size=150), rng.integers(4, size=(5, 150))

    def predictions(y):
        rows = Rows(y, None, None, {})
        ordered = OrderedGradients(fk.losses.SquaredError(), rows, np.zeros(1), Newton(1), 0.5, 7)
        for leaf_of_row in leaves:
            ordered.update(Team(1))
            ordered.follow(0, leaf_of_row, 4)
        return y - ordered.descent[0]

    before = predictions(y)
    assert np.count_nonzero(before.round(9)) > 120
    for row in range(0, 150, 7):
        assert_allclose(predictions(y + 9 * (np.arange(150) == row))[row], before[row], atol=1e-12)


def test_ordered_boosting_overfits_less():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3300, 5))
    y = X[:, 0] + 2 * rng.normal(size=len(X))
    rises = []
    for ordered in (False, True):
        model = small(REGRESSOR, n_estimators=300, learning_rate=0.1, max_depth=3, ordered=ordered)
        errors = -model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:]).validation_score_
        rises.append(errors[-1] - errors.min())
    assert rises[1] < 0.8 * rises[0]


def test_vector_leaves_take_each_outputs_own_step():
    X, y = data_for(REGRESSOR, 400)
    Y = np.column_stack([y, X[:, 2], -y])
    tree = one_tree(X, Y, vector_leaves=True)
    for node, _, rows in nodes_of(tree, X):
        if tree.feature[node] < 0:
            steps = (Y[rows] - Y.mean(axis=0)).sum(axis=0) / (len(rows) + 2)
            assert_allclose(tree.value[node, 0], steps, atol=1e-12)
    model = small(REGRESSOR, n_estimators=80, vector_leaves=True).fit(X, Y)
    assert model.estimators_.shape == (80, 1)
    assert model.score(X, Y) > 0.95


def test_several_outputs_and_labels_are_the_models_of_each():
    X, y = data_for(REGRESSOR, 400)
    for kind, Y in [(REGRESSOR, np.c_[y, X[:, 2]]), (CLASSIFIER, np.c_[y, X[:, 2]] > 0)]:
        model = small(kind, max_depth=2).fit(X, Y)
        alone = [small(kind, max_depth=2).fit(X, column) for column in Y.T]
        assert_allclose(model.predict_raw(X).T, [each.predict_raw(X) for each in alone], atol=1e-12)
        assert model.predict(X).dtype == Y.dtype
    assert_allclose(model.predict_proba(X)[:, 1], alone[1].predict_proba(X)[:, 1])
    with pytest.raises(ValueError, match="labels of 0 and 1"):
        model.fit(X, Y + Y[::-1] * 1)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_option_learns_keeps_constraints_and_ignores_threads(options):
    X, y = data_for(REGRESSOR, 12_000, missing=0.1)
    X[:, 4] = X[:, 4].round()
    options = options | {"monotonic_cst": [1, 1, 0, 0, 0], "categorical_features": [4]}
    alone, shared = (
        small(REGRESSOR, learning_rate=0.5, n_jobs=n_jobs, **options).fit(X, y) for n_jobs in (1, 3)
    )
    assert_same_trees(alone, shared)
    assert alone.score(X, y) > 0.65
    grid = X[:50].repeat(40, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 40), 50)
    assert (np.diff(alone.predict(grid).reshape(50, 40)) >= 0).all()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_option_keeps_interaction_constraints(options):
    X, _ = data_for(REGRESSOR, 500, 3)
    model = small(REGRESSOR, interaction_cst=[[0], [1, 2]], **options).fit(X, X.prod(1) + X.sum(1))
    for tree in trees_of(model):
        assert set(tree.feature) <= {-2, 0} or 0 not in tree.feature


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "poisson"])
def test_constraints_follow_their_columns_past_a_constant_one(loss):
    x = np.arange(60.0)
    X, y = np.c_[np.zeros(60), x], 30 + x + 25 * np.sin(x)
    model = small(REGRESSOR, loss=loss, monotonic_cst=[0, 1], min_samples_leaf=1).fit(X, y)
    assert np.diff(model.predict(X)).min() >= 0 < np.ptp(model.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"sampling": "goss", "loss": "absolute_error"},
        {"ordered": True, "loss": "absolute_error"},
        {"ordered": True, "sampling": "goss"},
        {"vector_leaves": True, "monotonic_cst": [1, 0, 0, 0, 0]},
        {"grow_policy": "symmetric", "splitter": "random"},
        {"grow_policy": "symmetric", "max_bins": None},
        {"grow_policy": "symmetric", "criterion": "absolute_error"},
        {"grow_policy": "symmetric", "max_leaf_nodes": None},
    ],
    ids=str,
)
def test_options_that_cannot_combine_say_so(options):
    X, y = data_for(REGRESSOR, 300)
    with pytest.raises(ValueError, match=f"{next(iter(options))}.* (does not work with|needs)"):
        small(REGRESSOR, **options).fit(X, np.c_[y, -y])


@each(BOOSTERS)
def test_the_defaults_are_one_sum_of_trees_that_beats_a_plain_one(kind):
    X, y = data_for(kind, 3400, n_classes=2)
    model = kind(random_state=0, n_jobs=1).fit(X[:400], y[:400])
    assert model.n_models_ == model.estimators_.shape[1] > 1
    assert model.validation_score_.argmax() == model.n_estimators_
    assert (model.learning_rate, model.early_stopping_) == ("auto", True)
    assert 0 < model.learning_rate_ < 0.1
    members = sum(member.predict(X[:9]) for member in model.estimators_.ravel())
    assert np.ptp(model.predict_raw(X[:9]) - members) < 1e-12
    plain = small(kind, n_estimators=100).fit(X[:400], y[:400])
    error = log_loss if kind is CLASSIFIER else lambda y, p: ((y - p) ** 2).mean()
    assert error(y[400:], output(model, X[400:])) < error(y[400:], output(plain, X[400:]))


def test_averaged_models_ignore_threads():
    X, y = data_for(REGRESSOR, 3000)
    alone, shared = (
        REGRESSOR(learning_rate=0.6, random_state=0, n_jobs=n).fit(X, y) for n in (1, 3)
    )
    assert_array_equal(alone.predict(X), shared.predict(X))


def test_several_quantiles_have_a_score():
    X, y = data_for(REGRESSOR)
    both, *alone = (
        small(REGRESSOR, loss=fk.losses.Quantile(level)).fit(X, y)
        for level in ([0.2, 0.8], 0.2, 0.8)
    )
    expected = [d2_pinball_score(y, each.predict(X), alpha=each.loss.level) for each in alone]
    assert_allclose(both.score(X, y), np.mean(expected), atol=0.02)


def test_explicit_parameters_win():
    X, y = data_for(REGRESSOR)
    capped = REGRESSOR(n_estimators=3000, learning_rate=0.5).fit(X, y)
    assert (capped.n_models_, capped.learning_rate_) == (1, 0.5)
    assert capped.n_estimators_ < 500
    assert len(REGRESSOR(n_estimators=40, early_stopping=False).fit(X, y).estimators_) == 40
    assert (
        max(
            tree.n_leaves
            for tree in trees_of(REGRESSOR(max_leaf_nodes=3, learning_rate=0.9).fit(X, y))
        )
        == 3
    )


@each(BOOSTERS)
def test_the_defaults_learn_tiny_data_and_rare_classes(kind):
    assert_allclose(kind().fit(np.c_[:4], [0, 0, 1, 1]).predict(np.c_[:4]), [0, 0, 1, 1], atol=0.01)
    y = np.array([0] * 60 + [1] + [2] * 60)
    assert_array_equal(kind().fit(np.c_[y], y).predict([[0], [2]]).round(), [0, 2])
