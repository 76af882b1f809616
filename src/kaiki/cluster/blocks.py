"""The columns of one block of a Dask collection: pandas series, or NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kaiki.errors import UsageError


def block_columns(block: Any, places: Sequence[int] | None = None) -> list[Any]:
    """View all the columns, or those at some places."""
    if hasattr(block, "tocsr"):
        raise UsageError(
            "A Dask array of sparse blocks is not supported. Collect it with .compute(), "
            "or make its blocks dense."
        )
    if isinstance(block, pd.DataFrame):
        columns = [series for _, series in block.items()]
    elif getattr(block.dtype, "names", None):
        columns = [block[name] for name in block.dtype.names]
    else:
        columns = list(block.T) if block.ndim == 2 else [block]
    return columns if places is None else [columns[place] for place in places]


def join_pieces(pieces: Sequence[Any]) -> Any:
    """Join pieces of one column. Categories stay so, even if the pieces know different ones."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], np.ndarray):
        if any(map(np.ma.isMaskedArray, pieces)):
            return np.ma.concatenate(pieces)  # type: ignore[no-untyped-call]
        return np.concatenate(pieces)
    whole = pd.concat(pieces)
    return whole.astype("category") if pieces[0].dtype == "category" else whole


def slice_rows(column: Any, rows: slice) -> Any:
    """Take rows by position, from a series or an array."""
    return getattr(column, "iloc", column)[rows]
