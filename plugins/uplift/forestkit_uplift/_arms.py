"""Turns a column of treatment labels into numbered arms."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _is_missing(label: Any) -> bool:
    # pandas' NA compares as NA, which has no truth value.
    same = label == label
    return label is None or not isinstance(same, bool | np.bool_) or not same


def number_arms(treatment: ArrayLike, control: Any) -> tuple[list[Any], NDArray[np.intp]]:
    """The labels, with the control first and the others sorted, and each row's place among them."""
    column = np.asarray(treatment)
    if column.ndim != 1:
        raise ValueError(f"treatment must hold one label a row, but has the shape {column.shape}.")
    # As Python objects, times in nanoseconds would become integers.
    rows = list(column) if column.dtype.kind in "mM" else column.tolist()
    distinct = set(rows)
    if any(map(_is_missing, distinct)):
        raise ValueError("treatment has missing values. Drop those rows, or give them a label.")
    try:
        labels = sorted(distinct)
    except TypeError:
        labels = sorted(distinct, key=repr)
    if control not in labels:
        raise ValueError(
            f"The control {control!r} is not among the labels of treatment, "
            f"{reprlib.repr(labels)}. Name it with the criterion's parameter `control`."
        )
    if len(labels) == 1:
        raise ValueError(f"treatment needs an arm beside the control {control!r}.")
    labels.insert(0, labels.pop(labels.index(control)))
    numbers = {label: number for number, label in enumerate(labels)}
    return labels, np.fromiter(map(numbers.__getitem__, rows), np.intp, len(rows))
