"""Every node of whole trees, against a brute-force search."""

import numpy as np
import oracle
import pytest
from custom import Hellinger, MeanGap, Spread, Tsallis
from numpy.testing import assert_allclose, assert_array_equal
from support import built_in_names

import forestkit as fk
from forestkit.criteria import ClassificationCriterion, Newton
from forestkit.testing._oracle import check_node, nodes_of

CRITERIA = {name: fk.criteria.get(name) for name in built_in_names("criteria")} | {
    "newton_l2": Newton(2.5),
    "numpy_tsallis": Tsallis(),
    "numpy_class_gain": Hellinger(),
    "numpy_gain": MeanGap(),
    "numpy_ordered": Spread(),
}
every_criterion = pytest.mark.parametrize("criterion", CRITERIA.values(), ids=CRITERIA)


def target_for(criterion, rng, shape, n_classes=3):
    if isinstance(criterion, ClassificationCriterion):
        return rng.permutation(np.arange(np.prod(shape)).reshape(shape, order="F") % n_classes)
    # Rounded for ties, and with zeros but nothing negative for Poisson.
    return np.maximum(rng.normal(1, 1.5, shape), 0).round(1)


def check_tree(criterion, X, y, weight=None, **parameters):
    """Fit a tree, and hold each of its nodes to the oracle."""
    classifies = isinstance(criterion, ClassificationCriterion)
    kind = fk.DecisionTreeClassifier if classifies else fk.DecisionTreeRegressor
    model = kind(criterion=criterion, random_state=0, **parameters).fit(X, y, weight)
    tree, weight = model.tree_, np.ones(len(X)) if weight is None else weight
    outputs = [(column, criterion.statistics(column)) for column in y.reshape(len(y), -1).T]
    for node, depth, rows in nodes_of(tree, X, np.flatnonzero(weight)):
        w = weight[rows]
        parts = [
            oracle.DefinedNode(criterion, c[rows], numbers[:, rows], w) for c, numbers in outputs
        ]
        # Gains within 2**-30 tie, and Hellinger takes the square root of a rounding error.
        slack = w.sum() * (1e-6 if isinstance(criterion, Hellinger) else 1e-8)
        # Sums differ in their order only. Targets are near 1, so this bounds their rounding.
        check_node(model, node, depth, X[rows], parts, slack, value_slack=1e-9)
    return tree


def awkward_features(rng, n_rows):
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(4, size=n_rows),
            rng.choice([-np.inf, -1.0, -0.0, 0.0, 1.0, np.inf, np.nan], n_rows),
            np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
            np.where(rng.random(n_rows) < 0.5, np.nan, 7.0),
            np.full(n_rows, 3.0),
            np.full(n_rows, np.nan),
        ]
    )
    return X[:, rng.permutation(X.shape[1])]


def uneven_weights(rng, n_rows):
    return rng.lognormal(size=n_rows) * (rng.random(n_rows) > 0.2)


LIMITS = {
    "none": {},
    "min_samples_leaf": {"min_samples_leaf": 4},
    "min_samples_split": {"min_samples_split": 9},
    "min_weight_fraction_leaf": {"min_weight_fraction_leaf": 0.073},
    "max_depth": {"max_depth": 3},
    "best_first": {"max_leaf_nodes": 49, "min_samples_leaf": 2},
}


@every_criterion
@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_awkward_features(criterion, limit, weighted):
    rng = np.random.default_rng([len(limit), weighted])
    X, y = awkward_features(rng, 50), target_for(criterion, rng, 50)
    tree = check_tree(
        criterion, X, y, uneven_weights(rng, 50) if weighted else None, **LIMITS[limit]
    )
    assert tree.node_count > 1


@every_criterion
@pytest.mark.parametrize("n_outputs", [2, 3])
def test_several_outputs(criterion, n_outputs):
    rng = np.random.default_rng(n_outputs)
    y = np.column_stack([target_for(criterion, rng, 40, 2 + k) for k in range(n_outputs)])
    check_tree(criterion, awkward_features(rng, 40), y, uneven_weights(rng, 40))


@pytest.mark.parametrize("name", ["gini", "entropy", "numpy_tsallis", "numpy_class_gain"])
@pytest.mark.parametrize("n_classes", [1, 2, 7, 30])
def test_class_counts(name, n_classes):
    rng = np.random.default_rng(n_classes)
    y = target_for(CRITERIA[name], rng, 70, n_classes)
    check_tree(CRITERIA[name], awkward_features(rng, 70), y, uneven_weights(rng, 70))


@every_criterion
def test_random_thresholds_report_their_true_gain(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 12))
    X[rng.random(X.shape) < 0.2] = np.nan
    y = target_for(criterion, rng, 60)
    tree = check_tree(criterion, X, y, uneven_weights(rng, 60), splitter="random", max_depth=3)
    assert tree.node_count > 1


# One criterion for each shape of bucket: one statistic, two, many, ordered, and NumPy's.
BUCKETS = [
    ("squared_error", 0),
    ("gini", 2),
    ("entropy", 5),
    ("absolute_error", 0),
    ("numpy_tsallis", 3),
]
every_bucket = pytest.mark.parametrize(("name", "n_classes"), BUCKETS)


@every_bucket
@pytest.mark.parametrize("n_rows", [2, 3, 8, 9, 17, 33, 95, 96, 97, 129, 225, 256, 257, 258, 520])
def test_node_sizes_and_code_ranges(name, n_classes, n_rows):
    """Rows without weight take codes too, which spreads the others' over any range we like."""
    rng = np.random.default_rng(n_rows)
    for n_codes in (n_rows, 2 * n_rows + 2, 2 * n_rows + 3, 9 * n_rows):
        X = np.arange(n_codes, dtype=float)[:, np.newaxis]
        weight = np.zeros(n_codes)
        weight[[0, -1]] = 1
        weight[1 + rng.choice(n_codes - 2, n_rows - 2, replace=False)] = 1
        order = rng.permutation(n_codes)
        y = target_for(CRITERIA[name], rng, n_codes, n_classes) + (not n_classes)
        if n_classes and n_codes < 2 * n_classes:
            y = np.arange(n_codes) % 2
        check_tree(CRITERIA[name], X[order], y, weight[order], max_depth=1)


@every_bucket
@pytest.mark.parametrize("n_codes", [254, 255, 256, 257, 65_535, 65_536])
def test_code_widths(name, n_classes, n_codes):
    """NaN takes the code after the last, which must fit too."""
    rng = np.random.default_rng(n_codes)
    X = np.r_[rng.permutation(n_codes), [np.nan] * 20][:, np.newaxis]
    weight = ((X[:, 0] < 10) | ~(X[:, 0] < n_codes - 10)).astype(float)
    weight[rng.choice(n_codes, 100)] = 2
    check_tree(CRITERIA[name], X, target_for(CRITERIA[name], rng, len(X), n_classes), weight,
               max_depth=3)  # fmt: skip


@every_bucket
@pytest.mark.parametrize("cut", [3, 224, 225, 255, 256, 257, 512, 596])
def test_the_best_cut_is_found_in_any_window(name, n_classes, cut):
    """With missing rows that belong on the left, behind a feature that half fills a window."""
    rng = np.random.default_rng(cut)
    X = np.column_stack([rng.integers(100, size=630), np.r_[np.arange(600), [np.nan] * 30]])
    y = (X[:, 1] > cut).astype(int)
    kind = fk.DecisionTreeClassifier if n_classes else fk.DecisionTreeRegressor
    tree = kind(criterion=CRITERIA[name], random_state=0).fit(X, y).tree_
    assert tree.node_count == 3
    assert (tree.feature[0], tree.threshold[0], tree.missing_go_to_left[0]) == (1, cut + 0.5, 1)


def test_large_nodes():
    """Too many codes for the counting table, and several radix passes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 3))
    X[:, 1], X[::7, 2] = X[:, 1].round(3), np.nan
    y, w = np.sin(np.nan_to_num(X)).sum(axis=1) + rng.normal(size=len(X)), rng.random(len(X))
    tree = fk.DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y, w).tree_
    assert tree.n_leaves == 8
    for node, depth, rows in nodes_of(tree, X):
        assert tree.n_node_samples[node] == len(rows)
        if depth < 3:
            best = oracle.best_newton_gain(X[rows], (y * w)[rows], w[rows])
            # The oracle subtracts large squares.
            assert_allclose(tree.gain[node], best, rtol=1e-8)


@pytest.mark.parametrize("name", [name for name in CRITERIA if name != "numpy_ordered"])
def test_a_constraint_that_binds_nothing_changes_nothing(name):
    criterion = CRITERIA[name]
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(60, 2)), np.zeros(60)])
    y = target_for(criterion, rng, 60, 2)
    check_tree(criterion, X, y, monotonic_cst=[0, 0, 1], max_depth=3)


def test_ties_between_features_follow_the_seed():
    X, y = np.tile(np.arange(8.0), (3, 1)).T, np.arange(8) // 4

    def roots():
        models = (fk.DecisionTreeClassifier(random_state=seed) for seed in range(30))
        return [model.fit(X, y).tree_.feature[0] for model in models]

    assert set(roots()) == {0, 1, 2}
    assert_array_equal(roots(), roots())


def test_the_search_goes_on_past_constant_features():
    X = np.zeros((20, 30))
    X[:, 17] = y = np.arange(20.0)
    model = fk.DecisionTreeRegressor(max_features=1, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_more_outputs_than_the_counting_table_holds():
    y = np.repeat([[0.0], [0.0], [1.0], [1.0]], 140_000, axis=1)
    tree = fk.DecisionTreeRegressor(max_depth=1).fit(np.arange(4.0)[:, None], y)
    assert tree.tree_.threshold[0] == 1.5


def test_impurity_far_from_the_median():
    tree = fk.DecisionTreeRegressor(max_depth=1)
    tree.fit(np.arange(9.0)[:, None], [0, 0, 1, 1] + [1e9] * 5)
    assert tree.tree_.impurity[1:].tolist() == [0.25, 0]
