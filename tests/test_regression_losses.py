"""The robust losses and the deviances, and the line search."""

import numpy as np
import pytest
from custom import Quantile as SlowQuantile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import metrics
from support import small

import forestkit as fk
from forestkit._native.threads import Team
from forestkit.losses import Huber, Leaves, Quantile, Tweedie

REGRESSOR = fk.GradientBoostingRegressor
LOSSES = ["absolute_error", "huber", Quantile(0.9), "poisson", "gamma", "tweedie"]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=str)


def amounts(n_rows=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, rng.gamma(3, np.exp(X[:, 0] + X[:, 1] ** 2 / 4))


@pytest.mark.parametrize("n", [1, 5, 37])
def test_losses_against_scikit_learn_and_scipy(n):
    y, raw = amounts(n)[1], np.random.default_rng(1).normal(size=n)
    for power in (1, 1.3, 2, 3):
        target = y * (y > 1) if power < 2 else y
        expected = metrics.mean_tweedie_deviance(target, np.exp(raw), power=power) / 2
        assert_allclose(Tweedie(power).loss(target, raw).mean(), expected, rtol=1e-12)
    expected = metrics.mean_pinball_loss(y, raw, alpha=0.2)
    assert_allclose(Quantile(0.2).loss(y, raw).mean(), expected, rtol=1e-12)
    assert_allclose(Huber(1.5).loss(y, raw), special.huber(1.5, y - raw), rtol=1e-12)


@pytest.mark.parametrize(("n_rows", "n_threads"), [(1, 1), (9, 1), (40, 1), (333, 1), (13_000, 3)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("decimals", [0, 9])
def test_leaf_quantiles_against_repeated_rows(n_rows, n_threads, weighted, decimals):
    rng = np.random.default_rng(n_rows)
    values, of_row = rng.normal(size=n_rows).round(decimals), rng.integers(7, size=n_rows)
    counts = rng.integers(1, 4 if weighted else 2, n_rows)
    with Team(n_threads) as team:
        leaves = Leaves(0, 5, of_row, counts * 2.0**-90 if weighted else None, team)
        for level in (0, 0.125, 0.5, 0.75, 1):
            groups = [values.repeat(counts * (of_row == leaf)) for leaf in range(5)]
            expected = [
                np.quantile(group, level, method="averaged_inverted_cdf") if len(group) else 0
                for group in groups
            ]
            assert_allclose(leaves.quantile(values, level), expected, atol=1e-15)


def test_leaf_means_are_weighted():
    leaves = Leaves(0, 2, np.array([0, 1, 1, 3]), np.array([1.0, 1, 3, 9]))
    assert_array_equal(leaves.mean(np.array([1.0, 4, 8, 100])), [1, 7])


def test_a_subclass_keeps_its_own_leaf_value():
    class Still(Quantile):
        def leaf_value(self, y, raw, weight):
            return 0.0

    X, y = amounts()
    assert_array_equal(small(REGRESSOR, loss=Still()).fit(X, y).predict(X), np.median(y))


@every_loss
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_any_scale_of_y(loss, scale):
    X, y = amounts()
    plain, scaled = (
        small(REGRESSOR, loss=loss, monotonic_cst=[1, 0, 0]).fit(X, y * s) for s in (1, scale)
    )
    assert_allclose(scaled.predict(X) / scale, plain.predict(X), rtol=1e-9)


@every_loss
def test_a_weight_is_a_repeated_row(loss):
    X, y = amounts(120)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    model = small(REGRESSOR, loss=loss, min_samples_leaf=1, max_leaf_nodes=4)
    weighted = model.fit(X, y, counts).predict(X)
    assert_allclose(model.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X), weighted, 1e-9)


@pytest.mark.parametrize("loss", [*LOSSES, SlowQuantile(0.9)], ids=str)
@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_fits_converge(loss, direction):
    x = np.arange(60.0)
    X, grid = direction * x[:, np.newaxis], direction * np.linspace(-1, 60, 500)[:, np.newaxis]
    model = small(
        REGRESSOR,
        loss=loss,
        monotonic_cst=[direction],
        n_estimators=150,
        learning_rate=0.3,
        min_samples_leaf=1,
    )
    assert np.diff(model.fit(X, 30 + x + 25 * np.sin(x)).predict(grid)).min() >= 0
    if loss in LOSSES:
        steps = 1e6 * (1 + x // 10)
        assert_allclose(model.fit(X, steps).predict(X), steps, rtol=0.01)


def test_monotone_line_search_with_gaps():
    X, y = amounts(1500)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    model = small(REGRESSOR, loss=Quantile(0.9), monotonic_cst=[1, -1, 0], n_estimators=40)
    model.fit(X, y)
    for feature, direction in ((0, 1), (1, -1)):
        grid = X[:50].repeat(40, axis=0)
        grid[:, feature] = np.tile(np.linspace(-3, 3, 40), 50)
        assert (direction * np.diff(model.predict(grid).reshape(50, 40))).min() >= 0


def test_quantiles_cover_their_levels_and_never_cross():
    (X, y), levels = amounts(3000), [0.1, 0.5, 0.51, 0.9]
    model = small(REGRESSOR, loss=Quantile(levels), n_estimators=50).fit(X, y)
    assert_allclose((y[:, np.newaxis] <= model.predict(X)).mean(axis=0), levels, atol=0.03)
    assert np.diff(model.predict(3 * X[:, ::-1])).min() >= 0


@pytest.mark.parametrize("loss", ["absolute_error", Quantile(0.2), Quantile(0.8), "huber"], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_target_that_is_mostly_one_value(loss, sign):
    X, y = np.repeat([[0], [1]], [180, 20], axis=0), sign * np.repeat([0, 1], [180, 20])
    model = small(REGRESSOR, loss=loss, n_estimators=100, learning_rate=0.2).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-3)


def test_huber_ignores_gross_outliers():
    X = amounts(1000)[0]
    y = np.where(np.arange(1000) % 50, X[:, 0], 1e9)
    model = small(REGRESSOR, loss="huber", n_estimators=60).fit(X, y)
    assert np.median(np.abs(model.predict(X) - X[:, 0])) < 0.1


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_deviances_are_stable_over_many_orders_of_magnitude(loss):
    X, y = np.repeat([[0], [1], [2]], [5000, 20, 20], axis=0), [1, 1e5, 1e-2]
    model = small(REGRESSOR, loss=loss, n_estimators=60, learning_rate=1.0, l2_regularization=0)
    assert_allclose(model.fit(X, np.take(y, X[:, 0])).predict([[0], [1], [2]]), y, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("poisson", [1, -2], "'poisson' needs y of 0 or more, but y has -2"),
        ("poisson", [0, 0], "'poisson' needs some y above 0"),
        ("gamma", [1, 0], "'gamma' needs y above 0"),
        ("tweedie", [1, -1], "'tweedie' needs y of 0 or more"),
        (Tweedie(2.5), [1, 0], "'tweedie' needs y above 0"),
        (Tweedie(0.5), [1, 2], "power of Tweedie"),
        (Huber(0), [1, 2], "delta of Huber"),
        (Huber([1, 2]), [1, 2], "delta of Huber"),
        *((Quantile(level), [1, 2], "level of Quantile") for level in (1, [], [0.9, 0.1], "a")),
    ],
)
def test_refusals(loss, y, message):
    with pytest.raises(ValueError, match=message):
        small(REGRESSOR, loss=loss).fit([[0], [1]], y)
