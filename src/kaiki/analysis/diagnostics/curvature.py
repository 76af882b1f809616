"""The test of curvature: would further powers, or a constant, explain the residuals?

The candidates C, and Q and e, are as in `curve_sums`. With the fitted value's powers, the test is
Ramsey's (1969) RESET.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from kaiki.analysis.diagnostics.autocorrelation import DifferenceSums, DurbinWatson
from kaiki.analysis.diagnostics.checks import Check, explained_squares, inverse_root
from kaiki.analysis.diagnostics.curve_sums import Candidates, CurveSums
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

# A curve that explains less of the residual sum of squares changes sigma by under 1%.
_LEAST_SHARE = 0.02
# A missing constant looks like a curve too. It is the simpler cure if it does nearly as well.
_NEARLY_AS_WELL = 0.9
# A curve that leaves less than this share of the residual sum of squares leaves rounding error.
_ROUNDING_SHARE = 1e-9


@dataclass(frozen=True, kw_only=True)
class Curvature:
    """The strongest curve, and what tells it from the faults that mimic it."""

    check: Check = field(default_factory=Check)
    variable: int | None = None  # what is raised to powers; None for the fitted value or a constant
    is_constant: bool = False
    p_given_unequal_variance: float = np.nan
    p_given_autocorrelation: float = np.nan
    autocorrelation_p_given_curve: float = np.nan


@dataclass(frozen=True, kw_only=True)
class _CurveTest:
    """A candidate less its fit on the terms, R = C - Q·slopes', and the F-test for adding it."""

    position: int
    slopes: Floats  # (2, terms), C'Q
    with_residual: Floats  # (2,), R'e
    root: Floats  # (df, 2), the inverse root of R'R
    share: float  # of the residual sum of squares that it explains
    f: float
    p: float

    @property
    def df(self) -> int:
        return len(self.root)

    def less_terms(self, own: Floats, with_terms: Floats, terms_gram: Floats) -> Floats:
        """Return R'BR from C'BC, C'BQ and Q'BQ, for any symmetric B."""
        mixed = with_terms @ self.slopes.T
        gram: Floats = own - mixed - mixed.T + self.slopes @ terms_gram @ self.slopes.T
        return gram


def check_curvature(
    fit: Fit,
    candidates: Candidates,
    sums: CurveSums,
    differences: DifferenceSums,
) -> Curvature:
    """Take the candidate with the least p, and multiply p by their number (Bonferroni).

    The size is the share of the residual sum of squares that it would explain.
    """
    results = (_test_candidate(fit, sums, position) for position in range(len(sums.plain.own)))
    tests = [test for test in results if test is not None]
    if not tests:
        return Curvature()
    best = min(tests, key=lambda test: (test.p, -test.share))
    constant_position = len(candidates.powers)
    last = tests[-1]
    if last.position == constant_position and last.share >= _NEARLY_AS_WELL * best.share:
        best = last
    fitted_position = len(fit.design.variables) - 1

    def corrected(p: float) -> float:
        return min(1.0, p * len(tests))

    curve_p, autocorrelation_p = _separate_from_autocorrelation(fit, best, sums, differences)
    return Curvature(
        check=Check.judge(
            statistic=best.f,
            p=corrected(best.p),
            size=best.share,
            least_size=_LEAST_SHARE,
        ),
        variable=best.position if best.position < fitted_position else None,
        is_constant=best.position == constant_position,
        p_given_unequal_variance=corrected(_robust_p(best, sums)),
        p_given_autocorrelation=corrected(curve_p),
        autocorrelation_p_given_curve=autocorrelation_p,
    )


def _test_candidate(fit: Fit, sums: CurveSums, position: int) -> _CurveTest | None:
    """F = (share/df)/((1 - share)/(df_resid - df)). None if it adds nothing, or fits every row."""
    from scipy import special

    own = sums.plain.own[position]
    slopes = sums.plain.with_others[position, :, :-1]
    with_residual = sums.plain.with_others[position, :, -1] - slopes @ sums.terms_with_residual
    root = inverse_root(own - slopes @ slopes.T, own.diagonal())
    df = len(root)
    if not 0 < df < fit.results.df_resid:
        return None
    share = min(explained_squares(root, with_residual) / fit.results.df_resid, 1)
    f = np.float64(share / df) * (fit.results.df_resid - df) / (1 - share)
    return _CurveTest(
        position=position,
        slopes=slopes,
        with_residual=with_residual,
        root=root,
        share=share,
        f=float(f),
        p=float(special.fdtrc(df, fit.results.df_resid - df, f)),
    )


def _robust_p(curve: _CurveTest, sums: CurveSums) -> float:
    """The score test e'R·(R'·diag(e²)·R)⁻¹·R'e, for unequal variance (Wooldridge, 1990)."""
    from scipy import special

    covariance = curve.less_terms(
        own=sums.robust.own[curve.position],
        with_terms=sums.robust.with_others[curve.position],
        terms_gram=sums.robust_gram,
    )
    root = inverse_root(covariance, covariance.diagonal())
    return float(special.chdtrc(curve.df, explained_squares(root, curve.with_residual)))


def _separate_from_autocorrelation(
    fit: Fit,
    curve: _CurveTest,
    sums: CurveSums,
    differences: DifferenceSums,
) -> tuple[float, float]:
    """Return the curve's p given autocorrelation, and autocorrelation's p given the curve.

    In sorted rows a missed curve looks like autocorrelation, and a wandering series looks like a
    curve. So the Durbin-Watson test is repeated on e - Rb, the residuals that the curve leaves.
    If their lag-1 correlation is ρ and the curve's own is r, then the variance of b is larger by
    about (1 + ρr)/(1 - ρr) (Bartlett, 1935), and F is divided by that.
    """
    from scipy import special

    if 1 - curve.share < _ROUNDING_SHARE:
        return curve.p, 1.0
    with_steps = sums.steps.with_others[curve.position]
    steps_gram = curve.less_terms(  # ΔR'ΔR
        own=sums.steps.own[curve.position],
        with_terms=with_steps[:, :-1],
        terms_gram=differences.gram[:-1, :-1],
    )
    steps_with_residual = with_steps[:, -1] - curve.slopes @ differences.gram[:-1, -1]  # ΔR'Δe
    b = curve.root.T @ curve.root @ curve.with_residual
    curve_steps = b @ steps_gram @ b
    steps_left = differences.gram[-1, -1] - 2 * b @ steps_with_residual + curve_steps

    df_left = fit.results.df_resid - curve.df
    before = DurbinWatson.of(fit, differences)
    trace_left = before.mean * fit.results.df_resid - np.trace(
        curve.root @ steps_gram @ curve.root.T
    )
    after = replace(  # two more terms hardly change the variance
        before,
        statistic=steps_left / ((1 - curve.share) * fit.results.df_resid),
        mean=trace_left / df_left,
    )

    residual_correlation = 1 - after.statistic / 2
    curve_correlation = 1 - curve_steps / (curve.share * fit.results.df_resid) / 2
    product = max(float(residual_correlation * curve_correlation), 0.0)
    f = curve.f * (1 - product) / (1 + product)
    return float(special.fdtrc(curve.df, df_left, f)), after.p
