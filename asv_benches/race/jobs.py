"""What is raced, among whom, and the target for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from . import corners, measures, sets
from .boosters import DEFAULTS, ONEDAL, YDF, booster, boosters
from .contest import OURS, Contestant
from .forests import EXTRA_TREES, FORESTS, TREE
from .options import EXPOSURE, LOSSES, MULTI_LABEL, OPTIONS, RANKING
from .searches import BOOSTER_SEARCHES, FOREST_SEARCHES, TREE_SEARCHES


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
    measure: measures.Measure
    contestants: Sequence[Contestant]
    unit: str
    targets: Sequence[Target]
    find_sets: sets.Finder = sets.find_sets
    only_sets: Sequence[str] | None = None


_BOOSTERS = boosters(31)
_DEFAULT_JOBS = {
    "boost-fit-31": Job(measures.fit, [*_BOOSTERS.values()], "s", [Target(3, 1.5)]),
    "boost-fit-255": Job(measures.fit, [*boosters(255).values()], "s", [Target(3, 1.5)]),
    "forest-fit": Job(
        measures.fit, [*FORESTS.values()], "s", [Target(2, 1), Target(6, peer="scikit-learn")]
    ),
    "boost-predict": Job(
        measures.batch,
        [_BOOSTERS[OURS], YDF, ONEDAL, _BOOSTERS["xgboost"]],
        "ns/row",
        [Target(2.5, 1.5)],
    ),
    "forest-predict": Job(measures.batch, [*FORESTS.values()], "ns/row", [Target(2, 1)]),
    "one-row": Job(
        measures.one_row, [_BOOSTERS[OURS], ONEDAL], "µs", [Target(2, 1, peer="onedal")]
    ),
    "memory": Job(
        measures.memory,
        [_BOOSTERS[OURS], _BOOSTERS["lightgbm"]],
        "MiB",
        [Target(1, peer="lightgbm")],
        only_sets=[sets.MILLION_ROWS],
    ),
    "pickle": Job(
        measures.pickle_size,
        [FORESTS[OURS], FORESTS["scikit-learn"]],
        "MiB",
        [Target(4, peer="scikit-learn")],
    ),
}
DEFAULT_JOBS = [*_DEFAULT_JOBS]

_DUEL = [_BOOSTERS[OURS], _BOOSTERS["lightgbm"]]
_FOREST_DUEL = [FORESTS[OURS], FORESTS["scikit-learn"]]
_EACH_LIBRARY = [
    *(each for each in _BOOSTERS.values() if not each.variant),
    booster("catboost", {}),
]
_AS_GOOD = [Target(2.5, error=1)]
# The others are slow, and run only when named.
JOBS = _DEFAULT_JOBS | {
    "file-size": Job(measures.file_size, _FOREST_DUEL, "MiB", [Target(10)]),
    "file-load": Job(measures.file_load, _FOREST_DUEL, "s", [Target(1)]),
    "frame-boost": Job(
        measures.fit, [*_BOOSTERS.values()], "s", [Target(3, error=1)], sets.mixed_frames
    ),
    "frame-forest": Job(
        measures.fit,
        [replace(each, on_codes=name != OURS) for name, each in FORESTS.items()],
        "s",
        [Target(2)],
        sets.mixed_frames,
    ),
    "frame-row": Job(
        measures.one_row,
        _EACH_LIBRARY,
        "µs",
        [Target(3)],
        sets.filled_frames,
    ),
    "sparse-boost": Job(measures.fit, _DUEL, "s", [Target(2)], sets.sparse),
    "sparse-boost-memory": Job(measures.memory, _DUEL, "MiB", [Target(1)], sets.sparse),
    "sparse-forest": Job(measures.fit, _FOREST_DUEL, "s", [Target(2)], sets.sparse),
    "sparse-forest-memory": Job(measures.memory, _FOREST_DUEL, "MiB", [Target(1)], sets.sparse),
    "polars": Job(measures.fit, _DUEL, "s", [Target(3)], sets.polars),
    "polars-memory": Job(measures.memory, _DUEL, "MiB", [Target(1)], sets.polars),
    "defaults": Job(
        measures.fit,
        DEFAULTS,
        "s",
        [Target(5, error=0.99, worst_error=1.03), Target(5, error=1.02, only_set="amazon_access")],
        sets.small_frames,
    ),
    "defaults-all-rows": Job(
        measures.fit, DEFAULTS, "s", [Target(5, error=0.99, worst_error=1.03)], sets.filled_frames
    ),
    **{
        f"loss-{name}": Job(measures.fit, field, "s", [Target(2.5)], sets.amounts)
        for name, field in LOSSES.items()
    },
    "loss-multi-label": Job(measures.fit, MULTI_LABEL, "s", [Target(2.5)], sets.multi_label),
    **{
        f"option-{name}": Job(measures.fit, field, "s", [Target(2.5)], sets.single_output)
        for name, field in OPTIONS.items()
    },
    "multiclass": Job(
        measures.reach, _DUEL, "s", [Target(4)], only_sets=["letter", "covertype_sample"]
    ),
    "ranking": Job(measures.fit, RANKING, "s", _AS_GOOD, sets.ranking),
    "exposure": Job(measures.fit, EXPOSURE, "s", _AS_GOOD, sets.counts),
}


def _corner_jobs() -> dict[str, Job]:
    def job(measure: measures.Measure, field: Sequence[Contestant], unit: str, *only: str) -> Job:
        # These sets are too small to judge errors by.
        return Job(measure, field, unit, [Target(1, 1, error=math.inf)], corners.find, only or None)

    fields = {
        "tree": TREE,
        "forest": [*FORESTS.values()],
        "extra": EXTRA_TREES,
        "boost": [*_BOOSTERS.values()],
    }
    searches = {"tree": TREE_SEARCHES, "forest": FOREST_SEARCHES, "boost": BOOSTER_SEARCHES}
    jobs = {}
    for name, field in fields.items():
        jobs[f"corner-{name}-fit"] = job(measures.fit, field, "s")
        predictors = JOBS["boost-predict"].contestants if name == "boost" else field
        jobs[f"corner-{name}-predict"] = job(measures.held_out, predictors, "ns/row")
    for name, field in searches.items():
        jobs[f"corner-{name}-search"] = job(measures.fit, field, "s", "rows_200")
    jobs["corner-import"] = job(measures.imports, _EACH_LIBRARY, "s", "rows_200")
    # Ten times the rows make deeper trees too, so a little more than ten times the cost is due.
    linear = [Target(1, 0.7, error=math.inf)]
    for name in ("forest", "boost"):
        jobs[f"corner-{name}-two-processes"] = job(
            measures.two_processes, fields[name], "s", "c_float32"
        )
        for kind, measure, unit in [
            ("time", measures.fit, "s"),
            ("memory", measures.memory, "MiB"),
        ]:
            jobs[f"corner-{name}-scaling-{kind}"] = Job(
                partial(measures.scaling, measure), fields[name][:1], unit, linear, corners.tenfold
            )
    return jobs


JOBS |= _corner_jobs()
