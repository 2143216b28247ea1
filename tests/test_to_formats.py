"""Exported models predict the same in ONNX Runtime, Treelite and scikit-learn."""

from exchanged import FRAME, FRAME_SIGNAL, GAPS, SHOP, SIGNAL, TOWN, N, around_thresholds, target

# isort: split
import functools
import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.base import clone, is_classifier

import forestkit as fk
from forestkit.interop import to_onnx, to_sklearn, to_treelite

FEW = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
AVERAGED = [
    (fk.DecisionTreeClassifier(), "names"),
    (fk.DecisionTreeRegressor(min_samples_split=N + 1), "number"),
    (fk.RandomForestClassifier(**FEW), "outputs"),
    (fk.RandomForestRegressor(**FEW), "number"),
    (fk.ExtraTreesClassifier(**FEW), "binary"),
    (fk.ExtraTreesRegressor(**FEW), "numbers"),
]
BOOSTED = [
    (fk.AdaBoostClassifier(**FEW), "binary"),
    (fk.AdaBoostClassifier(**FEW), "names"),
    (fk.GradientBoostingClassifier(**FEW), "binary"),
    (fk.GradientBoostingClassifier(**FEW), "names"),
    (fk.GradientBoostingClassifier(**FEW), "labels"),
    (fk.GradientBoostingClassifier(vector_leaves=True, **FEW), "classes"),
    (fk.GradientBoostingClassifier("exponential", **FEW), "binary"),
    (fk.GradientBoostingRegressor(**FEW), "numbers"),
    (fk.GradientBoostingRegressor("poisson", **FEW), "positive"),
]
MODELS = AVERAGED + BOOSTED


@functools.cache
def fitted(index):
    model = clone(MODELS[index][0]).fit(GAPS, target(MODELS[index][1]))
    return model, around_thresholds(model, GAPS)


def numbers(model, X, **more):
    if not is_classifier(model):
        return model.predict(X, **more)
    found = model.predict_proba(X, **more)
    return np.hstack(found) if isinstance(found, list) else found


def assert_onnx_agrees(model, X, **more):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    inputs = {"X": X}
    if isinstance(X, pd.DataFrame):
        types = {"tensor(double)": float, "tensor(string)": object, "tensor(int64)": np.int64}
        wanted = zip(X, session.get_inputs(), strict=False)
        inputs = {each.name: X[name].to_numpy(types[each.type]) for name, each in wanted}
    found = session.run(None, inputs | {name: a.reshape(len(X), -1) for name, a in more.items()})
    assert_allclose(found[-1], numbers(model, X, **more), 1e-12, 1e-12, strict=True)
    if is_classifier(model):
        assert_array_equal(found[0], model.predict(X, **more))


def assert_treelite_agrees(model, X, codes):
    exported = treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    found, expected = treelite.gtil.predict(exported, codes, nthread=1), numbers(model, X)
    found = found.reshape(len(X), -1)
    if found.shape[1] == 6:  # the first output has two classes, padded to three
        found = np.delete(found, 2, axis=1)
    # Treelite's softmax works in float32.
    assert_allclose(found, expected.reshape(len(X), -1)[:, -found.shape[1] :], 1e-6, 1e-12)


@pytest.mark.parametrize("index", range(len(MODELS)))
def test_onnx_and_treelite_agree_at_and_next_to_each_threshold(index):
    model, probes = fitted(index)
    assert_onnx_agrees(model, np.concatenate([probes, [[np.inf] * 3, [-np.inf] * 3]]))
    assert_treelite_agrees(model, probes, probes)


@pytest.mark.parametrize("index", range(len(AVERAGED)))
def test_scikit_learn_agrees_in_float32(index):
    model, probes = fitted(index)
    twin, probes = pickle.loads(pickle.dumps(to_sklearn(model))), probes.astype(np.float32)
    assert (type(twin).__module__[:7], type(twin).__name__) == ("sklearn", type(model).__name__)
    assert_allclose(numbers(twin, probes), numbers(model, probes), atol=1e-12)
    assert_array_equal(twin.apply(probes), model.apply(probes))
    assert_allclose(twin.feature_importances_, model.feature_importances_, atol=1e-9)
    assert tree.export_text(getattr(twin, "estimators_", [twin])[0])


def strangers(X):
    """With pairs, categories and missing values that the fit did not see."""
    moved = X.assign(shop=np.roll(X["shop"].astype(float), 1), town=X["town"].astype(object))
    moved.loc[:20, "town"], moved.loc[10:30, "shop"] = "Nowhere", 4.0
    return pd.concat([X.astype({"shop": float, "town": object}), moved])


@pytest.mark.parametrize(
    "model",
    [
        fk.RandomForestRegressor(n_estimators=3, random_state=0),
        fk.GradientBoostingRegressor(target_statistics=False, **FEW),
    ],
)
def test_sets_of_categories(model):
    model.fit(FRAME, FRAME_SIGNAL)
    assert any(each.on_set.any() for each in model._ensemble.trees)
    X = strangers(FRAME)
    assert_onnx_agrees(model, X)
    assert_treelite_agrees(model, X, fk.inspection.shap_values(model, X).data)


def test_a_default_booster_with_lookups_of_columns_and_pairs():
    X = pd.concat([FRAME] * 8, ignore_index=True)
    y = np.tile((TOWN + SHOP) % 2 + SHOP % 3 > 1, 8)
    model = fk.GradientBoostingClassifier(n_estimators=5, random_state=0).fit(X, y)
    used = np.concatenate([each.splits["feature"] for each in model._ensemble.trees])
    assert [1, 3] in np.sort(model._schema.origins[used]).tolist()
    assert_onnx_agrees(model, strangers(FRAME))
    with pytest.raises(ValueError, match=r"target statistics of the columns \['town', 'shop'\]"):
        to_treelite(model)


def test_awkward_columns():
    X = pd.DataFrame(
        {
            "label": pd.Categorical(2**60 + TOWN),
            "Gather_1": pd.Categorical(SHOP % 2 > 0),
            "": pd.Categorical([None] * N),
            "name": np.array(["東京", 'a"b', ""])[SHOP % 3],
            "since": (1_700_000_000 + SHOP).astype("M8[s]"),
        }
    )
    assert_onnx_agrees(fk.DecisionTreeClassifier().fit(X, (TOWN + SHOP) % 3 > 0), X)


def test_offsets_and_sorted_quantiles():
    X = np.column_stack([GAPS, SIGNAL / 2])
    model = fk.GradientBoostingRegressor("poisson", offset_column=3, **FEW)
    assert_onnx_agrees(model.fit(X, target("positive"), offset=SIGNAL / 9), X, offset=SIGNAL / 7)
    with pytest.raises(ValueError, match="offset"):
        to_treelite(model)
    model = fk.GradientBoostingRegressor(fk.losses.Quantile([0.5, 0.51]), **FEW).fit(GAPS, SIGNAL)
    assert (np.diff(model.predict_raw(GAPS)) < 0).any()
    assert_onnx_agrees(model, GAPS)
    with pytest.raises(ValueError, match="'sorted'"):
        to_treelite(model)


def test_what_cannot_be_expressed_is_refused_by_name():
    class Cubed(fk.losses.SquaredError):
        def inverse_link(self, raw):
            return raw**3

    booster = fk.GradientBoostingRegressor(Cubed(), **FEW).fit(GAPS, SIGNAL)
    for export in (to_onnx, to_treelite):
        with pytest.raises(ValueError, match="inverse_link"):
            export(booster)
    with pytest.raises(TypeError, match="tree or forest"):
        to_sklearn(fitted(len(AVERAGED))[0])
    with pytest.raises(TypeError, match="StackingRegressor"):
        to_onnx(fk.StackingRegressor([]))
    mixed = fk.DecisionTreeRegressor().fit(pd.DataFrame({"id": ["a", 1]}), [0, 1])
    with pytest.raises(ValueError, match="column 'id' are not all text"):
        to_onnx(mixed)
    with pytest.raises(ValueError, match=r"\['id'\] hold categories"):
        to_sklearn(mixed)
    with pytest.warns(UserWarning, match=r"float32.*columns \[0\]"):
        to_sklearn(fk.DecisionTreeRegressor().fit([[1.7e9], [1.7e9 + 1]], [0, 1]))
