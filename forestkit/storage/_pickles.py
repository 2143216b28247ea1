"""Pickles hold the same versioned state as files, and name no class or private module of ours."""

import copyreg
import math
from typing import Any

from forestkit.storage._classes import ESTIMATORS
from forestkit.storage._decoding import model_of
from forestkit.storage._encoding import state_of
from forestkit.storage._state import Budget, State
from forestkit.tree import Tree


def restore(*state: Any) -> Any:
    """What a pickle calls."""
    return model_of(State(*state), Budget(math.inf))


def _reduce(model: Any) -> Any:
    return restore, tuple(state_of(model, for_pickle=True))


restore.__module__ = "forestkit.storage"
for _kind in (*ESTIMATORS.values(), Tree):
    copyreg.pickle(_kind, _reduce)
