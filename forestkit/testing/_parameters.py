"""Checks that a plugin holds parameters only, and so can be cloned, saved and shared."""

import contextlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
import numpy as np
from sklearn.base import clone

from forestkit._plugin import Plugin
from forestkit._typing import Floats
from forestkit.testing._failures import Fault, reporting, require, require_close

P = TypeVar("P", bound=Plugin)
T = TypeVar("T")

_STORE = "__init__ must store each argument, unchanged, under its own name."
SHARED = "Threads share a plugin: keep no buffer, cache or random state between calls."


@contextlib.contextmanager
def checking(plugin: P) -> Iterator[P]:
    """Yield a clone for the other checks, which must leave it as it was."""
    try:
        copy = clone(plugin)
    except (AttributeError, RuntimeError, TypeError) as error:
        # Its repr needs the same parameters.
        raise AssertionError(f"{type(plugin).__name__} cannot be cloned: {_STORE}") from error
    with reporting(plugin):
        require(
            not isinstance(plugin.columns, str),
            f"columns must be a tuple of names: write ({plugin.columns!r},).",
        )
        require(
            plugin.task in (None, "regression", "classification", "ranking"),
            f"task must be 'regression', 'classification', 'ranking' or None, not {plugin.task!r}.",
        )
        try:
            restored, before = pickle.loads(pickle.dumps(plugin)), _state(plugin)
        except Exception as error:
            raise Fault(
                "it cannot be pickled, so neither can its models. Define its class at the top "
                "level of a module, and store no lambda or capsule in it."
            ) from error
        lost = _changes(before, restored)
        require(not lost, f"pickling loses or changes {lost}. Let __getstate__ keep everything.")
        lost = _changes(before, copy)
        require(not lost, f"cloning loses or changes {lost}, and estimators fit a clone. {_STORE}")
        yield copy
        kept = _changes(before, copy)
        require(not kept, f"it keeps state in {kept}. {SHARED}")


def _state(plugin: Plugin) -> dict[str, str]:
    return {name: joblib.hash(value) for name, value in vars(plugin).items()}


def _changes(before: dict[str, str], plugin: Plugin) -> list[str]:
    return sorted({name for name, _ in before.items() ^ _state(plugin).items()})


def check_sharing(method: str, call: Callable[[T], Floats], inputs: Sequence[T]) -> None:
    """Find state outside the object. The inputs differ, but have one shape, as a buffer needs."""
    results, copies = [], []
    for argument in inputs:
        results.append(call(argument))
        copies.append(np.array(results[-1]))
    require_close(results, copies, f"{method}() overwrites its earlier result. {SHARED}")
    again = [np.array(call(argument)) for argument in inputs]
    require_close(again, copies, f"{method}() answers the same call differently. {SHARED}")
    with ThreadPoolExecutor(4) as pool:
        at_once = list(pool.map(lambda argument: np.array(call(argument)), [*inputs] * 4))
    require_close(at_once, copies * 4, f"{method}() goes wrong on several threads. {SHARED}")
