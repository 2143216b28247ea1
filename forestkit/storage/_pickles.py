"""Pickles hold the same versioned state as files, and name no class or private module of ours."""

import copyreg
import math
from typing import Any

import numpy as np

from forestkit._typing import Array
from forestkit.storage._classes import ESTIMATORS
from forestkit.storage._decoding import model_of
from forestkit.storage._encoding import state_of
from forestkit.storage._state import Budget, State
from forestkit.tree import Tree


def restore(document: dict[str, Any], arrays: dict[str, Array], foreign: list[Any]) -> Any:
    """Return the model or tree that a pickle holds."""
    # joblib may give read-only memory maps, also when it sends a model to its workers.
    plain = {
        name: np.require(array, requirements=["A", "W", "E"]) for name, array in arrays.items()
    }
    return model_of(State(document, plain, foreign), Budget(math.inf))


def blank(name: str) -> Any:
    """Return an estimator without attributes, to which those of its pickle may refer back."""
    return object.__new__(ESTIMATORS[name])


def restore_attributes(*state: Any) -> dict[str, Any]:
    """Return the attributes of the model that a pickle holds."""
    return vars(restore(*state))


class _Attributes(dict[str, Any]):
    """A model's own, which is all that a shallow copy sees. They are pickled as its state."""

    def __init__(self, model: Any) -> None:
        super().__init__(vars(model))
        self.model = model

    def __reduce__(self) -> Any:
        return restore_attributes, tuple(state_of(self.model, for_pickle=True))


restore.__module__ = blank.__module__ = restore_attributes.__module__ = "forestkit.storage"
copyreg.pickle(Tree, lambda tree: (restore, tuple(state_of(tree, for_pickle=True))))
for _kind in ESTIMATORS.values():
    copyreg.pickle(_kind, lambda model: (blank, (type(model).__name__,), _Attributes(model)))
