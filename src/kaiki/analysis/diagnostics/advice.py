"""Each fault of a fit in plain words, with what to try next."""

from kaiki.analysis.diagnostics.checks import Check
from kaiki.analysis.diagnostics.curvature import Curvature
from kaiki.analysis.diagnostics.curve_sums import highest_powers
from kaiki.analysis.diagnostics.findings import Fault, Findings
from kaiki.analysis.diagnostics.influence import InfluentialRow, Outliers
from kaiki.errors import counted, listed, printable, quoted
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats

_CHECK_THE_CELL = "Check for a typing error, or a code that means missing."
_MAY_BE_DRIFT = "In a series over time, though, autocorrelation alone can make such a bend."
_LISTED_TERMS = 5
# A larger studentized residual has few correct digits, and may be infinite.
_MOST_SIGMAS = 10_000


def advise(fit: Fit, found: Findings, faults: list[Fault], vif: Floats) -> list[str]:
    """Return a paragraph for each fault, or say that there is no warning."""
    if not faults:
        return _describe_no_fault(found)

    def describe(fault: Fault) -> str:
        match fault:
            case Fault.CURVATURE if Fault.AUTOCORRELATION in faults:
                return f"{_describe_curvature(fit, found.curvature)} {_MAY_BE_DRIFT}"
            case Fault.CURVATURE:
                return _describe_curvature(fit, found.curvature)
            case Fault.AUTOCORRELATION:
                return _describe_autocorrelation(fit, found.autocorrelation)
            case Fault.UNEQUAL_VARIANCE:
                return _describe_unequal_variance(fit)
            case Fault.INFLUENTIAL_ROWS if found.outliers.lone_values:
                return _describe_lone_values(fit, found.outliers)
            case Fault.INFLUENTIAL_ROWS:
                is_explained = Fault.CURVATURE in faults or Fault.UNEQUAL_VARIANCE in faults
                return _describe_outliers(found.outliers, is_explained=is_explained)
            case Fault.COLLINEARITY:
                return _describe_collinearity(fit, list(found.hidden_terms), vif)

    return [describe(fault) for fault in faults]


def _describe_no_fault(found: Findings) -> list[str]:
    if not found.has_residuals:
        return ["There are no residuals to check: the fit is perfect, or has no rows to spare."]
    sentences = ["The checks give no warning. They can miss a problem, mainly in a small table."]
    if found.outliers.rows:
        row = found.outliers.rows[0]
        distance = f"Cook's distance {row.cooks_distance:.2g}"
        sentences.append(f"The most influential row is {row.place}, with {distance}.")
    return sentences


def _describe_curvature(fit: Fit, curvature: Curvature) -> str:
    gain = f"would explain {curvature.check.size:.0%} of the residual sum of squares"
    if curvature.is_constant:
        return f"The fit is forced through zero, and an intercept {gain}. Try it with one."
    if curvature.variable is None:
        return (
            f"The residuals bend with the prediction, and a curve in it {gain}. "
            "Try a product of columns, such as a*b, or a transform of the target such as its log."
        )
    if spline := fit.design.spline_of(curvature.variable):
        return (
            f"The residuals bend with {quoted(spline)}, and a freer curve {gain}. Try more knots."
        )
    name = quoted(fit.design.variable_name(curvature.variable))
    degree = highest_powers(fit)[curvature.variable] + 1
    return (
        f"The residuals bend with {name}, and higher powers of it {gain}. "
        f"Try --degree {degree} or --degree auto, a spline, or a transform such as its log."
    )


def _describe_autocorrelation(fit: Fit, check: Check) -> str:
    direction = "small" if check.size > 0 else "large"
    harm = f", so the standard errors are too {direction}. Use --errors hac or --cluster"
    if fit.results.errors in ("hac", "cluster"):
        harm = f". The standard errors are {fit.covariance.description}, which may allow for that"
    return (
        f"Each residual is correlated with the one before it ({check.size:.2f}){harm}. "
        "If the rows are in order of time, add a trend, a season such as month(date), "
        f"or an earlier value such as lag({printable(fit.design.variables[-1].text)}). "
        "If they are sorted by a column, a curve in it may be missing. "
        "If they are sorted by the target, this means nothing."
    )


def _describe_unequal_variance(fit: Fit) -> str:
    if fit.results.robust:
        return (
            "The residuals' spread changes with the terms. "
            "The standard errors allow for that; prediction intervals do not."
        )
    return (
        "The residuals' spread changes with the terms, so the standard errors are off. "
        "Use --robust, or try weights or the log of the target."
    )


def _describe_lone_values(fit: Fit, outliers: Outliers) -> str:
    sentences = []
    for variable, places in outliers.lone_values.items():
        name = quoted(fit.design.variable_name(variable))
        rows = counted(len(places), "row")
        where = "; ".join(places)
        sentences.append(f"The effect of {name} rests on {rows} far from all others: {where}.")
        sentences.append(_CHECK_THE_CELL)
    return " ".join(sentences)


def _describe_outliers(outliers: Outliers, *, is_explained: bool) -> str:
    named = "; ".join(_describe_row(row) for row in outliers.swaying)
    remedy = "That may follow from the above." if is_explained else _CHECK_THE_CELL
    if outliers.is_crowd and outliers.far_rows > len(outliers.swaying):
        return (
            f"{outliers.far_rows:,} rows hold {outliers.far_share:.0%} "
            f"of the residual sum of squares, above all {named}. {remedy}"
        )
    rows = counted(len(outliers.swaying), "row")
    return f"The fit is swayed by {rows} far from the rest: {named}. {remedy}"


def _describe_row(row: InfluentialRow) -> str:
    sigmas = f"beyond {_MOST_SIGMAS:,}"
    if abs(row.studentized) < _MOST_SIGMAS:
        sigmas = f"{row.studentized:.1f}"
    return f"{row.place} (residual {sigmas} sigma, Cook's distance {row.cooks_distance:.2g})"


def _describe_collinearity(fit: Fit, terms: list[int], vif: Floats) -> str:
    names = listed([fit.results.terms[term] for term in terms], _LISTED_TERMS)
    return (
        f"Other terms nearly determine {names} (VIF up to {vif[terms].max():,.0f}), "
        "so their separate effects are hidden. "
        "Predictions are not harmed. Drop one, or try --ridge auto."
    )
