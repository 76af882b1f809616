"""The columns of one block of a Dask collection: pandas series, or NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kaiki.errors import UsageError


def block_columns(block: Any, places: Sequence[int] | None = None) -> list[Any]:
    """Views of all the columns, or of those at some places."""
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


def joined(pieces: Sequence[Any]) -> Any:
    """Join pieces of one column. Categories stay so, even if the pieces know different ones."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], np.ndarray):
        return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)
    whole = pd.concat(pieces)
    return whole.astype("category") if pieces[0].dtype == "category" else whole


def cut(column: Any, rows: slice) -> Any:
    return getattr(column, "iloc", column)[rows]
