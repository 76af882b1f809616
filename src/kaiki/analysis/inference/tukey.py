"""Tukey's p-values: the upper tail of the studentized range.

Q = W/S, where W is the range of k standard normal values and S² is an independent χ²/df. So

    P(W > w) = k ∫ φ(z)·(Φ(z)^(k−1) − (Φ(z) − Φ(z − w))^(k−1)) dz
    P(Q > q) = ∫ P(W > q·s)·density(s) ds

(Hochberg and Tamhane, Multiple Comparison Procedures, 1987, appendix 3). Both integrands are smooth
and die away fast, so the trapezoid rule suits them. The tail is integrated itself, and is never
found as 1 less the rest, so a tiny p keeps its digits. SciPy's `studentized_range` does neither,
and takes milliseconds for each value. Here p has about seven correct digits.
"""

import math
from collections.abc import Callable

import numpy as np

from kaiki.numerics.arrays import Floats

_WIDEST_RANGE = 52.0  # P(W > 52) is near the least float
_SMALLEST_P = 1e-280  # below this, the cut at `_WIDEST_RANGE` shows, and p is given as 0
_RANGE_POINTS = 1500
_REACH = 9.0  # in standard deviations, beyond which an integrand is below 1e-17 of its peak
_Z_STEP = 0.1
_LONGEST_LOG_STEP = 0.02  # which still follows the steep fall of P(W > w) for a thousand means
_MOST_INTEGRALS = 1500  # for more values of q than this, a spline runs through so many


@np.errstate(all="ignore")
def tukey_p(t: Floats, mean_count: int, df: float) -> Floats:
    """Return the chance that any pair among so many equal means has a |t| this large."""
    from scipy.interpolate import CubicSpline

    p = np.where(np.isinf(t), 0.0, np.nan)
    is_finite = np.isfinite(t)
    if not is_finite.any():
        return p
    q = math.sqrt(2) * np.abs(t[is_finite])
    widths = np.linspace(0, _WIDEST_RANGE, _RANGE_POINTS)
    log_range_tail = CubicSpline(widths, np.log(_range_tail(widths, mean_count)))

    if len(q) <= _MOST_INTEGRALS:
        log_p = _log_tail(q, df, log_range_tail)
    else:
        knots = np.linspace(0, np.log1p(q.max() + 1), _MOST_INTEGRALS)
        log_p = CubicSpline(knots, _log_tail(np.expm1(knots), df, log_range_tail))(np.log1p(q))
    p[is_finite] = np.where(log_p < math.log(_SMALLEST_P), 0.0, np.exp(np.minimum(log_p, 0)))
    return p


def _range_tail(widths: Floats, mean_count: int) -> Floats:
    """Return P(W > w) for each width. The largest value, z, then lies near w/2."""
    from scipy import special

    z = widths[:, None] / 2 + np.arange(-_REACH, _REACH, _Z_STEP)
    below = special.ndtr(z)
    share_far_below = np.minimum(special.ndtr(z - widths[:, None]) / below, 1)
    any_far_below = -np.expm1((mean_count - 1) * np.log1p(-share_far_below))
    density = mean_count * np.exp(-z * z / 2) / math.sqrt(2 * math.pi) * below ** (mean_count - 1)
    tail: Floats = np.vecdot(density, any_far_below) * _Z_STEP
    return tail


def _log_tail(q: Floats, df: float, log_range_tail: Callable[[Floats], Floats]) -> Floats:
    """Return log P(Q > q), by integrating over u = log s around the integrand's peak."""
    from scipy import special

    def log_density(u: Floats) -> Floats:
        """That of log S, up to a constant."""
        return df * (u - np.expm1(2 * u) / 2)

    spread = 1 / math.sqrt(2 * df)
    slow_tail = _REACH**2 / 2 / df  # to the left, the density falls only as exp(df·u)
    step = min(spread / 2, _LONGEST_LOG_STEP)
    offsets = np.arange(-_REACH * spread - slow_tail, 2 * _REACH * spread, step)
    peaks = -np.log(np.hypot(1, q * spread))
    u = peaks[:, None] + offsets
    widths = np.minimum(q[:, None] * np.exp(u), _WIDEST_RANGE)
    log_integral = special.logsumexp(log_density(u) + log_range_tail(widths), axis=1)
    log_tail: Floats = log_integral - special.logsumexp(log_density(offsets))
    return log_tail
