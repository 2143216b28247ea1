"""The rows whose targets settle a fit's start: its baseline, its bins and its validation split.

Up to a million rows, that is all of them. Beyond, it is a draw by position, so that one machine can
do this part of a fit for many, and reach the same model as it would alone.
"""

from typing import Any, NamedTuple

import numpy as np

from forestkit._engine import grow
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._rows import Rows
from forestkit.boosting._target_statistics import summarised_columns
from forestkit.losses import PointwiseLoss

PANEL_ROWS = 1 << 20


class Panel(NamedTuple):
    rows: Rows
    positions: Integers | None
    """Among all rows, unless it has them all."""
    n_active: int
    """How many of all rows have weight."""

    def locate(self, rows: Any) -> Any:
        return rows if self.positions is None else self.positions[rows]

    def unbiased(self, weight: Floats | None, has_classes: bool) -> Floats | None:
        """A landmark stands for itself alone, where a drawn row stands for many."""
        if self.positions is None:
            return weight
        weight = np.ones(self.rows.count) if weight is None else weight.copy()
        weight[landmarks(self.rows, has_classes)] *= self.rows.n_active / self.n_active
        return weight


class PanelDraw(NamedTuple):
    key: int
    chance: float
    has_classes: bool

    def drawn(self, rows: Rows, first: int = 0) -> Array:
        """A mask of rows whose positions begin at `first`."""
        drawn, active = grow.draw_rows(self.key, self.chance, rows.count, first), rows.active
        return drawn if active is None else drawn & active

    def members(self, rows: Rows, drawn: Array) -> Integers:
        """The drawn rows and the landmarks. Those of several runs include those of the whole."""
        chosen = drawn.copy()
        chosen[landmarks(rows, self.has_classes)] = True
        return np.flatnonzero(chosen)


def panel_draw(booster: Any, n_rows: int, n_active: int, has_groups: bool) -> PanelDraw | None:
    """None if the panel takes all rows."""
    size, held = PANEL_ROWS, booster.validation_fraction
    if held != "auto":
        size = max(size, 2 * (held if held >= 1 else held * n_active))
    if (
        n_rows <= size
        or has_groups
        or "group" in booster._plugin_columns()
        or booster.validation_splitter is not None
        or not isinstance(booster.loss_, PointwiseLoss)
        or summarised_columns(booster)
    ):
        return None
    key, chance = grow.derive_key(booster._key, 2), size / max(n_active, size)
    return PanelDraw(key, chance, booster._task == "classification")


def landmarks(rows: Rows, has_classes: bool) -> Integers:
    """What a loss must see to know y's range: a row of each class, or else the extremes.

    They are taken among all rows, and again among those that have weight, with the heaviest.
    """
    found: list[Any] = [[] if rows.weight is None else [rows.weight.argmax()]]
    active = rows.active
    subsets = [None] if active is None or not active.any() else [None, np.flatnonzero(active)]
    for subset in subsets:
        for output in np.atleast_2d(rows.y if subset is None else rows.y[..., subset]):
            if has_classes:
                firsts = np.unique(output.astype(np.uint16), return_index=True)[1]
            else:
                firsts = np.array([output.argmin(), output.argmax()])
            found.append(firsts if subset is None else subset[firsts])
    return np.unique(np.concatenate(found).astype(np.intp))
