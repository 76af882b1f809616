"""Arrays in the one form that the kernels of stochastic descent are compiled for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats, Ints

UNUSED = np.empty(0)


def encode_rows(
    *,
    dense: NDArray[Any] | None = None,
    sparse: tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None = None,
    target: NDArray[Any],
    weights: NDArray[Any] | None,
) -> EncodedRows:
    """`dense` is (rows, columns), and is not copied if it `can_stay_in_place`.

    `sparse` is a CSR matrix's starts, columns and values.
    """
    if dense is None:
        dense = np.empty((len(target), 0))
    elif dense.size and not can_stay_in_place(dense):
        dense = np.ascontiguousarray(dense, np.float64)
    row_count, dense_count = dense.shape
    pitch = dense.strides[0] // dense.itemsize if dense.size else 0
    length = max(row_count - 1, 0) * pitch + dense_count if dense.size else 0

    starts, columns, values = sparse or (UNUSED, UNUSED, UNUSED)
    if columns.dtype == np.int32:
        columns = columns.view(np.uint32)
    return EncodedRows(
        cells=_read_only(as_strided(dense, (length,), (dense.itemsize,)), np.float64),
        pitch=pitch,
        dense_count=dense_count,
        starts=_read_only(starts, np.intp),
        columns=_read_only(columns, np.uint32),
        values=_read_only(values, np.float64),
        target=_read_only(target, np.float64),
        weights=_read_only(UNUSED if weights is None else weights, np.float64),
    )


def can_stay_in_place(dense: NDArray[Any]) -> bool:
    """Whether each row is a run of adjacent floats."""
    row_stride, column_stride = dense.strides
    is_adjacent = column_stride == dense.itemsize or dense.shape[1] == 1
    return dense.dtype == np.float64 and dense.flags.aligned and is_adjacent and row_stride > 0


def dense_part(rows: EncodedRows) -> Floats:
    """Return a view of the dense columns: (rows, columns)."""
    size = rows.cells.itemsize
    shape = (len(rows.target), rows.dense_count)
    return as_strided(rows.cells, shape, (rows.pitch * size, size))


def with_arrays(rows: EncodedRows, **changes: Any) -> EncodedRows:
    """Return the rows with other values for some arguments of `encode_rows`."""
    present: dict[str, Any] = {
        "dense": dense_part(rows),
        "sparse": (rows.starts, rows.columns, rows.values),
        "target": rows.target,
        "weights": rows.weights,
    }
    return encode_rows(**(present | changes))


def row_weights(rows: EncodedRows) -> Floats:
    return rows.weights if len(rows.weights) else np.ones(len(rows.target))


def select_rows(rows: EncodedRows, chosen: Ints) -> EncodedRows:
    sparse = None
    if len(rows.starts):
        counts = np.diff(rows.starts)[chosen]
        starts = np.append(0, counts.cumsum())
        entries = np.arange(starts[-1]) + np.repeat(rows.starts[chosen] - starts[:-1], counts)
        sparse = (starts, rows.columns[entries], rows.values[entries])
    return encode_rows(
        dense=dense_part(rows)[chosen],
        sparse=sparse,
        target=rows.target[chosen],
        weights=row_weights(rows)[chosen],
    )


def join_rows(parts: Sequence[EncodedRows]) -> EncodedRows:
    sparse = None
    if len(parts[0].starts):
        counts = np.concatenate([np.diff(part.starts) for part in parts])
        sparse = (
            np.append(0, counts.cumsum()),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
        )
    return encode_rows(
        dense=np.concatenate([dense_part(part) for part in parts]),
        sparse=sparse,
        target=np.concatenate([part.target for part in parts]),
        weights=np.concatenate([row_weights(part) for part in parts]),
    )


def _read_only(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    """A user's arrays may be read-only, and Numba would compile again for each mixture."""
    view: NDArray[Any] = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
