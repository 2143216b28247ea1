"""Supplies the cascade trainer with the rows of a table."""

from typing import Any

import numpy as np

from forestkit._data.coding import Binning, code_features
from forestkit._data.table import ArrayTable, SparseTable, Table
from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._plugin import Columns, take
from forestkit._typing import Array, Floats, Integers
from forestkit.boosting._sampling import rows_for_bins
from forestkit.cascade._sample import Sample, balance, hold_out
from forestkit.cascade._stage import Stage
from forestkit.tree._limits import limits_of


class Survivors:
    """The rows that all stages so far have let through, binned anew for each.

    A stage builds on the sums of the earlier ones, so all stages hold out the same rows.
    """

    def __init__(
        self, model: Any, table: Table, y: Integers, weight: Floats, columns: Columns, team: Team
    ) -> None:
        self.model, self.team = model, team
        self.table, self.y, self.weight, self.columns = table, y, weight, columns
        self.sums, self.is_held = np.zeros(len(y)), np.zeros(len(y), bool)
        self._keep(weight > 0)

    def draw(self, stages: list[Stage], key: int) -> Sample | None:
        y, rows = self.y, np.arange(len(self.y))
        if not np.bincount(y[~self.is_held], minlength=2).all():
            return None
        if not stages:
            self.is_held = hold_out(
                y, rows, self.model.validation_fraction, grow.derive_key(key, 0)
            )
            # Halfway to balance: at their own weight few positives would take wild steps, and at
            # equal weight the few negatives that resemble them would go unheeded.
            counts = np.bincount(y)
            self.weight = balance(y, self.weight) * np.sqrt(counts / counts.min())[y]
        # Bins hold equal shares of both classes, or the rare one would crowd into a few.
        binned = np.zeros(len(y), bool)
        for label in (0, 1):
            binned[rows_for_bins(grow.derive_key(key, 1), len(y), y == label)] = True
        max_bins = min(self.model.max_bins, len(y))
        binning = Binning(max_bins, rows[binned], balance(y, self.weight * binned))
        parts = code_features(self.table, self.model._schema.categories, binning, self.team)
        limits = limits_of(self.model, len(y))
        return Sample(
            grow.Source(parts), limits, y, self.weight, rows, self.is_held, self.columns, self.sums
        )

    def adopt(self, stage: Stage, sums: Floats) -> Stage:
        self.sums = sums
        self._keep(sums > stage.threshold)
        return stage

    def _keep(self, kept: Array) -> None:
        if kept.all():
            return
        rows = np.flatnonzero(kept)
        self.y, self.weight, self.columns = (
            self.y[rows],
            self.weight[rows],
            take(self.columns, rows),
        )
        self.sums, self.is_held = self.sums[rows], self.is_held[rows]
        if isinstance(self.table, SparseTable):
            self.table = SparseTable(self.table.matrix[rows])
        else:
            self.table = ArrayTable(self.table.read(rows, slice(None)))
