"""What a booster is told of each row, beside its features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from forestkit._data.inputs import as_array
from forestkit._plugin import Columns, take
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._gradients import Gradients
from forestkit.boosting._start import Start, read_only
from forestkit.losses import Loss


class Rows(NamedTuple):
    y: Array
    """Of shape (n_rows,), or (n_outputs, n_rows). So is the offset."""
    weight: Floats | None
    offset: Floats | None
    columns: Columns

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        ys, weights, offsets, columns = zip(*parts, strict=True)
        weight, offset = (
            None if a[0] is None else np.concatenate(a, -1) for a in (weights, offsets)
        )
        named = {name: read_only(np.concatenate([c[name] for c in columns])) for name in columns[0]}
        return cls(np.concatenate(ys, -1), weight, offset, named)

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.y.shape[-1]

    @property
    def active(self) -> Array | None:
        """A mask of those that have weight, unless all do."""
        return None if self.weight is None or self.weight.all() else self.weight > 0

    @property
    def n_active(self) -> int:
        return self.count if self.weight is None else int(np.count_nonzero(self.weight))

    @property
    def total_weight(self) -> float:
        return self.count if self.weight is None else float(self.weight.sum())

    def take(self, rows: Integers) -> "Rows":
        weight, offset = (None if a is None else a[..., rows] for a in (self.weight, self.offset))
        return Rows(self.y[..., rows], weight, offset, take(self.columns, rows))

    def without(self, rows: Integers) -> "Rows":
        """They stay where they are, without weight, and so ride along as passengers."""
        if not len(rows):
            return self
        weight = np.ones(self.count) if self.weight is None else self.weight.copy()
        weight[rows] = 0
        return self._replace(weight=weight)

    def gradients(self, loss: Loss, start: Start | None = None) -> Gradients:
        return Gradients(loss, self.y, self.weight, self.columns, self.offset, start)

    def start(self, baseline: Floats) -> Floats:
        """The raw scores before any tree: (n_outputs, n_rows)."""
        offset = np.zeros(self.count) if self.offset is None else self.offset
        return offset + baseline[:, np.newaxis]


def check_offset(offset: Any, n_rows: int, n_outputs: int, name: str = "offset") -> Floats:
    """With a row for each output, or one for all."""
    try:
        checked = as_array(offset).astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if checked.shape not in ((), (n_rows,), (n_rows, 1), (n_rows, n_outputs)):
        raise ValueError(
            f"{name} has the shape {checked.shape}, but there are {n_rows} rows with "
            f"{n_outputs} raw scores each."
        )
    if not np.isfinite(checked).all():
        raise ValueError(f"{name} holds NaN or infinity, as the log of an exposure of zero does.")
    return checked.reshape(n_rows, -1).T if checked.ndim else np.full((1, n_rows), checked)
