"""The chosen rows of a batch, which are copied only if somebody reads them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data.table import Batch
from kaiki.numerics.arrays import Mask
from kaiki.numerics.threads import map_threads

_LEAST_COMPILED_ROWS = 2**17  # a fit of so many loads Numba anyway
_LEAST_THREAD_ROWS = 2**15
_LEAST_SHARE = 1 / 16  # of the rows. Copying fewer is quicker than reading all under a mask


class ChosenNumbers(Mapping[str, NDArray[Any]]):
    """A batch's `numbers`, where its rows are some of those of a longer batch.

    Copying them takes longer than fitting them. So a kernel may read `whole` and `is_chosen`.
    """

    def __init__(self, whole: Batch, is_chosen: Mask) -> None:
        self.whole = whole
        self.is_chosen = is_chosen
        self._copies: dict[str, NDArray[Any]] = {}
        self._lock = Lock()

    def __getitem__(self, name: str) -> NDArray[Any]:
        with self._lock:
            if name not in self._copies:
                self._copies[name] = _copy_on_every_core(self.whole.numbers[name], self.is_chosen)
            return self._copies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole.numbers)

    def __len__(self) -> int:
        return len(self.whole.numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def sample(self, step: int) -> Batch:
        """Return the chosen rows among every `step`-th of the whole."""
        return self.whole.picked(step * np.flatnonzero(self.is_chosen[::step]))


def choose_rows(batch: Batch, is_chosen: Mask, *, may_compile: bool) -> Batch:
    """Return the rows of a batch that a mask marks."""
    count = int(np.count_nonzero(is_chosen))
    if not may_compile or batch.size < _LEAST_COMPILED_ROWS or count < _LEAST_SHARE * batch.size:
        return replace(batch.picked(np.flatnonzero(is_chosen)), progress=batch.progress)
    labels = {
        name: replace(own, codes=_copy_on_every_core(own.codes, is_chosen))
        for name, own in batch.labels.items()
    }
    return Batch(
        size=count,
        numbers=ChosenNumbers(batch, is_chosen),
        labels=labels,
        locate=lambda row: batch.locate(int(np.flatnonzero(is_chosen)[row])),
        progress=batch.progress,
        clocks={name: _copy_on_every_core(own, is_chosen) for name, own in batch.clocks.items()},
    )


def _copy_on_every_core(values: NDArray[Any], is_chosen: Mask) -> NDArray[Any]:
    from kaiki.kernels.chosen import copy_chosen

    bits = values.view(f"u{values.itemsize}")  # so that few versions are compiled
    bits.flags.writeable = False
    copy = np.empty(np.count_nonzero(is_chosen), bits.dtype)

    def fill(span: slice) -> None:
        start = np.count_nonzero(is_chosen[: span.start])
        stop = start + np.count_nonzero(is_chosen[span])
        copy_chosen(bits[span], is_chosen[span], copy[start:stop])

    map_threads(fill, len(values), _LEAST_THREAD_ROWS)
    return copy.view(values.dtype)
