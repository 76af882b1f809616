"""Timing and reporting that the benchmarks share."""

import platform
import statistics
import subprocess
import sys
import time
import tracemalloc
from importlib.metadata import version
from typing import NamedTuple

import kaiki
from kaiki.numerics.threads import thread_count

# A child's peak memory starts at its parent's, so a small process stands between.
WATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(seconds, peak * (1 if sys.platform == "darwin" else 1024))
"""


def warm(function, seconds=1.0):
    """The median time of warm calls, in seconds, and the last result."""
    result = function()
    time.sleep(
        min(seconds, 0.5)
    )  # the previous contender's threads spin for a while after their last task
    times = []
    while len(times) < 3 or (sum(times) < seconds and len(times) < 200):
        began = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


class Cost(NamedTuple):
    seconds: float
    peak: float  # bytes

    def __str__(self):
        duration = ms(self.seconds) if self.seconds < 0.2 else f"{self.seconds:.2f} s"
        return f"{duration}, {self.peak / 1e6:,.0f} MB"


def process(*arguments, runs=3):
    """The best time of some runs of Python, and the peak memory."""
    found = [
        subprocess.check_output([sys.executable, "-c", WATCH, *arguments]).split()
        for _ in range(runs)
    ]
    return Cost(min(float(seconds) for seconds, _ in found), max(int(peak) for _, peak in found))


def fit_with_statistics(*arguments, **options):
    """A model works out its statistics when one is first read, so this reads one."""
    model = kaiki.fit(*arguments, **options)
    assert len(model.p) == len(model.coef)
    return model


def peak_bytes(function):
    """The most memory that a warm call allocates at once."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def ms(seconds):
    return f"{seconds * 1e3:,.{(seconds < 0.1) + (seconds < 0.002)}f} ms"


def heading(title, *packages):
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", *packages))
    print(f"\n## {title}\n\n{platform.machine()}, {thread_count()} threads; {versions}\n")


def row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        row(*["---"] * len(cells))
