"""Sharing a range of rows between the processor's cores, in pieces that fit its cache."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from kaiki.errors import UsageError

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

FEW_TERMS = 300  # up to this many, a solve or a step is too short for BLAS to share between threads
_MOST_THREADS = 256  # the pool starts threads only as they are needed
_CACHED_FLOATS = 2**17  # about the size of a core's own cache
# A shorter chunk spends its time on NumPy's calls, and a longer one gains nothing.
_LEAST_CHUNK_ROWS = 2048
_MOST_CHUNK_ROWS = 2**15
_LEAST_PART_ROWS = 256

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_blas_lock = Lock()


def thread_count() -> int:
    """Return the limit in force, or else KAIKI_THREADS, or else the cores of this process."""
    limit = _thread_limit.get()
    if limit is not None:
        return limit
    setting = os.environ.get("KAIKI_THREADS")
    if setting:
        if not setting.isdecimal() or int(setting) == 0:
            raise UsageError(
                "The environment variable KAIKI_THREADS must be a whole number, 1 or more."
            )
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Within the block, work that the calling thread starts uses at most this many threads."""
    token = _thread_limit.set(count)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def split_range(start: int, stop: int, count: int) -> list[slice]:
    """Return `count` nearly equal ranges."""
    size = stop - start
    edges = [start + size * i // count for i in range(count + 1)]
    return [slice(edges[i], edges[i + 1]) for i in range(count)]


def split_into_chunks(span: slice, width: int, parts: int = 1) -> list[slice]:
    """Return ranges so short that each stays in the cache, at `width` floats a row.

    A chunk that will be worked on in several `parts` is that many times longer.
    """
    rows = max(_CACHED_FLOATS // max(width, 1), _LEAST_CHUNK_ROWS)
    rows = min(rows, _MOST_CHUNK_ROWS, max(_CACHED_FLOATS // parts, _LEAST_PART_ROWS))
    count = -((span.start - span.stop) // (rows * parts))
    _keep_freed_memory()
    if count <= 1:
        return [span]
    return split_range(span.start, span.stop, count)


def map_threads(
    work: Callable[[slice], Result], size: int, least: int, *, serial: bool = False
) -> list[Result]:
    """Split range(size) between the threads, at least `least` to each. Results come in order.

    Each thread has the caller's context, and so its `np.errstate`.
    """
    count = size // least
    if count > 1:
        count = min(count, thread_count())
    if serial or count <= 1:
        return [work(slice(0, size))]
    first, *rest = split_range(0, size, count)
    with serial_blas():
        try:
            futures = [_pool().submit(copy_context().run, work, span) for span in rest]
        except RuntimeError:  # the pool takes no work once the main thread has ended
            return [work(span) for span in (first, *rest)]
        return [work(first), *(future.result() for future in futures)]


def serial_blas(wanted: bool = True) -> AbstractContextManager[None]:
    """Keep BLAS to its caller's thread.

    Its own threads spin after each call, and would take the cores from ours.
    """
    return _limit_blas() if wanted else nullcontext()


@contextmanager
def _limit_blas() -> Iterator[None]:
    if not _blas_lock.acquire(blocking=False):  # the setting is global, and its maker undoes it
        yield
        return
    libraries = _blas_libraries().lib_controllers
    counts = [library.get_num_threads() for library in libraries]
    try:
        for library in libraries:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in zip(libraries, counts, strict=True):
            library.set_num_threads(count)
        _blas_lock.release()


@cache
def _blas_libraries() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "kaiki")


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each chunk's arrays to the system and asking for them again.

    That takes as long as summing them. It stops once a block this large has been freed: see
    M_MMAP_THRESHOLD in mallopt(3). The block is never touched.
    """
    np.empty(2**21)


if hasattr(os, "register_at_fork"):
    # A child inherits the pool, but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
