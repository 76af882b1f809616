"""The sums over the rows that the test of curvature needs.

A candidate is a pair of columns C that could be added to the model. In order, the candidates are
each variable's next two powers, the fitted value's square and cube, and a constant beside a column
of zeros. Q is the weighted terms on orthonormal axes, and e the weighted residuals over sigma.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.analysis.diagnostics.checks import Standardised
from kaiki.model.fit import Fit
from kaiki.model.residuals import Chunk
from kaiki.numerics.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Which candidates a model has."""

    powers: Ints  # the highest in the model: of each variable, and then any of the fitted value
    has_constant: bool

    @staticmethod
    def of(fit: Fit) -> Candidates:
        design = fit.design
        powers = highest_powers(fit)
        columns = len(powers) + len(design.categories)
        if columns > 1:  # otherwise the fitted value's powers would repeat the one column's
            powers = np.append(powers, 1)
        return Candidates(powers=powers, has_constant=not design.intercept)

    def evaluate(self, columns: Standardised) -> Floats:
        """Return the weighted candidates, (candidates, 2, rows)."""
        curves = len(self.powers)
        count = curves + 1 if self.has_constant else curves
        z = columns.z[:curves]
        pairs = np.empty((count, 2, z.shape[1]))
        lower = pairs[:curves, 0]
        np.multiply(columns.weighted[:curves], z, out=lower)
        for variable in np.flatnonzero(self.powers > 1):
            for _ in range(self.powers[variable] - 1):
                lower[variable] *= z[variable]
        np.multiply(lower, z, out=pairs[:curves, 1])
        if self.has_constant:
            pairs[-1, 0] = columns.root_weights
            pairs[-1, 1] = 0
        return pairs


@dataclass(frozen=True, kw_only=True)
class PairProducts:
    """Each candidate's products with some other columns, and with itself."""

    with_others: Floats  # (candidates, 2, others)
    own: Floats  # (candidates, 2, 2)

    @staticmethod
    def of(pairs: Floats, others: Floats) -> PairProducts:
        """`pairs` is (candidates, 2, rows), and `others` is (others, rows)."""
        candidates, _, rows = pairs.shape
        with_others = pairs.reshape(2 * candidates, rows).dot(others.T)
        return PairProducts(
            with_others=with_others.reshape(candidates, 2, len(others)),
            own=np.vecdot(pairs[:, :, None], pairs[:, None]),
        )

    def __add__(self, later: PairProducts) -> PairProducts:
        with_others = self.with_others + later.with_others
        return PairProducts(with_others=with_others, own=self.own + later.own)


@dataclass(frozen=True, kw_only=True)
class _Row:
    pairs: Floats  # (candidates, 2, 1)
    qe: Floats  # (terms + 1, 1)


@dataclass(frozen=True, kw_only=True)
class CurveSums:
    plain: PairProducts  # of C with [Q, e]
    robust: PairProducts  # of C·e with Q·e
    steps: PairProducts  # of ΔC with Δ[Q, e], where Δ takes each row less the one before it
    terms_with_residual: Floats  # Q'e, which is 0 but for rounding
    robust_gram: Floats  # of Q·e
    first: _Row
    last: _Row

    @staticmethod
    def measure(chunk: Chunk, pairs: Floats, qe_steps: Floats) -> CurveSums:
        """`pairs` is from `Candidates.evaluate`, and is overwritten. `qe_steps` is Δ[Q, e]."""
        plain = PairProducts.of(pairs, chunk.qe)
        steps = PairProducts.of(np.diff(pairs), qe_steps)
        first = _Row(pairs=pairs[..., :1].copy(), qe=chunk.qe[:, :1].copy())
        last = _Row(pairs=pairs[..., -1:].copy(), qe=chunk.qe[:, -1:].copy())

        pairs *= chunk.e
        scaled_terms = chunk.q * chunk.e
        return CurveSums(
            plain=plain,
            robust=PairProducts.of(pairs, scaled_terms),
            steps=steps,
            terms_with_residual=chunk.q.dot(chunk.e),
            robust_gram=scaled_terms.dot(scaled_terms.T),
            first=first,
            last=last,
        )

    def __add__(self, later: CurveSums) -> CurveSums:
        seam = PairProducts.of(later.first.pairs - self.last.pairs, later.first.qe - self.last.qe)
        return CurveSums(
            plain=self.plain + later.plain,
            robust=self.robust + later.robust,
            steps=self.steps + seam + later.steps,
            terms_with_residual=self.terms_with_residual + later.terms_with_residual,
            robust_gram=self.robust_gram + later.robust_gram,
            first=self.first,
            last=later.last,
        )


def highest_powers(fit: Fit) -> Ints:
    """Return the highest power in the model of each variable but the target."""
    powers = np.ones(len(fit.design.variables) - 1, np.intp)
    for term in fit.design.terms:
        for variable, power in term.powers:
            powers[variable] = max(powers[variable], power)
    return powers
