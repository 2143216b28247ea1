"""What is raced, among whom, and the target for each."""

import math
import pickle
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import sets
from .boosters import DEFAULTS, ONEDAL, YDF, booster, boosters
from .contest import OURS, Case, Contestant, Result, load
from .forests import FORESTS
from .memory import added_peak_bytes
from .options import EXPOSURE, LOSSES, MULTI_LABEL, OPTIONS, RANKING
from .reach import rounds_to_reach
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
    error: float = 1.01  # ceilings for forestkit's error over the peers'
    worst_error: float = math.inf
    only_set: str | None = None


@dataclass(frozen=True)
class Job:
    measure: Measure
    contestants: Sequence[Contestant]
    unit: str
    targets: Sequence[Target]
    find_sets: sets.Finder = sets.find_sets
    only_sets: Sequence[str] | None = None


def _fit(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    # Old models are freed on return, off the clock.
    fitted = []

    def run(contestant: Contestant) -> None:
        fitted.append(case.fit(contestant))
        case.models.setdefault(contestant, fitted[-1])

    runs = {each.name: partial(run, each) for each in contestants}
    return _with_errors(best_times(runs, case.threads, repeats), contestants, case)


def _reach(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    """forestkit's figure is that of its faster kind of leaf."""
    if {each.library for each in contestants} != {OURS, "lightgbm"}:
        return {}
    try:
        results = _fit(rounds_to_reach(case), case, repeats)
    except Exception as error:
        return {OURS: Result(note=failure(error))}
    ours = {name: results.pop(name) for name in list(results) if name.startswith(OURS)}
    if not ours:
        return {OURS: Result(note="never reached LightGBM's log loss")} | results
    best = min(ours, key=lambda name: ours[name].cost or math.inf)
    return {
        OURS: replace(ours[best], note=ours[best].note or best.removeprefix(f"{OURS} "))
    } | results


def _batch(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    X = case.data.X_test
    if len(X) < MIN_BATCH_ROWS:
        X = np.random.default_rng(0).choice(X, MIN_BATCH_ROWS)
    return _time_models(
        lambda each: case.model(each).predict(X), 1e9 / len(X), contestants, case, repeats
    )


def _one_row(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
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


def _memory(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
    return _each(contestants, lambda each: Result(added_peak_bytes(each, case) / 2**20, runs=1))


def _stored(contestant: Contestant, case: Case, folder: str) -> Callable[[], Any]:
    """Write forestkit's file or a peer's pickle, and return what reads it."""
    model, path = case.model(contestant).estimator, Path(folder, contestant.name)
    if contestant.library == OURS:
        load(OURS).save(model, path)
        return partial(load(OURS).load, path)
    path.write_bytes(pickle.dumps(model, pickle.HIGHEST_PROTOCOL))
    return lambda: pickle.loads(path.read_bytes())


def _file(contestants: Sequence[Contestant], case: Case, _: Repeats) -> dict[str, Result]:
    def size(contestant: Contestant) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            _stored(contestant, case, folder)
            n_bytes = Path(folder, contestant.name).stat().st_size
        return Result(n_bytes / 2**20, case.error(contestant), runs=1)

    return _each(contestants, size)


def _load(contestants: Sequence[Contestant], case: Case, repeats: Repeats) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as folder:
        runs = {each.name: _stored(each, case, folder) for each in contestants}
        return _with_errors(best_times(runs, case.threads, repeats), contestants, case)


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
_DEFAULT_JOBS = {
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
        only_sets=[sets.MILLION_ROWS],
    ),
    "pickle": Job(
        _pickle, [FORESTS[OURS], FORESTS["scikit-learn"]], "MiB", [Target(4, peer="scikit-learn")]
    ),
}
DEFAULT_JOBS = [*_DEFAULT_JOBS]

_DUEL = [_BOOSTERS[OURS], _BOOSTERS["lightgbm"]]
_FOREST_DUEL = [FORESTS[OURS], FORESTS["scikit-learn"]]
_AS_GOOD = [Target(2.5, error=1)]
# The others are slow, and run only when named.
JOBS = _DEFAULT_JOBS | {
    "file-size": Job(_file, _FOREST_DUEL, "MiB", [Target(10)]),
    "file-load": Job(_load, _FOREST_DUEL, "s", [Target(1)]),
    "frame-boost": Job(_fit, [*_BOOSTERS.values()], "s", [Target(3, error=1)], sets.mixed_frames),
    "frame-forest": Job(
        _fit,
        [replace(each, on_codes=name != OURS) for name, each in FORESTS.items()],
        "s",
        [Target(2)],
        sets.mixed_frames,
    ),
    "frame-row": Job(
        _one_row,
        [*(each for each in _BOOSTERS.values() if not each.variant), booster("catboost", {})],
        "µs",
        [Target(3)],
        sets.filled_frames,
    ),
    "sparse-boost": Job(_fit, _DUEL, "s", [Target(2)], sets.sparse),
    "sparse-boost-memory": Job(_memory, _DUEL, "MiB", [Target(1)], sets.sparse),
    "sparse-forest": Job(_fit, _FOREST_DUEL, "s", [Target(2)], sets.sparse),
    "sparse-forest-memory": Job(_memory, _FOREST_DUEL, "MiB", [Target(1)], sets.sparse),
    "polars": Job(_fit, _DUEL, "s", [Target(3)], sets.polars),
    "polars-memory": Job(_memory, _DUEL, "MiB", [Target(1)], sets.polars),
    "defaults": Job(
        _fit,
        DEFAULTS,
        "s",
        [Target(5, error=0.99, worst_error=1.03), Target(5, error=1.02, only_set="amazon_access")],
        sets.small_frames,
    ),
    "defaults-all-rows": Job(
        _fit, DEFAULTS, "s", [Target(5, error=0.99, worst_error=1.03)], sets.filled_frames
    ),
    **{
        f"loss-{name}": Job(_fit, field, "s", [Target(2.5)], sets.amounts)
        for name, field in LOSSES.items()
    },
    "loss-multi-label": Job(_fit, MULTI_LABEL, "s", [Target(2.5)], sets.multi_label),
    **{
        f"option-{name}": Job(_fit, field, "s", [Target(2.5)], sets.single_output)
        for name, field in OPTIONS.items()
    },
    "multiclass": Job(_reach, _DUEL, "s", [Target(4)], only_sets=["letter", "covertype_sample"]),
    "ranking": Job(_fit, RANKING, "s", _AS_GOOD, sets.ranking),
    "exposure": Job(_fit, EXPOSURE, "s", _AS_GOOD, sets.counts),
}
