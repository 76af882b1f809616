"""What a format hands over: a header, and chunks of cells that nobody has interpreted yet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from kaiki.errors import DataError

SAMPLE_ROWS = 10_000  # by which a column is judged
LAST_ROWS = 20  # which are searched for totals

# About 16 MB of numbers is enough to hide the cost of handling a chunk.
_CHUNK_CELLS = 2_000_000
_FEWEST_CHUNK_ROWS = 1_000
_MOST_CHUNK_ROWS = 250_000

# A run of one column's cells: a NumPy array, a list, an Arrow array or a pandas categorical.
Cells: TypeAlias = Any
Row: TypeAlias = Sequence[object]
# Names a row for a message, by its place in a chunk.
Locate: TypeAlias = Callable[[int], str]


class ChunkRequest(NamedTuple):
    """What one pass needs from a table."""

    columns: Sequence[int]
    # Those that are needed only as numbers. A format may cast them, if a plain cast succeeds.
    numeric: Collection[int] = ()
    # The decimal mark for that cast. With None, only whole numbers pass it.
    decimal: str | None = "."
    na: Sequence[str] = ()
    fitting: bool = False
    # Whether chunks must be of modest size, even where these columns cost no memory.
    sliced: bool = False


@dataclass(frozen=True)
class RawChunk:
    """Consecutive rows of the requested columns."""

    size: int
    columns: Mapping[int, Cells]
    locate: Locate
    progress: float | None = None
    # On the final chunk of a handmade table: every cell of its last rows, up to LAST_ROWS of them.
    last_rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    # The decimal mark by which columns of text were cast to numbers, if the text held it anywhere.
    cast_with: str | None = None
    # What is wrong with the line after these rows. A bad cell among them is reported first.
    fault: DataError | None = None

    def between(self, start: int, stop: int) -> RawChunk:
        return replace(
            self,
            size=stop - start,
            columns={index: cells[start:stop] for index, cells in self.columns.items()},
            locate=lambda row: self.locate(start + row),
        )

    def without_last(self, rows: int) -> RawChunk:
        return self.between(0, self.size - rows)

    def without(self, rows: Collection[int]) -> list[RawChunk]:
        """Give the runs of rows that are left between some rows."""
        bounds = pairwise([-1, *sorted(rows), self.size])
        return [self.between(gap + 1, stop) for gap, stop in bounds if stop > gap + 1]


class RawTable(ABC):
    """One file, sheet, stream, frame or array."""

    header: Sequence[str]  # as typed, or made up if the table is not `named`
    named = True
    title = ""  # the file's name; empty for data in memory
    sep: str | None = None  # of a text file
    size: int | None = None  # the number of rows, if that is known without reading them
    replayable = True
    # Whether rows are passed on as they arrive. The sample is then one row, and no cell's reading
    # may depend on which later rows happen to share its chunk.
    live = False
    handmade = False  # whether people edit such tables, so that one may end in a row of totals
    formatted = False  # whether a number may be shown as a percentage that its cell does not tell
    has_preface = False  # whether anything was skipped above the table
    has_byte_order_mark = False
    notes: Sequence[str] = ()
    stored_index: Collection[str] = ()  # the columns that were the index of a pandas or Dask frame
    frame_index: Any = None  # that of a pandas frame in memory, which is not among the columns

    @abstractmethod
    def sample(self, index: int) -> Cells:
        """Give a column's first cells, up to SAMPLE_ROWS, or none if their type says it all."""

    @abstractmethod
    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        """Read all rows, in order."""

    def preview(self, index: int) -> Iterator[Cells]:
        """Read a column from the top without using up the table, or raise `PreviewEnded`."""
        for chunk in self.chunks(ChunkRequest([index], sliced=True)):
            yield chunk.columns[index]

    def surely_has_values(self, index: int) -> bool:
        """Whether it is known, without reading a column, that it is not empty."""
        return False

    def every_column(self) -> Sequence[int]:
        """List the columns from left to right. Nameless margins are numbered after the header's."""
        return range(len(self.header))

    def verbatim(self, cells: Cells) -> Cells:
        """Convert cells to an Arrow array, for passing through unchanged."""
        from kaiki.data import arrow

        return arrow.from_cells(cells)

    def rows_from(self, start: int) -> Locate:
        """Name the rows of a chunk by their number in the table."""
        prefix = f"{self.title}, " if self.title else ""
        return lambda row: f"{prefix}row {start + row + 1}"


def chunk_rows(columns: int) -> int:
    """Give the number of rows that make a chunk."""
    rows = _CHUNK_CELLS // max(columns, 1)
    return max(_FEWEST_CHUNK_ROWS, min(_MOST_CHUNK_ROWS, rows))
