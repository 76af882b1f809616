"""Fitted equations, one for each key, and their values on some rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kaiki.data import Batch
from kaiki.errors import UsageError, quoted
from kaiki.formula.expression import Name, names
from kaiki.formula.rows import evaluate_variables
from kaiki.model.fitted import Fitted
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.solve.basis import Basis
from kaiki.solve.estimability import Condition, NullSpace
from kaiki.summary.direct import in_place, worth_compiling
from kaiki.summary.summary import Summary

_null_spaces: WeakKeyDictionary[Fitted, NullSpace | None] = WeakKeyDictionary()


def has_null_space(model: Fitted) -> bool:
    """Whether other coefficients would fit as well. A penalty leaves only one solution."""
    return bool(model.aliased) and isinstance(model.census, Summary) and not model.penalty.applies


def null_space(model: Fitted) -> NullSpace | None:
    """Found when it is first needed, and kept for as long as the model."""
    if not has_null_space(model):
        return None
    if model not in _null_spaces:
        solution = model.solution
        _null_spaces[model] = NullSpace.of(model.summary, solution.basis, solution.whitening[None])
    return _null_spaces[model]


def estimability_conditions(model: Fitted) -> list[Condition]:
    """What a row of known levels must meet for the model to estimate it. Most models have none."""
    found = null_space(model)
    return [] if found is None else list(found.conditions())


def usable_weights(cells: Floats) -> Floats:
    """Weights as floats, with NaN for a negative one, and 0 for -0."""
    return np.where(cells < 0, np.nan, np.abs(cells, dtype=np.float64))


@dataclass(frozen=True)
class Interval:
    """For the mean at a row ("confidence"), or for one new observation there ("prediction")."""

    kind: str
    level: float
    # Of the new observations: one for all, or their column, or None for the model's own column.
    weights: float | str | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("prediction", "confidence"):
            raise UsageError(
                f'The interval is "prediction" or "confidence", not {quoted(str(self.kind))}.'
            )
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise UsageError(
                f"The level lies between 0 and 1, such as 0.95; {quoted(str(self.level))} does not."
            )

    def weights_in(self, batch: Batch, span: slice) -> Floats | float:
        """The weights of some rows. One that is missing or negative is NaN."""
        if not isinstance(self.weights, str):
            return 1.0 if self.weights is None else self.weights
        return usable_weights(batch.numbers[self.weights][span])

    def quantile(self, df: Floats | float) -> Floats:
        from scipy import special

        distinct, which = np.unique(df, return_inverse=True)
        quantile: Floats = -special.stdtrit(distinct, (1 - self.level) / 2)[which]
        return quantile

    def error(
        self,
        sigma: Floats | float,
        leverage: Floats,
        gap: Floats | float,
        weight: Floats | float = 1.0,
    ) -> Floats:
        """sigma·sqrt(h), or sqrt(h + 1/weight) for a new observation, with any descent's gap."""
        error: Floats = sigma * np.sqrt(
            leverage + 1 / weight if self.kind == "prediction" else leverage
        )
        return np.hypot(error, gap) if np.ndim(gap) or gap else error

    def reach(self, model: Fitted, leverage: Floats, gap: Floats | float) -> Floats:
        """Half the width."""
        sigma = model.sigma if model.solution.optimal else np.nan
        return self.quantile(model.df_resid) * self.error(sigma, leverage, gap)


class Predicted(NamedTuple):
    """One entry for each row of a batch. A row with no prediction has NaN."""

    mean: Floats
    reach: Floats  # half the width of the interval; empty if none was asked for
    outside: Mask  # empty if the fitted range was not asked about

    @staticmethod
    def blank(size: int, interval: bool, ranges: bool) -> Predicted:
        """Its floats are yet to be filled."""
        return Predicted(np.empty(size), np.empty(size * interval), np.zeros(size * ranges, bool))


@dataclass(frozen=True)
class Equations:
    """The arrays have one entry for each of the basis's keys, and are as in `Solution` and `Summary`."""

    basis: Basis  # that predicts
    working: Floats
    fitted: Basis  # that `whitening` and `gap` are for
    whitening: Floats
    sigma: Floats  # NaN where there are no standard errors
    df_resid: Floats
    low: Floats
    high: Floats
    filled: Mask
    gap: Floats | None = None
    null_space: NullSpace | None = None

    @staticmethod
    def of(model: Fitted) -> Equations:
        solution, census = model.solution, model.census
        sigma = np.array([model.sigma if solution.optimal else np.nan])
        basis, working = solution.equation
        return Equations(
            basis=basis,
            working=working[None],
            fitted=solution.basis,
            whitening=solution.whitening[None],
            sigma=sigma,
            df_resid=np.array([model.df_resid]),
            low=census.low,
            high=census.high,
            filled=census.filled,
            gap=solution.gap,
            null_space=null_space(model),
        )

    @cached_property
    def seen(self) -> dict[tuple[int, ...], Mask]:
        """For each interaction of categories, which cells the fit saw. Cell -1 is unseen."""
        return {
            block.categories: np.append(self.filled[block.positions()[0]], False)
            for block in self.basis.layout.blocks
            if len(block.categories) > 1
        }

    def at(
        self, values: Floats, codes: list[Ints], key: Ints | int = 0, *, doubts: bool
    ) -> tuple[Floats, Floats, Floats | float]:
        """Given rows as `Basis.rows` takes them: their predictions and, with `doubts`, what `Interval.error` needs."""
        rows, unit = self.basis.rows(values, codes, key), 1 / self.basis.frame.scale[-1]
        mean = rows.dot_by(self.working, key) * unit + self.basis.target_centres[key]
        if not doubts:
            return mean, np.empty(0), 0.0
        rows = rows if self.fitted is self.basis else self.fitted.rows(values, codes, key)
        whitened = rows.dot_by(self._axes, key)
        return (
            mean,
            np.einsum("ij,ij->i", whitened, whitened),
            0.0 if self.gap is None else rows.dot(self.gap) * unit,
        )

    @cached_property
    def _axes(self) -> Floats:
        return np.ldexp(self.whitening.mT, -self.basis.frame.weight_exponent, order="C")

    def values(
        self,
        batch: Batch,
        recode: list[Ints],
        interval: Interval | None,
        keys: Ints | None,
        *,
        ranges: bool,
        compiled: bool,
    ) -> tuple[Predicted, Mask]:
        """The equations' values, and which rows with a value the fit cannot estimate.

        Without `keys` there is one equation. With `ranges`, `outside` marks at least the rows that
        are. The mask is empty for a fit of full rank.
        """
        basis, design = self.basis, self.basis.layout.design
        mean, reach, outside = result = Predicted.blank(batch.size, bool(interval), ranges)
        rejected = np.zeros(0 if self.null_space is None else batch.size, bool)
        only_means = interval is None and keys is None and self.null_space is None
        if compiled and only_means and self._in_place(batch, result):
            return result, rejected
        terms = design.variables[:-1]
        nodes = [*terms, *map(Name, names(*(node for node in terms if not isinstance(node, Name))))]
        tracked = (
            [*map({node: i for i, node in enumerate(design.tracked)}.__getitem__, nodes)]
            if ranges
            else []
        )
        labels = [batch.labels[name].codes for name, _ in design.categories]
        quantile = interval.quantile(self.df_resid) if interval else np.empty(0)

        @np.errstate(all="ignore")
        def predict_range(whole: slice) -> None:
            for span in split_into_chunks(
                whole, self.working.shape[1] if interval else len(design.terms)
            ):
                values = evaluate_variables(
                    nodes,
                    {name: x[span] for name, x in batch.numbers.items()},
                    span.stop - span.start,
                )
                codes = [place[column[span]] for place, column in zip(recode, labels, strict=True)]
                sound = np.isfinite(values).all(axis=0)
                for column in codes:
                    sound &= column >= 0
                codes = [np.maximum(column, 0) for column in codes]
                for categories, seen in self.seen.items():
                    sound &= seen[basis.layout.cell_codes(categories, codes)]
                key = 0 if keys is None else keys[span]
                fitted, leverage, gap = self.at(values, codes, key, doubts=bool(interval))
                mean[span] = np.where(sound, fitted, np.nan)
                if self.null_space is not None:
                    rejected[span] = sound & self.null_space.rejects(values, codes, key)
                if ranges:
                    low, high = (
                        np.atleast_2d(ends[key])[:, tracked].T for ends in (self.low, self.high)
                    )
                    outside[span] = ((values < low) | (values > high)).any(axis=0)
                if interval:
                    weights = interval.weights_in(batch, span)
                    error = interval.error(self.sigma[key], leverage, gap, weights)
                    reach[span] = quantile[key] * error

        map_threads(predict_range, batch.size, 2**16)
        return result, rejected

    def _in_place(self, batch: Batch, result: Predicted) -> bool:
        """By the compiled loop, if the terms are plain columns and so many that loading it pays."""
        basis, design = self.basis, self.basis.layout.design
        if not (basis.is_linear and worth_compiling(batch.size, len(design.variables) - 1)):
            return False
        if (columns := in_place(design.variables[:-1], batch)) is None:
            return False
        from kaiki.kernels.predict import combine

        coefficients = (
            np.concatenate([np.zeros(1 - design.intercept), self.working[0]])
            / basis.frame.scale[-1]
        )
        coefficients[0] += basis.target_centre
        ranges = np.column_stack([self.low[0], self.high[0]])[: len(columns)].ravel()
        job = basis.linear_shift, coefficients, ranges, result.mean, result.outside
        map_threads(lambda span: combine(columns, span.start, span.stop, *job), batch.size, 2**14)
        return True
