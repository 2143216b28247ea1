import math

import numpy as np
import pytest
from forestkit_imbalance import Focal
from numpy.testing import assert_allclose

import forestkit as fk
from forestkit.testing import check_loss

each_gamma = pytest.mark.parametrize("gamma", [0, 0.5, 1, 2, 5])
each_size = pytest.mark.parametrize("n_classes", [2, 4])


def rows(n_classes, spread):
    rng = np.random.default_rng(0)
    raw = spread * rng.normal(size=200 if n_classes == 2 else (n_classes, 200))
    return rng.integers(n_classes, size=200).astype(float), raw


def slow_loss(y, raw, gamma):
    losses = []
    for label, scores in zip(y, raw.T, strict=True):
        odds = [math.exp(score) for score in (scores if raw.ndim == 2 else (0, scores))]
        p = odds[int(label)] / sum(odds)
        losses.append(-((1 - p) ** gamma) * math.log(p))
    return np.array(losses)


def test_the_name_is_registered():
    assert type(fk.losses.get("focal")) is Focal


@each_size
@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_it_keeps_the_contract(gamma, n_classes):
    check_loss(Focal(gamma), np.random.default_rng(0).integers(n_classes, size=200))


@each_size
@each_gamma
def test_it_agrees_with_the_definition_and_its_differences(gamma, n_classes):
    y, raw = rows(n_classes, 3)
    middle, h = slow_loss(y, raw, gamma), 1e-3
    assert_allclose(Focal(gamma).loss(y, raw), middle, atol=1e-12)
    gradient, curvature = np.atleast_2d(*Focal(gamma).gradient(y, raw))
    for output, unit in enumerate(np.eye(len(gradient))):
        step = h * (unit if raw.ndim == 1 else unit[:, None])
        above, below = slow_loss(y, raw + step, gamma), slow_loss(y, raw - step, gamma)
        second = (above - 2 * middle + below) / h**2
        assert_allclose(gradient[output], (above - below) / (2 * h), atol=1e-5)
        assert_allclose(curvature[output], second.clip(0), atol=1e-5)
        assert gamma < 1 or second.min() < -1e-3


@each_size
@each_gamma
def test_extreme_scores_stay_finite(gamma, n_classes):
    y, raw = rows(n_classes, 500)
    gradient, curvature = Focal(gamma).gradient(y, raw)
    assert all(np.isfinite(each).all() for each in (Focal(gamma).loss(y, raw), gradient, curvature))
    assert curvature.min() >= 0


@each_size
def test_gamma_zero_gives_the_model_of_log_loss(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    y = np.digitize(X[:, 0] + rng.normal(size=600), np.linspace(1, 2, n_classes - 1))
    focal, built_in = (
        fk.GradientBoostingClassifier(loss, n_estimators=10, random_state=0).fit(X, y)
        for loss in (Focal(gamma=0), "log_loss")
    )
    assert_allclose(focal.predict_proba(X), built_in.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("gamma", [-1, np.nan, np.inf, "2", None])
def test_a_meaningless_gamma_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma must be"):
        fk.GradientBoostingClassifier(Focal(gamma)).fit([[0], [1]], [0, 1])
