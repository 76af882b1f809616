"""The report of a fit: the answer, the charts, the coefficients, the rows, and the diagnostics."""

from __future__ import annotations

import os

import numpy as np

from kaiki.charts.fit import fit_charts
from kaiki.charts.plot import failure
from kaiki.charts.residuals import residual_charts
from kaiki.charts.sample import Sample
from kaiki.charts.selection import selection_charts
from kaiki.descent.record import Descent
from kaiki.descent.surface import NEAR
from kaiki.errors import counted, listed, printable, series
from kaiki.model.fit import Fit
from kaiki.report import answer
from kaiki.report.explorer import table_explorer
from kaiki.report.page import Page, section
from kaiki.view.html import bullets, coefficients, escaped, table, tag
from kaiki.view.layout import number
from kaiki.view.validation import validation_sections

_MOST_FILES = 3


@np.errstate(all="ignore")
def write_report(sample: Sample, path: str | os.PathLike[str]) -> None:
    model, page, failed = sample.model, Page(), bool(failure(sample.model))
    # The first section is prose. Any table after it is one that the charts show.
    choosing = next(validation_sections(model, 2**31), "").replace("\n", " ")
    fit = section("The fit" + " that it was heading for" * failed, page.grid(fit_charts(sample)))
    descent = (
        section("The descent", table_explorer(page, sample, model.descent)) if model.descent else ""
    )
    body = [
        _answer(sample),
        *([descent, fit] if failed else [fit, descent]),
        section(
            _choice_title(model),
            choosing and tag("p", choosing),
            page.grid(selection_charts(sample)),
        ),
        section("Coefficients", coefficients(model)),
        section("The rows", _rows(sample)),
        section(
            "Diagnostics", _advice(sample), page.grid(residual_charts(sample)), _influential(sample)
        ),
    ]
    files = [os.path.basename(name) for name in sample.source.files if name != "-"]
    origin = ", ".join(files) if len(files) <= _MOST_FILES else counted(len(files), "file")
    formula = (
        "" if "." in model.formula.split() else f" of {model.formula}"
    )  # a dot tells the reader nothing
    page.write(
        path,
        answer.headline(model),
        f"A least-squares fit{formula}{origin and f' to {origin}'}",
        body,
    )


_PERFECT = 1e-20  # of a descent's first cost: a smaller one is mere rounding


def _arrived(run: Descent) -> bool:
    least = run.optimal_cost or 0.0
    return bool(run.cost[-1] <= (1 + NEAR) * least or run.cost[-1] <= _PERFECT * run.cost[0])


def _answer(sample: Sample) -> str:
    model, run, parts = sample.model, sample.model.descent, []
    if failure(model):
        parts.append(tag("p", failure(model), "lead warning"))
        parts.append(
            tag("p", "The numbers on this page are those of the exact fit that it was heading for.")
        )
    elif run is not None and not model.solution.is_optimum and not _arrived(run):
        parts.append(
            tag(
                "p",
                f"These coefficients are not yet the best. {' '.join(run.diagnosis[:2])}",
                "warning",
            )
        )
    parts.append(tag("p", answer.verdict(model), "lead"))
    if model.results.aliased:
        aliased = listed(model.results.aliased, 5)
        repeats = f"Other terms determine {aliased}, so they carry that effect too."
        parts.append(tag("p", repeats, "warning"))
    if model.solution.keeps_aliased_terms:
        undetermined = (
            "Some terms repeat others, so the rows do not determine their separate effects. The "
            "coefficients and curves on this page are only those at which the descent ended."
        )
        parts.append(tag("p", undetermined, "warning"))
    elif findings := list(answer.findings(sample)):
        held = "Each holds the other columns fixed. " * (
            len(model.design.input_order) > 1 and not model.results.aliased
        )
        parts += [
            bullets(findings),
            tag("p", f"{held}A pattern in these rows need not be a cause.", "aside"),
        ]
    if sample.diagnostics and sample.diagnostics.warnings:
        found = series(sample.diagnostics.warnings)
        parts.append(
            tag("p", f"Take care: the checks found {found}. See the diagnostics below.", "warning")
        )
    tiles = "".join(
        f"<li>{tag('b', value)} {escaped(meaning)}</li>" for value, meaning in answer.figures(model)
    )
    return f'{"".join(parts)}<ul class="figures">{tiles}</ul>'


def _choice_title(model: Fit) -> str:
    has = {
        "degree": model.validation and model.validation.by_degree,
        "penalty": model.penalty.ridge or model.penalty.lasso,
    }
    return f"The {' and the '.join(name for name in has if has[name]) or 'held-out error'}"


def _rows(sample: Sample) -> str:
    model = sample.model
    dropped = model.summary.stats.dropped.total()
    share = f"{model.results.n:,} of the" if dropped else "all"
    said = f"The fit uses {share} {counted(model.results.n + dropped, 'row')}."
    if model.design.weights is not None:
        said += f" They are weighted by {model.design.weights}."
    if sample.note():
        said += (
            f" Charts draw a random sample of {sample.rows.size:,}; "
            "the coefficients and checks come from them all."
        )
    return tag("p", said) + bullets(
        [_without_folders(sample, note) for note in model.results.notes]
    )


def _advice(sample: Sample) -> str:
    if sample.diagnostics is None and sample.model.solution.is_optimum:
        return tag("p", "The fit has no rows to spare, so there is nothing to check.")
    if sample.model.solution.keeps_aliased_terms:
        return tag("p", "This descent keeps terms that repeat others, so the checks do not apply.")
    if sample.diagnostics is None:
        kind = (
            "A penalised fit"
            if sample.model.penalty.ridge or sample.model.penalty.lasso
            else "This descent"
        )
        return tag(
            "p", f"{kind} is not at the least-squares optimum, so the formal checks do not apply."
        )
    warnings = len(sample.diagnostics.warnings)  # the checks' statistics follow them
    advice = [_without_folders(sample, text) for text in sample.diagnostics.advice]
    return "".join(
        tag("p", text, "warning" if i < warnings else "") for i, text in enumerate(advice)
    )


def _influential(sample: Sample) -> str:
    if not (sample.diagnostics and sample.diagnostics.influential):
        return ""
    rows = []
    for row in sample.diagnostics.influential:
        measures = [number(x, 3) for x in (row.cooks_distance, row.studentized, row.leverage)]
        rows.append([_without_folders(sample, row.place), *measures])
    heads = ["Most influential rows", "Cook's distance", "Studentized residual", "Leverage"]
    return table(list(zip(heads, *rows, strict=True)))


def _without_folders(sample: Sample, text: str) -> str:
    """A page that is sent on should not carry the sender's folders."""
    # The longest goes first, because one path may end with another.
    for path in sorted(map(printable, sample.files), key=len, reverse=True):
        text = text.replace(path, os.path.basename(path))
    return text
