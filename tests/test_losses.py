"""The loss contract, the built-ins' mathematics, and plugins' mistakes."""

import numpy as np
import pytest
from custom import LinEx, Quantile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from support import assert_same_splits, data_for, small

import forestkit as fk
from forestkit import losses
from forestkit.losses._links import kernels

REGRESSOR, CLASSIFIER = fk.GradientBoostingRegressor, fk.GradientBoostingClassifier
EPS = np.finfo(float).eps

EXACT = ["squared_error", "log_loss", "exponential"]
CASES = {name: (losses.get(name), 2) for name in [*EXACT, "poisson", "gamma", "tweedie"]} | {
    "huber": (losses.Huber(0.5), 2),
    "multiclass_log_loss": (losses.LogLoss(), 4),
    "linex": (LinEx(), 2),
}
every_loss = pytest.mark.parametrize(("loss", "n_classes"), CASES.values(), ids=CASES)


def rows_for(loss, n_classes, n_rows=37):
    rng = np.random.default_rng(0)
    classifies = loss.task == "classification"
    y = np.arange(n_rows, dtype=np.int32) % n_classes if classifies else rng.gamma(2, size=n_rows)
    raw = rng.normal(size=(loss.n_outputs(y), n_rows)).squeeze()
    return y, raw, rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("name", EXACT)
def test_second_derivatives_are_declared_exact(name):
    """So `check_loss` holds it to finite differences, as it does every gradient."""
    assert losses.get(name).exact_curvature


@every_loss
def test_the_baseline_is_the_best_constant(loss, n_classes):
    y, raw, weight = rows_for(loss, n_classes)
    objective = loss.bind(y, weight)
    constant = np.zeros_like(raw) + np.reshape(objective.baseline(), (-1, 1)).squeeze(-1)[..., None]
    gradient = objective.gradient(constant.reshape(raw.shape))[0]
    # Zero, but for the rounding of a sum of numbers near 1.
    assert_allclose(np.average(gradient, axis=-1, weights=weight), 0, atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 8, 9, 20_001])
def test_own_exp_and_log(n):
    rng = np.random.default_rng(n)
    # The kernels promise a few units in the last place.
    for x in (rng.uniform(-708, 709, n), rng.normal(size=n), rng.normal(size=n) * 1e-9):
        assert_allclose(kernels.exp(x), np.exp(x), rtol=4 * EPS)
        assert_allclose(kernels.log(np.exp(x)), np.log(np.exp(x)), rtol=4 * EPS)
        assert_allclose(kernels.sigmoid(x), special.expit(x), rtol=4 * EPS)
    raw = rng.normal(size=(5, n)) * 30
    assert_allclose(kernels.softmax(raw), special.softmax(raw, axis=0), rtol=8 * EPS)


def test_exp_and_log_at_their_fixed_points():
    assert_array_equal(kernels.exp(np.zeros(3)), 1)
    assert_array_equal(kernels.log(np.ones(3)), 0)


@pytest.mark.parametrize("raw", [np.array([-1e9, 1e9, 0]), np.eye(3) * -1e9, np.eye(3) * 1e9])
def test_log_loss_stays_finite_at_extreme_scores(raw):
    y, loss = np.array([1, 0, 1]), losses.LogLoss()
    assert np.isfinite([*loss.gradient(y, raw), loss.inverse_link(raw)]).all()
    assert np.isfinite(loss.loss(y, raw)).all()


@pytest.mark.parametrize("n", [1, 7, 600])
def test_log_loss_against_scipy(n):
    rng, loss = np.random.default_rng(n), losses.LogLoss()
    raw, classes, labels = rng.normal(size=(3, n)) * 9, rng.integers(3, size=n), rng.random((3, n))
    expected = -special.log_softmax(raw, axis=0)[classes, range(n)]
    assert_allclose(loss.loss(classes, raw), expected, atol=1e-14)
    for y, scores in ((labels > 0.5, raw), (labels[0] > 0.5, raw[0])):
        assert_allclose(loss.loss(y, scores), np.logaddexp(0, scores) - y * scores, atol=1e-14)
        assert_allclose(loss.gradient(y, scores)[0], special.expit(scores) - y, atol=1e-14)


def test_linex_converges_to_its_own_optimum():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=400)
    y = 3 * group + rng.normal(size=400)
    model = REGRESSOR(LinEx(), n_estimators=200, learning_rate=0.1, early_stopping=False).fit(
        group[:, np.newaxis], y
    )
    optimum = [-np.log(np.exp(-y[group == g]).mean()) for g in (0, 1)]
    # 0.9**200 of the way is left.
    assert_allclose(model.predict([[0], [1]]), optimum, atol=1e-6)


class Squared(losses.PointwiseLoss):
    def loss(self, y, raw):
        return (raw - y) ** 2 / 2

    def gradient(self, y, raw):
        return raw - y, np.ones_like(raw)


class Logistic(losses.PointwiseLoss):
    link = "logit"

    def loss(self, y, raw):
        return np.logaddexp(0, raw) - y * raw

    def gradient(self, y, raw):
        p = special.expit(raw)
        return p - y, p * (1 - p)


class Softmax(losses.PointwiseLoss):
    link = "logit"

    def n_outputs(self, y):
        return 3

    def loss(self, y, raw):
        return special.logsumexp(raw, axis=0) - raw[y, np.arange(len(y))]

    def gradient(self, y, raw):
        p = special.softmax(raw, axis=0)
        return p - np.equal.outer(range(3), y), p * (1 - p)


class Coupled(losses.Loss):
    """The general form, which is called on all rows at once."""

    def bind(self, y, weight):
        return Squared().bind(y, weight)


@pytest.mark.parametrize("copy", [Squared(), Coupled(), Logistic(), Softmax()], ids=repr)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_copy_of_a_built_in_gives_its_model(copy, early_stopping):
    X, y = data_for(REGRESSOR, 1500)
    kind, y = {
        Logistic: (CLASSIFIER, y > np.quantile(y, 0.95)),
        Softmax: (CLASSIFIER, np.digitize(y, [0, 2])),
    }.get(type(copy), (REGRESSOR, y + 500))
    weight = np.random.default_rng(0).integers(1, 6, len(y))
    built_in = small(kind, early_stopping=early_stopping).fit(X, y, weight)
    plugin = small(kind, early_stopping=early_stopping, loss=copy).fit(X, y, weight)
    assert_same_splits(plugin, built_in)
    method = "predict" if kind is REGRESSOR else "predict_proba"
    # The baseline is found numerically, and exp is NumPy's.
    assert_allclose(getattr(plugin, method)(X), getattr(built_in, method)(X), rtol=1e-9)
    assert_allclose(plugin.validation_score_, built_in.validation_score_, rtol=1e-9)


def test_leaf_value_replaces_the_newton_step():
    X, y = np.repeat([[0], [1]], 101, axis=0), np.r_[np.arange(101), 1000 + np.arange(101)]
    model = small(REGRESSOR, loss=Quantile(0.9), learning_rate=1.0, n_estimators=3).fit(X, y)
    # A baseline is taken away and added again.
    assert_allclose(model.predict([[0], [1]]), [90, 1090], rtol=1e-12)


def test_predictions_go_through_the_link():
    class Counts(losses.PointwiseLoss):
        link = "log"

        def gradient(self, y, raw):
            return np.exp(raw) - y, np.exp(raw)

    X, y = np.repeat([[0], [1]], 50, axis=0), np.repeat([2, 30], 50)
    model = REGRESSOR(Counts(), learning_rate=0.5).fit(X, y)
    # It has converged.
    assert_allclose(model.predict([[0], [1]]), [2, 30], rtol=1e-9)


def test_probabilities_are_offered_only_where_the_link_gives_them():
    class Margin(losses.PointwiseLoss):
        def gradient(self, y, raw):
            return raw - (2 * y - 1), 1.0

    X, y = data_for(CLASSIFIER, n_classes=2)
    model = small(CLASSIFIER, loss=Margin())
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model.fit(X, y), "predict_proba")
    assert model.score(X, y) > 0.8


def broken(**methods):
    return type("Broken", (Squared,), methods)()


LAST_TARGET = 0.125


def fail_on_the_last_chunk(self, y, raw):
    if y[-1] == LAST_TARGET:
        raise ZeroDivisionError("the plugin's own words")
    return raw - y, 1.0


def overwrite(self, y, raw):
    raw -= y
    return raw, 1.0


def with_gradient(gradient):
    return broken(gradient=gradient, baseline=lambda *_: 0.0)


PLUGIN = fk.PluginError
MISTAKES = {
    "nothing": (losses.PointwiseLoss(), NotImplementedError, "must define gradient"),
    "no_bind": (losses.Loss(), NotImplementedError, "must define bind"),
    "raises": (with_gradient(fail_on_the_last_chunk), ZeroDivisionError, "own words"),
    "overwrites": (with_gradient(overwrite), ValueError, "read-only"),
    "no_curvature": (with_gradient(lambda _, y, raw: raw - y), PLUGIN, "Broken.*curvature"),
    "no_curvature_nor_baseline": (
        broken(gradient=lambda _, y, raw: raw - y),
        PLUGIN,
        "Broken.*curvature",
    ),
    "shape": (with_gradient(lambda _, y, raw: (raw[1:], 1.0)), PLUGIN, "Broken.*shape"),
    "shape_without_baseline": (
        broken(gradient=lambda _, y, raw: ((raw - y)[:, np.newaxis], 1.0)),
        PLUGIN,
        "Broken.*shape",
    ),
    "negative": (with_gradient(lambda _, y, raw: (raw - y, -1.0)), PLUGIN, "Broken.*negative"),
    "nan": (with_gradient(lambda _, y, raw: (raw * np.nan, 1.0)), PLUGIN, "Broken.*NaN"),
    "nan_without_baseline": (
        broken(gradient=lambda _, y, raw: (raw * np.nan, 1.0)),
        PLUGIN,
        "Broken.*NaN",
    ),
    "baseline": (broken(baseline=lambda *_: [0, 1]), PLUGIN, r"Broken.*baseline\(\)"),
    "leaf_value": (broken(leaf_value=lambda *_: np.nan), PLUGIN, "Broken.*finite"),
    "loss_nan": (broken(loss=lambda _, y, raw: raw * np.nan), PLUGIN, r"Broken.*loss\(\).*NaN"),
    "link": (broken(link="probit"), ValueError, "link.*Broken"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_mistakes_get_clear_errors(mistake, n_jobs):
    loss, error, message = MISTAKES[mistake]
    model = small(REGRESSOR, loss=loss, n_jobs=n_jobs, early_stopping=True)
    X, y = data_for(REGRESSOR, 20_000, 2)
    y[-1] = LAST_TARGET
    with pytest.raises(error, match=message):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("kind", "loss", "message"),
    [
        (REGRESSOR, "log_loss", "log_loss.*classification"),
        (CLASSIFIER, "squared_error", "squared_error.*regression"),
        (CLASSIFIER, "exponential", "exponential.*2 classes"),
        (CLASSIFIER, Logistic(), "Logistic.*3 classes"),
    ],
)
def test_senseless_pairings_are_refused_by_name(kind, loss, message):
    with pytest.raises(ValueError, match=message):
        small(kind, loss=loss).fit(*data_for(kind))


def test_a_loss_without_curvature_steps_by_the_mean_gradient():
    class Median(losses.PointwiseLoss):
        def gradient(self, y, raw):
            return np.sign(raw - y), 0.0

    X = np.random.default_rng(0).normal(size=(1000, 2))
    assert REGRESSOR(loss=Median(), n_estimators=50).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.95
