"""Local criteria and `FromLoss` against a slow oracle, and the numerical minimum that they share
with the default baseline."""

import numpy as np
import pytest
from custom import Exposed, Gaussian, LinEx, Quantile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from support import assert_same_splits, assert_same_trees, data_for, each, small

import forestkit as fk
from forestkit import criteria, losses
from forestkit.criteria import FromLoss
from forestkit.testing._oracle import Node, check_node, nodes_of

TREE, FOREST = fk.DecisionTreeRegressor, fk.RandomForestRegressor
BOOSTER = fk.GradientBoostingRegressor
X, Y = data_for(TREE, 120, 3, missing=0.1)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(Y)) * (np.arange(len(Y)) % 7 > 0)


def mean(y, w):
    return np.average(y, weights=w)


def linex_minimum(y, w):
    return np.log(w.sum()) - logsumexp(-y, b=w)


def quantile(y, w, level=0.8):
    """By trying each row. Uneven weights leave one minimum."""
    return y[np.argmin(Quantile(level).loss(y, y[:, np.newaxis]) @ w)]


def gaussian_minimum(y, w):
    return np.array([mean(y, w), np.log(mean((y - mean(y, w)) ** 2, w)) / 2])


MINIMA = {
    "squared": (losses.SquaredError(), mean),
    "linex": (LinEx(), linex_minimum),
    "quantile": (Quantile(0.8), quantile),
    "gaussian": (Gaussian(), gaussian_minimum),
}
every_minimum = pytest.mark.parametrize(("loss", "minimum"), MINIMA.values(), ids=MINIMA)
every_offset = pytest.mark.parametrize("offset", [0, 1e6, -1e6])


def fitted_nodes(model, weight=WEIGHT):
    assert model.get_n_leaves() > 3
    return nodes_of(model.tree_, X, np.flatnonzero(weight))


@every_minimum
@every_offset
def test_nodes_minimise_the_loss(loss, minimum, offset):
    y = Y + offset
    model = small(TREE, criterion=FromLoss(loss), max_depth=3, min_samples_leaf=5).fit(X, y, WEIGHT)
    for node, _, rows in fitted_nodes(model):
        # Near 1e6, doubles are 1e-10 apart.
        assert_allclose(
            model.tree_.value[node, 0], minimum(y[rows], WEIGHT[rows]), rtol=0, atol=1e-8
        )


class NewtonNode(Node):
    """The Newton gain at the known minimum, with every row given the mean curvature."""

    def __init__(self, loss, minimum, y, weight):
        super().__init__(FromLoss(loss), y[np.newaxis], weight)
        self.best = np.ravel(minimum(y, weight))
        raw = np.repeat(self.best[:, np.newaxis], len(y), axis=1)
        gradient, curvature = loss.gradient(y, raw if len(raw) > 1 else raw[0])
        self.gradient = np.atleast_2d(gradient)
        self.curvature = np.broadcast_to(curvature, raw.shape) @ weight / weight.sum()

    def value(self):
        return self.best

    def gains(self, splits):
        whole, *sides = (
            ((W @ self.gradient.T) ** 2 / self.curvature).sum(axis=1) / W.sum(axis=1)
            for W in (self.weight[np.newaxis], *self.side_weights(splits))
        )
        return sum(sides) - whole


@pytest.mark.parametrize("name", ["squared", "linex", "gaussian"])
@pytest.mark.parametrize("limit", [{"max_depth": 4}, {"max_leaf_nodes": 99}], ids=str)
def test_splits_have_the_best_newton_gain(name, limit):
    loss, minimum = MINIMA[name]
    model = small(TREE, criterion=FromLoss(loss), min_samples_leaf=6, **limit).fit(X, Y, WEIGHT)
    for node, depth, rows in fitted_nodes(model):
        output = NewtonNode(loss, minimum, Y[rows], WEIGHT[rows])
        # Gains within 2**-30 tie.
        check_node(model, node, depth, X[rows], [output], 1e-8 * WEIGHT[rows].sum())


@pytest.mark.parametrize("level", [0.3, 0.5, 0.8])
def test_at_a_kink_a_weight_equals_repeated_rows(level):
    """Rows on the kink change their gradient with the last bit of the node's value."""
    y, counts = Y.round(1), 1 + np.arange(len(Y)) % 3
    model = small(FOREST, criterion=FromLoss(Quantile(level)), bootstrap=False, n_estimators=1)
    weighted = model.fit(X, y, counts).estimators_[0].tree_
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).estimators_[0].tree_
    # The sums differ in their order only.
    assert_allclose(weighted.gain, repeated.gain, atol=1e-9)


@each([TREE, FOREST, fk.ExtraTreesRegressor])
@pytest.mark.parametrize(
    "limit",
    [{}, {"max_leaf_nodes": 7}, {"ccp_alpha": 0.05}, {"min_impurity_decrease": 0.05}],
    ids=str,
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_squared_error_gives_its_criterions_trees(kind, limit, n_outputs):
    y = Y if n_outputs == 1 else np.column_stack([Y, np.sin(Y)])
    local, plain = (
        small(kind, criterion=criterion, **limit).fit(X, y, WEIGHT)
        for criterion in (FromLoss("squared_error"), "squared_error")
    )
    assert_same_splits(local, plain)
    # The means are found numerically.
    assert_allclose(local.predict(X), plain.predict(X), atol=1e-11)
    assert_allclose(local.feature_importances_, plain.feature_importances_, atol=1e-11)


@pytest.mark.parametrize("limit", [{"ccp_alpha": 0.03}, {"max_leaf_nodes": 6}], ids=str)
def test_pruned_and_best_first_leaves_keep_their_own_minimum(limit):
    whole = small(TREE, criterion=FromLoss(LinEx())).fit(X, Y, WEIGHT)
    model = small(TREE, criterion=FromLoss(LinEx()), **limit).fit(X, Y, WEIGHT)
    assert model.get_n_leaves() < whole.get_n_leaves() / 4
    for node, _, rows in fitted_nodes(model):
        assert_allclose(model.tree_.value[node, 0], linex_minimum(Y[rows], WEIGHT[rows]), atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 4), ("exponential", 2)]
)
def test_classifiers_predict_each_nodes_shares(loss, n_classes):
    y = Y.argsort().argsort() * n_classes // len(Y)
    model = small(fk.DecisionTreeClassifier, criterion=FromLoss(loss), max_depth=4)
    model.fit(X, np.array(list("abcd"))[y], WEIGHT)
    for node, _, rows in fitted_nodes(model):
        shares = np.bincount(y[rows], WEIGHT[rows], n_classes) / WEIGHT[rows].sum()
        # The share of an absent class only tends to zero.
        assert_allclose(model.tree_.value[node, 0], shares, atol=1e-9)
    assert_array_equal(model.classes_, list("abcd")[:n_classes])


def test_columns_reach_the_loss_and_values_pass_through_its_link():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.5, 4, len(Y))
    y = rng.poisson(exposure * np.exp(Y / 2))
    model = small(TREE, criterion=FromLoss(Exposed()), max_depth=4)
    for node, _, rows in fitted_nodes(model.fit(X, y, WEIGHT, exposure=exposure)):
        rate = mean(y[rows], WEIGHT[rows]) / mean(exposure[rows], WEIGHT[rows])
        assert_allclose(model.tree_.value[node, 0], rate, atol=1e-9)


@each([FOREST, BOOSTER])
@pytest.mark.parametrize("loss", [LinEx(), Quantile(0.8)], ids=str)
def test_threads_change_no_bit(kind, loss):
    X, y = data_for(kind, 2000 if kind is BOOSTER else 200)
    options = {"criterion": FromLoss(loss), "max_depth": 3, "n_estimators": 4}
    assert_same_trees(*(small(kind, n_jobs=n, **options).fit(X, y) for n in (1, 3)))


class Scatter(criteria.LocalCriterion):
    """Predicts each node's mean and size, and splits on the distance from that mean."""

    def localise(self, statistics, weight, starts):
        sizes = np.add.reduceat(weight, starts)
        means = np.add.reduceat(statistics[0] * weight, starts) / sizes
        distance = np.abs(statistics - means.repeat(np.diff(starts, append=len(weight))))
        return np.stack([means, sizes]), distance

    def gain(self, left, right):
        return FromLoss().gain(left, right)


@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 999}, {"splitter": "random"}], ids=str)
def test_a_local_criterion_matches_the_oracle(limit):
    model = small(TREE, criterion=Scatter(), **limit).fit(X, Y, WEIGHT)
    for node, depth, rows in fitted_nodes(model):
        output = Node(Scatter(), Y[np.newaxis, rows], WEIGHT[rows])
        check_node(model, node, depth, X[rows], [output], 1e-8 * WEIGHT[rows].sum())


class Transposed(Scatter):
    def localise(self, statistics, weight, starts):
        return [part.T for part in super().localise(statistics, weight, starts)]


class Coupled(losses.Loss):
    pass


class Spoilt(losses.SquaredError):
    def __init__(self, gradient_factor=1.0, curvature=1.0):
        self.gradient_factor, self.curvature = gradient_factor, curvature

    def gradient(self, y, raw):
        return (raw - y) * self.gradient_factor, self.curvature


MISTAKES = {
    "nothing": (criteria.LocalCriterion(), {}, NotImplementedError, "must define localise"),
    "shape": (Transposed(), {}, fk.PluginError, r"Transposed.*localise\(\).*shapes"),
    "constraints": (Scatter(), {"monotonic_cst": [1, 0, 0]}, ValueError, "monotonic_cst.*Scatter"),
    "coupled": (FromLoss(Coupled()), {}, ValueError, "pointwise.*Coupled"),
    "unknown": (FromLoss("nothing"), {}, ValueError, "Unknown loss 'nothing'"),
    "column": (FromLoss(Exposed()), {}, ValueError, r"needs \['exposure'\]"),
    "nan": (FromLoss(Spoilt(np.nan)), {}, fk.PluginError, "Spoilt.*NaN"),
    "negative": (FromLoss(Spoilt(curvature=-1.0)), {}, fk.PluginError, "Spoilt.*negative"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_get_clear_errors(mistake):
    criterion, parameters, error, message = MISTAKES[mistake]
    with pytest.raises(error, match=message):
        small(TREE, criterion=criterion, max_depth=2, **parameters).fit(X, Y)


@every_minimum
@every_offset
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["unweighted", "weighted"])
def test_the_default_baseline_is_the_minimum(loss, minimum, offset, weight):
    # A count that leaves the quantile one minimum.
    y, weight = Y[:119] + offset, None if weight is None else weight[:119]
    expected = minimum(y, np.ones(len(y)) if weight is None else weight)
    assert_allclose(losses.PointwiseLoss.baseline(loss, y, weight), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["squared", "quantile"])
@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e30])
def test_the_default_baseline_has_no_unit(name, unit):
    loss, minimum = MINIMA[name]
    found = losses.PointwiseLoss.baseline(loss, Y * unit, WEIGHT)
    assert_allclose(found / unit, minimum(Y, WEIGHT), rtol=1e-9)


def test_the_default_baseline_ignores_rows_without_weight():
    """Their gradients overflow."""
    y = np.where(WEIGHT > 0, Y, -1e4)
    assert_allclose(LinEx().baseline(y, WEIGHT), linex_minimum(Y, WEIGHT), rtol=1e-11)


class Scaled(losses.SquaredError):
    def __init__(self, factor=1.0, scale=1.0):
        self.factor, self.scale = factor, scale

    def gradient(self, y, raw):
        return (raw - y) * self.factor, self.factor

    def curvature_scale(self, y, weight):
        return self.scale


def test_the_penalty_counts_in_typical_rows():
    def fit(loss):
        return small(BOOSTER, loss=loss, l2_regularization=5.0).fit(X, Y)

    assert_same_trees(fit(Scaled(2.0**-30, 2.0**-30)), fit("squared_error"))
    assert np.ptp(fit(Scaled(2.0**-30)).predict(X)) < 1e-6


def test_each_output_has_its_own_curvature_scale():
    near, far = (small(BOOSTER, loss=Gaussian()).fit(X, Y * unit).predict(X) for unit in (1, 1e6))
    assert np.ptp(near[:, 0]) > 1
    # Histograms round the gradients, but leaves do not.
    assert_allclose((far - [0, np.log(1e6)]) / [1e6, 1], near, atol=1e-8)


@pytest.mark.parametrize("scale", [0.0, -1.0, np.nan, np.inf, [1.0, 1.0]])
def test_a_bad_curvature_scale_is_a_clear_error(scale):
    with pytest.raises(fk.PluginError, match=r"Scaled.*curvature_scale\(\)"):
        small(BOOSTER, loss=Scaled(scale=scale)).fit(X, Y)
