"""LambdaRank: learning to order the rows of each query."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from forestkit._parameters import check_parameters, integer, one_of
from forestkit._typing import Array, Floats, Integers
from forestkit.losses._contract import Loss, Objective
from forestkit.losses._links import kernels

Each = Callable[[Callable[[int], object], int], None]

_LOG_2 = 0.6931471805599453
_MAX_EXPONENT = 100
_ROWS_PER_TASK = 1000


class LambdaRank(Loss):
    """1 - NDCG@k, where y is each row's relevance and the column `group` names its query.

    NDCG has no slope, so each pair of a query's rows is pushed apart by a logistic loss, weighted
    by what swapping them would change. In the loss, a query weighs the mean of its rows' weights,
    rows with equal scores share their places, and a query without a relevant row is perfect.

    Parameters
    ----------
    k : int, default=10
        How many places the loss counts.
    truncation : int, default=30
        How many places training attends to, and at least `k`.
    gain : "exponential" or "linear", default="exponential"
        What a row is worth: `2**y - 1`, or `y`.
    """

    columns = ("group",)
    task = "ranking"
    exact_gradient = False

    def __init__(self, k: int = 10, truncation: int = 30, gain: str = "exponential") -> None:
        self.k = k
        self.truncation = truncation
        self.gain = gain

    def bind(self, y: Array, weight: Floats | None, **columns: Array) -> Objective:
        gains = one_of("exponential", "linear")
        check_parameters(self, {"k": [integer(1)], "truncation": [integer(1)], "gain": [gains]})
        if y.min() < 0:
            raise ValueError(f"The loss 'lambdarank' needs y of 0 or more, but y has {y.min():g}.")
        if self.gain == "exponential" and y.max() > _MAX_EXPONENT:
            raise ValueError(
                f"The loss 'lambdarank' needs y up to {_MAX_EXPONENT}, but y has {y.max():g}. "
                "Use LambdaRank(gain='linear')."
            )
        gain = y.astype(np.float64)
        if self.gain == "exponential":
            gain = kernels.exp(gain * _LOG_2) - 1
        queries = query_numbers(columns["group"])
        return _Rankings(gain, queries, weight, self.k, max(self.k, self.truncation))


def query_numbers(group: Array) -> Integers:
    """Number the distinct ids, which need not be comparable."""
    if group.ndim != 1:
        raise ValueError(f"group must hold one query id for each row, not the shape {group.shape}.")
    if group.dtype == object:
        numbers: dict[object, int] = {}
        queries = np.array([numbers.setdefault(name, len(numbers)) for name in group], np.intp)
        # NaN differs from itself, and pandas' NA will not say.
        has_gaps = any(name is None or str(name == name) != "True" for name in numbers)
    else:
        names, queries = np.unique(group, return_inverse=True)
        has_gaps = bool((names != names).any())
    if has_gaps:
        raise ValueError("group has missing values; each row needs a query id.")
    return queries


class _Rankings:
    """Holds the rows that have weight, by query and then by rising gain."""

    def __init__(
        self, gain: Floats, queries: Integers, weight: Floats | None, k: int, depth: int
    ) -> None:
        rows = np.arange(len(gain)) if weight is None else np.flatnonzero(weight)
        self.rows = rows = rows[np.lexsort((gain[rows], queries[rows]))]
        self.starts = np.flatnonzero(np.diff(queries[rows], prepend=-1, append=-1))
        self.gain, self.sizes, self.k, self.depth = gain, np.diff(self.starts), k, depth
        self.relevant = gain[rows[self.starts[1:] - 1]] > 0
        self.query_weight = None
        if weight is not None:
            self.query_weight = np.add.reduceat(weight[rows], self.starts[:-1]) / self.sizes

    def _queries(self, depth: int) -> "kernels.Queries":
        """With gains as shares of the best total that these places allow."""
        discounts = _LOG_2 / kernels.log(np.arange(self.sizes.max()) + 2.0)
        gains = self.gain[self.rows]
        places = np.repeat(self.starts[1:], self.sizes) - 1 - np.arange(len(gains))
        ideal = gains * discounts[places] * (places < depth)
        best = np.where(self.relevant, np.add.reduceat(ideal, self.starts[:-1]), 1)
        shares = gains / best.repeat(self.sizes)
        return kernels.Queries(
            self.rows, self.starts, shares, discounts, min(depth, len(discounts))
        )

    @cached_property
    def _taught(self) -> "kernels.Queries":
        return self._queries(self.depth)

    @cached_property
    def _scored(self) -> "kernels.Queries":
        return self._queries(self.k)

    def baseline(self) -> float:
        # Every constant gives the same order.
        return 0.0

    def gradient(self, raw: Floats) -> tuple[Floats, Floats]:
        gradient, curvature = np.zeros((2, len(raw)))
        self._taught.add_gradients(0, len(self.sizes), self._checked(raw), gradient, curvature)
        return gradient, curvature

    def threaded_gradient(self, raw: Floats, each: Each) -> tuple[Floats, Floats]:
        gradient, curvature = np.zeros((2, len(raw)))
        # Few enough that their calls cost nothing, and enough to even out the threads.
        n_tasks = 2 * math.isqrt(len(self.rows) // _ROWS_PER_TASK) or 1
        ends = self.starts.searchsorted(np.arange(n_tasks + 1) * len(self.rows) // n_tasks).tolist()
        queries, raw = self._taught, self._checked(raw)
        each(
            lambda i: queries.add_gradients(ends[i], ends[i + 1], raw, gradient, curvature), n_tasks
        )
        return gradient, curvature

    def loss(self, raw: Floats) -> float:
        shortfall = self.relevant * (1 - self._scored.discounted_gains(self._checked(raw)))
        return float(np.average(shortfall, weights=self.query_weight))

    def _checked(self, raw: Floats) -> Floats:
        if raw.shape != self.gain.shape:
            raise ValueError(f"raw has the shape {raw.shape}, but y has {self.gain.shape}.")
        return np.ascontiguousarray(raw, np.float64)
