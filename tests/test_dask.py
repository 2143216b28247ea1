"""Fits on real worker processes, held to the local fit bit for bit."""

import os
import pickle
import runpy
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from support import assert_same_trees, data_for, output

import forestkit as fk
import forestkit.dask as fd
from forestkit.boosting import _panel
from forestkit.dask._shard import own_rows
from forestkit.dask._shards import Shards, deal

REGRESSOR, CLASSIFIER = fd.GradientBoostingRegressor, fd.GradientBoostingClassifier
UNEVEN = (700, 0, 1, 1899, 400)
N_ROWS = sum(UNEVEN)
PLAIN = {"n_estimators": 3, "early_stopping": False, "random_state": 0}
WEIGHT = np.random.default_rng(0).lognormal(0, 2, N_ROWS) * (np.arange(N_ROWS) >= 701)

# One process runs them all, so that the cluster starts once.
pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def client():
    """Three workers, of which one has two threads. One process imports for all, and forks them."""
    options = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "silence_logs": 50}
    worker = {"multiprocessing-method": "forkserver", "profile.enabled": False}
    with dask.config.set({f"distributed.worker.{name}": each for name, each in worker.items()}):
        get_mp_context().set_forkserver_preload(["forestkit.dask", "dask.dataframe"])
        with LocalCluster(
            n_workers=0, threads_per_worker=1, memory_limit="2GB", **options
        ) as cluster:
            cluster.scale(2)
            cluster.new_spec["options"] = cluster.new_spec["options"] | {"nthreads": 2}
            cluster.scale(3)
            with Client(cluster) as client:
                client.wait_for_workers(3)
                yield client


def spread(data, lengths=UNEVEN):
    if isinstance(data, np.ndarray):
        return da.from_array(data, chunks=(lengths, *data.shape[1:]))
    ends = np.cumsum([0, *lengths])
    parts = [delayed(data.iloc[a:b]) for a, b in pairwise(ends)]
    return dd.from_delayed(parts, meta=data.iloc[:0])


def assert_as_local(model, X, y, lengths=UNEVEN, **arguments):
    local = clone(model.to_local()).fit(X, y, **arguments)
    others = {name: spread(each, (len(each) - 5, 5)) for name, each in arguments.items()}
    model.fit(spread(X, lengths), spread(y, lengths), **others)
    assert_same_trees(model, local)
    offset = {"offset": arguments["offset"]} if "offset" in arguments else {}
    method = "predict_proba" if hasattr(local, "predict_proba") else "predict"
    assert_array_equal(getattr(model, method)(X, **offset), getattr(local, method)(X, **offset))
    for name in ("validation_score_", "train_score_", "oob_score_"):
        assert_array_equal(getattr(model, name, 0), getattr(local, name, 0))
    return model


def table(kind, **shape):
    return data_for(kind, N_ROWS, **{"missing": 0.05} | shape)


def unreadable(array):
    def read(block):
        raise OSError("computed")

    return array.map_blocks(read, meta=array._meta)


def messy_frame():
    """Sorted, so that partitions differ in their categories, classes and gaps."""
    rng = np.random.default_rng(0)
    few, many = np.sort(rng.integers(0, 9, N_ROWS)), rng.integers(0, 300, N_ROWS)
    number = rng.normal(size=N_ROWS)
    X = pd.DataFrame(
        {
            "few": [f"kind {i}" for i in few],
            "many": pd.Categorical(many),
            "number": np.where(np.arange(N_ROWS) > 2900, np.nan, number),
            "late": [None] * 800 + [*rng.choice(["a", "b", "c"], N_ROWS - 800)],
            "when": pd.to_datetime(rng.integers(0, 10**9, N_ROWS), unit="s"),
            "rare": (np.arange(N_ROWS) % 140 == 0) * 1.0,
        }
    )
    signal = number + few % 2 + np.sin(many) + X["rare"] * 3
    return X, pd.Series(np.where(few > 6, "last", np.where(signal > 0.5, "high", "low")))


def test_no_client():
    """It comes first, while the cluster has not started."""
    with pytest.raises(ValueError, match=r"Open a distributed\.Client first"):
        REGRESSOR().fit(da.ones((9, 2)), da.ones(9))


@pytest.mark.parametrize(
    ("n_workers", "lengths"), [(1, UNEVEN), (2, UNEVEN), (3, UNEVEN), (2, (1000,) * 3)]
)
def test_any_workers_and_partitions(client, monkeypatch, n_workers, lengths):
    chosen = dict(list(client.nthreads().items())[:n_workers])
    monkeypatch.setattr(client, "nthreads", lambda: chosen)
    assert_as_local(REGRESSOR(**PLAIN, subsample=0.7), *table(REGRESSOR), lengths)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_leaf_nodes": 100, "min_samples_leaf": 2, "max_features": 0.5},
        {"max_leaf_nodes": None, "max_depth": 5, "max_features_per_tree": 3, "n_jobs": 3},
        {"grow_policy": "depthwise", "splitter": "random", "subsample": 1e-5},
        {"grow_policy": "symmetric", "min_samples_leaf": 100, "interaction_cst": "pairwise"},
        {"monotonic_cst": [1, -1, 0, 0, 0], "loss": "huber"},
        {"early_stopping": True, "n_estimators": 30, "learning_rate": 1.0, "n_iter_no_change": 2},
        {"early_stopping": True, "scoring": "r2", "validation_splitter": TimeSeriesSplit(3)},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_options(client, parameters):
    model = REGRESSOR(**PLAIN | parameters)
    assert_as_local(model, *table(REGRESSOR), (700, 1300, 1000), sample_weight=WEIGHT)


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_classes_and_their_weights(client, vector_leaves):
    model = CLASSIFIER(**PLAIN, class_weight="balanced", vector_leaves=vector_leaves)
    assert_as_local(model, *table(CLASSIFIER), sample_weight=WEIGHT)


def test_several_outputs_and_labels(client):
    X, y = table(REGRESSOR)
    Y = np.column_stack([y, y**2])
    assert_as_local(REGRESSOR(**PLAIN), X, Y, (1000, 2000), offset=Y / 3)
    assert_as_local(CLASSIFIER(**PLAIN, class_weight="balanced"), X, Y > 1, (1000, 2000))


def test_default_boosting_averages_its_models(client):
    X, y = data_for(REGRESSOR, 100)
    model = REGRESSOR(learning_rate=1.0, n_iter_no_change=2, max_leaf_nodes=3, random_state=0)
    assert assert_as_local(model, X, y, (60, 40), groups=np.arange(100) // 2).n_models_ == 4


@pytest.mark.parametrize("kind", [REGRESSOR, CLASSIFIER])
def test_a_panel_of_some_rows(client, monkeypatch, kind):
    monkeypatch.setattr(_panel, "PANEL_ROWS", 500)
    X, y = table(kind)
    y[1234] = y.max() + 1
    model = kind(**PLAIN | {"early_stopping": True}, validation_fraction=100, subsample=0.5)
    assert_as_local(model, X, y, sample_weight=WEIGHT)


@pytest.mark.parametrize(
    "model",
    [CLASSIFIER(**PLAIN), fd.RandomForestClassifier(5, random_state=0, max_bins=40)],
    ids=["boosting", "forest"],
)
def test_partitions_that_differ(client, model):
    X, y = messy_frame()
    assert_as_local(model, X, y)
    assert_array_equal(model.predict(spread(X)).compute(), model.predict(X))
    assert model.score(spread(X), spread(y)) == model.score(X, y)


@pytest.mark.parametrize("kind", [REGRESSOR, fd.RandomForestRegressor])
def test_a_source_in_no_fixed_order_keeps_its_rows_whole(client, kind):
    rows = pd.DataFrame({"x": np.arange(200) % 2, "y": np.arange(200) % 2 * 5.0})
    mixed = dd.from_pandas(rows, npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    model = kind(n_estimators=1).set_params(**{"learning_rate": 1.0} if kind is REGRESSOR else {})
    assert model.fit(mixed[["x"]], mixed["y"]).score(mixed[["x"]], mixed["y"]) > 0.9


def test_a_splitter_with_unknown_chunk_sizes(client):
    X, y = table(REGRESSOR)
    model = REGRESSOR(n_estimators=1, validation_splitter=TimeSeriesSplit(3), random_state=0)
    model.fit(spread(pd.DataFrame(X), (1000, 2000)).values, y)
    assert_same_trees(model, clone(model.to_local()).fit(X, y))


def test_ranking(client):
    X, y = table(CLASSIFIER)
    model, queries = (
        fd.GradientBoostingRanker(**PLAIN | {"early_stopping": True}),
        np.arange(N_ROWS) // 20,
    )
    assert_as_local(model, X, y, (1000, 1200, 800), group=queries)
    with pytest.raises(ValueError, match="all rows of a query must be in one partition"):
        model.fit(spread(X), y, group=queries)


def test_plugins(client):
    class Exposed(fk.losses.PointwiseLoss):
        columns = ("exposure",)

        def gradient(self, y, raw, exposure):
            return exposure * np.exp(raw) - y, exposure * np.exp(raw)

    class Gap(fk.criteria.Newton):
        def gain(self, left, right):
            return super().gain(left, right) * 3

    X, y = table(REGRESSOR)
    model = REGRESSOR(Exposed(), criterion=Gap(), **PLAIN)
    assert_as_local(model, X, np.abs(y), (1000, 2000), exposure=1 + WEIGHT % 1)


def test_validation_rows_of_ones_own(client):
    X, y = table(REGRESSOR)
    model = REGRESSOR(n_estimators=3, random_state=0)
    assert_as_local(model, X, y, (1000, 2000), X_val=X[:50], y_val=y[:50])


@pytest.mark.parametrize(
    "model",
    [
        fd.RandomForestRegressor(30, oob_score=True, keep_targets=True, max_depth=4),
        fd.ExtraTreesClassifier(7, honest=True, class_weight="balanced"),
    ],
    ids=["random", "extra"],
)
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_forests(client, model):
    X, y = table(type(model))
    assert_as_local(model.set_params(random_state=0), X, y, sample_weight=WEIGHT)


def test_a_forest_on_sparse_blocks(client):
    X, y = table(REGRESSOR, missing=0)
    X[X < 1] = 0
    model = fd.RandomForestRegressor(3, random_state=0)
    model.fit(spread(X).map_blocks(sparse.csr_array), y)
    assert_same_trees(model, clone(model.to_local()).fit(sparse.csr_array(X), y))


def test_a_forest_too_large_for_a_worker(client, monkeypatch):
    workers = {"workers": {"somewhere": {"nthreads": 1, "memory_limit": 100_000}}}
    monkeypatch.setattr(client, "scheduler_info", lambda **_: workers)
    with pytest.raises(ValueError, match=r"about \d+\.\d+ kiB, but the one at somewhere may use"):
        fd.RandomForestRegressor().fit(*map(da.from_array, table(REGRESSOR)))


def test_prediction_is_lazy(client):
    X, y = table(CLASSIFIER)
    model = CLASSIFIER(**PLAIN).fit(X, y, offset=np.zeros(N_ROWS))
    lazy = model.predict_proba(unreadable(spread(X)), 0)
    assert lazy.chunks == (UNEVEN, (3,))
    with pytest.raises(OSError, match="computed"):
        lazy.compute()
    for name in ("predict", "predict_proba", "decision_function"):
        method = getattr(model, name)
        assert_array_equal(method(spread(X), WEIGHT).compute(), method(X, WEIGHT), strict=True)
    forest = fd.RandomForestClassifier(3).fit(X, np.column_stack([y, y > 0]))
    for lazy, shares in zip(forest.predict_proba(spread(X)), forest.predict_proba(X), strict=True):
        assert_array_equal(lazy.compute(), shares)
    with pytest.raises(TypeError, match="takes rows in memory"):
        forest.decision_path(spread(X))


def test_predictions_line_up_with_their_frame(client, tmp_path):
    """Dask joins a file's partitions when few of its columns are read."""
    X, y = data_for(CLASSIFIER, 60)
    rows, labels = pd.DataFrame(X, columns=[*"abcde"]), np.array(["u", "v", "w"])[y]
    dd.from_pandas(rows, npartitions=4).to_parquet(tmp_path)
    read = dd.read_parquet(tmp_path)
    booster = CLASSIFIER(**PLAIN, min_samples_leaf=5).fit(rows[["a"]], labels, offset=rows["b"])
    forest = fd.RandomForestClassifier(3).fit(rows[["a"]], np.column_stack([y, y > 0]))
    found = read.assign(
        label=booster.predict(read[["a"]], read["b"]),
        share=booster.predict_proba(read[["a"]], read["b"])[2],
        second=forest.predict_proba(read[["a"]])[1][1],
    ).compute()
    assert_array_equal(found["label"], booster.predict(rows[["a"]], rows["b"]))
    assert_array_equal(found["share"], booster.predict_proba(rows[["a"]], rows["b"])[:, 2])
    assert_array_equal(found["second"], forest.predict_proba(rows[["a"]])[1][:, 1])
    with pytest.raises(ValueError, match="offset has 60 rows and X has nan"):
        booster.predict(read.values[:, :1], y)
    with pytest.raises(TypeError, match="must be a Dask array or dataframe"):
        booster.predict(delayed(X))


def test_a_subclass_is_scored_by_its_own_predictions(client):
    class Shifted(REGRESSOR):
        def predict(self, rows, offset=None):
            return super().predict(rows) + 5

    X, y = table(REGRESSOR)
    model = Shifted(**PLAIN).fit(X, y)
    assert model.score(X, y) == model.score(spread(X), y) < -1


def test_metadata_requests(client):
    X, y = table(REGRESSOR)
    with config_context(enable_metadata_routing=True):
        model = clone(REGRESSOR(**PLAIN).set_fit_request(sample_weight=True))
    local = model.fit(spread(X, (N_ROWS,)), y).to_local()
    assert local.get_metadata_routing().fit.requests["sample_weight"] is True
    assert b"forestkit.dask" not in pickle.dumps(local)


def test_the_result_is_an_ordinary_model(client, tmp_path):
    X, y = table(CLASSIFIER)
    model = CLASSIFIER(**PLAIN).fit(da.from_array(X), y)
    fk.save(model, tmp_path / "model")
    copies = model.to_local(), fk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    assert [*map(type, copies)] == [fk.GradientBoostingClassifier] * 2 + [CLASSIFIER]
    for copy in copies:
        assert_array_equal(output(copy, X), output(model, X))
    assert model.get_params() == fk.GradientBoostingClassifier(**PLAIN).get_params()


@pytest.mark.parametrize(
    "parameters",
    [
        {"warm_start": True},
        {"ordered": True},
        {"sampling": "goss"},
        {"max_bins": None},
        {"loss": "quantile"},
        {"criterion": "absolute_error"},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_refusals_name_the_option(client, parameters):
    ((name, value),) = parameters.items()
    with pytest.raises(ValueError, match=f"Dask does not work with .*{name}.*{value}"):
        REGRESSOR(**parameters).fit(unreadable(da.ones((9, 2))), None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.ones(8)}, r"X and y have inconsistent numbers of samples: \[9, 8\]"),
        ({"y": np.append(np.ones(8), np.nan)}, "y must hold finite numbers"),
        ({"y": np.arange(9.0) - 1}, "needs y of 0 or more"),
        ({"sample_weight": np.zeros(9)}, "at least one row a weight"),
        ({"X": da.ones((0, 2))}, "0 sample"),
        ({"y": sparse.eye_array(9)}, "y is sparse"),
        ({"eval_set": [(np.ones((9, 2)), np.ones(9))]}, "as X_val and y_val"),
    ],
    ids=["short", "nan", "negative", "weightless", "empty", "sparse", "unknown"],
)
def test_bad_input(client, arguments, message):
    with pytest.raises(ValueError, match=message):
        REGRESSOR("poisson").fit(**{"X": da.ones((9, 2), chunks=5), "y": np.ones(9)} | arguments)


def test_a_plugin_that_the_workers_lack(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(
        "import forestkit\nclass Loss(forestkit.losses.SquaredError): pass"
    )
    monkeypatch.syspath_prepend(tmp_path)
    loss = __import__("only_here").Loss()
    with pytest.raises(fk.PluginError, match=r"worker at .* cannot load the loss Loss.*only_here"):
        REGRESSOR(loss).fit(da.ones((9, 2)), da.ones(9))
    del sys.modules["only_here"]


def test_a_tree_takes_few_round_trips(client, monkeypatch):
    asked, ask = [], Shards.ask
    monkeypatch.setattr(Shards, "ask", lambda *each: asked.append(each) or ask(*each))
    model = REGRESSOR(**PLAIN, max_leaf_nodes=100, min_samples_leaf=2).fit(
        *map(spread, table(REGRESSOR))
    )
    assert model.estimators_[0, 0].get_n_leaves() == 100
    assert len(asked) < 3 * 20


def held(client, unless):
    """What the workers still hold, once they have had time to let go."""
    for _ in range(200):
        keys = {key for keys in client.has_what().values() for key in keys}
        if not (kept := {key for key in keys if not unless(key)}):
            break
        time.sleep(0.05)
    return kept


def test_raw_rows_are_let_go_before_the_first_tree(client, monkeypatch):
    def look(shards):
        found.append(held(client, lambda key: key in before or "forestkit-piece" in key))
        build(shards)

    found, build, before = [], Shards._build, set().union(*client.has_what().values())
    monkeypatch.setattr(Shards, "_build", look)
    rows = dd.from_pandas(pd.DataFrame({"x": range(9), "y": range(9)}), npartitions=2)
    REGRESSOR(**PLAIN).fit(rows[["x"]], rows["y"])
    assert found == [set()]


def test_a_fit_leaves_nothing_on_the_workers_but_what_was_there(client):
    X, y = data_for(REGRESSOR)
    X, y = spread(X, (150, 50)).persist(), spread(y, (150, 50))
    before = set(X.dask).union(*client.has_what().values())
    model = REGRESSOR(**PLAIN).fit(X, y)
    with pytest.raises(ValueError, match="needs y of 0 or more") as failure:
        REGRESSOR("poisson").fit(X + 1, y)
    assert held(client, before.__contains__) == set(), failure
    assert model.predict(X).compute().shape == (200,)


@pytest.mark.parametrize("error", [FileNotFoundError, TimeoutError])
def test_a_plugins_error_is_no_lost_worker(client, error):
    class Failing(fk.losses.PointwiseLoss):
        def gradient(self, y, raw):
            if os.getpid() != here:
                raise error("on the worker")
            return raw - y, np.ones_like(y)

    here = os.getpid()
    with pytest.raises(error, match="on the worker"):
        REGRESSOR(Failing(), **PLAIN).fit(da.ones((9, 2)), np.arange(9))


def test_fits_in_threads_and_in_tasks(client):
    """Every thread of the cluster is in a fit, and waits for tasks of its own."""

    def fit(_, kind=REGRESSOR, parameters=PLAIN):
        return kind(**parameters).fit(da.from_array(X), y)

    X, y = data_for(REGRESSOR)
    setting = "distributed.admin.large-graph-warning-threshold"
    before = dask.config.get(setting)
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(fit, range(2)))
    assert dask.config.get(setting) == before
    homes = [worker for worker, n_threads in client.nthreads().items() for _ in range(n_threads)]
    tasks = [client.submit(fit, i, workers=[home]) for i, home in enumerate(homes)]
    for model in [*models, *(task.result(60) for task in tasks)]:
        assert_same_trees(model, REGRESSOR(**PLAIN).fit(X, y))


@pytest.mark.parametrize("kind", [REGRESSOR, fd.RandomForestRegressor])
def test_a_moment_without_workers(client, monkeypatch, kind):
    answers, nthreads = [{}], client.nthreads
    monkeypatch.setattr(client, "nthreads", lambda: answers.pop() if answers else nthreads())
    assert_as_local(kind(n_estimators=1, random_state=0), *data_for(kind, 30), (30,))


def test_no_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install 'forestkit\[dask\]'"):
        runpy.run_path(fd.__file__)


def test_a_killed_worker_costs_no_bit(client, monkeypatch):
    """In the middle of a round's second tree, when the first has already moved the scores."""
    sums, ask = [], Shards.ask

    def killing_ask(shards, call, *replayed):
        sums.append(call[1] == "sums")
        if sums[-1] and sum(sums) == 5:
            victim = min(shards.workers)
            os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)
        epochs.add(shards.epoch)
        return ask(shards, call, *replayed)

    epochs = set()
    monkeypatch.setattr(Shards, "ask", killing_ask)
    model = CLASSIFIER(**PLAIN | {"early_stopping": True}, subsample=0.8)
    assert_as_local(model, *messy_frame())
    assert len(epochs) > 1


def test_a_forest_outlives_a_worker(client, tmp_path):
    class Fatal(fk.criteria.SquaredError):
        def statistics(self, *arguments, **columns):
            if os.getpid() != here and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().statistics(*arguments, **columns)

    here = os.getpid()
    model = fd.RandomForestRegressor(9, criterion=Fatal(), max_depth=4, random_state=0)
    assert_as_local(model, *table(REGRESSOR))
    assert (tmp_path / "killed").exists()


def test_positions_among_runs():
    runs = [range(3, 6), range(6, 7), range(10, 12)]
    assert own_rows(runs, np.array([11, 0, 3, 9, 6, 12, 3])).tolist() == [5, 0, 3, 0]


def test_pieces_stay_at_home_unless_that_is_crowded():
    threads = {"a": 1, "b": 1}
    assert deal([5, 5, 5, 5], [["b"], ["a"], ["a"], ["b"]], threads) == ["b", "a", "a", "b"]
    assert deal([5, 5, 5, 5], [["a"], ["a"], ["a"], ["gone"]], threads) == ["a", "a", "b", "b"]
