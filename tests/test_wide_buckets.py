"""Threads that share a node's features grow the trees that one thread's ordinary buckets do."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from forestkit import criteria
from forestkit._data.coding import Binning, code_features
from forestkit._data.table import ArrayTable
from forestkit._engine import grow
from forestkit._engine.records import Limits
from forestkit._native.threads import Team
from forestkit.tree._statistics import row_bucketer, statistics_of


class Tsallis(criteria.ClassificationCriterion):
    def impurity(self, shares):
        return 1 - (shares**1.5).sum(axis=0)


@pytest.mark.parametrize("twist", ["none", "missing", "categories", "drawn"])
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [(criteria.Gini(), 2), (criteria.Entropy(), 3), (Tsallis(), 2), (criteria.SquaredError(), 9)],
    ids=repr,
)
def test_wide_buckets_give_the_same_tree(criterion, n_classes, twist):
    rng = np.random.default_rng(0)
    X = rng.integers(0, rng.integers(1, 30, 23), (301, 23)).astype(float)
    y = (X[:, -3:].sum(1) + rng.normal(0, 5, 301)).argsort().argsort() * n_classes // 301
    if twist == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    categories = {22: list(range(30))} if twist == "categories" else {}
    source = grow.Source(code_features(ArrayTable(X), categories, Binning(255), Team(1)))
    weight, active = rng.exponential(size=301), rng.random(301) < 0.8
    statistics = statistics_of(criterion, y[np.newaxis], None, {})

    def splits(is_wide, n_threads):
        limits = Limits(3, 301, 2, 5, 10 if twist == "drawn" else 23, is_wide=is_wide)
        bucketer = row_bucketer(source, grow.Scorer(criterion), limits, statistics)
        with Team(n_threads) as team:
            builder = grow.Builder(bucketer, team)
            bucketer.load(statistics, weight)
            return np.concatenate([builder.grow(key, active, 0, 0).splits for key in range(2)])

    expected = splits(False, 1)
    assert len(expected) > 8
    assert_array_equal(splits(True, 1), expected)
    assert_array_equal(splits(True, 3), expected)
