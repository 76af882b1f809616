"""A model of one column as a function of that column: its curve and its prediction band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.analysis.calibration.bands import BandPoints
from kaiki.formula import calendar
from kaiki.formula.design import Design
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import (
    Call,
    Expression,
    Name,
    Text,
    is_lag,
    names,
    operands,
    with_operands,
)
from kaiki.formula.rows import evaluate_variables
from kaiki.model.equations import Equations, PointValues
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval, usable_weights
from kaiki.numerics.arrays import Floats, Mask

# A perfect fit has a band of no width. This sigma gives that, without dividing by 0.
_LEAST_SIGMA = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True, kw_only=True)
class FittedCurve:
    """Each method maps (n,) values of x to (n,) results. Outside the domain a height is NaN."""

    fit: Fit
    interval: Interval
    replicates: float  # how many measurements each reading is the mean of
    weights: Expression  # of one measurement

    @property
    def unknown(self) -> str:
        """The name of the column x."""
        return self.fit.design.input_order[0]

    @property
    def fitted_range(self) -> tuple[float, float]:
        position = self.fit.design.tracked.index(Name(self.unknown))
        stats = self.fit.summary.stats
        return float(stats.low[0, position]), float(stats.high[0, position])

    @cached_property
    def has_band(self) -> bool:
        fit = self.fit
        is_penalised = fit.penalty.ridge or fit.penalty.lasso
        return fit.solution.is_optimum and fit.results.df_resid > 0 and not is_penalised

    @cached_property
    def weight_columns(self) -> list[str]:
        """What the weights need besides x. For 1/x² that is nothing: each x has its own."""
        if not self.has_band:
            return []
        return [name for name in names(self.weights) if name != self.unknown]

    @property
    def has_own_weights(self) -> bool:
        """Whether each reading comes with a weight, and so has a band of its own width."""
        return bool(self.weight_columns)

    def mean(self, x: Floats) -> Floats:
        variables = self._evaluate_variables(x)
        mean, _, _ = self._equations.at(variables, [], with_errors=False)
        return _within_domain(mean, variables)

    def edge(self, x: Floats, *, side: int) -> Floats:
        """Return the upper (1) or lower (-1) edge of the band that all readings share."""
        variables = self._evaluate_variables(x)
        mean, leverage, gap = self._equations.at(variables, [], with_errors=True)
        point = PointValues(mean, leverage + self.shared_variance(x), gap)
        half_width = self._equations.half_width(self.interval, point)
        return _within_domain(mean + side * half_width, variables)

    def band(self, x: Floats) -> BandPoints:
        """Return what gives the band for a reading with any variance of its own."""
        variables = self._evaluate_variables(x)
        mean, leverage, gap = self._equations.at(variables, [], with_errors=True)
        sigma = max(self.fit.results.sigma, _LEAST_SIGMA)
        return BandPoints(
            mean=np.where(np.isfinite(variables).all(axis=0), mean, np.nan),
            leverage=leverage + self.shared_variance(x) + (gap / sigma) ** 2,
            unit=sigma * self._quantile,
        )

    def reading_variance(self, weights: Floats) -> Floats:
        """As a multiple of sigma². It is NaN where a weight is missing or negative."""
        return 1 / (self.replicates * usable_weights(weights))

    def shared_variance(self, x: Floats) -> Floats:
        """That of any reading made at x, or 0 if readings have their own."""
        if self.has_own_weights:
            return np.zeros(len(x))
        weights = evaluate(self.weights, {self.unknown: x})
        return np.broadcast_to(self.reading_variance(weights), x.shape)

    def is_outside_domain(self, x: Floats) -> Mask:
        """Where a term has no value, or the weight has none or is negative."""
        lacks_term = np.isnan(self._evaluate_variables(x)).any(axis=0)
        return np.asarray(lacks_term | np.isnan(self.shared_variance(x)))

    def is_not_estimable(self, x: Floats) -> Mask:
        """Where aliased terms leave the curve undetermined."""
        null_space = self._equations.null_space
        if null_space is None:
            return np.zeros(len(x), bool)
        return null_space.rejects(self._evaluate_variables(x), [])

    def _evaluate_variables(self, x: Floats) -> Floats:
        return evaluate_variables(self._variables, {self.unknown: x}, len(x))

    @cached_property
    def _variables(self) -> list[Expression]:
        design = self.fit.design
        return [expand(variable, design) for variable in design.variables[:-1]]

    @cached_property
    def _equations(self) -> Equations:
        return self.fit.equations[0]

    @cached_property
    def _quantile(self) -> float:
        return float(self.interval.quantile(self.fit.results.df_resid))


def expand(node: Expression, design: Design) -> Expression:
    """Write out the derived columns that are arithmetic, so that they can be had at any x.

    Those that stay are lags, calendar parts and comparisons with text.
    """
    if not isinstance(node, Name):
        return with_operands(node, [expand(operand, design) for operand in operands(node)])
    definition = design.derived.get(node.name)
    if definition is None or is_lag(definition):
        return node
    is_calendar = isinstance(definition, Call) and definition.function in calendar.PARTS
    has_text = any(isinstance(operand, Text) for operand in operands(definition))
    return node if is_calendar or has_text else expand(definition, design)


def _within_domain(y: Floats, variables: Floats) -> Floats:
    return np.where(np.isfinite(y) & np.isfinite(variables).all(axis=0), y, np.nan)
