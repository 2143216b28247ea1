import math
from itertools import combinations

import numpy as np
import pytest
from forestkit_imbalance import Hellinger
from numpy.testing import assert_allclose, assert_array_equal

import forestkit as fk
from forestkit.testing import check_criterion


class InNumPy(Hellinger):
    def kernel(self):
        return None


both_forms = pytest.mark.parametrize("criterion", [Hellinger(), InNumPy()], ids=repr)


def data(n_classes, n_rows=80, seed=0):
    """Each class is about half as common as the one before."""
    rng = np.random.default_rng(seed)
    odds = 0.5 ** np.arange(n_classes)
    y = rng.choice(n_classes, n_rows, p=odds / odds.sum())
    return rng.normal(size=(n_rows, 3)) + 0.5 * y[:, None], y, rng.uniform(0.1, 3, n_rows)


def tree(criterion, **parameters):
    return fk.DecisionTreeClassifier(criterion=criterion, random_state=0, **parameters)


def slow_gain(y, weight, goes_left):
    def root_share(label, side):
        return math.sqrt(weight[(y == label) & side].sum() / weight[y == label].sum())

    distances = [
        sum((root_share(a, side) - root_share(b, side)) ** 2 for side in (goes_left, ~goes_left))
        for a, b in combinations(set(y), 2)
    ]
    return weight.sum() * np.mean(distances) / 2


def test_the_name_is_registered():
    assert type(fk.criteria.get("hellinger")) is Hellinger


@both_forms
def test_it_keeps_the_contract(criterion):
    check_criterion(criterion)


@both_forms
@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_every_node_takes_the_best_split(criterion, n_classes):
    X, y, weight = data(n_classes)
    grown = tree(criterion).fit(X, y, sample_weight=weight).tree_

    def check(node, X, y, weight):
        if grown.children_left[node] < 0:
            assert len(set(y)) == 1
            return
        assert len(set(y)) > 1
        best = max(slow_gain(y, weight, x <= cut) for x in X.T for cut in np.sort(x)[:-1])
        left = X[:, grown.feature[node]] <= grown.threshold[node]
        assert_allclose([slow_gain(y, weight, left), grown.gain[node]], best, rtol=1e-9)
        check(grown.children_left[node], X[left], y[left], weight[left])
        check(grown.children_right[node], X[~left], y[~left], weight[~left])

    check(0, X, y, weight)


@both_forms
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_sizes_of_the_classes_do_not_affect_the_splits(criterion, n_classes):
    X, y, _ = data(n_classes, 300)
    plain = tree(criterion).fit(X, y).tree_
    skewed = tree(criterion).fit(X, y, sample_weight=0.013**y).tree_
    assert_array_equal(plain.feature, skewed.feature)
    assert_array_equal(plain.threshold, skewed.threshold)


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("kind", [fk.RandomForestClassifier, fk.ExtraTreesClassifier])
def test_the_kernel_grows_the_trees_of_the_numpy_form(kind, decimals, n_classes):
    X, y, weight = data(n_classes, 1000)
    X = X.round(decimals)
    X[::7, 0] = np.nan
    compiled, in_numpy = (
        kind(3, criterion=criterion, bootstrap=False, random_state=0)
        for criterion in (Hellinger(), InNumPy())
    )
    for model in (compiled, in_numpy):
        model.fit(X, y, sample_weight=weight)
    for a, b in zip(compiled.estimators_, in_numpy.estimators_, strict=True):
        assert_array_equal(a.tree_.feature, b.tree_.feature)
        assert_array_equal(a.tree_.threshold, b.tree_.threshold)


@both_forms
def test_one_class_gives_one_leaf(criterion):
    assert tree(criterion).fit([[0], [1], [2]], [1, 1, 1]).get_n_leaves() == 1


def test_a_regressor_refuses_it():
    with pytest.raises(ValueError, match="classification"):
        fk.DecisionTreeRegressor(criterion="hellinger").fit([[0], [1]], [0, 1])
