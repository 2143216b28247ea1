"""Ordinary inputs that have broken other libraries, for the estimators that other files leave out.

Those are AdaBoost, the ranker, stacks, and boosters under their automatic defaults.
"""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from support import exact, output

import forestkit as fk

SEEDED = {"random_state": 0, "n_jobs": 1}
# Each row comes so often that even two of them allow a booster its folds.
COPIES = 40


def stack(kind, tree):
    return kind([("tree", tree(random_state=0))], tree(random_state=0), cv=2)


def booster(kind):
    """With no number of rounds, it averages models that stop early."""
    return kind(learning_rate=1.0, tol=0.01, n_iter_no_change=1, max_features=None, **SEEDED)


MODELS = {
    "adaboost": lambda: fk.AdaBoostClassifier(n_estimators=3, max_depth=None, **SEEDED),
    "classifier": lambda: booster(fk.GradientBoostingClassifier),
    "regressor": lambda: booster(fk.GradientBoostingRegressor),
    "ranker": lambda: booster(fk.GradientBoostingRanker),
    "class_stack": lambda: stack(fk.StackingClassifier, fk.DecisionTreeClassifier),
    "value_stack": lambda: stack(fk.StackingRegressor, fk.DecisionTreeRegressor),
}
every_model = pytest.mark.parametrize("name", MODELS)
every_classifier = pytest.mark.parametrize("name", ["adaboost", "classifier", "class_stack"])


def fit(name, X, y, weight=None):
    extra = {"group": np.arange(len(y)) * 8 // len(y)} if name == "ranker" else {}
    return MODELS[name]().fit(X, y, sample_weight=weight, **extra)


def copies(data):
    if isinstance(data, pd.DataFrame):
        return pd.concat([data] * COPIES)
    return np.concatenate([data] * COPIES)


def learn(name, X, y, weight=None):
    return fit(name, copies(X), copies(y), None if weight is None else copies(weight))


def assert_learnt(model, X, y):
    """A classifier gives the labels, and any other model their order."""
    predictions = model.predict(X)
    if is_classifier(model):
        assert_array_equal(predictions, y)
    else:
        assert np.less.outer(predictions, predictions)[np.less.outer(y, y)].all()


COLUMNS = {
    "int64_timestamps": 1_700_000_000 + np.arange(4),
    "adjacent": 1 + np.finfo(float).eps * np.arange(4),
    "tiny": np.arange(1, 5) * 1e-12,
    "infinite": np.array([-np.inf, 0, 1, np.inf]),
}


@every_model
@pytest.mark.parametrize("column", COLUMNS)
def test_close_and_infinite_values_are_parted(name, column):
    X, y = COLUMNS[column][:, np.newaxis], [0, 1, 2, 3]
    assert_learnt(pickle.loads(pickle.dumps(learn(name, X, y))), X, y)


@pytest.mark.parametrize("name", ["regressor", "value_stack"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1, 1e9)])
def test_the_scale_and_origin_of_the_target(name, scale, shift):
    X, y = np.arange(4.0)[:, np.newaxis], np.array([1, 1, 5, 5])
    model = MODELS[name]().set_params(**{"tol": "auto"} if name == "regressor" else {})
    predictions = model.fit(copies(X), copies(y * scale + shift)).predict(X)
    assert_allclose((predictions - shift) / scale, y, atol=0.1)


@every_model
def test_an_unseen_nan_is_not_zero_and_a_column_of_nan_has_no_effect(name):
    X = np.column_stack([np.full(5, np.nan), [-2, -1, 5, 6, 7]])
    model = learn(name, X, [0, 0, 1, 1, 1])
    assert_array_equal(output(model, np.nan_to_num(X, nan=5)), output(model, X))
    assert_learnt(model, [[0, 0], [0, np.nan]], [0, 1])
    if "stack" not in name:
        assert_array_equal(model.feature_importances_, [0, 1])


@every_model
@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        ([1, np.nan, 3], None, r"\by\b"),
        ([0, 1, 1], [1, np.nan, 1], "sample_weight"),
        ([0, 1, 1], [0, 0, 0], "sample_weight"),
    ],
)
def test_bad_targets_and_weights_are_named(name, y, weight, message):
    with pytest.raises(ValueError, match=message):
        learn(name, np.eye(3), y, weight)


@every_model
def test_a_row_without_weight_moves_no_threshold(name):
    model = learn(name, [[0], [1], [10]], [0, 1, 1], [1, 0, 1])
    assert_array_equal(output(model, [[1], [4.9], [5.1]]), output(model, [[0], [0], [10]]))


@every_model
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_weights(name, scale):
    X, y = np.arange(4.0)[:, np.newaxis], [0, 0, 1, 1]
    assert_learnt(learn(name, X, y, np.full(4, scale)), X, y)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_bins_follow_the_weights_under_either_loss(loss):
    X, counts = np.arange(12.0)[:, np.newaxis], [1] * 9 + [6] * 3
    y, grid = X[:, 0] ** 2, np.linspace(-1, 12, 53)[:, np.newaxis]
    model = exact(fk.GradientBoostingRegressor, loss=loss, max_bins=4)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(grid)
    assert_allclose(model.fit(X, y, counts).predict(grid), repeated, rtol=1e-12)


@every_model
def test_categories_match_by_value_and_columns_by_name(name):
    frame = pd.DataFrame({"animal": pd.Categorical(["ant", "bee", "cow"]), 'a, "b":\n größe': 0})
    model = learn(name, frame, [1, 2, 3])
    other = frame[:2].assign(animal=pd.Categorical(["cow", "ant"], ["cow", "ant"]))
    assert_learnt(model, other, [3, 1])
    assert_array_equal(*output(model, other.assign(animal=["yak", None])))
    assert model.feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="beast"):
        model.predict(frame.rename(columns={"animal": "beast"}))


@pytest.mark.parametrize("name", ["adaboost", "classifier", "regressor", "ranker"])
def test_a_thousand_codes_and_unseen_ones(name):
    codes = np.random.default_rng(0).permutation(np.arange(1000).repeat(30))
    model = MODELS[name]().set_params(categorical_features=[0], n_estimators=2)
    extra = {"group": np.arange(len(codes)) // 10} if name == "ranker" else {}
    model.fit(codes[:, np.newaxis], codes % 3 == 1, **extra)
    assert_learnt(model, [[1], [257]], [1, 0])
    assert_array_equal(output(model, [[-1], [1000], [70_000]]), output(model, [[np.nan]] * 3))


@every_model
def test_nullable_columns_dates_and_polars_give_the_model_of_their_numbers(name):
    X = np.array([[1, 0.5, 1, 0], [np.nan, 1.5, 0, 1], [3, np.nan, 1, 2], [4, 2.5, np.nan, np.nan]])
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame = frame.astype({"a": "Int64", "b": "Float64", "c": "boolean"})
    frame["d"] = np.array([0, 1, 2, "NaT"], "M8[s]")
    y = [0, 1, 2, 1]
    expected = output(learn(name, X, y), X)
    for data in (copies(frame), pl.from_pandas(copies(frame).astype({"d": "M8[ms]"}))):
        model = fit(name, data, copies(y))
        assert_array_equal(output(model, frame.astype({"d": "M8[ns]"})), expected)


@every_model
def test_layouts_and_untidy_sparse_matrices(name, tmp_path):
    X, y = copies([[0.0, 2], [-1, 0], [3, 0]]), copies([0, 1, 2])
    expected = output(fit(name, X, y), X)
    np.save(tmp_path / "X.npy", X)
    indices = np.tile(np.array([1, 0], np.int64), len(X))
    untidy = sparse.csr_array((X[:, ::-1].ravel(), indices.copy(), 2 * np.arange(len(X) + 1)))
    for data in (
        X.astype(">f8"),
        X[::-1].repeat(2, axis=1)[::-1, ::2],
        np.asfortranarray(X),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        sparse.csc_matrix(X),
        untidy,
    ):
        assert_array_equal(output(fit(name, data, y), data), expected)
    assert_array_equal(untidy.indices, indices)


@every_classifier
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_of_one_row(name):
    y = np.repeat([0, 1, 2], [50, 1, 50])
    model = fit(name, np.arange(101.0)[:, np.newaxis], y)
    probabilities = model.predict_proba([[0], [100]])
    assert model.classes_.tolist() == [0, 1, 2]
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.argmax(axis=1).tolist() == [0, 2]


@every_classifier
def test_a_single_class(name):
    model = learn(name, np.eye(3), ["only"] * 3)
    assert model.predict(np.eye(3)).tolist() == ["only"] * 3
    assert_array_equal(model.predict_proba(np.eye(3)), np.ones((3, 1)))


@every_classifier
@pytest.mark.parametrize("labels", [["no", "yes"], [False, True]])
def test_labels_keep_their_type(name, labels):
    assert_array_equal(learn(name, np.eye(2), labels).predict(np.eye(2)), labels, strict=True)


@every_model
def test_threads_share_one_model(name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "id": rng.integers(40, size=400).astype(str)})
    model = fit(name, frame, frame["x"] > 0)
    parts = [frame[i::8] for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda part: output(model, part), parts))
    assert_array_equal(answers, [output(model, part) for part in parts])


def test_the_ranker_ignores_threads_under_sampling_and_weights():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(5000, 8)), rng.integers(1, 6, 250).repeat(20)
    y, group = (X[:, 0] > 0) + (X[:, 1] > 1) * 2, np.arange(5000) // 20
    first, *others = (
        fk.GradientBoostingRanker(n_estimators=3, subsample=0.6, n_jobs=n_jobs, random_state=0)
        .fit(X, y, weight, group=group)
        .predict(X)
        for n_jobs in (1, 2, 3, 7)
    )
    assert_array_equal(others, [first] * 3)


def test_the_ranker_keeps_a_monotone_constraint_among_gaps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.clip(X[:, 0] + np.sin(4 * X[:, 0]) + rng.normal(size=600) + 2, 0, 4).round()
    X[rng.random(X.shape) < 0.3] = np.nan
    model = MODELS["ranker"]().set_params(monotonic_cst=[1, 0], n_iter_no_change=5)
    model.fit(X, y, group=np.arange(600) // 20)
    for second in (np.nan, -1, 0, 1):
        scores = model.predict(np.column_stack([np.linspace(-3, 3, 200), np.full(200, second)]))
        assert np.diff(scores).min() >= 0
        assert scores[-1] > scores[0]
