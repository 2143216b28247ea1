"""Leaf sums are exact, so that the order of the rows cannot reach a model."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_histograms import Given

import forestkit as fk


def leaf_values(leaves, descent, curvature, order):
    model = fk.GradientBoostingRegressor(
        Given(descent, curvature), n_estimators=1, learning_rate=1.0, l2_regularization=0.0
    )
    model.set_params(early_stopping=False, min_samples_leaf=1, random_state=0)
    return model.fit(leaves[order, np.newaxis], order).predict(np.arange(3)[:, np.newaxis])


@pytest.mark.parametrize("n_rows", [3, 1001, 40_000])
@pytest.mark.parametrize("scale", [1e-40, 1, 1e40])
def test_sums_are_exact_in_any_order(n_rows, scale):
    rng, leaves = np.random.default_rng(n_rows), np.arange(n_rows) % 3
    descent = (rng.standard_t(2, n_rows) + 10 * leaves - 5) * scale
    curvature = rng.lognormal(size=n_rows)
    exact = [math.fsum(descent[leaves == k]) / math.fsum(curvature[leaves == k]) for k in range(3)]
    values = leaf_values(leaves, descent, curvature, np.arange(n_rows))
    assert_allclose(values, exact, rtol=1e-15)
    assert_array_equal(leaf_values(leaves, descent, curvature, rng.permutation(n_rows)), values)
