"""Each loss and option of boosting, in the words of each library that has it."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn import metrics

from ..suite.data import Dataset
from .boosters import Changes, booster
from .contest import OURS, Contestant, Error, load

LEVELS = [0.1, 0.5, 0.9]


def _field(ours: Changes, error: Error | None = None, **peers: Changes) -> list[Contestant]:
    libraries = {OURS: ours} | {name.replace("_", "-"): each for name, each in peers.items()}
    return [booster(name, changes, error=error) for name, changes in libraries.items()]


def _pinball(levels: list[float], data: Dataset, prediction: np.ndarray) -> float:
    residual = data.y_test[:, None] - prediction.reshape(-1, len(levels))
    return float((residual * (np.array(levels) - (residual < 0))).mean())


def _deviance(power: float, data: Dataset, prediction: np.ndarray) -> float:
    mean = prediction * np.exp(data.test_columns.get("offset", 0.0))
    return float(metrics.mean_tweedie_deviance(data.y_test, mean.astype(float), power=power))


def _delta(data: Dataset) -> float:
    return float(np.median(np.abs(data.y - np.median(data.y))))


def _huber(data: Dataset, prediction: np.ndarray) -> float:
    return float(special.huber(_delta(data), data.y_test - prediction).mean())


def _label_loss(data: Dataset, prediction: np.ndarray) -> float:
    return float(metrics.log_loss(data.y_test.ravel(), np.ravel(prediction)))


def _ndcg_shortfall(data: Dataset, prediction: np.ndarray) -> float:
    group, gain = data.test_columns["group"], 2**data.y_test - 1
    queries = [rows for rows in group == np.unique(group)[:, None] if np.ptp(gain[rows])]
    return 1 - float(
        np.mean([metrics.ndcg_score([gain[q]], [prediction[q]], k=10) for q in queries])
    )


def _our_loss(name: str, parameter: Any) -> Changes:
    def make(data: Dataset) -> Any:
        kind = getattr(load(OURS).losses, name)
        return kind(parameter(data) if callable(parameter) else parameter)

    return {"loss": make}


def _directions(data: Dataset) -> list[int]:
    """Bind the three features that correlate most with y."""
    X, y = np.nan_to_num(data.X[:5000]), data.y[:5000]
    trend = (y - y.mean()) @ X / np.where(X.std(axis=0) > 0, X.std(axis=0), np.inf)
    return (np.sign(trend) * (np.abs(trend) >= np.sort(np.abs(trend))[-3])).astype(int).tolist()


def _halves(data: Dataset) -> list[list[int]]:
    return [half.tolist() for half in np.array_split(np.arange(data.X.shape[1]), 2)]


def _gain(data: Dataset) -> float:
    """About what a split of pure noise gains."""
    return 1.0 if data.n_classes else float(data.y.var()) / 10


def _step(data: Dataset) -> float:
    return 1.0 if data.n_classes else float(data.y.std())


# XGBoost bounds a leaf's curvature, which for these losses is in the units of y.
def _rows_of_curvature(power: float, data: Dataset) -> float:
    return 20 * float(data.y.mean()) ** (2 - power)


def _deviance_field(name: str, power: float, objective: str, **more: Changes) -> list[Contestant]:
    return _field(
        {"loss": name},
        partial(_deviance, power),
        lightgbm={"objective": name},
        xgboost={"objective": objective, "min_child_weight": partial(_rows_of_curvature, power)},
        **more,
    )


LOSSES = {
    "absolute-error": _field(
        {"loss": "absolute_error"},
        partial(_pinball, [0.5]),
        lightgbm={"objective": "l1"},
        xgboost={"objective": "reg:absoluteerror"},
        scikit_learn={"loss": "absolute_error"},
    ),
    "huber": _field(
        _our_loss("Huber", _delta), _huber, lightgbm={"objective": "huber", "alpha": _delta}
    ),
    "quantile": _field(
        _our_loss("Quantile", 0.9),
        partial(_pinball, [0.9]),
        lightgbm={"objective": "quantile", "alpha": 0.9},
        xgboost={"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        scikit_learn={"loss": "quantile", "quantile": 0.9},
    ),
    "quantiles": _field(
        _our_loss("Quantile", LEVELS),
        partial(_pinball, LEVELS),
        xgboost={"objective": "reg:quantileerror", "quantile_alpha": LEVELS},
        catboost={"loss_function": f"MultiQuantile:alpha={','.join(map(str, LEVELS))}"},
    ),
    "poisson": _deviance_field("poisson", 1, "count:poisson", scikit_learn={"loss": "poisson"}),
    "gamma": _deviance_field("gamma", 2, "reg:gamma", scikit_learn={"loss": "gamma"}),
    "tweedie": _deviance_field("tweedie", 1.5, "reg:tweedie"),
}
EXPOSURE = _deviance_field("poisson", 1, "count:poisson")[:2]
RANKING = _field({}, _ndcg_shortfall, lightgbm={"objective": "lambdarank"})
MULTI_LABEL = _field({}, _label_loss, xgboost={}, catboost={"loss_function": "MultiLogloss"})

_SYMMETRIC = {
    "grow_policy": "symmetric",
    "max_depth": 5,
    "max_leaf_nodes": 32,
    "min_samples_leaf": 1,
}
OPTIONS = {
    "l1": _field(
        {"l1_regularization": _step}, lightgbm={"lambda_l1": _step}, xgboost={"reg_alpha": _step}
    ),
    "min-gain": _field(
        {"min_split_gain": _gain}, lightgbm={"min_gain_to_split": _gain}, xgboost={"gamma": _gain}
    ),
    "min-curvature": _field(
        {"min_curvature_leaf": 30.0},
        lightgbm={"min_sum_hessian_in_leaf": 30.0},
        xgboost={"min_child_weight": 30.0},
    ),
    "max-step": _field(
        {"max_step": _step}, lightgbm={"max_delta_step": _step}, xgboost={"max_delta_step": _step}
    ),
    "depthwise": _field(
        {"grow_policy": "depthwise", "max_depth": 6, "max_leaf_nodes": 64},
        lightgbm={"max_depth": 6, "num_leaves": 64},
        xgboost={"grow_policy": "depthwise", "max_depth": 6, "max_leaves": 0},
    ),
    "subsample": _field(
        {"subsample": 0.5},
        lightgbm={"bagging_fraction": 0.5, "bagging_freq": 1},
        xgboost={"subsample": 0.5},
    ),
    "goss": _field(
        {"sampling": "goss", "subsample": 0.3},
        lightgbm={"data_sample_strategy": "goss", "top_rate": 0.2, "other_rate": 0.1},
    ),
    "tree-features": _field(
        {"max_features_per_tree": 0.5},
        lightgbm={"feature_fraction": 0.5},
        xgboost={"colsample_bytree": 0.5},
    ),
    "node-features": _field(
        {"max_features": 0.5},
        lightgbm={"feature_fraction_bynode": 0.5},
        xgboost={"colsample_bynode": 0.5},
        scikit_learn={"max_features": 0.5},
    ),
    "random": _field({"splitter": "random"}, lightgbm={"extra_trees": True}),
    "monotone": _field(
        {"monotonic_cst": _directions},
        lightgbm={"monotone_constraints": _directions},
        xgboost={"monotone_constraints": lambda data: tuple(_directions(data))},
        scikit_learn={"monotonic_cst": _directions},
    ),
    "interaction": _field(
        {"interaction_cst": _halves},
        lightgbm={"interaction_constraints": _halves},
        xgboost={"interaction_constraints": lambda data: str(_halves(data))},
        scikit_learn={"interaction_cst": _halves},
    ),
    "symmetric": _field(_SYMMETRIC, catboost={}),
    "ordered": _field(_SYMMETRIC | {"ordered": True}, catboost={"boosting_type": "Ordered"}),
}
