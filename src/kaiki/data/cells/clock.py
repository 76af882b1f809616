"""Reads a column of dates as its clock shows them, with no conversion to UTC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.cells.arrays import distinct, has_zone, is_arrow, is_arrow_text, typed
from kaiki.data.cells.column import ColumnReader
from kaiki.data.cells.numbers import read_dates
from kaiki.data.grammar.dates import as_moments, utc_offset
from kaiki.data.raw import Cells, Locate
from kaiki.data.style import ZONED

_ZONE_LENGTH = 6  # characters, as in +09:00


def read_clock(column: ColumnReader, cells: Cells, locate: Locate) -> NDArray[Any]:
    """Return datetime64, with NaT for a missing cell. 09:00+09:00 is 09:00."""
    if has_zone(cells):
        from kaiki.data import arrow

        moments = arrow.local_times(cells)
    else:
        moments = typed(cells)
    if moments is not None and moments.dtype.kind == "M":
        return moments

    moments = as_moments(read_dates(column, cells, locate))
    if column.style.sign == ZONED:
        moments += _read_offsets(cells)
    return moments


def _read_offsets(cells: Cells) -> NDArray[Any]:
    """Return how far each cell's clock is ahead of UTC, as timedelta64."""
    if is_arrow_text(cells):
        import pyarrow.compute as pc

        # Times seldom repeat, but their endings do.
        text = pc.utf8_rtrim_whitespace(cells.cast("large_string"))
        codes, values = distinct(pc.utf8_slice_codeunits(text, -_ZONE_LENGTH))
    elif is_arrow(cells) or hasattr(cells, "categories"):
        codes, values = distinct(cells)
    else:  # one moment in two zones would count as one value
        codes = np.arange(len(cells))
        values = list(cells)
    seconds = np.array([*map(utc_offset, values), 0], "m8[s]")  # the last is for the code -1
    return seconds.take(codes)
