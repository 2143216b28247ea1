"""Race trees, forests' extras, AdaBoost and stacking against the same job in a peer.

Each line gives the peer's time over forestkit's, and forestkit's held-out error over the peer's.
The error is RMSE, the Brier score, the share misclassified (AdaBoost) or the pinball loss.
"""

import argparse
import importlib
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import forestkit

from .race.contest import OURS
from .race.sets import MILLION_ROWS, find_sets
from .race.timing import best_times, thread_limit
from .suite.data import Dataset, held_out_error, predict

TREES = 20
QUANTILES = [0.05, 0.5, 0.95]

# From a library, the data and a number of threads, to a function that gives the held-out error.
Run = Callable[[ModuleType, Dataset, int], Callable[[], float]]


@dataclass(frozen=True)
class Job:
    run: Run
    peer: str
    target: float
    prepare: Callable[[Dataset], Dataset | None] = lambda data: data
    peer_run: Run | None = None


def _make(library: ModuleType, name: str, data: Dataset, **parameters: Any) -> Any:
    kind = "Classifier" if data.n_classes else "Regressor"
    return getattr(library, name + kind)(random_state=0, **parameters)


def _fitted(estimator: Any, data: Dataset) -> Callable[[], float]:
    estimator.fit(data.X, data.y)
    return lambda: held_out_error(data, predict(estimator, data.X_test), boosted=False)


def _tree(library: ModuleType, data: Dataset, _: int, **parameters: Any) -> Callable[[], float]:
    return _fitted(_make(library, "DecisionTree", data, **parameters), data)


def _forest(
    library: ModuleType, data: Dataset, threads: int, name: str = "RandomForest", **parameters: Any
) -> Callable[[], float]:
    return _fitted(
        _make(library, name, data, n_estimators=TREES, n_jobs=threads, **parameters), data
    )


def _pruning_path(library: ModuleType, data: Dataset, _: int) -> Callable[[], float]:
    path = _make(library, "DecisionTree", data).cost_complexity_pruning_path(data.X, data.y)
    return lambda: path.impurities[-1]


def _quantiles(library: ModuleType, data: Dataset, threads: int) -> Callable[[], float]:
    shared = {"n_estimators": TREES, "min_samples_leaf": 5, "n_jobs": threads}
    if library is forestkit:
        forest = _make(library, "RandomForest", data, keep_targets=True, **shared)
        found = forest.fit(data.X, data.y).predict_quantiles(data.X_test, QUANTILES)
    else:
        forest = _make(library, "RandomForestQuantile", data, **shared)
        found = forest.fit(data.X, data.y).predict(data.X_test, QUANTILES)
    return lambda: sum(
        mean_pinball_loss(data.y_test, column, alpha=quantile)
        for quantile, column in zip(QUANTILES, found.T, strict=True)
    )


def _adaboost(library: ModuleType, data: Dataset, threads: int) -> Callable[[], float]:
    parameters = {"n_jobs": threads} if library is forestkit else {}
    model = _make(library, "AdaBoost", data, n_estimators=200, **parameters).fit(data.X, data.y)
    return lambda: 1 - model.score(data.X_test, data.y_test)


def _stack(library: ModuleType, data: Dataset, threads: int, trees: int) -> Callable[[], float]:
    shared = {"n_estimators": trees, "bootstrap": True, "n_jobs": threads}
    first = [
        (name, _make(library, name, data, **shared)) for name in ("RandomForest", "ExtraTrees")
    ]
    linear = LogisticRegression() if data.n_classes else Ridge()
    first.append(("linear", make_pipeline(StandardScaler(), linear)))
    stack = library.StackingClassifier if data.n_classes else library.StackingRegressor
    return _fitted(stack(first), data)


def _imputed(data: Dataset) -> Dataset:
    """For peers that take no missing values."""
    imputer = SimpleImputer().fit(data.X)
    X, X_test = (np.ascontiguousarray(imputer.transform(part)) for part in (data.X, data.X_test))
    return replace(data, X=X, X_test=X_test)


def _regression(data: Dataset) -> Dataset | None:
    return None if data.n_classes else data


def _classification(data: Dataset) -> Dataset | None:
    return _imputed(data) if data.n_classes else None


def _three_outputs(data: Dataset) -> Dataset | None:
    """The last two features become targets too, and all three are standardised."""
    if data.n_classes:
        return None
    data = _imputed(data)
    y, y_test = (
        np.column_stack([y, X[:, -2:]]) for X, y in ((data.X, data.y), (data.X_test, data.y_test))
    )
    X, X_test = (np.ascontiguousarray(X[:, :-2]) for X in (data.X, data.X_test))
    return Dataset(X, y / y.std(axis=0), X_test, y_test / y.std(axis=0), 0)


_TREE, _ENSEMBLE = "sklearn.tree", "sklearn.ensemble"
JOBS = {
    "tree": Job(_tree, _TREE, 4),
    "forest": Job(_forest, _ENSEMBLE, 6),
    "extra-trees": Job(partial(_forest, name="ExtraTrees"), _ENSEMBLE, 4),
    "absolute-error": Job(partial(_tree, criterion="absolute_error"), _TREE, 4, _regression),
    "outputs": Job(_forest, _ENSEMBLE, 4, _three_outputs),
    "pruning-path": Job(_pruning_path, _TREE, 4),
    "out-of-bag": Job(partial(_forest, oob_score=True), OURS, 1 / 1.15, peer_run=_forest),
    "binned": Job(partial(_forest, max_bins=255), "sklearnex.ensemble", 3, _imputed, _forest),
    "quantiles": Job(_quantiles, "quantile_forest", 5, lambda data: _regression(_imputed(data))),
    "adaboost": Job(_adaboost, _ENSEMBLE, 20, _classification),
    "stack": Job(partial(_stack, trees=100), _ENSEMBLE, 20, _imputed),
    "small-stack": Job(partial(_stack, trees=TREES), _ENSEMBLE, 20, _imputed),
}


def _race(job: Job, data: Dataset, threads: int, repeats: int | None) -> tuple[float, float]:
    """The ratios of time and of error."""
    errors: dict[str, Callable[[], float]] = {}

    def run(name: str, fit: Run, library: ModuleType) -> None:
        errors[name] = fit(library, data, threads)

    runs = {
        OURS: partial(run, OURS, job.run, forestkit),
        "peer": partial(run, "peer", job.peer_run or job.run, importlib.import_module(job.peer)),
    }
    with thread_limit(threads):
        ours, theirs = best_times(runs, threads, repeats).values()
    if ours.cost is None or theirs.cost is None:
        raise RuntimeError(ours.note or theirs.note)
    return theirs.cost / ours.cost, (errors[OURS]() + 1e-9) / (errors["peer"]() + 1e-9)


def main() -> None:
    parser = argparse.ArgumentParser("python -m asv_benches.ensembles", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=os.environ.get("FORESTKIT_DATA") or None, metavar="FOLDER")
    add("--jobs", nargs="+", choices=JOBS, default=[*JOBS], metavar="JOB", help="%(choices)s")
    add("--sets", nargs="+", metavar="SET", help=f"default: all but {MILLION_ROWS}")
    add("--threads", type=int, default=1)
    add("--repeats", type=int, help="rounds (default: 3, fewer for long runs)")
    options = parser.parse_args()
    loaders = find_sets(options.data)
    sets = {name: loaders[name]() for name in options.sets or loaders.keys() - {MILLION_ROWS}}
    # Linear models that do not converge, and rows that every tree drew, are beside the point.
    warnings.simplefilter("ignore")
    for name in options.jobs:
        job, ratios = JOBS[name], []
        for set_name in sorted(sets):
            if data := job.prepare(sets[set_name]):
                ratios.append(_race(job, data, options.threads, options.repeats))
                print(
                    f"{name:<15}{set_name:<17}{ratios[-1][0]:6.2f}x  {ratios[-1][1]:.3f}",
                    flush=True,
                )
        if ratios:
            speed, error = map(geometric_mean, zip(*ratios, strict=True))
            print(
                f"{name:<15}{'typical':<17}{speed:6.2f}x  {error:.3f}  (target {job.target:.3g}x)\n"
            )


if __name__ == "__main__":
    main()
