"""Ordered boosting: splits are chosen on gradients from models that never fitted those rows.

The rows are shuffled, and cut into blocks that double in size. Each block has a supporting model,
with the same splits as the real one, and leaves that only the rows before the block have filled.
"""

import numpy as np

from forestkit._native.threads import Team
from forestkit._typing import Floats, Integers
from forestkit.boosting._rows import Rows
from forestkit.boosting._sampling import shuffled
from forestkit.criteria import Newton, Sums
from forestkit.losses import Loss

_FIRST_BLOCK = 16


class OrderedGradients:
    """Offers `descent`, `curvature` and `magnitudes`, as `Gradients` does."""

    def __init__(
        self, loss: Loss, rows: Rows, baseline: Floats, step: Newton, rate: float, key: int
    ) -> None:
        self.step, self.rate = step, rate
        order = np.arange(rows.count) if rows.active is None else np.flatnonzero(rows.active)
        self.order = order = order[shuffled(key, len(order))]
        self.n_models = max(1, (len(order) // _FIRST_BLOCK).bit_length())
        ends = [len(order) >> shift for shift in reversed(range(self.n_models))]
        # An entry is a row as one model sees it. The models' entries follow each other.
        places = np.concatenate([np.arange(end) for end in ends])
        self.rows, self.model_of_entry = order[places], np.arange(self.n_models).repeat(ends)
        is_fitted = places < np.repeat([0, *ends[:-1]], ends)
        self.unseen = np.flatnonzero(~is_fitted)
        entries = rows.take(self.rows)
        self.weight = is_fitted * (1.0 if entries.weight is None else entries.weight)
        self.entries = entries.gradients(loss)
        self.entries.raw[:] = entries.start(baseline)
        self.descent, self.curvature = np.zeros((2, len(baseline), rows.count))

    @property
    def magnitudes(self) -> list[list[float]]:
        return self.entries.magnitudes

    def update(self, team: Team) -> None:
        self.entries.update(team, team.size)
        for output in range(len(self.descent)):
            self.descent[output][self.order] = self.entries.descent[output][self.unseen]
            self.curvature[output][self.order] = self.entries.curvature[output][self.unseen]

    def follow(self, output: int, leaf_of_row: Integers, n_leaves: int) -> None:
        """Add a tree to each supporting model."""
        cells = self.model_of_entry * n_leaves + (leaf_of_row % n_leaves)[self.rows]
        curvature, descent = (
            np.bincount(cells, each[output] * self.weight, self.n_models * n_leaves)
            for each in (self.entries.curvature, self.entries.descent)
        )
        steps = self.step.value(
            Sums(np.where(curvature > 0, curvature, np.inf), np.array([descent], np.float64))
        )
        self.entries.raw[output] += (self.rate * steps)[cells]
