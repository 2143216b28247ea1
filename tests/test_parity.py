"""Trees and forests have the members that scikit-learn's have, with their meaning."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import FORESTS, TREES, data_for, each, small

import forestkit as fk


def counterpart(kind):
    return getattr(sklearn.tree if kind in TREES else sklearn.ensemble, kind.__name__)


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@each(TREES + FORESTS)
def test_no_public_member_is_missing(kind):
    X, y = data_for(kind, 30)
    options = {} if kind in TREES else {"n_estimators": 20, "bootstrap": True, "oob_score": True}
    ours, theirs = (k(random_state=0, **options).fit(X, y) for k in (kind, counterpart(kind)))
    # Even their regressors have a class_weight, which is None.
    assert public(theirs) - public(ours) <= {"class_weight"}
    if kind in TREES:
        lacking = {"compute_partial_dependence", "split_kind"}
        assert public(theirs.tree_) - public(ours.tree_) <= lacking


@each(TREES)
def test_paths_and_the_trees_own_methods_are_scikit_learns(kind):
    X, y = data_for(kind)
    X = X.astype(np.float32)
    ours, theirs = (
        k(min_samples_split=40, max_depth=3).fit(X, y, None, True)
        for k in (kind, counterpart(kind))
    )
    assert type(ours.decision_path(X)) is type(theirs.decision_path(X))
    for a, b in ((ours, theirs), (ours.tree_, theirs.tree_)):
        assert_array_equal(a.decision_path(X).toarray(), b.decision_path(X).toarray(), strict=True)
        assert_array_equal(a.apply(X), b.apply(X))
        assert_allclose(a.predict(X), b.predict(X))
    assert_array_equal(ours.tree_.apply(sparse.csc_array(X)), ours.apply(X))
    assert_array_equal(ours.predict(X, check_input=False), ours.predict(X))
    assert_array_equal(ours.tree_.compute_node_depths(), theirs.tree_.compute_node_depths())
    for normalize in (False, True):
        assert_allclose(*(m.tree_.compute_feature_importances(normalize) for m in (ours, theirs)))


def test_a_forest_is_a_sequence_of_trees_with_their_paths_side_by_side():
    X, y = data_for(fk.RandomForestClassifier, missing=0.1)
    forest = small(fk.RandomForestClassifier).fit(X, y)
    paths, starts = forest.decision_path(X)
    assert list(forest) == [forest[i] for i in range(len(forest))] == forest.estimators_
    for tree, part in zip(forest, np.split(paths.toarray(), starts[1:-1], axis=1), strict=True):
        assert_array_equal(part, tree.decision_path(X).toarray())
        assert part[np.arange(len(X)), tree.apply(X)].all()


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_inner_nodes_keep_monotone_constraints_too(criterion):
    X, y = np.random.default_rng(0).random((2, 300, 2))
    model = small(fk.DecisionTreeRegressor, criterion=criterion, monotonic_cst=[1, 0])
    tree = model.fit(X, y[:, 0]).tree_
    value, bounds = tree.value.ravel(), {0: (-np.inf, np.inf)}
    for node, (left, right) in enumerate(zip(tree.children_left, tree.children_right, strict=True)):
        low, high = bounds[left] = bounds[right] = bounds[node]
        assert low - 1e-12 <= value[node] <= high + 1e-12
        if tree.feature[node] == 0:
            middle = (value[left] + value[right]) / 2
            bounds[left], bounds[right] = (low, middle), (middle, high)
