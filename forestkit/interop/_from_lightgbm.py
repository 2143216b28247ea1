"""Reads LightGBM's models from their text form."""

from typing import Any

import numpy as np

from forestkit._typing import Array
from forestkit.interop._imported import (
    Categories,
    booster_of,
    by_position,
    labels_of,
    loss_for,
    refusal,
    schema_for,
)
from forestkit.interop._nodes import Nodes, set_bits

_LOSSES = {
    "binary": "log_loss",
    "cross_entropy": "log_loss",
    "custom": "squared_error",
    "fair": "huber",
    "gamma": "gamma",
    "huber": "huber",
    "lambdarank": "lambdarank",
    "mape": "absolute_error",
    "multiclass": "log_loss",
    "multiclassova": "log_loss",
    "poisson": "poisson",
    "quantile": "quantile",
    "rank_xendcg": "lambdarank",
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    "tweedie": "tweedie",
}
# The fields of a split's `decision_type`.
_ON_SET, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything this small as zero."""


def from_lightgbm(model: Any, given: Categories) -> Any:
    booster = model.booster_ if hasattr(type(model), "booster_") else model
    if not hasattr(booster, "model_to_string"):
        raise TypeError(f"from_model takes a fitted model, and got {type(model).__name__}.")
    # As its predictions do, the text ends at the best round.
    text, _, rest = booster.model_to_string().partition("\nend of trees\n")
    header, *blocks = map(_fields, text.split("\nTree="))
    settings = _fields(rest.replace("\n[", "\n").replace("]\n", "\n"), ": ")
    objective, *options = header.get("objective", "custom").split()
    if "sqrt" in options:
        raise refusal(model, "reg_sqrt squares its predictions")
    loss = loss_for(
        model,
        objective,
        _LOSSES,
        multi_label=objective == "multiclassova",
        level=float(settings.get("alpha", 0.5)),
        power=float(settings.get("tweedie_variance_power", 1.5)),
    )
    n_outputs = int(header["num_tree_per_iteration"])
    n_rounds = len(blocks) // n_outputs
    scale = float(_fields("\n".join(options), ":").get("sigmoid", 1))
    scale /= n_rounds if "average_output" in header else 1
    trees = [_nodes(model, block, scale) for block in blocks]

    names = booster.feature_name()
    labels = labels_of(names)
    given = {k.replace(" ", "_") if isinstance(k, str) else k: v for k, v in given.items()}
    named = _categories(model, booster, header, settings, by_position(given, labels, len(names)))
    schema = schema_for(trees, len(names), labels, named)
    schema.underscores_spaces = True
    return booster_of(model, schema, trees, np.zeros(n_outputs), loss, n_rounds)


def _fields(text: str, separator: str = "=") -> dict[str, str]:
    return dict(line.partition(separator)[::2] for line in text.split("\n"))


def _nodes(model: Any, tree: dict[str, str], scale: float) -> Nodes:
    """Splits come first, and then leaves."""
    n_leaves = int(tree["num_leaves"])

    def read(key: str, dtype: type = float) -> Array:
        return np.fromstring(tree.get(key, ""), dtype, sep=" ")

    def at_splits(values: Array, fill: int = 0) -> Array:
        return np.concatenate([values, np.full(n_leaves, fill, values.dtype)])

    def at_leaves(key: str) -> Array:
        return np.concatenate([np.zeros(n_leaves - 1), read(key) if tree.get(key) else [0]])

    def children(key: str) -> Array:
        child = read(key, int)
        return at_splits(np.where(child < 0, n_leaves - 1 + ~child, child), -1)

    kinds, threshold = read("decision_type", int), read("threshold")
    on_set = kinds & _ON_SET > 0
    if tree.get("is_linear") == "1":
        raise refusal(model, "linear_tree puts a linear model in each leaf")
    if (kinds[~on_set] & _ZERO_IS_MISSING).any():
        raise refusal(model, "it has zero_as_missing, and only NaN is missing here")
    words, starts = read("cat_threshold", int), read("cat_boundaries", int)
    sets = {
        node: set_bits(words[slice(*starts[int(threshold[node]) :][:2])])
        for node in np.flatnonzero(on_set).tolist()
    }
    # A column that had no missing values in training reads them as zero.
    missing_left = np.where(kinds & _NAN_IS_MISSING, kinds & _DEFAULT_LEFT > 0, threshold >= 0)
    past_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    counts = at_leaves("leaf_count")
    return Nodes(
        children("left_child"),
        children("right_child"),
        at_splits(read("split_feature", int)),
        at_splits(np.where(np.abs(threshold) <= _ZERO, past_zero, threshold)),
        at_splits(missing_left & ~on_set),
        sets,
        at_leaves("leaf_value")[:, np.newaxis] * scale,
        counts,
        counts,
        at_splits(read("split_gain")),
    )


def _categories(
    model: Any,
    booster: Any,
    header: dict[str, str],
    settings: dict[str, str],
    given: dict[int, list[Any]],
) -> dict[int, list[Any]]:
    """LightGBM records the categories of a dataframe's columns, but not which columns had them."""
    recorded = booster.pandas_categorical or []
    if not recorded or len(given) >= len(recorded):
        return given
    declared = settings.get("categorical_feature", "").split(",")
    columns = sorted(int(column) for column in declared if column.isdigit())
    seen = header["feature_infos"].split()
    if len(columns) == len(recorded) and all(
        seen[column] == "none" or max(map(int, seen[column].split(":"))) < len(values)
        for column, values in zip(columns, recorded, strict=True)
    ):
        return dict(zip(columns, map(list, recorded), strict=True)) | given
    raise refusal(
        model,
        f"it does not record which {len(recorded)} of its columns had the dtype 'category'. Pass "
        "them all as categories={column: X[column].cat.categories}",
    )
