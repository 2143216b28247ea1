"""Held-out average precision of the rarer class: Hellinger against Gini, focal against log loss."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_val_score

from forestkit import GradientBoostingClassifier, RandomForestClassifier

MAX_SHARE = 0.25
MAX_ROWS = 50_000
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
COMMON: dict[str, Any] = {"n_jobs": 1, "random_state": 0}
BOOSTING = COMMON | {"n_estimators": 100, "early_stopping": False}
PAIRS = [
    {name: RandomForestClassifier(50, criterion=name, **COMMON) for name in ("gini", "hellinger")},
    {name: GradientBoostingClassifier(name, **BOOSTING) for name in ("log_loss", "focal")},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    folder = parser.parse_args().data
    print("Means of 5 folds. A change comes with its standard error over the folds.\n")
    print("| Set | Rows | Rarer class | Gini | Hellinger | Change | Log loss | Focal | Change |")
    print("| --- " * 9 + "|")
    for name, entry in json.loads((folder / "index.json").read_bytes()).items():
        if entry["task"] != "binary":
            continue
        X = pd.read_parquet(folder / f"{name}.parquet")
        X = X.sample(min(len(X), MAX_ROWS), random_state=0)
        target = X.pop("target")
        y = (target == target.value_counts().idxmin()).to_numpy(int)
        if y.mean() > MAX_SHARE:
            continue
        for column in X.select_dtypes("category"):
            X[column] = X[column].cat.codes.where(X[column].notna())
        cells = [name, f"{len(y):,}", f"{y.mean():.1%}"]
        for pair in PAIRS:
            usual, ours = (
                cross_val_score(
                    model, X, y, scoring="average_precision", cv=FOLDS, error_score="raise"
                )
                for model in pair.values()
            )
            change = ours - usual
            error = change.std(ddof=1) / np.sqrt(len(change))
            cells += [f"{usual.mean():.3f}", f"{ours.mean():.3f}"]
            cells += [f"{change.mean():+.3f} ± {error:.3f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
