"""The log-rank criterion: its mathematics in NumPy, and the kernel that stands in for it."""

import numpy as np
from forestkit.criteria import Kernel, OrderedCriterion

from forestkit_survival._kernel import LOG_RANK
from forestkit_survival._outcomes import Array, Floats, check_outcomes

# A variance below this share of the terms that it is the difference of is rounding.
_ROUNDING = 1e-12


class LogRank(OrderedCriterion):
    """The log-rank chi-squared statistic between a split's sides. `y` is the time.

    A leaf predicts a risk score: its Nelson-Aalen cumulative hazard, summed over the distinct
    event times of the training set.

    Parameters
    ----------
    tie_correction : bool, default=False
        Whether d tied events among n rows at risk scale the variance by (n - d) / (n - 1). That
        takes weights as counts of rows, so the trees then depend on their unit.
    """

    columns = ("event",)

    def __init__(self, tie_correction: bool = False) -> None:
        self.tie_correction = tie_correction

    def statistics(self, y: Array, **columns: Array) -> Floats:
        """The time, the event, and how many distinct event times are not before the row's."""
        time, event = check_outcomes(y, columns["event"])
        event_times = np.unique(time[event > 0])
        return np.stack([time, event, len(event_times) - event_times.searchsorted(time)])

    def cut_gains(self, statistics: Floats, weight: Floats) -> Floats:
        # Only subclasses come here, and take rows times event times; the kernel takes n log n.
        time, event = statistics[:2]
        excess, variance, scale = np.zeros((3, len(time) - 1))
        for moment in np.unique(time[event > 0]):
            at_risk, died = weight * (time >= moment), weight * event * (time == moment)
            total, deaths = at_risk.sum(), died.sum()
            left, right = _sides(at_risk / total)
            died_left, died_right = _sides(died)
            spread = deaths
            if self._corrects_ties() and deaths > 1:
                spread *= (total - deaths) / (total - 1)
            excess += died_left * right - died_right * left
            variance += spread * left * right
            scale += spread * np.minimum(left, right)
        comparable = variance > _ROUNDING * scale
        gains = excess * (excess / np.where(comparable, variance, 1))
        gains[np.abs(excess) <= _ROUNDING * scale] = 0
        return np.where(comparable, gains, -np.inf)

    def node_value(self, statistics: Floats, weight: Floats) -> float:
        time, event, times_left = statistics
        at_risk = weight[::-1].cumsum()[::-1][time.searchsorted(time)]
        return float((weight * event / at_risk) @ times_left)

    def kernel(self) -> Kernel:
        return Kernel(LOG_RANK, (float(self._corrects_ties()),))

    def _corrects_ties(self) -> bool:
        if not isinstance(self.tie_correction, bool | np.bool_):
            raise ValueError(f"tie_correction must be True or False, got {self.tie_correction!r}.")
        return bool(self.tie_correction)


def _sides(values: Floats) -> tuple[Floats, Floats]:
    """The sums to the left and to the right of each cut."""
    return values.cumsum()[:-1], values[::-1].cumsum()[-2::-1]
