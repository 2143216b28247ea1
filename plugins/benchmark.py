"""What being a plugin costs: Gini compiled outside forestkit, and Gini and log loss in NumPy.

Needs forestkit-template, LightGBM, pandas and pyarrow. Fits use one thread and take turns, and each
time is the best of several. FOLDER holds NAME.parquet files with a `target` column.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import sklearn.ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import forestkit

FOREST_SETS = [
    "mammography",
    "covertype_sample",
    "magic",
    "letter",
    "electricity",
    "adult",
    "shuttle",
]
COMMON: dict[str, Any] = {"n_jobs": 1, "random_state": 0}
BOOSTING = COMMON | {"n_estimators": 100, "early_stopping": False}


class NumPyGini(forestkit.criteria.ClassificationCriterion):
    def impurity(self, means: Any) -> Any:
        return 1 - (means**2).sum(axis=0)


class NumPyLogLoss(forestkit.losses.PointwiseLoss):
    link = "logit"

    def loss(self, y: Any, raw: Any, **columns: Any) -> Any:
        return np.logaddexp(0, raw) - y * raw

    def gradient(self, y: Any, raw: Any, **columns: Any) -> Any:
        p = 1 / (1 + np.exp(-raw))
        return p - y, p * (1 - p)


def read(folder: Path, name: str) -> tuple[Any, Any]:
    """Categories become numbers, so that every library solves the same problem."""
    frame = pd.read_parquet(folder / f"{name}.parquet")
    y = np.unique(frame.pop("target"), return_inverse=True)[1]
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.codes.where(frame[column].notna())
    return frame.to_numpy(np.float32, na_value=np.nan), y


def sets(folder: Path | None, names: list[str], sizes: list[int]) -> Iterator[tuple[str, Any]]:
    """Each set's name, with training and test features, and training and test classes."""

    def split(X: Any, y: Any) -> Any:
        return train_test_split(
            np.ascontiguousarray(X, np.float32), y, test_size=len(y) // 10, random_state=0
        )

    if folder:
        for name in names:
            yield name, split(*read(folder, name))
    for size in sizes:
        data = make_classification(size + size // 9, 28, n_informative=14, random_state=0)
        yield "synthetic", split(*data)


def best_times(models: list[Any], X: Any, y: Any, seconds: float) -> list[float]:
    """Each model's least processor time, of two rounds and as many more as `seconds` allow."""
    rounds: list[list[float]] = []
    while len(rounds) < 2 or np.sum(rounds) * (1 + 1 / len(rounds)) < seconds:
        rounds.append([])
        for model in models:
            start = time.process_time()
            model.fit(X, y)
            rounds[-1].append(time.process_time() - start)
    return np.min(rounds, axis=0).tolist()


def same_trees(first: Any, second: Any) -> bool:
    return all(
        np.array_equal(getattr(a.tree_, name), getattr(b.tree_, name), equal_nan=True)
        for a, b in zip(first.estimators_, second.estimators_, strict=True)
        for name in ("children_left", "feature", "threshold", "missing_go_to_left", "value")
    )


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row("Set", "Rows", *columns)
    row(*["---"] * (2 + len(columns)))


def geometric_mean(ratios: list[float]) -> None:
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.2f}")


def compiled_gini(folder: Path | None) -> None:
    heading(
        "Compiled Gini, 20 full-depth trees. Target: at most 1.10 of the built-in's time.",
        *("Built-in, s", "Plugin, s", "Ratio", "Same trees"),
    )
    ratios = []
    for name, (X, _, y, _) in sets(folder, FOREST_SETS, [10_000]):
        models: list[Any] = [
            forestkit.RandomForestClassifier(20, criterion=criterion, **COMMON)
            for criterion in ("gini", "template_gini")
        ]
        built_in, plugin = best_times(models, X, y, 1.5)
        ratios.append(plugin / built_in)
        times = f"{built_in:.3f}", f"{plugin:.3f}", f"{ratios[-1]:.2f}"
        row(name, f"{len(y):,}", *times, "yes" if same_trees(*models) else "NO")
    geometric_mean(ratios)


def numpy_gini(folder: Path | None) -> None:
    heading(
        "Gini in NumPy, 20 full-depth trees. Target: twice as fast as scikit-learn's built-in.",
        *("scikit-learn, s", "Plugin, s", "Ratio", "scikit-learn's accuracy", "Plugin's"),
    )
    ratios = []
    for name, (X, X_test, y, y_test) in sets(folder, FOREST_SETS, [10_000]):
        models: list[Any] = [
            sklearn.ensemble.RandomForestClassifier(20, **COMMON),
            forestkit.RandomForestClassifier(20, criterion=NumPyGini(), **COMMON),
        ]
        peer, plugin = best_times(models, X, y, 3)
        ratios.append(peer / plugin)
        scores = (f"{model.score(X_test, y_test):.4f}" for model in models)
        row(name, f"{len(y):,}", f"{peer:.3f}", f"{plugin:.3f}", f"{ratios[-1]:.2f}", *scores)
    geometric_mean(ratios)


def numpy_log_loss(folder: Path | None) -> None:
    heading(
        "Log loss in NumPy, 100 trees of 31 leaves. Target: twice as fast as LightGBM's built-in.",
        *("LightGBM, s", "Plugin, s", "Ratio", "LightGBM's log loss", "Plugin's"),
        *("Built-in, s", "Largest difference from its probabilities"),
    )
    ratios = []
    for name, (X, X_test, y, y_test) in sets(folder, ["flights"], [100_000, 300_000]):
        models: list[Any] = [
            lightgbm.LGBMClassifier(reg_lambda=1.0, verbose=-1, **COMMON),
            forestkit.GradientBoostingClassifier(NumPyLogLoss(), **BOOSTING),
            forestkit.GradientBoostingClassifier("log_loss", **BOOSTING),
        ]
        peer, plugin, built_in = best_times(models, X, y, 10)
        ratios.append(peer / plugin)
        predicted = [model.predict_proba(X_test) for model in models]
        row(
            *(name, f"{len(y):,}", f"{peer:.3f}", f"{plugin:.3f}", f"{ratios[-1]:.2f}"),
            *(f"{log_loss(y_test, shares):.4f}" for shares in predicted[:2]),
            *(f"{built_in:.3f}", f"{np.abs(predicted[1] - predicted[2]).max():.1e}"),
        )
    geometric_mean(ratios)


def main() -> None:
    races = {race.__name__: race for race in (compiled_gini, numpy_gini, numpy_log_loss)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="else synthetic sets only")
    parser.add_argument("--only", choices=races)
    arguments = parser.parse_args()
    print(f"forestkit {forestkit.__version__}, {forestkit.instruction_set}")
    for name in [arguments.only] if arguments.only else races:
        races[name](arguments.data)


if __name__ == "__main__":
    main()
