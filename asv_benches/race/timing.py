"""Interleaved best-of-several timing, with the same threads for all."""

import contextlib
import gc
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from threadpoolctl import threadpool_limits

from .contest import OURS, Result

# A contestant this much slower than the fastest peer will not catch up, so runs only once.
HOPELESS = 2.0
# By default, rounds end once the fastest peer has had this long: long runs vary less.
ENOUGH_SECONDS = 1.0
DEFAULT_ROUNDS = 3


@contextlib.contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Limit the loaded libraries that take no thread count: OpenMP's users, and oneDAL."""
    if daal4py := sys.modules.get("daal4py"):
        daal4py.daalinit(threads)
    with threadpool_limits(threads):
        yield


def best_times(
    runs: Mapping[str, Callable[[], object]], threads: int, repeats: int | None
) -> dict[str, Result]:
    """Return each run's best seconds over `repeats` rounds, or over as few as will do.

    All that could win get the same number of rounds, as a best of more is lower by luck alone.
    """
    results = {name: Result() for name in runs}
    racing = list(runs)
    for done in range(1, (repeats or DEFAULT_ROUNDS) + 1):
        for name in racing:
            _time_once(runs[name], threads, results[name])
        best = {name: cost for name in racing if (cost := results[name].cost) is not None}
        pace = min((best[name] for name in best if name != OURS), default=best.get(OURS, 0.0))
        if repeats is None and done * pace >= ENOUGH_SECONDS:
            break
        racing = [name for name in best if name == OURS or best[name] <= HOPELESS * pace]
    return results


def _time_once(run: Callable[[], object], threads: int, result: Result) -> None:
    if threads > 1:
        _wait_until_idle()
    gc.disable()  # a collection would charge one contestant for the others' garbage
    try:
        cpu_start, start = time.process_time(), time.perf_counter()
        run()
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    except Exception as error:
        result.cost, result.note = None, failure(error)
        return
    finally:
        gc.enable()
    result.cost = min(seconds, result.cost or seconds)
    result.runs += 1
    # The slack covers the CPU clock, which other threads update only at each scheduler tick.
    if cpu_seconds > 1.1 * threads * seconds + 0.01:
        result.note = "used more threads than it was given"


def failure(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"failed with {type(error).__name__}: {first_line}"


def _wait_until_idle(window: float = 0.01, attempts: int = 100) -> None:
    """Wait for the last contestant's threads to stop spinning, as OpenMP's and TBB's do."""
    for _ in range(attempts):
        cpu_start = time.process_time()
        time.sleep(window)
        if time.process_time() - cpu_start < window / 10:
            return
