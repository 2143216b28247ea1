"""Estimators, data and comparisons that several test files share."""

import subprocess
import sys
from importlib.metadata import entry_points

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import ClassifierMixin, is_classifier

import forestkit as fk

TREES = [fk.DecisionTreeClassifier, fk.DecisionTreeRegressor]
FORESTS = [
    fk.RandomForestClassifier,
    fk.RandomForestRegressor,
    fk.ExtraTreesClassifier,
    fk.ExtraTreesRegressor,
]
BOOSTERS = [fk.GradientBoostingClassifier, fk.GradientBoostingRegressor]
ESTIMATORS = TREES + FORESTS + BOOSTERS
WITH_ADABOOST = [*ESTIMATORS, fk.AdaBoostClassifier]
CLASSIFIERS = [kind for kind in ESTIMATORS if issubclass(kind, ClassifierMixin)]
REGRESSORS = [kind for kind in ESTIMATORS if kind not in CLASSIFIERS]


def built_in_names(group):
    """Of "criteria" or "losses". Other packages' plugins may need columns, and test themselves."""
    entries = entry_points(group=f"forestkit.{group}")
    return sorted(entry.name for entry in entries if entry.dist.name == "forestkit")


def each(kinds):
    """Run a test for each estimator class, as its argument `kind`."""
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def small(kind, **parameters):
    """A seeded estimator that is quick to fit."""
    size = {} if kind in TREES else {"n_estimators": 8}
    size |= {"early_stopping": False} if kind in BOOSTERS else {}
    return kind(**{"random_state": 0, **size, **parameters})


def exact(kind, **parameters):
    """An estimator that reproduces its training rows: leaves of one row, and no sampling."""
    if kind in BOOSTERS:
        defaults = {"min_samples_leaf": 1, "l2_regularization": 0.0, "learning_rate": 1.0}
    elif kind is fk.AdaBoostClassifier:
        defaults = {"max_depth": None, "algorithm": "real"}
    else:
        defaults = {"bootstrap": False} if kind in FORESTS else {}
    return small(kind, **defaults | parameters)


def data_for(kind, n_rows=200, n_features=5, n_classes=3, missing=0.0, seed=0):
    """Noisy data whose first two features matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    y = 2 * X[:, 0] + np.sin(3 * X[:, 1]) + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    if issubclass(kind, ClassifierMixin):
        y = y.argsort().argsort() * n_classes // n_rows
    return X, y


def output(model, X):
    """The most detailed prediction that the model makes."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def trees_of(model):
    members = np.ravel(model.estimators_) if type(model) not in TREES else [model]
    return [member.tree_ for member in members]


NODE_ARRAYS = (
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "missing_go_to_left",
    "n_node_samples",
    "weighted_n_node_samples",
    "impurity",
    "gain",
    "value",
)


def assert_same_trees(first, second, arrays=NODE_ARRAYS):
    """To the last bit."""
    for a, b in zip(trees_of(first), trees_of(second), strict=True):
        for name in arrays:
            assert_array_equal(getattr(a, name), getattr(b, name), err_msg=name, strict=True)


def assert_same_splits(first, second):
    assert_same_trees(first, second, NODE_ARRAYS[:5])


def run_python(*arguments, check=True, **options):
    """Run a fresh interpreter. The timeout only turns a hang into a failure."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0 or not check, result.stderr
    return result
