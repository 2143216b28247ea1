"""Where to put a threshold, so that new positives pass it as often as was promised.

Of new positives, a share of j / (n + 1) is expected to score below the j-th lowest of n held-out
ones, whatever their distribution. That share has the distribution Beta(j, n + 1 - j).
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc

from forestkit._typing import Floats

# A few scores may well tie, and hide a tail. So it is taken to be no shorter than this share of
# the distance between the classes, over the root of their number.
_LEAST_TAIL = 0.7


def effective_count(weight: Floats) -> float:
    """The number of equal rows that would estimate a share as precisely."""
    relative = weight / weight.max()
    return float(relative.sum() ** 2 / np.square(relative).sum())


def safe_miss_rate(recall: float, n: float, confidence: float) -> float:
    """The share of misses to aim for with n positives, for `recall` to hold so often."""

    def surplus(rate: float) -> float:
        return betainc(rate * (n + 1), (1 - rate) * (n + 1), 1 - recall) - confidence

    # Rounded, as the last digits depend on the machine's maths library.
    return float(f"{min(brentq(surplus, 1e-12, 1 - 1e-12), 1 - recall):.4g}")


def threshold_for(
    scores: Floats, weight: Floats, miss_rate: float, typical_negative: float
) -> float:
    """From the scores of held-out positives. Those that tie with it pass."""
    order, n = scores.argsort(kind="stable"), effective_count(weight)
    scores, rank = scores[order], miss_rate * (n + 1)
    threshold = np.interp(max(rank, 1), weight[order].cumsum() * (n / weight.sum()), scores)
    distance = abs(scores.mean() - typical_negative)
    if rank < 1:
        # Too few positives to see so far: go on below the lowest, along an exponential tail.
        lowest = scores[: 3 + math.isqrt(len(scores))]
        tail = (lowest[-1] - lowest).sum() / max(len(lowest) - 1, 1)
        threshold += max(tail, _LEAST_TAIL * distance / math.sqrt(n)) * round(math.log(rank), 6)
    return float(threshold - 1e-9 * (distance + np.abs(scores).max()))
