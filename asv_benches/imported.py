"""Races imported models against the libraries that trained them.

The target is to predict five times as fast as XGBoost. Run as
`python -m asv_benches.imported --help`.
"""

import argparse
from functools import partial

import lightgbm
import numpy as np
import xgboost
from sklearn.datasets import make_classification

from forestkit.interop import from_model

from .race.contest import OURS
from .race.timing import best_times

N_TRAINING_ROWS = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000, 100_000])
    arguments = parser.parse_args()
    threads = arguments.threads
    X, y = make_classification(
        N_TRAINING_ROWS + max(arguments.rows), 30, n_informative=20, flip_y=0.1, random_state=0
    )
    X = X.astype(np.float32)  # spares XGBoost a conversion
    models = {
        "XGBoost, defaults": xgboost.XGBClassifier(n_jobs=threads),
        "XGBoost, depth 10": xgboost.XGBClassifier(max_depth=10, n_jobs=threads),
        "LightGBM, defaults": lightgbm.LGBMClassifier(verbose=-1, n_jobs=threads),
    }
    for name, model in models.items():
        model.fit(X[:N_TRAINING_ROWS], y[:N_TRAINING_ROWS])
        ours = from_model(model).set_params(n_jobs=threads)
        # The booster's own method is each peer's quickest.
        is_xgboost = isinstance(model, xgboost.XGBModel)
        theirs = (
            model.get_booster().inplace_predict
            if is_xgboost
            else partial(model.booster_.predict, num_threads=threads)
        )
        for n_rows in arguments.rows:
            rows = X[-n_rows:]
            np.testing.assert_allclose(ours.predict_proba(rows)[:, 1], theirs(rows), atol=1e-5)
            runs = {OURS: partial(ours.predict_proba, rows), name: partial(theirs, rows)}
            results = best_times(runs, threads, 3 if n_rows > 10_000 else 20)
            own, other = (result.cost for result in results.values())
            print(
                f"{name:20} {n_rows:7} rows: {other * 1e3:9.3f} ms, imported {own * 1e3:8.3f} ms, "
                f"{other / own:5.1f}x"
            )


if __name__ == "__main__":
    main()
