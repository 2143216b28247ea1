"""Reads XGBoost's models from their JSON form."""

import contextlib
import itertools
import json
from typing import Any

import numpy as np
from scipy import special

from forestkit.interop._imported import (
    Categories,
    booster_of,
    by_position,
    labels_of,
    loss_for,
    refusal,
    schema_for,
)
from forestkit.interop._nodes import Nodes
from forestkit.interop._preorder import before_rounding

_LOSSES = {
    "binary:logistic": "log_loss",
    "binary:logitraw": "squared_error",
    "count:poisson": "poisson",
    "multi:softmax": "log_loss",
    "multi:softprob": "log_loss",
    "rank:map": "lambdarank",
    "rank:ndcg": "lambdarank",
    "rank:pairwise": "lambdarank",
    "reg:absoluteerror": "absolute_error",
    "reg:gamma": "gamma",
    "reg:logistic": "log_loss",
    "reg:pseudohubererror": "huber",
    "reg:quantileerror": "quantile",
    "reg:squarederror": "squared_error",
    "reg:squaredlogerror": "squared_error",
    "reg:tweedie": "tweedie",
    "survival:aft": "gamma",
    "survival:cox": "poisson",
}


def from_xgboost(model: Any, given: Categories) -> Any:
    booster = _predicting_booster(model)
    document = json.loads(booster.save_raw("json"))
    learner, version = document["learner"], document["version"]
    shape, objective = learner["learner_model_param"], learner["objective"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise refusal(model, "booster='gblinear' has no trees")
    # Where dropout's weights are kept depends on the version.
    outer = learner["gradient_booster"]
    forest = outer | outer.get("gbtree", outer)["model"]
    scales = forest.get("weight_drop") or [1] * len(forest["trees"])
    trees = [_nodes(model, forest["trees"][i], scales[i]) for i in _in_turn(forest["tree_info"])]

    n_outputs = max(int(shape["num_class"]), int(shape["num_target"]))
    is_softmax = objective["name"].startswith("multi:")
    is_multi_label = n_outputs > 1 and not is_softmax
    parameters = _loss_parameters(objective, version)
    loss = loss_for(model, objective["name"], _LOSSES, multi_label=is_multi_label, **parameters)
    baseline = np.resize(np.float32(json.loads(shape["base_score"])), n_outputs).astype(np.float64)
    if loss.link == "log":
        baseline = np.log(baseline)
    elif loss.task == "classification" and not is_softmax:
        baseline = special.logit(baseline)

    n_columns, labels = int(shape["num_feature"]), labels_of(learner["feature_names"])
    named = _recorded_categories(forest, version) | by_position(given, labels, n_columns)
    _check_bare_codes(model, trees, named, learner["feature_names"])
    schema = schema_for(trees, n_columns, labels, named)
    schema.absent_is_missing = True
    result: Any = booster_of(model, schema, trees, baseline, loss, booster.num_boosted_rounds())
    if is_multi_label and hasattr(result, "classes_"):
        result.n_outputs_ = result.n_classes_ = n_outputs
        result.classes_, result._labels_by_code = np.arange(n_outputs), np.arange(2)
    return result


def _predicting_booster(model: Any) -> Any:
    """An estimator predicts with its best round, and a `Booster` with all."""
    if hasattr(model, "save_raw"):
        return model
    if not hasattr(model, "get_booster"):
        raise TypeError(f"from_model takes a fitted model, and got {type(model).__name__}.")
    booster = model.get_booster()
    if model.missing is not None and not np.isnan(model.missing):
        raise refusal(model, f"it has missing={model.missing}, and only NaN is missing here")
    stopped = hasattr(booster, "best_iteration") and model.booster != "gblinear"
    return booster[: booster.best_iteration + 1] if stopped else booster


def _in_turn(outputs: list[int]) -> list[int]:
    """XGBoost keeps an output's parallel trees together."""
    by_output = [np.flatnonzero(np.equal(outputs, output)) for output in np.unique(outputs)]
    return np.transpose(by_output).ravel().tolist()


def _loss_parameters(objective: dict[str, Any], version: list[int]) -> dict[str, Any]:
    if quantiles := objective.get("quantile_loss_param"):
        levels = np.ravel(json.loads(quantiles["quantile_alpha"])).tolist()
        # Several levels sort each row's predictions, as XGBoost does since 3.4.
        return {"level": levels if len(levels) > 1 and version >= [3, 4] else levels[0]}
    if tweedie := objective.get("tweedie_regression_param"):
        return {"power": float(tweedie["tweedie_variance_power"])}
    return {}


def _nodes(model: Any, tree: dict[str, Any], scale: float) -> Nodes:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions, is_leaf = np.array(tree["split_conditions"], np.float32), left < 0
    values = conditions[:, np.newaxis]
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        if "leaf_weights" not in tree:
            raise refusal(model, "its vector leaves need a newer XGBoost")
        values = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[right * is_leaf]
    places = zip(
        *(tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True
    )
    sets = {
        node: np.unique(tree["categories"][start : start + size])
        for node, start, size in places
        if not is_leaf[node]
    }
    # XGBoost sends `x < condition` left, and a set right. No value is less than -inf.
    is_never = conditions == -np.inf
    turns = (is_never | np.array(tree["split_type"], bool)) & ~is_leaf
    threshold = before_rounding(np.nextafter(conditions, np.float32(-np.inf)))
    cover = np.array(tree["sum_hessian"], np.float64)
    return Nodes(
        np.where(turns, right, left),
        np.where(turns, left, right),
        np.array(tree["split_indices"]),
        np.where(is_never, np.inf, threshold),
        np.array(tree["default_left"], bool) ^ turns,
        sets,
        values.astype(np.float64) * scale,
        np.zeros(len(left)),
        cover,
        np.array(tree["loss_changes"]),
    )


def _recorded_categories(forest: dict[str, Any], version: list[int]) -> dict[int, list[Any]]:
    categories = {}
    for column, found in enumerate(forest.get("cats", {}).get("enc", [])):
        if found.get("offsets"):
            text = np.array(found["values"]).astype(np.uint8).tobytes()
            ends = itertools.pairwise(found["offsets"])
            # Before 3.4, XGBoost counts characters for bytes, and so loses any other text's end.
            encoding = "utf-8" if version >= [3, 4] else "ascii"
            with contextlib.suppress(UnicodeDecodeError):
                categories[column] = [text[start:stop].decode(encoding) for start, stop in ends]
        elif found["values"]:
            categories[column] = found["values"]
    return categories


def _check_bare_codes(
    model: Any, trees: list[Nodes], named: dict[int, list[Any]], labels: list[str] | None
) -> None:
    """A code that no set lists counts as missing here, so it must go where missing values do.

    With labels, the codes may also stand for a dataframe's categories.
    """
    unnamed = {
        labels[column] if labels else column
        for nodes in trees
        for node in nodes.sets
        if (column := int(nodes.feature[node])) not in named
        and (labels or nodes.missing_left[node])
    }
    if unnamed:
        raise refusal(
            model,
            f"it does not record the categories of the columns {sorted(unnamed)}. Pass them as "
            "categories={column: values}, in the order of their codes",
        )
