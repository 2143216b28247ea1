"""Validation, early stopping, stages, warm starts and offsets."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.callback import FitCallback
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from support import BOOSTERS, assert_same_trees, data_for, each, output, small, trees_of

import forestkit as fk

CLASSIFIER, REGRESSOR = BOOSTERS


class Scripted(fk.losses.SquaredError):
    """The validation loss of the baseline, and then of each round."""

    def __init__(self, script):
        self.script = script

    def loss(self, y, raw):
        if len(y) > 50:
            return np.zeros(len(y))
        self.n_calls = getattr(self, "n_calls", 0) + 1
        return np.full(len(y), self.script[self.n_calls - 1], float)


def scripted(script, **parameters):
    model = small(REGRESSOR, loss=Scripted(script), early_stopping=True, n_iter_no_change=2)
    return model.set_params(**parameters).fit(*data_for(REGRESSOR))


def test_early_stopping_keeps_the_best_round():
    script = [9, 5, 4, 3, 4, 5, 6]
    stopped = scripted(script)
    assert_array_equal(-stopped.validation_score_, script[:6])
    assert stopped.n_estimators_ == 3
    assert_same_trees(stopped, scripted(script, n_estimators=3))


def test_tol_ignores_small_improvements():
    assert scripted([9, 5, 4.9, 4.8, 1], tol=0.5).n_estimators_ == 1


def test_no_round_may_be_best():
    model, (X, _) = scripted([1, 2, 3]), data_for(REGRESSOR, 2000)
    assert model.n_estimators_ == 0
    assert len(set(model.predict(X))) == 1
    assert model.apply(X).shape == (2000, 0)
    assert not model.feature_importances_.any()


@each(BOOSTERS)
@pytest.mark.parametrize(("fraction", "n_trained"), [(0.25, 450), (100, 500)])
def test_early_stopping_on_held_out_rows(kind, fraction, n_trained):
    X, y = data_for(kind, 600)
    model = small(kind, n_estimators=500, learning_rate=0.5, early_stopping=True)
    model.set_params(validation_fraction=fraction).fit(X, y)
    assert {tree.n_node_samples[0] for tree in trees_of(model)} == {n_trained}
    assert model.validation_score_.argmax() == model.n_estimators_ > 0
    assert len(model.validation_score_) == model.n_estimators_ + 11
    shorter = small(kind).set_params(**model.get_params() | {"n_estimators": model.n_estimators_})
    assert_array_equal(output(shorter.fit(X, y), X), output(model, X))


def test_validation_rows_teach_the_model_nothing():
    class Watching(fk.losses.SquaredError):
        def loss(self, y, raw):
            if len(y) < 200:
                self.held_out = y.copy()
            return super().loss(y, raw)

    X, y = data_for(REGRESSOR, 500)
    weight = np.random.default_rng(0).uniform(1, 2, len(y))
    options = {"min_samples_leaf": 10, "l2_regularization": 1.0}
    model = small(
        REGRESSOR, loss=Watching(), early_stopping=True, validation_fraction=0.1, **options
    ).fit(X, y, weight)
    held = np.isin(y, model.loss_.held_out)
    assert held.sum() == 50
    assert_same_trees(model, small(REGRESSOR, **options).fit(X, y, weight * ~held))
    loss = np.average((model.predict(X[held]) - y[held]) ** 2 / 2, weights=weight[held])
    assert_allclose(-model.validation_score_[-1], loss, rtol=1e-12)  # the order of a sum


def test_too_large_a_validation_set_is_refused():
    with pytest.raises(ValueError, match="validation_fraction"):
        small(REGRESSOR, early_stopping=True, validation_fraction=200).fit(*data_for(REGRESSOR))


class Spy(fk.losses.SquaredError):
    """Notes the rows of the first set that it scores, which is the validation set."""

    columns = ("row", "group")

    def loss(self, y, raw, row, group):
        self.held = getattr(self, "held", row)
        return super().loss(y, raw)


def held_rows(group, **arguments):
    X, y = data_for(REGRESSOR, 300)
    splitter = arguments.pop("validation_splitter", None)
    model = small(REGRESSOR, loss=Spy(), early_stopping=True, validation_splitter=splitter)
    model.fit(X, y, row=np.arange(300), group=group, **arguments)
    return model.loss_.held, trees_of(model)[0].n_node_samples[0]


@pytest.mark.parametrize("splitter", [None, KFold(7), GroupKFold(3), TimeSeriesSplit(6)], ids=str)
def test_the_inner_split_parts_no_query(splitter):
    query = np.arange(300) // 11
    held, n_trained = held_rows(query, validation_splitter=splitter)
    assert 0 < len(held) == np.isin(query, query[held]).sum() == 300 - n_trained


def test_the_inner_split_takes_groups_and_time():
    rows, groups = np.arange(300), np.array(list("abcdefghij") * 30)
    held, _ = held_rows(rows, groups=groups)
    assert len(held) == np.isin(groups, groups[held]).sum() == 60
    held, n_trained = held_rows(rows, validation_splitter=TimeSeriesSplit(2, gap=30))
    assert (held.tolist(), n_trained) == (list(range(200, 300)), 170)
    with pytest.raises(ValueError, match="groups must not part a query"):
        held_rows(rows // 2, groups=groups)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss", "accuracy"])
def test_the_users_own_validation_rows(form, scoring):
    X, y = data_for(CLASSIFIER, 400)
    y, weight = np.array(["a", "b", "c"])[y], np.arange(100) % 3
    X_val, y_val = form(X[300:]), y[300:]
    model = small(CLASSIFIER, scoring=scoring, early_stopping="auto", n_estimators=30)
    model.set_params(learning_rate=1.0, n_iter_no_change=3)
    model.fit(form(X[:300]), y[:300], X_val=X_val, y_val=y_val, sample_weight_val=weight)
    assert trees_of(model)[0].n_node_samples[0] == 300
    assert len(model.train_score_) == len(model.validation_score_) == model.n_estimators_ + 4
    scorer = get_scorer("neg_log_loss" if scoring == "loss" else scoring)
    best = scorer(model, X_val, y_val, sample_weight=weight)
    assert_allclose(model.validation_score_.max(), best)
    assert_allclose(model.train_score_[model.n_estimators_], scorer(model, form(X[:300]), y[:300]))


def test_validation_rows_may_lack_a_class_but_not_add_one():
    X, y = data_for(CLASSIFIER)
    model = small(CLASSIFIER).fit(X, y, X_val=X[y == 2], y_val=y[y == 2])
    assert model.n_estimators_ == 8
    assert_allclose(
        model.validation_score_[-1], np.log(model.predict_proba(X[y == 2])[:, 2]).mean()
    )
    with pytest.raises(ValueError, match=r"y_val.*classes \[3\]"):
        model.fit(X, y, X_val=X, y_val=y + 1)
    with pytest.raises(ValueError, match="y_val needs X_val"):
        model.fit(X, y, y_val=y)


def test_a_scorer_may_predict_other_rows():
    X, y = data_for(REGRESSOR)
    model = small(REGRESSOR, early_stopping=True, scoring=lambda model, *_: model.score(X, y))
    assert_allclose(model.fit(X, y).validation_score_[-1], model.score(X, y))


def test_a_callback_sees_each_score_and_can_stop():
    class Pruner(FitCallback):
        def setup(self, estimator, context):
            self.seen = []

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context):
            if context.task_name == "round":
                self.seen.append(estimator.validation_score_[-1])
            return len(self.seen) == 4

        def teardown(self, estimator, context):
            pass

    pruner = Pruner()
    model = REGRESSOR().set_callbacks(pruner).fit(*data_for(REGRESSOR))
    assert model.n_estimators_ == 4
    assert_array_equal(pruner.seen, model.validation_score_[1:])


@pytest.mark.parametrize("options", [{}, {"vector_leaves": True}])
def test_stages_are_the_shorter_fits(options):
    X, y = data_for(CLASSIFIER)
    model = small(CLASSIFIER, n_estimators=20, learning_rate=0.1, **options).fit(X, y)
    short = sklearn.clone(model).set_params(n_estimators=17).fit(X, y)
    for name in ("predict", "predict_proba", "decision_function", "predict_raw"):
        stages = list(getattr(model, f"staged_{name}")(X))
        assert len(stages) == 20
        assert_array_equal(stages[16], getattr(short, name)(X))


@each(BOOSTERS)
@pytest.mark.parametrize(
    "options",
    [
        {"subsample": 0.7, "early_stopping": True},
        {"ordered": True, "max_features_per_tree": 0.6},
        {"sampling": "goss", "vector_leaves": True},
        {"categorical_features": [4], "offset_column": 3},
    ],
    ids=str,
)
def test_a_warm_start_equals_one_longer_fit(kind, options):
    X, y = data_for(kind, 400)
    X[:, 4] = (X[:, 0] * 12).round()
    warm, whole = (
        small(kind, n_estimators=n, random_state=np.random.RandomState(1), **options).fit(X, y)
        for n in (10, 25)
    )
    warm.set_params(warm_start=True, n_estimators=25).fit(X, y)
    assert_same_trees(warm, whole)
    assert_array_equal(warm.validation_score_, whole.validation_score_)


def test_a_warm_start_keeps_its_trees_on_new_data_and_refuses_what_does_not_match():
    X, y = data_for(CLASSIFIER)
    model = small(CLASSIFIER, warm_start=True).fit(X, y)
    before = model.predict_raw(X)
    model.set_params(n_estimators=12).fit(X[y > 0], y[y > 0])
    assert_array_equal(list(model.staged_predict_raw(X))[7], before)
    assert log_loss(y[y > 0], model.predict_proba(X[y > 0]), labels=[0, 1, 2]) < 0.5
    for change, message in [
        ({"n_estimators": 3}, "keeps 12"),
        ({"vector_leaves": True}, "vector_leaves=False"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**{"n_estimators": 15} | change).fit(X, y)


def test_a_warm_start_continues_an_average():
    X, y = data_for(REGRESSOR)
    model = REGRESSOR(learning_rate=0.4, random_state=0).fit(X, y)
    before = model.predict(X)
    assert_array_equal(
        model.set_params(warm_start=True, n_estimators=999).fit(X, y).predict(X), before
    )
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(early_stopping=False).fit(X, y)


def claims(n_rows=2000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.random(n_rows), "log_years": rng.normal(size=n_rows)})
    return X, rng.poisson(np.exp(X["log_years"] + (X["age"] > 0.5)))


def test_an_offset_enters_the_baseline_and_must_come_again():
    X, y = claims()
    age, offset = X[["age"]], X["log_years"]
    model = small(REGRESSOR, loss="poisson", learning_rate=1e-12).fit(age, y, offset=offset)
    assert_allclose(model.predict(age, offset).sum(), y.sum())
    assert_allclose(model.predict_raw(age, offset), model.predict_raw(age, 0) + offset)
    assert model.score(age, y, offset=offset) > 0.5
    for call in (
        lambda: model.predict(age),
        lambda: list(model.staged_predict(age)),
        lambda: model.fit(age, y, offset=offset, X_val=age, y_val=y),
        lambda: model.predict(age, offset[:5]),
        lambda: model.predict(age, np.full(len(y), -np.inf)),
    ):
        with pytest.raises(ValueError, match="offset"):
            call()


def test_an_offset_column_is_no_feature_and_survives_cross_validation():
    X, y = claims()
    named = small(REGRESSOR, loss="poisson", offset_column="log_years").fit(X, y)
    given = small(REGRESSOR, loss="poisson").fit(X[["age"]], y, offset=X["log_years"])
    assert_array_equal(named.predict(X), given.predict(X[["age"]], X["log_years"]))
    assert_array_equal(named.predict(X[:1]), named.predict(X)[:1])
    assert named.feature_importances_.tolist() == [1, 0]
    assert cross_val_score(named, X, y, cv=2).min() > 0.5
    matrix = sparse.csr_array(X.to_numpy())
    by_index = small(REGRESSOR, loss="poisson", offset_column=1).fit(matrix, y)
    assert_array_equal(by_index.predict(matrix), named.predict(X))


def test_one_model_boosts_on_from_anothers_scores():
    X, y = data_for(CLASSIFIER)
    first = small(CLASSIFIER).fit(X, y)
    second = small(CLASSIFIER).fit(X, y, offset=first.predict_raw(X))
    losses = [
        log_loss(y, p)
        for p in (first.predict_proba(X), second.predict_proba(X, first.predict_raw(X)))
    ]
    assert losses[1] < 0.7 * losses[0]


def test_the_ranker_routes_its_queries():
    X, y = data_for(CLASSIFIER, 600)
    query = np.arange(600) % 40
    ranker = fk.GradientBoostingRanker(n_estimators=20, random_state=0)
    ranker.fit(X, y, group=query, X_val=X, y_val=y, group_val=query)
    assert_allclose(ranker.score(X, y, group=query), 1 + ranker.validation_score_.max())
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            ranker, X, y, cv=GroupKFold(2), params={"group": query, "groups": query}
        )
    assert scores.min() > 0.9
    with pytest.raises(ValueError, match="group"):
        ranker.fit(X, y)


def test_held_out_groups_learn_nothing_of_their_own_labels():
    rng = np.random.default_rng(0)
    group = np.arange(1000) % 100
    y = rng.normal(size=100)[group] + 0.1 * rng.normal(size=1000)
    model = REGRESSOR(learning_rate=0.4, categorical_features=[0], random_state=0)
    scores = model.fit(np.c_[group], y, groups=group).validation_score_
    assert scores.max() < 0.7 * scores[0]


def test_uneven_groups_and_rare_counts_leave_enough_to_train_on():
    X, y = data_for(REGRESSOR)
    for groups in (np.minimum(np.arange(200), 4), np.minimum(np.arange(200) // 3, 20)):
        model = REGRESSOR(learning_rate=0.4, random_state=0).fit(X, y, groups=groups)
        assert model.score(X, y) > 0.9
    counts = REGRESSOR("poisson", learning_rate=0.4).fit(X, np.arange(200) == 7)
    assert counts.predict(X).min() > 0


def test_a_scorer_gets_what_it_takes():
    X, y = data_for(CLASSIFIER)
    ranker = fk.GradientBoostingRanker(n_estimators=3, random_state=0)
    ranker.set_params(scoring=lambda model, X, y, group: model.score(X, y, group=group))
    ranker.fit(sparse.coo_array(X), y, np.full(200, 2), group=np.arange(200) % 20)
    assert ranker.validation_score_[-1] > ranker.validation_score_[0]


def test_mismatched_arguments_are_refused():
    X, y = data_for(REGRESSOR)
    with pytest.raises(ValueError, match="and an offset"):
        small(REGRESSOR, warm_start=True).fit(X, y, offset=y).fit(X, y)
    with pytest.raises(ValueError, match="offset_val needs offset"):
        small(REGRESSOR).fit(X, y, X_val=X, y_val=y, offset_val=y)
    for folds in ([0, -1], [0, -1] * 200, [-1] * 200):
        with pytest.raises(ValueError, match="validation_splitter gives no split"):
            small(REGRESSOR, validation_splitter=PredefinedSplit(folds)).fit(X, y)
