"""Extra per-row columns reach plugins, and stay with their rows."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from custom import Exposed, Quantile, Spread, Uplift
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from support import REGRESSORS, assert_same_trees, data_for, each, output, small

import forestkit as fk
from forestkit import criteria, losses

FOREST, BOOSTER = fk.RandomForestRegressor, fk.GradientBoostingRegressor
X, Y = data_for(FOREST)
SHIFT = np.random.default_rng(1).normal(size=len(Y)) * 5
FOLDS = KFold(3, shuffle=True, random_state=0)


# Each of these, given y and a shift, must do what its parent does given y - shift.


class ShiftedError(criteria.SquaredError):
    columns = ("shift",)

    def statistics(self, y, shift):
        return super().statistics(y - shift)


class UnshiftedError(criteria.SquaredError):
    """Runs through NumPy, as ShiftedError does."""

    def kernel(self):
        return None


class ShiftedSpread(Spread):
    columns = ("shift",)

    def statistics(self, y, shift):
        return super().statistics(y - shift)


class ShiftedQuantile(Quantile):
    columns = ("shift",)

    def loss(self, y, raw, shift):
        return super().loss(y - shift, raw)

    def gradient(self, y, raw, shift):
        return super().gradient(y - shift, raw)

    def leaf_value(self, y, raw, weight, shift):
        return super().leaf_value(y - shift, raw, weight)


class ShiftedCoupled(losses.Loss):
    columns = ("shift",)

    def bind(self, y, weight, shift):
        return losses.SquaredError().bind(y - shift, weight)


def pair(kind, **parameters):
    """An estimator that needs a shift, and its twin that does not."""
    if kind is BOOSTER:
        plugins = {"loss": ShiftedQuantile()}, {"loss": Quantile()}
    else:
        plugins = {"criterion": ShiftedError()}, {"criterion": UnshiftedError()}
    return [small(kind, **plugin, **parameters) for plugin in plugins]


@each(REGRESSORS)
@pytest.mark.parametrize("weight", [None, np.arange(len(Y)) % 3], ids=["unweighted", "weighted"])
def test_a_column_reaches_the_plugin(kind, weight):
    shifted, plain = pair(kind)
    assert_same_trees(shifted.fit(X, Y, weight, shift=SHIFT), plain.fit(X, Y - SHIFT, weight))


@pytest.mark.parametrize(
    "plugins", [(ShiftedError(), UnshiftedError()), (ShiftedSpread(), Spread())], ids=str
)
def test_columns_follow_bootstraps(plugins):
    shifted, plain = (
        small(FOREST, criterion=c, n_estimators=20, max_samples=0.5, max_depth=3, oob_score=True)
        for c in plugins
    )
    assert_same_trees(shifted.fit(X, Y, shift=SHIFT), plain.fit(X, Y - SHIFT))
    assert_array_equal(shifted.oob_prediction_, plain.oob_prediction_)


@pytest.mark.parametrize(
    "plugins", [(ShiftedQuantile(), Quantile()), (ShiftedCoupled(), "squared_error")], ids=str
)
@pytest.mark.parametrize("n_rows", [300, 20_000], ids=["whole", "chunks"])
def test_columns_follow_subsamples_validation_rows_and_leaves(plugins, n_rows):
    X, y = data_for(BOOSTER, n_rows, 2)
    shift = np.random.default_rng(1).normal(size=n_rows)
    shifted, plain = (
        small(BOOSTER, loss=loss, subsample=0.6, early_stopping=True, n_jobs=2) for loss in plugins
    )
    assert_same_trees(shifted.fit(X, y, shift=shift), plain.fit(X, y - shift))
    assert_array_equal(shifted.validation_score_, plain.validation_score_)
    assert_array_equal(shifted.predict(X), plain.predict(X))


@pytest.mark.parametrize("kind", [fk.DecisionTreeClassifier, fk.RandomForestClassifier])
def test_a_class_criterion_takes_columns(kind):
    class Relabelled(criteria.Gini):
        columns = ("flip",)

        def statistics(self, y, flip):
            return super().statistics(y ^ flip)

    y, flip = Y > 0, SHIFT > 0
    flipped = small(kind, criterion=Relabelled(), max_depth=3).fit(X, y ^ flip, flip=flip)
    assert_array_equal(output(flipped, X), output(small(kind, max_depth=3).fit(X, y), X))


def test_a_boosters_criterion_and_loss_each_get_their_own():
    class Shifted(losses.PointwiseLoss):
        columns = ("shift",)

        def gradient(self, y, raw, shift):
            return raw - y + shift, 1.0

    treated = (np.arange(len(Y)) % 2).astype(float)
    both = small(BOOSTER, loss=Shifted(), criterion=Uplift(30), min_samples_leaf=1)
    both.fit(X, Y, shift=SHIFT, treated=treated)
    one = clone(both).set_params(loss="squared_error").fit(X, Y - SHIFT, treated=treated)
    # The baseline is found numerically.
    assert_allclose(both.predict(X), one.predict(X), atol=1e-9)
    leaves = both.apply(X)[:, 0]
    assert len(set(leaves)) > 1
    assert min(treated[leaves == leaf].sum() for leaf in set(leaves)) >= 30


def test_an_exposure_gives_rates():
    group, exposure = np.repeat([0, 1], 50), np.linspace(0.5, 9, 100)
    model = BOOSTER(Exposed(), learning_rate=0.5, early_stopping=False)
    model.fit(group[:, np.newaxis], np.array([2, 30])[group] * exposure, exposure=exposure)
    # It has converged.
    assert_allclose(model.predict([[0], [1]]), [2, 30], rtol=1e-9)


@each([FOREST, BOOSTER])
@pytest.mark.parametrize(
    "column",
    [list(SHIFT), pd.Series(SHIFT, index=np.arange(len(Y))[::-1]), SHIFT.repeat(2)[::2]],
    ids=["list", "series", "strided"],
)
def test_any_array_like_is_taken_by_position(kind, column):
    shifted, plain = pair(kind)
    assert_same_trees(shifted.fit(X, Y, shift=column), plain.fit(X, Y - SHIFT))


@each([FOREST, BOOSTER])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, r"needs \['shift'\].*shift=\.\.\."),
        ({"shift": None}, r"needs \['shift'\]"),
        ({"shfit": SHIFT}, r"got \['shfit'\].*\['shift'\]"),
        ({"shift": SHIFT, "other": SHIFT}, r"got \['other'\]"),
        ({"shift": SHIFT[1:]}, r"shift has the shape \(199,\).*200 rows"),
        ({"shift": SHIFT[np.newaxis]}, r"shift has the shape \(1, 200\)"),
        ({"shift": 1.0}, r"shift has the shape \(\)"),
    ],
)
def test_a_wrong_column_is_a_clear_error(kind, columns, message):
    with pytest.raises(ValueError, match=message):
        pair(kind)[0].fit(X, Y, **columns)


@each(REGRESSORS)
def test_built_ins_take_no_columns(kind):
    with pytest.raises(ValueError, match=r"got \['shift'\].*\[\]"):
        small(kind).fit(X, Y, shift=SHIFT)


def test_a_plugin_cannot_change_a_column():
    class Scribbler(ShiftedError):
        def statistics(self, y, shift):
            shift[:] = 0

    with pytest.raises(ValueError, match="read-only"):
        small(FOREST, criterion=Scribbler()).fit(X, Y, shift=SHIFT)
    assert SHIFT.all() and SHIFT.flags.writeable


@pytest.fixture(params=["off", "on", "alias"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param != "off"):
        yield request.param


@pytest.fixture(params=[fk.DecisionTreeRegressor, FOREST, BOOSTER], ids=lambda k: k.__name__)
def routed(request, routing):
    """The two estimators, and the name under which the first expects its shift."""
    shifted, plain = pair(request.param, max_depth=3)
    if routing == "alias":
        return shifted.set_fit_request(shift="drift"), plain, "drift"
    return shifted, plain, "shift"


def in_pipeline(model):
    return Pipeline([("same", FunctionTransformer()), ("model", model)])


def test_pipeline(routing, routed):
    shifted, plain, name = routed
    name = "model__shift" if routing == "off" else name
    pipeline = in_pipeline(shifted).fit(X, Y, **{name: SHIFT})
    assert_array_equal(pipeline.predict(X), plain.fit(X, Y - SHIFT).predict(X))


def test_cross_validate(routed):
    shifted, plain, name = routed
    ours = cross_validate(shifted, X, Y, cv=FOLDS, params={name: SHIFT}, return_estimator=True)
    for model, (rows, _) in zip(ours["estimator"], FOLDS.split(X), strict=True):
        assert_same_trees(model, plain.fit(X[rows], (Y - SHIFT)[rows]))


def test_grid_search_over_a_pipeline(routing, routed):
    def mean_prediction(model, X, y):
        return model.predict(X).mean()

    shifted, plain, name = routed
    ours, theirs = (
        GridSearchCV(
            in_pipeline(m), {"model__max_depth": [1, 2]}, cv=FOLDS, scoring=mean_prediction
        )
        for m in (shifted, plain)
    )
    ours.fit(X, Y, **{"model__shift" if routing == "off" else name: SHIFT})
    theirs.fit(X, Y - SHIFT)
    assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.fixture
def routing_on():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@each([FOREST, BOOSTER])
def test_weights_are_routed_beside_a_column_once_requested(kind, routing_on):
    shifted, plain = pair(kind)
    weight = np.arange(len(Y)) % 3
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        in_pipeline(shifted).fit(X, Y, shift=SHIFT, sample_weight=weight)
    shifted.set_fit_request(sample_weight=True)
    pipeline = in_pipeline(clone(shifted))
    pipeline.fit(X, Y, shift=SHIFT, sample_weight=weight)
    assert_same_trees(pipeline["model"], plain.fit(X, Y - SHIFT, weight))


def test_requests_follow_the_plugin(routing_on):
    def requests(model):
        names = ("sample_weight", "exposure", "treated")
        asked = model.get_metadata_routing().fit.requests
        return {name: alias for name, alias in asked.items() if alias and name in names}

    model = small(BOOSTER).set_fit_request(sample_weight=True)
    assert requests(model) == {"sample_weight": True}
    model.set_params(loss=Exposed(), criterion=Uplift())
    assert requests(model) == {"sample_weight": True, "exposure": True, "treated": True}
    model.set_params(loss="squared_error", criterion="newton")
    assert requests(model) == {"sample_weight": True}


def test_a_dropped_plugin_takes_its_request_along(routing_on):
    model = pair(FOREST)[0].set_fit_request(sample_weight=True)
    model.set_params(criterion="squared_error")
    assert model.get_metadata_routing().fit.requests == {"sample_weight": True}


def test_routing_mistakes_are_clear_errors(routing_on):
    model = pair(FOREST)[0]
    with pytest.raises(TypeError, match=r"\['sample_weight', 'shift'\].*\['other'\]"):
        model.set_fit_request(other=True)
    with pytest.raises(TypeError, match="other"):
        in_pipeline(model).fit(X, Y, shift=SHIFT, other=SHIFT)
    with pytest.raises(ValueError, match=r"needs \['shift'\]"):
        in_pipeline(model).fit(X, Y)


def test_requests_need_routing_to_be_on():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        pair(FOREST)[0].set_fit_request(shift=True)
