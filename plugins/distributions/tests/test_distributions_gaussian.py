import re
from pathlib import Path

import numpy as np
import pytest
from forestkit_distributions import Gaussian, PointwiseGaussian, prediction_interval
from scipy.stats import norm

from forestkit import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from forestkit.criteria import FromLoss
from forestkit.testing import check_loss


def truth(X):
    return np.column_stack([5 * X[:, 0], 0.3 + X[:, 1]])


def sample(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, rng.normal(*truth(X).T)


def booster(loss="gaussian", **parameters):
    plain = {"n_estimators": 100, "learning_rate": 0.1, "early_stopping": False}
    return GradientBoostingRegressor(loss, random_state=0, **plain | parameters)


@pytest.mark.parametrize(
    "loss", ["gaussian", Gaussian(0.1, damping=0), PointwiseGaussian(0), PointwiseGaussian(0.5)]
)
def test_the_contract_holds(loss):
    check_loss(loss, sample(100)[1])


def test_the_loss_is_the_negative_log_likelihood():
    X, y = sample(50)
    mean, deviation = truth(X).T
    objective = Gaussian(min_deviation_ratio=0).bind(y, X[:, 2])
    expected = np.average(-norm.logpdf(y, mean, deviation), weights=X[:, 2])
    assert objective.loss(np.stack([mean, np.log(deviation)])) == pytest.approx(expected)


def test_boosting_converges_to_each_groups_mean_and_deviation():
    rng = np.random.default_rng(0)
    group, weight = np.arange(600) % 3, rng.uniform(0.5, 2, 600)
    y = rng.normal(np.array([0, 10, -4])[group], np.array([0.1, 1, 5])[group])
    model = booster(Gaussian(min_deviation_ratio=0), learning_rate=0.5, n_estimators=200)
    predictions = model.fit(group[:, None], y, weight).predict([[0], [1], [2]])
    for own, prediction in zip((group == g for g in range(3)), predictions, strict=True):
        mean = np.average(y[own], weights=weight[own])
        variance = np.average((y[own] - mean) ** 2, weights=weight[own])
        np.testing.assert_allclose(prediction, [mean, variance**0.5], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-100, 0), (1e-6, 0), (1e30, 0), (1, 1e9)])
def test_the_units_of_y_do_not_matter(scale, shift):
    X, y = sample(2000)
    # With few candidates there are no near ties, which rounding could break either way.
    X = X[:, :2] > 0.5
    expected = booster().fit(X, y).predict(X)
    actual = (booster().fit(X, y * scale + shift).predict(X) - [shift, 0]) / scale
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_the_floored_forms_agree():
    X, y = sample(500)
    relative, absolute = Gaussian(0.2), PointwiseGaussian(0.2 * y.std())
    first, second = (booster(loss, n_estimators=10).fit(X, y) for loss in (relative, absolute))
    np.testing.assert_allclose(first.predict(X), second.predict(X))


def test_early_stopping_gives_calibrated_intervals():
    (X, y), (new_X, new_y) = sample(8000), sample(10_000, seed=1)
    model = booster(n_estimators=2000, early_stopping=True, max_leaf_nodes=8)
    prediction = model.fit(X, y).predict(new_X)
    for coverage in (0.5, 0.9, 0.99):
        lower, upper = prediction_interval(prediction, coverage)
        inside = (lower <= new_y) & (new_y <= upper)
        assert inside.mean() == pytest.approx(coverage, abs=0.02)
        for half in (new_X[:, 1] < 0.5, new_X[:, 1] >= 0.5):
            assert inside[half].mean() == pytest.approx(coverage, abs=0.05)
    best = norm.logpdf(new_y, *truth(new_X).T).mean()
    assert norm.logpdf(new_y, *prediction.T).mean() > best - 0.05


@pytest.mark.parametrize("learning_rate", [0.1, 1.0])
@pytest.mark.parametrize("level", [0, 7])
def test_rows_that_fit_exactly_settle_at_the_floor(learning_rate, level):
    X, y = sample(600)
    exact = X[:, 2] < 0.5
    X[:, 2], y[exact] = exact, level
    model = booster(n_estimators=1000, learning_rate=learning_rate, max_leaf_nodes=4).fit(X, y)
    mean, deviation = model.predict(X).T
    floor = 0.001 * y.std()
    assert 0.95 * floor < np.median(deviation[exact]) < 2 * floor
    assert np.median(np.abs(mean[exact] - level)) < floor
    assert np.abs(mean - truth(X)[:, 0])[~exact].mean() < 0.7


@pytest.mark.parametrize("level", [0, 3.3, -1e12])
def test_a_constant_target(level):
    X, _ = sample(100)
    mean, deviation = booster().fit(X, np.full(100, level)).predict(X).T
    np.testing.assert_allclose(mean, level)
    assert ((deviation > 0) & (deviation < 1e-14 * max(abs(level), 1))).all()


def test_an_outlier_takes_a_bounded_step():
    X, y = sample(2000)
    y[0] = 1e6
    model = booster(n_estimators=1, learning_rate=1.0, min_samples_leaf=1).fit(X, y)
    assert model.predict(X)[:, 1].max() < np.e * y.std()


def test_the_pointwise_form_serves_a_forest():
    X, y = sample(2000)
    criterion = FromLoss(PointwiseGaussian(0.01))
    forest = RandomForestRegressor(5, criterion=criterion, min_samples_leaf=30, random_state=0)
    assert (np.abs(forest.fit(X, y).predict(X) - truth(X)).mean(axis=0) < 0.2).all()


@pytest.mark.parametrize("name", ["min_deviation_ratio", "damping"])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a non-negative"):
        booster(Gaussian(**{name: value})).fit(*sample(50))


def test_a_classifier_is_refused():
    X, y = sample(50)
    with pytest.raises(ValueError, match="is for regression"):
        GradientBoostingClassifier("gaussian").fit(X, y > 2)


@pytest.mark.parametrize("coverage", [0.01, 0.9, 0.999999])
def test_intervals_match_scipy(coverage):
    prediction = truth(sample(20)[0])
    expected = norm.interval(coverage, *prediction.T)
    np.testing.assert_allclose(prediction_interval(prediction, coverage), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("prediction", "coverage", "message"),
    [
        ([[0, 1]], 90, "between 0 and 1"),
        ([[0, 1]], np.nan, "between 0 and 1"),
        ([0, 1], 0.9, "a mean and a deviation"),
        ([[0, -1]], 0.9, "negative"),
    ],
)
def test_bad_intervals_are_refused(prediction, coverage, message):
    with pytest.raises(ValueError, match=message):
        prediction_interval(prediction, coverage)


def test_the_readme_example():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert names["inside"] == pytest.approx(0.9, abs=0.03)
