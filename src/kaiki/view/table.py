"""Results as Arrow tables, and any such table as CSV or Markdown in which users' text stays text."""

import re
from collections.abc import Iterator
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
from kaiki.view.csv import as_text, header_line, is_number, is_plain, joined, lines, scalar

_MARKDOWN_DIGITS = 6
# An underscore within a word marks nothing. The last three would start a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$^{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@", re.I)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def coefficient_table(model: Fit) -> Any:
    names = ["coef", "stderr", "t", "p", "ci_low", "ci_high"]
    columns = [
        from_strings(model.results.terms),
        *(as_arrow(getattr(model.results, name)) for name in names),
    ]
    return pa.Table.from_arrays(columns, ["term", *names])


def as_arrow(values: NDArray[Any]) -> Any:
    """Numbers, flags or datetime64 as an Arrow array, with null for NaN. Unlike `pa.array`, it imports no pandas."""
    if values.dtype == bool:
        return as_arrow(values.view(np.uint8)).cast(pa.bool_())
    present = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [present, data])


def table_text(table: Any, form: str) -> Iterator[bytes]:
    """The table as UTF-8, in pieces that end where a row ends. A null is blank.

    CSV keeps every digit. Markdown is for reading, and rounds floats to six digits or to a whole number, except
    the keys that stand before a column of terms.
    """
    names = from_strings(table.column_names)
    keys = next((i for i, name in enumerate(table.column_names) if name.rstrip("_") == "term"), 0)
    if form == "csv":
        yield header_line(table.column_names, guarded=True)
    else:
        rules = ["---:" if is_number(kind) else "---" for kind in table.schema.types]
        yield "".join(
            f"| {' | '.join(row)} |\n" for row in (_escaped(names).to_pylist(), rules)
        ).encode()

    def rows(start: int) -> bytes:
        columns = [whole(column) for column in table.slice(start, size).columns]
        if form == "csv":
            return lines(columns, guarded=True)
        columns[keys:] = map(_rounded, columns[keys:])
        first, *rest = [as_text(x) if is_plain(x.type) else _escaped(as_text(x)) for x in columns]
        first = pc.binary_join_element_wise(
            scalar(""), first, scalar("| "), null_handling="replace"
        )
        return joined([first, *rest], " | ", " |\n")

    size = chunk_rows(4 * table.num_columns)
    yield from ahead(rows, range(0, table.num_rows, size), thread_count())


def _escaped(text: Any) -> Any:
    coded = text.dictionary_encode()
    cells = [
        _MARKUP.sub(r"\\\g<0>", printable(cell)).translate(_ENTITIES)
        for cell in coded.dictionary.to_pylist()
    ]
    return from_strings(cells).take(coded.indices)


@np.errstate(all="ignore")
def _rounded(column: Any) -> Any:
    values = typed(column.cast(pa.float64())) if pa.types.is_floating(column.type) else None
    if values is None:
        return column
    places = np.maximum(_MARKDOWN_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0)
    rounded = np.rint(values * 10**places) / 10**places
    # Only so far are powers of ten exact, and whole numbers short.
    far = (places > 22) | (np.abs(values) >= 1e10)
    rounded[far] = [float(f"{value:.{_MARKDOWN_DIGITS}g}") for value in values[far].tolist()]
    return as_arrow(rounded)
