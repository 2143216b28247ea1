"""Stacking, and scikit-learn's voting over forestkit's estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR, LinearSVC
from sklearn.utils.estimator_checks import check_estimator
from support import CLASSIFIERS, REGRESSORS, data_for, each, output, small

import forestkit as fk

TREE = fk.DecisionTreeClassifier(random_state=0)
STACKS = [fk.StackingClassifier, fk.StackingRegressor]


class Witness(RegressorMixin, BaseEstimator):
    """A second stage that keeps what it was given."""

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weight_ = X, y, sample_weight
        return self


def members(kind):
    if kind is fk.StackingClassifier:
        return [("forest", small(fk.RandomForestClassifier)), ("linear", LinearSVC(random_state=0))]
    return [("forest", small(fk.RandomForestRegressor)), ("linear", Ridge())]


def witnessed(estimator, X, y, cv=None, **params):
    stack = fk.StackingRegressor([("first", estimator)], Witness(), cv=cv)
    return stack.fit(X, y, **params).final_estimator_


def forest(**parameters):
    return small(fk.RandomForestRegressor, **{"n_estimators": 40} | parameters)


@pytest.mark.parametrize(
    "stack",
    [
        fk.StackingClassifier([("tree", TREE)], TREE, cv=2),
        fk.StackingRegressor([("ridge", Ridge())], Ridge(), cv=2),
    ],
    ids=lambda stack: type(stack).__name__,
)
def test_check_estimator(stack):
    check_estimator(stack, on_skip=None)


@each(STACKS)
@pytest.mark.parametrize(("n_classes", "passthrough"), [(2, True), (3, False)])
def test_an_explicit_cv_gives_scikit_learns_stack(kind, n_classes, passthrough):
    X, y = data_for(kind, n_classes=n_classes)
    y = np.array(list("abc"))[y] if kind is fk.StackingClassifier else y
    arguments = {"estimators": [*members(kind), ("gone", "drop")], "passthrough": passthrough}
    ours, theirs = (
        stack(**arguments, cv=3).fit(X, y, sample_weight=1 + np.arange(len(y)) % 3)
        for stack in (kind, getattr(sklearn.ensemble, kind.__name__))
    )
    assert_allclose(output(ours, X), output(theirs, X), rtol=1e-6)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.stack_method_ == theirs.stack_method_
    assert ours.named_estimators_.keys() == theirs.named_estimators_.keys()


def test_in_sample_is_over_optimistic_and_held_out_is_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 5))
    y = X[:, 0] + rng.normal(size=len(X))
    train, test = slice(400), slice(400, None)
    first = [("forest", forest()), ("linear", LinearRegression())]
    fitted = [(name, clone(estimator).fit(X[train], y[train])) for name, estimator in first]

    def promised_and_real(estimators, cv):
        stack = fk.StackingRegressor(estimators, Witness(), cv=cv).fit(X[train], y[train])
        seen = stack.final_estimator_.X_
        second = LinearRegression().fit(seen, y[train])
        return second.score(seen, y[train]), second.score(stack.transform(X[test]), y[test])

    promised, in_sample = promised_and_real(fitted, "prefit")
    assert promised > in_sample + 0.5
    for cv in (None, 5):
        promised, real = promised_and_real(first, cv)
        assert abs(promised - real) < 0.07
        assert real > in_sample + 0.1


@pytest.mark.parametrize(
    ("parameters", "cv", "n_fits"),
    [({}, None, 1), ({}, 5, 6), ({"bootstrap": False}, None, 6), ({"n_estimators": 2}, None, 6)],
)
def test_only_bags_without_a_cv_save_fits(monkeypatch, parameters, cv, n_fits):
    fits, fit = [], fk.RandomForestRegressor.fit
    monkeypatch.setattr(fk.RandomForestRegressor, "fit", lambda *a: fits.append(1) or fit(*a))
    witnessed(forest(**parameters), *data_for(fk.StackingRegressor), cv)
    assert len(fits) == n_fits


def test_the_second_stage_sees_the_out_of_bag_predictions():
    X, y = data_for(fk.StackingRegressor)
    expected = forest(oob_score=True).fit(X, y).oob_prediction_
    assert_array_equal(witnessed(forest(), X, y).X_[:, 0], expected)


def test_a_class_that_is_in_every_bag_is_predicted_out_of_fold():
    X, y = data_for(fk.StackingRegressor, 1000)
    y = y > np.sort(y)[-11]
    first = small(fk.RandomForestClassifier, n_estimators=30, class_weight="balanced")
    second = LogisticRegression(class_weight="balanced")
    by_default, by_folds = (
        fk.StackingClassifier([("forest", first)], second, cv=cv).fit(X, y) for cv in (None, 5)
    )
    assert_array_equal(by_default.predict_proba(X), by_folds.predict_proba(X))


def test_time_ordered_splits_train_on_the_rows_that_got_a_prediction():
    X, y = data_for(fk.StackingRegressor, 100)
    weight = 1.0 + np.arange(100)
    seen = witnessed(Ridge(), X, y, TimeSeriesSplit(3), sample_weight=weight)
    expected = [Ridge().fit(X[:n], y[:n], weight[:n]).predict(X[n : n + 25]) for n in (25, 50, 75)]
    assert_allclose(seen.X_[:, 0], np.concatenate(expected))
    assert_array_equal([seen.y_, seen.weight_], [y[25:], weight[25:]])


@pytest.mark.parametrize("method", ["auto", "predict"])
def test_classes_may_come_and_go_in_time(method):
    X, y = data_for(fk.StackingClassifier, n_classes=4)
    y[:50][y[:50] == 3], y[50:][y[50:] == 0] = 2, 1
    stack = fk.StackingClassifier(
        members(fk.StackingClassifier), cv=TimeSeriesSplit(3), stack_method=method
    )
    shares = stack.fit(X, y).predict_proba(X)
    assert shares.shape == stack.decision_function(X).shape == (len(y), 4)
    assert_array_equal(shares.argmax(axis=1), stack.predict(X))
    assert stack.score(X[50:], y[50:]) > 0.7


def test_repeated_splits_are_averaged():
    X, y = data_for(fk.StackingRegressor)
    folds = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(X))
    first, second, both = (witnessed(Ridge(), X, y, cv).X_ for cv in (folds[:2], folds[2:], folds))
    assert_allclose(both, (first + second) / 2)


@pytest.mark.parametrize("routed", [False, True])
def test_groups_reach_the_splitter(routed):
    X, y = data_for(fk.StackingRegressor)
    groups = np.arange(len(y)) % 7
    expected = witnessed(Ridge(), X, y, list(GroupKFold(3).split(X, y, groups))).X_
    with sklearn.config_context(enable_metadata_routing=routed):
        assert_array_equal(witnessed(Ridge(), X, y, GroupKFold(3), groups=groups).X_, expected)


def test_a_precomputed_kernel_is_cut_both_ways():
    X, y = data_for(fk.StackingRegressor, 60)
    expected = witnessed(SVR(kernel="linear"), X, y).X_
    assert_allclose(witnessed(SVR(kernel="precomputed"), X @ X.T, y).X_, expected, atol=1e-6)


def test_frames_and_sparse_matrices_reach_both_stages():
    X, y = data_for(fk.StackingRegressor)
    frame = pd.DataFrame(
        {"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")}, np.arange(200) * 2
    )
    first = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), Ridge())
    stack = fk.StackingRegressor([("first", first)], Witness(), passthrough=True)
    seen = stack.fit(frame, y).final_estimator_.X_
    assert list(seen) == list(stack.get_feature_names_out())
    pd.testing.assert_frame_equal(seen[["x", "kind"]], frame.reset_index(drop=True))
    seen = stack.set_params(first=Ridge()).fit(sparse.coo_array(X), y).final_estimator_.X_
    assert_array_equal(seen.toarray()[:, 1:], X)


def test_several_labels_a_row():
    X, y = data_for(fk.StackingRegressor)
    labels = np.column_stack([y > 0, X[:, 1] > 0]).astype(int)
    first = small(fk.RandomForestClassifier, n_estimators=30)
    stack = fk.StackingClassifier([("forest", first)], first).fit(X, labels)
    assert (stack.predict(X) == labels).mean() > 0.95
    assert_array_equal(stack.predict_proba(X) > 0.5, stack.predict(X))


def test_prefit_estimators_may_predict_any_labels():
    X, y = data_for(fk.StackingClassifier)
    y = np.array(list("abc"))[y]
    first = small(fk.RandomForestClassifier).fit(X[:100], y[:100])
    stack = fk.StackingClassifier([("forest", first)], cv="prefit", stack_method="predict")
    codes = stack.fit(X[100:], y[100:]).transform(X)[:, 0]
    assert_array_equal(stack.classes_[codes.astype(int)], first.predict(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cv": [(np.arange(100), np.arange(50, 200))]}, "would leak"),
        ({"estimators": []}, "non-empty list"),
        ({"estimators": [("a", "drop")]}, "All estimators are dropped"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "must be unique"),
        ({"final_estimator": GaussianNB()}, "should be a regressor"),
        ({"passthrough": "yes"}, "passthrough"),
    ],
)
def test_a_refused_fit_leaves_the_earlier_one(parameters, message):
    X, y = data_for(fk.StackingRegressor)
    stack = fk.StackingRegressor([("a", Ridge())], cv=KFold(2)).fit(X, y)
    before = stack.final_estimator_
    with pytest.raises(ValueError, match=message):
        stack.set_params(**parameters).fit(X, y)
    assert stack.final_estimator_ is before


@pytest.mark.parametrize("voting", ["hard", "soft", None])
def test_scikit_learns_voting_takes_every_estimator(voting):
    kinds = dict.fromkeys([*CLASSIFIERS, fk.AdaBoostClassifier] if voting else REGRESSORS)
    voters = [(kind.__name__, small(kind)) for kind in kinds]
    X, y = data_for(next(iter(kinds)), missing=0.1)
    weight, say = 1.0 + np.arange(len(y)) % 3, 1 + np.arange(len(voters))
    if voting:
        vote = sklearn.ensemble.VotingClassifier(voters, voting=voting, weights=say)
    else:
        vote = sklearn.ensemble.VotingRegressor(voters, weights=say)
    vote.fit(X, y, sample_weight=weight)
    alone = [clone(voter).fit(X, y, weight) for _, voter in voters]
    votes = [np.eye(3)[m.predict(X)] if voting == "hard" else output(m, X) for m in alone]
    mean = np.average(votes, axis=0, weights=say)
    assert_allclose(vote.predict(X), mean.argmax(axis=1) if is_classifier(vote) else mean)


def test_a_subclass_of_a_forest_gets_folds():
    class Doubled(fk.RandomForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    (X, y), forest = data_for(fk.RandomForestRegressor), Doubled(20, max_depth=2, random_state=0)
    assert_array_equal(witnessed(forest, X, y).X_, witnessed(forest, X, y, cv=5).X_)


@pytest.mark.parametrize("labels", [[0, 1], [0, 2], ["a", "b"]])
def test_a_prefit_estimator_keeps_the_classes_that_the_stack_lacks(labels):
    X = np.arange(30.0)[:, np.newaxis]
    tree = clone(TREE).fit(X, np.arange(30) % 3)
    stack = fk.StackingClassifier([("tree", tree)], cv="prefit").fit(X, labels * 15)
    assert_array_equal(stack.transform(X), tree.predict_proba(X))


def test_a_number_of_folds_refuses_groups():
    X, y = data_for(fk.RandomForestRegressor)
    with pytest.raises(ValueError, match="keeps them apart"):
        witnessed(Ridge(), X, y, cv=3, groups=np.arange(len(y)) % 7)


@pytest.mark.parametrize("by_class", [False, True])
def test_the_number_of_trees_that_score_a_row_does_not_tell_its_label(by_class):
    X, y = np.random.default_rng(0).random((90, 2)), np.arange(90) % 3 == 0
    forest = fk.RandomForestClassifier(60, class_weight={1: 2} if by_class else None, n_jobs=1)
    bagged, folded = (
        fk.StackingClassifier([("forest", forest.set_params(random_state=0))], cv=cv)
        .fit(X, y, sample_weight=None if by_class else 1 + y)
        .predict_proba(X)
        for cv in (None, 5)
    )
    assert_array_equal(bagged, folded)
