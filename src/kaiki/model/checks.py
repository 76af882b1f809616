"""Tests of a regression's assumptions. Each warns only if it is both significant and large enough to matter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.model.residuals import Residuals
from kaiki.record import Record
from kaiki.summary.extended import Floats

# Four checks at this level raise a false alarm on about one sound fit in fifty.
LEVEL = 0.005


@dataclass(frozen=True)
class Check(Record):
    statistic: float = np.nan
    p: float = np.nan
    size: float = np.nan
    warns: bool = False

    @staticmethod
    def of(statistic: float, p: float, size: float, matters: float) -> Check:
        return Check(float(statistic), float(p), float(size), bool(p < LEVEL and abs(size) >= matters))


def curvature(sums: Residuals) -> tuple[Check, int]:
    """F-tests for adding each variable's next two powers, and the fitted value's square and cube (Ramsey's RESET).

    Gives the strongest, with its p multiplied by their number, and its variable: the last is the fitted value.
    The size is the share of the residual sum of squares that it would explain.
    """
    from scipy import special

    model, found = sums.model, []
    for variable, (on_terms, own) in enumerate(zip(sums.powers_on_terms, sums.powers, strict=True)):
        if variable == len(sums.tops) - 1 and variable + len(model.design.categories) < 2:
            continue  # with one column, the fitted value's powers tell nothing more
        gain, df = _explained(
            own[:, :2] - on_terms @ on_terms.T, own[:, 2] - on_terms @ sums.pull, own[:, :2].diagonal()
        )
        if 0 < df < model.df_resid:
            share = min(gain / sums.squares, 1)
            f = np.float64(share / df) * (model.df_resid - df) / (1 - share)
            found.append((special.fdtrc(df, model.df_resid - df, f), -share, f, variable))
    if not found:
        return Check(), 0
    p, share, f, variable = min(found)
    return Check.of(f, min(1.0, p * len(found)), -share, 0.02), variable


def unequal_variance(sums: Residuals) -> Check:
    """Koenker's form of the Breusch-Pagan test, on studentized residuals and the model's terms.

    The size is the standard deviation of the rows' variances that the terms explain, over their mean.
    """
    from scipy import special

    n, totals = sums.variance[0, 0], sums.variance[0, 1:]
    centred = sums.variance[1:, 1:] - np.outer(totals, totals) / n
    gain, df = _explained(centred[:-1, :-1], centred[:-1, -1], sums.variance.diagonal()[1:-1])
    if not 0 < df < n - 1:
        return Check()
    statistic = n * gain / centred[-1, -1]
    beyond_chance = max(gain - df * centred[-1, -1] / n, 0)
    return Check.of(statistic, special.chdtrc(df, statistic), np.sqrt(beyond_chance * n) / totals[-1], 0.25)


def autocorrelation(sums: Residuals) -> Check:
    """The correlation of each residual with the one before, less what fitting alone causes. That is the size."""
    from scipy import special

    df = sums.model.df_resid
    size = sums.lagged / sums.squares + sums.lagged_leverage / df
    return Check.of(z := size * np.sqrt(df + 1), 2 * special.ndtr(-abs(z)), size, 0.2)


def _explained(products: Floats, with_target: Floats, sizes: Floats) -> tuple[float, int]:
    """The sum of squares that some columns explain, and how many count. What rounding leaves of `sizes` does not."""
    if not np.isfinite(products).all():
        return 0.0, 0
    scale = np.where(sizes > 0, sizes, 1) ** -0.5
    values, vectors = np.linalg.eigh(products * scale * scale[:, None])
    real = values > 1e-9
    return float((((with_target * scale) @ vectors)[real] ** 2 / values[real]).sum()), int(real.sum())
