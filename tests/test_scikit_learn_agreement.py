"""The same trees as scikit-learn's, where no tie decides.

Uneven weights keep gains apart. Two features can still part a small node alike, and best-first
trees are numbered differently, so nodes are matched by the rows that they hold.
"""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose
from support import TREES, data_for, each, output

import forestkit as fk
from forestkit.testing._oracle import nodes_of

CLASSIFIER, REGRESSOR = TREES


def fit_both(kind, n_classes=3, missing=0.0, n_outputs=1, **parameters):
    X, y = data_for(kind, 300, 4, n_classes, missing)
    # scikit-learn reads float32, and takes values within 1e-7 of each other as equal.
    X, y = X.round(4).astype(np.float32), y - y.min()
    if n_outputs > 1:
        y = np.column_stack([y, np.roll(y, 1)])
    # Sums of these are exact. With others, rounding leads scikit-learn to split pure nodes.
    weight = np.random.default_rng(1).integers(2**15, 2**17, len(X)) / 2**16
    counterpart = getattr(sklearn.tree, kind.__name__)
    return X, *(k(random_state=0, **parameters).fit(X, y, weight) for k in (kind, counterpart))


def assert_same_nodes(X, ours, theirs):
    a, b = ours.tree_, theirs.tree_
    mine, other = ({tuple(rows): node for node, _, rows in nodes_of(tree, X)} for tree in (a, b))
    assert a.node_count > 3
    assert mine.keys() == other.keys()
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    i, j = np.array([[mine[rows], other[rows]] for rows in mine]).T
    for name in ("value", "impurity", "n_node_samples", "weighted_n_node_samples"):
        # scikit-learn's variance subtracts uncentred squares.
        assert_allclose(getattr(a, name)[i], getattr(b, name)[j], atol=1e-9, err_msg=name)
    alike = a.feature[i] == b.feature[j]
    # Its midpoints may be taken in float32.
    assert_allclose(a.threshold[i][alike], b.threshold[j][alike], rtol=1e-6, atol=1e-7)
    return alike.all()


@each(TREES)
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max_depth": 4},
        {"min_samples_split": 25},
        {"min_samples_split": 0.11},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.042},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 12},
        {"max_leaf_nodes": 12, "max_depth": 4},
        {"min_impurity_decrease": 0.005},
        {"ccp_alpha": 0.005},
        {"ccp_alpha": 0.02, "max_leaf_nodes": 20},
    ],
    ids=str,
)
def test_growth_limits(kind, limits):
    assert_same_nodes(*fit_both(kind, **limits))


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        (CLASSIFIER, "gini"),
        (CLASSIFIER, "entropy"),
        (CLASSIFIER, "log_loss"),
        (REGRESSOR, "squared_error"),
        (REGRESSOR, "absolute_error"),
        (REGRESSOR, "poisson"),
    ],
)
@pytest.mark.parametrize("case", [{}, {"missing": 0.15}, {"n_outputs": 2}], ids=str)
def test_criteria(kind, criterion, case):
    X, ours, theirs = fit_both(kind, criterion=criterion, max_depth=3, min_samples_leaf=10, **case)
    assert assert_same_nodes(X, ours, theirs)
    # Sums of the same gains.
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}], ids=str)
def test_class_weight(class_weight):
    assert_same_nodes(*fit_both(CLASSIFIER, n_classes=7, class_weight=class_weight, max_depth=4))


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        (CLASSIFIER, "gini"),
        (CLASSIFIER, "entropy"),
        (REGRESSOR, "squared_error"),
        (REGRESSOR, "poisson"),
    ],
)
@pytest.mark.parametrize("constraints", [[1, 0, 0, 0], [1, -1, 1, 0]], ids=str)
def test_monotonic_cst(kind, criterion, constraints):
    X, ours, theirs = fit_both(
        kind, 2, criterion=criterion, monotonic_cst=constraints, min_samples_leaf=8, max_depth=4
    )
    # The same means, summed in another order.
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-9)


def test_boosting_agrees_where_each_value_has_a_bin():
    X, y = data_for(fk.GradientBoostingRegressor, 200, 3)
    X = X.round(1)
    shared = {"max_leaf_nodes": 5, "l2_regularization": 2.0, "min_samples_leaf": 10}
    shared |= {"learning_rate": 0.1, "early_stopping": False}
    ours = fk.GradientBoostingRegressor(n_estimators=10, random_state=0, **shared).fit(X, y)
    theirs = sklearn.ensemble.HistGradientBoostingRegressor(max_iter=10, **shared).fit(X, y)
    # Its gradients are float32.
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
