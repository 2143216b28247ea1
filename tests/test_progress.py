import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.callback import FitCallback
from support import (
    BOOSTERS,
    FORESTS,
    TREES,
    WITH_ADABOOST,
    data_for,
    each,
    output,
    small,
)


class Recorder(FitCallback):
    def __init__(self, last_step=None, fails=False):
        self.last_step, self.fails, self.events, self.outputs = last_step, fails, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        if self.fails:
            raise KeyboardInterrupt
        self.events.append("end")
        self.outputs.append(output(fitted_estimator, X))
        return context.task_id == self.last_step

    def teardown(self, estimator, context):
        self.events.append("teardown")


@each(WITH_ADABOOST)
def test_a_callback_sees_each_step_and_the_model_so_far(kind):
    X, y = data_for(kind)
    recorder, n_steps = Recorder(), 0 if kind in TREES else 8
    small(kind).set_callbacks(recorder).fit(X, y)
    assert recorder.events == ["setup", "begin", *["begin", "end"] * n_steps, "end", "teardown"]
    assert_array_equal(recorder.outputs[-1], output(small(kind).fit(X, y), X))
    if n_steps:
        assert_array_equal(recorder.outputs[2], output(small(kind, n_estimators=3).fit(X, y), X))


@each(FORESTS + BOOSTERS)
def test_a_callback_stops_the_fit(kind):
    X, y = data_for(kind)
    model = small(kind, n_jobs=2).set_callbacks(Recorder(last_step=2)).fit(X, y)
    assert len(model.estimators_) == 3
    assert_array_equal(output(model, X), output(small(kind, n_estimators=3).fit(X, y), X))


@each(WITH_ADABOOST)
def test_a_failing_callback_is_torn_down_and_the_earlier_fit_stays(kind):
    X, y = data_for(kind)
    model, recorder = small(kind).fit(X, y), Recorder(fails=True)
    before = output(model, X)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(recorder).fit(-X, y)
    assert recorder.events[-1] == "teardown"
    assert_array_equal(output(model, X), before)


@each([FORESTS[0], BOOSTERS[1]])
def test_verbose_shows_a_bar_and_leaves_no_callback(kind, capsys):
    model = small(kind, verbose=1).fit(np.eye(4), [0, 1, 0, 1])
    assert "100%" in capsys.readouterr().out
    assert not [name for name in vars(model) if "callback" in name]
