"""All of a model's trees as one table of long columns, which is checked before it is believed."""

from typing import Any

import numpy as np

from forestkit._engine.records import MASK_LEVELS
from forestkit._typing import Array
from forestkit.storage._packing import pack
from forestkit.storage._state import Budget, require
from forestkit.tree import Tree, _structure

_COLUMNS: dict[str, Any] = {
    "widths": np.int64,
    "shapes": np.uint8,
    "features": np.int32,
    "thresholds": np.float64,
    "gains": np.float64,
    "leaf_counts": np.int32,
    "leaf_weights": np.float64,
    "values": np.float64,
    "value_of_leaf": np.uint32,
    "leaf_impurity": np.float64,
    "split_values": np.float64,
    "split_impurity": np.float64,
    "levels": np.uint32,
}
"""After the splits' columns, they come in the order of a `Tree`'s fields."""
_OPTIONAL = list(_COLUMNS)[-5:]
_BYTES_PER_TREE = 2000


def _columns_of(tree: Tree) -> list[Array | None]:
    derived = {
        "widths": np.array(tree.widths),
        "shapes": _structure.shapes_of(tree.splits),
        "features": tree.splits["feature"],
        "thresholds": tree.splits["threshold"],
    }
    return [derived[name] if name in derived else getattr(tree, name) for name in _COLUMNS]


def table_of(trees: list[Tree]) -> dict[str, Array]:
    """`sizes` has a row for each tree: its number of features, and its share of each column."""
    if not trees:
        return {}
    rows = [_columns_of(tree) for tree in trees]
    sizes = [
        [tree.n_features, *(-1 if part is None else part.size for part in row)]
        for tree, row in zip(trees, rows, strict=True)
    ]
    arrays = {"trees/sizes": np.array(sizes, np.int64)}
    for (name, dtype), parts in zip(_COLUMNS.items(), zip(*rows, strict=True), strict=True):
        if present := [part.ravel() for part in parts if part is not None]:
            arrays[f"trees/{name}"], index = pack(np.concatenate(present).astype(dtype, copy=False))
            if index is not None:
                arrays[f"trees/{name}.index"] = index
    return arrays


def trees_in(arrays: dict[str, Array], budget: Budget) -> list[Tree]:
    if "trees/sizes" not in arrays:
        return []
    sizes = arrays["trees/sizes"]
    require(sizes.dtype == np.int64 and sizes.shape[1:] == (1 + len(_COLUMNS),), "its trees' sizes")
    require(sizes.min() >= -1 and sizes.max() < 2**40, "its trees' sizes")
    budget.spend(_BYTES_PER_TREE * len(sizes))
    size = dict(zip(_COLUMNS, sizes.T[1:], strict=True))
    whole = {name: _column(arrays, name, size[name], budget) for name in _COLUMNS}
    _check_sizes(size, whole["widths"], whole["value_of_leaf"])
    _check_splits(whole, size, sizes[:, 0])
    parts = (_parts(whole[name], size[name]) for name in _COLUMNS)
    return list(map(_tree_of, sizes[:, 0].tolist(), *parts))


def _parts(column: Array, sizes: Array) -> list[Array | None]:
    stops = sizes.clip(min=0).cumsum().tolist()
    spans = zip(sizes.tolist(), stops, strict=True)
    return [None if size < 0 else column[stop - size : stop] for size, stop in spans]


def _tree_of(n_features: int, *parts: Any) -> Tree:
    widths, shapes, features, thresholds, *others = parts
    splits = _structure.assemble(shapes, features, thresholds)
    tree = Tree(n_features, tuple(widths.tolist()), splits, *others)
    tree.values = tree.values.reshape(-1, sum(tree.widths))
    if tree.split_values is not None:
        tree.split_values = tree.split_values.reshape(-1, sum(tree.widths))
    return tree


def _column(arrays: dict[str, Array], name: str, sizes: Array, budget: Budget) -> Array:
    n, dtype = int(sizes.clip(min=0).sum()), _COLUMNS[name]
    values = arrays.get(f"trees/{name}", np.empty(0))
    index = arrays.get(f"trees/{name}.index")
    require(values.ndim == 1 and values.dtype.kind in "uif", f"its trees' {name}")
    require((values if index is None else index).shape == (n,), f"its trees' {name}")
    budget.spend(n * (32 if name == "shapes" else 8))
    values = values.astype(dtype, copy=False)
    return values if index is None else values.take(index)


def _check_sizes(size: dict[str, Array], widths: Array, value_of_leaf: Array) -> None:
    n_splits = size["shapes"]
    require(n_splits.min() >= 0 and size["widths"].min() > 0, "its trees' sizes")
    require(widths.min() > 0 and widths.max() < 2**24, "its trees' widths")
    n_values = np.add.reduceat(widths, size["widths"].cumsum() - size["widths"])
    has_index = size["value_of_leaf"] >= 0
    expected = dict.fromkeys(["features", "thresholds", "gains", "split_impurity"], n_splits)
    by_leaf = ["leaf_counts", "leaf_weights", "value_of_leaf", "leaf_impurity"]
    expected |= dict.fromkeys(by_leaf, n_splits + 1)
    expected["split_values"] = n_splits * n_values
    expected["values"] = np.where(has_index, size["values"] // n_values, n_splits + 1) * n_values
    for name, count in expected.items():
        is_absent = (size[name] < 0) & (name in _OPTIONAL)
        require(((size[name] == count) | is_absent).all(), f"its trees' {name}")
    counts = size["value_of_leaf"][has_index]
    highest = np.maximum.reduceat(value_of_leaf, counts.cumsum() - counts)
    require((highest < (size["values"] // n_values)[has_index]).all(), "its leaves' values")


def _check_splits(whole: dict[str, Array], size: dict[str, Array], n_features: Array) -> None:
    """`assemble` checks the shapes."""
    features, thresholds, levels = whole["features"], whole["thresholds"], whole["levels"]
    n_splits = size["shapes"]
    require((features.view(np.uint32) < n_features.repeat(n_splits)).all(), "its splits' features")
    require(not np.isnan(thresholds).any(), "its splits' thresholds")
    on_set = np.flatnonzero(whole["shapes"] & _structure.SHAPE_ON_SET)
    numbers = thresholds[on_set]
    require(((abs(numbers) < 2**MASK_LEVELS) & (numbers % 1 == 0)).all(), "its sets")
    listed = on_set[numbers < 0]
    tree, n_levels = (
        n_splits.cumsum().searchsorted(listed, side="right"),
        size["levels"].clip(min=0),
    )
    starts = (-1 - thresholds[listed]).astype(np.int64)
    require((starts < n_levels[tree]).all(), "its sets")
    heads = (n_levels.cumsum() - n_levels)[tree] + starts
    counts = levels[heads]
    require(((counts > 0) & (starts + counts < n_levels[tree])).all(), "its sets")
    n_falls = np.cumsum(levels[1:] <= levels[:-1])
    require((n_falls[heads] == n_falls[heads + counts - 1]).all(), "its sets")
