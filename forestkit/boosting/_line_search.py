"""Leaf values for a loss that finds its own."""

from forestkit._engine import grow
from forestkit._native.threads import Team
from forestkit._typing import Array, Floats
from forestkit.boosting._gradients import Gradients
from forestkit.losses import Leaves, PointwiseLoss
from forestkit.losses._contract import checked_steps


def search_leaves(
    gradients: Gradients,
    output: int,
    stepper: "grow.Stepper",
    team: Team,
    leaf_of_row: Array,
    n_leaves: int,
) -> Floats:
    """The best steps for the stepper's tree in hand. The team must be idle."""
    loss, every = gradients.loss, slice(None)
    assert isinstance(loss, PointwiseLoss)
    leaves = Leaves(output, n_leaves, leaf_of_row, gradients.leaf_weight, team)
    raw, columns = gradients.raw_scores(every), gradients.loss_columns(every)
    steps = checked_steps(loss, gradients.y, raw, leaves, columns)
    grow.keep_monotone(stepper, steps)
    return steps
