"""Reading a one-shot stream more than once."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from kaiki.data import Batch
from kaiki.errors import OutputError


@contextmanager
def recorded(batches: Iterable[Batch]) -> Iterator[Callable[[], Iterator[Batch]]]:
    """The first call reads the stream, and keeps it in a temporary file of our own for the later calls."""
    with tempfile.TemporaryFile() as file:
        count = -1

        def read() -> Iterator[Batch]:
            nonlocal count
            if count >= 0:
                file.seek(0)
                yield from (pickle.load(file) for _ in range(count))
                return
            count = 0
            for batch in batches:
                try:
                    pickle.dump(replace(batch, locate=str), file, pickle.HIGHEST_PROTOCOL)
                except OSError as error:
                    raise OutputError(f"Cannot keep the stream in {tempfile.gettempdir()}: {error.strerror}.") from None
                count += 1
                yield batch

        yield read
