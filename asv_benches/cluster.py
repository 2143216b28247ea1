"""Boosting on Dask against xgboost.dask and lightgbm.dask: python -m asv_benches.cluster.

Each fit gets a new client process and a new cluster, whose workers have made the data and hold it.
"""

import argparse
import multiprocessing
import pickle
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait
from sklearn.metrics import log_loss

from .race.boosters import BINS, L2, RATE, ROUNDS, ROWS_PER_LEAF
from .race.memory import peak_bytes
from .suite.data import N_FEATURES, synthetic

PARTITION_ROWS = 250_000
Predict = Callable[[np.ndarray], np.ndarray]


def _forestkit(library: Any, client: Client, X: Any, y: Any, leaves: int) -> Predict:
    model = library.GradientBoostingClassifier(
        n_estimators=ROUNDS,
        learning_rate=RATE,
        max_leaf_nodes=leaves,
        min_samples_leaf=ROWS_PER_LEAF,
        l2_regularization=L2,
        max_bins=BINS,
        early_stopping=False,
        random_state=0,
    )
    return model.fit(X, y).predict_proba


def _lightgbm(library: Any, client: Client, X: Any, y: Any, leaves: int, **more: Any) -> Predict:
    model = library.DaskLGBMClassifier(
        n_estimators=ROUNDS,
        learning_rate=RATE,
        num_leaves=leaves,
        min_child_samples=ROWS_PER_LEAF,
        reg_lambda=L2,
        max_bin=BINS,
        verbosity=-1,
        **more,
    )
    return model.fit(X, y).to_local().predict_proba


def _quantised(*arguments: Any) -> Predict:
    return _lightgbm(*arguments, use_quantized_grad=True)


def _xgboost(library: Any, client: Client, X: Any, y: Any, leaves: int) -> Predict:
    parameters = {
        "objective": "binary:logistic",
        "learning_rate": RATE,
        "grow_policy": "lossguide",
        "max_leaves": leaves,
        "max_depth": 0,
        "min_child_weight": ROWS_PER_LEAF / 4,
        "reg_lambda": L2,
        "max_bin": BINS,
    }
    rows = library.DaskQuantileDMatrix(client, X, y, max_bin=BINS)
    return library.train(client, parameters, rows, ROUNDS)["booster"].inplace_predict


CONTESTANTS = {
    "forestkit": ("forestkit.dask", _forestkit),
    "lightgbm": ("lightgbm.dask", _lightgbm),
    "lightgbm-quantised": ("lightgbm.dask", _quantised),
    "xgboost": ("xgboost.dask", _xgboost),
}


def _partition(seed: int) -> tuple[np.ndarray, np.ndarray]:
    data = synthetic(PARTITION_ROWS, 0, seed)
    return data.X.copy(), (data.y > 1.1).astype(np.int32)


def _start_measuring(module: str) -> int:
    import_module(module)
    Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


def _spread_data(client: Client, n_rows: int) -> list[Any]:
    parts = [dask.delayed(_partition, nout=2)(1 + i) for i in range(n_rows // PARTITION_ROWS)]
    X = [da.from_delayed(X, (PARTITION_ROWS, N_FEATURES), np.float32) for X, _ in parts]
    y = [da.from_delayed(y, (PARTITION_ROWS,), np.int32) for _, y in parts]
    data = client.persist([da.concatenate(X), da.concatenate(y)])
    wait(data)
    return data


def _run(name: str, n_rows: int, n_workers: int, leaves: int) -> str:
    module, fit = CONTESTANTS[name]
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with Client(n_workers=n_workers, host="127.0.0.1", **options) as client:
        X, y = _spread_data(client, n_rows)
        before = [_start_measuring(module), *client.run(_start_measuring, module).values()]
        trips: list[int] = []
        with _counting(trips) if name == "forestkit" else mock.MagicMock():
            start = time.perf_counter()
            predict = fit(import_module(module), client, X, y, leaves)
            seconds = time.perf_counter() - start
        after = [peak_bytes(), *client.run(peak_bytes).values()]
    X_test, y_test = _partition(0)
    memory = ", ".join(f"{a >> 20} to {b >> 20}" for a, b in zip(before, after, strict=True))
    line = f"{name:20} {seconds:6.1f} s, log loss {log_loss(y_test, predict(X_test)):.4f}; "
    line += f"MiB on the client and each worker: {memory}"
    if trips:
        line += f"\n{'':20} a tree takes {len(trips) / ROUNDS:.1f} round trips, "
        line += f"and {sum(trips) / ROUNDS / n_workers / 1e6:.2f} MB from each worker"
    return line


def _counting(trips: list[int]) -> Any:
    from forestkit.dask._shards import Shards

    ask = Shards.ask

    def counted(*arguments: Any) -> Any:
        replies = ask(*arguments)
        trips.append(sum(getattr(r, "nbytes", 0) or len(pickle.dumps(r)) for r in replies))
        return replies

    return mock.patch.object(Shards, "ask", counted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--leaves", type=int, default=31)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    options = parser.parse_args()
    print(f"The raw rows take {options.rows * N_FEATURES * 4 >> 20} MiB.")
    for name in options.only:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            run = pool.submit(_run, name, options.rows, options.workers, options.leaves)
            print(run.result(), flush=True)


if __name__ == "__main__":
    main()
