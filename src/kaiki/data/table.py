"""What every source of rows offers to the later stages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kaiki.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")
# Is told the share of a pass that is done, or None if that is unknown.
Progress: TypeAlias = Callable[[float | None], None]


class EmptyTableError(DataError):
    """Only a fit minds this. An update, or one partition among others, does not."""


class Kind(StrEnum):
    """How a column's cells are read."""

    NUMBER = "number"  # booleans too, as 0 and 1
    DATE = "date"  # days since 1970-01-01
    CLOCK = "clock"  # a date as it is written, with no conversion to UTC
    TEXT = "text"
    # What C(x) asks for: any cell as a label, with equal numbers spelled alike ("4.0" is "4").
    LEVEL = "level"


class Column(NamedTuple):
    """A request for one column, read as one kind."""

    name: str
    kind: Kind


@dataclass(frozen=True)
class Labels:
    """A column of categories. Row i holds `names[codes[i]]`, or is missing where its code is -1.

    Names are distinct, in any order, and need not all occur.
    """

    codes: NDArray[np.signedinteger[Any]]
    names: Sequence[str]
    # Whether later batches may share this very list of names, and only add to it.
    is_running: bool = False


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table."""

    size: int
    # NUMBER and DATE columns, of any real dtype and stride. NaN is missing. Infinities are kept.
    numbers: Mapping[str, NDArray[Any]]
    # TEXT and LEVEL columns.
    labels: Mapping[str, Labels]
    # Where a row stands, for a message: 'houses.csv, line 412' or 'row 7'. It may be slow.
    locate: Callable[[int], str]
    # The share of the source read once this batch is done, where that is known.
    progress: float | None = None
    # Every column as the user gave it, when `batches` is asked to keep them. Its metadata has one
    # key: "typed", or where all cells have come as strings, "text" or "workbook".
    cells: pa.RecordBatch | None = None
    # These rows of a matrix that is read as a whole, in CSR form. Its columns are not in `numbers`.
    matrix: Any = None
    # CLOCK columns, as datetime64. NaT is missing.
    clocks: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def picked(self, rows: NDArray[np.intp]) -> Batch:
        """A copy of some rows' numbers and labels."""
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        labels = {name: replace(own, codes=own.codes[rows]) for name, own in self.labels.items()}
        clocks = {name: values[rows] for name, values in self.clocks.items()}
        return Batch(
            len(rows), numbers, labels, lambda row: self.locate(int(rows[row])), clocks=clocks
        )

    def split(self, most_rows: int) -> Iterator[Batch]:
        """Views of its numbers, labels and clocks. All but the last have `most_rows`."""
        if self.size <= most_rows:
            yield self
            return
        for start in range(0, self.size, most_rows):
            yield self.view(slice(start, min(start + most_rows, self.size)))

    def only(self, columns: Sequence[Column]) -> Batch:
        """The same rows with just some of the columns, in that order."""
        numbers = {}
        labels = {}
        clocks = {}
        for name, kind in columns:
            if kind in (Kind.TEXT, Kind.LEVEL):
                labels[name] = self.labels[name]
            elif kind is Kind.CLOCK:
                clocks[name] = self.clocks[name]
            else:
                numbers[name] = self.numbers[name]
        return replace(self, numbers=numbers, labels=labels, clocks=clocks)

    def view(self, span: slice) -> Batch:
        """A run of its numbers, labels and clocks, with no copy."""
        return Batch(
            size=span.stop - span.start,
            numbers={name: values[span] for name, values in self.numbers.items()},
            labels={name: replace(own, codes=own.codes[span]) for name, own in self.labels.items()},
            locate=lambda row: self.locate(span.start + row),
            progress=self.progress,
            clocks={name: values[span] for name, values in self.clocks.items()},
        )


class Spread(Protocol):
    """Reads a table where its partitions lie."""

    def __call__(
        self,
        columns: Sequence[Column],
        progress: Progress,
        work: Callable[[Callable[[], Iterable[Batch]], int], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """Run `work` on each partition's batches and number, and `combine` the results."""


class Source(Protocol):
    """A table that is read in batches."""

    @property
    def names(self) -> Sequence[str]:
        """The columns, in order."""

    @property
    def files(self) -> tuple[str, ...]:
        """The paths that are read. Data in memory has none."""

    @property
    def replayable(self) -> bool:
        """Whether `batches` may be called more than once."""

    @property
    def spread(self) -> Spread | None:
        """None unless the table is on a cluster."""

    @property
    def na(self) -> tuple[str, ...]:
        """The user's own marks for a missing cell, which a model keeps for later tables."""

    @property
    def notes(self) -> Sequence[str]:
        """What the user must know about the reading. Complete once a pass has ended."""

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        """How the columns that were read are written: "decimal", "sign", "dates" and so on.

        A model keeps this for `open_source`. Complete once a pass has ended.
        """

    def find(self, name: str) -> str:
        """The column that `name` means, or a DataError that lists the nearest names."""

    def kind(self, name: str) -> Kind:
        """NUMBER, DATE or TEXT, judged once from the first rows."""

    def identifies_rows(self, name: str) -> bool:
        """Whether a column is an index, row numbers, or text that never repeats."""

    def is_empty(self, name: str) -> bool:
        """Whether the table has rows, and every cell of a column is known to be missing."""

    def holds_data(self, name: str) -> bool:
        """Whether a column could be the target: it is not empty, an index or a folder's name."""

    def holds_booleans(self, name: str) -> bool:
        """Whether a column's first cells are true and false."""

    def declared_levels(self, name: str) -> Sequence[Any]:
        """The values that a column's type lists in order, as a pandas Categorical does, or none."""

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        """Read all rows, in order. Batches are keyed by the names as they are asked for.

        With `fitting`, rows that are no observations (empty, totals, footnotes) are left out, and
        the label NA is missing. Without it every row is kept, and NA is a label that the model
        either knows or does not.
        """


class Wrapper:
    """A `Source` that is another one, but for the methods that its subclass defines."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)
