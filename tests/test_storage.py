import copy
import datetime
import json
import os
import pickle
import zipfile
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from custom import LinEx, Tsallis
from fuzz import fuzz
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER, fitted, outputs
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from support import ESTIMATORS, assert_same_trees, data_for, each, output, small

import forestkit as fk
from forestkit.interop import from_model
from forestkit.storage import _file

BOOSTER = fk.GradientBoostingRegressor
X, Y = data_for(BOOSTER)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.forestkit"


def reloaded(model, path):
    fk.save(model, path)
    return fk.load(path)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    contents["model.json"] = change(contents["model.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def test_every_kind_of_model_comes_back_whole(path):
    for model in fitted().values():
        for twin in (reloaded(model, path), pickle.loads(pickle.dumps(model))):
            assert_array_equal(outputs(twin), outputs(model), strict=True)
            assert repr(twin) == repr(model)
            assert vars(twin).keys() == vars(model).keys()


@pytest.mark.parametrize("folder", sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)
def test_models_of_every_version_predict_as_they_did(folder):
    pickled = pickle.loads((folder / "models.pickle").read_bytes())
    with np.load(folder / "outputs.npz") as recorded:
        for name, expected in recorded.items():
            model = fk.load(folder / f"{name}.forestkit")
            # A stack's last step runs through BLAS.
            assert_allclose(outputs(model), expected, rtol=1e-12 * ("Stacking" in name))
            if name in pickled:
                assert_array_equal(outputs(pickled[name]), expected)


@each(ESTIMATORS)
def test_trees_keep_every_bit_and_a_fit_can_go_on(kind, path):
    X, y = data_for(kind, 700, missing=0.1)
    X[:, 4] = (X[:, 0] * 20).round()
    model = small(kind, categorical_features=[4], random_state=np.random.RandomState(0)).fit(X, y)
    twin = reloaded(model, path)
    assert_same_trees(twin, model)
    more = {"warm_start": True, "n_estimators": 9} if "warm_start" in model.get_params() else {}
    assert_same_trees(*(each.set_params(**more).fit(X, y) for each in (twin, model)))
    assert reloaded(kind(max_depth=3), path).get_params() == kind(max_depth=3).get_params()


@pytest.mark.parametrize(
    "values",
    [
        [b"\xff", b"", b"a"],
        [Decimal("0.1"), Decimal(2), Decimal(3)],
        [2**70, -np.inf, 0.1],
        ["\x00é", "", ("a", 1)],
        [datetime.date(2020, 1, 2), datetime.time(3), datetime.timedelta(1, 2, 3)],
        [np.float32(0.1), np.str_("a"), np.True_],
        pd.cut([1, 2, 3], 3),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.date_range("2020-01-01 00:00:00.000000001", periods=3, tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2, 3], "ms"),
    ],
    ids=range(10),
)
def test_categories_of_any_type(values, path):
    frame = pd.DataFrame({"x": pd.Categorical(pd.Series(list(values), dtype=object))})
    twin = reloaded(fk.DecisionTreeRegressor().fit(frame, [3, 1, 2]), path)
    assert_array_equal(twin.predict(frame), [3, 1, 2])


def test_models_with_extras_and_imported_ones(path):
    models = [
        fk.DecisionTreeRegressor(ccp_alpha="cv", max_depth=np.int64(3)),
        fk.RandomForestRegressor(30, honest=True, oob_score=True, keep_targets=True, max_bins=9),
        BOOSTER(learning_rate=0.5, offset_column=4, monotonic_cst=np.eye(5)[0]),
    ]
    imported = from_model(RandomForestRegressor(2).fit(X, Y))
    for model in (imported, *(model.fit(X, Y) for model in models)):
        twin = reloaded(model, path)
        assert_array_equal(twin.predict(X), model.predict(X))
        assert [name for name in vars(model) if name not in vars(twin)] == []


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def fill_the_disk(state, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    model = small(BOOSTER).fit(X, Y)
    fk.save(model, path)
    path.chmod(0o600)
    fk.save(model, path)
    monkeypatch.setattr(_file, "_write", fill_the_disk)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        fk.save(BOOSTER(), path)
    assert_same_trees(fk.load(path), model)
    assert (os.listdir(path.parent), path.stat().st_mode & 0o777) == ([path.name], 0o600)


def test_plugins_that_prediction_does_not_need_may_be_unregistered(path):
    for model, y in [
        (small(BOOSTER, loss=LinEx()), Y),
        (small(fk.RandomForestClassifier, criterion=Tsallis()), Y > 0),
    ]:
        twin = reloaded(reloaded(model.fit(X, y), path), path)
        assert_array_equal(output(twin, X), output(model, X))
        with pytest.raises(fk.PluginError, match=r"(LinEx|Tsallis).*no registered name"):
            twin.fit(X, y)


def test_a_missing_package_is_named_and_never_imported(path):
    model = small(BOOSTER, loss=fk.losses.Tweedie(1.2)).fit(X, abs(Y))
    assert reloaded(model, path).loss_.power == 1.2
    rewrite(path, lambda text: text.replace('"package":"forestkit"', '"package":"antigravity"'))
    assert_array_equal(fk.load(path).predict(X), model.predict(X))
    rewrite(path, lambda text: text.replace('"link":"log"', '"link":null'))
    assert_array_equal(fk.load(path).predict_raw(X), model.predict_raw(X))
    with pytest.raises(fk.PluginError, match="Install the package 'antigravity'"):
        fk.load(path).predict(X)


def test_what_only_a_fit_needs_is_marked_as_not_saved(path):
    model = small(BOOSTER, scoring=lambda *_: 0, validation_splitter=KFold(), interaction_cst=[{0}])
    twin = reloaded(model.fit(X, Y), path)
    assert_array_equal(twin.predict(X), model.predict(X))
    assert twin.interaction_cst == [[0]]
    with pytest.raises(ValueError, match="KFold, which was not saved"):
        twin.fit(X, Y)


def test_a_metric_that_was_not_saved_is_not_replaced(path):
    model = fk.RandomForestRegressor(30, oob_score=lambda *_: 0, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match="which was not saved"):
        reloaded(model, path).oob_curve(X, Y)


def test_other_containers_keep_their_contents(path):
    labels = np.array(["no", "yes"], "T")[(Y > 0) * 1]
    model = fk.DecisionTreeClassifier(class_weight=Counter(no=1, yes=3)).fit(X, labels)
    twin = reloaded(model, path)
    assert twin.class_weight == {"no": 1, "yes": 3}
    assert twin.predict(X).tolist() == model.predict(X).tolist()
    assert reloaded(BOOSTER(interaction_cst=({0}, {1})), path).interaction_cst == [[0], [1]]


def test_joblib_may_map_a_model_into_memory(path):
    model = small(fk.RandomForestRegressor, keep_targets=True).fit(X, Y)
    joblib.dump(model, path)
    twin = joblib.load(path, mmap_mode="r")
    assert_array_equal(twin.predict_quantiles(X), model.predict_quantiles(X))


class Squashed(LinEx):
    def inverse_link(self, raw):
        return np.tanh(raw)


class Subclass(fk.DecisionTreeRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "features", "message"),
    [
        (small(BOOSTER, loss=Squashed()), X, "inverse_link of Squashed.*Register it"),
        (fk.StackingRegressor([("near", KNeighborsRegressor())]), X, "KNeighborsRegressor.*pickle"),
        (Subclass(), X, "not Subclass"),
        (small(BOOSTER), pd.DataFrame({"x": [frozenset([0])] * len(X)}), "frozenset"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_still_pickles(model, features, message, path):
    with pytest.raises(ValueError, match=message):
        fk.save(model.fit(features, Y), path)
    assert not os.listdir(path.parent)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(twin.predict(features), model.predict(features))


def test_a_users_attributes_may_refer_back_to_a_pickled_model(path):
    for model in map(copy.deepcopy, fitted().values()):
        model.notes = {"about": model}, SimpleNamespace(about=model)
        for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
            assert twin.notes[0]["about"] is twin.notes[1].about is twin
        assert copy.copy(model).notes is model.notes
        with pytest.raises(ValueError, match=r"refers back to itself.*in notes"):
            fk.save(model, path)


def test_trees_that_were_trimmed_from_a_forest_are_not_saved(path):
    forest = fk.RandomForestRegressor(5, random_state=0).fit(X, Y)
    forest.estimators_ = forest.estimators_[:2]
    twin = reloaded(forest, path)
    assert len(np.load(path)["trees/sizes"]) == 2
    assert_array_equal(twin.predict(X), (forest[0].predict(X) + forest[1].predict(X)) / 2)


def test_a_newer_format_says_so(path):
    model = small(BOOSTER).fit(X, Y)
    fk.save(model, path)
    rewrite(path, lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(fk.ModelFileError, match=r"version 99.*Upgrade"):
        fk.load(path)
    pickled = pickle.dumps(model).replace(b"version\x94K\x01", b"version\x94K\x63")
    with pytest.raises(fk.ModelFileError, match="version 99"):
        pickle.loads(pickled)


def test_other_files_and_large_ones_are_refused(path):
    for content in (b"", pickle.dumps(BOOSTER())):
        path.write_bytes(content)
        with pytest.raises(fk.ModelFileError, match="cannot be loaded"):
            fk.load(path)
    fk.save(small(BOOSTER).fit(X, Y), path)
    with pytest.raises(fk.ModelFileError, match="max_bytes"):
        fk.load(path, max_bytes=1000)
    rewrite(path, lambda text: text.replace("GradientBoostingRegressor", "os.system"))
    with pytest.raises(fk.ModelFileError, match="damaged"):
        fk.load(path)


def test_what_would_send_compiled_code_out_of_bounds_is_refused(path):
    voters = small(fk.AdaBoostClassifier).fit(X, Y > 0)
    voters._shares = [shares[:1] for shares in voters._shares]

    forest = small(fk.RandomForestRegressor, keep_targets=True).fit(X, Y, np.arange(len(Y)))
    forest[0]._roster.targets.weight[0] = -1

    codes = np.arange(200).repeat(20)[:, np.newaxis]
    stump = fk.DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(codes, codes % 2)
    stump.tree_.levels[-2:] = stump.tree_.levels[:-3:-1].copy()

    for model, subject in [(voters, "shares"), (forest, "targets"), (stump, "sets")]:
        with pytest.raises(fk.ModelFileError, match=subject):
            reloaded(model, path)


def test_damaged_files_never_crash(tmp_path):
    n_refused, _ = fuzz(200, tmp_path)
    assert 100 < n_refused < 200


def test_swapped_arguments_are_named(tmp_path):
    for path in (tmp_path / "m.fk", str(tmp_path / "m.fk")):
        with pytest.raises(ValueError, match="the model first and the path second"):
            fk.save(path, BOOSTER())
