"""Cost-complexity pruning's path, and its choice by cross-validation."""

import numpy as np
import pytest
import sklearn.tree
from custom import Uplift
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, TimeSeriesSplit
from support import TREES, assert_same_trees, data_for, each, small

import forestkit as fk


@each(TREES)
@pytest.mark.parametrize("seed", range(3))
def test_the_path_is_scikit_learns(kind, seed):
    X, y = data_for(kind, n_features=2, seed=seed)
    X, weight = X[:, :1].astype(np.float32), np.random.default_rng(seed).uniform(1, 2, len(y))
    ours, theirs = (
        tree(min_samples_leaf=2, ccp_alpha=1).cost_complexity_pruning_path(X, y, weight)
        for tree in (kind, getattr(sklearn.tree, kind.__name__))
    )
    # Rounding lets scikit-learn split the odd pure node.
    real = ~((theirs.ccp_alphas > 0) & (theirs.ccp_alphas < 1e-15))
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas[real], atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities[real], atol=1e-12)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_each_alpha_of_the_path_gives_its_impurity(criterion):
    X, y = data_for(fk.DecisionTreeRegressor, 60, missing=0.1)
    model = small(fk.DecisionTreeRegressor, criterion=criterion)
    path = model.cost_complexity_pruning_path(X, y)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        tree = model.set_params(ccp_alpha=alpha).fit(X, y).tree_
        leaves = tree.feature < 0
        assert tree.impurity[leaves] @ tree.n_node_samples[leaves] / 60 == pytest.approx(impurity)
    assert tree.node_count == 1


@pytest.mark.parametrize(
    "model",
    [
        small(fk.DecisionTreeClassifier),
        small(fk.DecisionTreeClassifier, splitter="random", categorical_features=[2]),
        small(fk.DecisionTreeRegressor, splitter="random"),
        small(fk.DecisionTreeRegressor, criterion="absolute_error"),
        small(fk.DecisionTreeRegressor, monotonic_cst=[1, 1, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(2)], ids=["folds", "time"])
def test_held_out_errors_are_those_of_refitting_at_each_alpha(model, cv):
    X, y = data_for(type(model), 90, missing=0.1)
    X[:, 2], weight = np.arange(90) % 5, np.random.default_rng(0).uniform(1, 2, 90)
    searched = clone(model).set_params(ccp_alpha="cv", ccp_cv=cv).fit(X, y, weight)
    alphas, errors = searched.ccp_results_.values()

    def refitted_error(alpha):
        tested, wrong = [], []
        for train, test in cv.split(X):
            tree = clone(model).set_params(ccp_alpha=alpha).fit(X[train], y[train], weight[train])
            gaps = np.abs(tree.predict(X[test]) - y[test])
            power = 1 if model.criterion == "absolute_error" else 2
            tested, wrong = (
                [*tested, *test],
                [*wrong, *(gaps > 0 if is_classifier(tree) else gaps**power)],
            )
        return np.average(wrong, weights=weight[tested])

    for i in np.linspace(1, len(alphas) - 2, 4).astype(int):
        assert errors[i] == pytest.approx(refitted_error((alphas[i] + alphas[i + 1]) / 2))
    assert refitted_error(searched.ccp_alpha_) == pytest.approx(errors.min())
    assert_same_trees(
        searched, clone(model).set_params(ccp_alpha=searched.ccp_alpha_).fit(X, y, weight)
    )


def test_pruning_by_cv_finds_the_true_tree_in_sorted_rows():
    rng = np.random.default_rng(0)
    X = np.sort(rng.random((1000, 1)), axis=0)
    y = 2 * (X[:, 0] > 0.3) + 2 * (X[:, 0] > 0.9) + rng.normal(size=1000)
    assert small(fk.DecisionTreeRegressor, ccp_alpha="cv").fit(X, y).get_n_leaves() == 3
    assert small(fk.DecisionTreeRegressor, ccp_alpha="cv").fit(X, 0 * y).get_n_leaves() == 1


def test_cv_refuses_a_criterion_that_does_not_predict_y():
    X, y = data_for(fk.DecisionTreeRegressor)
    with pytest.raises(ValueError, match=r"Uplift\(\) does not predict"):
        fk.DecisionTreeRegressor(criterion=Uplift(), ccp_alpha="cv").fit(X, y, treated=y > 0)
