"""Gaussian boosting against NGBoost: fit time, held-out likelihood and coverage, on one thread."""

import argparse
import contextlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from forestkit_distributions import prediction_interval
from ngboost import NGBRegressor
from scipy.stats import norm
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from forestkit import GradientBoostingRegressor

SETS = ("california", "protein", "diamonds", "ames")


def load(path: Path, max_rows: int) -> list[Any]:
    """Both libraries get the same numbers: categories as codes, and medians for missing values."""
    frame = pd.read_parquet(path)
    y = frame.pop("target").to_numpy(float)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.codes
    X = frame.fillna(frame.median()).to_numpy(float)
    n_train = min(max_rows, len(y) * 3 // 4)
    return train_test_split(X, y, train_size=n_train, random_state=0)


def contestants(peer_depth: int, peer_rate: float) -> dict[str, Any]:
    """Both stop early on a tenth of the training rows."""
    shared: dict[str, Any] = {"n_estimators": 2000, "validation_fraction": 0.1, "random_state": 0}
    return {
        "forestkit": GradientBoostingRegressor(
            "gaussian", learning_rate=0.1, n_iter_no_change=10, tol=0.0, n_jobs=1, **shared
        ),
        "NGBoost": NGBRegressor(
            Base=DecisionTreeRegressor(max_depth=peer_depth, min_samples_leaf=20, random_state=0),
            learning_rate=peer_rate,
            early_stopping_rounds=10,
            verbose=False,
            **shared,
        ),
    }


def predict(model: Any, X: Any) -> tuple[Any, int]:
    """Means and deviations at the best round, and the number of that round."""
    if not isinstance(model, NGBRegressor):
        return model.predict(X), model.n_estimators_
    rounds = model.best_val_loss_itr + 1
    normal = model.pred_dist(X, max_iter=rounds).params
    return np.column_stack([normal["loc"], normal["scale"]]), rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of NAME.parquet files")
    parser.add_argument("--rows", type=int, default=10_000, help="the most training rows")
    parser.add_argument("--peer-depth", type=int, default=6, help="NGBoost's own default is 3")
    parser.add_argument("--peer-rate", type=float, default=0.05, help="its own default is 0.01")
    options = parser.parse_args()
    print(f"NGBoost: depth {options.peer_depth}, learning rate {options.peer_rate}. CPU seconds.")
    for name in SETS:
        X, X_test, y, y_test = load(options.data / f"{name}.parquet", options.rows)
        print(f"\n{name}: {len(y)} of {len(y) + len(y_test)} rows to train, the rest to test")
        print(f"{'':10} {'fit':>7} {'rounds':>7} {'NLL':>8} {'in 90%':>7}")
        seconds = {}
        for library, model in contestants(options.peer_depth, options.peer_rate).items():
            start = time.process_time()
            with contextlib.redirect_stdout(None):
                model.fit(X, y)
            seconds[library] = time.process_time() - start
            prediction, rounds = predict(model, X_test)
            lower, upper = prediction_interval(prediction, 0.9)
            inside = np.mean((lower <= y_test) & (y_test <= upper))
            nll = -norm.logpdf(y_test, *prediction.T).mean()
            print(f"{library:10} {seconds[library]:7.2f} {rounds:7} {nll:8.3f} {inside:7.1%}")
        print(f"NGBoost takes {seconds['NGBoost'] / seconds['forestkit']:.0f} times as long")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
