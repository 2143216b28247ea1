"""Races SHAP, partial dependence and permutation importance against the peers.

Each library explains its own model, of the same size and on the same rows, except that the shap
package is handed scikit-learn's, and both permute forestkit's booster. Run as
`python -m asv_benches.explain --help`.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import inspection as theirs

import forestkit
from forestkit import inspection as ours

from .race.contest import OURS
from .race.sets import find_sets
from .race.timing import best_times, thread_limit
from .suite.data import Dataset

MAX_TRAINING_ROWS = 30_000
N_ROWS = 2000
N_FOREST_ROWS = 100  # the shap package takes tens of milliseconds for each
N_FOREST_TREES = 20

Races = Iterator[tuple[str, dict[str, Callable[[], object]]]]


def _fit(module: Any, family: str, data: Dataset, **parameters: Any) -> Any:
    kind = getattr(module, family + ("Classifier" if data.n_classes else "Regressor"))
    return kind(random_state=0, **parameters).fit(data.X, data.y)


def _boosters(data: Dataset) -> tuple[Any, Any]:
    size = {"max_leaf_nodes": 31, "learning_rate": 0.1, "early_stopping": False}
    return (
        _fit(forestkit, "GradientBoosting", data, n_estimators=100, **size),
        _fit(ensemble, "HistGradientBoosting", data, max_iter=100, **size),
    )


def _forests(data: Dataset, threads: int) -> tuple[Any, Any]:
    size = {"n_estimators": N_FOREST_TREES, "max_features": "sqrt", "n_jobs": threads}
    return tuple(_fit(module, "RandomForest", data, **size) for module in (forestkit, ensemble))


def shap_of_boosters(data: Dataset, threads: int) -> Races:
    import daal4py.mb
    import lightgbm
    import shap
    import xgboost

    own, other = _boosters(data)
    size = {"n_estimators": 100, "learning_rate": 0.1, "n_jobs": threads}
    light = _fit(lightgbm, "LGBM", data, num_leaves=31, verbose=-1, **size)
    extreme = _fit(
        xgboost, "XGB", data, max_leaves=31, max_depth=0, grow_policy="lossguide", **size
    ).get_booster()
    dal, explainer = daal4py.mb.convert_model(extreme), shap.TreeExplainer(other)
    for X in data.X_test[:N_ROWS], data.X_test[:1]:
        yield (
            f"SHAP, booster, {len(X)} rows",
            {
                OURS: partial(ours.shap_values, own, X, n_jobs=threads),
                "xgboost": lambda X=X: extreme.predict(xgboost.DMatrix(X), pred_contribs=True),
                "lightgbm": partial(light.booster_.predict, X, pred_contrib=True),
                "onedal": partial(dal.predict, X, pred_contribs=True),
                "shap": partial(explainer.shap_values, X, check_additivity=False),
            },
        )


def shap_of_forests(data: Dataset, threads: int) -> Races:
    import shap

    (own, other), X = _forests(data, threads), data.X_test[:N_FOREST_ROWS]
    yield (
        f"SHAP, forest, {len(X)} rows",
        {
            OURS: partial(ours.shap_values, own, X),
            "shap": partial(shap.TreeExplainer(other).shap_values, X, check_additivity=False),
        },
    )


def dependence(data: Dataset, threads: int) -> Races:
    X = data.X_test[:N_ROWS]
    for name, (own, other) in ("booster", _boosters(data)), ("forest", _forests(data, threads)):
        # The columns that matter most, of those with many values, are the hardest for forestkit.
        ranked = [int(i) for i in np.argsort(-own.feature_importances_)]
        ranked.sort(key=lambda i: len(np.unique(X[:, i])) < 10)
        for features, resolution in (ranked[:1], 100), (ranked[:2], 10):
            grid = ours.partial_dependence(own, X, features, grid_resolution=resolution).grid_values
            same = {"custom_values": dict(zip(features, grid, strict=True))}
            yield (
                f"Dependence, {name}, {len(features)}-D",
                {
                    OURS: partial(
                        ours.partial_dependence, own, X, features, n_jobs=threads, **same
                    ),
                    "scikit-learn": partial(
                        theirs.partial_dependence, other, X, features, method="brute", **same
                    ),
                },
            )


def permutation(data: Dataset, threads: int) -> Races:
    # scikit-learn's function is quicker on forestkit's booster than on its own.
    given = _boosters(data)[0].set_params(n_jobs=threads), data.X_test, data.y_test
    yield (
        "Permutation, booster",
        {
            OURS: partial(ours.permutation_importance, *given),
            "scikit-learn": partial(theirs.permutation_importance, *given),
        },
    )
    own, other = _forests(data, threads)
    for name, X, y in ("held out", data.X_test, data.y_test), ("out of bag", data.X, data.y):
        yield (
            f"Permutation, forest, {name}",
            {
                OURS: partial(ours.permutation_importance, own, X, y, out_of_bag=X is data.X),
                "scikit-learn": partial(theirs.permutation_importance, other, X, y),
            },
        )


def main() -> None:
    jobs = {
        job.__name__: job for job in (shap_of_boosters, shap_of_forests, dependence, permutation)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of data sets, as for the race")
    parser.add_argument("--sets", nargs="+", default=["synthetic_10k"])
    parser.add_argument("--jobs", nargs="+", default=list(jobs), choices=jobs)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    for name in options.sets:
        data = find_sets(options.data)[name]().head(MAX_TRAINING_ROWS)
        for job in options.jobs:
            with thread_limit(options.threads):
                for title, runs in jobs[job](data, options.threads):
                    with thread_limit(options.threads):  # again, for what the job has loaded
                        results = best_times(runs, options.threads, None)
                    costs = {who: result.cost or np.inf for who, result in results.items()}
                    shown = [
                        f"{who} {1000 * costs[who]:.2f} ms {results[who].note}" for who in runs
                    ]
                    ratio = min(costs[who] for who in costs if who != OURS) / costs[OURS]
                    print(f"{name}: {title}: {ratio:.1f}x;", *shown, flush=True)


if __name__ == "__main__":
    main()
