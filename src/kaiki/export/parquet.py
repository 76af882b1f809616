"""A table's rows, with further columns, as a Parquet file.

A Parquet column has one type from its first row on, so text is looked through once before any of it
is written.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kaiki.analysis.calibration.inversion import as_microseconds
from kaiki.data import Batch, Column, Kind, Source
from kaiki.data.arrow import from_strings, gathered
from kaiki.data.prefetch import ahead
from kaiki.data.spelling import MISSING_MARKS
from kaiki.errors import DataError
from kaiki.view.csv import as_text
from kaiki.view.table import as_arrow

_ROW_GROUP_BYTES = 32 << 20
_FIRST_CELLS = 20  # most patterns fail on these, which spares a look at all the others


class _Spelling(NamedTuple):
    """A way to write values, and the Arrow type that holds them."""

    type: Any
    pattern: str


# A leading zero, or more than 15 digits before the point, marks a code and not a number.
_INTEGER = r"-?(0|[1-9]\d{0,14})"
_DAY = r"\d{4}-\d\d-\d\d"
# What text may become, narrowest first. What fits none of them is "text".
_SPELLINGS = {
    "integer": _Spelling(pa.int64(), _INTEGER),
    # In 1.234, the point may set off thousands.
    "ambiguous": _Spelling(pa.float64(), rf"{_INTEGER}|-?[1-9]\d?\d?\.\d{{3}}"),
    "real": _Spelling(pa.float64(), rf"{_INTEGER}(\.\d+)?([eE][-+]\d\d?)?"),
    "date": _Spelling(pa.date32(), _DAY),
    "time": _Spelling(pa.timestamp("us"), rf"{_DAY}([ T][\d:.]+)?"),
    "zoned": _Spelling(pa.timestamp("us", "UTC"), rf"{_DAY}[ T][\d:.]+(Z|[-+][\d:]+)"),
    "flag": _Spelling(pa.bool_(), "(?i:true|false)"),
}
# In each family, a spelling includes those before it.
_FAMILIES = (["integer", "ambiguous", "real"], ["date", "time"], ["zoned"], ["flag"])
_TOO_MANY_DIGITS = r"[1-9](\.?\d){17,}[1-9]"  # for a float
_TRAILING_ZERO = r"\.\d+0$"

# For each column, by its position and heading, the names of the spellings seen in it.
_Survey: TypeAlias = dict[tuple[int, str], set[str]]


def write_parquet(file: BinaryIO, batches: Iterator[Any]) -> None:
    """Write one or more record batches of one schema."""
    first = next(batches)
    # A dictionary would spend most of the time on floats, which seldom repeat.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        row_groups = gathered(
            chain([first], batches), _ROW_GROUP_BYTES, lambda batch: batch.nbytes + len(batch)
        )
        for _ in ahead(writer.write_table, row_groups, threads=1):
            pass


class Retyping:
    """Gives the cells of every batch of a source the same types.

    A typed table keeps its own. In text, the model's `inputs` are as it reads them, and any other
    column takes the narrowest type that holds all its cells.
    """

    def __init__(self, source: Source, inputs: Sequence[Column]) -> None:
        self._source = source
        self._inputs = {source.find(column.name).strip(): column for column in inputs}
        survey = self._find_untyped_columns()
        if survey:
            self._note_spellings(survey)
        self._types = {
            (index, heading): self._choose_type(heading, spellings)
            for (index, heading), spellings in survey.items()
        }

    def __call__(self, batch: Batch) -> list[Any]:
        """Return the batch's columns, as Arrow arrays."""
        assert batch.cells is not None
        columns = list(batch.cells.columns)
        for (index, heading), arrow_type in self._types.items():
            column = self._inputs.get(heading.strip())
            if column and column.kind in (Kind.NUMBER, Kind.DATE):
                values = batch.numbers[column.name].astype(np.float64)
                is_date = column.kind is Kind.DATE
                columns[index] = as_arrow(as_microseconds(values) if is_date else values)
            else:
                marks = [""] if arrow_type == pa.string() else self._missing_marks(heading)
                columns[index] = _text_with_nulls(columns[index], marks).cast(arrow_type)
        return columns

    def _read_cells(self) -> Iterable[Any]:
        return (batch.cells for batch in self._source.batches([], keep_cells=True))

    def _missing_marks(self, heading: str) -> list[str]:
        """The model's own marks for a missing cell hold only for the columns that it reads."""
        if heading.strip() in self._inputs:
            return [*MISSING_MARKS, *self._source.na]
        return list(MISSING_MARKS)

    def _find_untyped_columns(self) -> _Survey:
        """Find the columns that are text in some file, or whose type differs between files."""
        types: dict[tuple[int, str], set[str]] = {}
        for cells in self._read_cells():
            if b"typed" not in cells.schema.metadata:
                return {column: set() for column in enumerate(cells.schema.names)}
            for index, field in enumerate(cells.schema):
                types.setdefault((index, field.name), set()).add(str(field.type))
            if len(self._source.files) == 1:
                break
        return {
            column: {"text"} if any("string" in name for name in names) else set()
            for column, names in types.items()
            if len(names) > 1
        }

    def _note_spellings(self, survey: _Survey) -> None:
        """Read all the rows, and add each batch's spelling of each column to the survey."""
        for cells in self._read_cells():
            # In a workbook, only a cell of text can end in a needless 0.
            in_workbook = b"workbook" in cells.schema.metadata
            for (index, heading), spellings in survey.items():
                column = self._inputs.get(heading.strip())
                is_input = column is not None
                if "text" in spellings or (column is not None and column.kind is not Kind.LEVEL):
                    continue
                marks = self._missing_marks(heading)
                text = _text_with_nulls(cells.column(index), marks).drop_null()
                if len(text):
                    spellings.add(_find_spelling(text, is_code=in_workbook or is_input))

    def _choose_type(self, heading: str, spellings: set[str]) -> Any:
        """Return the Arrow type of the spelling that includes all these, or else that of text."""
        for family in _FAMILIES:
            if spellings and spellings <= set(family):
                widest = max(spellings, key=family.index)
                if widest != "ambiguous" or self._has_fractions(heading):
                    return _SPELLINGS[widest].type
        return pa.string()

    def _has_fractions(self, name: str) -> bool:
        """Whether a fit would take the column's point for a decimal mark."""
        with suppress(DataError):
            batches = self._source.batches([Column(name, Kind.NUMBER)])
            return any((batch.numbers[name] % 1 > 0).any() for batch in batches)
        return False


def _text_with_nulls(cells: Any, marks: Sequence[str]) -> Any:
    """Return cells as text, with null for each of the marks."""
    text = as_text(cells)
    is_missing = pc.is_in(text, value_set=from_strings(marks))
    null = pa.nulls(1, pa.string())[0]
    return pc.if_else(is_missing, null, text)


def _find_spelling(text: Any, *, is_code: bool) -> str:
    """Return the name of the narrowest spelling that fits every cell."""
    for name, spelling in _SPELLINGS.items():
        if _all_match(text, spelling.pattern) and _converts(text, spelling.type, is_code=is_code):
            return name
    return "text"


def _all_match(text: Any, pattern: str) -> bool:
    return not any(
        pc.match_substring_regex(cells, f"^({pattern})$").false_count
        for cells in (text[:_FIRST_CELLS], text)
    )


def _converts(text: Any, arrow_type: Any, *, is_code: bool) -> bool:
    """Whether cells that look like this type become it with nothing lost."""
    try:
        if pa.types.is_floating(arrow_type):
            return _floats_keep_digits(text, is_code=is_code)
        if pa.types.is_temporal(arrow_type):
            return not text.cast(arrow_type).null_count
    except pa.ArrowInvalid:  # a date that no calendar has
        return False
    return True


def _floats_keep_digits(text: Any, *, is_code: bool) -> bool:
    """Whether floats would hold all the digits, and keep 1.1 apart from any 1.10."""
    if pc.match_substring_regex(text, _TOO_MANY_DIGITS).true_count:
        return False
    if not pc.match_substring_regex(text, _TRAILING_ZERO).true_count:
        return True
    if is_code:
        return False
    distinct = pc.unique(text)
    return len(pc.unique(distinct.cast(pa.float64()))) == len(distinct)
