import numpy as np
import pytest
from forestkit import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    criteria,
)
from forestkit.testing import check_criterion
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from forestkit_survival import LogRank


class InNumPy(LogRank):
    def kernel(self):
        return None


def sample(n, n_times=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    time = rng.exponential(np.exp(-X[:, 0]))
    if n_times:
        time = np.floor(time.argsort().argsort() * n_times / n)
    return X, time, rng.random(n) < 0.7, rng.uniform(0.2, 3, n)


def chi_squared(left, time, event, weight, tie_correction=False):
    excess = variance = 0
    for moment in set(time[event]):
        at_risk, died = time >= moment, (time == moment) & event
        n, d = weight[at_risk].sum(), weight[died].sum()
        share = weight[at_risk & left].sum() / n
        excess += weight[died & left].sum() - d * share
        variance += d * share * (1 - share) * ((n - d) / (n - 1) if tie_correction and d > 1 else 1)
    return excess**2 / variance if variance > 0 else -np.inf


def grow(criterion, X, time, event, weight=None, **parameters):
    model = DecisionTreeRegressor(criterion=criterion, random_state=0, **parameters)
    return model.fit(X, time, weight, event=event)


def assert_same_trees(one, other):
    assert_array_equal(one.tree_.feature, other.tree_.feature)
    assert_array_equal(one.tree_.threshold, other.tree_.threshold)
    assert_allclose(one.tree_.value, other.tree_.value)


def test_is_registered():
    assert isinstance(criteria.get("logrank"), LogRank)


def test_passes_the_checks():
    _, time, event, _ = sample(80, 20)
    check_criterion(LogRank(), time, event=event)


@pytest.mark.parametrize("tie_correction", [False, True])
@pytest.mark.parametrize("n_times", [None, 1, 4, 5, 17])
def test_every_cut_has_the_textbook_statistic(n_times, tie_correction):
    n = 40
    _, time, event, weight = sample(n, n_times)
    sides = [np.arange(n) <= cut for cut in range(n - 1)]
    expected = [chi_squared(left, time, event, weight, tie_correction) for left in sides]
    criterion = LogRank(tie_correction)
    assert_allclose(criterion.cut_gains(criterion.statistics(time, event=event), weight), expected)
    for left, gain in zip(sides, expected, strict=True):
        tree = grow(criterion, 1.0 - left[:, None], time, event, weight).tree_
        assert (tree.gain[0] if tree.node_count > 1 else -np.inf) == pytest.approx(gain)


@pytest.mark.parametrize(("n_times", "tie_correction"), [(None, False), (30, True)])
def test_agrees_with_scipy(n_times, tie_correction):
    X, time, event, _ = sample(3000, n_times)
    tree = grow(LogRank(tie_correction), X, time, event, max_depth=1).tree_
    left = X[:, tree.feature[0]] <= tree.threshold[0]
    sides = (stats.CensoredData.right_censored(time[s], ~event[s]) for s in (left, ~left))
    assert tree.gain[0] == pytest.approx(stats.logrank(*sides).statistic ** 2, rel=1e-9)


@pytest.mark.parametrize("tie_correction", [False, True])
@pytest.mark.parametrize("n_times", [None, 10])
def test_the_kernel_grows_the_trees_of_the_numpy_form(n_times, tie_correction):
    X, *outcome = sample(150, n_times)
    X[::7, 1] = np.nan
    trees = (grow(form(tie_correction), X, *outcome) for form in (LogRank, InNumPy))
    assert_same_trees(*trees)


def test_wild_weights_keep_their_precision():
    X, time, event, _ = sample(60)
    weight = 10 ** np.random.default_rng(1).uniform(-4, 4, 60)
    one, other = (grow(form(), X, time, event, weight, max_depth=2) for form in (LogRank, InNumPy))
    assert_same_trees(one, other)
    assert_allclose(one.tree_.gain, other.tree_.gain, rtol=1e-6)


@pytest.mark.parametrize("tie_correction", [False, True])
def test_a_weight_is_a_repeated_row(tie_correction):
    X, time, event, weight = sample(120, 25)
    counts = np.ceil(weight).astype(int)
    repeated = (array.repeat(counts, axis=0) for array in (X, time, event))
    criterion = LogRank(tie_correction)
    assert_same_trees(grow(criterion, X, time, event, counts), grow(criterion, *repeated))


@pytest.mark.parametrize("unit", [1e-40, 3, 1e40])
def test_gains_scale_with_weight(unit):
    X, time, event, weight = sample(120, 25)
    plain, scaled = (grow("logrank", X, time, event, weight * u, max_depth=4) for u in (1, unit))
    assert_same_trees(plain, scaled)
    assert_allclose(scaled.tree_.gain, plain.tree_.gain * unit)


def test_a_node_without_events_is_a_leaf_without_risk():
    X, time = np.arange(20.0)[:, None], np.arange(20.0)
    model = grow("logrank", X, time, time < 5)
    assert len(set(model.apply(X[5:]))) == 1
    assert not model.predict(X[5:]).any()


def test_monotone_constraints():
    X, time, event, weight = sample(200, 40)
    free = grow("logrank", X[:, :1], time, event, weight, max_depth=1)
    rising = grow("logrank", X[:, :1], time, event, weight, max_depth=1, monotonic_cst=[1])
    assert_same_trees(free, rising)
    model = grow("logrank", X, time, event, weight, monotonic_cst=[1, -1, 0])
    for feature, sign in (0, 1), (1, -1):
        assert (sign * (model.predict(X + np.eye(3)[feature]) - model.predict(X)) >= 0).all()


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_forests_find_the_risk_on_any_number_of_threads(forest):
    X, time, event, _ = sample(400)
    model = forest(20, criterion="logrank", min_samples_leaf=10, random_state=0)
    one, two = (model.set_params(n_jobs=n).fit(X, time, event=event).predict(X) for n in (1, 2))
    assert_array_equal(one, two)
    assert stats.spearmanr(one, X[:, 0]).statistic > 0.85


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(criterion="logrank"), GradientBoostingRegressor(loss="cox")]
)
@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, -2, 3], [1, 0, 1], "not negative, got -2"),
        ([1, np.nan, 3], [1, 0, 1], "NaN"),
        ([1, 2, 3], [1, 2, 0], "event must be 1 or True.*got 2"),
        ([1, 2, 3], [1, np.nan, 0], "event"),
        ([1, 2, 3], ["dead", "alive", "dead"], "event"),
        ([1, 2, 3], [[1], [0], [1]], "event"),
        ([1, 2, 3], [1, 0], "event"),
        ([1, 2, 3], [0, 0, 0], "Every row is censored"),
    ],
)
def test_bad_outcomes(model, time, event, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), time, event=event)


def test_bad_parameter():
    with pytest.raises(ValueError, match="tie_correction must be True or False"):
        grow(LogRank("efron"), *sample(10))
