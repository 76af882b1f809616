"""Rows as CSV text. A cell is quoted only where it must be, so the user's own cells look as they did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kaiki.data.arrow import from_strings


def header_line(names: Sequence[str], added: Sequence[str]) -> str:
    """The user's names, then ours, each with underscores until it is free."""
    every = list(names)
    for name in added:
        while name in every:
            name += "_"
        every.append(name)
    return ",".join(_quoted(from_strings(every)).to_pylist()) + "\n"


def lines(cells: Any, added: Sequence[NDArray[Any]]) -> str:
    """A record batch, then columns of floats (blank for NaN) or flags (1 or 0)."""
    columns = [*(_quoted(_text(column)) for column in cells.columns), *map(_numbers, added)]
    rows = pc.binary_join_element_wise(*columns, _scalar(","), null_handling="replace")
    return "".join([row + "\n" for row in rows.to_pylist()])


def _scalar(text: str) -> Any:
    return from_strings([text])[0]


def _text(column: Any) -> Any:
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
        return from_strings(["" if cell is None else str(cell) for cell in column.to_pylist()])


def _quoted(column: Any) -> Any:
    data = column.buffers()[2]
    everything = b"" if data is None else data.to_pybytes()
    if not any(sign in everything for sign in (b",", b'"', b"\n", b"\r")):
        return column
    escaped = pc.replace_substring(column, '"', '""')
    wrapped = pc.binary_join_element_wise(_scalar('"'), escaped, _scalar('"'), _scalar(""))
    return pc.if_else(pc.match_substring_regex(column, '[,"\n\r]'), wrapped, column)


def _numbers(values: NDArray[Any]) -> Any:
    present = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    kind = pa.uint8() if values.dtype == bool else pa.float64()
    return pa.Array.from_buffers(kind, len(values), [present, pa.py_buffer(values)]).cast(pa.string())
