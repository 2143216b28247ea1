"""AdaBoost against scikit-learn, and against its definition."""

import pickle

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from custom import Hellinger, Tsallis
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator
from support import data_for

import forestkit as fk

ALGORITHMS = pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle"])


def data(n_rows=300, **options):
    return data_for(fk.AdaBoostClassifier, n_rows, **options)


def boosted(**parameters):
    return fk.AdaBoostClassifier(**{"n_estimators": 12, "random_state": 0} | parameters)


def test_check_estimator():
    results = check_estimator(fk.AdaBoostClassifier(n_estimators=10), on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # It expects a light class to be given up, but AdaBoost goes on until every row is right.
    assert failed.keys() == {"check_class_weight_classifiers"}, failed


@pytest.mark.parametrize(("n_classes", "depth"), [(2, 1), (3, 1), (4, 2)])
def test_discrete_is_scikit_learns(n_classes, depth):
    X, y = data(n_classes=n_classes)
    X, weight = X.astype(np.float32), np.random.default_rng(0).uniform(1, 2, len(y))
    ours = boosted(max_depth=depth, max_bins=None, learning_rate=0.7).fit(X, y, weight)
    theirs = sklearn.ensemble.AdaBoostClassifier(
        sklearn.tree.DecisionTreeClassifier(max_depth=depth), n_estimators=12, learning_rate=0.7
    ).fit(X, y, weight)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-12)
    for name in ("staged_predict", "staged_decision_function", "staged_predict_proba"):
        assert_allclose([*getattr(ours, name)(X)], [*getattr(theirs, name)(X)], atol=1e-12)
    assert_allclose([*ours.staged_score(X, y, weight)], [*theirs.staged_score(X, y, weight)])
    for a, b in zip(ours.estimators_, theirs.estimators_, strict=True):
        assert_allclose(a.predict_proba(X), b.predict_proba(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy", Tsallis(), Hellinger()], ids=repr)
@pytest.mark.parametrize("algorithm", ["real", "gentle"])
def test_real_and_gentle_follow_their_definitions(algorithm, criterion):
    X, y = data(n_classes=2, missing=0.1)
    model = boosted(algorithm=algorithm, criterion=criterion, max_bins=None).fit(X, y)
    half_odds, sign = np.zeros(len(y)), 2 * y - 1
    for _ in range(12):
        weight = np.exp(-sign * half_odds) / np.exp(-sign * half_odds).sum()
        leaf = (
            fk.DecisionTreeClassifier(criterion=criterion, max_depth=1).fit(X, y, weight).apply(X)
        )
        no, yes = (np.bincount(leaf, weight * (y == k))[leaf] for k in (0, 1))
        real = np.log((yes + 1e-5) / (no + 1e-5)) / 2
        half_odds += real if algorithm == "real" else (yes - no) / (yes + no)
    assert_allclose(model.decision_function(X), 2 * half_odds)
    assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-2 * half_odds)))


@ALGORITHMS
def test_histograms_choose_as_exact_sums_do(algorithm):
    X, y = data(1000, n_classes=2, missing=0.1)
    X = X.round(1)
    binned, exact = (boosted(algorithm=algorithm, max_bins=n).fit(X, y) for n in (255, None))
    assert_allclose(binned.decision_function(X), exact.decision_function(X))
    # Histograms round each weight to about ten bits.
    assert_allclose(binned.estimators_[3].tree_.gain, exact.estimators_[3].tree_.gain, rtol=0.01)


@ALGORITHMS
@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_beats_its_weak_tree(algorithm, n_classes):
    X, y = data(1500, n_classes=n_classes)
    model = boosted(algorithm=algorithm, n_estimators=60, max_depth=2, learning_rate=0.3)
    scores = [*model.fit(X[:1000], y[:1000]).staged_score(X[1000:], y[1000:])]
    assert scores[-1] > scores[0] + 0.02


@ALGORITHMS
@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_are_repeats(algorithm, n_classes):
    X, y = data(400, n_classes=n_classes)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = boosted(algorithm=algorithm).fit(X, y, counts)
    repeated = boosted(algorithm=algorithm).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-12)


@ALGORITHMS
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_weights_does_not_matter(algorithm, scale):
    X, y = data(n_classes=2)
    scaled = boosted(algorithm=algorithm).fit(X, y, np.full(len(y), scale))
    assert_array_equal(scaled.predict(X), boosted(algorithm=algorithm).fit(X, y).predict(X))


@ALGORITHMS
def test_a_perfect_or_useless_tree_is_the_last(algorithm):
    X, model = np.arange(4.0)[:, None], boosted(algorithm=algorithm)
    assert list(model.fit(X, list("aabb")).predict(X)) == list("aabb")
    assert list(model.estimator_errors_) == [0]
    assert_array_equal(model.fit(0 * X, list("aabb")).predict_proba(X), 0.5)
    assert list(model.estimator_errors_) == [0.5]
    assert_array_equal(model.fit(X, ["only"] * 4).predict_proba(X), np.ones((4, 1)))
    assert list(model.predict(X)) == ["only"] * 4


@ALGORITHMS
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_vast_learning_rate_stays_finite(algorithm, n_classes):
    X, y = data(n_classes=n_classes)
    model = boosted(algorithm=algorithm, learning_rate=1e4, n_estimators=40).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_threads_and_pickles_change_nothing():
    X, y = data(30_000, n_classes=2, n_features=12)
    one, three = (boosted(n_jobs=n, max_depth=2).fit(X, y) for n in (1, 3))
    assert_array_equal(pickle.loads(pickle.dumps(three)).predict_proba(X), one.predict_proba(X))


def test_class_weight_multiplies_sample_weight():
    X, y = data(n_classes=2)
    model = boosted(class_weight={0: 1, 1: 5}).fit(X, y)
    assert_array_equal(model.predict_proba(X), boosted().fit(X, y, 1 + 4 * y).predict_proba(X))


def test_a_regression_criterion_is_refused():
    with pytest.raises(ValueError, match="'poisson' is for regression"):
        boosted(criterion="poisson").fit(*data())


def test_members_are_made_once_for_each_fit():
    X, model = np.arange(8.0)[:, np.newaxis], fk.AdaBoostClassifier()
    for first in (3, 5):
        model.fit(X, np.arange(8) >= first)
        assert model.estimators_[0] is model.estimators_[0]
        assert model.estimators_[0].tree_.threshold[0] == first - 0.5
