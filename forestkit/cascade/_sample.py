"""What a stage trains on."""

from typing import NamedTuple

import numpy as np

from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._plugin import Columns
from forestkit._typing import Array, Floats, Integers


class Sample(NamedTuple):
    """Rows of both classes, all of which pass the earlier stages."""

    source: "grow.Source"
    limits: Limits
    y: Integers
    weight: Floats
    """Above zero."""
    groups: Integers
    """Numbers from 0. Rows that are views of one thing share one."""
    is_held: Array
    """The rows that set the threshold, and that no tree fits."""
    columns: Columns
    sums: Floats | None = None
    """What the earlier stages gave each row, if this one is to build on that."""


def hold_out(y: Integers, groups: Integers, fraction: float, key: int) -> Array:
    """Mark that share of each class's groups: at least one, but never all."""
    draws, is_held = grow.uniform(key, groups.max() + 1), np.zeros(len(y), bool)
    for label in (0, 1):
        present = np.sort(draws[np.flatnonzero(np.bincount(groups[y == label]))])
        count = min(max(round(fraction * len(present)), 1), len(present) - 1)
        is_held |= (y == label) & (draws[groups] < present[count])
    return is_held


def balance(y: Integers, weight: Floats) -> Floats:
    """Each class gets as much weight as the smaller has rows, which a penalty of one suits."""
    return weight / np.bincount(y, weight)[y] * np.bincount(y[weight > 0]).min()
