"""What compiled code takes on trust, and must therefore hold of whatever a file gave."""

import functools
from typing import Any

import numpy as np

from forestkit._data.limits import LIMITS
from forestkit._data.schema import Lookup, Schema
from forestkit._engine import predict
from forestkit.adaboost import AdaBoostClassifier
from forestkit.cascade import CascadeClassifier, Stage
from forestkit.forest._bootstrap import Bootstrap
from forestkit.forest._quantiles import Roster, Targets
from forestkit.storage._state import require
from forestkit.tree import Tree
from forestkit.tree._model import TreeModel
from forestkit.vision import Detector
from forestkit.vision._checks import check_stages, check_window
from forestkit.vision._records import NODE, Window


def is_count(value: Any, most: int, least: int = 0) -> bool:
    return isinstance(value, (int, np.integer)) and least <= int(value) <= most


def is_array(value: Any, dtype: Any, ndim: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == ndim


def _are(kind: type, values: Any) -> bool:
    return isinstance(values, list | tuple) and all(type(value) is kind for value in values)


def check(made: Any) -> None:
    """Its parts have been checked."""
    for holds, subject in _rules_for(made.__class__):
        require(holds(made), subject)


@functools.cache
def _rules_for(own: Any) -> list[tuple[Any, str]]:
    return [(holds, subject) for kind, holds, subject in _RULES if issubclass(own, kind)]


def _lookup(lookup: Lookup) -> bool:
    return (
        is_array(lookup.keys, np.int64, 1)
        and is_array(lookup.values, np.float32, 2)
        and len(lookup.keys) == len(lookup.values) > 0
        and len(lookup.columns) == len(lookup.n_levels) == 2
    )


def _schema(schema: Schema) -> bool:
    n = schema.n_columns
    return (
        is_count(n, LIMITS["features"], 1)
        and (schema.labels is None or len(schema.labels) == n)
        and all(is_count(column, n - 1) for column in schema.kinds)
        and set(schema.categories)
        == {c for c, kind in schema.kinds.items() if kind == "categories"}
        and _are(Lookup, schema.lookups)
        and all(
            len(schema.categories[column]) == n_levels
            for lookup in schema.lookups
            for column, n_levels in zip(lookup.columns, lookup.n_levels, strict=True)
        )
    )


def _bootstrap(bag: Bootstrap) -> bool:
    return (
        is_count(bag.n_rows, LIMITS["rows"], 1)
        and is_count(bag.size, LIMITS["rows"], 1)
        and (bag.reached is None or bag.reached.shape == (bag.n_rows,))
    )


def _targets(targets: Targets) -> bool:
    y, weight = targets
    if not (is_array(y, np.float64, 2) and y.size > 0):
        return False
    return weight is None or (
        is_array(weight, np.float64, 1) and len(weight) == y.shape[1] and bool(weight.min() >= 0)
    )


def _roster(roster: Roster) -> bool:
    rows, starts, targets = roster
    return (
        is_array(rows, np.uint32, 1)
        and is_array(starts, np.uint32, 1)
        and type(targets) is Targets
        and bool(rows.max() < targets.y.shape[1])
        and bool((starts[:-1] <= starts[1:]).all() and starts[-1] == len(rows))
    )


def _tree_model(model: Any) -> bool:
    own = vars(model)
    if "_ensemble" not in own:
        return not any(name.endswith("_") for name in own)
    ensemble, schema, roster = own["_ensemble"], own["_schema"], own.get("_roster")
    members = own.get("estimators_")
    return (
        type(ensemble) is predict.Ensemble
        and type(schema) is Schema
        and (schema.n_columns, schema.n_features) == (own["n_features_in_"], ensemble.n_features)
        and (roster is None or type(roster) is Roster)
        and (roster is None or [len(roster.starts)] == [t.n_leaves + 1 for t in ensemble.trees])
        and all(isinstance(member, TreeModel) for member in members or ())
        and ("_adopted" not in own or [m.tree_ for m in own["_adopted"]] == ensemble.trees)
    )


def _adaboost(model: Any) -> bool:
    if "_ensemble" not in vars(model):
        return True
    return all(
        is_array(shares, np.float64, 2) and shares.shape == (len(tree.values), model.n_classes_)
        for tree, shares in zip(model._ensemble.trees, model._shares, strict=True)
    )


def _cascade(model: Any) -> bool:
    stages = vars(model).get("stages_", [])
    return _are(Stage, stages) and all(_are(Tree, stage.trees) for stage in stages)


def _detector(detector: Any) -> bool:
    if "stages_" not in vars(detector):
        return True
    window, stages = detector.window_, detector.stages_
    if type(window) is not Window or not (_are(int, window[:2]) and _are(Stage, stages)):
        return False
    if not all(is_array(tree, NODE, 1) for stage in stages for tree in stage.trees):
        return False
    check_window(window)
    check_stages(window, stages)
    return True


_RULES: list[tuple[type, Any, str]] = [
    (Lookup, _lookup, "its target statistics"),
    (Schema, _schema, "its columns"),
    (Bootstrap, _bootstrap, "its bootstrap"),
    (Targets, _targets, "its leaves' targets"),
    (Roster, _roster, "its leaves' rows"),
    (TreeModel, _tree_model, "the links between its parts"),
    (AdaBoostClassifier, _adaboost, "its leaves' shares"),
    (CascadeClassifier, _cascade, "its stages"),
    (Detector, _detector, "its stages"),
]
