"""How a check fails. Nothing here uses `assert`, which `python -O` would remove."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from forestkit._plugin import Plugin, PluginError


class Fault(AssertionError):
    """What is wrong, before `reporting` says with which plugin."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Fault(fault)


def magnitude(numbers: ArrayLike) -> float:
    """The largest finite size among them."""
    sizes = np.abs(np.asarray(numbers, np.float64))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def require_close(
    actual: ArrayLike, expected: ArrayLike, fault: str, slack: float | None = None
) -> None:
    """The default slack admits the square root of a rounding error, and little more."""
    first, second = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    require(first.shape == second.shape, f"{fault} (The shape {first.shape}, not {second.shape}.)")
    slack = 1e-6 * magnitude(second) if slack is None else slack
    wrong = ~np.isclose(first, second, rtol=0, atol=slack, equal_nan=True)
    if wrong.any():
        raise Fault(f"{fault} (Got {first[wrong][0]:.9g}, expected {second[wrong][0]:.9g}.)")


@contextlib.contextmanager
def reporting(plugin: Plugin) -> Iterator[None]:
    """Turn breaches of the contract into AssertionError. A plugin's own exceptions pass through."""
    try:
        yield
    except Fault as fault:
        raise AssertionError(f"{plugin!r}: {fault}") from fault.__cause__
    except (PluginError, NotImplementedError) as error:
        raise AssertionError(str(error)) from error
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise AssertionError(
            f"{plugin!r}: it changes its arguments, which belong to the caller. Work on a copy at "
            "the line in the traceback above; in Cython, take a const memoryview."
        ) from error
