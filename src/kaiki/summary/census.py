"""What one pass can tell of a table that is too wide for a summary."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Design
from kaiki.formula.rows import Rows, observations
from kaiki.formula.terms import MAX_WIDTH
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.threads import split_range
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout

_CELLS = 2**20


@dataclass(frozen=True)
class Census:
    """The fields of a `Summary` of one key, but for its products. A block's ranges follow the others."""

    layout: Layout
    frame: Frame
    count: Ints
    log_weights: Floats
    low: Floats
    high: Floats
    dropped: Counter[str | None]
    filled: Mask

    def varies(self) -> Mask:
        target = len(self.frame.exponent) - 1
        return self.low[:, target] < self.high[:, target]


def observed(design: Design, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Rows]]:
    """A matrix's rows are not copied, so they need not be taken a few at a time."""
    for batch in batches:
        for span in split_range(
            0,
            batch.size,
            1 if design.matrix_width else -(-batch.size * len(design.tracked) // _CELLS),
        ):
            yield batch, observations(design, batch, span)


def take_census(design: Design, batches: Iterable[Batch]) -> Census:
    """Its centre is the mean. It leaves a block's ranges, and which cells are filled, to whoever reads the terms."""
    count, variables, dropped = 0, len(design.variables), Counter[str | None]()
    levels: list[set[str]] = [set() for _ in design.categories]
    low, high = np.full(len(design.tracked), np.inf), np.full(len(design.tracked), -np.inf)
    mean, weight, heaviest, logs = np.zeros(variables), 0.0, 0.0, 0.0
    for batch, rows in observed(design, batches):
        dropped += rows.dropped
        if not rows.values.shape[1]:
            continue
        for found, (name, _), codes in zip(levels, design.categories, rows.codes, strict=True):
            found.update(
                map(
                    batch.labels[name].names.__getitem__,
                    np.flatnonzero(np.bincount(codes)).tolist(),
                )
            )
        if max(map(len, levels), default=0) > MAX_WIDTH:
            break  # the layout will refuse it
        weights = np.ones(rows.values.shape[1]) if rows.weights is None else rows.weights
        mean = mean if count else rows.values[:variables, 0]
        count, weight, logs = (
            count + len(weights),
            weight + weights.sum(),
            logs + np.log(weights).sum(),
        )
        mean = mean + (rows.values[:variables] - mean[:, None]) @ (weights / weight)
        low, high = (
            np.minimum(low, rows.values.min(axis=1)),
            np.maximum(high, rows.values.max(axis=1)),
        )
        heaviest = max(heaviest, weights.max())
    layout = Layout.of(design, list(map(list, levels)), MAX_WIDTH)
    frame = Frame.around(
        mean[None], low[:variables], high[:variables], math.frexp(heaviest)[1] // 2
    )
    filled = np.zeros(layout.size, bool)
    return Census(
        layout, frame, np.array([count]), np.array([logs]), low[None], high[None], dropped, filled
    )
