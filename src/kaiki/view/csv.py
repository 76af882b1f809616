"""Rows as CSV. A cell is quoted only where it must be, so the user's own cells look as they did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kaiki.data.arrow import from_strings


def header_line(names: Sequence[str], *, guarded: bool) -> bytes:
    cells = _write_cells(from_strings(names), guarded=guarded)
    return (",".join(cells.to_pylist()) + "\n").encode()


def is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def is_plain(kind: Any) -> bool:
    """Whether cells of this type hold none of a user's text."""
    return is_number(kind) or pa.types.is_primitive(kind)


def lines(columns: Sequence[Any], *, guarded: bool) -> bytes:
    """Write Arrow arrays side by side. Numbers keep every digit, and a null is blank.

    guarded: whether to keep a spreadsheet from running text as a formula.
    """
    return join_rows([_write_cells(column, guarded=guarded) for column in columns], ",", "\n")


def _write_cells(column: Any, *, guarded: bool) -> Any:
    text = as_text(column)
    if is_plain(column.type):
        return text
    return _quote(_disarm_formulas(text) if guarded else text)


def join_rows(columns: Sequence[Any], between: str, end: str) -> bytes:
    """Return the rows of some columns of text, one after another."""
    last = pc.binary_join_element_wise(
        columns[-1], scalar(""), scalar(end), null_handling="replace"
    )
    return _concatenate(
        pc.binary_join_element_wise(*columns[:-1], last, scalar(between), null_handling="replace")
    )


def _disarm_formulas(text: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a cell. -5 and a lone dash need none."""
    signed = pc.match_substring_regex(text, r"^[\s\x00]*[-=+@＝＋－＠]")
    if not signed.true_count:
        return text
    risky = pc.and_not(signed, pc.match_substring_regex(text, r"^-(\d+(\.\d+)?(e[-+]\d+)?)?$"))
    return pc.if_else(risky, pc.binary_join_element_wise(scalar(""), text, scalar("'")), text)


def scalar(text: str) -> Any:
    return from_strings([text])[0]


def as_text(column: Any) -> Any:
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
        return from_strings(["" if cell is None else str(cell) for cell in column.to_pylist()])


def _concatenate(text: Any) -> bytes:
    """All the cells, end to end."""
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return b""
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]].tolist()
    return bytes(memoryview(data)[start:stop])


def _quote(column: Any) -> Any:
    everything = _concatenate(column)
    if not any(sign in everything for sign in (b",", b'"', b"\n", b"\r")):
        return column
    escaped = pc.replace_substring(column, '"', '""')
    wrapped = pc.binary_join_element_wise(scalar('"'), escaped, scalar('"'), scalar(""))
    return pc.if_else(pc.match_substring_regex(column, '[,"\n\r]'), wrapped, column)
