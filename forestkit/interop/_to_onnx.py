"""Models as ONNX graphs: from columns to features, to scores, to predictions."""

import dataclasses
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from forestkit._data.schema import Lookup
from forestkit._engine.records import LEFT, MISSING, RIGHT, SPLIT
from forestkit._typing import Array
from forestkit.inspection._subject import column_names
from forestkit.interop._exported import Export, leaf_values, sets_of
from forestkit.interop._graph import Graph
from forestkit.tree import Tree
from forestkit.tree._averaged import AveragedTrees

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_FLOAT64_INTEGERS = 2**53
# How ONNX spells a tree that is only a leaf.
_LONE_LEAF = np.array([(0, 0, (~0, ~0, ~0))], SPLIT)


def to_onnx(model: Any) -> Any:
    """Return an `onnx.ModelProto` that predicts as the model does, in float64.

    Its input is the matrix `X`, or one vector for each column if any holds categories or times;
    and `offset`, if the fit had one. Its outputs are `label` and `probabilities`, or `prediction`.
    """
    export, graph = Export(model, "ONNX"), Graph()
    features = _features(graph, export)
    scores = graph.add("Div", _sum_of_trees(graph, export, features), float(export.divisor))
    if export.needs_offset:
        scores = graph.add("Add", scores, graph.input("offset", np.float64, None))
    if export.offset_column is not None:
        column = graph.add("Gather", features, [export.offset_column], axis=1)
        scores = graph.add("Add", scores, column)
    predictions = _linked(graph, export, scores)
    n_scores = len(export.baseline)
    if not is_classifier(model):
        graph.output("prediction", predictions, np.float64, n_scores)
        return graph.model(type(model).__name__)
    _add_label(graph, export, scores)
    if hasattr(model, "predict_proba"):
        if n_scores == 1 and not isinstance(model, AveragedTrees):
            first = graph.add("Sub", 1.0, predictions)
            predictions, n_scores = graph.add("Concat", first, predictions, axis=1), 2
        graph.output("probabilities", predictions, np.float64, n_scores)
    return graph.model(type(model).__name__)


def _features(graph: Graph, export: Export) -> str:
    schema = export.schema
    if not schema.kinds:
        return graph.input("X", np.float64, schema.n_columns)
    keys = {column: _keys(export, column) for column in schema.categories}
    columns = [
        graph.input(name, keys[column].dtype if column in keys else np.float64)
        for column, name in enumerate(column_names(export.model))
    ]
    codes = {}
    for column, values in keys.items():
        codes[column] = _position(graph, columns[column], values)
        columns[column] = graph.add("Gather", [*range(len(values)), np.nan], codes[column])
    parts = [graph.add("Unsqueeze", column, [1]) for column in columns]
    parts += [_looked_up(graph, lookup, codes) for lookup in schema.lookups]
    return graph.add("Concat", *parts, axis=1)


def _keys(export: Export, column: int) -> Array:
    """Numbers are float64 if that holds them, so that NaN can stand for a missing one."""
    values = export.schema.categories[column]
    if all(isinstance(value, str) for value in values):
        return np.array(values, object)
    if all(isinstance(value, Integral) and abs(int(value)) < 2**63 for value in values):
        is_large = max(abs(int(value)) for value in values) > _FLOAT64_INTEGERS
        return np.array(values, np.int64 if is_large else np.float64)
    if all(isinstance(value, Real | np.bool_) and float(value) == value for value in values):
        return np.array(values, np.float64)
    name = export.names([column])[0]
    raise export.refusal(f"the categories of the column {name!r} are not all text, or all numbers")


def _position(graph: Graph, value: str, keys: Array) -> str:
    """Of each value among the keys, or their number for any other."""
    # ONNX Runtime needs at least one key.
    listed = keys if len(keys) else np.array([""], object)
    return graph.add(
        "LabelEncoder",
        value,
        keys_tensor=listed,
        values_tensor=np.arange(len(listed), dtype=np.int64),
        default_tensor=np.array([len(keys)], np.int64),
    )


def _looked_up(graph: Graph, lookup: Lookup, codes: dict[int, str]) -> str:
    first, second = lookup.columns
    key = codes[first]
    if second != first:
        key = graph.add("Add", graph.add("Mul", key, lookup.n_levels[1] + 1), codes[second])
    rows = _position(graph, key, lookup.keys.astype(np.int64))
    return graph.cast(
        graph.add("Gather", np.pad(lookup.values, [(0, 1), (0, 0)]), rows), np.float64
    )


def _sum_of_trees(graph: Graph, export: Export, features: str) -> str:
    trees, n_scores = list(map(dataclasses.replace, export.trees)), len(export.baseline)
    if not export.has_vector_leaves:
        values = [leaf_values(tree)[:, 0] for tree in trees]
        return graph.add("Add", _walk(graph, features, trees, values, n_scores), export.baseline)
    # ONNX's leaves hold one number, so each of these holds the row of its values in a table.
    total: Any = export.baseline
    for tree in trees:
        rows = np.arange(tree.n_leaves) if tree.value_of_leaf is None else tree.value_of_leaf
        found = graph.cast(_walk(graph, features, [tree], [rows], 1), np.int64)
        total = graph.add("Add", total, graph.add("GatherND", tree.values, found))
    return total


def _walk(graph: Graph, features: str, trees: list[Tree], values: list[Array], n: int) -> str:
    """The sum of the leaves' values, where the trees take the n outputs in turn."""
    by_tree = [tree.splits if len(tree.splits) else _LONE_LEAF for tree in trees]
    n_splits, n_leaves = np.array([*map(len, by_tree)]), np.array([*map(len, values)])
    splits = np.concatenate(by_tree)
    child, is_leaf = splits["child"].T, splits["child"].T < 0
    first_leaf = (n_leaves.cumsum() - n_leaves).repeat(n_splits)
    ids = np.where(is_leaf, first_leaf + ~child, np.arange(len(splits)) + child)
    on_set = child[MISSING] == 0
    sets = [np.append(codes, np.nan) for tree in trees for codes in sets_of(tree)]
    return graph.add(
        "TreeEnsemble",
        features,
        n_targets=n,
        tree_roots=(n_splits.cumsum() - n_splits).tolist(),
        nodes_featureids=splits["feature"].tolist(),
        nodes_modes=np.where(on_set, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        nodes_splits=np.where(on_set, 0, splits["threshold"]),
        nodes_missing_value_tracks_true=(child[MISSING] == child[LEFT]).astype(int).tolist(),
        nodes_trueleafs=is_leaf[LEFT].astype(int).tolist(),
        nodes_truenodeids=ids[LEFT].tolist(),
        nodes_falseleafs=is_leaf[RIGHT].astype(int).tolist(),
        nodes_falsenodeids=ids[RIGHT].tolist(),
        leaf_targetids=(np.arange(len(trees)) % n).repeat(n_leaves).tolist(),
        leaf_weights=np.concatenate(values).astype(np.float64),
        membership_values=np.concatenate(sets) if sets else None,
    )


def _linked(graph: Graph, export: Export, scores: str) -> str:
    n_scores = len(export.baseline)
    match export.link:
        case "identity":
            return scores
        case "log":
            return graph.add("Exp", scores)
        case "logit" if n_scores > 1:
            return graph.add("Softmax", scores, axis=1)
        case "logit" | "each_logit":
            return graph.add("Sigmoid", scores)
        case "half_logit":
            return graph.add("Sigmoid", graph.add("Mul", scores, 2.0))
        case "sorted":
            return graph.add("TopK", scores, [n_scores], n_results=2, axis=1, largest=0)
    raise export.refusal(f"its link is {export.link!r}")


def _add_label(graph: Graph, export: Export, scores: str) -> None:
    model, n_outputs = export.model, getattr(export.model, "n_outputs_", 1)
    if isinstance(model, AveragedTrees):
        classes = model.classes_ if n_outputs > 1 else [model.classes_]
        ends, parts = np.cumsum([0, *map(len, classes)]), []
        for i in range(n_outputs):
            own = graph.add("Slice", scores, ends[[i]], ends[[i + 1]], [1])
            parts.append(graph.add("Add", graph.add("ArgMax", own, axis=1), ends[i]))
        labels, codes = np.concatenate(classes), graph.add("Concat", *parts, axis=1)
    else:
        labels = getattr(model, "_labels_by_code", model.classes_)
        if len(export.baseline) == n_outputs:
            codes = graph.cast(graph.add("Greater", scores, 0.0), np.int64)
        else:
            codes = graph.add("ArgMax", scores, axis=1)
    plain = np.array(labels.tolist()) if labels.dtype == object else labels
    if plain.dtype.kind not in "biufU" or plain.tolist() != labels.tolist():
        raise export.refusal("its classes are not all text, or all numbers")
    plain = plain.astype(object) if plain.dtype.kind == "U" else plain
    graph.output("label", graph.add("Gather", plain, codes), plain.dtype, n_outputs)
