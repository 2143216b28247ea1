"""A fit's raw scores, and what its loss makes of them."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._plugin import Columns, PluginError
from forestkit._typing import Array, Floats
from forestkit.boosting._start import Start, find_start, in_loss_shape, read_only
from forestkit.losses import Loss, Objective, PointwiseLoss
from forestkit.losses._contract import checked_gradient, has_line_search

# A pointwise loss is called on so many scores at once, which keeps its temporaries in the cache.
_SCORES_PER_CHUNK = 16_000
_MIN_CHUNK_ROWS = 2000
# With fewer, threads lose more in queueing for the GIL than they gain.
_MIN_SCORES_PER_TASK = 24_000


class Gradients:
    """Arrays have a row for each output. The descent is the negative gradient, unweighted."""

    def __init__(
        self,
        loss: Loss,
        y: Array,
        weight: Floats | None,
        columns: Columns,
        offset: Floats | None = None,
        start: Start | None = None,
    ) -> None:
        """`y` and `offset` are (n_rows,) or (n_outputs, n_rows). Predict with `self.loss`."""
        self.loss, self.baseline, self._scales = start or find_start(
            loss, y, weight, columns, offset
        )
        self.y, self.columns = read_only(in_loss_shape(y)), columns
        self.weight = None if weight is None else read_only(weight)
        self.n_outputs, n_rows = len(self.baseline), y.shape[-1]
        self.total_weight = n_rows if weight is None else weight.sum()
        self.fits_leaves = has_line_search(self.loss)
        self.raw, self.descent, self.curvature = (
            np.zeros((self.n_outputs, n_rows)) for _ in range(3)
        )
        self.raw[:] = self.baseline[:, np.newaxis]
        if offset is not None:
            self.raw += offset
        if isinstance(self.loss, PointwiseLoss):
            n_chunks = math.ceil(n_rows / max(_SCORES_PER_CHUNK // self.n_outputs, _MIN_CHUNK_ROWS))
            # An even number, which two threads can share.
            n_chunks += n_chunks > 1 and n_chunks % 2
            starts = [n_rows * i // n_chunks for i in range(n_chunks + 1)]
            rows = [slice(*ends) for ends in pairwise(starts)]
            self._chunks = [(r.start, self.bind(r, None), self.raw_scores(r)) for r in rows]
        else:
            self._chunks = [(0, self.bind(slice(None), self.weight), self.raw_scores(slice(None)))]
        self._measures = np.empty((len(self._chunks), self.n_outputs, 3))
        self.sizes = np.zeros((self.n_outputs, 2))
        """For each output, the weighted sums of |descent| and of curvature."""
        self.magnitudes: list[list[float]] = self.sizes.tolist()
        """The same as means."""

    @cached_property
    def leaf_weight(self) -> Floats | None:
        """The weights, unless the rows that have any all weigh the same."""
        held = None if self.weight is None else self.weight[self.weight > 0]
        return None if held is None or held.min() == held.max() else self.weight

    def loss_columns(self, rows: slice | Array) -> Columns:
        return {name: self.columns[name][rows] for name in self.loss.columns}

    def bind(self, rows: slice | Array, weight: Floats | None) -> Objective:
        return self.loss.bind(self.y[..., rows], weight, **self.loss_columns(rows))

    def raw_scores(self, rows: slice | Array) -> Floats:
        """In the shape that losses take."""
        return read_only(self.raw[0, rows] if self.n_outputs == 1 else self.raw[:, rows])

    def update(self, team: Team, n_tasks: int) -> None:
        self.accept(self.measure(team, n_tasks))

    def measure(self, team: Team, n_tasks: int) -> Floats:
        """Work out the gradients, and return sums over them that can be added to other rows'.

        Each task takes a run of the rows, which the same thread tends to use next.
        """
        n_chunks = len(self._chunks)
        n_tasks = min(n_tasks, n_chunks, max(1, self.raw.size // _MIN_SCORES_PER_TASK))

        def update_chunks(task: int) -> None:
            for chunk in range(n_chunks * task // n_tasks, n_chunks * (task + 1) // n_tasks):
                self._update_chunk(chunk, team)

        team.each(update_chunks, n_tasks)
        return self._measures.sum(0)

    def accept(self, measures: Floats) -> None:
        """Those of all the fit's rows."""
        for output, (descent, curvature, negative) in enumerate(measures.tolist()):
            if negative > 0:
                raise PluginError(f"{self.loss!r}.gradient() returned a negative curvature.")
            if not descent + curvature < np.inf:
                raise PluginError(
                    f"{self.loss!r}.gradient() returned NaN or infinity. If the fit diverged, "
                    "lower learning_rate or raise l2_regularization."
                )
            if curvature == 0:
                # With no scale at all, a leaf's step would grow with its size: take the mean.
                self.curvature[output], curvature = 1, self.total_weight
            self.sizes[output] = descent, curvature
        self.magnitudes = (self.sizes / self.total_weight).tolist()

    def _update_chunk(self, chunk: int, team: Team) -> None:
        start, objective, raw = self._chunks[chunk]
        if len(self._chunks) == 1 and hasattr(objective, "threaded_gradient"):
            result = objective.threaded_gradient(raw, team.each)
        else:
            result = objective.gradient(raw)
        gradient, curvature = checked_gradient(self.loss, result, raw)
        stores = self.descent, self.curvature, self._measures[chunk]
        grow.store_gradients(gradient, curvature, self._scales, self.weight, start, *stores)
