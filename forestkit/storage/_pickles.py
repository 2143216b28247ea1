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
    """What a pickle calls."""
    # joblib may give read-only memory maps, also when it sends a model to its workers.
    plain = {
        name: np.require(array, requirements=["A", "W", "E"]) for name, array in arrays.items()
    }
    return model_of(State(document, plain, foreign), Budget(math.inf))


def _reduce(model: Any) -> Any:
    return restore, tuple(state_of(model, for_pickle=True))


restore.__module__ = "forestkit.storage"
for _kind in (*ESTIMATORS.values(), Tree):
    copyreg.pickle(_kind, _reduce)
