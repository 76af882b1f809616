"""What one column of numbers does to the prediction, in a sentence.

The sentence follows the shape of the predictions, whichever terms made it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kaiki.charts.contrasts import Estimate, estimate_contrasts, make_rows, predict_rows
from kaiki.charts.profile import format_cell
from kaiki.charts.sample import Sample
from kaiki.charts.target import Target
from kaiki.data import Batch, Kind
from kaiki.formula.expression import Derived
from kaiki.numerics.arrays import Floats
from kaiki.report import shapes
from kaiki.report.shapes import Piece
from kaiki.report.wording import describe_change, readable

_QUANTILES = np.linspace(0, 1, 201)  # they stand for the column's values in the table
_MOST_TURNS = 3
_WIDEST_UNIT_RANGE = 10_000  # in a wider column, one unit is too small a step to picture
_DAYS_PER_YEAR = 365.25


@dataclass(frozen=True)
class Trend:
    """The predictions along a column, where other columns are `held` or else typical."""

    sample: Sample
    column: str
    held: Mapping[str, float | str]
    target: Target

    def describe(self, cells: Floats) -> str:
        """Return a clause, with no capital or full stop, for the range of these cells."""
        x = np.quantile(cells, _QUANTILES, method="inverted_cdf")
        y = self._predict(x)
        x = x[np.isfinite(y)]
        y = y[np.isfinite(y)]
        distinct = np.unique(x)
        if len(distinct) < 2:
            how = f"how {self.target.name} changes with {self.column} alone"
            return f"the rows do not determine {how}"
        if len(distinct) == 2 == len(np.unique(self.sample.numbers(self.column))):
            return self._describe_two_values(distinct)

        # Between the table's own values, the model may be undetermined.
        grid = shapes.make_grid(x)
        heights = self._predict(grid)
        is_continuous = bool(np.isfinite(heights).all())
        if not is_continuous:
            grid = distinct
            heights = self._predict(distinct)

        if shapes.is_line(grid, heights):
            return self._describe_slope(x)
        if x[0] > 0 and shapes.is_line(np.log(grid), heights):
            return self._describe_log_slope(x)
        if is_continuous and (pieces := shapes.find_pieces(grid, heights)):
            return self._describe_pieces(grid, pieces)
        if shapes.is_clearly_bent(self.sample.model, self._make_rows(x), x, y):
            return self._describe_curve(grid, heights)
        return f"on average, {self._describe_slope(x)}. It has no clear bend"

    def _describe_two_values(self, values: Floats) -> str:
        low, high = map(self._format, values)
        change = describe_change(self.target, self._estimate(values, np.array([-1.0, 1.0])))
        design = self.sample.model.design
        if (low, high) == ("0", "1") and any(
            isinstance(node, Derived) and node.name == self.column for node in design.tracked
        ):
            return f"the condition {self.column} goes with {change}"
        return f"a change in {self.column} from {low} to {high} goes with {change}"

    def _describe_slope(self, x: Floats) -> str:
        step, unit = self._choose_step()
        change = describe_change(self.target, self._estimate(x, step * shapes.slope_weights(x)))
        if self._is_date:
            return f"each {unit} later in {self.column} goes with {change}"
        return f"each extra {unit} of {self.column} goes with {change}"

    def _describe_log_slope(self, x: Floats) -> str:
        weights = shapes.slope_weights(np.log(x))
        change = describe_change(self.target, self._estimate(x, math.log(1.1) * weights))
        said = f"each 10% rise in {self.column} goes with {change}"
        if not self.target.is_log:
            return said
        elasticity = self._estimate(x, self.target.log_of_base * weights).value
        direction = "more" if elasticity > 0 else "less"
        return (
            f"{said}. The elasticity is {readable(elasticity)}: 1% more {self.column} goes with "
            f"about {readable(abs(elasticity))}% {direction} {self.target.name}"
        )

    def _describe_pieces(self, x: Floats, pieces: list[Piece]) -> str:
        step, unit = self._choose_step()

        def describe(piece: Piece) -> str:
            if piece.is_flat:
                return "no change"
            slope = self._estimate(x[[piece.start, piece.end]], step * _slope_weights(x, piece))
            return f"each {unit} more goes with {describe_change(self.target, slope)}"

        first = pieces[0]
        parts = []
        if first.start < first.end:
            parts.append(f"from {self._format(x[0])}, {describe(first)}")
        for before, after in pairwise(pieces):
            joint = shapes.roundest_between(x[before.end], x[after.start])
            if jump := self._estimate_jump(x, before, after):
                where = "just past" if joint == x[before.end] else "at"
                change = describe_change(self.target, jump)
                parts.append(f"{where} {self._format(joint)}, a step with {change}")
            if after.start < after.end:
                where = "then" if jump else f"from {self._format(joint)},"
                parts.append(f"{where} {describe(after)}")
        return f"along {self.column}, {self.target.name} moves in stages: {'; '.join(parts)}"

    def _estimate_jump(self, x: Floats, before: Piece, after: Piece) -> Estimate | None:
        """Return the distance between two pieces' lines, or None if they meet in the gap."""
        ends = x[[before.start, before.end, after.start, after.end]]
        gap = x[after.start] - x[before.end]
        rise = np.array([0.0, -1.0, 1.0, 0.0])
        at_left = rise - gap * np.append([0, 0], _slope_weights(x, after))
        at_right = rise - gap * np.append(_slope_weights(x, before), [0, 0])
        distances = np.array([at_left, at_right]) @ self._predict(ends)
        if not gap or np.abs(distances).min() <= np.ptp(distances):
            return None
        return self._estimate(ends, (at_left + at_right) / 2)

    def _describe_curve(self, x: Floats, y: Floats) -> str:
        values = self.target.values(y)

        def at(position: int) -> str:
            return f"{readable(values[position])} (at {self._format(x[position])})"

        subject = f"along {self.column}, {self.target.name}"
        turns = shapes.find_turns(y)
        if len(turns) - 2 > _MOST_TURNS:
            ends = f"its lowest is {at(int(y.argmin()))} and its highest {at(int(y.argmax()))}"
            return f"{subject} rises and falls several times: {ends}"
        moves = [
            f"{'rises' if y[end] > y[start] else 'falls'} to {at(end)}"
            for start, end in pairwise(turns)
        ]
        if len(moves) == 1:
            moves[0] += f", and passes {at(len(y) // 2)} on the way"
        return f"{subject} follows a curve: from {at(0)} it {', then '.join(moves)}"

    def _choose_step(self) -> tuple[float, str]:
        """Return a change in the column that a reader can picture, and its name."""
        span = float(np.ptp(self.sample.numbers(self.column)))
        if self._is_date:
            return (_DAYS_PER_YEAR, "year") if span > 2 * _DAYS_PER_YEAR else (1.0, "day")
        if 1 <= span <= _WIDEST_UNIT_RANGE:
            return 1.0, "unit"
        step = 10.0 ** math.floor(math.log10(span / 2))
        return step, readable(step)

    @property
    def _is_date(self) -> bool:
        return self.sample.model.design.numbers[self.column] is Kind.DATE

    def _make_rows(self, x: Floats) -> Batch:
        return make_rows(self.sample, {**self.held, self.column: x})

    def _predict(self, x: Floats) -> Floats:
        return predict_rows(self.sample.model, self._make_rows(x)).mean

    def _estimate(self, x: Floats, weights: Floats) -> Estimate:
        (estimate,) = estimate_contrasts(self.sample.model, self._make_rows(x), weights[None])
        return estimate

    def _format(self, value: float) -> str:
        return format_cell(self.sample, self.column, float(value))


def _slope_weights(x: Floats, piece: Piece) -> Floats:
    """Return what turns the predictions at a piece's two ends into its slope."""
    if piece.is_flat:
        return np.zeros(2)
    return shapes.slope_weights(x[[piece.start, piece.end]])
