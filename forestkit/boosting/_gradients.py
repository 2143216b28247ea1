"""A fit's raw scores, and what its loss makes of them."""

import math
from itertools import pairwise

import numpy as np

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._plugin import Columns, PluginError
from forestkit._typing import Array, Floats
from forestkit.boosting._offsets import baseline_given
from forestkit.losses import Loss, Objective, PointwiseLoss
from forestkit.losses._contract import checked_gradient, has_line_search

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

    def __init__(
        self,
        loss: Loss,
        y: Array,
        weight: Floats | None,
        columns: Columns,
        offset: Floats | None = None,
    ) -> None:
        """`y` and `offset` are (n_rows,) or (n_outputs, n_rows). Predict with `self.loss`."""
        self.y = _read_only(y[0] if y.shape[:-1] == (1,) else y)
        self.weight = None if weight is None else _read_only(weight)
        self.loss, self.columns = loss, columns
        self.n_outputs, n_rows = loss.n_outputs(self.y), y.shape[-1]
        if self.n_outputs < 1:
            raise PluginError(f"{loss!r}.n_outputs() must be 1 or more, got {self.n_outputs}.")
        if self.y.ndim > 1 and len(y) != self.n_outputs:
            raise ValueError(f"The loss {loss!r} takes one column of y, not {len(y)}.")
        self.raw = np.zeros((self.n_outputs, n_rows))
        if offset is not None:
            if offset.shape not in (self.raw.shape, (1, n_rows), (n_rows,)):
                raise ValueError(
                    f"offset has the shape {offset.T.shape}, but there are {n_rows} rows with "
                    f"{self.n_outputs} raw scores each."
                )
            self.raw[:] = offset
            offset = self.raw_scores(slice(None))
        own_columns = self.loss_columns(slice(None))
        self.loss = loss = loss.adapt(self.y, self.weight, offset, **own_columns)
        self.total_weight = n_rows if weight is None else weight.sum()
        self.fits_leaves = has_line_search(loss)
        whole = self.bind(slice(None), self.weight)
        self._scales = 1 / self._curvature_scale()
        self.baseline = np.array(whole.baseline(), np.float64).ravel()
        if self.baseline.shape != (self.n_outputs,) or not np.isfinite(self.baseline).all():
            raise PluginError(
                f"{loss!r}.baseline() must return {self.n_outputs} finite numbers, got "
                f"{self.baseline}."
            )
        if offset is not None:
            self.baseline = baseline_given(
                offset, self.baseline, loss, whole, self.y, self.weight, own_columns
            )
        self.raw += self.baseline[:, np.newaxis]
        self.descent, self.curvature = np.empty_like(self.raw), np.empty_like(self.raw)
        held = None if weight is None else weight[weight > 0]
        self.leaf_weight = None if held is None or held.min() == held.max() else self.weight
        """The weights, unless the rows that have any all weigh the same."""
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

    def _curvature_scale(self) -> Floats:
        scale = self.loss.curvature_scale(self.y, self.weight, **self.loss_columns(slice(None)))
        each = np.ravel(scale).astype(np.float64)
        if len(each) not in (1, self.n_outputs) or not np.all((each > 0) & (each < np.inf)):
            raise PluginError(f"{self.loss!r}.curvature_scale() must be positive, got {scale}.")
        return np.resize(each, self.n_outputs)

    def loss_columns(self, rows: slice | Array) -> Columns:
        return {name: self.columns[name][rows] for name in self.loss.columns}

    def bind(self, rows: slice | Array, weight: Floats | None) -> Objective:
        return self.loss.bind(self.y[..., rows], weight, **self.loss_columns(rows))

    def raw_scores(self, rows: slice | Array) -> Floats:
        """In the shape that losses take."""
        return _read_only(self.raw[0, rows] if self.n_outputs == 1 else self.raw[:, rows])

    def update(self, team: Team, n_tasks: int) -> None:
        """Each task takes a run of the rows, which the same thread tends to use next."""
        n_chunks = len(self._chunks)
        n_tasks = min(n_tasks, n_chunks, max(1, self.raw.size // _MIN_SCORES_PER_TASK))

        def update_chunks(task: int) -> None:
            for chunk in range(n_chunks * task // n_tasks, n_chunks * (task + 1) // n_tasks):
                self._update_chunk(chunk, team)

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

    def _update_chunk(self, chunk: int, team: Team) -> None:
        start, objective, raw = self._chunks[chunk]
        if len(self._chunks) == 1 and hasattr(objective, "threaded_gradient"):
            result = objective.threaded_gradient(raw, team.each)
        else:
            result = objective.gradient(raw)
        gradient, curvature = checked_gradient(self.loss, result, raw)
        stores = self.descent, self.curvature, self._measures[chunk]
        grow.store_gradients(gradient, curvature, self._scales, self.weight, start, *stores)
