"""Ordinary inputs that have broken other libraries, and bad ones, whose errors name the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import ClassifierMixin
from support import (
    BOOSTERS,
    REGRESSORS,
    WITH_ADABOOST,
    assert_same_trees,
    data_for,
    each,
    exact,
    output,
    small,
    trees_of,
)

import forestkit as fk

COLUMNS = {
    "int64_timestamps": 1_700_000_000 + np.arange(4),
    "float64_timestamps": 1_700_000_000 + np.arange(4.0),
    "adjacent": 1 + np.finfo(float).eps * np.arange(4),
    "adjacent_float32": (1 + np.finfo(np.float32).eps * np.arange(4)).astype(np.float32),
    "tiny": np.arange(1, 5) * 1e-12,
    "subnormal": np.arange(4) * 5e-324,
    "huge": np.array([-1.7e308, -1.6e308, 1.6e308, 1.7e308]),
    "infinite": np.array([-np.inf, 0, 1, np.inf]),
    "infinite_and_missing": np.array([-np.inf, 0, np.inf, np.nan]),
}


@each(WITH_ADABOOST)
@pytest.mark.parametrize("column", COLUMNS)
def test_any_distinct_values_can_be_parted(kind, column):
    X, y = COLUMNS[column][:, np.newaxis], np.arange(4)
    model = exact(kind).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-12)  # A booster adds several trees.
    assert not any(np.isnan(tree.threshold).any() for tree in trees_of(model))


def test_a_row_at_the_threshold_goes_left():
    model = fk.DecisionTreeClassifier().fit([[1.0], [np.nextafter(1.0, 2)]], [0, 1])
    at = [[model.tree_.threshold[0]]]
    assert (model.predict(at)[0], model.apply(at)[0]) == (0, model.tree_.children_left[0])


@each(REGRESSORS)
@pytest.mark.parametrize("scale", [1e-12, 1e-60, 1e60])
def test_the_scale_of_the_target_does_not_matter(kind, scale):
    X, y = np.arange(4.0)[:, np.newaxis], np.array([1, 1, 5, 5]) * scale
    assert_allclose(exact(kind).fit(X, y).predict(X), y, rtol=1e-12)  # but for rounding


@pytest.mark.parametrize(
    ("criterion", "impurity"), [("squared_error", 0.25), ("absolute_error", 0.5)]
)
def test_a_target_far_from_zero(criterion, impurity):
    X, y = np.arange(4.0)[:, np.newaxis], 1e9 + np.array([0, 0, 1, 1])
    tree = fk.DecisionTreeRegressor(criterion=criterion).fit(X, y).tree_
    assert tree.threshold[0] == 1.5
    assert_array_equal(tree.impurity, [impurity, 0, 0])


def test_two_groups_of_targets_far_apart():
    """One centre cannot suit both, and each group's variance must survive that."""
    X, y = np.arange(8.0)[:, np.newaxis], np.array([0, 0, 1, 1] * 2) + np.repeat([0, 1e9], 4)
    tree = fk.DecisionTreeRegressor().fit(X, y).tree_
    assert_array_equal(tree.threshold[[0, 1, 4]], [3.5, 1.5, 5.5])
    assert_allclose(tree.impurity[[1, 4]], 0.25, rtol=1e-6)  # 1e9 leaves 7 digits.


@each([fk.DecisionTreeClassifier, fk.RandomForestClassifier, fk.GradientBoostingClassifier])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_unseen_nan_follows_the_heavier_child(kind, sign):
    X, y = sign * np.array([[-2], [-1], [5], [6], [7]]), [0, 0, 1, 1, 1]
    size = {"n_estimators": 1} if kind in BOOSTERS else {}
    assert exact(kind, **size).fit(X, y).predict([[np.nan]]) == [1]
    assert exact(kind, **size).fit(X, y, [5, 5, 1, 1, 1]).predict([[np.nan]]) == [0]


@each(WITH_ADABOOST)
def test_a_column_of_nan_has_no_effect(kind):
    X = np.column_stack([np.full(4, np.nan), np.arange(4)])
    model = exact(kind).fit(X, [0, 0, 1, 1])
    assert_array_equal(model.feature_importances_, [0, 1])
    assert_array_equal(output(model, np.nan_to_num(X, nan=5)), output(model, X))


@each(WITH_ADABOOST)
def test_one_row(kind):
    assert_array_equal(small(kind).fit([[1.0, 2.0]], [3]).predict([[0, 0], [np.nan, 9]]), [3, 3])


@each(WITH_ADABOOST)
def test_memory_layouts(kind, tmp_path):
    X, y = data_for(kind, 300, missing=0.1)
    weight = np.random.default_rng(0).random(len(y))
    expected = small(kind).fit(X, y, weight)

    def mapped(array):
        path = tmp_path / f"{id(array)}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    def strided(array):
        return array[::-1].repeat(2, axis=-1)[::-1][..., ::2]

    for layout in (lambda a: a.astype(">f8"), strided, np.asfortranarray, mapped):
        arrays = [layout(array) for array in (X, y, weight)]
        assert_same_trees(small(kind).fit(*arrays), expected)
        for given, original in zip(arrays, (X, y, weight), strict=True):
            assert_array_equal(given, original)


@each(WITH_ADABOOST)
def test_float32_gives_the_model_of_its_values(kind):
    X, y = data_for(kind, 400, missing=0.1)
    X = X.astype(np.float32)
    assert_same_trees(small(kind).fit(X, y), small(kind).fit(X.astype(float), y))


@each(WITH_ADABOOST)
def test_column_names(kind):
    X, y = data_for(kind, n_features=4)
    frame = pd.DataFrame(X, columns=["x[0]<1", 'a, "b": c', "größe", "two\nlines"])
    model = small(kind).fit(frame, y)
    assert list(model.feature_names_in_) == list(frame)
    assert_array_equal(output(model, frame), output(small(kind).fit(X, y), X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="größe"):
        model.predict(frame.rename(columns={"größe": "size"}))
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


GOOD = {"X": [[0], [1], [2]], "y": [1, 2, 3]}


@each(WITH_ADABOOST)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, np.nan, 3]}, r"\by\b.*NaN"),
        ({"y": [1, np.inf, 3]}, r"\by\b.*infinity"),
        ({"y": [1, 2]}, "inconsistent"),
        ({"y": None}, r"\by\b"),
        ({"X": [0, 1, 2]}, "2D"),
        ({"X": [["a"], ["b"], ["c"]]}, "string"),
        ({"X": np.empty((3, 0))}, "0 feature"),
        ({"sample_weight": [1, np.nan, 1]}, "sample_weight"),
        ({"sample_weight": [1, np.inf, 1]}, "sample_weight"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight"),
        ({"sample_weight": [1, 1]}, "sample_weight"),
        ({"sample_weight": [1e200] * 3}, "sample_weight"),
        ({"sample_weight": ["a", "b", "c"]}, "sample_weight"),
    ],
    ids=lambda value: " ".join(str(value).split())[:40],
)
def test_bad_training_data(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        small(kind).fit(**GOOD | arguments)


@each(WITH_ADABOOST)
def test_bad_targets(kind):
    classifies = issubclass(kind, ClassifierMixin)
    for y in [[0.5, 1.5, 2.25]] if classifies else [["a", "b", "c"], [0, 1, 1e200]]:
        with pytest.raises(ValueError, match="continuous" if classifies else r"\by\b"):
            small(kind).fit(GOOD["X"], y)


@each(WITH_ADABOOST)
def test_bad_rows_to_predict(kind):
    model = small(kind).fit(**GOOD)
    for X, message in [((2, 3), "3 features"), (4, "2D"), ((0, 1), "0 sample"), ((1, 1, 1), "dim")]:
        for method in (model.predict, model.apply):
            with pytest.raises(ValueError, match=message):
                method(np.zeros(X))


BAD_PARAMETERS = {
    "algorithm": ["SAMME.R"],
    "bootstrap": ["yes"],
    "ccp_alpha": [-1.0, np.nan],
    "ccp_cv": [1, "five"],
    "categorical_features": ["all", [7]],
    "class_weight": ["even", 3, {1: -1.0}, {1: np.nan}, [{}, {}], {"absent": 1}],
    "criterion": ["gain", None, fk.criteria.Gini],
    "early_stopping": ["yes"],
    "grow_policy": ["lossguide"],
    "l1_regularization": [-1.0],
    "max_features_per_tree": [0, "auto"],
    "max_step": [0],
    "min_curvature_leaf": [-1],
    "min_split_gain": [-1],
    "offset_column": [7, "absent", 0.5],
    "ordered": ["yes"],
    "sampling": ["bagging"],
    "scoring": [3],
    "validation_splitter": [5, "kfold"],
    "vector_leaves": ["yes"],
    "honest": ["yes"],
    "honest_fraction": [0, 1.0],
    "interaction_cst": ["all", [[0, 1]], [0], [[-1]]],
    "keep_targets": ["yes"],
    "l2_regularization": [-1.0, np.inf],
    "learning_rate": [0, np.nan, "fast"],
    "loss": ["gain", None, len],
    "max_bins": [1, 2.5],
    "max_category_pairs": [-1],
    "max_depth": [0, -1, 2.0, True],
    "max_features": [0, 1.5, "half"],
    "max_leaf_nodes": [1, 3.0],
    "max_samples": [0, -0.5, "all"],
    "min_impurity_decrease": [-0.1],
    "min_samples_leaf": [0, 1.0, None],
    "min_samples_split": [1, 1.5],
    "min_weight_fraction_leaf": [0.6, -0.1],
    "monotonic_cst": [[2], [1, 1], "up", {"absent": 1}],
    "n_estimators": [0, 1.5, None],
    "n_iter_no_change": [0],
    "n_jobs": [0, 1.5],
    "oob_score": ["yes"],
    "random_state": [-1, "seed", 0.5],
    "splitter": ["worst"],
    "subsample": [0, 1.1],
    "target_statistics": ["auto"],
    "tol": [-1],
    "validation_fraction": [0, 1.0],
    "verbose": [-1],
    "warm_start": ["yes"],
}


@each(WITH_ADABOOST)
def test_bad_parameters_are_named(kind):
    unnamed = []
    for name in kind().get_params():
        for value in BAD_PARAMETERS[name]:
            try:
                small(kind, **{name: value}).fit(GOOD["X"], [1, 2, 2])
                unnamed.append((name, value, "accepted"))
            except ValueError as error:
                if name not in str(error):
                    unnamed.append((name, value, error))
    assert not unnamed


@each(WITH_ADABOOST)
@pytest.mark.parametrize(
    "name", ["max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features"]
)
def test_huge_limits_do_not_overflow(kind, name):
    X, y = data_for(kind, 60)
    assert_same_trees(*(small(kind, **{name: limit}).fit(X, y) for limit in (10**30, 1000)))
