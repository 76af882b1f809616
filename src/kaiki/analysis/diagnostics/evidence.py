"""One line for each check: its statistic, and why it gives no warning if it seems to merit one."""

import math

from kaiki.analysis.diagnostics.checks import USUAL_LEVEL, WARNING_LEVEL, Check
from kaiki.analysis.diagnostics.findings import Fault, Findings
from kaiki.model.fit import Fit

# The tests' distributions are approximate, so the digits of a smaller p mean nothing.
_LEAST_SHOWN_P = 0.0001
# F is infinite, or rounding error, where a curve would fit every row.
_LARGEST_SHOWN_STATISTIC = 1_000_000_000


def list_evidence(fit: Fit, found: Findings, faults: list[Fault]) -> list[str]:
    if not found.has_residuals:
        return []
    curvature = found.curvature.check
    usual = found.breusch_pagan

    curvature_tests = _show("F", curvature.statistic, curvature.p)
    serial_tests = _show("Durbin-Watson", found.durbin_watson, found.autocorrelation.p)
    variance_tests = [
        *_show(f"Breusch-Pagan ({usual.df} df)", usual.statistic, usual.p),
        *_show("extended test", found.variance.statistic, found.variance.p),
    ]

    def line(fault: Fault, tests: list[str], check: Check, *, other_p: float = math.nan) -> str:
        title = fault.capitalize()
        if not tests:
            return f"{title} cannot be tested with these terms and rows."
        remark = "" if fault in faults else _explain_no_warning(check, other_p)
        return f"{title}: {'; '.join(tests)}. {remark}".rstrip()

    serial_line = line(Fault.AUTOCORRELATION, serial_tests, found.autocorrelation)
    if fit.design.absorbed:
        serial_line += " It has no test with absorbed effects."
        if not fit.covariance.clusters:
            serial_line += " If a level's rows may be correlated, use --cluster."
    # In rows that are not sorted along it, a missed curve adds noise that dilutes the statistic.
    is_diluted = found.curvature.autocorrelation_p_given_curve < WARNING_LEVEL
    if Fault.CURVATURE in faults and is_diluted and found.autocorrelation.p >= USUAL_LEVEL:
        serial_line += " It shows once the curve is fitted."
    return [
        line(Fault.CURVATURE, curvature_tests, curvature),
        serial_line,
        line(Fault.UNEQUAL_VARIANCE, variance_tests, found.variance, other_p=usual.p),
    ]


def _show(name: str, statistic: float, p: float) -> list[str]:
    """Return the test as text, or nothing if it could not be made."""
    if math.isnan(statistic):
        return []
    text = f"{name} = {statistic:,.2f}"
    if statistic > _LARGEST_SHOWN_STATISTIC:
        text = f"{name} > {_LARGEST_SHOWN_STATISTIC:,}"
    if math.isnan(p):
        return [text]
    if p < _LEAST_SHOWN_P:
        return [f"{text}, p < {_LEAST_SHOWN_P}"]
    return [f"{text}, p = {p:.2g}"]


def _explain_no_warning(check: Check, other_p: float) -> str:
    if check.warns:
        return "This may follow from another fault."
    if check.p < WARNING_LEVEL:
        return "It is present, but too small for a warning."
    if check.p < USUAL_LEVEL or other_p < USUAL_LEVEL:
        return "It may be present, but the evidence is too weak for a warning."
    return ""
