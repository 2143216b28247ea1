"""The same bits on any number of threads, and on any instruction set."""

import os
import pickle
from importlib.util import find_spec

import numpy as np
import pytest
import reference_models
from numpy.testing import assert_array_equal
from support import ESTIMATORS, assert_same_trees, data_for, each, output, run_python, small

import forestkit as fk
from forestkit._native._cpu import supported


@pytest.fixture(scope="module")
def fitted():
    inputs = {case: reference_models.inputs(case) for case in reference_models.CASES}
    return {case: (data, reference_models.fit(case, data)) for case, data in inputs.items()}


@pytest.mark.parametrize("case", reference_models.CASES)
@pytest.mark.parametrize("n_jobs", [2, 3, 7])
def test_thread_counts(fitted, case, n_jobs):
    data, serial = fitted[case]
    threaded = reference_models.fit(case, data, n_jobs)
    assert_same_trees(threaded, serial)
    assert_array_equal(output(threaded, data[0]), output(serial, data[0]))


@each([fk.RandomForestClassifier, fk.GradientBoostingRegressor])
def test_thread_counts_in_prediction(kind):
    model = small(kind, n_estimators=60, n_jobs=1).fit(*data_for(kind, 3000, n_classes=9))
    X, _ = data_for(kind, 30_001, missing=0.1)
    scores, leaves = output(model, X), model.apply(X[:7001])
    for n_jobs in (2, 7):
        assert_array_equal(output(model.set_params(n_jobs=n_jobs), X), scores)
        assert_array_equal(model.apply(X[:7001]), leaves)


@pytest.mark.parametrize("isa", supported())
def test_instruction_sets(fitted, isa, tmp_path):
    """Fit the same models there, and send pickles both ways."""
    if find_spec(f"forestkit._engine._grow_{isa}") is None:
        pytest.skip(f"FORESTKIT_BUILD_ISAS left out {isa}")
    sent, received = tmp_path / "sent", tmp_path / "received"
    sent.write_bytes(pickle.dumps(fitted))
    run_python(reference_models.__file__, sent, received, env=os.environ | {"FORESTKIT_ISA": isa})
    used, results = pickle.loads(received.read_bytes())
    assert used == isa
    for case, ((X, _, _), model) in fitted.items():
        refitted, *predictions = results[case]
        assert_same_trees(refitted, model)
        for prediction in (*predictions, output(refitted, X)):
            assert_array_equal(prediction, output(model, X), err_msg=case)


def test_an_unknown_instruction_set_is_refused():
    environment = os.environ | {"FORESTKIT_ISA": "mmx"}
    result = run_python("-c", "import forestkit", check=False, env=environment)
    assert "ImportError: FORESTKIT_ISA is 'mmx'" in result.stderr


@each(ESTIMATORS)
def test_the_seed_decides_the_model(kind):
    X, y = data_for(kind)

    def predictions(seed):
        return output(small(kind, max_features=2, random_state=seed).fit(X, y), X + 0.1)

    assert_array_equal(predictions(1), predictions(np.int64(1)))
    assert_array_equal(*(predictions(np.random.RandomState(1)) for _ in range(2)))
    assert not np.array_equal(predictions(1), predictions(2))
