import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import small, trees_of

import forestkit as fk
from forestkit._data import _lookups


@pytest.mark.parametrize("seed", range(5))
def test_a_row_sees_only_those_before_it(seed):
    rng = np.random.default_rng(seed)
    keys, order, terms = (
        rng.integers(9, size=50) * 2**33,
        rng.permutation(50)[:40],
        rng.random((40, 2)),
    )
    distinct, places = _lookups.number_keys(keys)
    assert_array_equal(distinct[places], keys)
    by_row, by_place = _lookups.ordered_ratios(places, len(distinct), order, terms, 1.5)
    for row in range(50):
        n_before = order.tolist().index(row) if row in order else 40
        above, below = terms[:n_before][keys[order[:n_before]] == keys[row]].sum(axis=0)
        assert_allclose(by_row[row], above / (below + 1.5), rtol=1e-6)
        assert row in order or by_row[row] == by_place[places[row]]


def paired_data(n_rows=12_000):
    """Only the first two columns matter, and only together."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(n, size=n_rows) for n in (40, 20, 50)]).astype(float)
    effects = rng.normal(size=(40, 20))
    effects -= effects.mean(axis=0) + effects.mean(axis=1, keepdims=True)
    return X, effects[*X[:, :2].T.astype(int)] + 0.3 * rng.normal(size=n_rows)


def booster(**parameters):
    defaults = {"n_estimators": 15, "learning_rate": 0.3, "categorical_features": [0, 1, 2]}
    return small(fk.GradientBoostingRegressor, **defaults | parameters)


def test_a_useful_pair_is_found_and_credited_to_its_columns():
    X, y = paired_data()
    model = pickle.loads(pickle.dumps(booster().fit(X[:9000], y[:9000])))
    assert [each.columns for each in model._schema.lookups] == [(0, 0), (2, 2), (0, 1)]
    assert model.score(X[9000:], y[9000:]) > 0.85
    assert_allclose(model.feature_importances_, [0.5, 0.5, 0], atol=0.02)
    members = sum(member.predict(X) for member in model.estimators_.ravel())
    assert_allclose(members + y[:9000].mean(), model.predict(X), atol=1e-12)
    assert_array_equal(model.predict(X[:1]), model.predict(X)[:1])


@pytest.mark.parametrize(
    ("parameters", "n_lookups"),
    [
        ({"max_category_pairs": 0}, 2),
        ({"interaction_cst": [[0], [1, 2]]}, 2),
        ({"target_statistics": False}, 0),
    ],
)
def test_pairs_and_statistics_can_be_ruled_out(parameters, n_lookups):
    assert len(booster(**parameters).fit(*paired_data(4000))._schema.lookups) == n_lookups


def test_a_statistic_keeps_to_the_groups_of_its_columns():
    X, y = paired_data()
    model = booster(interaction_cst=[[0, 1], [1, 2]]).fit(X, y + X[:, 2] % 3)
    grid = X[:1].repeat(4, axis=0)
    grid[[1, 3], 0], grid[[2, 3], 2] = 5, 7
    assert_allclose(model.predict(grid) @ [1, -1, -1, 1], 0, atol=1e-12)


def test_unique_ids_reveal_no_label_even_through_class_weights():
    y = np.random.default_rng(0).random(3000) < 0.2
    model = small(fk.GradientBoostingClassifier, categorical_features=[0], class_weight="balanced")
    model.fit(np.c_[np.arange(3000)], y)
    assert max(tree.feature.max() for tree in trees_of(model)) <= 0


def test_weights_count_and_their_scale_does_not():
    X, y = paired_data(4000)
    weight = np.arange(4000) % 3
    model = booster(l2_regularization=0).fit(X, y, weight)
    other = booster(l2_regularization=0).fit(X, np.where(weight, y, 1e6), weight * 2.0**-40)
    assert_allclose(other.predict(X), model.predict(X), atol=1e-9)
    lookup, rows = model._schema.lookups[0], X[:, 0] == X[0, 0]
    residual = y - np.average(y, weights=weight)
    ratio = (weight * residual)[rows].sum() / (weight[rows].sum() + weight[weight > 0].mean())
    scale = np.average(np.abs(residual), weights=weight)
    assert_allclose(lookup.values[0], [np.count_nonzero(weight[rows]), ratio / scale], rtol=1e-5)


def test_each_class_has_a_statistic():
    x = np.c_[np.arange(6000) % 300]
    y = np.random.default_rng(0).integers(5, size=300)[x[:, 0]]
    assert small(fk.GradientBoostingClassifier, categorical_features=[0]).fit(x, y).score(x, y) == 1
