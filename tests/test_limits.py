import os
import sys

import numpy as np
import pytest
from scipy import sparse
from support import ESTIMATORS, each, run_python, small

import forestkit as fk
from forestkit._data.limits import LIMITS


@each(ESTIMATORS)
def test_too_many_rows_or_features_are_refused_before_any_work(kind):
    with pytest.raises(ValueError, match=r"1,073,741,825 rows, and the limit"):
        small(kind).fit(np.broadcast_to(0.0, (2**30 + 1, 1)), np.broadcast_to(0, 2**30 + 1))
    with pytest.raises(ValueError, match=r"features, and the limit is 33,554,432"):
        small(kind).fit(sparse.csr_array((2, 2**40)), [0, 1])


@each([fk.RandomForestClassifier, fk.GradientBoostingClassifier])
def test_too_many_classes_or_categories(kind, monkeypatch):
    X = np.c_[np.arange(70_000)]
    with pytest.raises(ValueError, match="y has 70,000 classes, and the limit is 65,536"):
        small(kind).fit(X, X[:, 0])
    monkeypatch.setitem(LIMITS, "categories", 9)
    with pytest.raises(ValueError, match="Column 0 of X has 10 categories"):
        small(kind, categorical_features=[0]).fit(X[:10], [0, 1] * 5)


@pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ,
    reason="needs a limit on the address space, which the sanitizers cannot run under",
)
def test_running_out_of_memory_raises_and_the_next_fit_works():
    script = """
import resource, numpy as np, forestkit as fk
X = np.random.default_rng(0).random((400_000, 4))
y = X[:, 0]
for kind in (fk.RandomForestRegressor, fk.GradientBoostingRegressor):
    model = kind(n_estimators=2, max_depth=2, n_jobs=1).fit(X[:99], y[:99])
    outcomes = set()
    for megabytes in (1, 6, 12, 18, 24, 40, 60, 400):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, -1))
        try:
            outcomes.add(model.fit(X, y) is model)
        except MemoryError:
            outcomes.add(False)
    assert outcomes == {False, True}
"""
    run_python("-c", script)
