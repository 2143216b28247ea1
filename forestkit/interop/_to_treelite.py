"""Models in Treelite's form."""

import dataclasses
import itertools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from forestkit._engine.records import LEFT, MISSING, RIGHT, SPLIT
from forestkit._typing import Array
from forestkit.interop._exported import Export, leaf_values, need, sets_of
from forestkit.tree import Tree, _structure

_POSTPROCESSORS = {
    "identity": "identity",
    "log": "exponential",
    "logit": "sigmoid",
    "half_logit": "sigmoid",
    "each_logit": "sigmoid",
}
# From the specification of Treelite's format, version 4.
_LEAF, _ON_THRESHOLD, _ON_SET = range(3)
_BINARY, _REGRESSION, _MULTICLASS = range(3)
_AT_MOST = _FLOAT64 = 3
_COUNT = struct.Struct("=Q")


def to_treelite(model: Any) -> Any:
    """Return a `treelite.Model` in float64.

    It reads a matrix of numbers, in which a category is its index in `categories_`.
    """
    export = Export(model, "Treelite")
    _check(export)
    treelite = need("treelite")
    n_scores, n_trees, is_vector = len(export.baseline), len(export.trees), export.has_vector_leaves
    widths = _widths(export)
    is_softmax = export.link == "logit" and n_scores > 1
    task = _MULTICLASS if max(widths) > 1 else _BINARY if is_classifier(model) else _REGRESSION
    shape = (len(widths), max(widths))
    is_used = np.arange(shape[1]) < np.array(widths)[:, np.newaxis]
    owners = np.resize(np.argwhere(is_used), (n_trees, 2))
    if is_vector:
        owners[:] = np.where(np.equal(shape, 1), 0, -1)
    baseline = np.zeros(shape)
    baseline[is_used] = export.baseline / export.divisor
    leaves = np.concatenate([*map(leaf_values, export.trees)]) / export.divisor
    values = np.zeros((len(leaves), is_used.size if is_vector else 1))
    values[:, is_used.ravel() if is_vector else [0]] = leaves
    postprocessor = "softmax" if is_softmax else _POSTPROCESSORS[export.link]
    # Treelite's builder takes several calls for each node, so this writes its format instead.
    header = [
        struct.pack("=3i2BQ", 4, 0, 0, _FLOAT64, _FLOAT64, n_trees),
        struct.pack("=iB?i", export.schema.n_columns, task, False, len(widths)),
        *(_counted(x, np.int32) for x in (widths, shape if is_vector else (1, 1), *owners.T)),
        _counted([*postprocessor.encode()], np.uint8),
        struct.pack("=2f", 2 if export.link == "half_logit" else 1, 1),
        _counted(baseline, np.float64),
        _counted([*b"{}"], np.uint8),  # no attributes
        bytes(4),  # no optional fields
    ]
    return treelite.Model.deserialize_bytes(b"".join([*header, *_pieces(export.trees, values)]))


def _counted(items: Any, dtype: type) -> bytes:
    return _COUNT.pack(np.size(items)) + np.array(items, dtype).tobytes()


def _check(export: Export) -> None:
    features = np.concatenate([tree.splits["feature"] for tree in export.trees])
    if derived := features[features >= export.schema.n_columns].tolist():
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


def _pieces(trees: list[Tree], values: Array) -> Iterator[Any]:
    """Each field is worked out for the nodes of all trees at once, in preorder, and then cut."""
    n_splits = np.array([len(tree.splits) for tree in trees])
    n_nodes = 2 * n_splits + 1
    roots = np.append(0, n_nodes.cumsum())
    splits = np.frombuffer(bytearray().join(tree.splits.tobytes() for tree in trees), SPLIT)
    child = splits["child"]
    on_set, missing_left = child[:, MISSING] == 0, child[:, MISSING] == child[:, LEFT]
    leaves_before = ((n_splits + 1).cumsum() - n_splits - 1).repeat(n_splits)
    for side in LEFT, RIGHT:
        child[:, side] -= (child[:, side] < 0) * leaves_before
    counts, weights, gains = (
        np.concatenate([getattr(tree, name) for tree in trees], dtype=np.float64)
        for name in ("leaf_counts", "leaf_weights", "gains")
    )
    below = _structure.add_up(splits, np.array([counts, weights]))
    # Before a split come the earlier splits, and the leaves left of its first.
    first_leaf = -_structure.envelope(splits, -np.arange(len(values), dtype=np.float64))
    inner = np.arange(len(splits)) + first_leaf.astype(np.intp)
    leaves = np.delete(np.arange(roots[-1]), inner)
    places, root = np.append(inner, leaves), roots[:-1].repeat(n_splits)

    def by_node(dtype: type, at_splits: Any, at_leaves: Any = 0) -> tuple[Array, Array]:
        field = np.empty(roots[-1], dtype)
        field[inner], field[leaves] = at_splits, at_leaves
        return field, roots

    def children(side: int) -> tuple[Array, Array]:
        own = child[:, side]
        found = places[np.where(own < 0, len(own) + ~own, np.arange(len(own)) + own)]
        return by_node(np.int32, found - root, -1)

    def lists(items: Array, lengths: Array) -> list[tuple[Array, Array]]:
        ends = np.append(np.uint64(0), lengths.cumsum())
        first = ends[roots[:-1]].repeat(n_nodes)
        return [(items, ends[roots]), (ends[:-1] - first, roots), (ends[1:] - first, roots)]

    has_sets = [bool(tree.on_set.any()) for tree in trees] if on_set.any() else [False] * len(trees)
    # Copies, so that the model's trees do not keep the arrays that this derives.
    sets = [x for t in itertools.compress(trees, has_sets) for x in sets_of(dataclasses.replace(t))]
    n_codes = np.zeros(roots[-1], np.uint64)
    n_codes[inner[on_set]] = [len(codes) for codes in sets]
    width = values.shape[1] if values.shape[1] > 1 else 0
    always = np.ones(roots[-1], bool), roots
    fields = [
        by_node(np.int8, np.where(on_set, _ON_SET, _ON_THRESHOLD), _LEAF),
        children(LEFT),
        children(RIGHT),
        by_node(np.int32, splits["feature"], -1),
        by_node(bool, missing_left),
        by_node(np.float64, 0, 0 if width else values[:, 0]),
        by_node(np.float64, np.where(on_set, 0, splits["threshold"])),
        by_node(np.int8, np.where(on_set, 0, _AT_MOST)),
        by_node(bool, False),  # whether a set goes right
        *lists(values[:, :width].ravel(), by_node(np.uint64, 0, width)[0]),
        *lists(np.concatenate([[], *sets]).astype(np.uint32), n_codes),
        by_node(np.uint64, below[0], counts),
        always,
        by_node(np.float64, below[1], weights),
        always,
        by_node(np.float64, gains),
        by_node(bool, True),  # whether it has a gain
    ]
    columns = [(field.data, starts.tolist()) for field, starts in fields]
    for i, size in enumerate(n_nodes.tolist()):
        yield struct.pack("=i?", size, has_sets[i])
        for data, starts in columns:
            yield _COUNT.pack(starts[i + 1] - starts[i])
            yield data[starts[i] : starts[i + 1]]
        yield bytes(8)  # no optional fields
