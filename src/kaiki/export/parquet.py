"""A table's rows, with further columns, as a Parquet file.

A Parquet column has one type from its first row on, so text is looked through once before any of it is written.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kaiki.analysis.calibration.inversion import as_moments
from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.arrow import from_strings, gathered
from kaiki.data.prefetch import ahead
from kaiki.data.spelling import MISSING_MARKS
from kaiki.errors import DataError
from kaiki.view.csv import as_text
from kaiki.view.table import as_arrow

# What text may become, narrowest first. A leading zero, or more than 15 digits before the point, marks a code.
_WHOLE, _DAY = r"-?(0|[1-9]\d{0,14})", r"\d{4}-\d\d-\d\d"
_SPELLINGS = {
    "whole": (pa.int64(), _WHOLE),
    "doubtful": (
        pa.float64(),
        rf"{_WHOLE}|-?[1-9]\d?\d?\.\d{{3}}",
    ),  # the point may set off thousands
    "real": (pa.float64(), rf"{_WHOLE}(\.\d+)?([eE][-+]\d\d?)?"),
    "date": (pa.date32(), _DAY),
    "time": (pa.timestamp("us"), rf"{_DAY}([ T][\d:.]+)?"),
    "zoned": (pa.timestamp("us", "UTC"), rf"{_DAY}[ T][\d:.]+(Z|[-+][\d:]+)"),
    "flag": (pa.bool_(), "(?i:true|false)"),
    "text": (pa.string(), ""),
}
# In each family, a spelling includes those before it.
_FAMILIES = (["whole", "doubtful", "real"], ["date", "time"], ["zoned"], ["flag"])
_GROUP_BYTES = 32 << 20


class Retyping:
    """Gives the cells of every batch of a source the same types.

    A typed table keeps its own. In text, the model's `inputs` are as it reads them, and any other column takes the
    narrowest type that holds all its cells.
    """

    def __init__(self, source: Source, inputs: Sequence[Column]) -> None:
        self._source, self._inputs = (
            source,
            {source.find(column.name).strip(): column for column in inputs},
        )
        self._types = self._surveyed(self._untyped())

    def __call__(self, batch: Batch) -> list[Any]:
        assert batch.cells is not None
        columns = list(batch.cells.columns)
        for (index, heading), kind in self._types.items():
            read = self._inputs.get(heading.strip())
            if read and read.kind in (Kind.NUMBER, Kind.DATE):
                values = batch.numbers[read.name].astype(np.float64)
                columns[index] = as_arrow(as_moments(values) if read.kind is Kind.DATE else values)
            else:
                columns[index] = _without(
                    columns[index], [""] if kind == pa.string() else self._marks(heading)
                ).cast(kind)
        return columns

    def _cells(self) -> Iterable[Any]:
        return (batch.cells for batch in self._source.batches([], keep_cells=True))

    def _marks(self, heading: str) -> list[str]:
        """The model's own marks for a missing cell hold only for the columns that it reads."""
        return [*MISSING_MARKS, *(self._source.na if heading.strip() in self._inputs else ())]

    def _untyped(self) -> dict[tuple[int, str], set[str]]:
        """The columns that are text in some file, or whose type differs between files, with any spelling known."""
        types: dict[tuple[int, str], set[str]] = {}
        for cells in self._cells():
            if b"typed" not in cells.schema.metadata:
                return {column: set() for column in enumerate(cells.schema.names)}
            for index, field in enumerate(cells.schema):
                types.setdefault((index, field.name), set()).add(str(field.type))
            if len(self._source.files) == 1:
                break
        mixed = {column: found for column, found in types.items() if len(found) > 1}
        return {
            column: {"text" for kind in found if "string" in kind}
            for column, found in mixed.items()
        }

    def _surveyed(self, found: dict[tuple[int, str], set[str]]) -> dict[tuple[int, str], Any]:
        for cells in self._cells() if found else ():
            in_sheet = b"workbook" in cells.schema.metadata  # where only text can end in a spare 0
            for (index, heading), seen in found.items():
                read = self._inputs.get(heading.strip())
                if "text" not in seen and (read is None or read.kind is Kind.LEVEL):
                    text = _without(cells.column(index), self._marks(heading)).drop_null()
                    seen.update(
                        [_spelling(text, is_code=in_sheet or read is not None)] if len(text) else []
                    )
        return {column: self._type(column[1], seen) for column, seen in found.items()}

    def _type(self, heading: str, seen: set[str]) -> Any:
        widest = next(
            (max(seen, key=family.index) for family in _FAMILIES if seen and seen <= set(family)),
            "text",
        )
        return _SPELLINGS[
            "text" if widest == "doubtful" and not self._has_fractions(heading) else widest
        ][0]

    def _has_fractions(self, name: str) -> bool:
        """Whether a fit would take the column's point for a decimal mark."""
        with suppress(DataError):
            batches = self._source.batches([Column(name, Kind.NUMBER)])
            return any((batch.numbers[name] % 1 > 0).any() for batch in batches)
        return False


def write_parquet(file: BinaryIO, batches: Iterator[Any]) -> None:
    """Write one or more record batches of one schema."""
    first = next(batches)
    # A dictionary would spend most of the time on floats, which seldom repeat.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        groups = gathered(
            chain([first], batches), _GROUP_BYTES, lambda batch: batch.nbytes + len(batch)
        )
        for _ in ahead(writer.write_table, groups, threads=1):
            pass


def _without(cells: Any, marks: Sequence[str]) -> Any:
    """Cells as text, with null for each of some marks."""
    text = as_text(cells)
    return pc.if_else(
        pc.is_in(text, value_set=from_strings(marks)), pa.nulls(1, pa.string())[0], text
    )


def _spelling(text: Any, *, is_code: bool) -> str:
    def fits(kind: Any, pattern: str) -> bool:
        if any(
            pc.match_substring_regex(part, f"^({pattern})$").false_count
            for part in (text[:20], text)
        ):
            return False
        with suppress(pa.ArrowInvalid):  # from a date that no calendar has
            if pa.types.is_floating(kind):
                return _keeps_digits(text, is_code)
            return not pa.types.is_temporal(kind) or not text.cast(kind).null_count
        return False

    return next(
        (name for name, (kind, pattern) in _SPELLINGS.items() if pattern and fits(kind, pattern)),
        "text",
    )


def _keeps_digits(text: Any, is_code: bool) -> bool:
    """Whether floats would hold all the digits, and keep 1.1 apart from any 1.10."""
    if pc.match_substring_regex(text, r"[1-9](\.?\d){17,}[1-9]").true_count:
        return False
    if not pc.match_substring_regex(text, r"\.\d+0$").true_count:
        return True
    distinct = pc.unique(text)
    return not is_code and len(pc.unique(distinct.cast(pa.float64()))) == len(distinct)
