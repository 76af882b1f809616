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
_FAN_IN = 4
_MARKS = 100  # progress is told from this many tasks, however many there are
_VERSION = "kaiki:__version__"


def task(function: Callable[..., Any], *fixed: Any) -> Callable[..., Delayed]:
    """`dask.delayed`, with first arguments that Dask does not take apart."""
    run = dask.delayed(partial(_on_worker, _own_version(), function, *fixed), pure=False)
    return lambda *inputs: run(
        *inputs, dask_key_name=f"kaiki-{function.__name__.strip('_')}-{uuid4().hex}"
    )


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
    marks = steps[:: len(steps) // _MARKS + 1]
    with _client(address) as client:
        if client is None:
            return _locally(result, marks, progress)
        future, *others = client.compute([result, *map(task(_done), marks)])
        waiting = as_completed([future, *others], loop=client.loop)
        del others  # or a mark that is lost with its worker would be worked out again
        for count, ended in enumerate(waiting, 1):
            if ended is future:
                break
            progress(count / len(marks))
        waiting.clear()
        return future.result()


def _locally(result: Delayed, marks: Sequence[Delayed], progress: Progress) -> Any:
    left = {mark.key for mark in marks}

    def ended(key: object, *_: object) -> None:
        if key in left:
            left.remove(key)
            progress(1 - len(left) / len(marks))

    with Callback(posttask=ended):
        return result.compute()


def require_cluster(address: str) -> None:
    """Fail soon unless a scheduler with a worker answers. A client could wait without end."""
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        try:
            identity = thread.submit(
                asyncio.run, asyncio.wait_for(_identity(address), _PATIENCE)
            ).result()
        except Exception as error:  # whatever Dask makes of another program's answer
            raise _unreachable(address) from error
    if identity["type"] != "Scheduler":
        raise _unreachable(address)
    if not identity["n_workers"]:
        with _client(address) as client:
            try:
                client.wait_for_workers(1, timeout=_PATIENCE)
            except TimeoutError:
                remedy = f"Start one with: dask worker {address}"
                raise ClusterError(f"The cluster at {address} has no workers. {remedy}") from None


async def _identity(address: str) -> Any:
    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        return await server.identity(n_workers=0)


def _unreachable(address: str) -> ClusterError:
    also = " and the certificates in Dask's configuration" if address.startswith("tls:") else ""
    return ClusterError(
        f"No Dask scheduler answers at {address}. Check the address{also}, "
        "or start one with: dask scheduler"
    )


@contextmanager
def _client(address: str | None) -> Iterator[Any]:
    """A client of our own for an address. Otherwise the caller's, if there is one."""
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
                f"last {error.last_worker.address}. See "
                "that worker's log. If it ran out of memory, use smaller partitions."
            ) from None
        except (CancelledError, CommClosedError):
            raise ClusterError(
                "The Dask scheduler was lost, or cancelled the work. See its log."
            ) from None


def _find_client() -> Any:
    """The client that Dask's `scheduler` setting leads to, or None if the work is to run here."""
    chosen = dask.config.get("scheduler", None)
    if chosen in (None, "distributed", "dask.distributed"):
        try:
            return get_client()
        except ValueError:
            return None
    client = getattr(chosen, "__self__", chosen)  # the setting may be a client's `get` method
    return client if isinstance(client, Client) else None


def _close(client: Any) -> None:
    """A client that has lost its scheduler would log a traceback here."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        client.close()
    finally:
        logger.setLevel(level)


def _require_same_version(client: Any) -> None:
    """The question needs no part of Kaiki, so that a machine without it can answer."""
    question = pkgutil.resolve_name, _VERSION
    for worker, version in client.run(*question, on_error="return").items():
        _compare(f"The Dask worker at {worker}", version, _own_version())
    try:
        version = client.run_on_scheduler(*question)
    except ImportError:
        version = None
    _compare("The Dask scheduler", version, _own_version())


def _compare(who: str, version: object, ours: str) -> None:
    if version != ours and not isinstance(
        version, OSError
    ):  # a worker that has just died tells nothing
        has = f"has Kaiki {version}" if isinstance(version, str) else "cannot import Kaiki"
        raise ClusterError(
            f"{who} {has}. Install Kaiki {ours}, as here, on the scheduler and on every worker."
        )


def _own_version() -> str:
    """Ask this process the question that the workers are asked."""
    return str(pkgutil.resolve_name(_VERSION))


def _on_worker(version: str, function: Callable[..., Any], /, *arguments: Any) -> Any:
    _compare("A Dask worker that joined late", _own_version(), version)
    if "KAIKI_THREADS" in os.environ:
        return function(*arguments)
    with limit_threads(1):  # Dask gives each core a task already
        return function(*arguments)


def _merge(combine: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(combine, parts)


def _done(_: object) -> None:
    """Ends after a task, without keeping that task's result."""
