"""The peak memory that a fit adds, measured in a fresh process. Needs Linux's /proc."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ..suite.data import Dataset
from .contest import Case, Contestant


def added_peak_bytes(contestant: Contestant, case: Case) -> int:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, contestant, case.data, case.threads).result()


def _measure(contestant: Contestant, data: Dataset, threads: int) -> int:
    Case(data.head(1000), threads).fit(contestant)  # loads the library's code
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of receiving the data
    before = peak_bytes()
    Case(data, threads).fit(contestant)
    return peak_bytes() - before


def peak_bytes() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)
