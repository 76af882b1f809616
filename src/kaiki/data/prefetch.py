"""Work that is done on other threads while the caller is busy."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from queue import Empty, Queue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, *, live: bool = False
) -> Iterator[Result]:
    """Give the results of `map` in order, and prepare the next few meanwhile.

    live: whether the next item may be long in coming. No result then waits for it.
    """
    try:
        from concurrent.futures.thread import ThreadPoolExecutor
    except RuntimeError:  # the module cannot be loaded once the main thread has ended
        yield from map(work, items)
        return

    def start(item: Item) -> Callable[[], Result]:
        try:
            return pool.submit(work, item).result
        except RuntimeError:  # nor does it take work then
            return partial(work, item)

    with ThreadPoolExecutor(threads) as pool:
        started = map(start, items)
        pending = BackgroundQueue(started, threads) if live else _read_ahead(started, threads)
        with closing(pending):
            for wait_for_result in pending:
                yield wait_for_result()


def _read_ahead(items: Iterable[Item], depth: int) -> Generator[Item, None, None]:
    """Give each item once `depth` more are taken. An error comes after the items before it."""
    taken: deque[Item] = deque()
    try:
        for item in items:
            taken.append(item)
            if len(taken) > depth:
                yield taken.popleft()
    except Exception:
        yield from taken
        raise
    yield from taken


class BackgroundQueue(Generic[Item]):
    """Takes items on a thread of its own, and holds up to `depth` of them."""

    def __init__(self, items: Iterable[Item], depth: int) -> None:
        self._queue: Queue[tuple[Item] | BaseException] = Queue(depth)
        self._closed = False
        # A daemon, because it may be waiting on a pipe that never ends.
        threading.Thread(target=self._fill, args=[items], daemon=True).start()

    def __iter__(self) -> Iterator[Item]:
        with suppress(EOFError):
            while True:
                yield self.take()

    def take(self, timeout: float | None = None) -> Item:
        """Give the next item. Raise `Empty` after `timeout` seconds, or `EOFError` at the end."""
        entry = self._queue.get(timeout=timeout)
        if isinstance(entry, BaseException):
            self._queue.put(entry)  # for the next call too
            raise entry
        return entry[0]

    def close(self) -> None:
        self._closed = True
        with suppress(Empty):
            while True:
                self._queue.get_nowait()

    def _fill(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                self._queue.put((item,))
                if self._closed:
                    return
        except BaseException as error:
            self._queue.put(error)
        else:
            self._queue.put(EOFError())
