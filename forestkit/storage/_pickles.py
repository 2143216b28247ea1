"""Pickles hold the same versioned state as files, and name no class or private module of ours."""

import copyreg
import math
from typing import Any

from forestkit.storage._classes import ESTIMATORS
from forestkit.storage._decoding import model_of
from forestkit.storage._encoding import state_of
from forestkit.storage._state import Budget, State
from forestkit.tree import Tree

_PICKLED = ESTIMATORS | {"Tree": Tree}


def blank(name: str) -> Any:
    """What a pickle calls first. Foreign parts may then refer back to the model."""
    return _PICKLED[name].__new__(_PICKLED[name])


def restore(model: Any, state: tuple[Any, ...]) -> None:
    """What a pickle calls to fill it in."""
    model.__dict__.update(vars(model_of(State(*state), Budget(math.inf))))


def _reduce(model: Any) -> Any:
    state = tuple(state_of(model, for_pickle=True))
    return blank, (type(model).__name__,), state, None, None, restore


blank.__module__ = restore.__module__ = "forestkit.storage"
for _kind in _PICKLED.values():
    copyreg.pickle(_kind, _reduce)
