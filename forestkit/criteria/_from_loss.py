"""A pointwise loss as the criterion of a tree or forest."""

from typing import Any

import numpy as np

from forestkit import losses
from forestkit._plugin import PluginError
from forestkit._typing import Array, Floats, Integers
from forestkit.criteria._builtin import variance_kernel
from forestkit.criteria._contract import Kernel, LocalCriterion, Sums
from forestkit.losses import Loss, PointwiseLoss
from forestkit.losses._contract import best_raw_scores, checked_gradient
from forestkit.losses._links import PROBABILITY_LINKS


class FromLoss(LocalCriterion):
    """Each node predicts what minimises the loss, and splits where the gradients there differ most.

    The gain is the Newton gain, with every row of a node given their mean curvature. Leaves hold
    predictions, after the link, and those are what a forest averages.

    Parameters
    ----------
    loss : str or PointwiseLoss
        A registered name or an object.
    """

    def __init__(self, loss: str | Loss = "squared_error") -> None:
        self.loss = loss

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._pointwise().columns

    @property
    def task(self) -> str | None:  # type: ignore[override]
        loss = self._pointwise()
        return loss.task or ("classification" if loss.link in PROBABILITY_LINKS else "regression")

    def _pointwise(self) -> PointwiseLoss:
        loss = losses.get(self.loss)
        if not isinstance(loss, PointwiseLoss):
            raise ValueError(f"FromLoss needs a pointwise loss, and {loss!r} couples its rows.")
        return loss

    def statistics(self, y: Array, **columns: Array) -> Floats:
        # A node may lack some classes, so each row carries the number of outputs.
        n_outputs = np.full(len(y), self._pointwise().n_outputs(y))
        return np.stack([n_outputs, y, *(columns[name] for name in self.columns)], dtype=np.float64)

    def localise(
        self, statistics: Floats, weight: Floats, starts: Integers
    ) -> tuple[Floats, Floats]:
        loss, is_class = self._pointwise(), self.task == "classification"
        n_outputs, y = (
            int(statistics[0, 0]),
            statistics[1].astype(np.intp if is_class else np.float64),
        )
        columns: dict[str, Any] = dict(zip(loss.columns, statistics[2:], strict=True))
        sizes = np.diff(starts, append=len(y))
        scores = best_raw_scores(loss, n_outputs, y, weight, starts, columns)
        scores = scores[0] if n_outputs == 1 else scores
        raw = np.repeat(scores, sizes, axis=-1)
        with np.errstate(all="ignore"):
            # The search ends on either side of a kink, as rounding has it: take both sides' mean.
            nudge = 8 * np.spacing(np.abs(raw)) + 1e-60
            below, above = (
                checked_gradient(loss, loss.gradient(y, side, **columns), raw)
                for side in (raw - nudge, raw + nudge)
            )
            gradient, curvature = (below[0] + above[0]) / 2, above[1]
            if np.isnan(gradient).any() or (curvature < 0).any():
                raise PluginError(f"{loss!r}.gradient() returned NaN or a negative curvature.")
            curvature = np.broadcast_to(curvature, raw.shape) * weight
            mean = np.add.reduceat(curvature, starts, axis=-1) / np.add.reduceat(weight, starts)
            local = -gradient / np.repeat(np.sqrt(np.where(mean > 0, mean, 1)), sizes, axis=-1)
            values = loss.inverse_link(scores)
        if is_class and n_outputs == 1:
            values = np.stack([1 - values, values])
        # A node whose rows the loss fits perfectly may have no finite best score, nor any gradient.
        return values, np.nan_to_num(local, posinf=0, neginf=0)

    def gain(self, left: Sums, right: Sums) -> Floats:
        contrast = ((left.means - right.means) ** 2).sum(axis=0)
        return contrast * left.weight * right.weight / (left.weight + right.weight)

    def kernel(self) -> Kernel:
        return variance_kernel()
