"""Imported models predict as their own libraries do."""

from exchanged import FRAME, FRAME_SIGNAL, FULL, GAPS, SIGNAL, N, around_thresholds, target

# isort: split
import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

from forestkit.inspection import shap_values
from forestkit.interop import from_model
from forestkit.interop._preorder import before_rounding

FEW = {"n_estimators": 3, "random_state": 0}
XGB = FEW | {"max_depth": 3, "n_jobs": 1}
LGB = FEW | {"num_leaves": 8, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2, "cat_smooth": 1}
HIST = {"max_iter": 3, "max_leaf_nodes": 8}
TREES_TAKE_CATEGORIES = "categorical_features" in tree.DecisionTreeRegressor().get_params()


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def assert_agree(ours, theirs, X):
    # XGBoost adds up in float32.
    tolerance = 1e-5 if isinstance(theirs, xgboost.XGBModel) else 1e-12
    if not is_classifier(theirs):
        return assert_allclose(ours.predict(X), theirs.predict(X), tolerance, tolerance)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=False)
    own, other = ours.predict_proba(X), theirs.predict_proba(X)
    if isinstance(own, list):
        own, other = np.hstack(own), np.hstack(other)
    assert_allclose(own, other, tolerance, tolerance)


def test_a_moved_threshold_is_the_last_value_that_rounds_below():
    rng, largest = np.random.default_rng(0), float(np.finfo(np.float32).max)
    drawn = rng.normal(size=500) * 10.0 ** rng.integers(-50, 38, 500)
    limits = np.array([*drawn, *np.float32(drawn), 0, largest, -largest, 1e300, -1e300, -np.inf])
    edge = before_rounding(limits)
    with np.errstate(over="ignore"):
        assert (np.float32(edge) <= limits).all()
        assert (np.float32(np.nextafter(edge, np.inf)) > limits).all()


MODELS = [
    (tree.DecisionTreeClassifier(), "names"),
    (tree.DecisionTreeRegressor(min_samples_split=N + 1), "number"),
    (tree.ExtraTreeRegressor(max_depth=5), "numbers"),
    (ensemble.RandomForestClassifier(max_depth=4, **FEW), "outputs"),
    (ensemble.ExtraTreesRegressor(max_leaf_nodes=9, **FEW), "number"),
    (ensemble.HistGradientBoostingClassifier(**HIST), "names"),
    (ensemble.HistGradientBoostingRegressor(loss="poisson", **HIST), "positive"),
    (ensemble.GradientBoostingClassifier(**FEW), "names"),
    (ensemble.GradientBoostingClassifier(loss="exponential", **FEW), "binary"),
    (ensemble.GradientBoostingRegressor(loss="quantile", init="zero", **FEW), "number"),
    (ensemble.AdaBoostClassifier(**FEW), "binary"),
    (ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), **FEW), "names"),
    (xgboost.XGBClassifier(**XGB), "binary"),
    (xgboost.XGBClassifier(num_parallel_tree=2, subsample=0.7, **XGB), "classes"),
    (xgboost.XGBClassifier(objective="multi:softmax", **XGB), "classes"),
    (xgboost.XGBClassifier(**XGB), "labels"),
    (xgboost.XGBRegressor(**XGB), "numbers"),
    (xgboost.XGBRegressor(multi_strategy="multi_output_tree", **XGB), "numbers"),
    (xgboost.XGBRegressor(tree_method="exact", gamma=50, **XGB), "number"),
    (xgboost.XGBRegressor(booster="dart", rate_drop=0.9, verbosity=0, **XGB), "number"),
    (xgboost.XGBRegressor(objective="reg:logistic", **XGB), "binary"),
    (xgboost.XGBRegressor(objective="binary:logitraw", **XGB), "binary"),
    (
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9], **XGB),
        "number",
    ),
    (
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.5, 0.51], **XGB),
        "number",
    ),
    *[
        (xgboost.XGBRegressor(objective=name, **XGB), "positive")
        for name in (
            *("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"),
            *("reg:absoluteerror", "reg:pseudohubererror", "reg:squaredlogerror"),
        )
    ],
    (lightgbm.LGBMClassifier(sigmoid=0.7, **LGB), "binary"),
    (lightgbm.LGBMClassifier(**LGB), "names"),
    (lightgbm.LGBMClassifier(objective="multiclassova", **LGB), "names"),
    (lightgbm.LGBMClassifier(boosting_type="rf", subsample=0.5, subsample_freq=1, **LGB), "binary"),
    (lightgbm.LGBMRegressor(boosting_type="dart", use_missing=False, **LGB), "number"),
    (lightgbm.LGBMRegressor(min_child_samples=N, **LGB), "number"),
    (lightgbm.LGBMRegressor(objective="cross_entropy", **LGB), "binary"),
    *[
        (lightgbm.LGBMRegressor(objective=name, **LGB), "positive")
        for name in ("poisson", "gamma", "tweedie", "quantile", "l1", "huber", "fair", "mape")
    ],
]


@pytest.mark.parametrize(("model", "kind"), MODELS, ids=[type(m).__name__ for m, _ in MODELS])
@pytest.mark.filterwarnings("ignore:.*dart. is deprecated")
def test_predictions_agree_at_and_next_to_each_threshold(model, kind):
    takes_gaps = model.__sklearn_tags__().input_tags.allow_nan
    X = GAPS if takes_gaps else FULL
    theirs = clone(model).fit(X, target(kind))
    ours = pickle.loads(pickle.dumps(from_model(theirs)))
    probes = around_thresholds(ours, X)
    if takes_gaps:
        # The second column had no missing values in training.
        probes = np.concatenate([probes, X * [1, np.nan, 1]])
    assert_agree(ours, theirs, probes)
    assert_agree(ours, theirs, probes.astype(np.float32))


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(enable_categorical=True, **XGB),
        xgboost.XGBRegressor(enable_categorical=True, max_cat_to_onehot=99, **XGB),
        lightgbm.LGBMRegressor(**LGB),
        ensemble.HistGradientBoostingRegressor(**HIST),
        *[
            kind(max_depth=5, categorical_features="from_dtype", **FEW)
            for kind in (ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)
            if TREES_TAKE_CATEGORIES
        ],
    ],
    ids=lambda model: type(model).__name__,
)
# scikit-learn's forests say this of their own encoded X.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names, but (Random|Extra)")
def test_categories_match_by_value(model):
    ours = from_model(model.fit(FRAME, FRAME_SIGNAL))
    assert ours.is_categorical_.tolist() == [False, True, False, True]
    assert ours.feature_names_in_.tolist() == list(FRAME)
    shuffled = FRAME.apply(
        lambda column: column.sample(frac=1, random_state=len(column.name)).array
    )
    assert_agree(ours, model, shuffled)
    assert_array_equal(ours.predict(FRAME.astype({"town": object})), ours.predict(FRAME))


def test_categories_beyond_ascii():
    names = ["Łódź", "Oslo", "東京", "Bern", "Zürich"]
    X = FRAME.assign(town=FRAME["town"].cat.rename_categories(names))
    theirs = xgboost.XGBRegressor(enable_categorical=True, **XGB).fit(X, FRAME_SIGNAL)
    if xgboost.__version__.startswith(("3.1.", "3.2.", "3.3.")):
        with pytest.raises(ValueError, match=r"categories of the columns \['town'\]"):
            from_model(theirs)
    else:
        assert from_model(theirs).categories_[1].tolist() == names
    assert_agree(from_model(theirs, categories={"town": names}), theirs, X)


def test_bare_codes():
    X = np.column_stack([FULL[:, 0], FRAME["shop"].astype(float)])
    others = np.column_stack([np.zeros(300), np.arange(300)])
    theirs = lightgbm.LGBMRegressor(**LGB).fit(X, FRAME_SIGNAL, categorical_feature=[1])
    assert_agree(from_model(theirs), theirs, np.concatenate([X, others]))
    X[::3, 1] = np.nan
    theirs = xgboost.XGBRegressor(feature_types=["q", "c"], enable_categorical=True, **XGB)
    theirs.fit(X, FRAME_SIGNAL)
    with pytest.raises(ValueError, match=r"does not record the categories of the columns \[1\]"):
        from_model(theirs)
    with pytest.raises(ValueError, match="only 3 categories"):
        from_model(theirs, categories={1: range(3)})
    assert_agree(
        from_model(theirs, categories={1: range(300)}), theirs, np.concatenate([X, others])
    )


def test_ordered_categories_of_lightgbm_need_naming():
    X = FRAME.assign(town=FRAME["town"].cat.as_ordered())
    theirs = lightgbm.LGBMRegressor(**LGB).fit(X, FRAME_SIGNAL)
    with pytest.raises(ValueError, match="which 2 of its columns"):
        from_model(theirs)
    named = {name: X[name].cat.categories for name in ("town", "shop")}
    assert_agree(from_model(theirs, categories=named), theirs, X)


@pytest.mark.parametrize("labels", [["floor size", "home town", "a_b", "c"], range(4)])
def test_labels_that_the_libraries_rewrite(labels):
    X = FRAME.set_axis(labels, axis=1)
    for theirs in (
        lightgbm.LGBMRegressor(**LGB),
        xgboost.XGBRegressor(enable_categorical=True, **XGB),
    ):
        assert_agree(from_model(theirs.fit(X, FRAME_SIGNAL)), theirs, X)


def test_early_stopping_and_boosters():
    noise = [(GAPS, -SIGNAL)]
    theirs = xgboost.XGBRegressor(early_stopping_rounds=1, **XGB)
    theirs.fit(GAPS, SIGNAL, eval_set=noise, verbose=False)
    assert from_model(theirs).n_estimators_ == 1
    assert_agree(from_model(theirs), theirs, GAPS)
    whole = theirs.get_booster()
    assert_allclose(from_model(whole).predict(GAPS), whole.inplace_predict(GAPS), atol=1e-5)
    rows = lightgbm.Dataset(GAPS, target("classes"))
    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, rows, 2)
    assert_allclose(from_model(booster).predict_proba(GAPS), booster.predict(GAPS))


@pytest.mark.parametrize("model", [xgboost.XGBRanker(**XGB), lightgbm.LGBMRanker(**LGB)])
def test_rankers(model):
    model.fit(GAPS, target("classes"), group=[30] * 10)
    assert type(from_model(model)).__name__ == "GradientBoostingRanker"
    assert_agree(from_model(model), model, GAPS)


def test_shap_values_and_importances_agree():
    theirs = xgboost.XGBClassifier(**XGB).fit(GAPS, target("binary"))
    expected = theirs.get_booster().predict(xgboost.DMatrix(GAPS), pred_contribs=True)
    assert_allclose(shap_values(from_model(theirs), GAPS).values, expected[:, :-1], atol=1e-5)
    theirs = lightgbm.LGBMRegressor(**LGB).fit(FRAME, FRAME_SIGNAL)
    expected = theirs.predict(FRAME, pred_contrib=True)
    assert_allclose(shap_values(from_model(theirs), FRAME).values, expected[:, :-1], atol=1e-9)
    theirs = ensemble.RandomForestClassifier(max_depth=4, **FEW).fit(GAPS, target("names"))
    assert_allclose(from_model(theirs).feature_importances_, theirs.feature_importances_)


def test_an_imported_booster_can_be_refitted_but_not_continued():
    ours = from_model(xgboost.XGBRegressor(**XGB).fit(GAPS, SIGNAL))
    with pytest.raises(ValueError, match="absent entries of a sparse X as missing"):
        ours.predict(sparse.csr_array(FULL))
    with pytest.raises(ValueError, match="an imported model"):
        ours.set_params(warm_start=True).fit(GAPS, SIGNAL)
    assert ours.set_params(warm_start=False).fit(sparse.csr_array(FULL), SIGNAL).n_estimators_


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (xgboost.XGBRegressor(missing=0, **XGB), "missing=0"),
        (xgboost.XGBRegressor(booster="gblinear", verbosity=0, **FEW), "gblinear"),
        (xgboost.XGBClassifier(objective="binary:hinge", **XGB), "binary:hinge"),
        (xgboost.XGBClassifier(objective="binary:logitraw", **XGB), "no probabilities"),
        (lightgbm.LGBMRegressor(zero_as_missing=True, **LGB), "zero_as_missing"),
        (lightgbm.LGBMRegressor(linear_tree=True, **LGB), "linear_tree"),
        (lightgbm.LGBMRegressor(reg_sqrt=True, **LGB), "reg_sqrt"),
        (ensemble.GradientBoostingRegressor(init=tree.ExtraTreeRegressor(), **FEW), "init=Extra"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*gblinear. is deprecated")
def test_what_cannot_be_expressed_is_refused_by_name(model, named):
    with pytest.raises(ValueError, match=named):
        from_model(model.fit(FULL, target("binary")))


def test_bad_arguments():
    for model in (xgboost.XGBRegressor(), lightgbm.LGBMRegressor(), tree.DecisionTreeRegressor()):
        with pytest.raises(NotFittedError):
            from_model(model)
    with pytest.raises(TypeError, match="got Ridge"):
        from_model(linear_model.Ridge())
    with pytest.raises(ValueError, match=r"names \['town'\]"):
        from_model(lightgbm.LGBMRegressor(**LGB).fit(FULL, SIGNAL), categories={"town": "ab"})
