"""The criterion contract: kernels, their NumPy forms, and plugins' mistakes."""

import numpy as np
import pytest
from custom import Spread, Tsallis
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import assert_same_splits, assert_same_trees, data_for, small, trees_of

import forestkit as fk
from forestkit import criteria
from forestkit.testing._criterion import without_kernel

BUILT_INS = [
    criteria.Gini(),
    criteria.Entropy(),
    criteria.SquaredError(),
    criteria.Poisson(),
    criteria.Newton(),
    criteria.Newton(3.0),
    criteria.AbsoluteError(),
]


def tree_for(criterion):
    classifies = isinstance(criterion, criteria.ClassificationCriterion)
    return fk.DecisionTreeClassifier if classifies else fk.DecisionTreeRegressor


# Absolute error is ordered, and in NumPy those take no constraints.
@pytest.mark.parametrize(
    ("criterion", "constraints"),
    [(c, None) for c in BUILT_INS] + [(c, [1, 0, -1]) for c in BUILT_INS[:-1]],
    ids=str,
)
def test_kernels_agree_with_their_numpy_form(criterion, constraints):
    kind = tree_for(criterion)
    X, y = data_for(kind, 60, 3, n_classes=2 if constraints else 4, missing=0.1)
    y, weight = y - y.min(), np.random.default_rng(0).uniform(0.5, 2, len(y))
    compiled, in_numpy = (
        small(kind, criterion=form, max_depth=3, min_samples_leaf=3, monotonic_cst=constraints).fit(
            X, y, weight
        )
        for form in (criterion, without_kernel(criterion))
    )
    assert compiled.tree_.node_count > 1
    assert_same_splits(compiled, in_numpy)
    for name in ("gain", "impurity", "value"):
        # The two forms arrange the same sums differently.
        assert_allclose(getattr(compiled.tree_, name), getattr(in_numpy.tree_, name), atol=1e-9)


def test_tsallis_of_order_two_is_gini():
    X, y = data_for(fk.RandomForestClassifier, missing=0.05)
    ours, theirs = (
        small(fk.RandomForestClassifier, criterion=criterion).fit(X, y)
        for criterion in (Tsallis(q=2), "gini")
    )
    assert_same_splits(ours, theirs)
    assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))


def test_a_subclass_with_other_mathematics_does_not_inherit_the_kernel():
    class Cubic(criteria.Gini):
        def impurity(self, means):
            return (1 - (means**3).sum(axis=0)) / 2

    X, y = data_for(fk.DecisionTreeClassifier, n_classes=5)
    subclass, plain = (
        small(fk.DecisionTreeClassifier, criterion=criterion).fit(X, y)
        for criterion in (Cubic(), Tsallis(q=3))
    )
    assert_same_trees(subclass, plain)


def test_a_subclass_does_not_inherit_symmetry():
    class LastClassOnly(criteria.Gini):
        def impurity(self, means):
            return means[4] * (1 - means[4])

    X, y = data_for(fk.DecisionTreeClassifier, n_classes=5)
    subclass = small(fk.DecisionTreeClassifier, criterion=LastClassOnly(), max_depth=1).fit(X, y)
    binary = small(fk.DecisionTreeClassifier, max_depth=1).fit(X, y == 4)
    assert_same_splits(subclass, binary)


def test_a_subclass_with_other_statistics_does_not_inherit_the_kernel():
    class OfSquares(criteria.SquaredError):
        def statistics(self, y):
            return np.stack([y**2, y**4, y])

        def impurity(self, means):
            return 3 * (means[1] - means[0] ** 2)

    X, y = data_for(fk.DecisionTreeRegressor)
    subclass = small(fk.DecisionTreeRegressor, criterion=OfSquares(), max_depth=2).fit(X, y)
    plain = small(fk.DecisionTreeRegressor, max_depth=2).fit(X, y**2)
    # The same gains, from uncentred sums.
    assert_allclose(subclass.tree_.gain, 3 * plain.tree_.gain, rtol=1e-9)


def test_a_gain_of_minus_infinity_vetoes():
    class EvenSplits(criteria.Criterion):
        def gain(self, left, right):
            return np.where(left.weight == right.weight, 1.0, -np.inf)

    x = np.arange(24.0)
    tree = fk.DecisionTreeRegressor(criterion=EvenSplits()).fit(x[:, np.newaxis], x).tree_
    assert set(tree.n_node_samples) == {24, 12, 6, 3}


def test_leaves_may_predict_a_vector():
    class Moments(criteria.SquaredError):
        def value(self, nodes):
            return np.stack([nodes.means[-1], self.impurity(nodes.means)])

    X, y = [[0], [0], [1], [1]], [1, 3, 10, 20]
    model = fk.DecisionTreeRegressor(criterion=Moments()).fit(X, y)
    assert_array_equal(model.predict([[0], [1]]), [[2, 1], [15, 25]])


def test_a_criterion_may_overwrite_its_arguments():
    class Scribbler(Tsallis):
        def gain(self, left, right):
            gain = super().gain(left, right)
            for array in (*left, *right):
                array[...] = np.nan
            return gain

    X, y = data_for(fk.DecisionTreeClassifier)
    models = (small(fk.DecisionTreeClassifier, criterion=c) for c in (Scribbler(), Tsallis()))
    assert_same_splits(*(model.fit(X, y) for model in models))


def test_numpy_criteria_score_many_nodes_in_one_call():
    calls = []

    class Counting(Tsallis):
        def gain(self, left, right):
            calls.append(len(left.weight))
            return super().gain(left, right)

    rng = np.random.default_rng(0)
    model = small(fk.DecisionTreeClassifier, criterion=Counting())
    model.fit(rng.normal(size=(3000, 2)), rng.integers(3, size=3000))
    assert len(calls) < model.get_n_leaves() / 5


def test_criteria_have_parameters_like_estimators():
    criterion = clone(Tsallis(q=2)).set_params(q=3)
    assert (repr(criterion), criterion.get_params()) == ("Tsallis(q=3)", {"q": 3})


def test_a_stateful_criterion_is_left_unchanged():
    class Counting(Tsallis):
        def impurity(self, shares):
            self.n_calls = getattr(self, "n_calls", 0) + 1
            return super().impurity(shares)

    X, y = data_for(fk.RandomForestClassifier, 60)
    criterion = Counting()
    forest = small(fk.RandomForestClassifier, criterion=criterion, n_estimators=64, n_jobs=8)
    assert_same_trees(forest.fit(X, y), clone(forest).set_params(n_jobs=1).fit(X, y))
    assert vars(criterion) == {"q": 1.5}


def broken(base, **methods):
    return type("Broken", (base,), methods)()


def fail(*_):
    raise ZeroDivisionError("the plugin's own words")


def constant_gain(gain):
    return lambda self, left, right: np.full(len(left.weight), gain)


SQUARED, PLUGIN = criteria.SquaredError, fk.PluginError
MISTAKES = {
    "nothing": (broken(criteria.Criterion), NotImplementedError, "Broken must define impurity"),
    "no_cut_gains": (broken(criteria.OrderedCriterion), NotImplementedError, "Broken.*cut_gains"),
    "gain_raises": (broken(SQUARED, gain=fail), ZeroDivisionError, "own words"),
    "gain_scalar": (broken(SQUARED, gain=lambda *_: 1.0), PLUGIN, r"Broken.*gain\(\).*shape"),
    "gain_none": (broken(SQUARED, gain=lambda *_: None), PLUGIN, r"Broken.*gain\(\)"),
    "gain_nan": (broken(SQUARED, gain=constant_gain(np.nan)), PLUGIN, "Broken.*NaN"),
    "gain_infinite": (broken(SQUARED, gain=constant_gain(np.inf)), PLUGIN, r"Broken.*\+inf"),
    "impurity_axis": (
        broken(SQUARED, impurity=lambda self, means: means.sum(axis=1)),
        PLUGIN,
        r"Broken.*impurity\(\).*shape",
    ),
    "statistics_transposed": (
        broken(SQUARED, statistics=lambda self, y: np.column_stack([y, y])),
        PLUGIN,
        r"Broken.*statistics\(\).*shape",
    ),
    "statistics_nan": (
        broken(SQUARED, statistics=lambda self, y: y * np.nan),
        PLUGIN,
        r"Broken.*statistics\(\).*NaN",
    ),
    "cut_gains_raises": (broken(Spread, cut_gains=fail), ZeroDivisionError, "own words"),
    "cut_gains_length": (
        broken(Spread, cut_gains=lambda self, statistics, weight: weight),
        PLUGIN,
        r"Broken.*cut_gains\(\).*shape",
    ),
    "capsule": (
        broken(SQUARED, kernel=lambda self: criteria.Kernel(object())),
        PLUGIN,
        "Broken.*capsule",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("kind", [fk.RandomForestRegressor, fk.GradientBoostingRegressor])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_mistakes_get_clear_errors(mistake, kind, n_jobs):
    criterion, error, message = MISTAKES[mistake]
    with pytest.raises(error, match=message):
        small(kind, criterion=criterion, n_jobs=n_jobs).fit(*data_for(kind, 3000))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda self, nodes: nodes.sums.T, r"Broken.*value\(\).*shape"),
        (lambda self, nodes: nodes.weight * np.nan, "Broken.*NaN"),
    ],
)
def test_bad_values_get_clear_errors(value, message):
    kind = fk.RandomForestRegressor
    with pytest.raises(PLUGIN, match=message):
        small(kind, criterion=broken(SQUARED, value=value), n_jobs=3).fit(*data_for(kind))


def test_an_error_inside_a_shared_histogram_search_arrives():
    kind = fk.GradientBoostingRegressor
    model = small(kind, criterion=broken(criteria.Criterion, gain=fail), n_jobs=3)
    with pytest.raises(ZeroDivisionError, match="own words"):
        model.fit(*data_for(kind, 20_000))


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        (fk.DecisionTreeRegressor, "gini"),
        (fk.RandomForestClassifier, "squared_error"),
        (fk.GradientBoostingClassifier, "gini"),
        (fk.GradientBoostingRegressor, "poisson"),
        (fk.DecisionTreeRegressor, "poisson"),
    ],
)
def test_senseless_pairings_are_refused_by_name(kind, criterion):
    with pytest.raises(ValueError, match=criterion):
        small(kind, criterion=criterion).fit(*data_for(kind))


def test_a_numpy_ordered_criterion_refuses_constraints():
    with pytest.raises(ValueError, match=r"monotonic_cst.*Spread"):
        fk.DecisionTreeRegressor(criterion=Spread(), monotonic_cst=[1]).fit([[0], [1]], [0, 1])


def test_newton_takes_the_boosters_penalty_unless_it_has_its_own():
    kind = fk.GradientBoostingRegressor
    X, y = data_for(kind)
    shared = criteria.Newton()
    inherited = small(kind, criterion=shared, l2_regularization=30.0).fit(X, y)
    assert_same_trees(inherited, small(kind, criterion=criteria.Newton(30.0)).fit(X, y))
    assert shared.l2_regularization is None
    assert trees_of(inherited)[0].gain[0] < trees_of(small(kind).fit(X, y))[0].gain[0]


def test_a_criterion_that_predicts_nothing_is_an_error():
    class Mute(criteria.SquaredError):
        predicted = slice(9, 10)

    with pytest.raises(fk.PluginError, match=r"Mute.*no value"):
        fk.DecisionTreeRegressor(criterion=Mute()).fit([[0.0], [1.0]], [0.0, 1.0])
