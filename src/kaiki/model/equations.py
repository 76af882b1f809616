"""The fitted equations of one solution, and their values on some rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kaiki.data import Batch
from kaiki.formula.expression import Expression, Name, names
from kaiki.formula.rows import evaluate_variables
from kaiki.model.absorbed import AbsorbedLevels
from kaiki.model.covariance import CLASSICAL, Covariance
from kaiki.model.intervals import Interval
from kaiki.model.statistics import Statistics
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.compiling import worth_compiling
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.solve.aliasing.estimability import NullSpace
from kaiki.solve.design_matrix import RowEncoder
from kaiki.solve.solution import Solution
from kaiki.summary.in_place import column_addresses
from kaiki.summary.layout import Categories
from kaiki.summary.rearrange import trim
from kaiki.summary.summary import Summary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_THREAD_ROWS = 2**16
_LEAST_COMPILED_THREAD_ROWS = 2**14


class Wanted(NamedTuple):
    """What to find beside the predictions."""

    interval: Interval | None = None
    check_range: bool = False


class Predicted(NamedTuple):
    """One entry for each row of a batch. An array that was not wanted is empty."""

    mean: Floats  # NaN for a row with no prediction
    half_width: Floats  # of the interval
    outside: Mask  # whether a number is outside the fitted range

    @staticmethod
    def allocate(size: int, wanted: Wanted) -> Predicted:
        """The floats are yet to be filled."""
        return Predicted(
            mean=np.empty(size),
            half_width=np.empty(size if wanted.interval else 0),
            outside=np.zeros(size if wanted.check_range else 0, bool),
        )


class PointValues(NamedTuple):
    mean: Floats
    leverage: Floats  # xᵀ(XᵀWX)⁻¹x, in the units of the user's weights; empty unless asked for
    gap: Floats | float  # after a descent, how far the mean is from the optimum's


class Equations:
    """One equation for each key of a solution. Keys are given by their positions in it.

    Everything beyond the coefficients is worked out when it is first needed.
    """

    def __init__(
        self,
        summary: Summary,
        solution: Solution,
        statistics: Statistics,
        covariance: Covariance,
        *,
        penalised: bool,
    ) -> None:
        self.solution = solution
        self.layout = solution.basis.layout
        self.low = summary.stats.low[solution.keys]
        self.high = summary.stats.high[solution.keys]
        self.absorbed = None if summary.level_sums is None else AbsorbedLevels(summary, solution)
        self._summary = summary
        self._covariance = covariance
        self._df_resid = statistics.df_resid
        # Away from the optimum there are no standard errors, and so no intervals.
        self._sigma = statistics.sigma if solution.is_optimum else statistics.sigma * np.nan
        self.predicts_any_row = penalised or summary.is_wide or bool(solution.basis.kept.all())

    @cached_property
    def null_space(self) -> NullSpace | None:
        """What a row must meet to be estimated. None if no other coefficients would fit as well."""
        if self.predicts_any_row:
            return None
        return NullSpace.of(self._own_summary, self.solution.basis, self.solution.inverse_cholesky)

    @cached_property
    def seen_cells(self) -> dict[Categories, Mask]:
        """For each interaction of categories, which cells had rows. The last entry is cell −1's."""
        blocks = [block for block in self.layout.blocks if len(block.categories) > 1]
        filled = self._own_summary.filled if blocks else np.empty(0, bool)
        return {
            block.categories: np.append(filled[block.positions()[0]], False) for block in blocks
        }

    def at(
        self,
        values: Floats,
        codes: Sequence[Ints],
        keys: Ints | int = 0,
        *,
        with_errors: bool,
        covariance: Covariance = CLASSICAL,
        levels: Sequence[Ints] = (),
    ) -> PointValues:
        """Evaluate rows that are given as `RowEncoder.encode` takes them.

        The leverage is scaled so that sigma² times it is the mean's variance by `covariance`.
        `levels` are each row's absorbed ones. Without them, a row has the average effects.
        """
        basis, coefficients = self.solution.predicting_form
        unit = 1 / basis.scaling.scale[-1]
        rows = self._encoder.encode(values, codes, keys)
        mean = rows.dot_by_key(coefficients, keys) * unit + basis.target_centre[keys]
        absorbed = self.absorbed if levels else None
        if absorbed is not None:
            mean += absorbed.effect(levels)
        if not with_errors:
            return PointValues(mean, leverage=np.empty(0), gap=0.0)

        if basis is not self.solution.basis:
            rows = self.solution.encoder.encode(values, codes, keys)
        on_axes = rows.dot_by_key(self._orthonormal_axes, keys)
        of_levels: Floats | float = 0.0
        if absorbed is not None:
            exponent = -basis.scaling.weight_exponent
            on_axes -= np.ldexp(absorbed.offset(levels)[:, :-1], exponent)
            of_levels = np.ldexp(absorbed.leverage(levels), 2 * exponent)
        of_terms = np.einsum("ij,ij->i", on_axes, on_axes) * covariance.variance_ratios(on_axes)
        gap = self.solution.gap
        return PointValues(
            mean,
            leverage=of_terms + of_levels,
            gap=0.0 if gap is None else rows.dot_by_key(gap, keys) * unit,
        )

    def half_width(
        self,
        interval: Interval,
        found: PointValues,
        keys: Ints | int = 0,
        weights: Floats | float = 1.0,
        covariance: Covariance = CLASSICAL,
    ) -> Floats:
        error = interval.error(self._sigma[keys], found.leverage, found.gap, weights)
        df_t = covariance.degrees_of_freedom(self._df_resid)
        half_width: Floats = interval.quantile(df_t)[keys] * error
        return half_width

    def predict_columns(
        self,
        batch: Batch,
        recodings: Sequence[Ints],
        keys: Ints | None,
        wanted: Wanted,
        *,
        may_compile: bool,
    ) -> tuple[Predicted, Mask]:
        """Return a batch's values, and which rows have a value though the fit cannot estimate them.

        `recodings` is from `level_codes`. Without `keys` there is one equation. `outside` may mark
        more rows than are outside. The mask is empty for a fit of full rank. The caller must have
        NumPy ignore floating-point errors.
        """
        result = Predicted.allocate(batch.size, wanted)
        rejected = np.zeros(0 if self.null_space is None else batch.size, bool)
        is_plain = keys is None and self.null_space is None and self.absorbed is None
        only_means = is_plain and wanted.interval is None
        if may_compile and only_means and self._predict_in_place(batch, result):
            return result, rejected

        design = self.layout.design
        find_levels = None if self.absorbed is None else self.absorbed.level_finder(batch)
        floats_per_row = len(self.solution.basis.terms) if wanted.interval else len(design.terms)
        # An interval for a new observation assumes equal variance, so it is always classical.
        is_for_mean = wanted.interval is not None and wanted.interval.kind == "confidence"
        covariance = self._covariance if is_for_mean else CLASSICAL

        def predict_range(whole: slice) -> None:
            for span in split_into_chunks(whole, floats_per_row):
                own_keys = 0 if keys is None else keys[span]
                values, codes, is_known = self._read(batch, recodings, span)
                levels = [] if find_levels is None else find_levels(span)
                for own in levels:
                    is_known &= own >= 0
                found = self.at(
                    values,
                    codes,
                    own_keys,
                    with_errors=wanted.interval is not None,
                    covariance=covariance,
                    levels=levels,
                )
                result.mean[span] = np.where(is_known, found.mean, np.nan)
                if self.null_space is not None:
                    rejects = self.null_space.rejects(values, codes, own_keys, levels)
                    rejected[span] = is_known & rejects
                if wanted.check_range:
                    result.outside[span] = self._is_outside(values, own_keys)
                if wanted.interval is not None:
                    weights = wanted.interval.weights_in(batch, span)
                    result.half_width[span] = self.half_width(
                        wanted.interval, found, own_keys, weights, covariance
                    )

        map_threads(predict_range, batch.size, _LEAST_THREAD_ROWS)
        return result, rejected

    def predict_matrix(
        self, matrix: csr_array, coef: Floats, wanted: Wanted
    ) -> tuple[Predicted, Mask]:
        """The same, with no interval, where the terms are the columns of a sparse matrix."""
        first_slope = int(self.layout.design.intercept)
        mean = matrix @ coef[first_slope:] + coef[:first_slope].sum()
        outside = self._is_matrix_outside(matrix) if wanted.check_range else np.empty(0, bool)
        rejected = np.empty(0, bool)
        if self.null_space is not None:
            rejected = self.null_space.rejects_sparse(matrix) & ~np.isnan(mean)
        return Predicted(mean, np.empty(0), outside), rejected

    @cached_property
    def _own_summary(self) -> Summary:
        if not self.layout.design.by:
            return self._summary
        return trim(self._summary.select(self.solution.keys))

    @cached_property
    def _encoder(self) -> RowEncoder:
        return RowEncoder(self.solution.predicting_form.basis)

    @cached_property
    def _orthonormal_axes(self) -> Floats:
        """(keys, terms, terms): turns a row into q, where |q|² is xᵀ(XᵀWX)⁻¹x."""
        exponent = -self.solution.basis.scaling.weight_exponent
        return np.ldexp(self.solution.inverse_cholesky.mT, exponent, order="C")

    @cached_property
    def _inputs(self) -> list[Expression]:
        """The terms' variables, and then the columns inside them, which must be finite too."""
        variables = self.layout.design.variables[:-1]
        inside = names(*(node for node in variables if not isinstance(node, Name)))
        return [*variables, *map(Name, inside)]

    def _read(
        self, batch: Batch, recodings: Sequence[Ints], span: slice
    ) -> tuple[Floats, list[Ints], Mask]:
        """Return some rows' inputs and levels, and whether each row has all of them."""
        numbers = {name: column[span] for name, column in batch.numbers.items()}
        values = evaluate_variables(self._inputs, numbers, span.stop - span.start)
        is_known = np.logical_and.reduce(np.isfinite(values), axis=0)
        codes = []
        for recoding, column in zip(recodings, self.layout.design.categories, strict=True):
            own = recoding[batch.labels[column.name].codes[span]]
            is_known &= own >= 0
            codes.append(np.maximum(own, 0))
        for categories, seen in self.seen_cells.items():
            is_known &= seen[self.layout.cell_codes(categories, codes)]
        return values, codes, is_known

    def _is_outside(self, values: Floats, keys: Ints | int) -> Mask:
        position_of = {node: i for i, node in enumerate(self.layout.design.tracked)}
        columns = [position_of[node] for node in self._inputs]
        low = np.atleast_2d(self.low[keys])[:, columns].T
        high = np.atleast_2d(self.high[keys])[:, columns].T
        outside: Mask = np.any((values < low) | (values > high), axis=0)
        return outside

    def _is_matrix_outside(self, matrix: csr_array) -> Mask:
        """The cells that a sparse row leaves out are 0, which may be outside a column's range."""
        row_count, width = matrix.shape
        columns = slice(-width, None) if self.layout.design.matrix_width else slice(width)
        low = self.low[0, columns]
        high = self.high[0, columns]
        row_of = np.arange(row_count).repeat(np.diff(matrix.indptr))

        never_zero = (low > 0) | (high < 0)
        stored = np.bincount(row_of[never_zero[matrix.indices]], minlength=row_count)
        outside: Mask = stored < never_zero.sum()
        is_beyond = (matrix.data < low[matrix.indices]) | (matrix.data > high[matrix.indices])
        outside[row_of[is_beyond]] = True
        return outside

    def _predict_in_place(self, batch: Batch, result: Predicted) -> bool:
        """Use the compiled loop if the terms are plain columns, and enough to repay loading it."""
        basis, coefficients = self.solution.predicting_form
        design = self.layout.design
        if not (worth_compiling(batch.size, len(design.variables) - 1) and basis.is_linear):
            return False
        columns = column_addresses(design.variables[:-1], batch)
        if columns is None:
            return False
        from kaiki.kernels.predict import combine

        coef = coefficients[0] / basis.scaling.scale[-1]
        if not design.intercept:
            coef = np.append(0.0, coef)
        coef[0] += basis.target_centre[0]
        ranges = np.column_stack([self.low[0], self.high[0]])[: len(columns)].ravel()

        def predict_range(span: slice) -> None:
            shift = basis.linear_shift
            combine(
                columns, span.start, span.stop, shift, coef, ranges, result.mean, result.outside
            )

        map_threads(predict_range, batch.size, _LEAST_COMPILED_THREAD_ROWS)
        return True
