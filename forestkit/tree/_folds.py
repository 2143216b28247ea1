"""Checks the splits that a user gives for cross-validation."""

from typing import Any

import numpy as np

from forestkit._typing import Integers

Fold = tuple[Integers, Integers]


def checked_folds(folds: Any, n_rows: int) -> list[Fold]:
    rows = np.arange(n_rows)
    checked = [(rows[train], rows[test]) for train, test in folds]
    if any(np.isin(test, train, kind="table").any() for train, test in checked):
        raise ValueError("cv has a split that tests on rows that it trains on, which would leak.")
    if not any(len(test) for _, test in checked):
        raise ValueError("cv gives no rows to test on.")
    return [fold for fold in checked if len(fold[1])]
