"""Repeated fits and predictions leave no memory behind. FORESTKIT_FITS sets their number."""

import ctypes
import gc
import os
import sys

import numpy as np
import pytest
from scipy import sparse
from support import WITH_ADABOOST, data_for, each, small

N_ROUNDS = 4
FITS_PER_ROUND = int(os.environ.get("FORESTKIT_FITS", 24)) // N_ROUNDS


class Usage(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]

    def total(self):
        mapped, on_heap = self.counts[4], self.counts[7]
        return mapped + on_heap


def in_use():
    """Python's small objects, and malloc's bytes: tracemalloc does not see the compiled code's."""
    report = ctypes.CDLL(None).mallinfo2
    report.restype = Usage
    # Python keeps thousands of the names that were looked up.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    gc.collect()
    return sys.getallocatedblocks(), report().total()


@pytest.fixture(autouse=True)
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="needs glibc 2.33",
)
@each(WITH_ADABOOST)
def test_fits_leak_nothing(kind):
    X, y = data_for(kind, 100, missing=0.1)
    forms = [X, sparse.csr_array(X), np.round(X)]

    usage = np.zeros((N_ROUNDS, 2), int)
    for row in usage:
        for i in range(FITS_PER_ROUND):
            rows = forms[i % 3]
            model = small(kind, categorical_features=[0] if i % 3 == 2 else None).fit(rows, y)
            model.predict(rows)
            model._ensemble.predict_by(X, sweeps=True)
        row[:] = in_use()
    # A leak shows in every round, and a cache that fills only in some.
    n_objects, n_bytes = np.diff(usage, axis=0).min(axis=0) / FITS_PER_ROUND
    assert n_objects < 1
    assert n_bytes < 500
