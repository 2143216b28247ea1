"""Partial dependence equals its definition, and scikit-learn's tools work on the estimators."""

import itertools

import numpy as np
import pandas as pd
import pytest
from explained import cascade, case, every_case, summed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import inspection
from support import ESTIMATORS, data_for, each, output, small

import forestkit as fk
from forestkit.inspection import partial_dependence


def by_definition(respond, X, columns, axes):
    """(n_outputs, n_rows, *grid), with all of the changed rows in one call."""
    X = pd.DataFrame(X.toarray()) if sparse.issparse(X) else X
    points = list(itertools.product(*axes))
    changed = X.iloc[np.arange(len(X)).repeat(len(points))].reset_index(drop=True)
    for column, values in zip(columns, zip(*points, strict=True), strict=True):
        changed[changed.columns[column]] = list(values) * len(X)
    responses = respond(changed if isinstance(X.columns[0], str) else changed.to_numpy())
    return np.moveaxis(responses.reshape(len(X), *map(len, axes), -1), -1, 0)


@every_case
@pytest.mark.parametrize("columns", [[0], [2], [0, 2], [2, 1]])
def test_curves_and_averages_equal_the_definition(name, columns):
    model, X, _ = case(name)
    X, weight = X[:70], np.arange(70) % 4
    options = {"grid_resolution": 7, "sample_weight": weight}
    both = partial_dependence(model, X, columns, kind="both", **options)
    expected = by_definition(lambda X: output(model, X), X, columns, both.grid_values)
    expected = expected[1:] if getattr(model, "n_classes_", 0) == 2 else expected
    assert_allclose(both.individual, expected, atol=1e-12)
    for result in both, partial_dependence(model, X, columns, **options):
        assert_allclose(result.average, np.average(expected, 1, weight), atol=1e-12)


@pytest.mark.parametrize("name", ["poisson", "softmax", "adaboost"])
def test_the_decision_function_comes_before_the_link(name):
    model, X, _ = case(name)
    result = partial_dependence(model, X, "town", response_method="decision_function")
    expected = by_definition(lambda X: summed(model, X), X, [1], result.grid_values)
    assert_allclose(result.average, expected.mean(axis=1), atol=1e-12)


def test_a_cascades_rows_leave_early():
    model, X, _ = cascade()
    result = partial_dependence(model, X, [0, 1], grid_resolution=5)
    expected = by_definition(model.decision_function, X, [0, 1], result.grid_values)
    assert len(model.stages_) > 1
    assert_allclose(result.average, expected.mean(axis=1))


def test_grids_speak_of_categories_and_dates():
    model, X, _ = case("booster")
    result = partial_dependence(model, X, ["town", "since"], grid_resolution=5)
    assert result.grid_values[0].tolist() == ["Kyiv", "Lima", "Oslo", "Pune"]
    assert result.grid_values[1].dtype.kind == "M"
    expected = by_definition(model.predict, X, [1, 3], result.grid_values)
    assert_allclose(result.average, expected.mean(axis=1))


def test_own_values_may_be_unsorted_missing_or_unseen():
    model, X, _ = case("booster")
    own = {"size": [1, np.nan, -np.inf, 0.5], "shop": ["s07", None, "new", "s03"]}
    result = partial_dependence(model, X, list(own), custom_values=own)
    expected = by_definition(model.predict, X, [0, 2], list(own.values()))
    assert_allclose(result.average, expected.mean(axis=1))


@each([*ESTIMATORS, fk.AdaBoostClassifier])
def test_scikit_learn_gets_the_same(kind):
    X, y = data_for(kind)
    model = small(kind).fit(X, y)
    options = {"kind": "both", "grid_resolution": 4}
    theirs = inspection.partial_dependence(model, X, [0, 1], **options)
    own = dict(enumerate(theirs.grid_values))
    ours = partial_dependence(model, X, [0, 1], custom_values=own, **options)
    assert_allclose(ours.individual, theirs.individual, atol=1e-12)
    assert_allclose(ours.average, theirs.average, atol=1e-12)


@pytest.mark.parametrize("name", ["tree", "logit"])
def test_threads_change_nothing(name):
    model, X, _ = case(name)
    X = pd.concat([X] * 11)
    one, three = (partial_dependence(model, X, 0, grid_resolution=30, n_jobs=n) for n in (1, 3))
    assert_array_equal(one.average, three.average)
    few = partial_dependence(model, X[:400], 0, custom_values={0: one.grid_values[0]})
    assert_allclose(one.average, few.average)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "colour"}, "'colour' is neither"),
        ({"features": -1}, "-1 is neither"),
        ({"features": [0, "size"]}, "different columns"),
        ({"features": []}, "one or more"),
        ({"kind": "all"}, "kind must be"),
        ({"percentiles": (0.9, 0.1)}, "percentiles"),
        ({"grid_resolution": 1}, "grid_resolution"),
        ({"response_method": "predict_proba"}, "no predict_proba"),
        ({"custom_values": {0: ["big"]}}, "'size' of X holds categories"),
        ({"custom_values": {0: []}}, "list of values"),
        ({"features": [0, 3], "custom_values": {0: range(10**5)}, "grid_resolution": 999}, "limit"),
    ],
)
def test_bad_arguments_are_named(options, message):
    model, X, _ = case("tree")
    with pytest.raises(ValueError, match=message):
        partial_dependence(model, X, **{"features": 0} | options)
