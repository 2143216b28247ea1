"""The shortcuts of the row bucketers give the trees that the plain ways do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_splits, data_for, small, trees_of

import forestkit as fk
from forestkit._engine import grow


@pytest.mark.parametrize(
    "kind",
    [
        fk.RandomForestClassifier,
        fk.ExtraTreesRegressor,
        fk.ExtraTreesClassifier,
        fk.RandomForestRegressor,
    ],
)
@pytest.mark.parametrize(("n_classes", "n_outputs"), [(2, 1), (7, 1), (3, 2), (2, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_panels_change_no_split(monkeypatch, kind, n_classes, n_outputs, seed):
    rng = np.random.default_rng(seed)
    # Codes of one byte alone, or of two as well; few and many; with gaps, and with only gaps.
    sizes = [1, 2, 2, 3, 5, 9, 40, 200, 200 if seed else 10**6, 4, 2]
    X = rng.integers(0, sizes, (600, len(sizes))) ** 1.5
    X[:, -3:][rng.random((600, 3)) < [0.05, 0.3, 1]] = np.nan
    y = (X[:, 3:4] + X[:, 6:7] // 50 + rng.integers(0, 2, (600, n_outputs))).astype(int) % n_classes
    options = {"max_features": [0.5, 1.0, 3][seed], "min_samples_leaf": 1 + seed % 2}
    options |= {"n_estimators": 2, "max_bins": 32 if seed == 2 else None}
    weight = rng.integers(0, 3, 600)
    in_panels = small(kind, **options).fit(X, y.squeeze(), weight)
    monkeypatch.setattr(grow, "PanelBucketer", grow.CountBucketer)
    singly = small(kind, **options).fit(X, y.squeeze(), weight)
    assert_same_splits(in_panels, singly)
    assert_allclose(trees_of(in_panels)[0].gain, trees_of(singly)[0].gain, atol=1e-9)


@pytest.mark.parametrize("kind", [fk.RandomForestClassifier, fk.ExtraTreesClassifier])
@pytest.mark.parametrize("n_classes", [5, 32, 33])
def test_dropping_a_nodes_absent_classes_changes_no_split(kind, n_classes):
    class AllClasses(fk.criteria.Gini):
        symmetric = False

    X, y = data_for(kind, 400, n_classes=n_classes, missing=0.05)
    forests = (small(kind, n_estimators=2, criterion=each) for each in ("gini", AllClasses()))
    assert_same_splits(*(forest.fit(X.round(1), y) for forest in forests))


@pytest.mark.parametrize("spread", [0, 0.5, 6], ids=["equal", "alike", "uneven"])
@pytest.mark.parametrize("seed", range(3))
def test_both_ways_to_medians_find_the_best_cut(spread, seed):
    rng = np.random.default_rng(seed)
    for n in (2, 3, 8, 41):
        y, weight = rng.integers(0, 9, n) / 2, np.exp(spread * rng.normal(size=n))

        def deviation(rows, y=y, weight=weight):
            return (np.abs(y[rows] - y[rows, None]) @ weight[rows]).min()

        least = min(deviation(slice(i)) + deviation(slice(i, None)) for i in range(1, n))
        stump = fk.DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
        gain = stump.fit(np.arange(n)[:, None], y, weight).tree_.gain[0]
        assert gain == pytest.approx(deviation(slice(None)) - least, abs=1e-11 * weight.sum())
