"""How values that are given beside a table relate to it: to its rows, and to its own columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kaiki.data.cells.arrays import is_arrow
from kaiki.errors import DataError, quoted


def check_row_order(data: Any, extra: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose indexes hold the same labels in different orders.

    Rows are paired by position, and pandas pairs them by label, so either could be meant.
    """
    parts = [*data.items()] if isinstance(data, Mapping) else [(None, data)]
    orders: list[tuple[Any, Any]] = []
    for name, part in [*parts, *extra.items()]:
        if not _is_pandas(part) or any(part.index.equals(index) for _, index in orders):
            continue
        for other, index in orders:
            if _have_same_labels(index, part.index):
                first = "The table" if other is None else quoted(str(other))
                raise DataError(
                    f"{first} and {quoted(str(name))} have the same index labels in different "
                    "orders. To pair their rows by label, put one in the other's order, as in "
                    "y.loc[X.index]. To pair them by position, give plain values, as in "
                    "y.to_numpy()."
                )
        orders.append((name, part.index))


def find_own_column(data: Any, values: Any) -> str | None:
    """The name of the table's column that `values` is, if it is one.

    A series must have the column's name and contents. Values without a name must be the column
    itself or a view of it, since equal numbers alone may be chance.
    """
    if _is_pandas(values) and values.shape[1:] == (1,):
        values = values.iloc[:, 0]
    name = getattr(values, "name", None)
    if name is not None and _is_frame(data):
        is_own = name in list(data.columns) and _are_equal_series(data[name], values)
        return str(name) if is_own else None
    place = _find_in_memory(values)
    for name, column in _named_columns(data):
        if column is values or (place is not None and _find_in_memory(column) == place):
            return str(name)
    return None


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc") and _library(getattr(value, "index", None)) == "pandas"


def _is_frame(data: Any) -> bool:
    return any(kind.__name__ == "DataFrame" for kind in type(data).__mro__)


def _have_same_labels(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels or first.empty:
        return False
    if first[0] not in second or second[0] not in first:  # settles most pairs at once
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def _are_equal_series(column: Any, values: Any) -> bool:
    if type(column) is not type(values):
        return False
    if _library(column).startswith("dask"):
        from dask.base import tokenize

        return bool(tokenize(column) == tokenize(values))
    return bool(column.equals(values))


def _named_columns(data: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(data, Mapping) or (_is_frame(data) and _is_pandas(data)):
        return list(data.items())
    if _is_frame(data) and _library(data) == "polars":
        return [(series.name, series) for series in data.get_columns()]
    if is_arrow(data) and hasattr(data, "column_names"):
        return zip(data.column_names, data.columns, strict=True)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    return []


def _find_in_memory(column: Any) -> tuple[int, int, int] | None:
    """The address of the first value, the bytes from one value to the next, and their number."""
    if _is_pandas(column) and isinstance(getattr(column, "dtype", None), np.dtype):
        column = column.to_numpy()
    elif _library(column) == "polars" and hasattr(column, "dtype") and column.dtype.is_numeric():
        column = column.to_arrow()
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.size:
        return column.ctypes.data, column.strides[0], len(column)
    if not (is_arrow(column) and hasattr(column, "type") and len(column)):
        return None
    import pyarrow as pa

    first = column.chunk(0) if isinstance(column, pa.ChunkedArray) else column
    buffer = first.buffers()[-1]
    step = first.type.bit_width // 8 if pa.types.is_primitive(first.type) and buffer else 1
    return None if buffer is None else (buffer.address + step * first.offset, step, len(column))
