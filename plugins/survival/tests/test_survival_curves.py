import pickle
import tracemalloc

import numpy as np
import pytest
from forestkit import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from numpy.testing import assert_allclose, assert_array_equal

from forestkit_survival import SurvivalCurves

SETTINGS = {"criterion": "logrank", "min_samples_leaf": 8, "random_state": 0}


def sample(n=120, decimals=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    time = rng.exponential(np.exp(-X[:, 0])).round(decimals)
    return X, time, rng.random(n) < 0.7, rng.uniform(0.1, 2, n) * (rng.random(n) < 0.9)


def slow_curves(time, event, weight, times):
    moments = np.unique(time[event & (weight > 0)])
    hazard = np.array(
        [weight[event & (time == t)].sum() / weight[time >= t].sum() for t in moments]
    )
    return [[np.prod(1 - hazard[moments <= t]), hazard[moments <= t].sum()] for t in times]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(**SETTINGS),
        RandomForestRegressor(3, **SETTINGS),
        RandomForestRegressor(3, max_samples=0.5, **SETTINGS),
        ExtraTreesRegressor(3, **SETTINGS),
    ],
)
def test_curves_are_the_means_of_the_leaves(model):
    X, time, event, weight = sample()
    curves = SurvivalCurves(model.fit(X, time, weight, event=event), X, time, event, weight)
    times, expected = [1, -1, 0, 0.35, np.inf, 1, 0.3], []
    for i, tree in enumerate(getattr(model, "estimators_", [model])):
        if getattr(model, "bootstrap", False):
            weight = np.bincount(model.estimators_samples_[i], minlength=len(X))
        leaves = tree.apply(X)
        expected.append(
            [slow_curves(time, event, weight * (leaves == a), times) for a in leaves[:9]]
        )
    survival, hazard = np.mean(expected, axis=0).transpose(2, 0, 1)
    assert_allclose(curves.survival(X[:9], times), survival, atol=1e-12)
    assert_allclose(curves.cumulative_hazard(X[:9], times), hazard)
    assert_allclose(curves.cumulative_hazard(X).sum(axis=1), model.predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(curves)).survival(X), curves.survival(X))


def test_a_tree_that_drew_no_event():
    X, time, _, _ = sample()
    event = np.arange(len(X)) == 0
    model = RandomForestRegressor(10, max_samples=20, **SETTINGS).fit(X, time, event=event)
    hazard = SurvivalCurves(model, X, time, event).cumulative_hazard(X)
    assert_allclose(hazard[:, 0], model.predict(X))


def test_memory_is_modest_with_thousands_of_times():
    X, time, event, _ = sample(6000, decimals=9)
    model = RandomForestRegressor(10, **SETTINGS).fit(X, time, event=event)
    tracemalloc.start()
    curves = SurvivalCurves(model, X, time, event)
    curves.survival(X, [0.5, 1, 2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(curves.times) > 4000
    assert peak < 8e6
    assert_allclose(curves.cumulative_hazard(X[:600]).sum(axis=1), model.predict(X[:600]))


def test_mistakes():
    X, time, event, weight = sample()
    model = RandomForestRegressor(3, **SETTINGS)
    with pytest.raises(ValueError, match="not fitted"):
        SurvivalCurves(model, X, time, event)
    with pytest.raises(TypeError, match="forest or tree"):
        SurvivalCurves(GradientBoostingRegressor(), X, time, event)
    model.fit(X, time, event=event)
    with pytest.raises(ValueError, match="same number of rows"):
        SurvivalCurves(model, X[1:], time, event)
    for rows in slice(50), slice(None, None, -1):
        with pytest.raises(ValueError, match="fitted on"):
            SurvivalCurves(model, X[rows], time[rows], event[rows])
    curves = SurvivalCurves(model, X, time, event)
    with pytest.raises(ValueError, match="without NaN"):
        curves.survival(X, [np.nan])
    model.fit(X, time, weight, event=event)
    with pytest.raises(ValueError, match="has changed"):
        curves.survival(X)
