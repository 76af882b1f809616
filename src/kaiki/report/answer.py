"""The top of a fit's report: how good the model is, what drives it, and what to beware of."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from kaiki.analysis.diagnostics.findings import Fault
from kaiki.charts.drivers import Driver
from kaiki.charts.plot import failure
from kaiki.charts.sample import Sample
from kaiki.charts.target import Target
from kaiki.descent.record import DescentRecord
from kaiki.descent.surface import NEAR
from kaiki.errors import counted, listed, series
from kaiki.model.fit import Fit
from kaiki.report.findings import describe_absorbed, describe_driver
from kaiki.report.rows import describe_outliers
from kaiki.report.wording import change_size, percent, readable
from kaiki.view.html import bullets, escaped, tag

_MOST_TITLE_COLUMNS = 4
_MOST_FINDINGS = 12
_MOST_NAMES = 5
_CHANCE_LEVEL = 0.05
_ROUNDING_SHARE = 1e-20  # of a descent's first cost: a smaller cost is only rounding error


def write_headline(model: Fit) -> str:
    target = Target.of(model).name
    columns = model.design.input_order
    if not columns:
        return f"The average of {model.results.target}"
    if len(columns) > _MOST_TITLE_COLUMNS:
        return f"How {target} varies with {len(columns):,} columns"
    return f"How {target} varies with {series(columns)}"


def write_answer(sample: Sample, drivers: Sequence[Driver]) -> str:
    """Return HTML. Warnings come before the findings that they put in doubt."""
    model = sample.model
    parts = [
        *_warn_of_descent(model),
        tag("p", _judge_fit(model), "lead"),
        _write_figures(model),
        *(tag("p", text, "warning") for text in _list_warnings(sample)),
    ]
    if not model.solution.keeps_aliased_terms:
        parts.append(_write_findings(sample, drivers))
    return "".join(parts)


def _warn_of_descent(model: Fit) -> Iterator[str]:
    run = model.descent
    if failure(model):
        yield tag("p", failure(model), "lead warning")
        yield tag(
            "p", "The numbers on this page are those of the exact fit that it was heading for."
        )
    elif run is not None and not model.solution.is_optimum and not _has_arrived(run):
        diagnosis = " ".join(run.diagnosis[:2])
        yield tag("p", f"These coefficients are not yet the best. {diagnosis}", "warning")


def _has_arrived(run: DescentRecord) -> bool:
    least = max((1 + NEAR) * (run.optimal_cost or 0.0), _ROUNDING_SHARE * run.cost[0])
    return bool(run.cost[-1] <= least)


def _judge_fit(model: Fit) -> str:
    results = model.results
    target = Target.of(model)
    rows = counted(results.n, "row")
    if model.solution.rss[0] == 0:
        through = f"all {rows}" if results.n > 1 else "the one row"
        return f"The model passes exactly through {through}."

    if not model.design.input_order:
        said = f"Over {rows}, {results.target} averages {readable(results.coef[0])}."
    elif not results.r_squared > 0:
        said = f"Over {rows}, the model predicts {target.name} no better than a constant does."
    else:
        variation = f"the variation in {target.name}"
        if not model.design.intercept:
            variation += " about zero"
        if target.is_log:
            variation += ", on a log scale"
        said = f"Over {rows}, the model explains {percent(results.r_squared)} of {variation}."

    if results.sigma > 0:
        error = change_size(target, results.sigma)
        if model.design.weights is not None:
            error += " for a row of weight 1"
        said += f" Its predictions are typically off by about {error}."
    if results.f_p > _CHANCE_LEVEL:
        said += " A fit this good could arise by chance."
    return said


def _write_figures(model: Fit) -> str:
    """Write the few numbers that sum the fit up, each with its meaning."""
    results = model.results
    target = Target.of(model)
    figures = {}
    if math.isfinite(results.r_squared):
        figures["of the variation explained (R²)"] = percent(results.r_squared)
    if model.absorbed and math.isfinite(results.within_r_squared):
        levels = series(model.absorbed.names)
        figures[f"of the variation within {levels}"] = percent(results.within_r_squared)
    if math.isfinite(results.sigma):
        meaning = "typical error" if target.is_log else "typical error (sigma)"
        figures[meaning] = change_size(target, results.sigma)
    if model.validation and math.isfinite(model.validation.held_out_mse):
        meaning = "error on held-out rows" if target.is_log else "error on held-out rows (RMSE)"
        figures[meaning] = change_size(target, math.sqrt(abs(model.validation.held_out_mse)))
    figures["rows fitted" if results.n > 1 else "row fitted"] = f"{results.n:,}"
    tiles = [f"<li>{tag('b', value)} {escaped(meaning)}</li>" for meaning, value in figures.items()]
    return f'<ul class="figures">{"".join(tiles)}</ul>'


def _list_warnings(sample: Sample) -> Iterator[str]:
    model = sample.model
    faults = list(sample.diagnostics.warnings) if sample.diagnostics else []
    opening = "Take care: the checks found"
    if sample.outliers:
        yield f"{opening} {describe_outliers(sample)}"
        faults = [fault for fault in faults if fault != Fault.INFLUENTIAL_ROWS]
        opening = "They also found"
    if faults:
        yield f"{opening} {series(faults)}. See the diagnostics below."
    if model.results.aliased:
        aliased = listed(model.results.aliased, _MOST_NAMES)
        yield f"Other terms determine {aliased}, so they carry that effect too."
    if model.solution.keeps_aliased_terms:
        yield (
            "Some terms repeat others, so the rows do not determine their separate effects. The "
            "coefficients and curves on this page are only those at which the descent ended."
        )


def _write_findings(sample: Sample, drivers: Sequence[Driver]) -> str:
    model = sample.model
    items = []
    for driver in drivers[:_MOST_FINDINGS]:
        sentence, details = describe_driver(sample, driver)
        items.append(f"<li>{escaped(sentence)}{bullets(details)}</li>")
    if weaker := [driver.column for driver in drivers[_MOST_FINDINGS:]]:
        names = listed(weaker, _MOST_NAMES)
        items.append(tag("li", f"The coefficients give the smaller effects of {names}."))
    items += [tag("li", sentence) for sentence in describe_absorbed(model)]
    if dropped := _describe_dropped_terms(model, drivers):
        items.append(tag("li", dropped))
    if not items:
        return ""

    cautions = []
    if len(drivers) > 1:
        cautions.append("Each holds the other columns fixed, at typical values.")
    if model.penalty.applies:
        cautions.append("The penalty shrinks each effect toward 0.")
    elif model.results.robust and model.covariance.saved_stderr is None:
        cautions.append(f"The standard errors are {model.covariance.description}.")
    cautions.append("A pattern in these rows need not be a cause.")
    return f'<ul class="findings">{"".join(items)}</ul>{tag("p", " ".join(cautions), "aside")}'


def _describe_dropped_terms(model: Fit, drivers: Sequence[Driver]) -> str:
    slopes = model.results.coef[int(model.design.intercept) :]
    dropped = int((slopes == 0).sum())
    if not (model.penalty.lasso and dropped):
        return ""
    said = f"The lasso dropped {dropped:,} of the {counted(len(slopes), 'term')}."
    used = {driver.column for driver in drivers} | {name for name, _ in model.design.absorbed}
    if unused := [name for name, _ in model.design.inputs if name not in used]:
        said += f" So the model makes no use of {listed(unused, _MOST_NAMES)}."
    return said
