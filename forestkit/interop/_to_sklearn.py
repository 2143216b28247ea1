"""Trees and forests as scikit-learn's own classes."""

import copy
import dataclasses
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from forestkit.interop._exported import Export
from forestkit.interop._twins import TWINS, shared_parameters

_FITTED = ("n_features_in_", "n_outputs_", "max_features_", "classes_", "n_classes_")
_NODE_FIELDS = {
    "left_child": "children_left",
    "right_child": "children_right",
    "feature": "feature",
    "threshold": "threshold",
    "impurity": "impurity",
    "n_node_samples": "n_node_samples",
    "weighted_n_node_samples": "weighted_n_node_samples",
    "missing_go_to_left": "missing_go_to_left",
}
_FLOAT32_INTEGERS = 2**24


def to_sklearn(model: Any) -> Any:
    """Return scikit-learn's estimator of the same name, with the trees of a tree or forest.

    scikit-learn rounds X to float32, so it predicts as the model does on `X.astype("float32")`.
    """
    export = Export(model, "scikit-learn")
    kind = next((theirs for ours, theirs in TWINS.items() if isinstance(model, ours)), None)
    if kind is None:
        raise TypeError(f"to_sklearn takes a tree or forest, and got {type(model).__name__}.")
    if kinds := export.schema.kinds:
        held = " and ".join(sorted(set(kinds.values())))
        raise export.refusal(f"the columns {export.names(kinds)} hold {held}")
    if not is_classifier(model) and export.trees[0].max_n_classes > 1:
        raise export.refusal(f"its criterion {model.criterion!r} gives several values per output")
    _warn_of_rounding(export)

    # A small fit supplies the private state, which differs between versions.
    is_forest = hasattr(model, "estimators_")
    blank = kind(**{"n_estimators": 1} if is_forest else {})
    blank.fit(np.zeros((2, model.n_features_in_)), [0, 1])
    if not is_forest:
        return _with_tree(blank, model)
    forest = _like(blank, model)
    forest.estimators_ = [_with_tree(blank.estimators_[0], each) for each in model.estimators_]
    # Without it there is no `estimators_samples_`, which would list rows that no tree drew.
    del forest._n_samples
    return forest


def _warn_of_rounding(export: Export) -> None:
    splits = np.concatenate([tree.splits for tree in export.trees])
    sizes = np.abs(splits["threshold"])
    if len(coarse := splits["feature"][(sizes > _FLOAT32_INTEGERS) & np.isfinite(sizes)]):
        warnings.warn(
            f"scikit-learn rounds X to float32, which merges whole numbers as large as those in "
            f"the columns {export.names(coarse.tolist())}. Such rows may reach other leaves.",
            stacklevel=3,
        )


def _like(blank: Any, model: Any) -> Any:
    twin = copy.copy(blank).set_params(**shared_parameters(model, type(blank)))
    twin.ccp_alpha = getattr(model, "ccp_alpha_", model.ccp_alpha)
    for name in vars(model).keys() & {*_FITTED, "feature_names_in_"}:
        setattr(twin, name, copy.deepcopy(getattr(model, name)))
    return twin


def _with_tree(blank: Any, model: Any) -> Any:
    # A copy, so that the model does not keep the node arrays that are derived here.
    twin, tree = _like(blank, model), dataclasses.replace(model.tree_)
    kind, (n_features, _, _, *others), state = blank.tree_.__reduce__()
    nodes = np.zeros(tree.node_count, state["nodes"].dtype)
    for theirs, ours in _NODE_FIELDS.items():
        nodes[theirs] = getattr(tree, ours)
    if "split_kind" in nodes.dtype.fields:
        nodes["split_kind"][tree.leaf_ids] = state["nodes"]["split_kind"][-1]
    twin.tree_ = kind(n_features, tree.n_classes, tree.n_outputs, *others)
    sizes = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    twin.tree_.__setstate__(state | sizes | {"nodes": nodes, "values": tree.value})
    return twin
