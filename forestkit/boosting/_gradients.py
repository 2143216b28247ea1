"""A fit's raw scores, and what its loss makes of them."""

import math
from itertools import pairwise

import numpy as np

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._plugin import Columns, PluginError, overrides
from forestkit._typing import Array, Floats
from forestkit.losses import Loss, Objective, PointwiseLoss
from forestkit.losses._contract import checked_gradient

# A pointwise loss is called on so many scores at once, which keeps its temporaries in the cache.
_SCORES_PER_CHUNK = 16_000
_MIN_CHUNK_ROWS = 2000
# With fewer, threads lose more in queueing for the GIL than they gain.
_MIN_SCORES_PER_TASK = 24_000


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


class Gradients:
    """Arrays have a row for each output. The descent is the negative gradient, unweighted."""

    def __init__(self, loss: Loss, y: Array, weight: Floats | None, columns: Columns) -> None:
        self.loss, self.y, self.columns = loss, _read_only(y), columns
        self.weight = None if weight is None else _read_only(weight)
        self.n_outputs, n_rows = loss.n_outputs(self.y), len(y)
        if self.n_outputs < 1:
            raise PluginError(f"{loss!r}.n_outputs() must be 1 or more, got {self.n_outputs}.")
        self.total_weight = n_rows if weight is None else weight.sum()
        whole = self.bind(slice(None), self.weight)
        self.unit = None
        if overrides(loss, Loss, "curvature_scale"):
            scale = loss.curvature_scale(self.y, self.weight, **self._loss_columns(slice(None)))
            self.unit = np.reshape(scale, (-1, 1) if self.n_outputs > 1 else -1)
            if self.unit.size not in (1, self.n_outputs) or not np.all(
                np.isfinite(self.unit) & (self.unit > 0)
            ):
                raise PluginError(f"{loss!r}.curvature_scale() must be positive, got {scale}.")
        self.baseline = np.array(whole.baseline(), np.float64).ravel()
        if self.baseline.shape != (self.n_outputs,) or not np.isfinite(self.baseline).all():
            raise PluginError(
                f"{loss!r}.baseline() must return {self.n_outputs} finite numbers, got "
                f"{self.baseline}."
            )
        self.raw = np.repeat(self.baseline[:, np.newaxis], n_rows, axis=1)
        self.descent, self.curvature = np.empty_like(self.raw), np.empty_like(self.raw)
        self.fits_leaves = isinstance(loss, PointwiseLoss) and overrides(
            loss, PointwiseLoss, "leaf_value"
        )
        self._chunks = [(0, whole, self.raw_scores(slice(None)))]
        if isinstance(loss, PointwiseLoss):
            n_chunks = math.ceil(n_rows / max(_SCORES_PER_CHUNK // self.n_outputs, _MIN_CHUNK_ROWS))
            # An even number, which two threads can share.
            n_chunks += n_chunks > 1 and n_chunks % 2
            starts = [n_rows * i // n_chunks for i in range(n_chunks + 1)]
            rows = [slice(*ends) for ends in pairwise(starts)]
            self._chunks = [(r.start, self.bind(r, None), self.raw_scores(r)) for r in rows]
        self._measures = np.empty((len(self._chunks), self.n_outputs, 3))
        self.magnitudes: list[list[float]] = []
        """For each output, the weighted mean of |descent| and of curvature."""

    def _loss_columns(self, rows: slice | Array) -> Columns:
        return {name: self.columns[name][rows] for name in self.loss.columns}

    def bind(self, rows: slice | Array, weight: Floats | None) -> Objective:
        return self.loss.bind(self.y[rows], weight, **self._loss_columns(rows))

    def raw_scores(self, rows: slice | Array) -> Floats:
        """In the shape that losses take."""
        return _read_only(self.raw[0, rows] if self.n_outputs == 1 else self.raw[:, rows])

    def update(self, team: Team, n_tasks: int) -> None:
        """Each task takes a run of the rows, which the same thread tends to use next."""
        n_chunks = len(self._chunks)
        n_tasks = min(n_tasks, n_chunks, max(1, self.raw.size // _MIN_SCORES_PER_TASK))

        def update_chunks(task: int) -> None:
            for chunk in range(n_chunks * task // n_tasks, n_chunks * (task + 1) // n_tasks):
                self._update_chunk(chunk)

        team.each(update_chunks, n_tasks)
        self.magnitudes = []
        for output, (descent, curvature, negative) in enumerate(self._measures.sum(0).tolist()):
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
            self.magnitudes.append([descent / self.total_weight, curvature / self.total_weight])

    def _update_chunk(self, chunk: int) -> None:
        start, objective, raw = self._chunks[chunk]
        gradient, curvature = checked_gradient(self.loss, objective.gradient(raw), raw)
        if self.unit is not None:
            gradient, curvature = (
                gradient / self.unit,
                np.broadcast_to(curvature, raw.shape) / self.unit,
            )
        measures = self._measures[chunk]
        grow.store_gradients(
            gradient, curvature, self.weight, start, self.descent, self.curvature, measures
        )

    def fit_leaves(self, leaf_of_row: Array, n_leaves: int) -> Floats:
        """The loss's own best step for each leaf."""
        assert isinstance(self.loss, PointwiseLoss)
        order = leaf_of_row.astype(np.min_scalar_type(2 * n_leaves)).argsort(kind="stable")
        leaves = np.split(order, np.bincount(leaf_of_row).cumsum())[:n_leaves]
        steps = [
            self.loss.leaf_value(
                self.y[rows],
                self.raw_scores(rows),
                None if self.weight is None else self.weight[rows],
                **self._loss_columns(rows),
            )
            for rows in leaves
        ]
        if any(np.size(step) != 1 for step in steps):
            raise PluginError(f"{self.loss!r}.leaf_value() must give each leaf one finite value.")
        return np.array(steps, np.float64).ravel()
