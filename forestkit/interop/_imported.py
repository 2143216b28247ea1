"""Gives imported trees the state that a fit would have left around them."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from forestkit import losses
from forestkit._data.schema import Schema
from forestkit._data.values import CATEGORIES
from forestkit._engine import predict
from forestkit._typing import Floats
from forestkit.boosting import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from forestkit.boosting._booster import Booster
from forestkit.interop._nodes import Nodes, name_codes, tree_of
from forestkit.losses import Loss

Categories = dict[Any, Any]


def refusal(model: Any, reason: str) -> Exception:
    return ValueError(f"This {type(model).__name__} cannot be imported: {reason}.")


def labels_of(names: list[str]) -> list[str] | None:
    """None if the names only number the columns."""
    is_numbering = all(name in (str(i), f"Column_{i}") for i, name in enumerate(names))
    return None if is_numbering else names


def by_position(given: Categories, labels: list[str] | None, n: int) -> dict[int, list[Any]]:
    """The user's categories, whose columns go by name or position."""
    positions = {key: i for keys in (range(n), labels or ()) for i, key in enumerate(keys)}
    if unknown := [key for key in given if key not in positions]:
        raise ValueError(f"categories names {unknown}, which are not columns of the model.")
    listed = {key: np.fromiter(values, object).tolist() for key, values in given.items()}
    if repeated := [key for key, values in listed.items() if len(set(values)) < len(values)]:
        raise ValueError(f"categories has a value twice for {repeated}.")
    return {positions[key]: values for key, values in listed.items()}


def schema_for(
    trees: list[Nodes], n_columns: int, labels: list[str] | None, named: dict[int, list[Any]]
) -> Schema:
    categories = name_codes(trees, named)
    return Schema(n_columns, labels, dict.fromkeys(categories, CATEGORIES), categories)


def adopt_schema(estimator: Any, schema: Schema, n_outputs: int) -> None:
    estimator.categorical_features = list(schema.categories) or None
    estimator._schema, estimator.n_features_in_ = schema, schema.n_columns
    estimator.n_outputs_ = n_outputs
    if schema.labels is not None:
        estimator.feature_names_in_ = np.array(schema.labels, object)


def booster_of(
    source: Any, schema: Schema, trees: list[Nodes], baseline: Floats, loss: Loss, n_rounds: int
) -> Booster:
    """A classifier or regressor if the source is one. Otherwise the loss decides."""
    is_estimator = hasattr(source, "__sklearn_tags__")
    classifies = loss.task == "classification" and not (is_estimator and is_regressor(source))
    if is_estimator and is_classifier(source) and not classifies:
        raise refusal(source, "its objective gives no probabilities")
    if not trees:
        raise refusal(source, "it has no trees")
    kind: Any = GradientBoostingRanker if loss.task == "ranking" else GradientBoostingRegressor
    booster = (GradientBoostingClassifier if classifies else kind)(loss, n_estimators=n_rounds)
    adopt_schema(booster, schema, 1 if classifies else len(baseline))
    if classifies:
        classes = np.array(getattr(source, "classes_", range(max(2, len(baseline)))))
        booster.classes_ = booster._labels_by_code = classes
        booster.n_classes_ = len(classes)
    converted = [tree_of(nodes, schema) for nodes in trees]
    booster.__dict__.update(
        loss_=clone(loss),
        n_estimators_=n_rounds,
        n_trees_per_iteration_=len(trees) // n_rounds,
        _ensemble=predict.Ensemble(converted, baseline, schema.n_features),
        _baselines=baseline[np.newaxis],
        _n_outputs=len(baseline),
        _needs_offset=False,
        _offset_column=None,
        # No fit has this shape, so warm_start refuses with these words.
        _shape="training state, which an imported model lacks",
    )
    return booster


def loss_for(model: Any, objective: str, known: dict[str, str], **parameters: Any) -> Loss:
    """The nearest loss that has the objective's link, with such parameters as it takes."""
    if objective not in known:
        raise refusal(model, f"forestkit has no loss that predicts as {objective!r} does")
    loss = clone(losses.get(known[objective]))
    return loss.set_params(
        **{key: parameters[key] for key in parameters.keys() & loss.get_params()}
    )
