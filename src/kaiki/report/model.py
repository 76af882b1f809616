"""The report of a fit: the answer, the charts, the coefficients, the rows, and the diagnostics."""

from __future__ import annotations

import os
import sys

import numpy as np

from kaiki.charts.drivers import Driver, find_drivers
from kaiki.charts.fit import driver_charts, overview_charts
from kaiki.charts.plot import failure
from kaiki.charts.profile import only_column
from kaiki.charts.residuals import residual_charts
from kaiki.charts.sample import Sample
from kaiki.charts.selection import selection_charts
from kaiki.errors import counted
from kaiki.report.answer import write_answer, write_headline
from kaiki.report.coefficients import write_coefficients
from kaiki.report.lesson import table_lesson
from kaiki.report.page import Page
from kaiki.report.rates import rate_section
from kaiki.report.rows import remove_folders, tabulate_tooltips, write_suspects
from kaiki.view.html import bullets, tag
from kaiki.view.validation import validation_sections

_MOST_NAMED_FILES = 3
_MOST_DRIVER_CHARTS = 6
_POINTER_HINT = '<p class="aside hint">Point at a dot, or tap it, to see its row.</p>'


@np.errstate(all="ignore")
def write_report(sample: Sample, path: str | os.PathLike[str]) -> None:
    model = sample.model
    drivers = find_drivers(model)
    page = Page(tooltips=tabulate_tooltips(sample, drivers))
    answer = page.add(write_answer(sample, drivers))
    fit = _fit_section(page, sample, drivers)
    descent = ""
    if model.descent:
        descent = rate_section(page, model.descent)
        descent += page.section("The descent", table_lesson(sample, model.descent))
    diagnostics = page.section(
        "Diagnostics",
        _write_advice(sample),
        write_suspects(sample, drivers),
        page.grid(residual_charts(sample)),
    )
    body = [
        answer,
        descent + fit if failure(model) else fit + descent,
        _selection_section(page, sample),
        page.section("Coefficients", write_coefficients(model)),
        _row_section(page, sample),
        diagnostics,
    ]
    page.write(path, write_headline(model), _describe_origin(sample), body)


def _describe_origin(sample: Sample) -> str:
    said = "A least-squares fit"
    formula = sample.model.formula
    if "." not in formula.split():  # a dot tells the reader nothing
        said += f" of {formula}"
    files = [os.path.basename(name) for name in sample.source.files if name != "-"]
    if len(files) > _MOST_NAMED_FILES:
        return f"{said} to {counted(len(files), 'file')}"
    return f"{said} to {', '.join(files)}" if files else said


def _fit_section(page: Page, sample: Sample, drivers: list[Driver]) -> str:
    title = "The fit that it was heading for" if failure(sample.model) else "The fit"
    by_driver = []
    if only_column(sample) is None:
        by_driver = driver_charts(sample, drivers[:_MOST_DRIVER_CHARTS])
    return page.section(
        title, _POINTER_HINT, page.grid(by_driver), page.grid(overview_charts(sample))
    )


def _selection_section(page: Page, sample: Sample) -> str:
    model = sample.model
    subjects = []
    if model.validation and model.validation.by_degree:
        subjects.append("degree")
    if model.penalty.applies:
        subjects.append("penalty")
    title = f"The {' and the '.join(subjects) or 'held-out error'}"
    # The first section is prose. Any table after it is one that the charts show.
    prose = next(validation_sections(model, sys.maxsize), "").replace("\n", " ")
    return page.section(title, prose and tag("p", prose), page.grid(selection_charts(sample)))


def _row_section(page: Page, sample: Sample) -> str:
    model = sample.model
    dropped = model.summary.stats.dropped.total()
    share = f"{model.results.n:,} of the" if dropped else "all"
    said = f"The fit uses {share} {counted(model.results.n + dropped, 'row')}."
    if model.design.weights is not None:
        said += f" They are weighted by {model.results.weights}."
    if sample.note():
        said += (
            f" Charts draw a random sample of {sample.rows.size:,}; "
            "the coefficients and checks come from them all."
        )
    notes = [remove_folders(sample, note) for note in model.results.notes]
    return page.section("The rows", tag("p", said), bullets(notes))


def _write_advice(sample: Sample) -> str:
    model = sample.model
    if sample.diagnostics:
        advice = [remove_folders(sample, text) for text in sample.diagnostics.advice]
        count = len(sample.diagnostics.warnings)  # the checks' statistics follow the warnings
        warnings = [tag("p", text, "warning") for text in advice[:count]]
        return "".join(warnings + [tag("p", text) for text in advice[count:]])
    if model.solution.is_optimum:
        return tag("p", "The fit has no rows to spare, so there is nothing to check.")

    reason = "This descent is not at the least-squares optimum"
    if model.solution.keeps_aliased_terms:
        reason = "This descent keeps terms that repeat others"
    elif model.penalty.applies:
        reason = "A penalised fit is not at the least-squares optimum"
    found = "Some are far from the rest." if sample.outliers else "None stands out."
    return tag("p", f"{reason}, so the only check is for rows with wild values. {found}")
