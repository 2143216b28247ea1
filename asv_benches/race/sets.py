"""The data sets of the race: a folder of Parquet files, and synthetic ones.

The folder holds `NAME.parquet` files with a `target` column, and an `index.json` that maps each
name to an object with its `task`, and under `special` any `exposure` or `group` column. Each
`Finder` here finds the sets for some jobs, and returns a loader for each by name.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.model_selection import train_test_split

from ..suite.data import Dataset, synthetic

MILLION_ROWS = "synthetic_1m"
SMALL_FRAME_ROWS = 30_000
_PLAIN_TASKS = ("binary", "multiclass", "regression")

Loaders = dict[str, Callable[[], Dataset]]
Finder = Callable[[Path | None], Loaders]


def find_sets(folder: Path | None, tasks: tuple[str, ...] = _PLAIN_TASKS) -> Loaders:
    """As float32 arrays, with ordinal codes for categories."""
    n_classes = 2 if "binary" in tasks else 0
    return _then(_coded, _frames(folder, *tasks)) | {
        "synthetic_10k": partial(synthetic, 10_000, n_classes),
        MILLION_ROWS: partial(synthetic, 1_000_000, n_classes),
    }


def single_output(folder: Path | None) -> Loaders:
    return find_sets(folder, ("binary", "regression"))


def amounts(folder: Path | None) -> Loaders:
    """Regression, with y above zero."""

    def positive(data: Dataset) -> Dataset:
        least = min(data.y.min(), data.y_test.min())
        lift = 0 if least > 0 else data.y.std() / 10 - least
        return replace(data, y=data.y + lift, y_test=data.y_test + lift)

    return _then(positive, find_sets(folder, ("regression",)))


def mixed_frames(folder: Path | None) -> Loaders:
    """The pandas frames that have categories, with their gaps."""
    index = _index(folder)
    frames = _frames(folder, *_PLAIN_TASKS)
    return {name: load for name, load in frames.items() if index[name].get("categorical")}


def filled_frames(folder: Path | None) -> Loaders:
    """All pandas frames, where a gap is one more category: CatBoost refuses it otherwise."""

    def fill(frame: Any) -> Any:
        names = frame.select_dtypes("category")
        return frame.assign(
            **{
                name: frame[name]
                .cat.rename_categories(str)
                .cat.add_categories("(gap)")
                .fillna("(gap)")
                for name in names
            }
        )

    frames = _frames(folder, *_PLAIN_TASKS)
    return _then(lambda data: replace(data, X=fill(data.X), X_test=fill(data.X_test)), frames)


def small_frames(folder: Path | None) -> Loaders:
    return _then(lambda data: data.head(SMALL_FRAME_ROWS), filled_frames(folder))


def multi_label(folder: Path | None) -> Loaders:
    return _then(_coded, _frames(folder, "multioutput"))


def ranking(folder: Path | None) -> Loaders:
    return _then(_coded, _frames(folder, "ranking"))


def counts(folder: Path | None) -> Loaders:
    return _then(_coded, _frames(folder, "count"))


def sparse(_: Path | None) -> Loaders:
    return {"sparse_100k": partial(words, 100_000, 50_000, per_row=50)}


def words(n_rows: int, n_features: int, per_row: int) -> Dataset:
    rng, n_all = np.random.default_rng(0), n_rows + n_rows // 3
    # As with words, a few columns are common and most are rare.
    columns = (n_features * rng.random((n_all, per_row)) ** 3).astype(np.int32)
    values = rng.exponential(size=columns.size).astype(np.float32)
    starts = np.arange(n_all + 1, dtype=np.int32) * per_row
    X = scipy.sparse.csr_matrix((values, columns.ravel(), starts), (n_all, n_features))
    X.sum_duplicates()
    score = X[:, :500] @ rng.normal(size=500) + rng.normal(size=n_all)
    y = (score > np.median(score)).astype(np.intp)
    return Dataset(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], 2)


def polars(_: Path | None) -> Loaders:
    def frame(X: np.ndarray) -> Any:
        import polars as pl

        return pl.from_numpy(X).with_columns(
            pl.nth(range(8, 12)).cast(pl.Float64),
            (pl.nth(range(12, 16)) * 100).cast(pl.Int32),
            pl.when(pl.nth(16) < 1.5).then(pl.nth(16)),
        )

    def load(n_rows: int = 5_000_000) -> Dataset:
        data, tested = synthetic(n_rows, 2), slice(200_000)
        return Dataset(frame(data.X), data.y, frame(data.X_test[tested]), data.y_test[tested], 2)

    return {"polars_5m": load}


def _index(folder: Path | None) -> dict[str, Any]:
    return json.loads((folder / "index.json").read_bytes()) if folder else {}


def _frames(folder: Path | None, *tasks: str) -> Loaders:
    return {
        name: partial(_read, folder / f"{name}.parquet", entry)
        for name, entry in _index(folder).items()
        if folder and entry["task"] in tasks
    }


def _then(change: Callable[[Dataset], Dataset], loaders: Loaders) -> Loaders:
    def changed(load: Callable[[], Dataset]) -> Dataset:
        return change(load())

    return {name: partial(changed, load) for name, load in loaders.items()}


def _coded(data: Dataset) -> Dataset:
    assert data.coded
    return data.coded


def _read(path: Path, entry: dict[str, Any]) -> Dataset:
    import pandas as pd  # the synthetic sets do without it

    frame, special = pd.read_parquet(path), entry.get("special", {})
    targets = frame.filter(regex=r"^target(_\d+)?$")
    frame, y = frame.drop(columns=targets.columns), targets.to_numpy(np.float64).squeeze()
    n_classes, columns = 0, {}
    if entry["task"] in ("binary", "multiclass", "multioutput"):
        classes, y = np.unique(y, return_inverse=True)
        n_classes = len(classes)
    strata = y if n_classes and y.ndim == 1 else None
    train, test = train_test_split(
        np.arange(len(y)), test_size=0.25, random_state=0, stratify=strata
    )
    if "group" in special:
        group = columns["group"] = pd.factorize(frame.pop(special["group"]))[0]
        rows = group.argsort(kind="stable")  # the peers need each query's rows together
        train, test = rows[group[rows] % 4 > 0], rows[group[rows] % 4 == 0]
    if "exposure" in special:
        exposure = frame.pop(special["exposure"]).to_numpy()
        # With the overall rate in it, as the peers fit no baseline beside an offset.
        columns["offset"] = np.log(exposure * y[train].sum() / exposure[train].sum())
    codes = {
        name: frame[name].cat.codes.where(frame[name].notna())
        for name in frame.select_dtypes("category")
    }
    X = np.ascontiguousarray(frame.assign(**codes).to_numpy(np.float32, na_value=np.nan))
    own = ({name: column[rows] for name, column in columns.items()} for rows in (train, test))
    coded = Dataset(X[train], y[train], X[test], y[test], n_classes, *own)
    return replace(coded, X=frame.iloc[train], X_test=frame.iloc[test], coded=coded)
