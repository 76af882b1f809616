"""Results as Arrow tables, and any such table as CSV or Markdown. Users' text stays text."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kaiki.data.arrow import from_strings, typed, whole
from kaiki.data.prefetch import ahead
from kaiki.data.raw import chunk_rows
from kaiki.errors import printable
from kaiki.model.fit import Fit
from kaiki.numerics.threads import thread_count
from kaiki.view.csv import as_text, header_line, is_number, is_plain, join_rows, lines, scalar

_MARKDOWN_DIGITS = 6
# Rounding by arithmetic works only while a power of ten is exact, and a whole number short.
_LARGEST_EXACT_POWER = 22
_LARGEST_WHOLE_NUMBER = 1e10
_MARKUP = re.compile(
    r"[\\`*\[\]|~$^{}]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # an underscore, unless it is within a word
    r"|:(?=//)|(?<=www)\.|@",  # what would start a link
    re.I,
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def coefficient_table(fit: Fit) -> Any:
    names = ["coef", "stderr", "t", "p", "ci_low", "ci_high"]
    columns = [
        from_strings(fit.shown.terms),
        *(as_arrow(getattr(fit.shown, name)) for name in names),
    ]
    return pa.Table.from_arrays(columns, ["term", *names])


def as_arrow(values: NDArray[Any]) -> Any:
    """Turn numbers, flags or datetime64 into an Arrow array, with null for NaN.

    Unlike `pa.array`, this does not import pandas.
    """
    if values.dtype == bool:
        return as_arrow(values.view(np.uint8)).cast(pa.bool_())
    present = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [present, data])


def table_text(table: Any, form: str) -> Iterator[bytes]:
    """Yield the table as UTF-8, in pieces that end where a row ends. A null is blank.

    CSV keeps every digit. Markdown is for reading, and rounds floats to six digits or to a whole
    number, except the keys that stand before a column of terms.
    """
    if form == "csv":
        yield header_line(table.column_names, guarded=True)
        yield from _write_in_chunks(table, lambda columns: lines(columns, guarded=True))
    else:
        key_count = _count_key_columns(table.column_names)
        yield _markdown_header(table)
        yield from _write_in_chunks(table, lambda columns: _markdown_rows(columns, key_count))


def _write_in_chunks(table: Any, write_rows: Callable[[list[Any]], bytes]) -> Iterator[bytes]:
    """Write chunks of rows on several threads, and yield them in order."""
    size = chunk_rows(4 * table.num_columns)  # a cell takes more room as text

    def write_chunk(start: int) -> bytes:
        return write_rows([whole(column) for column in table.slice(start, size).columns])

    yield from ahead(write_chunk, range(0, table.num_rows, size), thread_count())


def _count_key_columns(names: list[str]) -> int:
    for position, name in enumerate(names):
        if name.rstrip("_") == "term":
            return position
    return 0


def _markdown_header(table: Any) -> bytes:
    names = _escape_markup(from_strings(table.column_names)).to_pylist()
    rules = ["---:" if is_number(kind) else "---" for kind in table.schema.types]
    return f"| {' | '.join(names)} |\n| {' | '.join(rules)} |\n".encode()


def _markdown_rows(columns: list[Any], key_count: int) -> bytes:
    columns = [*columns[:key_count], *map(_round_floats, columns[key_count:])]
    first, *rest = map(_markdown_cells, columns)
    # Joining "" to each cell with "| " opens the row, even where the cell is null.
    first = pc.binary_join_element_wise(scalar(""), first, scalar("| "), null_handling="replace")
    return join_rows([first, *rest], " | ", " |\n")


def _markdown_cells(column: Any) -> Any:
    text = as_text(column)
    return text if is_plain(column.type) else _escape_markup(text)


def _escape_markup(text: Any) -> Any:
    coded = text.dictionary_encode()  # so that each distinct text is escaped once
    cells = list(map(escape_markdown, coded.dictionary.to_pylist()))
    return from_strings(cells).take(coded.indices)


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


@np.errstate(all="ignore")
def _round_floats(column: Any) -> Any:
    values = typed(column.cast(pa.float64())) if pa.types.is_floating(column.type) else None
    if values is None:
        return column
    exponents = np.floor(np.log10(np.abs(values)))
    places = np.maximum(_MARKDOWN_DIGITS - 1 - exponents, 0)
    rounded = np.rint(values * 10**places) / 10**places
    extreme = (places > _LARGEST_EXACT_POWER) | (np.abs(values) >= _LARGEST_WHOLE_NUMBER)
    rounded[extreme] = [
        float(f"{value:.{_MARKDOWN_DIGITS}g}") for value in values[extreme].tolist()
    ]
    return as_arrow(rounded)
