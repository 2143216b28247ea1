"""Fits of more rows than the panel takes."""

import numpy as np
import pytest
from support import BOOSTERS, data_for, each, small, trees_of

import forestkit as fk
from forestkit.boosting import _panel


@pytest.fixture(autouse=True)
def small_panel(monkeypatch):
    monkeypatch.setattr(_panel, "PANEL_ROWS", 300)


@each(BOOSTERS)
@pytest.mark.parametrize(("held", "n_held"), [(50, 50), (0.25, 1000)])
def test_all_rows_train_but_those_held_out(kind, held, n_held):
    X, y = data_for(kind, 5000)
    model = small(kind, early_stopping=True, validation_fraction=held, n_estimators=40)
    model.fit(X, y, np.arange(5000) % 5)
    assert {tree.n_node_samples[0] for tree in trees_of(model)} == {4000 - n_held}
    assert model.score(X, y) > 0.85


def test_a_class_of_one_row_is_kept():
    X, y = data_for(fk.GradientBoostingClassifier, 5000)
    y[4321] = 3
    assert small(fk.GradientBoostingClassifier).fit(X, y).predict_proba(X).shape == (5000, 4)


def test_a_single_count_among_zeros_gives_the_true_baseline():
    X, y = np.arange(5000.0)[:, np.newaxis], np.zeros(5000)
    y[4321] = 1
    model = small(fk.GradientBoostingRegressor, loss="poisson", learning_rate=1e-9).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(1, rel=0.01)
