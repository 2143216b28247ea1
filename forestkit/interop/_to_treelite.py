"""Models in Treelite's form."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from forestkit._typing import Array
from forestkit.interop._exported import Export, leaf_values, need, sets_of
from forestkit.tree import Tree

_POSTPROCESSORS = {
    "identity": "identity",
    "log": "exponential",
    "logit": "sigmoid",
    "half_logit": "sigmoid",
    "each_logit": "sigmoid",
}
# From the specification of Treelite's format, version 4.
_LEAF, _ON_THRESHOLD, _ON_SET = range(3)
_AT_MOST = 3


def to_treelite(model: Any) -> Any:
    """Return a `treelite.Model` in float64.

    It reads a matrix of numbers, in which a category is its index in `categories_`.
    """
    export = Export(model, "Treelite")
    _check(export)
    building = need("treelite").model_builder
    n_scores, n_trees, is_vector = len(export.baseline), len(export.trees), export.has_vector_leaves
    widths = _widths(export)
    is_softmax = export.link == "logit" and n_scores > 1
    task = (
        "kMultiClf" if max(widths) > 1 else "kBinaryClf" if is_classifier(model) else "kRegressor"
    )
    shape = (len(widths), max(widths))
    is_used = np.arange(shape[1]) < np.array(widths)[:, np.newaxis]
    owners = np.resize(np.argwhere(is_used), (n_trees, 2))
    if is_vector:
        owners[:] = np.where(np.equal(shape, 1), 0, -1)
    baseline = np.zeros(shape)
    baseline[is_used] = export.baseline / export.divisor
    builder = building.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=building.Metadata(
            export.schema.n_columns, task, False, shape[0], widths, shape if is_vector else (1, 1)
        ),
        tree_annotation=building.TreeAnnotation(n_trees, *owners.T.tolist()),
        postprocessor=building.PostProcessorFunc(
            "softmax" if is_softmax else _POSTPROCESSORS[export.link],
            sigmoid_alpha=2.0 if export.link == "half_logit" else 1.0,
        ),
        base_scores=baseline.ravel().tolist(),
    )
    # The builder takes several calls for each node, so it makes bare roots, which arrays replace.
    for _ in export.trees:
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * is_used.size if is_vector else 0.0)
        builder.end_node()
        builder.end_tree()
    result = builder.commit()
    for i, tree in enumerate(map(dataclasses.replace, export.trees)):
        values = np.zeros((tree.n_leaves, is_used.size if is_vector else 1))
        values[:, is_used.ravel() if is_vector else [0]] = leaf_values(tree) / export.divisor
        accessor = result.get_tree_accessor(i)
        for name, field in _fields(tree, values).items():
            accessor.set_field(name, field)
    return result


def _check(export: Export) -> None:
    features = {f for tree in export.trees for f in np.unique(tree.splits["feature"]).tolist()}
    if derived := [feature for feature in features if feature >= export.schema.n_columns]:
        names = export.names(export.schema.origins[derived].ravel().tolist())
        raise export.refusal(
            f"it splits on target statistics of the columns {names}. Fit with "
            "target_statistics=False, or use to_onnx"
        )
    if export.needs_offset or export.offset_column is not None:
        raise export.refusal("it adds an offset. Use to_onnx")
    if export.link not in _POSTPROCESSORS:
        raise export.refusal(f"its link is {export.link!r}. Use to_onnx")


def _widths(export: Export) -> list[int]:
    """The number of classes of each target, where a single score counts as one."""
    n_scores = len(export.baseline)
    if export.link == "logit":
        return [n_scores]
    if export.link == "identity" and export.has_vector_leaves and is_classifier(export.model):
        return list(export.trees[0].widths)
    return [1] * n_scores


def _fields(tree: Tree, values: Array) -> dict[str, Array]:
    is_leaf, on_set, sets = tree.children_left < 0, np.isnan(tree.threshold), sets_of(tree)
    n_values, n_codes = is_leaf * values.shape[1] * (values.shape[1] > 1), on_set.astype(np.intp)
    n_codes[on_set] = [len(codes) for codes in sets]
    scalars = np.zeros(tree.node_count)
    if values.shape[1] == 1:
        scalars[is_leaf], values = values[:, 0], values[:0]
    by_type: dict[type, dict[str, Any]] = {
        np.int8: {
            "node_type": np.select([is_leaf, on_set], [_LEAF, _ON_SET], _ON_THRESHOLD),
            "cmp": np.where(is_leaf | on_set, 0, _AT_MOST),
        },
        np.int32: {
            "num_nodes": [tree.node_count],
            "cleft": tree.children_left,
            "cright": tree.children_right,
            "split_index": tree.feature.clip(-1),
        },
        np.uint32: {"category_list": np.concatenate([[], *sets])},
        np.uint64: {
            "leaf_vector_begin": n_values.cumsum() - n_values,
            "leaf_vector_end": n_values.cumsum(),
            "category_list_begin": n_codes.cumsum() - n_codes,
            "category_list_end": n_codes.cumsum(),
            "data_count": tree.n_node_samples,
        },
        np.float64: {
            "threshold": np.where(is_leaf | on_set, 0, tree.threshold),
            "leaf_value": scalars,
            "leaf_vector": values.ravel(),
            "sum_hess": tree.weighted_n_node_samples,
            "gain": tree.gain,
        },
        np.uint8: {
            "has_categorical_split": [bool(sets)],
            "default_left": tree.missing_go_to_left,
            "category_list_right_child": np.zeros(tree.node_count),
            "data_count_present": np.ones(tree.node_count),
            "sum_hess_present": np.ones(tree.node_count),
            "gain_present": ~is_leaf,
        },
    }
    return {
        name: np.array(field, dtype)
        for dtype, fields in by_type.items()
        for name, field in fields.items()
    }
