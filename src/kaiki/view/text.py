"""A model as plain text: the equation, the coefficients, the fit's quality, then the notes."""

import math
import sys
from collections.abc import Iterable, Iterator

from kaiki.errors import counted, printable, quoted, series
from kaiki.model.fit import Fit
from kaiki.view.descent import compare_rates
from kaiki.view.equation import equation
from kaiki.view.layout import aligned, folded, interval_end, number, p_value, paragraphs, t_value
from kaiki.view.validation import validation_sections

# A longer equation only repeats the table.
_LONGEST_EQUATION = 40
_FIRST_TERMS = 20  # that are shown of a model with no summary


def describe(fit: Fit, width: int = 100) -> str:
    """Prose is folded at `width`. The table never is."""
    is_brief = leads_with_descent(fit)
    sections = [
        folded(heading(fit), width, "    "),
        aligned(coefficient_columns(fit, brief=is_brief)),
        quality(fit, width, brief=is_brief),
        *validation_sections(fit, width),
    ]
    if fit.descent is not None:
        position = 0 if is_brief else len(sections)
        sections.insert(position, paragraphs(fit.descent.diagnosis, width))
        if fit.descent.by_rate:
            sections.insert(0, compare_rates(fit.descent))
    if fit.results.notes:
        sections.append(paragraphs([f"Note: {note}" for note in fit.results.notes], width))
    return "\n\n".join(sections)


def leads_with_descent(fit: Fit) -> bool:
    """Whoever gives a rate wants to see the run, and not the tests, unless they ask for them."""
    run = fit.descent
    return run is not None and run.rate is not None and not run.tuned and not fit.results.robust


def heading(fit: Fit) -> list[str]:
    """Return the equation, or the formula where the equation would be too long."""
    has_many_terms = len(fit.results.terms) > _LONGEST_EQUATION or fit.summary.is_wide
    if has_many_terms or fit.design.absorbed:
        return with_degree(fit.formula, fit.degree).split(" ")
    return equation(fit)


def with_degree(formula: str, degree: int) -> str:
    return f"{formula}, to degree {degree}" if degree > 1 else formula


def coefficient_columns(fit: Fit, *, brief: bool = False) -> list[list[str]]:
    """A `brief` table has no tests or intervals, and has a descent's scaled θ instead."""
    results = fit.shown
    if fit.summary.is_wide and len(results.terms) > _FIRST_TERMS:
        rest = f"and {len(results.terms) - _FIRST_TERMS:,} more (--format csv, or .table())"
        return [
            ["Term", *map(printable, results.terms[:_FIRST_TERMS]), rest],
            ["Coefficient", *_numbers(results.coef[:_FIRST_TERMS], 6), ""],
        ]

    aliased = set(results.aliased)
    coefficients = [
        "aliased" if term in aliased else number(value, 6)
        for term, value in zip(results.terms, results.coef, strict=True)
    ]
    columns = [["Term", *map(printable, results.terms)], ["Coefficient", *coefficients]]
    if brief:
        if fit.descent is not None and fit.descent.scaled_theta is not None:
            columns.append(["Scaled θ", *_numbers(fit.descent.scaled_theta[-1], 6)])
    elif (results.stderr > 0).any():
        kind = fit.covariance.kind.heading if results.robust else "Std."
        percent = f"{100 * fit.confidence:.10g}%"
        columns += [
            [f"{kind} error", *_numbers(results.stderr, 4)],
            ["t", *map(t_value, results.t)],
            ["p", *map(p_value, results.p)],
            [f"{percent} low", *map(interval_end, results.ci_low, results.stderr)],
            [f"{percent} high", *map(interval_end, results.ci_high, results.stderr)],
        ]
    return columns


def quality(fit: Fit, width: int, *, brief: bool = False) -> str:
    """What is undefined is left out. So are the F test, AIC and BIC, if it is `brief`."""
    results = fit.results
    parts = []
    if math.isfinite(results.r_squared):
        parts.append(f"R² {share_of_variance(results.r_squared)}")
    if math.isfinite(results.adj_r_squared):
        parts.append(f"adjusted {share_of_variance(results.adj_r_squared)}")
    if math.isfinite(results.within_r_squared):
        parts.append(f"within {share_of_variance(results.within_r_squared)}")
    if math.isfinite(results.sigma):
        parts.append(f"sigma {number(results.sigma, 4)}")
    rows = counted(results.n, "row")
    parts.append(f"{rows} weighted by {quoted(results.weights)}" if results.weights else rows)

    lines = [", ".join(parts)]
    if not brief and (tests := ", ".join(_describe_tests(fit))):
        lines.append(tests)
    if results.absorbed:
        sizes = zip(results.absorbed, results.n_levels, strict=True)
        names = [f"{quoted(name)} ({counted(count, 'level')})" for name, count in sizes]
        lines.append(f"Absorbed: {series(names)}")
    if results.cluster or results.lags is not None:  # which the table's heading cannot tell
        lines.append(f"Standard errors: {fit.covariance.description}")
    if baselines := fit.design.baselines(fit.summary.layout.levels):
        pairs = [f"{printable(name)} = {quoted(level)}" for name, level in baselines.items()]
        lines.append(f"{'Baselines' if len(pairs) > 1 else 'Baseline'}: {', '.join(pairs)}")
    return paragraphs(lines, width)


def _describe_tests(fit: Fit) -> Iterator[str]:
    results = fit.results
    if math.isfinite(results.f_statistic):
        df_model = fit.solution.parameters - int(fit.design.intercept)
        degrees = f"{df_model}, {round(results.df_t, 1)}"
        yield f"{_name_f_test(fit)}({degrees}) {number(results.f_statistic, 4)}"
        yield f"p {p_value(results.f_p).replace('<', '< ')}"
    if math.isfinite(results.aic):
        yield f"AIC {results.aic:.1f}"
        yield f"BIC {results.bic:.1f}"


def _name_f_test(fit: Fit) -> str:
    if not fit.results.robust:
        return "F"
    if fit.covariance.meat is None:  # the first versions of the saved format hold no covariance
        return "Classical F"
    return f"{fit.covariance.kind.heading} F"


def _numbers(values: Iterable[float], digits: int) -> list[str]:
    return [number(value, digits) for value in values]


def share_of_variance(value: float) -> str:
    """R², with the digits that show it is not quite 1."""
    if not -1 < value < 1:
        return number(value, 4)
    needed = 1 - math.floor(math.log10(1 - value))  # for two digits of the gap to 1
    decimals = min(max(needed, 4), sys.float_info.dig)
    return f"{value:z.{decimals}f}"
