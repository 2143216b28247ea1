"""SHAP values equal Shapley's formula, and add up."""

import gc
import itertools
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from explained import case, every_case, summed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import forestkit as fk
from forestkit.inspection import shap_values
from forestkit.inspection._subject import Subject


def expected_value(tree, x, is_known, node=0):
    left, right, feature = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return tree.value[node].ravel()
    if not is_known(feature):
        weights = tree.weighted_n_node_samples[[left, right]]
        values = [expected_value(tree, x, is_known, child) for child in (left, right)]
        return weights @ values / weights.sum()
    if tree.left_categories[node] is not None:
        goes_left = x[feature] in tree.left_categories[node]
    elif np.isnan(x[feature]):
        goes_left = tree.missing_go_to_left[node]
    else:
        goes_left = x[feature] <= tree.threshold[node]
    return expected_value(tree, x, is_known, left if goes_left else right)


def shapley(model, x):
    """Over every coalition. A pair of columns is a player too, and each gets half of its value."""
    ensemble, origins = model._ensemble, [*map(tuple, model._schema.origins)]
    players, n_outputs = sorted(set(origins)), len(ensemble.baseline)

    def worth(coalition):
        values = [expected_value(t, x, lambda f: origins[f] in coalition) for t in ensemble.trees]
        return np.reshape(values, (-1, n_outputs)).sum(axis=0) / ensemble.divisor

    n, result = len(players), np.zeros((model.n_features_in_, n_outputs))
    coalitions = [frozenset(c) for k in range(n + 1) for c in itertools.combinations(players, k)]
    worths = {coalition: worth(coalition) for coalition in coalitions}
    for coalition, player in itertools.product(coalitions, players):
        if player not in coalition:
            gain = worths[coalition | {player}] - worths[coalition]
            np.add.at(result, list(player), gain / (2 * n * math.comb(n - 1, len(coalition))))
    return result


@every_case
def test_values_are_shapleys_and_add_up(name):
    model, X, _ = case(name)
    explanation = shap_values(model, X)
    values = explanation.values.reshape(*X.shape, -1)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total.reshape(X.shape[0], -1), summed(model, X), atol=1e-11)
    subject = Subject(model, X, 1)
    features = np.zeros((X.shape[0], model._schema.n_features))
    features[:, subject.trees.used] = subject.read(slice(None))
    for row in (1, np.isnan(features).any(axis=1).argmax()):
        expected = shapley(model, features[row])
        expected[0] += X.iloc[row, 0] if name == "offset" else 0
        assert_allclose(values[row], expected, atol=1e-11)


@pytest.mark.parametrize("name", ["forest", "pairs", "sparse"])
def test_values_do_not_depend_on_the_other_rows_or_on_threads(name):
    model, X, _ = case(name)
    whole = shap_values(model, X, n_jobs=1).values
    assert_array_equal(shap_values(model, X, n_jobs=3).values, whole)
    with ThreadPoolExecutor(4) as pool:
        sizes = [1, 2, 9, 17, 65]
        for n, part in zip(
            sizes, pool.map(lambda n: shap_values(model, X[:n]), sizes), strict=True
        ):
            assert_array_equal(part.values, whole[:n])
            assert part.data.shape == (n, X.shape[1])


@pytest.mark.parametrize("n_rows", [151, 500])
def test_a_deep_tree_of_distinct_features_adds_up(n_rows):
    X, y = np.eye(n_rows), np.arange(n_rows)
    tree = fk.DecisionTreeRegressor().fit(X, y)
    assert tree.get_depth() == n_rows - 1
    rows = np.vstack([X[:: n_rows // 8], np.zeros(n_rows), np.ones(n_rows)])
    explanation = shap_values(tree, rows)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, tree.predict(rows), atol=1e-9, rtol=0)


def test_a_long_chain_on_one_feature_gives_it_everything():
    X, y = np.arange(3000.0)[:, np.newaxis], np.arange(3000) % 2
    explanation = shap_values(fk.DecisionTreeRegressor().fit(X, y), X[::71])
    assert_allclose(explanation.values[:, 0], y[::71] - 0.5)


def test_shapes_and_names_are_those_of_the_shap_package():
    model, X, y = case("tree")
    one, three = shap_values(model, X), shap_values(case("forest")[0], X)
    assert (one.values.shape, one.base_values.shape) == ((400, 4), (400,))
    assert (three.values.shape, three.base_values.shape) == ((400, 4, 3), (400, 3))
    assert one.feature_names == list(X)
    assert_allclose(one.base_values, np.average(y, weights=np.arange(400) % 3 + 0.5))


def test_what_cannot_be_explained_is_refused_by_name():
    model, X, _ = case("tree")
    with pytest.raises(NotFittedError):
        shap_values(fk.RandomForestRegressor(), X)
    with pytest.raises(TypeError, match="got StackingRegressor"):
        shap_values(fk.StackingRegressor([]), X)
    with pytest.raises(ValueError, match="town"):
        shap_values(model, X.drop(columns="town"))
    with pytest.raises(ValueError, match="n_jobs"):
        shap_values(model, X, n_jobs=0)


def test_prepared_trees_follow_a_refit_or_an_edit_and_go_with_the_model():
    X = np.random.default_rng(0).normal(size=(50, 3))
    forest = fk.RandomForestRegressor(3, random_state=0)
    for column in range(2):
        forest.fit(X, X[:, column])
        for _ in range(2):
            found = shap_values(forest, X)
            assert_allclose(found.base_values + found.values.sum(axis=1), forest.predict(X))
            forest.estimators_.pop()
    tree = weakref.ref(forest[0].tree_)
    del forest
    gc.collect()
    assert tree() is None
