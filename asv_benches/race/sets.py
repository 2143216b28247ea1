"""The data sets of the race: a folder of Parquet files, and synthetic ones."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from ..suite.data import Dataset, synthetic

MILLION_ROWS = "synthetic_1m"


def find_sets(folder: Path | None) -> dict[str, Callable[[], Dataset]]:
    """Return a loader for each set, by name.

    The folder holds `NAME.parquet` files with a `target` column, and an `index.json` that maps
    each name to an object with its `task`.
    """
    index = json.loads((folder / "index.json").read_bytes()) if folder else {}
    loaders: dict[str, Callable[[], Dataset]] = {
        name: partial(_read, folder / f"{name}.parquet", entry["task"])
        for name, entry in index.items()
        if folder and entry["task"] in ("binary", "multiclass", "regression")
    }
    loaders["synthetic_10k"] = partial(synthetic, 10_000, n_classes=2)
    loaders[MILLION_ROWS] = partial(synthetic, 1_000_000, n_classes=2)
    return loaders


def _read(path: Path, task: str) -> Dataset:
    import pandas as pd  # the synthetic sets do without it

    frame = pd.read_parquet(path)
    y = frame.pop("target").to_numpy(np.float64)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.codes.where(frame[name].notna())
    X = np.ascontiguousarray(frame.to_numpy(np.float32, na_value=np.nan))
    n_classes = 0
    if task != "regression":
        classes, y = np.unique(y, return_inverse=True)
        n_classes = len(classes)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.25, random_state=0, stratify=y if n_classes else None
    )
    return Dataset(X, y, X_test, y_test, n_classes)
