"""Whether a table's dates show that its rows are not in order of time."""

import numpy as np

from kaiki.data.table import Column, Kind, Source
from kaiki.errors import DataError


def find_unordered_dates(source: Source) -> tuple[str, str] | None:
    """Return the first column of dates, and the place where it first turns back.

    The result is None if any column of dates only rises or only falls, since that may be the time.
    It is None too for a stream, which cannot be read again.
    """
    if not source.replayable:
        return None
    first = None
    for name in source.names:
        try:
            if source.kind(name) is not Kind.DATE:
                continue
            place = _find_turn(source, name)
        except DataError:  # a column that the model does not use may hold anything
            continue
        if place is None:
            return None
        first = first or (name, place)
    return first


def _find_turn(source: Source, name: str) -> str | None:
    """Return where a column's dates first move against their earlier direction."""
    latest = np.empty(0)  # the last date so far, if there is one
    direction = 0.0
    for batch in source.batches([Column(name, Kind.DATE)], fitting=True):
        rows = np.flatnonzero(~np.isnan(batch.numbers[name]))
        if not len(rows):
            continue
        dates = batch.numbers[name][rows]
        steps = np.sign(np.diff(dates, prepend=latest if len(latest) else dates[:1]))
        latest = dates[-1:]
        direction = direction or steps[np.argmax(steps != 0)]
        turns = np.flatnonzero(steps * direction < 0)
        if len(turns):
            return batch.locate(int(rows[turns[0]]))
    return None
