"""Adapters for Yggdrasil Decision Forests (YDF), which has no scikit-learn interface."""

from types import ModuleType
from typing import Any

import numpy as np

from .contest import Case, Model


def train(ydf: ModuleType, learner: type, case: Case, **parameters: Any) -> Any:
    task = ydf.Task.CLASSIFICATION if case.data.n_classes else ydf.Task.REGRESSION
    columns = {"x": np.asarray(case.data.X), "y": case.data.y}
    return learner(label="y", task=task, num_threads=case.threads, **parameters).train(
        columns, verbose=0
    )


def ydf_model(estimator: Any, case: Case) -> Model:
    threads = case.threads
    return Model(estimator, lambda X: estimator.predict({"x": np.asarray(X)}, num_threads=threads))


def from_lightgbm(ydf: ModuleType, booster: Any, case: Case) -> Any:
    """Return a YDF model with LightGBM's trees.

    YDF's own exact boosting would take longer than the rest of the race, and its binned models
    predict at under half the speed.
    """
    # One round of stumps makes a model with the right columns, classes and link.
    model = train(
        ydf,
        ydf.GradientBoostedTreesLearner,
        case,
        num_trees=1,
        max_depth=1,
        validation_ratio=0.0,
        early_stopping="NONE",
    )
    for index in reversed(range(model.num_trees())):
        model.remove_tree(index)
    model.set_initial_predictions([0.0] * booster.num_model_per_iteration())
    columns = [feature.column_idx for feature in model.input_features()]
    means = [column.numerical.mean for column in model.data_spec().columns]

    def convert(node: dict[str, Any]) -> Any:
        if "leaf_value" in node:
            return ydf.tree.Leaf(ydf.tree.RegressionValue(value=node["leaf_value"], num_examples=0))
        column = columns[node["split_feature"]]
        threshold = _float32_above(node["threshold"])
        # Where training saw no missing value, send one the way of the mean, as YDF itself does.
        saw_missing = node["missing_type"] == "NaN"
        missing_right = not node["default_left"] if saw_missing else means[column] >= threshold
        condition = ydf.tree.NumericalHigherThanCondition(
            attribute=column, threshold=threshold, missing=missing_right, score=0.0
        )
        return ydf.tree.NonLeaf(
            condition=condition,
            neg_child=convert(node["left_child"]),
            pos_child=convert(node["right_child"]),
        )

    for tree in booster.dump_model()["tree_info"]:
        model.add_tree(ydf.tree.Tree(convert(tree["tree_structure"])))
    return model


def _float32_above(threshold: float) -> float:
    """Return the float32 `t` for which `x >= t` means `x > threshold`."""
    with np.errstate(over="ignore"):
        nearest = np.float32(threshold)
    return float(nearest if float(nearest) > threshold else np.nextafter(nearest, np.inf))
