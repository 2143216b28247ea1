"""Tells scikit-learn's callbacks how a fit is going."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from sklearn.callback import ProgressBar, with_callbacks

Snapshot = Callable[[], dict[str, Any]]
"""The attributes that would make the estimator predict as it stands."""

_tear_down = with_callbacks(lambda estimator: None)


class Progress:
    """A fit is one task, with a subtask for each of its steps, such as a tree or a round."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self.estimator, self.data = estimator, {"X": X, "y": y}
        self.is_watched = bool(getattr(estimator, "_skl_callbacks", None))
        self.context: Any = None

    def start(self, n_steps: int | None) -> None:
        """With at most so many steps, if that is known."""
        if self.is_watched:
            self.context = self.estimator._init_callback_context(max_subtasks=n_steps)
            self.context.call_on_fit_task_begin(estimator=self.estimator, **self.data)

    def begin_step(self, name: str) -> Any:
        if not self.is_watched:
            return None
        step = self.context.subcontext(task_name=name)
        step.call_on_fit_task_begin(estimator=self.estimator, **self.data)
        return step

    def end_step(self, step: Any, snapshot: Snapshot) -> bool:
        """Whether a callback asks to stop."""
        return step is not None and step.call_on_fit_task_end(
            estimator=self.estimator, reconstruction_attributes=snapshot, **self.data
        )


@contextlib.contextmanager
def reporting(estimator: Any, X: Any, y: Any) -> Iterator[Progress]:
    """With a progress bar as one more callback, if the estimator is verbose."""
    callbacks = list(getattr(estimator, "_skl_callbacks", ()))
    adds_bar = getattr(estimator, "verbose", 0) and not any(
        isinstance(callback, ProgressBar) for callback in callbacks
    )
    # Within a search or a pipeline, only the outermost estimator may set up a bar.
    adds_bar = adds_bar and not hasattr(estimator, "_parent_callback_ctx")
    if adds_bar:
        estimator.set_callbacks(*callbacks, ProgressBar())
    try:
        progress = Progress(estimator, X, y)
        yield progress
        progress.end_step(progress.context, dict)
    finally:
        _tear_down(estimator)
        if adds_bar:
            estimator.set_callbacks(*callbacks)
