"""The Durbin-Watson test: is each residual correlated with the one before it?

Here e is the weighted residuals in units of sigma, so that Σe² is the residual degrees of freedom.
Q is the weighted terms on orthonormal axes, and Δ takes each row less the one before it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaiki.analysis.diagnostics.checks import Check
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

# Looser than the other checks' level: series are often short, and this fault harms them most.
_LEVEL = 0.01
# At this correlation, the standard error of a trend is a fifth larger than it seems.
_LEAST_CORRELATION = 0.2


@dataclass(frozen=True, kw_only=True)
class DifferenceSums:
    """Sums over consecutive rows of the columns [Q, e]."""

    gram: Floats  # (terms + 1, terms + 1), of Δ[Q, e]
    lagged: float  # Σ Δq[i]·Δq[i + 1]
    head: Floats  # (terms + 1, at most 2), the first rows
    tail: Floats  # likewise the last rows

    @staticmethod
    def measure(columns: Floats, steps: Floats) -> DifferenceSums:
        """`columns` is [Q, e] with the shape (terms + 1, rows), and `steps` is Δ[Q, e]."""
        return DifferenceSums(
            gram=steps.dot(steps.T),
            lagged=float(np.vecdot(steps[:-1, 1:], steps[:-1, :-1]).sum()),
            head=columns[:, :2].copy(),
            tail=columns[:, -2:].copy(),
        )

    def __add__(self, later: DifferenceSums) -> DifferenceSums:
        # Of the sums over the rows around the seam, those on either side are counted already.
        seam = np.hstack([self.tail, later.head])
        around = self.measure(seam, np.diff(seam))
        before = self.measure(self.tail, np.diff(self.tail))
        after = self.measure(later.head, np.diff(later.head))
        return DifferenceSums(
            gram=self.gram + later.gram + (around.gram - before.gram - after.gram),
            lagged=self.lagged + later.lagged + (around.lagged - before.lagged - after.lagged),
            head=np.hstack([self.head, later.head])[:, :2],
            tail=np.hstack([self.tail, later.tail])[:, -2:],
        )


@dataclass(frozen=True, kw_only=True)
class DurbinWatson:
    """The statistic d = Σ(Δe)²/Σe², with its mean and variance if the errors are independent."""

    statistic: float
    mean: float
    variance: float

    @staticmethod
    def of(fit: Fit, sums: DifferenceSums) -> DurbinWatson:
        """The moments are exact (Durbin and Watson, 1950). With A = Δ'Δ and M = I - QQ',

        mean = tr(MA)/df,  variance = 2·(tr((MA)²) - tr(MA)·mean)/(df·(df + 2)).

        Q does not span any absorbed levels, so with those the moments are unknown.
        """
        df = fit.results.df_resid
        if fit.design.absorbed:
            return DurbinWatson(statistic=sums.gram[-1, -1] / df, mean=np.nan, variance=np.nan)
        qaq = sums.gram[:-1, :-1]
        trace_qaaq = 2 * (qaq.trace() - sums.lagged)
        trace = 2 * (fit.results.n - 1) - qaq.trace()
        trace_of_square = 2 * (3 * fit.results.n - 4) - 2 * trace_qaaq + np.sum(qaq**2)
        mean = trace / df
        variance = 2 * (trace_of_square - trace * mean) / (df * (df + 2))
        return DurbinWatson(statistic=sums.gram[-1, -1] / df, mean=mean, variance=variance)

    @property
    def p(self) -> float:
        """Two-sided, taking d/4 as a beta variable with these moments (Durbin and Watson, 1971)."""
        from scipy import special

        both = self.mean * (4 - self.mean) / self.variance - 1
        a = both * self.mean / 4
        b = both - a
        x = np.clip(self.statistic / 4, 0, 1)
        return float(2 * np.minimum(special.betainc(a, b, x), special.betainc(b, a, 1 - x)))


def check_autocorrelation(fit: Fit, sums: DifferenceSums) -> Check:
    """The statistic is how many standard deviations d is below its mean.

    The size is the lag-1 correlation less what fitting alone causes:
    (Σ e[i]·e[i - 1] + Σ q[i]·q[i - 1])/df.
    """
    if fit.design.absorbed:
        return Check()
    test = DurbinWatson.of(fit, sums)
    # For any column, Σ x[i]·x[i - 1] = Σx² - (Σ(Δx)² + first² + last²)/2.
    squares = fit.results.df_resid + len(sums.gram) - 1
    ends = np.sum(sums.head[:, 0] ** 2) + np.sum(sums.tail[:, -1] ** 2)
    lagged_products = squares - (sums.gram.trace() + ends) / 2
    return Check.judge(
        statistic=(test.mean - test.statistic) / np.sqrt(test.variance),
        p=test.p,
        size=lagged_products / fit.results.df_resid,
        least_size=_LEAST_CORRELATION,
        level=_LEVEL,
    )
