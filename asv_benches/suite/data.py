"""Synthetic data and held-out errors, shared with the race."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

N_FEATURES = 28


@dataclass(frozen=True)
class Dataset:
    """Training and held-out rows. Classes are 0 to `n_classes - 1`."""

    X: Any  # a float32 array, a sparse matrix or a frame
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_classes: int  # 0 for regression
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # "offset" or "group"
    test_columns: dict[str, np.ndarray] = field(default_factory=dict)
    coded: "Dataset | None" = None  # a frame's rows, with ordinal codes for categories
    max_trees: int | None = None  # or rounds, where the usual models would take too long
    max_depth: int | None = None  # of trees and forests

    def head(self, n_rows: int) -> "Dataset":
        """Return the set with only so many training rows."""
        return replace(
            self,
            X=self.X[:n_rows],
            y=self.y[:n_rows],
            columns={name: column[:n_rows] for name, column in self.columns.items()},
            coded=self.coded and self.coded.head(n_rows),
        )


def synthetic(n_rows: int, n_classes: int, seed: int = 0) -> Dataset:
    """Return `n_rows` training rows, and a third as many held out, of a noisy nonlinear task."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows + n_rows // 3, N_FEATURES), dtype=np.float32)
    # Products, waves and many weak effects keep every tree busy; the last 8 columns are noise.
    y = (
        X[:, 0] * X[:, 1]
        + np.abs(X[:, 2] - X[:, 3])
        + np.sin(2 * X[:, 4:8]).sum(axis=1)
        + 0.25 * X[:, 8:20].sum(axis=1)
        + rng.standard_normal(len(X))
    )
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return Dataset(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], n_classes)


def predict(estimator: Any, X: np.ndarray) -> np.ndarray:
    """Return a classifier's probabilities or a regressor's values."""
    return getattr(estimator, "predict_proba", estimator.predict)(X)


def held_out_error(data: Dataset, prediction: np.ndarray, *, boosted: bool) -> float:
    """Return the RMSE of values, or the log loss (if boosted) or Brier score of probabilities.

    A few full-depth trees give many probabilities of exactly zero, so their log loss would
    mostly measure where it is clipped.
    """
    prediction = np.asarray(prediction, dtype=np.float64)
    if not data.n_classes:
        return float(np.sqrt(np.mean((prediction - data.y_test) ** 2)))
    if prediction.ndim == 1:
        prediction = np.column_stack([1 - prediction, prediction])
    is_true_class = data.y_test[:, None] == np.arange(data.n_classes)
    if boosted:
        return float(-np.log(prediction[is_true_class].clip(min=1e-15)).mean())
    return float(((prediction - is_true_class) ** 2).sum(axis=1).mean())
