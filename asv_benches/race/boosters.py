"""The same boosted model in each library, through its fastest ordinary interface."""

import math
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from ..suite.data import predict
from .contest import OURS, Case, Contestant, Error, Model
from .yggdrasil import from_lightgbm, ydf_model

ROUNDS = 100
RATE = 0.1
BINS = 255
L2 = 1.0
ROWS_PER_LEAF = 20

Changes = dict[str, Any]


def shared_parameters(leaves: int) -> dict[str, Any]:
    return {
        "learning_rate": RATE,
        "max_leaf_nodes": leaves,
        "max_depth": None,
        "min_samples_leaf": ROWS_PER_LEAF,
        "max_features": 1.0,
        "l2_regularization": L2,
        "max_bins": BINS,
        "early_stopping": False,
        "random_state": 0,
    }


def _forestkit(forestkit: ModuleType, case: Case, leaves: int, **changes: Any) -> Model:
    data = case.data
    kind = "Ranker" if "group" in data.columns else case.kind
    estimator = getattr(forestkit, "GradientBoosting" + kind)(
        n_estimators=case.n_trees(ROUNDS),
        subsample=1.0,
        n_jobs=case.threads,
        **shared_parameters(leaves),
    )
    estimator.set_params(**changes).fit(data.X, data.y, **data.columns)
    if "offset" in data.columns:
        return Model(estimator, lambda X: estimator.predict(X, offset=np.zeros(len(X))))
    return Model(estimator, partial(predict, estimator))


def _sklearn(ensemble: ModuleType, case: Case, leaves: int, **changes: Any) -> Model:
    estimator = getattr(ensemble, "HistGradientBoosting" + case.kind)(
        max_iter=case.n_trees(ROUNDS), **shared_parameters(leaves) | changes
    )
    return Model(estimator.fit(case.data.X, case.data.y), partial(predict, estimator))


def _lightgbm(lightgbm: ModuleType, case: Case, leaves: int, **changes: Any) -> Model:
    data = case.data
    parameters = {
        "objective": {0: "regression", 2: "binary"}.get(data.n_classes, "multiclass"),
        "num_class": data.n_classes if data.n_classes > 2 else 1,
        "learning_rate": RATE,
        "num_leaves": leaves,
        "min_data_in_leaf": ROWS_PER_LEAF,
        "lambda_l2": L2,
        "max_bin": BINS,
        "num_threads": case.threads,
        "verbosity": -1,
    } | changes
    group = data.columns.get("group")
    sizes = None if group is None else np.unique(group, return_counts=True)[1]
    rows = lightgbm.Dataset(data.X, data.y, group=sizes, init_score=data.columns.get("offset"))
    # Without `keep_training_booster`, training ends with a round trip through the text format.
    rounds = parameters.pop("n_estimators", case.n_trees(ROUNDS))
    booster = lightgbm.train(parameters, rows, rounds, keep_training_booster=True)
    return Model(booster, partial(booster.predict, num_threads=case.threads))


def _xgboost(xgboost: ModuleType, case: Case, leaves: int, **changes: Any) -> Model:
    data = case.data
    objectives = {0: "reg:squarederror", 2: "binary:logistic"}
    parameters = {
        "objective": objectives.get(data.n_classes, "multi:softprob"),
        "num_class": data.n_classes if data.n_classes > 2 else 0,
        "learning_rate": RATE,
        "tree_method": "hist",
        "grow_policy": "lossguide",
        "max_leaves": leaves,
        "max_depth": 0,
        "min_child_weight": ROWS_PER_LEAF * _first_curvature(case),
        "reg_lambda": L2,
        "max_bin": BINS,
        "nthread": case.threads,
    } | changes
    matrix = xgboost.QuantileDMatrix(
        data.X,
        data.y,
        qid=data.columns.get("group"),
        base_margin=data.columns.get("offset"),
        enable_categorical=True,
        max_bin=BINS,
        nthread=case.threads,
    )
    booster = xgboost.train(parameters, matrix, case.n_trees(ROUNDS))
    if "offset" in data.columns:
        return Model(booster, lambda X: booster.inplace_predict(X, base_margin=np.zeros(len(X))))
    return Model(booster, booster.inplace_predict)


def _catboost(catboost: ModuleType, case: Case, leaves: int, **changes: Any) -> Model:
    """Its trees are symmetric, with the nearest number of leaves."""
    parameters = {
        "iterations": case.n_trees(ROUNDS),
        "learning_rate": RATE,
        "depth": round(math.log2(leaves)),
        "l2_leaf_reg": L2,
        "border_count": BINS - 1,
        "boosting_type": "Plain",
        "bootstrap_type": "No",
        "random_strength": 0,
        "leaf_estimation_iterations": 1,
    }
    return default_catboost(catboost, case, **parameters | changes)


def default_catboost(catboost: ModuleType, case: Case, **parameters: Any) -> Model:
    X = case.data.X
    estimator = getattr(catboost, "CatBoost" + case.kind)(
        thread_count=case.threads, verbose=False, allow_writing_files=False, **parameters
    )
    categories = list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else []
    estimator.fit(X, case.data.y, cat_features=categories)
    return Model(estimator, partial(predict, estimator))


def default_forestkit(forestkit: ModuleType, case: Case) -> Model:
    kind = getattr(forestkit, "GradientBoosting" + case.kind)
    estimator = kind(n_jobs=case.threads, random_state=0).fit(case.data.X, case.data.y)
    return Model(estimator, partial(predict, estimator))


def _first_curvature(case: Case) -> float:
    """Return a row's curvature in the first round: XGBoost bounds a leaf's curvature, not rows.

    Curvature falls as a classifier learns, so on easy sets XGBoost's later trees are smaller
    than the others', which favours it.
    """
    if not case.data.n_classes:
        return 1.0
    y = case.data.y
    shares = y.mean(axis=0) if y.ndim > 1 else np.bincount(y) / len(y)
    return float(np.mean(shares * (1 - shares)))


def _onedal(builders: ModuleType, case: Case) -> Model:
    with np.errstate(over="ignore"):  # LightGBM splits off missing values at 1e300
        estimator = builders.convert_model(_lightgbm_trees(case))
    if hasattr(case.data.X, "to_arrow"):  # it reads no polars
        return Model(estimator, lambda X: predict(estimator, X.to_numpy()))
    return Model(estimator, partial(predict, estimator))


def _ydf(ydf: ModuleType, case: Case) -> Model:
    return ydf_model(from_lightgbm(ydf, _lightgbm_trees(case), case), case)


def _lightgbm_trees(case: Case) -> Any:
    return case.model(boosters(31)["lightgbm"]).estimator


_FITS = {
    OURS: _forestkit,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "scikit-learn": _sklearn,
    "catboost": _catboost,
}


def _fit(module: ModuleType, case: Case, library: str, leaves: int, changes: Changes) -> Model:
    settled = {name: each(case.data) if callable(each) else each for name, each in changes.items()}
    return _FITS[library](module, case, leaves, **settled)


def booster(
    library: str, changes: Changes, leaves: int = 31, variant: str = "", error: Error | None = None
) -> Contestant:
    """Return the common model but for these parameters, which may be functions of the set."""
    fit = partial(_fit, library=library, leaves=leaves, changes=changes)
    return Contestant(library, fit, boosted=True, variant=variant, error=error)


@cache
def boosters(leaves: int) -> dict[str, Contestant]:
    """Return the contestants that fit trees of this size, by name."""
    contestants = [
        booster(OURS, {}, leaves),
        booster("lightgbm", {}, leaves),
        booster("lightgbm", {"use_quantized_grad": True}, leaves, "-quant"),
        booster("xgboost", {}, leaves),
        booster("scikit-learn", {}, leaves),
    ]
    return {each.name: each for each in contestants}


DEFAULTS = [
    Contestant(OURS, default_forestkit, boosted=True),
    Contestant("catboost", default_catboost, boosted=True),
]
# These two race only at prediction, with LightGBM's trees.
ONEDAL = Contestant("onedal", _onedal, boosted=True)
YDF = Contestant("ydf", _ydf, boosted=True)
