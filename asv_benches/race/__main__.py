"""Race forestkit against its peers.

Each line gives the best peer's cost over forestkit's, forestkit's held-out error over the peers'
median, and then each contestant's cost and (error). The error is RMSE for regression; for
classification it is log loss in boosting and the Brier score in forests. A job for a loss
reports that loss.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from fnmatch import fnmatch
from importlib.metadata import packages_distributions, version
from pathlib import Path

from ..suite.data import Dataset, synthetic
from .contest import LIBRARIES, OURS, Case, Contestant, Result, load
from .jobs import DEFAULT_JOBS, JOBS
from .report import Heat, line, summary
from .timing import thread_limit


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m asv_benches.race", description=__doc__)
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        default=os.environ.get("FORESTKIT_DATA") or None,
        metavar="FOLDER",
        help="Parquet sets and their index.json (default: $FORESTKIT_DATA, else synthetic only)",
    )
    add("--threads", nargs="+", type=_positive, default=[1, 2], metavar="N", help="default: 1 2")
    add(
        "--jobs",
        nargs="+",
        default=DEFAULT_JOBS,
        metavar="JOB",
        help=f"names or patterns such as 'loss-*' (default: the first {len(DEFAULT_JOBS)}): "
        + ", ".join(JOBS),
    )
    add("--sets", nargs="+", metavar="SET", help="default: all")
    add("--rows", type=_positive, metavar="N", help="train on at most N rows, for a quick trial")
    add("--repeats", type=_positive, metavar="N", help="rounds (default: 3, fewer for long runs)")
    add(
        "--only",
        nargs="+",
        choices=LIBRARIES,
        default=[*LIBRARIES],
        metavar="LIBRARY",
        help="%(choices)s",
    )
    add("--full", action="store_true", help="also run the slow forests on a million rows")
    add("--json", type=Path, metavar="FILE", help="where to save every result")
    options = parser.parse_args()
    matches = {word: [name for name in JOBS if fnmatch(name, word)] for word in options.jobs}
    if unknown := [word for word, names in matches.items() if not names]:
        parser.error(f"unknown jobs {', '.join(unknown)}; choose from {', '.join(JOBS)}")
    options.jobs = list(dict.fromkeys(name for names in matches.values() for name in names))
    try:
        known = [each for name in options.jobs for each in JOBS[name].find_sets(options.data)]
    except OSError as error:
        parser.error(f"--data: {error}")
    if unknown := [name for name in options.sets or () if name not in known]:
        choices = ", ".join(dict.fromkeys(known))
        parser.error(f"unknown sets {', '.join(unknown)}; these jobs take {choices}")
    return options


def _load_libraries(libraries: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the versions of the libraries that load, and the reason for each that does not."""
    versions, missing = {}, {}
    distributions = packages_distributions()
    for library in libraries:
        try:
            module = load(library)
        except (ImportError, OSError) as error:
            missing[library] = f"is missing: {error}"
            continue
        package = module.__name__.partition(".")[0]
        versions[library] = version(distributions[package][0]) if package in distributions else ""
        if library == OURS:
            versions[library] = f"{versions[library]} ({module.instruction_set})".lstrip()
    return versions, missing


def _heats(options: argparse.Namespace, missing: dict[str, str]) -> Iterator[Heat]:
    for set_name, data, names in _fixtures(options):
        for threads in options.threads:
            case = Case(data, threads)
            with thread_limit(threads):
                for name in names:
                    if results := _run_job(name, case, options, missing):
                        yield Heat(name, set_name, threads, JOBS[name].unit, results)


def _fixtures(options: argparse.Namespace) -> Iterator[tuple[str, Dataset, list[str]]]:
    """Load each set once, for all the jobs that take it in that form."""
    jobs = {name: JOBS[name] for name in options.jobs}
    for find_sets in dict.fromkeys(job.find_sets for job in jobs.values()):
        for set_name, load_set in find_sets(options.data).items():
            names = [
                name
                for name, job in jobs.items()
                if job.find_sets is find_sets and set_name in (job.only_sets or [set_name])
            ]
            if names and set_name in (options.sets or [set_name]):
                data = load_set()
                yield set_name, data.head(options.rows) if options.rows else data, names


def _run_job(
    name: str, case: Case, options: argparse.Namespace, missing: dict[str, str]
) -> dict[str, Result]:
    present: list[Contestant] = []
    absent = {}
    for contestant in JOBS[name].contestants:
        if contestant.library in missing:
            absent[contestant.name] = Result(note=missing[contestant.library])
        elif contestant.library not in options.only:
            continue
        elif contestant.slow and len(case.data.y) >= 1_000_000 and not options.full:
            absent[contestant.name] = Result(note="runs only with --full")
        else:
            present.append(contestant)
    return JOBS[name].measure(present, case, options.repeats) | absent


def _warm_up(options: argparse.Namespace, missing: dict[str, str]) -> None:
    """Fit a tiny set, so that no first run pays for lazy imports and is dropped as hopeless."""
    case = Case(synthetic(100, n_classes=2), threads=1)
    for name in ("boost-fit-31", "forest-fit"):
        _run_job(name, case, options, missing)


def main() -> int:
    start = time.perf_counter()
    options = _parse_arguments()
    needed = {each.library for name in options.jobs for each in JOBS[name].contestants}
    options.only = [library for library in options.only if library in needed]
    versions, missing = _load_libraries(options.only)
    print(", ".join(f"{name} {text}" for name, text in (versions | missing).items()), flush=True)
    _warm_up(options, missing)
    heats = []
    for heat in _heats(options, missing):
        heats.append(heat)
        print(line(heat), flush=True)
        if options.json:  # after every heat, so that an interrupted race keeps its results
            saved = {"versions": versions, "heats": [asdict(each) for each in heats]}
            options.json.write_text(json.dumps(saved, indent=1))
    print(f"\n{summary(heats)}\n\nThe race took {time.perf_counter() - start:.0f} s.")
    return int(any(heat.forestkit_failed() for heat in heats))


if __name__ == "__main__":
    sys.exit(main())
