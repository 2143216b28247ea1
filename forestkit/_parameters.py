"""Checks of estimator parameters, whose errors name the parameter."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """One kind of value that a parameter accepts."""

    accepts: Callable[[Any], bool]
    description: str


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(least: int) -> Rule:
    return Rule(lambda x: _is_number(x, Integral) and x >= least, f"an integer of {least} or more")


def between(low: float, high: float, closed: str) -> Rule:
    """A real number in an interval, whose brackets are given as in `"[)"`."""

    def accepts(x: Any) -> bool:
        return _is_number(x, Real) and (
            low < x < high or (x == low and closed[0] == "[") or (x == high and closed[1] == "]")
        )

    return Rule(accepts, f"a number in {closed[0]}{low}, {high}{closed[1]}")


def share(closed: str) -> Rule:
    """A fraction, for parameters where an integer means a count."""
    inside = between(0, 1, closed)
    return Rule(
        lambda x: not isinstance(x, Integral) and inside.accepts(x),
        inside.description.replace("number", "float"),
    )


def one_of(*options: str) -> Rule:
    return Rule(lambda x: isinstance(x, str) and x in options, " or ".join(map(repr, options)))


def instance(kind: type | tuple[type, ...], description: str) -> Rule:
    return Rule(lambda x: isinstance(x, kind), description)


NONE = Rule(lambda x: x is None, "None")
BOOLEAN = instance((bool, np.bool_), "True or False")
CALLABLE = Rule(callable, "a callable")
NON_NEGATIVE = between(0, math.inf, "[)")
POSITIVE = between(0, math.inf, "()")

Rules = dict[str, list[Rule]]

N_JOBS = [NONE, Rule(lambda x: _is_number(x, Integral) and x != 0, "an integer other than 0")]
RANDOM_STATE = [
    NONE,
    Rule(lambda x: _is_number(x, Integral) and 0 <= x < 2**32, "an integer in [0, 2**32)"),
    instance(np.random.RandomState, "a numpy.random.RandomState"),
]


def _check(name: str, value: Any, alternatives: list[Rule]) -> None:
    if not any(rule.accepts(value) for rule in alternatives):
        expected = " or ".join(rule.description for rule in alternatives)
        raise ValueError(f"{name} must be {expected}, got {value!r}.")


def check_parameters(owner: object, rules: Rules) -> None:
    for name, alternatives in rules.items():
        _check(f"{name} of {type(owner).__name__}", getattr(owner, name), alternatives)


def check_arguments(**arguments: tuple[Any, list[Rule]]) -> None:
    """A function's, each given as its value and its rules."""
    for name, (value, alternatives) in arguments.items():
        _check(name, value, alternatives)
