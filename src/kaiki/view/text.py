"""A model as plain text: the equation, the coefficients, the fit's quality, then the notes."""

import math
from collections.abc import Iterable

from kaiki.descent.record import Descent
from kaiki.errors import counted, printable, quoted
from kaiki.model.fit import Fit
from kaiki.view.equation import equation
from kaiki.view.layout import aligned, blank, folded, number, paragraphs
from kaiki.view.validation import validation_sections

# A longer equation only repeats the table.
_LONGEST_EQUATION = 40
_FIRST_TERMS = 20  # that are shown of a model with no summary


def describe(model: Fit, width: int = 100) -> str:
    """Prose is folded at `width`. The table never is."""
    sections = [
        folded(heading(model), width, "    "),
        aligned(coefficient_columns(model)),
        quality(model, width),
    ]
    sections += validation_sections(model, width)
    if model.descent is not None:
        sections.append(paragraphs(model.descent.diagnosis, width))
    if model.results.notes:
        sections.append(paragraphs([f"Note: {note}" for note in model.results.notes], width))
    return "\n\n".join(sections)


def describe_path(run: Descent, width: int) -> str:
    """The diagnosis of a run of `minimize`, then its first and last steps."""
    rows = list(range(len(run.step)))
    shown = rows if len(rows) <= 15 else [*rows[:11], None, *rows[-3:]]
    series = [
        ("Step", run.step),
        *zip(map(printable, run.names), run.theta.T, strict=True),
        ("Value", run.cost),
    ]
    columns = [
        [name, *("..." if i is None else number(values[i], 8) for i in shown)]
        for name, values in series
    ]
    return "\n\n".join(
        [paragraphs(run.diagnosis, width), *([] if run.runs else [aligned(columns)])]
    )


def heading(model: Fit) -> list[str]:
    short = len(model.results.terms) <= _LONGEST_EQUATION and not model.summary.is_wide
    return equation(model) if short else with_degree(model.formula, model.degree).split(" ")


def with_degree(formula: str, degree: int) -> str:
    return f"{formula}, to degree {degree}" if degree > 1 else formula


def coefficient_columns(model: Fit) -> list[list[str]]:
    if model.summary.is_wide and len(model.results.terms) > _FIRST_TERMS:
        rest = f"and {len(model.results.terms) - _FIRST_TERMS:,} more (--format csv, or .table())"
        terms, coef = (
            map(printable, model.results.terms[:_FIRST_TERMS]),
            _numbers(model.results.coef[:_FIRST_TERMS], 6),
        )
        return [["Term", *terms, rest], ["Coefficient", *coef, ""]]
    columns = [
        ["Term", *map(printable, model.results.terms)],
        ["Coefficient", *_numbers(model.results.coef, 6)],
    ]
    if (model.results.stderr > 0).any():
        columns += [
            [
                "HC3 error" if model.results.robust else "Std. error",
                *_numbers(model.results.stderr, 4),
            ],
            [
                "t",
                *(
                    blank(t) or (f"{t:.2f}" if abs(t) < 1e6 else f"{t:.1e}")
                    for t in model.results.t
                ),
            ],
            ["p", *map(_p_value, model.results.p)],
            ["95% low", *_numbers(model.results.ci_low, 4, model.results.stderr)],
            ["95% high", *_numbers(model.results.ci_high, 4, model.results.stderr)],
        ]
    aliased = set(model.results.aliased)
    columns[1][1:] = [
        "aliased" if term in aliased else cell
        for term, cell in zip(model.results.terms, columns[1][1:], strict=True)
    ]
    return columns


def quality(model: Fit, width: int) -> str:
    fit = [
        (model.results.r_squared, f"R² {share_of_variance(model.results.r_squared)}"),
        (model.results.adj_r_squared, f"adjusted {share_of_variance(model.results.adj_r_squared)}"),
        (model.results.sigma, f"sigma {number(model.results.sigma, 4)}"),
        (
            0,
            counted(model.results.n, "row")
            + (f" weighted by {quoted(model.results.weights)}" if model.results.weights else ""),
        ),
    ]
    df_model = model.solution.parameters - model.design.intercept
    p = _p_value(model.results.f_p)
    kind = ""
    if model.results.robust:  # the first versions of the saved format hold no covariance
        kind = "Classical " if model.covariance.meat is None else "HC3 "
    tests = [
        (
            model.results.f_statistic,
            f"{kind}F({df_model}, {round(model.results.df_resid, 1)}) {number(model.results.f_statistic, 4)}",
        ),
        (model.results.f_statistic, f"p {p.replace('<', '< ') if '<' in p else p}"),
        (model.results.aic, f"AIC {model.results.aic:.1f}"),
        (model.results.bic, f"BIC {model.results.bic:.1f}"),
    ]
    lines = [
        ", ".join(text for value, text in line if math.isfinite(value)) for line in (fit, tests)
    ]
    return paragraphs(filter(None, lines), width)


def _numbers(
    values: Iterable[float], digits: int, errors: Iterable[float] | None = None
) -> list[str]:
    """With `errors`, add the digits that it takes to tell an interval's ends apart."""
    if errors is None:
        return [number(value, digits) for value in values]
    ratios = (
        (value, abs(value) / error if error > 0 else 0)
        for value, error in zip(map(float, values), map(float, errors), strict=True)
    )
    return [
        number(
            value, min(10, max(digits, 2 + int(math.log10(1 + ratio if ratio < 1e10 else 1e10))))
        )
        for value, ratio in ratios
    ]


def share_of_variance(value: float) -> str:
    """R², with the digits that show it is not quite 1."""
    if not -1 < value < 1:
        return number(value, 4)
    return f"{value:.{min(15, max(4, 1 - math.floor(math.log10(1 - value))))}f}"


def _p_value(p: float) -> str:
    return blank(p) or ("<0.0001" if p < 0.0001 else f"{p:.4f}")
