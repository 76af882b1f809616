"""How the terms that a least-squares fit kept determine those that it left out as aliased.

Arrays have a leading axis for the summary's keys. Features are in scaled units.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kaiki.formula.design import Feature, Powers
from kaiki.numerics.arrays import Floats, Ints, Mask, balancing_scale, diagonal
from kaiki.numerics.double_double import ROUNDING, DoubleDouble
from kaiki.numerics.reals import submatrix
from kaiki.solve.basis import Basis
from kaiki.solve.equations import filled_terms
from kaiki.solve.input_noise import noise_levels
from kaiki.solve.solution import Solution
from kaiki.summary.monomials import divide
from kaiki.summary.summary import Summary

# A share of a sum's parts that is taken for rounding. It is far above what floats lose in adding
# them, or 15 written digits in each, and far below what the accuracy promise could notice.
NEGLIGIBLE = 1e-12
_FIFTEEN_DIGITS = 5e-15  # the most that writing a number with 15 digits changes it, relatively
_VISIBLE = 1e-4  # of a variable's range. A greater change is taken as meant, as among timestamps
_CONVERGED = 1e-28  # of a feature's size: near the limit of double-double
_MOST_REFINEMENTS = 8  # each gains 16 digits, less those of the terms' condition number


def aliased_terms(summary: Summary, basis: Basis) -> list[Feature]:
    """The terms that a basis leaves out, but for those of cells that no row is in."""
    if basis.kept.all():
        return []
    kept = set(basis.features)
    return [term for term in filled_terms(summary) if term not in kept]


@dataclass(frozen=True)
class Dependence:
    """The regression of k aliased features on the r working features that were kept.

    An aliased feature less its fit is a null vector: a combination that is 0 on every fitted row.
    """

    summary: Summary
    kept: Basis
    aliased: Basis
    slopes: DoubleDouble  # (keys, r + 1, k). The last row is the target's, and is 0
    used: Ints  # (u,): the summary's features that the kept ones and the target are made of
    fits: DoubleDouble  # (keys, u, k): the same regressions, as coefficients of those
    explained: DoubleDouble  # (keys, k): the sum of squares of each fit
    unconverged: Floats  # (keys, k): the norm, over the rows, of the error left in each fit

    @staticmethod
    def of(
        summary: Summary,
        kept: Basis,
        inverse_cholesky: Floats,
        terms: Sequence[Feature],
        centred: Sequence[Powers],
    ) -> Dependence:
        """Find the slopes c by iterative refinement, c += W'W T (b - S T'c), in double-double.

        S is the summary's Gram matrix, b its entries for the aliased `terms`, T the kept
        features in terms of the summary's, and W the solution's `inverse_cholesky`, (keys, r, r).
        T S T' is never formed: it loses the digits of features not centred. `centred` is as
        `Basis.centred`. The work is O(r² k). See Higham, Accuracy and Stability of Numerical
        Algorithms (2002), chapter 12.
        """
        aliased = replace(kept, features=[*terms, kept.features[-1]], centred=[*centred, ()])
        sums = summary.gram.values
        to_kept = kept.working_from_summary(sums)
        from_kept, used = to_kept.transpose()
        to_kept = replace(to_kept, columns=used.searchsorted(to_kept.columns))
        gram = submatrix(sums, used)
        cross = aliased.working_from_summary(sums).apply(sums[:, :, used])[:, :-1].mT
        scale = balancing_scale(gram.hi)[:, :, None]
        times_gram = gram.scaled(scale * scale.mT).multiplier()
        inverse_cholesky = np.pad(inverse_cholesky, ((0, 0), (0, 1), (0, 1)))

        slopes = DoubleDouble.of(np.zeros((*inverse_cholesky.shape[:2], len(terms))))
        fits = DoubleDouble.of(np.zeros(cross.shape))
        remaining = cross
        step = inverse_cholesky @ to_kept.apply(remaining).hi
        error = size = np.linalg.norm(step, axis=1)
        improving = error > 0
        for _ in range(_MOST_REFINEMENTS):
            slopes = slopes + inverse_cholesky.mT @ (step * improving[:, None])
            fits = from_kept.apply(slopes)
            remaining = cross - times_gram(fits.scaled(1 / scale)).scaled(1 / scale)
            step = inverse_cholesky @ to_kept.apply(remaining).hi
            previous = error
            error = np.linalg.norm(step, axis=1)
            improving = (error > _CONVERGED * size) & (error < previous / 2)
            if not improving.any():
                break
        return Dependence(
            summary=summary,
            kept=kept,
            aliased=aliased,
            slopes=slopes,
            used=used,
            fits=fits,
            explained=(fits * (cross + remaining)).sum(axis=1),
            unconverged=error,
        )

    @staticmethod
    def as_written(summary: Summary, solution: Solution, terms: Sequence[Feature]) -> Dependence:
        """For some aliased terms of one solution, with none of them centred."""
        inverse_cholesky = solution.inverse_cholesky
        return Dependence.of(summary, solution.basis, inverse_cholesky, terms, [()] * len(terms))

    @cached_property
    def null_vectors(self) -> NullVectors:
        """In the summary's own features. These are all centred, so floats can evaluate them."""
        sums = self.summary.gram.values
        used = self.used
        is_term = used != self.summary.layout.index[self.kept.features[-1]]

        change = self.aliased.working_from_summary(sums)
        count = self.slopes.shape[-1]
        entries = np.flatnonzero(change.rows < count)
        vector = change.rows[entries]
        feature = change.columns[entries]
        leading = np.diff(vector, prepend=-1) > 0
        shared = np.unique(np.concatenate([[0], used[is_term], feature[~leading]]))

        coefficients = DoubleDouble.of(np.zeros((len(self.summary.keys), len(shared), count)))
        coefficients[:, shared.searchsorted(used[is_term])] = -self.fits[:, is_term]
        is_shared = np.isin(feature, shared)
        places = np.s_[:, shared.searchsorted(feature[is_shared]), vector[is_shared]]
        if change.values is None:
            coefficients[places] += np.ones(1)
        else:
            coefficients[places] += change.values[:, entries[is_shared], 0]
        return NullVectors(shared, coefficients.hi, feature[leading], ~is_shared[leading])

    @cached_property
    def noise(self) -> Floats:
        """(keys, k): how far rounding may move each null vector, as a norm over the fitted rows.

        This is the rounding of the inputs, of the summary, and of the regression.
        """
        summary = self.summary
        index = summary.layout.index
        rounding = _input_rounding(summary) * summary.scaling.scale
        by_feature = _roots(summary.gram.error)
        norms = _roots(summary.pooled_gram.values.hi)
        for (powers, cell), position in index.items():
            for variable, power in powers:
                derivative = index[Feature(divide(powers, ((variable, 1),)), cell)]
                by_feature[:, position] += power * rounding[:, variable] * norms[:, derivative]
        return self.null_vectors.bound(by_feature) + self.unconverged

    @cached_property
    def size(self) -> Floats:
        """(keys, k): the norms of the parts that cancel in each null vector, added up."""
        return self.null_vectors.bound(_roots(self.summary.pooled_gram.values.hi))

    def residual_norm(self) -> Floats:
        """(keys, k): at least the norm of each null vector over the fitted rows."""
        sums = self.summary.gram.values
        squares = self.aliased.working_from_summary(sums).sandwich_diagonal(sums)[:, :-1]
        norms = _roots(sums.hi)[:, self.used]
        cancelled = np.einsum("ku,kua->ka", norms, np.abs(self.fits.hi))
        measured = np.abs((squares - self.explained).hi) + ROUNDING * cancelled**2
        summary_error = self.null_vectors.bound(_roots(self.summary.gram.error))
        norm: Floats = np.sqrt(measured) + summary_error
        return norm

    @cached_property
    def written_slopes(self) -> Floats:
        """(r, k), for one key: the slopes on the kept terms as the user wrote them."""
        slopes: Floats = self.kept.to_written(self.slopes).apply(self.slopes).hi[0, :-1]
        return slopes

    def involved(self, solution: Solution) -> Mask:
        """(r, k): whether each aliased term needs each kept term, as written.

        Leaving term j out would leave a residual of norm |c_j| / sqrt(inverse(G)_jj). The term is
        needed if that is more than rounding.
        """
        unit_stderr = np.ldexp(solution.unit_stderr[0], -self.kept.unit_exponents)
        residual = np.abs(self.written_slopes) / unit_stderr[:, None]
        needed: Mask = residual > self.noise + NEGLIGIBLE * self.size
        # Terms that nearly repeat one another can be needed together, though none is alone.
        return np.where(needed.any(axis=0), needed, residual > residual.max(axis=0, initial=0) / 2)


@dataclass(frozen=True)
class NullVectors:
    """k combinations of the summary's features, which are given by their positions.

    Each has coefficients on s shared features, and most have one feature of their own, whose
    coefficient is 1. Where thousands of terms are aliased, this is far less than a full matrix.
    """

    shared: Ints  # (s,)
    coefficients: Floats  # (keys, s, k)
    own: Ints  # (k,)
    has_own: Mask  # (k,). False where that feature is among the shared ones

    def apply(self, features: Floats) -> Floats:
        """For one key: given (features, rows), return each vector's value, as (rows, k)."""
        values: Floats = features[self.shared].T @ self.coefficients[0]
        return values + features[self.own].T * self.has_own

    def bound(self, sizes: Floats) -> Floats:
        """(keys, k): the sum of |coefficient| times size, given (keys, features) sizes."""
        shared: Floats = np.einsum("ks,ksa->ka", sizes[:, self.shared], np.abs(self.coefficients))
        return shared + sizes[:, self.own] * self.has_own


def _input_rounding(summary: Summary) -> Floats:
    """(keys, variables): how far any one value may be from what was meant.

    This goes by the range and not by the weighted spread, so that it holds for light rows too.
    """
    count = len(summary.scaling.scale)
    low = summary.stats.low[:, :count]
    high = summary.stats.high[:, :count]
    written = _FIFTEEN_DIGITS * np.maximum(np.abs(low), np.abs(high))
    is_constant = high - low <= written
    rounding = np.where(is_constant, written, np.minimum(written, _VISIBLE * (high - low)))
    return np.maximum(rounding, noise_levels(summary))


def _roots(matrices: Floats) -> Floats:
    return np.sqrt(np.abs(diagonal(matrices)))
