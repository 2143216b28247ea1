"""The seeded rows that a plugin is checked on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestkit._data.inputs import check_columns, encode_classes
from forestkit._plugin import Columns, Plugin, take
from forestkit._typing import Array, Floats, Integers

_OWN_ROWS = 72


def read_only(array: ArrayLike) -> Array:
    """A copy, on which a plugin that writes to its arguments gives itself away."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


class Sample(NamedTuple):
    X: Floats
    y: Array
    weight: Floats
    """Halves, whose sums are exact: rounding never decides whether a minimum is met."""
    columns: Columns

    def take(self, rows: Array | slice) -> "Sample":
        X, y, weight = (read_only(array[rows]) for array in self[:3])
        columns = {name: read_only(column) for name, column in take(self.columns, rows).items()}
        return Sample(X, y, weight, columns)

    def counts(self) -> Integers:
        """How often to repeat each row. Some drop out, but no value of y does."""
        counts = np.random.default_rng(0).integers(4, size=len(self.y))
        firsts = np.unique(self.y, return_index=True)[1]
        counts[firsts] = np.maximum(counts[firsts], 1)
        return counts


def samples_for(
    plugin: Plugin,
    classifies: bool,
    y: ArrayLike | None,
    columns: dict[str, ArrayLike],
    max_rows: int,
) -> list[Sample]:
    """The user's rows, or else our own; for a classifier, with two classes and then with three."""
    if set(columns) != set(plugin.columns) or (columns and y is None):
        raise ValueError(
            f"{plugin!r} declares the columns {sorted(plugin.columns)}, and the check got "
            f"{sorted(columns)}. Pass y, and each declared column by its name."
        )
    rng = np.random.default_rng(0)
    if y is not None:
        target = np.asarray(y, None if classifies else np.float64)
        if target.ndim != 1 or len(target) < 20:
            raise ValueError(f"y must be one column of 20 rows or more, got {target.shape}.")
        targets = [encode_classes(target[np.newaxis])[1][0] if classifies else target]
    elif classifies:
        targets = [rng.permutation(_OWN_ROWS) % n_classes for n_classes in (2, 3)]
    else:
        # Positive and with ties, as times and amounts are.
        targets = [(0.1 + rng.gamma(2, size=_OWN_ROWS)).round(1)]
    return [
        _sample(target, check_columns(columns, plugin.columns, len(target)), rng).take(
            _some_rows(target, classifies, max_rows, rng)
        )
        for target in targets
    ]


def _sample(y: Array, columns: Columns, rng: np.random.Generator) -> Sample:
    """Two features tell of y, and one of those has gaps. Few values keep brute force quick."""
    n_rows = len(y)
    rank = np.unique(y, return_inverse=True)[1]
    X = rank[:, np.newaxis] / max(int(rank.max()), 1) * [8, 3, 0] + rng.normal(size=(n_rows, 3)) * 3
    X[rng.random(n_rows) < 0.15, 1] = np.nan
    return Sample(X.round(), y, rng.integers(2, 7, n_rows) / 2, columns)


def _some_rows(y: Array, classifies: bool, max_rows: int, rng: np.random.Generator) -> Integers:
    """In their order, and with every class."""
    rows = np.sort(rng.permutation(len(y))[:max_rows])
    return np.union1d(rows, np.unique(y, return_index=True)[1]) if classifies else rows
