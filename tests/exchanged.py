"""Data for the tests of imports and exports."""

import os

import numpy as np
import pandas as pd
import pytest

if "ASAN_OPTIONS" in os.environ:
    pytest.skip("Other libraries' C++ exceptions end a sanitized run.", allow_module_level=True)

rng = np.random.default_rng(0)
N = 300
FULL = rng.normal(size=(N, 3)) * [1, 1e-3, 1e3]
FULL[::4, 1] = 0
GAPS = np.where(rng.random(FULL.shape) < [0.2, 0, 0.1], np.nan, FULL)
SIGNAL = np.nan_to_num(GAPS, nan=2) @ [1, 1e3, 1e-3]
TOWN, SHOP = rng.integers(6, size=N), rng.integers(70, size=N)
FRAME = pd.DataFrame(
    {
        "size": GAPS[:, 0],
        "town": pd.Categorical.from_codes(TOWN - 1, ["Pune", "Oslo", "Lima", "Bern", "Rome"]),
        "depth": GAPS[:, 1],
        "shop": pd.Categorical.from_codes(SHOP - 1, np.arange(69) * 3 + 5),
    }
)
FRAME_SIGNAL = SIGNAL + 3 * (TOWN % 2) + 3 * (SHOP % 3)


def target(kind, signal=SIGNAL):
    ranks = signal.argsort().argsort()
    return {
        "number": signal,
        "positive": 1 + ranks / N,
        "numbers": np.column_stack([signal, signal**2]),
        "binary": ranks * 3 // N % 2,
        "classes": ranks * 3 // N,
        "names": np.array(["low", "mid", "high"])[ranks * 3 // N],
        "labels": np.column_stack([ranks > N / 2, ranks % 100 > 40]).astype(int),
        "outputs": np.column_stack([ranks > N / 2, ranks * 3 // N]),
    }[kind]


def around_thresholds(model, X):
    """X, and rows that reach each split with values at and next to its threshold."""
    rows = [X]
    for tree in model._ensemble.trees:
        visitor = tree.decision_path(X).toarray().argmax(axis=0)
        for node in np.flatnonzero((tree.feature >= 0) & (np.abs(tree.threshold) < 1e30)):
            values = [
                np.nextafter(kind(tree.threshold[node]), kind(way))
                for kind in (np.float64, np.float32)
                for way in (-np.inf, tree.threshold[node], np.inf)
            ]
            rows.append(X[[visitor[node]] * 6])
            rows[-1][:, tree.feature[node]] = values
    return np.concatenate(rows)
