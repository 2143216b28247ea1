import numpy as np
import pytest
from forestkit import GradientBoostingRegressor, losses
from forestkit.testing import check_loss
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from forestkit_survival import Cox


def sample(n=40):
    rng = np.random.default_rng(0)
    time, event = rng.integers(12, size=n).astype(float), rng.random(n) < 0.7
    return time, event, rng.integers(4, size=n).astype(float), rng.normal(size=n)


def slow_loss(time, event, weight, raw):
    share, total = weight / weight.sum(), 0
    for i in np.flatnonzero(event & (weight > 0)):
        at_risk = (time >= time[i]) & (weight > 0)
        total += share[i] * (logsumexp(raw[at_risk], b=share[at_risk]) - raw[i])
    return total


def test_is_registered():
    assert isinstance(losses.get("cox"), Cox)


def test_passes_the_checks():
    time, event, _, _ = sample(80)
    check_loss(Cox(), time, event=event)


@pytest.mark.parametrize("trend", [0, -200, 200])
def test_loss_and_gradient_match_the_definition(trend):
    time, event, weight, raw = sample()
    raw += trend * time
    objective = Cox().bind(time, weight, event=event)
    assert objective.loss(raw) == pytest.approx(slow_loss(time, event, weight, raw))
    gradient, curvature = objective.gradient(raw)
    up, down = (
        np.array([slow_loss(time, event, weight, raw + step) for step in size * np.eye(len(raw))])
        for size in (1e-3, -1e-3)
    )
    share = weight / weight.sum()
    assert_allclose(gradient * share, (up - down) / 2e-3, atol=1e-6)
    second = (up + down - 2 * slow_loss(time, event, weight, raw)) / 1e-6
    assert (curvature * share >= second - 1e-5).all()


def test_a_weight_is_a_repeated_row_and_zero_is_none():
    time, event, weight, raw = sample()
    weight[time == time.max()] = 0
    raw[weight == 0] = 1e6
    rows = np.arange(len(time)).repeat(weight.astype(int))
    weighted = Cox().bind(time, weight, event=event)
    repeated = Cox().bind(time[rows], None, event=event[rows])
    assert weighted.loss(raw) == pytest.approx(repeated.loss(raw[rows]))
    for ours, theirs in zip(weighted.gradient(raw), repeated.gradient(raw[rows]), strict=True):
        assert_allclose(ours[rows], theirs)
        assert not ours[weight == 0].any()


def test_needs_an_event_with_weight():
    with pytest.raises(ValueError, match="positive weight is censored"):
        Cox().bind(np.ones(2), np.array([0.0, 1]), event=np.array([1, 0]))


def test_boosting_finds_the_hazard_ratio_and_stops_early():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 4)).astype(float)
    lifetime, follow_up = rng.exponential(np.exp(-X[:, 0])), rng.exponential(2, 3000)
    model = GradientBoostingRegressor(
        loss="cox", n_estimators=500, max_depth=2, early_stopping=True, random_state=0
    ).fit(X, np.minimum(lifetime, follow_up), event=lifetime < follow_up)
    risk = model.predict(X)
    assert risk[X[:, 0] == 1].mean() - risk[X[:, 0] == 0].mean() == pytest.approx(1, abs=0.15)
    assert model.n_estimators_ < 500
