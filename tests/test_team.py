"""Threads: the team, how many are used, forks and Ctrl-C."""

import os
import threading

import pytest
from joblib import cpu_count
from support import run_python

from forestkit._native.threads import Team, thread_count


@pytest.mark.parametrize("size", [1, 2, 7])
def test_each_task_runs_once(size):
    with Team(size) as team:
        for n_tasks in [0, 1, 2, 6, 7, 8, 100] * 5:
            done = []
            team.each(done.append, n_tasks)
            assert sorted(done) == list(range(n_tasks))


def test_an_error_on_another_thread_reaches_the_caller_and_the_team_goes_on():
    both_began = threading.Barrier(2, timeout=60)

    def fail_elsewhere(_):
        both_began.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("elsewhere")

    before, done = threading.active_count(), []
    with Team(2) as team:
        with pytest.raises(KeyError, match="elsewhere"):
            team.each(fail_elsewhere, 2)
        team.each(done.append, 5)
    assert sorted(done) == list(range(5))
    assert threading.active_count() == before


@pytest.mark.parametrize(("limit", "cap"), [("1", 1), ("1,4", 1), ("", 999), ("many", 999)])
def test_thread_count(monkeypatch, limit, cap):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert thread_count(None) == min(cpu_count(), cap)
    assert [thread_count(n) for n in (5, -1, -9999)] == [5, cpu_count(), 1]


FORK = """
import os, pickle
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor as WithOpenMP
import forestkit as fk

X = np.random.default_rng(0).normal(size=(15_000, 6))
y = X.sum(axis=1)
WithOpenMP(max_iter=2).fit(X, y)
kinds = fk.RandomForestRegressor, fk.GradientBoostingRegressor
models = [kind(n_estimators=8, max_depth=4, n_jobs=4, random_state=0).fit(X, y) for kind in kinds]
WithOpenMP(max_iter=2).fit(X, y)
expected, saved = [model.predict(X) for model in models], pickle.dumps(models)
if os.fork() == 0:
    loaded = [model.predict(X) for model in pickle.loads(saved)]
    refitted = [model.fit(X, y).predict(X) for model in models]
    os._exit(0 if np.array_equal(loaded, expected) and np.array_equal(refitted, expected) else 1)
print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works_even_beside_openmp():
    assert run_python("-c", FORK).stdout.split() == ["0"]


# Each of these fits would outlast run_python's timeout.
INTERRUPT = """
import os, signal, threading
import numpy as np
import forestkit as fk

signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(20_000, 6))
chain = np.arange(600_000.0)[:, np.newaxis]
for model, rows, y in [
    (fk.RandomForestRegressor(100_000, n_jobs=1), X[:3000], X[:3000, 0]),
    (fk.RandomForestRegressor(100_000, n_jobs=3), X[:3000], X[:3000, 0]),
    (fk.GradientBoostingRegressor(n_estimators=10**7, early_stopping=False, n_jobs=3), X, X[:, 0]),
    (fk.DecisionTreeRegressor(), chain, chain[:, 0] % 2),
    (fk.RandomForestRegressor(2, bootstrap=False, n_jobs=2), chain, chain[:, 0] % 2),
]:
    timer = threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        model.fit(rows, y)
    except KeyboardInterrupt:
        timer.join()
        assert threading.active_count() == 1 and not hasattr(model, "n_features_in_")
        if hasattr(model, "n_estimators"):
            model.set_params(n_estimators=20)
        assert model.fit(X[:200], X[:200, 0]).score(X[:200], X[:200, 0]) > 0.9
        print("interrupted")
"""


def test_ctrl_c_ends_a_fit_and_the_next_one_works():
    assert run_python("-c", INTERRUPT).stdout.split() == ["interrupted"] * 5
