"""Criteria built against the first header must go on working on the current engine."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import CLASSIFIERS, assert_same_splits, data_for, each, output, small, trees_of

import forestkit as fk
from forestkit.criteria import Gini, Kernel, OrderedCriterion, SquaredError

FROZEN = Path(__file__).with_name("frozen")
DIGEST = "9de9622915b359267961ad3b500b31f2b405494f6bce82fc87c754960fe6e488"
OTHER_NAME = ctypes.create_string_buffer(b"forestkit.criterion.v0")

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


@pytest.fixture(scope="module")
def capsule(tmp_path_factory):
    """Builds the library, and gives a function that wraps one of its structs."""
    path = tmp_path_factory.mktemp("frozen") / "criteria.so"
    compiler = shlex.split(sysconfig.get_config_var("CC"))
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC"]
    environment = dict(os.environ)
    if "libasan" in environment.pop("LD_PRELOAD", "") and "gcc" in compiler[0]:
        flags.append("-fsanitize=address")  # which checks the padding and the scratch space
    command = [*compiler, *flags, FROZEN / "criteria.c", "-o", path, "-lm"]
    subprocess.run(command, check=True, env=environment, timeout=120)
    library = ctypes.CDLL(str(path))

    def address(symbol):
        return ctypes.addressof(ctypes.c_char.in_dll(library, symbol))

    return lambda struct, name=None: new_capsule(
        address(struct), name or address("capsule_name"), None
    )


def with_kernel(base, *kernel):
    class Frozen(base):
        def kernel(self):
            return Kernel(*kernel)

    return Frozen()


class Rows(OrderedCriterion):
    """Has no mathematics of its own to fall back on."""

    predicted = slice(1, 2)

    def statistics(self, y):
        return np.stack([-y, y])


def assert_same_model(kind, criterion, built_in, n_classes=3, **parameters):
    missing = 0 if "monotonic_cst" in parameters else 0.1
    X, y = data_for(kind, 400, n_classes=n_classes, missing=missing)
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    frozen, current = (
        small(kind, criterion=which, min_samples_leaf=3, **parameters).fit(X, y, weight)
        for which in (criterion, built_in)
    )
    assert_same_splits(frozen, current)
    assert_allclose(output(frozen, X), output(current, X), atol=1e-9)
    for a, b in zip(trees_of(frozen), trees_of(current), strict=True):
        assert a.node_count > 5
        assert_allclose(a.gain, b.gain, atol=1e-9)
        assert_allclose(a.impurity, b.impurity, atol=1e-9)


def test_the_frozen_header_has_not_been_edited():
    text = (FROZEN / "forestkit_criterion.h").read_text(encoding="ascii")
    assert hashlib.sha256(text.encode()).hexdigest() == DIGEST


@each([fk.DecisionTreeClassifier, fk.RandomForestClassifier, fk.ExtraTreesClassifier])
@pytest.mark.parametrize("struct", ["two_sided", "one_sided"])
def test_gini_grows_the_built_in_trees(capsule, kind, struct):
    assert_same_model(kind, with_kernel(Gini, capsule(struct)), "gini")


@each([fk.DecisionTreeRegressor, fk.RandomForestRegressor])
@pytest.mark.parametrize(
    "monotone", [{}, {"monotonic_cst": [1, 1, 0, 0, 0]}], ids=["free", "bound"]
)
@pytest.mark.parametrize("struct", ["two_sided", "one_sided", "ordered"])
def test_squared_error_grows_the_built_in_trees(capsule, kind, struct, monotone):
    if struct == "ordered":
        criterion = with_kernel(Rows, capsule(struct))
    else:
        criterion = with_kernel(SquaredError, capsule(struct), (), 1)
    assert_same_model(kind, criterion, "squared_error", **monotone)


def test_boosting_takes_it_too(capsule):
    criterion = with_kernel(SquaredError, capsule("one_sided"), (), 1)
    assert_same_model(fk.GradientBoostingRegressor, criterion, "squared_error")


def fit(kind, *kernel, **parameters):
    base = Gini if kind in CLASSIFIERS else SquaredError
    small(kind, criterion=with_kernel(base, *kernel), **parameters).fit(*data_for(kind))


def test_a_struct_from_a_newer_forestkit_is_refused(capsule):
    with pytest.raises(fk.PluginError, match=r"Frozen.*newer.*upgrade"):
        fit(fk.DecisionTreeClassifier, capsule("newer"))


def test_a_capsule_of_another_name_is_refused(capsule):
    with pytest.raises(fk.PluginError, match=r"Frozen.*criterion\.v0.*criterion\.v1"):
        fit(fk.DecisionTreeClassifier, capsule("two_sided", OTHER_NAME))


@each([fk.RandomForestClassifier, fk.GradientBoostingRegressor])
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("status", [7, -1])
def test_an_error_status_reaches_the_caller(capsule, kind, n_jobs, status):
    with pytest.raises(fk.PluginError, match=rf"Frozen.*status {status}\b"):
        fit(kind, capsule("failing"), (0, status), n_jobs=n_jobs)
