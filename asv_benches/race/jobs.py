"""What is raced, among whom, and the target for each."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .boosters import ONEDAL, YDF, boosters
from .contest import OURS, Case, Contestant, Result
from .forests import FORESTS
from .memory import added_peak_bytes
from .sets import MILLION_ROWS
from .timing import best_times, failure

MIN_BATCH_ROWS = 10_000  # fewer would time the call's overhead, which is the one-row job's task
SINGLE_ROWS = 500

Repeats = int | None
Measure = Callable[[Sequence[Contestant], Case, Repeats], dict[str, Result]]


@dataclass(frozen=True)
class Target:
    """Floors for the ratio of a peer's cost to forestkit's."""

    typical: float
    worst: float | None = None
    peer: str | None = None  # None for the best peer on each set


@dataclass(frozen=True)
class Job:
    measure: Measure
    contestants: Sequence[Contestant]
    unit: str
    targets: Sequence[Target]
    only_set: str | None = None


def _fit(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    # Old models are freed on return, off the clock.
    fitted = []

    def run(contestant: Contestant) -> None:
        fitted.append(case.fit(contestant))
        case.models.setdefault(contestant, fitted[-1])

    runs = {each.name: partial(run, each) for each in contestants}
    return _with_errors(best_times(runs, case.threads, repeats), contestants, case)


def _batch(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    X = case.data.X_test
    if len(X) < MIN_BATCH_ROWS:
        X = np.random.default_rng(0).choice(X, MIN_BATCH_ROWS)
    return _time_models(
        lambda each: case.model(each).predict(X), 1e9 / len(X), contestants, case, repeats
    )


def _one_row(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    # Different rows, or the branch predictor would learn the paths through the trees.
    rows = list(case.data.X_test[:SINGLE_ROWS, None, :])

    def run(contestant: Contestant) -> None:
        predict = case.model(contestant).estimator.predict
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


def _memory(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
    return _each(contestants, lambda each: Result(added_peak_bytes(each, case) / 2**20, runs=1))


def _pickle(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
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


_BOOSTERS = boosters(31)
JOBS = {
    "boost-fit-31": Job(_fit, [*_BOOSTERS.values()], "s", [Target(3, 1.5)]),
    "boost-fit-255": Job(_fit, [*boosters(255).values()], "s", [Target(3, 1.5)]),
    "forest-fit": Job(
        _fit, [*FORESTS.values()], "s", [Target(2, 1), Target(6, peer="scikit-learn")]
    ),
    "boost-predict": Job(
        _batch, [_BOOSTERS[OURS], YDF, ONEDAL, _BOOSTERS["xgboost"]], "ns/row", [Target(2.5, 1.5)]
    ),
    "forest-predict": Job(_batch, [*FORESTS.values()], "ns/row", [Target(2, 1)]),
    "one-row": Job(_one_row, [_BOOSTERS[OURS], ONEDAL], "µs", [Target(2, 1, peer="onedal")]),
    "memory": Job(
        _memory,
        [_BOOSTERS[OURS], _BOOSTERS["lightgbm"]],
        "MiB",
        [Target(1, peer="lightgbm")],
        only_set=MILLION_ROWS,
    ),
    "pickle": Job(
        _pickle, [FORESTS[OURS], FORESTS["scikit-learn"]], "MiB", [Target(4, peer="scikit-learn")]
    ),
}
