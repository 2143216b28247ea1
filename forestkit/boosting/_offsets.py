"""The baseline of a fit whose rows start from offsets."""

import numpy as np

from forestkit._plugin import Columns, take
from forestkit._typing import Array, Floats
from forestkit.losses import Leaves, Loss, Objective, PointwiseLoss
from forestkit.losses._contract import checked_gradient, checked_steps, has_line_search
from forestkit.losses._minimise import best_shift, shifted


def baseline_given(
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
