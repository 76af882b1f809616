"""The normal equations of a basis: the Gram matrix of its working features and the target."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Generic

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Decimals, Floats, diagonal, diagonal_matrices
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import Real, to_floats
from kaiki.solve.basis import Basis
from kaiki.solve.decimal_gram import DECIMAL_ROUNDING, sum_decimal_gram
from kaiki.summary.summary import Summary


@dataclass(frozen=True, kw_only=True)
class NormalEquations(Generic[Real]):
    """For each key, [X y]ᵀW[X y] in working features, where the last row and column are y's."""

    summary: Summary
    basis: Basis
    gram: Real  # (keys, features, features)
    error: Floats  # the bound B of `summary.Gram`

    def pooled_squares(self) -> Floats:
        """Return each feature's Σw·f², before any absorbed levels take their part of it."""
        if self.summary.level_sums is None:
            return np.abs(diagonal(to_floats(self.gram)))
        pooled = self.summary.pooled_gram.values.hi
        return np.abs(self.basis.working_from_summary(pooled).sandwich_diagonal(pooled))


def equations_from_summary(summary: Summary, basis: Basis) -> NormalEquations[DoubleDouble]:
    gram = summary.gram
    if basis.form.matches_summary:
        gram = gram.add_rounding()
    else:
        gram = gram.transform(basis.working_from_summary(gram.values))
    return NormalEquations(summary=summary, basis=basis, gram=gram.values, error=gram.error)


def equations_from_rows(
    batches: Iterable[Batch], summary: Summary, basis: Basis
) -> NormalEquations[Decimals]:
    """Sum the rows of a summary of one key again, to 120 digits."""
    gram = sum_decimal_gram(batches, basis)[None]
    error = diagonal_matrices(DECIMAL_ROUNDING * diagonal(to_floats(gram)))
    return NormalEquations(summary=summary, basis=basis, gram=gram, error=error)


def filled_terms(summary: Summary) -> list[Feature]:
    """Return the model's terms, except those of cells that no row is in."""
    layout = summary.layout
    if summary.has_every_cell:
        return layout.terms
    cells = {feature.cell for feature in compress(layout.index, summary.filled)}
    terms = layout.design.features(summary.present_levels())
    return [term for term in terms if not term.cell or term.cell in cells]


def written_norms(summary: Summary, basis: Basis) -> Floats:
    """Return each written feature's root sum of squares, as (keys, features), in scaled units.

    It is taken about the mean, or about zero in a model with no intercept. A coefficient times its
    feature's norm is its standardised size.
    """
    gram = summary.gram.values.hi
    if basis.form.matches_summary:  # a written feature is then the summary's plus a constant
        squares = diagonal(gram)
        sums = gram[:, 0]
    else:
        change = basis.written_from_summary(gram)
        if not summary.design.intercept:
            return np.sqrt(np.abs(change.sandwich_diagonal(gram)))
        change = change.without_constant()  # which the mean would only cancel
        squares = change.sandwich_diagonal(gram)
        sums = change.apply(gram[:, :, :1])[:, :, 0]
    return np.sqrt(np.abs(squares - sums * (sums / gram[:, 0, :1])))
