"""Fitted models of every shape, with their data, for the tests of inspection and plots."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import forestkit as fk

QUICK = {"n_estimators": 6, "random_state": 0}
BOOSTED = QUICK | {"early_stopping": False, "min_samples_leaf": 5, "max_leaf_nodes": 12}


def frame(n_rows=400):
    """Numbers with gaps, few and many categories, dates, and a target that needs them all."""
    rng = np.random.default_rng(0)
    size, few, many = rng.normal(size=n_rows), rng.integers(4, size=n_rows), np.arange(n_rows) % 60
    days = rng.integers(300, size=n_rows)
    y = size + 2 * (few % 2) + 3 * (many % 3 == 0) + days / 100 + rng.normal(size=n_rows) / 3
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.15, np.nan, size),
            "town": pd.Categorical(np.array(["Oslo", "Lima", "Pune", "Kyiv"])[few]),
            "shop": pd.Categorical([f"s{i:02}" for i in many]),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        }
    )
    return X, y


def _paired():
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(40, size=3000), rng.integers(5, size=3000), rng.normal(size=3000)
    X = pd.DataFrame({"a": pd.Categorical(a), "x": x, "b": pd.Categorical(b)})
    y = 3 * rng.normal(size=(40, 5))[a, b] + 2 * rng.normal(size=40)[a] + x
    model = fk.GradientBoostingRegressor(**BOOSTED).fit(X, y)
    assert any(len(set(lookup.columns)) == 2 for lookup in model._schema.lookups)
    return model, X[:300], y[:300]


def _sparse():
    X = sparse.random_array((200, 5), density=0.4, format="csr", rng=0)
    y = X @ np.array([3.0, 0, -2, 0, 1])
    return fk.RandomForestRegressor(**QUICK, max_depth=4).fit(X, y), X, y


def _offset():
    X, y = frame()
    X.insert(0, "exposure", np.log(np.arange(len(y)) % 5 + 1.0))
    X, y = X.drop(columns="since"), np.abs(y) * np.exp(X["exposure"].to_numpy())
    return fk.GradientBoostingRegressor("poisson", offset_column=0, **BOOSTED).fit(X, y), X, y


def _on_frame(model, target=lambda y: y):
    X, y = frame()
    weight = np.arange(len(y)) % 3 + 0.5
    return model.fit(X, target(y), sample_weight=weight), X, target(y)


def _classes(n):
    return lambda y: np.array(list("abc"))[y.argsort().argsort() * n // len(y)]


_CASES = {
    "tree": lambda: _on_frame(fk.DecisionTreeRegressor(random_state=0)),
    "forest": lambda: _on_frame(fk.RandomForestClassifier(**QUICK), _classes(3)),
    "binary": lambda: _on_frame(fk.ExtraTreesClassifier(**QUICK, max_depth=5), _classes(2)),
    "outputs": lambda: _on_frame(
        fk.RandomForestRegressor(**QUICK, max_depth=4), lambda y: np.c_[y, y**2]
    ),
    "booster": lambda: _on_frame(fk.GradientBoostingRegressor(**BOOSTED)),
    "sets": lambda: _on_frame(fk.GradientBoostingRegressor(**BOOSTED, target_statistics=False)),
    "poisson": lambda: _on_frame(fk.GradientBoostingRegressor("poisson", **BOOSTED), np.abs),
    "logit": lambda: _on_frame(fk.GradientBoostingClassifier(**BOOSTED), _classes(2)),
    "softmax": lambda: _on_frame(fk.GradientBoostingClassifier(**BOOSTED), _classes(3)),
    "adaboost": lambda: _on_frame(fk.AdaBoostClassifier(**QUICK, max_depth=2), _classes(3)),
    "stump": lambda: _on_frame(fk.DecisionTreeRegressor(), np.ones_like),
    "vectors": lambda: _on_frame(
        fk.GradientBoostingClassifier(**BOOSTED, vector_leaves=True), _classes(3)
    ),
    "honest": lambda: _on_frame(fk.RandomForestRegressor(**QUICK, honest=True, max_depth=5)),
    "offset": _offset,
    "pairs": _paired,
    "sparse": _sparse,
}
every_case = pytest.mark.parametrize("name", _CASES)


@functools.cache
def case(name):
    """A model, X and y, which tests share and must not change."""
    return _CASES[name]()


@functools.cache
def cascade():
    """Not a sum of trees, so it is no case like the others."""
    model = fk.CascadeClassifier(recall=0.7, n_estimators=20, pass_rate=0.8, random_state=0)
    return _on_frame(model, lambda y: y > np.quantile(y, 0.7))


def summed(model, X):
    """The sum of the trees, by the model's public methods: (n_rows, n_outputs)."""
    for method in ("predict_raw", "decision_function", "predict_proba", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X).reshape(X.shape[0], -1)
