"""Feeding rows to the update, and counting the updates."""

from typing import TypeVar

import numpy as np

from kaiki.descent.sgd.passes import Passes
from kaiki.kernels.sgd_rows import UNUSED
from kaiki.kernels.sgd_rule import Coefficients, EncodedRows, Extras, Rule
from kaiki.numerics.arrays import Floats, Ints

Count = TypeVar("Count", int, Ints)

NO_EXTRAS = Extras(shrinkage=UNUSED, offsets=UNUSED, penalty=np.empty((0, 0)))
NO_MARKS = np.empty(0, np.intp)


class Stepper:
    """Changes `state` in place."""

    def __init__(
        self, passes: Passes, state: Coefficients, rule: Rule, extras: Extras = NO_EXTRAS
    ) -> None:
        self.state = state
        self.rule = rule
        self.updates = 0
        self.longest = 0.0  # the greatest w·Σ step·x² so far
        self._extras = extras
        self._update = passes.kernels.update
        self._scratch = np.empty((3, max(rule.batch_size, passes.width)))

    def count_updates(self, row_count: Count) -> Count:
        """Return how many updates that many rows make, from the start of an epoch."""
        epochs = row_count // self.rule.epoch_size
        rest = row_count % self.rule.epoch_size
        batch_size = self.rule.batch_size
        return epochs * -(-self.rule.epoch_size // batch_size) + -(-rest // batch_size)

    def run(self, rows: EncodedRows, order: Ints, marks: Ints = NO_MARKS) -> Floats:
        """Update on some rows. Returns θ after each of the updates whose numbers are `marks`."""
        history = np.empty((len(marks), len(self.state.theta)))
        longest = self._update(
            rows,
            order,
            self.state,
            self._extras,
            self.rule,
            self.updates,
            marks,
            history,
            self._scratch,
        )
        self.longest = max(self.longest, longest)
        self.updates += self.count_updates(len(order))
        return history
