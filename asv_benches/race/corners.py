"""Synthetic sets in every form that the estimators take, and in shapes that nothing is tuned on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..suite.data import Dataset
from .sets import Loaders, words

ROWS = 8000


@dataclass(frozen=True)
class Tenfold(Dataset):
    """A set beside one that has a tenth of its rows, features, trees or classes."""

    tenth: Dataset | None = None


def find(_: Path | None) -> Loaders:
    forms: dict[str, Callable[[np.ndarray], Any]] = {
        "c_float32": np.ascontiguousarray,
        "c_float64": partial(np.ascontiguousarray, dtype=np.float64),
        "f_float32": np.asfortranarray,
        "f_float64": partial(np.asfortranarray, dtype=np.float64),
        "pandas": lambda X: import_module("pandas").DataFrame(X).add_prefix("x"),
        "polars": lambda X: import_module("polars").from_numpy(X),
        "constant": lambda X: np.pad(X[:, :8], [(0, 0), (0, 48)], constant_values=1),
        "duplicated": lambda X: np.tile(X[:, :7], 4),
        "ties": lambda X: np.round(X).clip(-1, 1),
    }
    return {name: partial(_in_form, form) for name, form in forms.items()} | {
        "sparse": lambda: replace(words(ROWS // 2, 5000, per_row=20), max_trees=10),
        "sorted": _sorted,
        "rows_200": lambda: _of_shape(200),
        "columns_5000": lambda: replace(_of_shape(500, 5000), max_trees=5),
        "classes_100": lambda: replace(_of_shape(ROWS // 2, n_classes=100), max_trees=3),
        "rows_10m": lambda: replace(_of_shape(10_000_000, 3), max_trees=3, max_depth=2),
    }


def tenfold(_: Path | None) -> Loaders:
    def load(make: Callable[[int], Dataset]) -> Dataset:
        return Tenfold(**vars(make(10)), tenth=make(1))

    axes: dict[str, Callable[[int], Dataset]] = {
        "rows_x10": lambda scale: replace(_of_shape(3 * ROWS * scale), max_trees=5),
        "features_x10": lambda scale: replace(_of_shape(ROWS, 50 * scale), max_trees=10),
        "trees_x10": lambda scale: replace(_of_shape(5 * ROWS), max_trees=2 * scale),
        "classes_x10": lambda scale: replace(_of_shape(ROWS, n_classes=10 * scale), max_trees=5),
    }
    return {name: partial(load, make) for name, make in axes.items()}


def _of_shape(n_rows: int, n_features: int = 28, n_classes: int = 2) -> Dataset:
    """As many rows again are held out, up to a million."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + min(n_rows, 1_000_000), n_features), dtype=np.float32)
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * X[:, 3:12].sum(axis=1)
    score += rng.standard_normal(len(X), dtype=np.float32) / n_classes
    y = np.digitize(score, np.quantile(score[:100_000], np.arange(1, n_classes) / n_classes))
    return Dataset(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], n_classes)


def _in_form(form: Callable[[np.ndarray], Any]) -> Dataset:
    data = _of_shape(ROWS)
    return replace(data, X=form(data.X), X_test=form(data.X_test))


def _sorted() -> Dataset:
    """The rows are in the order of the first feature, and each noise column rises or falls."""

    def in_order(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = X[:, 0].argsort()
        X = X[order]
        X[:, 12:] = np.sort(X[:, 12:], axis=0) * (-1) ** np.arange(X.shape[1] - 12)
        return X, y[order]

    data = _of_shape(ROWS)
    return Dataset(*in_order(data.X, data.y), *in_order(data.X_test, data.y_test), 2)
