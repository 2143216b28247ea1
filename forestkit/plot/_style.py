"""The look that all pictures share."""

from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from forestkit._typing import Floats
from forestkit.inspection._nodes import printable

GREY = "0.6"


def axes(ax: Axes | None, width: float = 6, height: float = 4) -> Axes:
    """Those given, or new ones of so many inches."""
    if ax is None:
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_text(name: Any, width: int = 40) -> str:
    """A name that matplotlib shows as it is, cut to so many characters."""
    return without_maths(shortened(printable(name), width))


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def without_maths(text: str) -> str:
    return text.replace("$", r"\$")


def class_colours(n_classes: int) -> Floats:
    """(n_classes, 3)"""
    if n_classes <= 10:
        return to_rgba_array([f"C{i}" for i in range(n_classes)])[:, :3]
    return colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))[:, :3]


def tint(shares: Floats) -> Floats:
    """For classes along the last axis: the likeliest one's colour, paler where its lead is less."""
    ranked = np.sort(shares, axis=-1)
    lead = ranked[..., -1:] - (ranked[..., -2:-1] if shares.shape[-1] > 1 else 0)
    return 1 - (0.08 + 0.37 * lead) * (1 - class_colours(shares.shape[-1])[shares.argmax(axis=-1)])
