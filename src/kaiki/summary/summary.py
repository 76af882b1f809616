"""The summary of some rows, and the sum of two summaries."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from kaiki.formula.design import Design, Feature
from kaiki.numerics.arrays import Floats, Ints, Mask, diagonal
from kaiki.numerics.double_double import EXTENDED_ROUNDING, DoubleDouble, sum_runs, taken, two_sum
from kaiki.summary.expansion import Expansion
from kaiki.summary.frame import Frame, round_centre
from kaiki.summary.layout import Layout, check_keys, interactions


@dataclass(frozen=True)
class Summary:
    """The sums of w·f·g over the rows, for all features f and g of a layout.

    Every array has a leading axis, with one entry for each key: a fold or a group, or "" for a whole table.
    """

    layout: Layout
    keys: tuple[str, ...]
    frame: Frame
    products: DoubleDouble
    # A matrix B that bounds the rounding error E of the products: |u'Ev| <= sqrt(u'Bu · v'Bv).
    # It adds and changes basis just as they do.
    error: Floats
    count: Ints
    log_weights: Floats  # the sum of log w, for the likelihood
    low: Floats  # by key and `Design.tracked`
    high: Floats
    dropped: Counter[str | None]  # as in `Rows`

    def picked(self, keys: Ints | slice) -> Summary:
        """The summary of some keys' rows, by their positions."""
        names = (
            self.keys[keys]
            if isinstance(keys, slice)
            else tuple(map(self.keys.__getitem__, keys.tolist()))
        )
        return Summary(
            self.layout, names, replace(self.frame, centre=self.frame.centre[keys]), self.products[keys],
            self.error[keys], self.count[keys], self.log_weights[keys], self.low[keys], self.high[keys], Counter(),
        )  # fmt: skip

    def total(self) -> Summary:
        """The summary of all keys' rows together."""
        if self.keys == ("",):
            return self
        aligned, size = self.aligned(), len(self.layout.index)
        products = sum_runs(
            aligned.products.reshape(len(self.keys), -1), np.zeros(1, np.intp)
        ).reshape(1, size, size)
        return replace(
            aligned,
            keys=("",),
            frame=replace(aligned.frame, centre=aligned.frame.centre[:1]),
            products=products,
            error=aligned.error.sum(axis=0, keepdims=True) + rounding(products, EXTENDED_ROUNDING),
            count=self.count.sum(keepdims=True),
            log_weights=self.log_weights.sum(keepdims=True),
            low=self.low.min(axis=0, keepdims=True),
            high=self.high.max(axis=0, keepdims=True),
        )

    def aligned(self) -> Summary:
        """With one centre for all keys, so that their products add and subtract as they are."""
        if (self.frame.centre == self.frame.centre[0]).all():
            return self
        ends = self.low.min(axis=0), self.high.max(axis=0)
        with np.errstate(all="ignore"):
            centre = _pooled_centre(
                self.products.hi[:, 0, :1], *self.moments(), *ends, self.frame.centre[0]
            )
        return self.recentred(centre)

    def recentred(self, centre: Floats) -> Summary:
        """With this centre for all keys, or with one for each."""
        count = centre.shape[-1]
        centres = np.broadcast_to(centre, (len(self.keys), count)).copy()
        return self.moved(
            Frame.around(
                centres, self.low[:, :count], self.high[:, :count], self.frame.weight_exponent
            )
        )

    def restricted(self, design: Design) -> Summary:
        """For a design with the same variables and fewer terms."""
        if design is self.layout.design:
            return self
        return self._placed(
            Layout.of(design, self.layout.levels, combinations=self.layout.combinations), self.keys
        )

    def reordered(self, design: Design) -> Summary:
        """For a design with the same terms, which may name its variables and categories in another order."""
        old = self.layout.design
        variables = [old.variables.index(node) for node in design.variables[:-1]] + [
            len(old.variables) - 1
        ]
        categories = [old.categories.index(column) for column in design.categories]
        tracked = variables + [old.tracked.index(node) for node in design.tracked[len(variables) :]]
        combinations = {}
        for among in interactions(design):
            old_among = tuple(sorted(categories[i] for i in among))
            places = [old_among.index(categories[i]) for i in among]
            combinations[among] = [
                tuple(cell[i] for i in places) for cell in self.layout.cell_labels(old_among)
            ]
        layout = Layout.of(
            design, [self.layout.levels[i] for i in categories], combinations=combinations
        )
        features = (
            Feature(
                tuple(sorted((variables[v], k) for v, k in powers)),
                tuple(sorted((categories[c], x) for c, x in cell)),
            )
            for powers, cell in layout.index
        )
        order = np.array([self.layout.index[feature] for feature in features])
        frame = Frame(
            self.frame.centre[:, variables],
            self.frame.exponent[variables],
            self.frame.weight_exponent,
        )
        return replace(
            self, layout=layout, frame=frame, products=taken(self.products, order), error=taken(self.error, order),
            low=self.low[:, tracked], high=self.high[:, tracked],
        )  # fmt: skip

    def trimmed(self) -> Summary:
        """Without the levels, and the combinations of levels, that no row has."""
        if not self.layout.levels:
            return self
        combinations: dict[tuple[int, ...], list[tuple[str, ...]]] = {
            x: [] for x in interactions(self.layout.design)
        }
        for _, cell in compress(self.layout.index, self.filled):
            if len(cell) > 1:
                among, labels = zip(*cell, strict=True)
                combinations[among].append(labels)
        levels = self.present_levels()
        if levels == self.layout.levels and not combinations:
            return self
        return self._placed(
            Layout.of(self.layout.design, levels, combinations=combinations), self.keys
        )

    def present_levels(self) -> tuple[tuple[str, ...], ...]:
        if not self.layout.levels:
            return ()
        found = {pair for _, cell in compress(self.layout.index, self.filled) for pair in cell}
        return tuple(
            tuple(x for x in names if (i, x) in found) for i, names in enumerate(self.layout.levels)
        )

    @property
    def filled(self) -> Mask:
        """For each feature, whether some row has it."""
        filled: Mask = np.any(diagonal(self.products.hi) > 0, axis=0)
        return filled

    def varies(self) -> Mask:
        """By key, whether the target takes more than one value."""
        target = len(self.frame.exponent) - 1
        return self.low[:, target] < self.high[:, target]

    def moments(self) -> tuple[Floats, Floats]:
        """The weighted mean and standard deviation of each variable, by key."""
        return self._moments

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        linear = np.arange(1, len(self.layout.design.variables) + 1)
        weight = np.where(self.count > 0, self.products.hi[:, 0, 0], 1.0)[:, None]
        mean = self.products.hi[:, 0, linear] / weight
        spread = np.sqrt(np.maximum(self.products.hi[:, linear, linear] / weight - mean * mean, 0))
        return self.frame.centre + mean / self.frame.scale, spread / self.frame.scale

    def __add__(self, other: Summary) -> Summary:
        """The summary of both sets of rows, with the levels and keys of either."""
        layout = self.layout.joined(other.layout)
        keys = tuple(dict.fromkeys(self.keys + other.keys))
        check_keys(len(keys), layout)
        a, b = self._placed(layout, keys), other._placed(layout, keys)
        low, high = np.minimum(a.low, b.low), np.maximum(a.high, b.high)
        with np.errstate(all="ignore"):
            frame = _common_frame(a, b, low, high)
            a, b = a.moved(frame), b.moved(frame)
            products = a.products + b.products
        error = a.error + b.error + rounding(products, EXTENDED_ROUNDING / 4)
        return Summary(
            layout, keys, frame, products, error, a.count + b.count, a.log_weights + b.log_weights, low, high,
            a.dropped + b.dropped,
        )  # fmt: skip

    def _placed(self, layout: Layout, keys: tuple[str, ...]) -> Summary:
        """The same sums under other levels and keys. What is new has no rows."""
        if (
            layout.has_cells_of(self.layout)
            and layout.design.terms == self.layout.design.terms
            and keys == self.keys
        ):
            return self
        position = {key: i for i, key in enumerate(self.keys)}
        rows = np.array([position.get(key, -1) for key in keys])
        columns = np.array([self.layout.index.get(feature, -1) for feature in layout.index])

        def by_key(values: Floats | Ints, absent: float) -> Any:
            return np.concatenate([values, np.full_like(values[:1], absent)])[rows]

        def square(values: Floats) -> Any:
            return np.pad(values, (0, 1))[np.ix_(rows, columns, columns)]

        return Summary(
            layout,
            keys,
            replace(self.frame, centre=by_key(self.frame.centre, 0)),
            DoubleDouble(square(self.products.hi), square(self.products.lo)),
            square(self.error),
            by_key(self.count, 0),
            by_key(self.log_weights, 0),
            by_key(self.low, np.inf),
            by_key(self.high, -np.inf),
            self.dropped,
        )

    def moved(self, frame: Frame) -> Summary:
        """The same rows in another frame."""
        features = list(self.layout.index)
        products, error = self.products, self.error
        growth = self.frame.exponents(features) - frame.exponents(features)
        growth += self.frame.weight_exponent - frame.weight_exponent
        if growth.any():
            factor = np.ldexp(
                1.0, np.minimum(growth, 500)
            )  # only a column of zeros can grow more than that
            products, error = (
                products.scaled(np.outer(factor, factor)),
                error * np.outer(factor, factor),
            )
        old = np.where(self.count[:, None] > 0, self.frame.centre, frame.centre)
        offsets = DoubleDouble(*two_sum(old, -frame.centre)).scaled(frame.scale)
        if offsets.hi.any():
            shifts = np.abs(offsets.hi).max(axis=0).tolist()
            moved = [tuple([pair for pair in powers if shifts[pair[0]]]) for powers, _ in features]
            expansion = Expansion.shift(features, moved, self.layout, offsets.mT)
            products = expansion.sandwich(products)
            error = expansion.sandwich(error) + rounding(products, EXTENDED_ROUNDING)
        return replace(self, frame=frame, products=products, error=error)


def added(first: Summary | None, second: Summary | None) -> Summary | None:
    return second if first is None else first if second is None else first + second


def _common_frame(a: Summary, b: Summary, low: Floats, high: Floats) -> Frame:
    exponent = max([part.frame.weight_exponent for part in (a, b) if part.count.any()], default=0)
    weights = np.array(
        [
            np.ldexp(p.products.hi[:, 0, :1], 2 * (p.frame.weight_exponent - exponent))
            for p in (a, b)
        ]
    )
    means, spreads = np.array([a.moments(), b.moments()]).swapaxes(0, 1)
    centre = _pooled_centre(weights, means, spreads, low, high, a.frame.centre)
    return Frame.around(centre, low[:, : centre.shape[1]], high[:, : centre.shape[1]], exponent)


def _pooled_centre(
    weights: Floats, means: Floats, spreads: Floats, low: Floats, high: Floats, preferred: Floats
) -> Floats:
    """A centre for the parts along the first axis, taken together."""
    shares = np.nan_to_num(weights / weights.sum(axis=0))
    low, high = low[..., : means.shape[-1]], high[..., : means.shape[-1]]
    mean = np.where(low == high, low, (shares * means).sum(axis=0))
    spread = (shares * (spreads + np.abs(means - mean))).sum(axis=0)
    return round_centre(mean, np.where(low < high, spread, 0), preferred)


def rounding(products: DoubleDouble | Floats, relative: float | Floats) -> Floats:
    """The error matrix of products that each carry an independent relative error."""
    return widened(None, products, relative)


def widened(
    error: Floats | None, products: DoubleDouble | Floats, relative: float | Floats
) -> Floats:
    """An error matrix, with such `rounding` added."""
    values = products.hi if isinstance(products, DoubleDouble) else products
    result = np.zeros(values.shape) if error is None else error.copy()
    np.einsum("...ii->...i", result)[:] += relative * np.abs(diagonal(values))
    return result
