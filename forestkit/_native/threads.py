"""How many threads a call may use."""

import functools
import os

from forestkit._native._team import Team

__all__ = ["Team", "thread_count"]


@functools.cache
def _usable_cores(pid: int) -> int:
    """Cached for each process, as reading the container's CPU quota takes a millisecond."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every usable core, up to OMP_NUM_THREADS; -1 is every core."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _usable_cores(os.getpid())
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    # The variable lists one count for each level of nesting.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, max(1, int(limit))) if limit.isdecimal() else cores
