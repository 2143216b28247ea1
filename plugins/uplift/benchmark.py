"""Uplift forests against causalml's on Hillstrom's e-mail trial: fit time and held-out Qini."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from causalml.inference.tree import UpliftRandomForestClassifier
from forestkit_uplift import ChiSquared, Euclidean, KullbackLeibler
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from forestkit import RandomForestRegressor

CRITERIA = {"KL": KullbackLeibler, "ED": Euclidean, "Chi": ChiSquared}
ARMS = np.array(["control", "mens", "womens"])


def qini(uplift: Any, y: Any, treated: Any) -> float:
    """The mean height of the Qini curve above random targeting, in outcomes per 1,000 treated."""
    order = np.argsort(-uplift, kind="stable")
    y, treated = y[order], treated[order]
    ratio = treated.cumsum() / np.maximum((~treated).cumsum(), 1)
    curve = (y * treated).cumsum() - (y * ~treated).cumsum() * ratio
    chance = curve[-1] * np.arange(1, len(y) + 1) / len(y)
    return float(1000 * (curve - chance).mean() / treated.sum())


def contestants(name: str, n_trees: int) -> dict[str, Any]:
    """The same forest in both, with causalml's default depth, leaf size and minimum per arm."""
    shared: dict[str, Any] = {
        "n_estimators": n_trees,
        "max_depth": 5,
        "max_features": 3,
        "min_samples_leaf": 100,
        "n_jobs": 1,
        "random_state": 0,
    }
    return {
        "forestkit": RandomForestRegressor(criterion=CRITERIA[name](control="control"), **shared),
        "causalml": UpliftRandomForestClassifier("control", evaluationFunction=name, **shared),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with hillstrom.parquet")
    parser.add_argument("--trees", type=int, default=50)
    parser.add_argument("--folds", type=int, default=3)
    options = parser.parse_args()
    frame = pd.read_parquet(options.data / "hillstrom.parquet")
    y, treatment = frame.pop("target").to_numpy(), ARMS[frame.pop("treatment")]
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.codes
    X = frame.to_numpy(float)
    folds = list(StratifiedKFold(options.folds, shuffle=True, random_state=0).split(X, treatment))
    print(f"hillstrom: all {len(y)} rows, {options.folds} folds, {options.trees} trees, one thread")
    print("CPU seconds a fit; Qini as the mean over the folds and its standard error\n")
    print(f"{'':14} {'fit':>6} {'Qini, mens':>14} {'Qini, womens':>14}")
    for name in CRITERIA:
        for library, model in contestants(name, options.trees).items():
            seconds, scores = 0.0, np.empty((len(folds), 2))
            for fold, (train, test) in enumerate(folds):
                start = time.process_time()
                model.fit(X=X[train], y=y[train], treatment=treatment[train])
                seconds += (time.process_time() - start) / len(folds)
                for i, uplift in enumerate(model.predict(X[test]).T):
                    treated = treatment[test] == ARMS[i + 1]
                    rows = treated | (treatment[test] == "control")
                    scores[fold, i] = qini(uplift[rows], y[test][rows], treated[rows])
            errors = scores.std(axis=0, ddof=1) / np.sqrt(len(folds))
            cells = (f"{m:7.2f} ± {e:4.2f}" for m, e in zip(scores.mean(0), errors, strict=True))
            print(f"{name:4}{library:10} {seconds:6.2f}", *cells)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
