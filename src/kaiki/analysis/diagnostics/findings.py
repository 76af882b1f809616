"""The results of all checks, and which faults to blame when one mimics another."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from kaiki.analysis.diagnostics.checks import USUAL_LEVEL, WARNING_LEVEL, Check
from kaiki.analysis.diagnostics.curvature import Curvature
from kaiki.analysis.diagnostics.influence import Outliers
from kaiki.analysis.diagnostics.variance import BreuschPagan

# Outliers that hold this share of the residual sum of squares distort every other check.
_WILD_SHARE = 0.9
# A missed curve that explains this share makes the residuals' spread look unequal too.
_DOMINANT_CURVE_SHARE = 0.5
# A curve that leaves this many times less than dropping an outlier would is not that row's doing.
_CLEARLY_BETTER = 3


class Fault(StrEnum):
    """In the order in which they are usually reported."""

    CURVATURE = "curvature"
    AUTOCORRELATION = "autocorrelation"
    UNEQUAL_VARIANCE = "unequal variance"
    INFLUENTIAL_ROWS = "influential rows"
    COLLINEARITY = "collinearity"


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The defaults stand for a fit that has no residuals to check."""

    hidden_terms: tuple[int, ...]  # whose effects collinearity hides
    has_residuals: bool = False
    curvature: Curvature = field(default_factory=Curvature)
    autocorrelation: Check = field(default_factory=Check)
    durbin_watson: float = np.nan
    variance: Check = field(default_factory=Check)
    breusch_pagan: BreuschPagan = field(default_factory=BreuschPagan)
    outliers: Outliers = field(default_factory=Outliers)


def blame(found: Findings) -> list[Fault]:
    """Return the faults found, the likeliest cause first, without those that another explains."""
    outliers = found.outliers
    if outliers.lone_values or (outliers.swaying and outliers.far_share >= _WILD_SHARE):
        return [Fault.INFLUENTIAL_ROWS]

    curvature = found.curvature
    curved = curvature.check.warns and not _is_curve_mimicked(found)
    curve_dominates = curved and curvature.check.size > _DOMINANT_CURVE_SHARE
    correlated = found.autocorrelation.warns
    if curved and correlated:
        correlated = curvature.autocorrelation_p_given_curve < USUAL_LEVEL

    is_blamed = {
        Fault.CURVATURE: curved,
        Fault.AUTOCORRELATION: correlated,
        Fault.UNEQUAL_VARIANCE: found.variance.warns and not curve_dominates,
        Fault.INFLUENTIAL_ROWS: bool(outliers.swaying),
        Fault.COLLINEARITY: bool(found.hidden_terms),
    }
    faults = [fault for fault in Fault if is_blamed[fault]]
    if curved and correlated and curvature.p_given_autocorrelation >= WARNING_LEVEL:
        faults[:2] = [Fault.AUTOCORRELATION, Fault.CURVATURE]
    return faults


def _is_curve_mimicked(found: Findings) -> bool:
    """Whether unequal variance or an outlier could have made the curve."""
    if found.curvature.p_given_unequal_variance < USUAL_LEVEL:
        return False
    if not found.outliers.swaying:
        return found.variance.warns
    share_without_curve = 1 - found.curvature.check.size
    return _CLEARLY_BETTER * share_without_curve >= found.outliers.share_without_worst
