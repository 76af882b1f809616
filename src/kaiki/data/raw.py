"""What a format hands over: a header, and chunks of cells that nobody has interpreted yet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

SAMPLE_ROWS = 10_000
LAST_ROWS = 20

# A run of one column's cells: a NumPy array, a list, an Arrow array or a pandas categorical. All can be sliced.
Cells = Any
Locate = Callable[[int], str]

T = TypeVar("T")
R = TypeVar("R")


class Request(NamedTuple):
    """What one pass needs from a table."""

    columns: Sequence[int]
    # Those that are needed only as numbers. A format may hand them over as such where a plain cast succeeds.
    numeric: Collection[int] = ()
    # The decimal mark for that cast. With None, only whole numbers pass it.
    decimal: str | None = "."
    na: Sequence[str] = ()
    fitting: bool = False
    sliced: bool = False  # whether chunks must be of modest size even where these columns cost no memory


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the requested columns."""

    size: int
    columns: Mapping[int, Cells]
    locate: Locate
    progress: float | None = None
    # On the final chunk of a handmade table: every cell of its last rows, up to LAST_ROWS of them.
    last_rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()
    # The decimal mark by which columns of text were cast to numbers, if the text held it anywhere.
    cast_with: str | None = None

    def without_last(self, rows: int) -> Chunk:
        return self.between(0, self.size - rows)

    def between(self, start: int, stop: int) -> Chunk:
        """Some of these rows."""
        return replace(
            self,
            size=stop - start,
            columns={index: cells[start:stop] for index, cells in self.columns.items()},
            locate=lambda row: self.locate(start + row),
        )

    def without(self, rows: Collection[int]) -> list[Chunk]:
        """The runs of rows that are left between some rows."""
        bounds = pairwise([-1, *sorted(rows), self.size])
        return [self.between(gap + 1, stop) for gap, stop in bounds if stop > gap + 1]


class RawTable(ABC):
    """One file, sheet, frame or array."""

    header: Sequence[str]  # as typed, or made up if the table is not `named`
    named = True
    title = ""  # the file's name; empty for data in memory
    sep: str | None = None  # of a text file
    size: int | None = None  # the number of rows, if that is known without reading them
    replayable = True
    handmade = False  # whether people edit such tables by hand, so that one may end in a row of totals
    formatted = False  # whether a number may be shown as a percentage that its cell does not tell of
    notes: Sequence[str] = ()
    stored_index: Collection[str] = ()  # the columns that were the index of a pandas or Dask frame

    @abstractmethod
    def sample(self, index: int) -> Cells:
        """A column's first cells, up to SAMPLE_ROWS."""

    @abstractmethod
    def chunks(self, request: Request) -> Iterator[Chunk]:
        """All rows, in order."""

    def every_column(self) -> Sequence[int]:
        """All columns that may hold a cell, from left to right. Nameless margins are numbered after the header's."""
        return range(len(self.header))

    def verbatim(self, cells: Cells) -> Any:
        """Cells as an Arrow array, for passing through unchanged."""
        from kaiki.data import arrow

        return arrow.from_cells(cells)

    def rows_from(self, start: int) -> Locate:
        """Names the rows of a chunk by their number in the table."""
        return lambda row: f"{self.title}{self.title and ', '}row {start + row + 1}"


def chunk_rows(columns: int) -> int:
    """The rows in a chunk: about 16 MB of numbers, which is enough to hide the cost of handling a chunk."""
    return max(1_000, min(250_000, 2_000_000 // max(columns, 1)))


def ahead(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with a few results prepared on other threads while the caller is busy."""
    try:
        from concurrent.futures.thread import ThreadPoolExecutor
    except RuntimeError:  # the module cannot be loaded once the main thread has ended
        yield from map(work, items)
        return

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Callable[[], R]] = deque()
        for item in items:
            try:
                pending.append(pool.submit(work, item).result)
            except RuntimeError:  # nor does it take work then
                pending.append(partial(work, item))
            if len(pending) > threads:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()
