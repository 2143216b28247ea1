"""The same data in any container and type gives the same model."""

import datetime
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import (
    CLASSIFIERS,
    REGRESSORS,
    WITH_ADABOOST,
    assert_same_trees,
    each,
    exact,
    output,
    small,
)

import forestkit as fk

DAY = datetime.datetime(2024, 5, 17)
UTC = datetime.UTC
# For each kind of value: how to make it from a small integer, and the types that can hold it.
KINDS = {
    "integers": (
        int,
        ["Int64", "UInt8", "Float32", "float32", "int16[pyarrow]", object, pd.SparseDtype(float)],
        [pl.Int8, pl.UInt64, pl.Float32, pl.Float64],
        [pa.int64(), pa.float32(), pa.uint16()],
    ),
    "decimals": (Decimal, [object], [pl.Decimal(9, 2)], [pa.decimal128(9, 2)]),
    "booleans": (
        lambda i: i % 2 == 0,
        ["boolean", object, "bool[pyarrow]"],
        [pl.Boolean],
        [pa.bool_()],
    ),
    "text": (
        lambda i: f"é{i}",
        ["category", "string", "string[python]", "str", object, pd.ArrowDtype(pa.string())],
        [pl.String, pl.Categorical, pl.Enum([f"é{i}" for i in range(20, -1, -1)])],
        [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    ),
    "bytes": (lambda i: bytes([65 + i]), [object], [pl.Binary], [pa.binary()]),
    "instants": (
        lambda i: DAY + datetime.timedelta(milliseconds=101 * i),
        ["M8[ms]", "M8[ns]", object, "timestamp[us][pyarrow]"],
        [pl.Datetime("ms"), pl.Datetime("ns")],
        [pa.timestamp("ms"), pa.timestamp("ns")],
    ),
    "zoned": (
        lambda i: DAY.replace(tzinfo=UTC) + datetime.timedelta(hours=i),
        ["datetime64[s, UTC]", "datetime64[ns, Asia/Tokyo]", object],
        [pl.Datetime("us", "Europe/Paris")],
        [pa.timestamp("s", "America/Lima")],
    ),
    "days": (
        lambda i: DAY.date() + datetime.timedelta(i),
        [object, "M8[s]", "date32[pyarrow]"],
        [pl.Date],
        [pa.date32()],
    ),
    "durations": (
        lambda i: datetime.timedelta(seconds=i),
        ["m8[s]", "m8[ns]", object, "duration[ms][pyarrow]"],
        [pl.Duration("ms")],
        [pa.duration("us")],
    ),
    "times": (lambda i: datetime.time(i), [object], [pl.Time], [pa.time64("us")]),
}


def frames_of(kind, numbers):
    make, in_pandas, in_polars, in_arrow = KINDS[kind]
    values = [None if i < 0 else make(i) for i in numbers.tolist()]
    noise = np.sin(np.arange(len(values)))
    return [
        *(pd.DataFrame({"x": pd.Series(values, dtype=each), "n": noise}) for each in in_pandas),
        *(pl.DataFrame({"x": pl.Series(values, dtype=each), "n": noise}) for each in in_polars),
        *(
            pa.table({"x": pa.chunked_array([values[:7], values[7:]], each), "n": noise})
            for each in in_arrow
        ),
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("least", [-1, 0], ids=["gaps", "whole"])
def test_every_type_of_column(kind, least):
    numbers = np.random.default_rng(0).integers(least, 9, 80)
    y = numbers * 5 % 9 if kind != "booleans" else np.where(numbers < 0, 2, numbers % 2)
    first, *others = frames_of(kind, numbers)
    model = fk.DecisionTreeRegressor(random_state=0).fit(first, y)
    assert_array_equal(model.predict(first), y)
    assert (model.is_categorical_ is not None) == (kind in ("text", "bytes"))
    for frame in others:
        assert_same_trees(fk.DecisionTreeRegressor(random_state=0).fit(frame, y), model)
        assert_array_equal(model.predict(frame), y)
        assert_array_equal([model.predict(frame[i : i + 1])[0] for i in range(12)], y[:12])


@each(WITH_ADABOOST)
def test_a_mixed_frame_gives_the_model_of_its_numbers(kind):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(n, size=400) for n in (5, 2, 50, 90)]).astype(float)
    y = (X.sum(axis=1) % 3).astype(int)
    X[rng.random(X.shape) < 0.1] = np.nan
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"b": "boolean", "c": "Int64"})
    frame["a"] = frame["a"].map("level {}".format, na_action="ignore").astype("category")
    expected = output(small(kind, categorical_features=[0, 3]).fit(X, y), X)
    for data in (frame, pl.from_pandas(frame), pa.RecordBatch.from_pandas(frame)):
        model = pickle.loads(pickle.dumps(small(kind, categorical_features=["d"]).fit(data, y)))
        assert_array_equal(output(model, data), expected)
        assert_array_equal(output(model, data[5:6]), expected[5:6])
    for data in (frame.to_numpy(), frame.to_numpy().tolist()):
        model = small(kind, categorical_features=[0, 3]).fit(data, y)
        assert_array_equal(output(model, data), expected)


@each(WITH_ADABOOST)
def test_categories_match_by_value(kind):
    frame = pd.DataFrame({"animal": pd.Categorical(["ant", "bee", "cow"])})
    model = exact(kind).fit(frame, [1, 2, 3])
    assert model.categories_[0].tolist() == ["ant", "bee", "cow"]
    other = pd.DataFrame({"animal": pd.Categorical(["cow", "ant"], ["cow", "ant"])})
    assert_allclose(model.predict(other), [3, 1])
    unseen = pd.DataFrame({"animal": ["yak", None]})
    assert_array_equal(*output(model, unseen))
    assert_array_equal(output(model, unseen[:1]), output(model, pd.DataFrame({"animal": [np.nan]})))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([2**60 + 1, 2**60 + 2, 2**60 + 3]),
        pd.Series([2**60 + 1, 2**60 + 2, None], dtype="Int64"),
        pd.cut(pd.Series([1, 2, 3]), 3),
        pd.Series(["a", 1, (2, 3)]),
        pd.Series(pd.period_range("2020-01", periods=3, freq="M")),
        pd.Series(pd.date_range("2020", periods=3)),
    ],
    ids=lambda column: str(column.dtype),
)
def test_any_values_can_be_categories(column):
    frame = column.to_frame("x")
    model = fk.DecisionTreeRegressor(categorical_features=["x"]).fit(frame, [5, 1, 3])
    assert_array_equal(model.predict(frame[::-1]), [3, 1, 5])
    assert_array_equal([model.predict(frame[i : i + 1])[0] for i in range(3)], [5, 1, 3])


@each(WITH_ADABOOST)
@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
def test_other_columns_are_refused_by_name(kind, frame_of):
    model = small(kind).fit(frame_of({"age": [1, 2], "town": ["x", "y"]}), [0, 1])
    with pytest.raises(ValueError, match=r"same order.*\n- age\n- town"):
        model.predict(frame_of({"town": ["x"], "age": [1]}))
    with pytest.raises(ValueError, match=r"(?s)unseen.*city.*missing.*town"):
        model.predict(frame_of({"age": [1], "city": ["x"]}))
    with pytest.raises(ValueError, match="'age' of X holds categories, such as '1', but it held"):
        model.predict(frame_of({"age": ["1"], "town": ["x"]}))
    with pytest.raises(ValueError, match="'town' of X holds numbers"):
        model.predict(frame_of({"age": [1], "town": [0]}))
    with pytest.raises(ValueError, match="'age' of X holds dates"):
        model.predict(frame_of({"age": [DAY], "town": ["x"]}))


def test_labels_that_are_no_strings_must_match_too():
    model = fk.DecisionTreeRegressor().fit(pd.DataFrame(np.eye(2)), [0, 1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(np.eye(2))[[1, 0]])


@each(WITH_ADABOOST)
def test_odd_names(kind):
    names = ["x[0]<1", 'a, "b": c', "größe", "two\nlines"]
    frame = pd.DataFrame(np.eye(4), columns=names)
    model = pickle.loads(pickle.dumps(exact(kind).fit(frame, [0, 1, 0, 1])))
    assert model.feature_names_in_.tolist() == names
    assert_allclose(model.predict(frame), [0, 1, 0, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"a": [[1], [2]]}), "'a' of X cannot be read"),
        (pl.DataFrame({"a": [[1], [2]]}), "'a' of X cannot be read"),
        (pd.DataFrame({"a": [1j, 2j]}), "'a' of X cannot be read"),
        (pd.DataFrame({"a": [10**400, 1]}, dtype=object), "'a' of X cannot be read"),
        (pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), r"more than one column named \['a'\]"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (pd.DataFrame(index=[0, 1]), "0 feature"),
        (pl.LazyFrame({"a": [1, 2]}), "collect"),
    ],
)
def test_bad_frames(frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fk.DecisionTreeRegressor().fit(frame, [0, 1])


@each(REGRESSORS)
def test_columns_of_nothing(kind):
    columns = {"a": [None] * 4, "b": [0, 1, 2, 3], "c": [None] * 4}
    for frame in (
        pd.DataFrame(columns).astype({"c": "category"}),
        pl.DataFrame(columns).cast({"c": pl.Categorical}),
        pa.table(columns),
    ):
        assert_allclose(exact(kind).fit(frame, [0, 0, 1, 1]).predict(frame), [0, 0, 1, 1])


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, np.asarray])
def test_large_data_is_read_in_blocks_and_left_as_it_is(frame_of):
    X = np.random.default_rng(0).integers(100, size=(100_000, 60), dtype=np.int16)
    frame, y = frame_of(X.copy()), X[:, 0] % 7
    model = small(fk.GradientBoostingRegressor, n_estimators=2, n_jobs=1)
    tracemalloc.start()
    predictions = model.fit(frame, y).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size / 2
    assert_array_equal(np.asarray(frame), X)
    assert_array_equal(model.set_params(n_jobs=2).predict(frame), predictions)
    assert_array_equal(model.fit(X.astype(float), y).predict(X.astype(float)), predictions)


def test_masked_values_are_missing():
    X = np.ma.array([[0], [1], [2], [3]], mask=[0, 1, 1, 0])
    assert fk.DecisionTreeRegressor().fit(X, [0, 1, 1, 0]).predict([[np.nan]]) == 1


@each([CLASSIFIERS[0], CLASSIFIERS[1], CLASSIFIERS[-1]])
@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["b", "a"], dtype="category"),
        pd.Series([7, 3], dtype="Int64"),
        pd.Series([True, False], dtype="boolean"),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pa.array(["b", "a"]),
        np.array([7, 3], object),
        np.array([7, "a"], object),
        np.array([b"b", b"a"]),
        np.array([DAY.date(), datetime.date.min]),
        np.array(["2020", "2019"], "M8[D]"),
        np.array([2**63 + 2, 2**63 + 1], np.uint64),
    ],
    ids=lambda labels: str(np.asarray(labels).dtype),
)
def test_labels_come_back_as_given(kind, labels):
    given, predicted = (
        np.asarray(labels).tolist(),
        exact(kind).fit(np.eye(2), labels).predict(np.eye(2)),
    )
    assert [(type(a), a) for a in predicted.tolist()] == [(type(a), a) for a in given]


@pytest.mark.parametrize(
    "y", [["a", None], pd.Series([1, None], dtype="Int64"), pd.Series(["a", None], dtype="string")]
)
@each([fk.DecisionTreeClassifier, fk.DecisionTreeRegressor])
def test_missing_targets_are_refused(kind, y):
    with pytest.raises(ValueError, match="y contains"):
        kind().fit(np.eye(2), y)


GAPPY_DICTIONARY = pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()])


@pytest.mark.parametrize(
    "y",
    [
        ["a", np.nan, "b"],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.ma.array(["a", "b", "c"], mask=[0, 1, 0]),
        GAPPY_DICTIONARY,
        pa.table({"y": GAPPY_DICTIONARY, "z": [1, 2, 3]}),
    ],
    ids=lambda y: type(y).__name__,
)
def test_a_missing_label_is_never_read_as_a_class(y):
    with pytest.raises(ValueError, match="y contains"):
        fk.DecisionTreeClassifier().fit(np.eye(3), y)


@pytest.mark.parametrize("name", ["sample_weight", "group"])
def test_masked_weights_and_queries_are_refused(name):
    arguments = {"group": [1, 1, 1], name: np.ma.array([1, 2, 3], mask=[0, 1, 0])}
    with pytest.raises(ValueError, match=f"{name} (contains NaN|has missing)"):
        fk.GradientBoostingRanker().fit(np.eye(3), [0, 1, 2], **arguments)


def test_a_list_of_labels_keeps_each_ones_type():
    y = ["1", 1, "b"]
    assert fk.DecisionTreeClassifier().fit(np.eye(3), y).predict(np.eye(3)).tolist() == y


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
def test_targets_and_weights_may_be_frames(frame_of):
    y, weight = frame_of({"y": [0, 4]}), frame_of({"w": [1, 3]})
    assert fk.DecisionTreeRegressor().fit([[0], [0]], y, weight).predict([[0]]) == [3]


def dictionary(indices, values):
    return pa.DictionaryArray.from_arrays(indices, values)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.Categorical(2**60 + np.array([0, 1, 0, 2])), "beside": 0.5}),
        pd.DataFrame({"x": pd.array([2**62 + 1, None, 2**62 + 1, 3], "int64[pyarrow]")}),
        pd.DataFrame({"x": pd.array([pd.Timestamp.min, None, pd.Timestamp.min, DAY], "M8[ns]")}),
        pl.DataFrame({"x": pl.Series([1, 2, 1, 3], dtype=pl.Int128)}),
        pa.table({"x": dictionary([0, 1, 2, 3], list("abac"))}),
        pa.table({"x": pa.chunked_array([dictionary([0, 1], ["a", x]) for x in (None, "c")])}),
        pa.table({"x": pa.array(["a", None, "a", "c"], pa.string_view())}),
        pa.table({"x": dictionary([0, 1, 0, 2], pa.array(list("abc"), pa.string_view()))}),
    ],
    ids=["ids", "vast", "earliest", "int128", "twice", "null", "view", "views"],
)
def test_odd_columns_whole_and_row_by_row(frame):
    y = [5, 1, 5, 3]
    model = fk.DecisionTreeRegressor().fit(frame, y)
    assert_array_equal(model.predict(frame), y)
    assert_array_equal([model.predict(frame[i : i + 1])[0] for i in range(4)], y)


@pytest.mark.parametrize("max_bins", [None, 255])
def test_a_warm_start_on_rows_that_lack_a_category(max_bins):
    X, y = pd.DataFrame({"x": list("abcde")}), np.array([0, 9, 1, 7, 3])
    model = exact(fk.GradientBoostingRegressor, n_estimators=1, warm_start=True, max_bins=max_bins)
    model.fit(X, y).set_params(n_estimators=2).fit(X[1:], later := [11, -1, 12, 3])
    assert_allclose(model.predict(X[1:]), later)


def test_periods_are_dates():
    months = pd.DataFrame({"x": pd.period_range("2020-01", periods=4, freq="M")})
    model = fk.DecisionTreeRegressor().fit(months[:3], [0, 0, 1])
    assert_array_equal(model.predict(months), [0, 0, 1, 1])


def test_dates_as_categories_match_in_any_type():
    frames = frames_of("days", np.arange(9))
    frames.append(frames[1].astype({"x": "category"}))
    for fitted in frames:
        model = fk.DecisionTreeRegressor(categorical_features=["x"], monotonic_cst=[0, 1])
        y = -np.sin(np.arange(9))
        model.fit(fitted, y)
        for frame in frames:
            assert_array_equal(model.predict(frame), model.predict(fitted))
            assert model.predict(frame[3:4]) == model.predict(fitted)[3]


@each(REGRESSORS)
@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_without_type_or_value_may_later_hold_anything(kind, frame_of):
    model = exact(kind).fit(frame_of({"a": [None, None], "b": [0, 1]}), [0, 1])
    for values in (["x", "y"], [1, 2], [DAY, DAY]):
        assert_allclose(model.predict(frame_of({"a": values, "b": [0, 1]})), [0, 1], atol=1e-9)


def test_unseen_numbers_are_missing_among_mixed_categories():
    model = fk.DecisionTreeRegressor().fit(pd.DataFrame({"x": [1, "?", None]}), [0, 1, 2])
    assert_array_equal(model.predict(pd.DataFrame({"x": [7, 8]})), [2, 2])


def test_a_cell_that_holds_an_array_is_not_missing():
    model = fk.DecisionTreeRegressor().fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    with pytest.raises(TypeError, match="'x' of X cannot be read"):
        model.predict(pd.DataFrame({"x": [np.ones(2)]}))


def test_categorical_features_may_name_tuples_or_nothing():
    frame = pd.DataFrame({("a", "x"): [0, 1], ("a", "y"): [0, 1]})
    model = fk.DecisionTreeRegressor(categorical_features=[("a", "y")]).fit(frame, [0, 1])
    assert model.is_categorical_.tolist() == [False, True]
    model.set_params(categorical_features=[]).fit(sparse.eye(2), [0, 1])
    assert_array_equal(model.predict(sparse.eye(2)), [0, 1])
