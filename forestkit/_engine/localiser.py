"""Has a `LocalCriterion` restate its statistics for each node, many nodes at a time."""

import numpy as np

from forestkit._engine.records import Statistics
from forestkit._plugin import PluginError
from forestkit._typing import Floats, Integers
from forestkit.criteria import LocalCriterion


class Localiser:
    """One builder's `local` statistics, in which each row has those of its latest node."""

    def __init__(self, criterion: LocalCriterion, statistics: Statistics) -> None:
        assert statistics.values is not None
        self.criterion = criterion
        n_rows = statistics.values.shape[1]
        self.begin(statistics, np.ones(n_rows))
        # Weightless rows have no statistics.
        row = [int(statistics.values.any(axis=0).argmax())]
        probes = [
            self._localise(part[:, row], np.ones(1), np.zeros(1, np.intp)) for part in self.parts
        ]
        starts = np.cumsum([0, *(len(local) for _, local in probes)], dtype=np.int32)
        self.local = Statistics(starts, np.zeros((starts[-1], n_rows)))

    def begin(self, statistics: Statistics, weight: Floats) -> None:
        """Start a tree, whose nodes will come in the order of their numbers."""
        assert statistics.values is not None
        self.parts = np.split(statistics.values, statistics.starts[1:-1])
        self.weight = weight
        self.values: list[Floats] = []

    def restate(self, rows: Integers, starts: Integers) -> None:
        """For the next nodes, whose rows begin at `starts`."""
        assert self.local.values is not None
        weight = self.weight[rows]
        outputs = [self._localise(part[:, rows], weight, starts) for part in self.parts]
        self.local.values[:, rows] = np.concatenate([local for _, local in outputs])
        self.values.append(np.stack([values for values, _ in outputs]).transpose(2, 0, 1))

    def describe(self, node_ids: Integers) -> Floats:
        """As `Draft` has them, with NaN for the impurity."""
        values = np.concatenate(self.values)[node_ids]
        return np.pad(values, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)

    def _localise(
        self, statistics: Floats, weight: Floats, starts: Integers
    ) -> tuple[Floats, Floats]:
        values, local = map(np.atleast_2d, self.criterion.localise(statistics, weight, starts))
        if values.shape[1:] != starts.shape or local.shape[1:] != weight.shape:
            raise PluginError(
                f"{self.criterion!r}.localise() returned the shapes {values.shape} and "
                f"{local.shape}, not (n_values, {len(starts)}) and (n_statistics, {len(weight)})."
            )
        return values, local
