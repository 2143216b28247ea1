"""Feature codes, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from forestkit._data.coding import Binning, code_features
from forestkit._data.table import ArrayTable
from forestkit._native.threads import Team


def code_exactly(X, team):
    return code_features(ArrayTable(X), {}, None, team)[0]


def code_in_bins(X, rows, weight, max_bins, team):
    return code_features(ArrayTable(X), {}, Binning(max_bins, rows, weight), team)[0]


def awkward(n_rows, dtype):
    rng = np.random.default_rng(n_rows)
    info = np.finfo(dtype)
    extremes = [-np.inf, info.min, -0.0, 0.0, info.smallest_subnormal, info.max, np.inf, np.nan]
    columns = [
        rng.normal(size=n_rows),
        rng.integers(5, size=n_rows),
        rng.choice(extremes, n_rows),
        1 + info.eps * rng.integers(4, size=n_rows),
        np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
        1 + info.eps * rng.permutation(n_rows),  # too close for the keys of the sort
        rng.choice([np.nan, -np.nan, *range(254)], n_rows),
        rng.integers(255, size=n_rows),
        np.full(n_rows, 2),
        np.full(n_rows, np.nan),
    ]
    return np.column_stack(columns).astype(dtype)


def check_codes(coded, X):
    for x, codes, bounds, gaps in zip(X.T, *coded[:3], strict=True):
        assert (bounds[1:] >= bounds[:-1]).all()
        expected = np.where(np.isnan(x), len(bounds), bounds.searchsorted(x.astype(float)))
        assert_array_equal(codes, expected)
        assert gaps == np.isnan(x).any()


def bin_counts(x, max_bins, weight=None):
    coded = code_in_bins(np.c_[x].astype(float), slice(None), weight, max_bins, Team(1))
    return np.bincount(coded.codes[0], weight)


shapes = pytest.mark.parametrize("n_rows", [1, 7, 8, 9, 255, 256, 257, 3000])
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@shapes
@dtypes
def test_exact_codes_are_ranks(n_rows, dtype):
    X = awkward(n_rows, dtype)
    coded = code_exactly(X, Team(1))
    check_codes(coded, X)
    for x, bounds in zip(X.T, coded.bounds, strict=True):
        if not np.isnan(x).all():
            assert_array_equal(bounds, np.unique(x[~np.isnan(x)]))


@shapes
@dtypes
@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_binned_codes(n_rows, dtype, max_bins):
    X = awkward(n_rows, dtype)
    coded = code_in_bins(X, slice(None), None, max_bins, Team(1))
    check_codes(coded, X)
    for x, codes, bounds in zip(X.T, coded.codes, coded.bounds, strict=True):
        assert len(bounds) <= max_bins
        assert bounds[-1] == np.inf
        if len(np.unique(x[~np.isnan(x)])) <= max_bins:
            assert len(np.unique(codes)) == len(np.unique(x))


@pytest.mark.parametrize(
    ("n_values", "dtype"),
    [(255, np.uint8), (256, np.uint16), (65_535, np.uint16), (65_536, np.uint32)],
)
def test_codes_are_as_narrow_as_leaves_room_for_nan(n_values, dtype):
    X = np.c_[np.r_[np.random.default_rng(0).permutation(n_values), np.nan]]
    coded = code_exactly(X, Team(1))
    check_codes(coded, X)
    assert coded.codes[0].dtype == dtype


def test_categories_keep_their_indices_as_exact_codes():
    X = np.array([[299, np.nan, 2], [3, np.nan, 0], [np.nan, np.nan, 2]])
    categories = {0: range(300), 1: [], 2: "abcd"}
    (coded,) = code_features(ArrayTable(X), categories, None, Team(1))
    assert [codes.tolist() for codes in coded.codes] == [[299, 3, 300], [1, 1, 1], [2, 0, 2]]
    assert [codes.itemsize for codes in coded.codes] == [2, 1, 1]
    assert [len(bounds) for bounds in coded.bounds] == [300, 1, 4]


@pytest.mark.parametrize("shape", [(140_000, 2), (300, 500)])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_many_tasks(shape, n_threads):
    X = np.random.default_rng(0).normal(size=shape)[::-1, ::-1]
    X[-1, ::2] = np.nan
    with Team(n_threads) as team:
        check_codes(code_exactly(X, team), X)
        check_codes(code_in_bins(X, np.arange(0, len(X), 3), None, 255, team), X)


def test_bins_hold_equal_shares():
    assert_array_equal(bin_counts(np.random.default_rng(0).lognormal(size=2550), 255), [10] * 255)


def test_a_common_value_takes_one_bin_and_leaves_the_rest_to_the_others():
    counts = bin_counts(np.r_[np.zeros(9000), np.arange(-500, 0), np.arange(1, 501)], 11)
    assert_array_equal(counts, [100] * 5 + [9000] + [100] * 5)


@pytest.mark.parametrize("max_bins", [2, 7, 64])
def test_weights_place_edges_as_repeated_rows_do(max_bins):
    rng = np.random.default_rng(max_bins)
    x, counts = rng.normal(size=400).round(2), rng.geometric(0.3, 400)
    assert_array_equal(
        bin_counts(x, max_bins, counts.astype(float)), bin_counts(x.repeat(counts), max_bins)
    )
