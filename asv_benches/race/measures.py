"""The costs that can be raced. Each public function gives a result for each contestant."""

import math
import multiprocessing
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..suite.data import Dataset
from .contest import LIBRARIES, OURS, Case, Contestant, Result, load
from .corners import Tenfold
from .memory import added_peak_bytes
from .reach import rounds_to_reach
from .timing import best_times, failure, thread_limit

MIN_BATCH_ROWS = 10_000  # fewer would time the call's overhead, which is the one-row job's task
SINGLE_ROWS = 500
SHARING_TREES = 4

Repeats = int | None
Measure = Callable[[Sequence[Contestant], Case, Repeats], dict[str, Result]]


def fit(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    # Old models are freed on return, off the clock.
    fitted = []

    def run(contestant: Contestant) -> None:
        fitted.append(case.fit(contestant))
        case.models.setdefault(contestant, fitted[-1])

    runs = {each.name: partial(run, each) for each in contestants}
    return _with_errors(best_times(runs, case.threads, repeats), contestants, case)


def reach(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    """forestkit's figure is that of its faster kind of leaf."""
    if {each.library for each in contestants} != {OURS, "lightgbm"}:
        return {}
    try:
        results = fit(rounds_to_reach(case), case, repeats)
    except Exception as error:
        return {OURS: Result(note=failure(error))}
    ours = {name: results.pop(name) for name in list(results) if name.startswith(OURS)}
    if not ours:
        return {OURS: Result(note="never reached LightGBM's log loss")} | results
    best = min(ours, key=lambda name: ours[name].cost or math.inf)
    return {
        OURS: replace(ours[best], note=ours[best].note or best.removeprefix(f"{OURS} "))
    } | results


def batch(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    X = case.data.X_test
    if len(X) < MIN_BATCH_ROWS:
        X = np.random.default_rng(0).choice(X, MIN_BATCH_ROWS)
    return _predictions(X, contestants, case, repeats)


def held_out(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    """Predict the held-out rows as they are, however few."""
    return _predictions(case.data.X_test, contestants, case, repeats)


def _predictions(
    X: Any, contestants: Sequence[Contestant], case: Case, repeats: Repeats
) -> dict[str, Result]:
    return _time_models(
        lambda each: case.model(each).predict(X), 1e9 / X.shape[0], contestants, case, repeats
    )


def one_row(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    # Different rows, or the branch predictor would learn the paths through the trees.
    X = case.data.X_test
    rows = [X[i : i + 1] for i in range(min(SINGLE_ROWS, len(X)))]

    def run(contestant: Contestant) -> None:
        estimator = case.model(contestant).estimator
        predict = getattr(estimator, "inplace_predict", estimator.predict)
        for row in rows:
            predict(row)

    return _time_models(run, 1e6 / len(rows), contestants, case, repeats)


def _time_models(
    run: Callable[[Contestant], object],
    scale: float,
    contestants: Sequence[Contestant],
    case: Case,
    repeats: Repeats,
) -> dict[str, Result]:
    # Scoring comes first, so that fitting and first-call work stay off the clock.
    scored = _each(contestants, lambda each: Result(error=case.error(each)))
    ready = [each for each in contestants if scored[each.name].error is not None]
    results = best_times({each.name: partial(run, each) for each in ready}, case.threads, repeats)
    for result in results.values():
        if result.cost is not None:
            result.cost *= scale
    return scored | _with_errors(results, ready, case)


def memory(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
    return _each(contestants, lambda each: Result(added_peak_bytes(each, case) / 2**20, runs=1))


def scaling(
    measure: Measure, contestants: Sequence[Contestant], case: Case, repeats: Repeats
) -> dict[str, Result]:
    """forestkit's peer is ten times its own cost on a tenth of the job."""
    assert isinstance(case.data, Tenfold) and case.data.tenth
    tenth = measure(contestants, Case(case.data.tenth, case.threads), repeats).get(OURS, Result())
    linear = Result(tenth.cost and 10 * tenth.cost, note=tenth.note)
    return measure(contestants, case, repeats) | {"linear": linear}


def imports(contestants: Sequence[Contestant], _: Case, repeats: Repeats) -> dict[str, Result]:
    def run(library: str) -> None:
        subprocess.run([sys.executable, "-c", f"import {LIBRARIES[library]}"], check=True)

    return best_times({each.name: partial(run, each.library) for each in contestants}, 1, repeats)


def two_processes(
    contestants: Sequence[Contestant], case: Case, repeats: Repeats
) -> dict[str, Result]:
    """Each process fits with all the threads, until both are done."""
    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, mp_context=context) as first,
        ProcessPoolExecutor(1, mp_context=context) as second,
    ):

        def run(contestant: Contestant, data: Dataset) -> None:
            fits = [
                pool.submit(_fit_alone, contestant, data, case.threads) for pool in (first, second)
            ]
            for each in fits:
                each.result()

        # Few trees, as OpenMP's threads can take a second for each when they share cores.
        data, first_tree = (replace(case.data, max_trees=n) for n in (SHARING_TREES, 1))
        for contestant in contestants:
            run(contestant, first_tree.head(100))  # loads the library's code
        runs = {each.name: partial(run, each, data) for each in contestants}
        return best_times(runs, case.threads, repeats)


def _fit_alone(contestant: Contestant, data: Dataset, threads: int) -> None:
    with thread_limit(threads):
        Case(data, threads).fit(contestant)


def _stored(contestant: Contestant, case: Case, folder: str) -> Callable[[], Any]:
    """Write forestkit's file or a peer's pickle, and return what reads it."""
    model, path = case.model(contestant).estimator, Path(folder, contestant.name)
    if contestant.library == OURS:
        load(OURS).save(model, path)
        return partial(load(OURS).load, path)
    path.write_bytes(pickle.dumps(model, pickle.HIGHEST_PROTOCOL))
    return lambda: pickle.loads(path.read_bytes())


def file_size(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
    def size(contestant: Contestant) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            _stored(contestant, case, folder)
            n_bytes = Path(folder, contestant.name).stat().st_size
        return Result(n_bytes / 2**20, case.error(contestant), runs=1)

    return _each(contestants, size)


def file_load(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as folder:
        runs = {each.name: _stored(each, case, folder) for each in contestants}
        return _with_errors(best_times(runs, case.threads, repeats), contestants, case)


def pickle_size(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
    def size(contestant: Contestant) -> Result:
        pickled = pickle.dumps(case.model(contestant).estimator)
        return Result(len(pickled) / 2**20, case.error(contestant), runs=1)

    return _each(contestants, size)


def _each(
    contestants: Sequence[Contestant], measure: Callable[[Contestant], Result]
) -> dict[str, Result]:
    results = {}
    for contestant in contestants:
        try:
            results[contestant.name] = measure(contestant)
        except Exception as error:
            results[contestant.name] = Result(note=failure(error))
    return results


def _with_errors(
    results: dict[str, Result], contestants: Sequence[Contestant], case: Case
) -> dict[str, Result]:
    for contestant in contestants:
        result = results[contestant.name]
        if result.cost is not None:
            result.error = case.error(contestant)
            result.note = "; ".join(filter(None, [case.model(contestant).note, result.note]))
    return results
