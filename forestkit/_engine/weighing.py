"""What fixed point must know of a fit's weights, wherever their rows are."""

from typing import NamedTuple

import numpy as np

from forestkit._typing import Floats, Integers

# Steps of the golden ratio spread evenly, and follow no period in the data.
_WITNESS_PLACES = np.arange(63) * 0.6180339887 % 1


class Weighing(NamedTuple):
    """Of the rows that have weight. Only the numbers' orders of magnitude reach the model."""

    total: float
    mean: float
    first_decile: float
    witnesses: Integers
    """Rows that stand for all in the choice of units."""


def weighing_of(n_rows: int, weight: Floats | None) -> Weighing:
    if weight is None:
        return Weighing(n_rows, 1, 1, (_WITNESS_PLACES * n_rows).astype(np.intp))
    rows = np.flatnonzero(weight)
    positive, witnesses = weight[rows], rows[(_WITNESS_PLACES * len(rows)).astype(np.intp)]
    total, decile = float(positive.sum()), len(rows) // 10
    positive.partition(decile)
    return Weighing(total, total / len(rows), positive[decile], witnesses)
