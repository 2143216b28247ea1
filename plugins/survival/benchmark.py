"""Race forestkit's survival forest and Cox boosting against scikit-survival's, on one thread."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from forestkit import GradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import train_test_split
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

# For each data set: the splits into training and held-out rows, a forest's trees, and boosting's
# rounds. scikit-survival's time is what keeps those of support2 low.
CASES = {"gbsg": (10, 100, [25, 100]), "support2": (2, 20, [15])}
FOREST = {"min_samples_leaf": 15, "max_features": "sqrt", "n_jobs": 1}
BOOSTING = {"learning_rate": 0.1, "max_depth": 3, "min_samples_leaf": 20}


def load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Both libraries get the same array: categories one-hot, and medians for missing values."""
    frame = pd.read_parquet(path)
    outcome = Surv.from_arrays(frame.pop("event") > 0, frame.pop("target"))
    features = pd.get_dummies(frame).astype(np.float32)
    return features.fillna(features.median()).to_numpy(), outcome


def rivals(kind: str, size: int, seed: int) -> dict[str, Any]:
    shared = {"n_estimators": size, "random_state": seed}
    if kind == "boosting":
        return {
            "forestkit": GradientBoostingRegressor(
                loss="cox", early_stopping=False, n_jobs=1, **BOOSTING, **shared
            ),
            "scikit-survival": GradientBoostingSurvivalAnalysis(**BOOSTING, **shared),
        }
    return {
        "forestkit": RandomForestRegressor(criterion="logrank", **FOREST, **shared),
        "scikit-survival": RandomSurvivalForest(**FOREST, **shared),
        "scikit-survival, low_memory": RandomSurvivalForest(low_memory=True, **FOREST, **shared),
    }


def race(kind: str, size: int, n_splits: int, X: np.ndarray, outcome: np.ndarray) -> None:
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(n_splits):
        X_train, X_test, train, test = train_test_split(X, outcome, random_state=seed)
        for name, model in rivals(kind, size, seed).items():
            start = time.process_time()
            if name == "forestkit":
                model.fit(X_train, train["time"], event=train["event"])
            else:
                model.fit(X_train, train)
            seconds = time.process_time() - start
            score = concordance_index_censored(test["event"], test["time"], model.predict(X_test))
            results.setdefault(name, []).append((seconds, score[0]))
    ours = min(results["forestkit"])[0]
    for name, runs in results.items():
        seconds, score = min(runs)[0], np.mean([run[1] for run in runs])
        print(f"  {name:28} {seconds:8.3f} s {seconds / ours:7.1f}x   concordance {score:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of the Parquet files")
    folder = parser.parse_args().data
    print("The least CPU time of a fit, and the mean held-out concordance, over the splits.")
    for name, (n_splits, n_trees, rounds) in CASES.items():
        X, outcome = load(folder / f"{name}.parquet")
        for kind, size in ("forest", n_trees), *(("boosting", n) for n in rounds):
            print(f"{name} {X.shape}, {kind} of {size} trees, {n_splits} splits", flush=True)
            race(kind, size, n_splits, X, outcome)


if __name__ == "__main__":
    main()
