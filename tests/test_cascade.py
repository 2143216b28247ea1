"""Cascades on tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from custom import Exposed, Hellinger
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import forestkit as fk
from forestkit.cascade._thresholds import safe_miss_rate, threshold_for


def rare(n_positives=200, n_negatives=3000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_positives + n_negatives) < n_positives).astype(int)
    return rng.normal(size=(len(y), 5)) + np.outer(y, [2.5, 2, 1.5, 0, 0]), y


def cascade(**parameters):
    defaults = {"recall": 0.8, "pass_rate": 0.4, "n_estimators": 20, "random_state": 0}
    defaults |= {"n_jobs": 1}
    return fk.CascadeClassifier(**defaults | parameters)


def test_check_estimator():
    results = check_estimator(cascade(n_estimators=5), on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # A weighted row is held out whole, and its repeats one by one.
    assert all("sample_weight_equivalence" in name for name in failed), failed


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"algorithm": "discrete"},
        {"algorithm": "real"},
        {"criterion": Hellinger()},
        {"criterion": "squared_error", "loss": "exponential"},
    ],
    ids=str,
)
def test_stages_meet_their_targets(parameters):
    model, (X, y) = cascade(**parameters).fit(*rare()), rare(1000, 10_000, seed=1)
    assert len(model.stages_) > 1
    assert all(stage.pass_rate <= 0.4 or stage.is_last for stage in model.stages_)
    assert not any(stage.is_last for stage in model.stages_[:-1])
    assert np.prod([stage.recall for stage in model.stages_]) >= 0.8
    passed = model.predict(X)
    assert passed[y == 1].mean() > 0.8
    assert passed[y == 0].mean() < 0.05
    assert roc_auc_score(y, model.decision_function(X)) > 0.95
    assert model.feature_importances_[:3].sum() > 0.8


@pytest.mark.parametrize(("n_positives", "recall"), [(12, 0.95), (60, 0.9), (200, 0.8)])
def test_recall_holds_on_new_rows(n_positives, recall):
    X = rare(2000, 0)[0]
    recalls = [
        cascade(recall=recall, random_state=seed)
        .fit(*rare(n_positives, 800, seed))
        .predict(X)
        .mean()
        for seed in range(1, 21)
    ]
    assert np.mean(np.array(recalls) >= recall) >= 0.85
    assert n_positives < 20 or np.mean(recalls) < 1 - (1 - recall) / 10


@pytest.mark.parametrize("n", [8, 50, 1000])
def test_thresholds_hold_nine_times_in_ten(n):
    rng, rate = np.random.default_rng(0), safe_miss_rate(0.95, n, 0.9)
    thresholds = [threshold_for(rng.normal(size=n), np.ones(n), rate, -3) for _ in range(400)]
    assert 0.85 < np.mean(stats.norm.sf(thresholds) >= 0.95) <= (0.98 if n > 8 else 1)


@pytest.mark.parametrize("n_stages", [1, 5])
def test_the_last_stage_keeps_only_the_trees_that_help(n_stages):
    X, y = rare()
    model = cascade(n_stages=n_stages, n_estimators=300, pass_rate=0.01).fit(X[:, 2:], y)
    (stage,) = model.stages_
    X, y = rare(1000, 1000, seed=1)
    assert stage.is_last
    assert stage.size < 30
    assert roc_auc_score(y, model.decision_function(X[:, 2:])) > 0.8


def test_early_exits_give_the_scores_of_all_trees():
    model, X = cascade().fit(*rare()), rare(100, 900, seed=1)[0]
    expected, sums, is_in = np.zeros(len(X)), 0, np.ones(len(X), bool)
    for number, stage in enumerate(model.stages_, 1):
        sums = sums + fk._engine.predict.Ensemble(stage.trees, [0], 5).predict(X)[:, 0]
        margin = sums - stage.threshold
        expected[is_in] = (margin / (1 + abs(margin)) - (len(model.stages_) - number))[is_in]
        is_in &= margin > 0
    scores = model.decision_function(X)
    assert_allclose(scores, expected, atol=1e-12)
    assert_array_equal(model.predict(X), is_in)
    assert_array_equal([model.decision_function(row[None])[0] for row in X[:99]], scores[:99])
    many = np.asfortranarray(np.tile(X, (110, 1)))
    assert_array_equal(model.set_params(n_jobs=2).decision_function(many), np.tile(scores, 110))
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), scores)


def test_the_rare_class_is_found_whatever_its_label():
    X, y = rare()
    model = cascade().fit(X, np.where(y, "fraud", "ok"))
    assert model.pos_label_ == "fraud"
    assert_array_equal(model.decision_function(X), -cascade().fit(X, y).decision_function(X))
    assert (cascade(pos_label=0).fit(X, y).predict(X)[y == 0] == 0).mean() > 0.8


def test_other_forms_of_the_data_give_the_same_model():
    X, y = rare()
    X[np.abs(X) < 0.5] = 0
    expected = cascade(n_jobs=1).fit(X, y).decision_function(X)
    for form in (sparse.csr_array(X), sparse.csc_array(X), pd.DataFrame(X)):
        assert_allclose(cascade(n_jobs=3).fit(form, y).decision_function(form), expected, atol=1e-3)
    padded = np.vstack([X, X[:500]]), np.append(y, 1 - y[:500]), np.arange(len(y) + 500) < len(y)
    assert_array_equal(cascade().fit(*padded).decision_function(X), expected)


def test_categories_and_missing_values():
    X, y = rare()
    frame = pd.DataFrame({"x": np.where(X[:, 0] > 1.5, np.nan, X[:, 3])})
    frame["kind"] = pd.Categorical(np.array(list("bdac"))[2 * (X[:, 1] > 1) + (X[:, 4] > 0)])
    assert roc_auc_score(y, cascade().fit(frame, y).decision_function(frame)) > 0.9


@pytest.mark.parametrize("y", [["only"] * 5, ["a"] * 4 + ["b"]])
def test_with_nothing_to_learn_every_row_passes(y):
    model = cascade().fit(np.zeros((5, 1)), y)
    assert model.stages_ == []
    assert model.predict([[0], [1]]).tolist() == [y[-1]] * 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"recall": 1}, "recall"),
        ({"pos_label": 7}, "pos_label"),
        ({"criterion": "gini", "loss": "log_loss"}, "does not suit gradient boosting"),
        ({"criterion": "newton", "algorithm": "real"}, "does not suit AdaBoost"),
        ({"loss": Exposed()}, "exposure"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cascade(**parameters).fit(*rare())
