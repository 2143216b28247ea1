"""Cox's partial likelihood."""

import numpy as np
from forestkit.losses import Loss, Objective

from forestkit_survival._outcomes import Array, Floats, check_outcomes

# Exponentials that span no more than this many e-foldings neither overflow nor vanish.
_SAFE_RANGE = 600


class Cox(Loss):
    """The negative log partial likelihood, with Breslow's treatment of ties. `y` is the time.

    The model predicts the logarithm of the hazard ratio. A row's curvature is its expected number
    of events. That bounds the second derivative from above and, unlike it, is the same for a
    weight of 2 as for a repeated row.
    """

    columns = ("event",)
    task = "regression"

    def bind(self, y: Array, weight: Floats | None, **columns: Array) -> Objective:
        time, event = check_outcomes(y, columns["event"])
        return _PartialLikelihood(time, event, np.ones(len(time)) if weight is None else weight)


def _log_cumsum_exp(values: Floats) -> Floats:
    top = values.max()
    if top - values[0] > _SAFE_RANGE:
        return np.logaddexp.accumulate(values)
    return top + np.log(np.exp(values - top).cumsum())


class _PartialLikelihood:
    """Holds the rows that have weight, latest first, so that each risk set is a prefix."""

    def __init__(self, time: Floats, event: Floats, weight: Floats) -> None:
        rows = np.flatnonzero(weight > 0)
        self.rows = rows[np.argsort(-time[rows], kind="stable")]
        time, self.event, weight = time[self.rows], event[self.rows], weight[self.rows]
        observed = self.event > 0
        if not observed.any():
            raise ValueError("Every row with a positive weight is censored.")
        # As shares, so that the loss does not depend on the weights' unit.
        self.log_share = np.log(weight) - np.log(weight.sum())
        self.event_share = weight / weight.sum() * self.event
        event_times, which = np.unique(time[observed], return_inverse=True)
        self.deaths = np.bincount(which, self.event_share[observed])
        self.log_deaths = np.log(np.bincount(which, weight[observed])) - np.log(weight.sum())
        self.last_at_risk = (-time).searchsorted(-event_times, side="right") - 1
        self.n_times_reached = event_times.searchsorted(time, side="right")

    def baseline(self) -> float:
        # Every constant has the same likelihood.
        return 0.0

    def gradient(self, raw: Floats) -> tuple[Floats, Floats]:
        scores = raw[self.rows]
        log_hazard = _log_cumsum_exp(self.log_deaths - self._log_risk(scores))
        expected = np.exp(scores + np.append(-np.inf, log_hazard)[self.n_times_reached])
        gradient, curvature = np.zeros((2, len(raw)))
        gradient[self.rows], curvature[self.rows] = expected - self.event, expected
        return gradient, curvature

    def loss(self, raw: Floats) -> float:
        scores = raw[self.rows]
        risk = (self.deaths * self._log_risk(scores)).sum()
        return float(risk - (self.event_share * scores).sum())

    def _log_risk(self, scores: Floats) -> Floats:
        """Of the risk set at each event time, earliest first."""
        return _log_cumsum_exp(scores + self.log_share)[self.last_at_risk]
