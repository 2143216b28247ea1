"""Fits that reach every compiled kernel. As a script, it repeats those of another process."""

import pickle
import sys
from pathlib import Path

import numpy as np
from support import data_for, output, small

import forestkit as fk

BOOSTER, CLASS_BOOSTER = fk.GradientBoostingRegressor, fk.GradientBoostingClassifier

# The estimator, its parameters, and the data's. 20,000 rows keep seven threads on one tree.
CASES = {
    "gini": (fk.RandomForestClassifier, {}, {"n_classes": 2}),
    "entropy": (fk.RandomForestClassifier, {"criterion": "entropy"}, {"n_classes": 9}),
    "squared_error": (fk.RandomForestRegressor, {"max_features": 3}, {}),
    "poisson": (fk.RandomForestRegressor, {"criterion": "poisson", "max_depth": 6}, {}),
    "median": (fk.RandomForestRegressor, {"criterion": "absolute_error", "max_depth": 2}, {}),
    "extra": (fk.ExtraTreesRegressor, {"max_leaf_nodes": 100}, {}),
    "boosting": (BOOSTER, {}, {"n_rows": 20_000}),
    "sampled": (BOOSTER, {"subsample": 0.6, "max_features": 0.5}, {"n_rows": 20_000}),
    "mostly_constant": (BOOSTER, {}, {"n_rows": 8000, "n_features": 60, "missing": 0.8}),
    "monotone": (BOOSTER, {"monotonic_cst": [1, -1] + [0] * 6}, {"n_rows": 20_000}),
    "exact": (BOOSTER, {"max_bins": None, "subsample": 0.6}, {"n_rows": 2000}),
    "binary": (CLASS_BOOSTER, {"early_stopping": True}, {"n_rows": 20_000, "n_classes": 2}),
    "exponential": (CLASS_BOOSTER, {"loss": "exponential"}, {"n_rows": 5000, "n_classes": 2}),
    "multiclass": (CLASS_BOOSTER, {"subsample": 0.6}, {"n_rows": 5000, "n_classes": 5}),
}


def inputs(case):
    kind, _, shape = CASES[case]
    X, y = data_for(kind, **{"n_rows": 500, "n_features": 8, "missing": 0.05} | shape)
    weight = np.random.default_rng(0).lognormal(0, 2, len(y))
    return X, y - y.min(), None if case in ("gini", "boosting") else weight


def fit(case, data, n_jobs=1):
    kind, parameters, _ = CASES[case]
    return small(kind, n_jobs=n_jobs, **parameters).fit(*data)


if __name__ == "__main__":
    results = {}
    for case, (data, model) in pickle.loads(Path(sys.argv[1]).read_bytes()).items():
        refitted = fit(case, data)
        results[case] = refitted, output(refitted, data[0]), output(model, data[0])
    Path(sys.argv[2]).write_bytes(pickle.dumps((fk.instruction_set, results)))
