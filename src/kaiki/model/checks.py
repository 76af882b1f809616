"""Tests of a regression's assumptions. Each warns only if it is both significant and large enough to matter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.formula.design import Feature
from kaiki.model.fitted import Fitted
from kaiki.model.residuals import Piece
from kaiki.record import Record
from kaiki.summary.extended import Floats

# Four checks at this level raise a false alarm on about one sound fit in fifty.
LEVEL = 0.005
_LARGE_LEVEL = 20


@dataclass(frozen=True)
class Check(Record):
    statistic: float = np.nan
    p: float = np.nan
    size: float = np.nan
    warns: bool = False

    @staticmethod
    def of(statistic: float, p: float, size: float, matters: float) -> Check:
        return Check(float(statistic), float(p), float(size), bool(p < LEVEL and abs(size) >= matters))


class Curvature:
    """F-tests for adding each variable's next two powers, the fitted value's (Ramsey's RESET), or a constant.

    The result is the strongest, with its p multiplied by their number. Its size is the share of the residual sum of
    squares that it would explain.
    """

    def __init__(self, model: Fitted) -> None:
        self.model, count, size = model, len(model.design.variables), len(model.solution.coef)
        self.tops = np.ones(count, np.intp)  # the highest power of each variable in the model
        for term in model.design.terms:
            for variable, power in term.powers:
                self.tops[variable] = max(self.tops[variable], power)
        # Each pair of further columns with q, with one another and with e: plain, and then weighted by e².
        self.with_terms, self.own = np.zeros((2, count + 1, 2, size)), np.zeros((2, count + 1, 2, 3))
        self.pull, self.meat = np.zeros(size), np.zeros((size, size))  # Σq·e, and Σq·q'·e²

    def add(self, piece: Piece) -> None:
        e, q, columns = piece.e, piece.q, np.zeros((len(self.tops) + 1, 3, len(piece.e)))
        for block, z, top in zip(columns, piece.z, self.tops.tolist(), strict=False):
            block[0] = (z * z if top == 1 else z ** (top + 1)) * piece.roots
            block[1] = block[0] * z
        columns[-1, 0], columns[:, 2] = piece.roots, e
        for k, further in enumerate((columns[:, :2].copy(), columns[:, :2] * (e * e))):
            self.with_terms[k] += (further.reshape(-1, len(e)) @ q).reshape(len(columns), 2, -1)
            self.own[k] += further @ columns.mT
        scaled = q * e[:, None]
        self.pull, self.meat = self.pull + scaled.sum(axis=0), self.meat + scaled.T @ scaled

    def result(self) -> tuple[Check, int, float]:
        """The check, which pair it is for, and that pair's p by a score test that allows for unequal variance."""
        from scipy import special

        df_resid, fitted, found = self.model.df_resid, len(self.tops) - 1, []
        for i, (along, own) in enumerate(zip(self.with_terms[0], self.own[0], strict=True)):
            if i == fitted and fitted + len(self.model.design.categories) < 2:
                continue  # with one column, the fitted value's powers tell nothing more
            pull = own[:, 2] - along @ self.pull
            gain, df = _explained(own[:, :2] - along @ along.T, pull, own[:, :2].diagonal())
            if 0 < df < df_resid:
                share, mixed = min(gain / df_resid, 1), self.with_terms[1, i] @ along.T
                f = np.float64(share / df) * (df_resid - df) / (1 - share)
                spread = self.own[1, i, :, :2] - mixed - mixed.T + along @ self.meat @ along.T
                robust = special.chdtrc(df, _explained(spread, pull, spread.diagonal())[0])
                found.append((special.fdtrc(df, df_resid - df, f), -share, f, i, robust))
        if not found:
            return Check(), 0, np.nan
        # A missing constant looks like a curve too, and is the simpler cure.
        constant = [test for test in found if test[3] > fitted and test[1] <= 0.9 * min(found)[1]]
        p, share, f, i, robust = min(constant or found)
        return Check.of(f, min(1.0, p * len(found)), -share, 0.02), i, min(1.0, float(robust) * len(found))


class Variance:
    """Koenker's form of the Breusch-Pagan test: do the terms, or each variable's distance from its mean, explain
    the squared studentized residuals?

    The size is the standard deviation of the variances so explained, over their mean.
    """

    def __init__(self, model: Fitted) -> None:
        self.model, summary = model, model.summary
        rows = summary.products.hi[0].diagonal() / summary.products.hi[0, 0, 0] * model.n
        # The residuals of a small level are tied to one another, which its term would take for a variance of its own.
        cells = [summary.layout.index[Feature((), cell)] for _, cell in model.solution.basis.features[:-1]]
        self.large = np.flatnonzero(rows[cells] >= min(_LARGE_LEVEL, model.n / 4))
        self.products = np.zeros((len(self.large) + len(model.design.variables) + 2,) * 2)

    def add(self, piece: Piece) -> None:
        terms = piece.features.dense(piece.q.shape[1])[self.large]
        columns = np.vstack([np.ones(len(piece.e)), terms, np.abs(piece.z), piece.e**2 / piece.room])
        columns *= np.isfinite(piece.room)
        self.products += columns @ columns.T

    def result(self) -> Check:
        from scipy import special

        n, totals = self.products[0, 0], self.products[0, 1:]
        centred = self.products[1:, 1:] - np.outer(totals, totals) / n
        gain, df = _explained(centred[:-1, :-1], centred[:-1, -1], self.products.diagonal()[1:-1])
        if not 0 < df < self.model.df_resid:
            return Check()
        # The residuals hold only df_resid independent numbers.
        statistic = self.model.df_resid * gain / centred[-1, -1]
        beyond_chance = max(gain - df * centred[-1, -1] / self.model.df_resid, 0)
        return Check.of(statistic, special.chdtrc(df, statistic), np.sqrt(beyond_chance * n) / totals[-1], 0.25)


class Autocorrelation:
    """The correlation of each residual with the one before, less what fitting alone causes. That is the size."""

    def __init__(self, model: Fitted) -> None:
        self.df, self.total, self.last = model.df_resid, 0.0, np.zeros(len(model.solution.coef) + 1)

    def add(self, piece: Piece) -> None:
        rows = np.column_stack([piece.q, piece.e])
        self.total += np.einsum("ij,ij->", rows[1:], rows[:-1]) + rows[0] @ self.last
        self.last = rows[-1]

    def result(self) -> Check:
        from scipy import special

        size = self.total / self.df
        return Check.of(z := size * np.sqrt(self.df + 1), 2 * special.ndtr(-abs(z)), size, 0.2)


def _explained(products: Floats, with_target: Floats, sizes: Floats) -> tuple[float, int]:
    """The sum of squares that some columns explain, and how many count. What rounding leaves of `sizes` does not."""
    if not np.isfinite(products).all():
        return 0.0, 0
    scale = np.where(sizes > 0, sizes, 1) ** -0.5
    values, vectors = np.linalg.eigh(products * scale * scale[:, None])
    real = values > 1e-9
    return float((((with_target * scale) @ vectors)[real] ** 2 / values[real]).sum()), int(real.sum())
