"""What every export needs to know of a model."""

import importlib
from typing import Any

from forestkit._data.schema import Schema
from forestkit._plugin import overrides
from forestkit._typing import Floats, Integers
from forestkit.adaboost import AdaBoostClassifier
from forestkit.boosting._booster import Booster
from forestkit.inspection._subject import schema_of
from forestkit.losses import Loss
from forestkit.tree import Tree
from forestkit.tree._averaged import AveragedTrees


def need(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ImportError(f"This needs {package}: pip install 'forestkit[{package}]'.") from error


class Export:
    """A model predicts `link((baseline + trees) / divisor + offsets)`."""

    def __init__(self, model: Any, target: str) -> None:
        self.model, self.target = model, target
        self.schema: Schema = schema_of(model)
        self.trees: list[Tree] = model._ensemble.trees
        self.baseline: Floats = model._ensemble.baseline
        self.divisor: float = model._ensemble.divisor
        self.needs_offset: bool = getattr(model, "_needs_offset", False)
        self.offset_column: int | None = getattr(model, "_offset_column", None)
        self.link = "identity"
        is_sum = isinstance(model, AveragedTrees | Booster | AdaBoostClassifier)
        if not is_sum or not type(model).predict.__module__.startswith("forestkit."):
            raise self.refusal("it predicts in a way of its own")
        if isinstance(model, Booster):
            if overrides(model.loss_, Loss, "inverse_link"):
                raise self.refusal(f"its loss {model.loss_!r} has an inverse_link of its own")
            self.link = model.loss_.link
        elif isinstance(model, AdaBoostClassifier):
            self.link, self.divisor = "logit", self.divisor * model._temperature
        if self.link != "identity" and getattr(model, "n_classes_", None) == 1:
            raise self.refusal("it has only one class")
        if self.link == "sorted" and len(self.baseline) == 1:
            self.link = "identity"

    def refusal(self, reason: str) -> Exception:
        return ValueError(
            f"{self.target} cannot express this {type(self.model).__name__}: {reason}."
        )

    def names(self, columns: Any) -> list[Any]:
        labels = self.schema.labels or range(self.schema.n_columns)
        return [labels[column] for column in sorted(set(columns))]

    @property
    def has_vector_leaves(self) -> bool:
        return any(tree.values.shape[1] > 1 for tree in self.trees)


def leaf_values(tree: Tree) -> Floats:
    return tree.values if tree.value_of_leaf is None else tree.values[tree.value_of_leaf]


def sets_of(tree: Tree) -> list[Integers]:
    """The codes that go left at each split on a set, in preorder."""
    if not tree.on_set.any():
        return []
    return [codes for codes in tree.left_categories if codes is not None]
