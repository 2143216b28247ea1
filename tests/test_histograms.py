"""Boosting's fixed-point histograms, against float64 sums."""

import numpy as np
import oracle
import pytest
from custom import MeanGap
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_splits, trees_of

import forestkit as fk
from forestkit.testing._oracle import goes_left, nodes_of


class Given(fk.losses.PointwiseLoss):
    """Any gradients we like. The target is the row's number."""

    def __init__(self, descent, curvature):
        self.descent, self.curvature = descent, curvature

    def baseline(self, y, weight):
        return 0.0

    def gradient(self, y, raw):
        return -self.descent[y.astype(int)], self.curvature[y.astype(int)]


def features(rng, n_rows, n_dense, n_sparse=0):
    """Few enough distinct values for each to get a bin, so the oracle need not know of bins."""
    levels = np.resize([255, 2, 40, 7, 254], n_dense + n_sparse)
    X = rng.integers(levels, size=(n_rows, len(levels))).astype(float)
    X[:, ::2][rng.random(X[:, ::2].shape) < 0.1] = np.nan
    common = np.resize([0, 1, np.nan, 3], n_sparse)
    X[:, n_dense:] = np.where(rng.random((n_rows, n_sparse)) < 0.9, common, X[:, n_dense:])
    return X[:, rng.permutation(len(levels))]


def signal(rng, X):
    filled = np.nan_to_num(X, nan=-1)
    standard = (filled - filled.mean(axis=0)) / filled.std(axis=0)
    mixed = np.tanh(standard) @ rng.normal(size=X.shape[1])
    return mixed / mixed.std() + 0.3 * rng.normal(size=len(X))


def check_tree(X, descent, curvature, weight=None, l2=1.0, **parameters):
    """Grow one tree on these gradients, and hold each of its nodes to the oracle."""
    parameters = {"max_leaf_nodes": None, "max_depth": 3, "min_samples_leaf": 5} | parameters
    model = fk.GradientBoostingRegressor(
        Given(descent, curvature),
        n_estimators=1,
        learning_rate=1.0,
        l2_regularization=l2,
        random_state=0,
        **parameters,
    ).fit(X, np.arange(len(X)), weight)
    (tree,), weight = trees_of(model), np.ones(len(X)) if weight is None else weight
    sums = np.column_stack([descent * weight, curvature * weight])
    for node, depth, rows in nodes_of(tree, X, np.flatnonzero(weight)):
        assert tree.n_node_samples[node] == len(rows) >= model.min_samples_leaf
        totals, achieved = sums[rows].sum(axis=0), 0
        if tree.children_left[node] < 0:
            # Leaves are fitted at full precision.
            assert_allclose(tree.value[node, 0, 0], totals[0] / (totals[1] + l2), rtol=1e-9)
        else:
            left = sums[rows][goes_left(tree, node, X[rows])].sum(axis=0)
            achieved = oracle.newton_gain(left, totals, l2)
            # A typical row keeps 10 bits, and a gain squares a difference of such sums.
            assert_allclose(tree.gain[node], achieved, rtol=0.02)
        if depth < model.max_depth:
            best = oracle.best_newton_gain(X[rows], *sums[rows].T, l2, model.min_samples_leaf)
            assert achieved >= 0.98 * best, f"node {node}, of {len(rows)} rows"
    assert tree.node_count > 1


@pytest.mark.parametrize("n_features", [*range(1, 18), 28, 29, 33, 43])
def test_dense_features(n_features):
    rng = np.random.default_rng(n_features)
    X = features(rng, 600, n_features)
    check_tree(X, signal(rng, X), rng.uniform(0.2, 1, len(X)))


@pytest.mark.parametrize(("n_dense", "n_sparse"), [(0, 30), (3, 5), (3, 30), (16, 20)])
@pytest.mark.parametrize("heavy", [False, True], ids=["light", "heavy"])
def test_mostly_constant_features(n_dense, n_sparse, heavy):
    rng = np.random.default_rng(n_sparse)
    X = features(rng, 2000, n_dense, n_sparse)
    weight = np.where(rng.random(len(X)) < 0.002, 500.0, 1) if heavy else None
    check_tree(X, signal(rng, X), rng.uniform(0.2, 1, len(X)), weight)


@pytest.mark.parametrize("n_rows", [40, 256, 257, 2049, 16_383, 16_384, 40_000])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_row_counts(n_rows, n_jobs):
    rng = np.random.default_rng(n_rows)
    X = features(rng, n_rows, 4)
    check_tree(X, signal(rng, X), np.ones(n_rows), n_jobs=n_jobs)


def test_one_bucket_holds_more_rows_than_a_packed_count():
    rng = np.random.default_rng(0)
    X = (rng.random((40_000, 16)) < 0.02).astype(float)
    check_tree(X, signal(rng, X) + 3, np.ones(len(X)), l2=0.0, max_depth=1)
    check_tree(X[:, :2], signal(rng, X[:, :2]) - 3, np.ones(len(X)), l2=0.0, max_depth=1)


@pytest.mark.parametrize("max_bins", [None, 256, 1000])
def test_codes_wider_than_a_byte(max_bins):
    rng = np.random.default_rng(0)
    X = rng.integers(max_bins or 3000, size=(3000, 3)).astype(float)
    X[::9, 0] = np.nan
    check_tree(X, signal(rng, X), rng.uniform(0.2, 1, len(X)), max_bins=max_bins)


EXTREMES = {
    "heavy_tails": lambda rng, g, h, w: (g + rng.standard_cauchy(len(g)), h, None),
    "tiny_gradients": lambda rng, g, h, w: (g * 1e-30, h, None),
    "huge_gradients": lambda rng, g, h, w: (g * 1e30, h, None),
    "tiny_curvatures": lambda rng, g, h, w: (g, h * 1e-30, None),
    "spread_curvatures": lambda rng, g, h, w: (g, rng.lognormal(0, 2, len(g)), None),
    "tiny_weights": lambda rng, g, h, w: (g, h, w * 1e-30),
    "huge_weights": lambda rng, g, h, w: (g, h, w * 1e30),
    "wild_weights": lambda rng, g, h, w: (g, h, rng.lognormal(0, 4, len(g))),
    "zero_weights": lambda rng, g, h, w: (g, h, w * (w > 1.7)),
}


@pytest.mark.parametrize("case", EXTREMES)
@pytest.mark.parametrize("n_rows", [2000, 20_000])
def test_extreme_magnitudes(case, n_rows):
    rng = np.random.default_rng(n_rows)
    X = features(rng, n_rows, 4)
    plain = signal(rng, X), rng.uniform(0.2, 1, n_rows), rng.uniform(1, 2, n_rows)
    check_tree(X, *EXTREMES[case](rng, *plain), l2=0.0)


@pytest.mark.parametrize("size", [1e4, 1e7, 1e10])
@pytest.mark.parametrize("what", ["gradient", "curvature", "weight"])
def test_outliers_do_not_round_the_other_rows_away(what, size):
    """The root sets five rows apart; the splits below it must still see the others."""
    rng = np.random.default_rng(0)
    X = features(rng, 5000, 4)
    outlying = np.arange(len(X)) < 5
    descent, curvature, weight = signal(rng, X), np.ones(len(X)), np.ones(len(X))
    descent[outlying] = 1000
    for numbers in {"gradient": [descent], "curvature": [descent, curvature]}.get(what, [weight]):
        numbers[outlying] *= size / 1000 if numbers is descent and what == "gradient" else size
    check_tree(np.column_stack([X, outlying]), descent, curvature, weight, l2=0.0)


@pytest.mark.parametrize("size", [1e4, 1e9])
@pytest.mark.parametrize("criterion", ["newton", "squared_error"], ids=["fixed_point", "float64"])
def test_an_outlying_target_does_not_hide_the_others(size, criterion):
    """It drags the baseline along, so every other row's gradient is large, and nearly the same."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=5000), np.arange(5000) == 0]).astype(float)
    y = np.r_[size, X[1:, 0]]
    model = fk.GradientBoostingRegressor(min_samples_leaf=1, l2_regularization=0.0, random_state=0)
    low, high = (
        model.set_params(n_estimators=30, criterion=criterion).fit(X, y).predict([[0, 0], [1, 0]])
    )
    # Float64 sums give this to rounding; a tenth allows for the first few rounds being blind.
    assert_allclose(high - low, 1 - 0.9**30, rtol=0.1)


def test_rows_without_curvature_still_contribute_their_gradient():
    rng = np.random.default_rng(0)
    X = features(rng, 2000, 4)
    curvature = (rng.random(len(X)) < 0.5).astype(float)
    descent = signal(rng, X) * (1 - curvature)
    check_tree(X, descent, curvature, min_samples_leaf=40)
    X[:, 0] = rng.normal(size=len(X))  # Exact codes that fit a byte would still be packed.
    check_tree(X, descent, curvature, min_samples_leaf=40, max_bins=None)


@pytest.mark.parametrize("n_values", [2, 400], ids=["fixed_point", "float64"])
def test_a_side_without_curvature_can_be_split_off_under_a_penalty(n_values):
    """As with Huber's loss, whose far rows have a gradient and no curvature."""
    X = np.arange(400.0)[:, np.newaxis] * n_values // 400
    far = np.repeat([0.0, 1.0], 200)
    check_tree(X, far, 1 - far, max_bins=None, max_depth=1)


class Recording(fk.losses.SquaredError):
    """Keeps the scores that each round saw, by the row's target."""

    def gradient(self, y, raw):
        vars(self).setdefault("seen", []).append(dict(zip(y.tolist(), raw.tolist(), strict=True)))
        return raw - y, 1.0


@pytest.mark.parametrize("max_bins", [16, 255, None])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"subsample": 0.3}, {"early_stopping": True}, {"early_stopping": True, "subsample": 0.5}],
    ids=str,
)
def test_rows_left_out_of_a_tree_get_its_scores(max_bins, parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    X[rng.random(X.shape) < [0, 0.01, 0.2]] = np.nan
    y = signal(rng, X)
    model = fk.GradientBoostingRegressor(
        Recording(), n_estimators=6, max_bins=max_bins, random_state=0, **parameters
    ).fit(X, y, rng.integers(3, size=len(X)))
    steps = [tree.value[oracle.leaves_of(tree, X), 0, 0] for tree in trees_of(model)]
    scores = [np.array([seen[target] for target in y.tolist()]) for seen in model.loss_.seen]
    assert len(scores) == len(steps) == 6
    for before, step, after in zip(scores, steps, [*scores[1:], model.predict(X)], strict=True):
        assert_array_equal(after, before + step)


@pytest.mark.parametrize("criterion", [MeanGap(), "squared_error", "absolute_error"], ids=str)
def test_other_criteria_choose_the_splits_of_the_newton_response(criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(30, size=(200, 3)).astype(float)
    descent, curvature = signal(rng, X), rng.uniform(0.2, 1, len(X))
    booster = fk.GradientBoostingRegressor(
        Given(descent, curvature), criterion=criterion, n_estimators=1, max_depth=2, random_state=0
    ).fit(X, np.arange(len(X)))
    tree = fk.DecisionTreeRegressor(criterion=criterion, max_depth=2, min_samples_leaf=20)
    tree.set_params(random_state=0).fit(X, descent / curvature, curvature)
    assert_array_equal(booster.apply(X)[:, 0], tree.apply(X))


def test_the_newton_gain_in_numpy_reads_the_same_histograms():
    class Restated(fk.criteria.Newton):
        def gain(self, left, right):
            return super().gain(left, right)

    rng = np.random.default_rng(0)
    X = features(rng, 2000, 6)
    y = signal(rng, X)
    first, second = (
        fk.GradientBoostingRegressor(criterion=criterion, n_estimators=4, random_state=0).fit(X, y)
        for criterion in ("newton", Restated())
    )
    assert_same_splits(first, second)
