"""Runs a graph: on the cluster at an address, or wherever Dask itself would."""

from __future__ import annotations

import asyncio
import logging
import os
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any, TypeAlias
from uuid import uuid4

import dask
from dask.callbacks import Callback
from distributed import Client, KilledWorker, Security, as_completed, get_client, rpc
from distributed.comm import CommClosedError

from kaiki.data.table import Progress
from kaiki.errors import ClusterError
from kaiki.numerics.threads import limit_threads

Delayed: TypeAlias = Any

_PATIENCE = 3  # seconds, for the scheduler's answer and again for a first worker
_FAN_IN = 4  # results that one task combines
_MOST_WATCHED = 100  # progress is told from this many tasks, however many there are
_VERSION = "kaiki:__version__"


def task(function: Callable[..., Any], *fixed: Any) -> Callable[..., Delayed]:
    """Do as `dask.delayed` does, with first arguments that Dask does not take apart."""
    run = dask.delayed(partial(_on_worker, _own_version(), function, *fixed), pure=False)
    name = function.__name__.strip("_")

    def schedule(*inputs: Any) -> Delayed:
        return run(*inputs, dask_key_name=f"kaiki-{name}-{uuid4().hex}")

    return schedule


def tree(combine: Callable[[Any, Any], Any], parts: Sequence[Delayed]) -> Delayed:
    """Combine neighbours from left to right, whichever task ends first."""
    merge = task(_merge, combine)
    while len(parts) > 1:
        parts = [merge(*parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
    return parts[0]


def compute(
    result: Delayed,
    address: str | None = None,
    steps: Sequence[Delayed] = (),
    progress: Progress = lambda share: None,
) -> Any:
    """`progress` is told what share of `steps`, which are tasks that the result needs, is done."""
    stride = len(steps) // _MOST_WATCHED + 1
    watched = steps[::stride]
    with _use_client(address) as client:
        if client is None:
            return _compute_locally(result, watched, progress)
        future, *signals = client.compute([result, *map(task(_done), watched)])
        waiting = as_completed([future, *signals], loop=client.loop)
        del signals  # or one that is lost with its worker would be worked out again
        for count, ended in enumerate(waiting, 1):
            if ended is future:
                break
            progress(count / len(watched))
        waiting.clear()
        return future.result()


def _compute_locally(result: Delayed, watched: Sequence[Delayed], progress: Progress) -> Any:
    unfinished = {step.key for step in watched}

    def report(key: object, *_: object) -> None:
        if key in unfinished:
            unfinished.remove(key)
            progress(1 - len(unfinished) / len(watched))

    with Callback(posttask=report):
        return result.compute()


def require_cluster(address: str) -> None:
    """Fail soon unless a scheduler with a worker answers. A client could wait without end."""
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        try:
            question = asyncio.wait_for(_ask_identity(address), _PATIENCE)
            identity = thread.submit(asyncio.run, question).result()
        except Exception as error:  # whatever Dask makes of another program's answer
            raise _unreachable(address) from error
    if identity["type"] != "Scheduler":
        raise _unreachable(address)
    if not identity["n_workers"]:
        with _use_client(address) as client:
            try:
                client.wait_for_workers(1, timeout=_PATIENCE)
            except TimeoutError:
                remedy = f"Start one with: dask worker {address}"
                raise ClusterError(f"The cluster at {address} has no workers. {remedy}") from None


async def _ask_identity(address: str) -> Any:
    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        return await server.identity(n_workers=0)


def _unreachable(address: str) -> ClusterError:
    also = " and the certificates in Dask's configuration" if address.startswith("tls:") else ""
    return ClusterError(
        f"No Dask scheduler answers at {address}. Check the address{also}, "
        "or start one with: dask scheduler"
    )


@contextmanager
def _use_client(address: str | None) -> Iterator[Any]:
    """Connect to an address. Without one, give the caller's client, or None if there is none."""
    with ExitStack() as stack:
        if address is not None:
            try:
                client = Client(address, set_as_default=False)
            except OSError as error:
                raise _unreachable(address) from error
            stack.callback(_close, client)
        elif (client := _find_client()) is None:
            yield None
            return
        try:
            _require_same_version(client)
            yield client
        except KilledWorker as error:
            raise ClusterError(
                f"One task ended {error.allowed_failures + 1} workers in turn, "
                f"last {error.last_worker.address}. "
                "See that worker's log. If it ran out of memory, use smaller partitions."
            ) from None
        except (CancelledError, CommClosedError):
            raise ClusterError(
                "The Dask scheduler was lost, or cancelled the work. See its log."
            ) from None


def _find_client() -> Any:
    """Find the client that Dask's `scheduler` setting leads to. None if work is to run here."""
    chosen = dask.config.get("scheduler", None)
    if chosen in (None, "distributed", "dask.distributed"):
        try:
            return get_client()
        except ValueError:
            return None
    client = getattr(chosen, "__self__", chosen)  # the setting may be a client's `get` method
    return client if isinstance(client, Client) else None


def _close(client: Any) -> None:
    """Close a client quietly. One that has lost its scheduler would log a traceback."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        client.close()
    finally:
        logger.setLevel(level)


def _require_same_version(client: Any) -> None:
    """The question needs no part of Kaiki, so that a machine without it can answer."""
    ours = _own_version()
    answers = client.run(pkgutil.resolve_name, _VERSION, on_error="return")
    for worker, version in answers.items():
        _check_version(f"The Dask worker at {worker}", version, ours)
    try:
        version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
    except ImportError:
        version = None
    _check_version("The Dask scheduler", version, ours)


def _check_version(who: str, version: object, ours: str) -> None:
    """`version` is a machine's answer, or the error that asking it gave."""
    has_just_died = isinstance(version, OSError)
    if version == ours or has_just_died:
        return
    has = f"has Kaiki {version}" if isinstance(version, str) else "cannot import Kaiki"
    raise ClusterError(
        f"{who} {has}. Install Kaiki {ours}, as here, on the scheduler and on every worker."
    )


def _own_version() -> str:
    """Ask this process the question that the workers are asked."""
    return str(pkgutil.resolve_name(_VERSION))


def _on_worker(version: str, function: Callable[..., Any], /, *arguments: Any) -> Any:
    _check_version("A Dask worker that joined late", _own_version(), version)
    if "KAIKI_THREADS" in os.environ:
        return function(*arguments)
    with limit_threads(1):  # Dask gives each core a task already
        return function(*arguments)


def _merge(combine: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(combine, parts)


def _done(_: object) -> None:
    """Ends after a task, without keeping that task's result."""
