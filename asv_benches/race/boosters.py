"""The same boosted model in each library, through its fastest ordinary interface."""

from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from ..suite.data import predict
from .contest import OURS, Case, Contestant, Model
from .yggdrasil import from_lightgbm, ydf_model

ROUNDS = 100
RATE = 0.1
BINS = 255
L2 = 1.0
ROWS_PER_LEAF = 20


def _shared_parameters(leaves: int) -> dict[str, Any]:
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


def _forestkit(forestkit: ModuleType, case: Case, leaves: int) -> Model:
    estimator = getattr(forestkit, "GradientBoosting" + case.kind)(
        n_estimators=ROUNDS, subsample=1.0, n_jobs=case.threads, **_shared_parameters(leaves)
    )
    return Model(estimator.fit(case.data.X, case.data.y), partial(predict, estimator))


def _sklearn(ensemble: ModuleType, case: Case, leaves: int) -> Model:
    estimator = getattr(ensemble, "HistGradientBoosting" + case.kind)(
        max_iter=ROUNDS, **_shared_parameters(leaves)
    )
    return Model(estimator.fit(case.data.X, case.data.y), partial(predict, estimator))


def _lightgbm(lightgbm: ModuleType, case: Case, leaves: int, quantised: bool = False) -> Model:
    data = case.data
    parameters = {
        "objective": {0: "regression", 2: "binary"}.get(data.n_classes, "multiclass"),
        "num_class": data.n_classes if data.n_classes > 2 else 1,
        "learning_rate": RATE,
        "num_leaves": leaves,
        "min_data_in_leaf": ROWS_PER_LEAF,
        "lambda_l2": L2,
        "max_bin": BINS,
        "use_quantized_grad": quantised,
        "num_threads": case.threads,
        "verbosity": -1,
    }
    # Without `keep_training_booster`, training ends with a round trip through the text format.
    booster = lightgbm.train(
        parameters, lightgbm.Dataset(data.X, data.y), ROUNDS, keep_training_booster=True
    )
    return Model(booster, partial(booster.predict, num_threads=case.threads))


def _xgboost(xgboost: ModuleType, case: Case, leaves: int) -> Model:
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
    }
    matrix = xgboost.QuantileDMatrix(data.X, data.y, max_bin=BINS, nthread=case.threads)
    booster = xgboost.train(parameters, matrix, ROUNDS)
    return Model(booster, booster.inplace_predict)


def _first_curvature(case: Case) -> float:
    """Return a row's curvature in the first round: XGBoost bounds a leaf's curvature, not rows.

    Curvature falls as a classifier learns, so on easy sets XGBoost's later trees are smaller
    than the others', which favours it.
    """
    if not case.data.n_classes:
        return 1.0
    shares = np.bincount(case.data.y) / len(case.data.y)
    return float(np.mean(shares * (1 - shares)))


def _onedal(builders: ModuleType, case: Case) -> Model:
    with np.errstate(over="ignore"):  # LightGBM splits off missing values at 1e300
        estimator = builders.convert_model(_lightgbm_trees(case))
    return Model(estimator, partial(predict, estimator))


def _ydf(ydf: ModuleType, case: Case) -> Model:
    return ydf_model(from_lightgbm(ydf, _lightgbm_trees(case), case), case)


def _lightgbm_trees(case: Case) -> Any:
    return case.model(boosters(31)["lightgbm"]).estimator


@cache
def boosters(leaves: int) -> dict[str, Contestant]:
    """Return the contestants that fit trees of this size, by name."""
    contestant = partial(Contestant, boosted=True)
    contestants = [
        contestant(OURS, partial(_forestkit, leaves=leaves)),
        contestant("lightgbm", partial(_lightgbm, leaves=leaves)),
        contestant("lightgbm", partial(_lightgbm, leaves=leaves, quantised=True), variant="-quant"),
        contestant("xgboost", partial(_xgboost, leaves=leaves)),
        contestant("scikit-learn", partial(_sklearn, leaves=leaves)),
    ]
    return {each.name: each for each in contestants}


# These two race only at prediction, with LightGBM's trees.
ONEDAL = Contestant("onedal", _onedal, boosted=True)
YDF = Contestant("ydf", _ydf, boosted=True)
