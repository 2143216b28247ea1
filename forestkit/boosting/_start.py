"""Where boosting starts from: the loss as fitted to the data, and its baseline."""

from typing import NamedTuple

import numpy as np

from forestkit._plugin import Columns, PluginError, take
from forestkit._typing import Array, Floats
from forestkit.losses import Leaves, Loss, Objective, PointwiseLoss
from forestkit.losses._contract import checked_gradient, checked_steps, has_line_search
from forestkit.losses._minimise import best_shift, shifted


class Start(NamedTuple):
    loss: Loss
    baseline: Floats
    """For each output, as are the scales."""
    scales: Floats
    """What gradients and curvatures are multiplied by."""


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def in_loss_shape(raw: Array) -> Array:
    return raw[0] if raw.shape[:-1] == (1,) else raw


def find_start(
    loss: Loss, y: Array, weight: Floats | None, columns: Columns, offset: Floats | None
) -> Start:
    """`y` and `offset` are (n_rows,) or (n_outputs, n_rows)."""
    y, weight = read_only(in_loss_shape(y)), None if weight is None else read_only(weight)
    n_outputs, n_rows = loss.n_outputs(y), y.shape[-1]
    if n_outputs < 1:
        raise PluginError(f"{loss!r}.n_outputs() must be 1 or more, got {n_outputs}.")
    if y.ndim > 1 and len(y) != n_outputs:
        raise ValueError(f"The loss {loss!r} takes one column of y, not {len(y)}.")
    if offset is not None:
        if offset.shape not in ((n_outputs, n_rows), (1, n_rows), (n_rows,)):
            raise ValueError(
                f"offset has the shape {offset.T.shape}, but there are {n_rows} rows with "
                f"{n_outputs} raw scores each."
            )
        offset = read_only(in_loss_shape(offset + np.zeros((n_outputs, n_rows))))
    columns = {name: columns[name] for name in loss.columns}
    loss = loss.adapt(y, weight, offset, **columns)
    objective = loss.bind(y, weight, **columns)
    given = loss.curvature_scale(y, weight, **columns)
    scales = np.ravel(given).astype(np.float64)
    if len(scales) not in (1, n_outputs) or not np.all((scales > 0) & (scales < np.inf)):
        raise PluginError(f"{loss!r}.curvature_scale() must be positive, got {given}.")
    baseline = np.array(objective.baseline(), np.float64).ravel()
    if baseline.shape != (n_outputs,) or not np.isfinite(baseline).all():
        raise PluginError(
            f"{loss!r}.baseline() must return {n_outputs} finite numbers, got {baseline}."
        )
    if offset is not None:
        baseline = _baseline_given(offset, baseline, loss, objective, y, weight, columns)
    return Start(loss, baseline, 1 / np.resize(scales, n_outputs))


def _baseline_given(
    offset: Floats,
    plain: Floats,
    loss: Loss,
    objective: Objective,
    y: Array,
    weight: Floats | None,
    columns: Columns,
) -> Floats:
    """The best constant to add to the offset, where `plain` is the best without one."""
    if isinstance(loss, PointwiseLoss) and weight is not None and not weight.all():
        rows = weight > 0
        offset, y, weight = offset[..., rows], y[..., rows], weight[rows]
        columns = take(columns, rows)
        objective = loss.bind(y, weight, **columns)
    start = plain - np.average(offset, axis=-1, weights=weight)
    if isinstance(loss, PointwiseLoss) and has_line_search(loss):
        for output in range(len(start)):
            whole = Leaves.single(y.shape[-1], weight, output)
            start[output] += checked_steps(loss, y, shifted(offset, start), whole, columns)[0]
        return start

    def gradient(raw: Floats) -> tuple[Floats, Floats]:
        return checked_gradient(loss, objective.gradient(raw), raw)

    if isinstance(loss, PointwiseLoss):
        return best_shift(gradient, offset, start, weight)
    # Where only the differences between rows count, a search would chase rounding errors.
    here, there = (objective.loss(shifted(offset, plain + step)) for step in (0, 1))
    if not loss.exact_gradient or abs(there - here) <= 1e-9 * abs(here):
        return plain
    return best_shift(gradient, offset, start, weight)
