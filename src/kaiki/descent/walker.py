"""The state that stochastic updates carry from one draw of rows to the next."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kaiki.descent.hand import Dealer, Hand
from kaiki.descent.updates import SEEN, UPDATES
from kaiki.numerics.arrays import Floats, Ints


class Rule(NamedTuple):
    rate: float
    decay: float = 0.0
    batch_size: int = 1
    epoch: int = 2**62  # the rows after which a batch ends in any case


class Walker:
    """θ on its way through a deck, one draw of rows after another."""

    def __init__(
        self,
        theta: Floats,
        dealer: Dealer,
        rule: Rule,
        penalty: Floats | None = None,
        whitening: Floats | None = None,
        *,
        compiled: bool = True,
    ) -> None:
        """`penalty` and `whitening` are as for `updates.update`, but in the order of the features."""
        order = self.order = dealer.order
        self.rule, self.offsets = (*rule,), dealer.offsets
        self.theta, self.gradient = theta[order], np.zeros(len(theta))
        self.whitening = np.empty((0, 0)) if whitening is None else whitening.take(order, axis=1)
        self.penalty = np.empty((0, 0)) if penalty is None else penalty[np.ix_(order, order)]
        if (
            np.count_nonzero(self.penalty) == np.count_nonzero(self.penalty.diagonal())
            and penalty is not None
        ):
            self.penalty = self.penalty.diagonal()[None].copy()
        self.counters = np.zeros(3, np.intp)
        self.longest, self.compiled = 0.0, compiled

    @property
    def updates(self) -> int:
        return int(self.counters[UPDATES])

    @property
    def position(self) -> Floats:
        """θ, in the order of the features."""
        return self.theta[np.argsort(self.order)]

    def after(self, rows: int) -> int:
        """How many updates will be done after that many more rows."""
        _, _, batch_size, epoch = self.rule
        seen = int(self.counters[SEEN])
        epochs, rest = divmod(seen + rows, epoch)
        return (
            self.updates
            - int(seen // batch_size)
            + int(epochs * -(-epoch // batch_size) + rest // batch_size)
        )

    def walk(self, hand: Hand, rows: Ints, marks: Ints) -> Floats:
        """Update on the given rows, and return θ after each of the updates in `marks`."""
        if self.compiled:
            from kaiki.descent.compiled import update
        else:
            from kaiki.descent.updates import update

        pitch = hand.cells.strides[0] // 8
        cells = as_strided(
            hand.cells,
            ((len(hand.cells) - 1) * pitch + hand.cells.shape[1],),
            (8,),
            writeable=False,
        )
        shape, history = (
            (pitch, hand.constant, hand.dense, hand.sparse),
            np.empty((len(marks), len(self.theta))),
        )
        rows = rows if hand.picks is None else hand.picks[rows]
        state = (
            self.whitening,
            self.penalty,
            self.offsets,
            self.theta,
            self.gradient,
            self.counters,
        )
        longest = update(
            cells,
            shape,
            hand.shift,
            hand.target,
            hand.weights,
            rows,
            self.rule,
            *state,
            marks,
            history,
        )
        self.longest = max(self.longest, longest)
        return history[:, np.argsort(self.order)]
