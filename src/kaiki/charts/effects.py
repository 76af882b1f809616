"""Charts of estimates with their intervals: one row for each term, or for each level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from kaiki.charts.axis import Axis
from kaiki.charts.chart import BLUE, GREY, HEIGHT, Chart, Layer, dots
from kaiki.charts.contrasts import (
    Estimate,
    estimate_contrasts,
    find_half_widths,
    make_rows,
    predict_rows,
)
from kaiki.charts.drivers import (
    Driver,
    baseline_of,
    feature_deviations,
    levels_of,
)
from kaiki.charts.profile import format_cell
from kaiki.charts.sample import Sample
from kaiki.charts.target import Target
from kaiki.errors import series
from kaiki.formula.design import Feature
from kaiki.model.fit import Fit
from kaiki.summary.monomials import degree

_MOST_TERMS = 20
_MOST_LEVELS = 16
_MOST_NAMED_BASELINES = 4


def effect_chart(model: Fit) -> Chart | None:
    """Draw the strongest terms' effects, or nothing if there is only an intercept.

    The terms are the working ones, with centred columns. Raw powers of a column far from 0 have
    huge effects, which cancel.
    """
    solution = model.solution
    basis = solution.basis
    deviations = feature_deviations(model)
    first_slope = int(model.design.intercept)
    strengths = np.abs(solution.working[0] * deviations)[first_slope:]
    if not len(strengths):
        return None
    shown = first_slope + np.sort(np.argsort(-strengths, kind="stable")[:_MOST_TERMS])
    features = [basis.features[i] for i in shown]

    # A number rises by one standard deviation, and a level's indicator by 1.
    rises = np.zeros((len(shown), len(deviations)))
    for row, (term, feature) in enumerate(zip(shown, features, strict=True)):
        rises[row, term] = deviations[term] if feature.powers else 1.0
    effects = rises @ basis.restore_target_centre(solution.working[0]) / basis.scaling.scale[-1]
    half_widths = find_half_widths(model, rises)
    estimates = np.c_[effects, effects - half_widths, effects + half_widths]

    caption = f"For {_describe_rises(model, features)}"
    caption += ", with 95% intervals." if np.isfinite(half_widths).any() else "."
    if _is_changed_by_centring(model):
        caption += " Columns are centred first."
    if len(shown) < len(strengths):
        caption += f" Shows the strongest {len(shown)} of {len(strengths):,} terms."
    names = [model.results.terms[i] for i in np.flatnonzero(basis.kept)[shown]]
    return _interval_chart(model, "The effect of each term", caption, names, estimates.tolist())


def compare_levels(
    sample: Sample, column: str, held: Mapping[str, float | str]
) -> dict[str, Estimate]:
    """Return each level's difference from the first, in the model's order.

    Other columns are `held` or typical. Levels that the model cannot predict there are left out.
    Of many levels, only the first, the highest and the lowest are returned.
    """
    levels = np.array(levels_of(sample.model, column), object)
    means = predict_rows(sample.model, make_rows(sample, {**held, column: levels})).mean
    known = np.flatnonzero(np.isfinite(means))
    if len(known) < 2:
        return {}
    if len(known) > _MOST_LEVELS:
        ranked = known[np.argsort(means[known])]
        half = _MOST_LEVELS // 2
        known = np.unique([known[0], *ranked[:half], *ranked[-half:]])
    weights = np.eye(len(known))
    weights[:, 0] -= 1
    rows = make_rows(sample, {**held, column: levels[known]})
    return dict(zip(levels[known], estimate_contrasts(sample.model, rows, weights), strict=True))


def level_chart(sample: Sample, driver: Driver) -> Chart | None:
    """Draw a category's levels against its first, or nothing if they cannot be compared."""
    model = sample.model
    column = driver.column
    differences = compare_levels(sample, column, held={})
    if not differences:
        return None
    first = next(iter(differences))
    caption = f"Each level against {first}"
    has_intervals = any(estimate.low < estimate.high for estimate in differences.values())
    if driver.partners:
        caption += f", where {describe_typical(sample, driver.partners)}"
    caption += ", with 95% intervals." if has_intervals else "."

    levels = list(differences)
    level_count = len(levels_of(model, column))
    if level_count > _MOST_LEVELS:
        levels.sort(key=lambda level: -differences[level].value)
        caption += f" Shows the highest and the lowest of {level_count:,} levels."
    baseline = baseline_of(model, column)
    names = [f"{level} (baseline)" if level == baseline else level for level in levels]
    title = f"{Target.of(model).name} by {column}"
    return _interval_chart(model, title, caption, names, [differences[level] for level in levels])


def describe_typical(sample: Sample, columns: Sequence[str]) -> str:
    """Such as "size is 95 and district is Centre"."""
    if len(columns) > 3:
        return "the other columns are typical"
    return series(
        [f"{name} is {format_cell(sample, name, sample.typical[name])}" for name in columns]
    )


def _interval_chart(
    model: Fit,
    title: str,
    caption: str,
    names: Sequence[str],
    estimates: Sequence[Sequence[float]],
) -> Chart:
    """Each estimate is a change in the target, with the low and high ends of its interval."""
    target = Target.of(model)
    values, low, high = target.changes(estimates).T
    rows = tuple(names)
    layers = [Layer({"type": "rule", "color": GREY, "opacity": 0.6}, {"x": [0.0]})]
    if np.isfinite(low).any():
        bar = {"type": "rule", "color": BLUE, "strokeWidth": 2}
        layers.append(Layer(bar, {"x": low, "x2": high, "y": rows}))
    layers.append(dots(values, rows, size=70, opacity=1))
    x = target.change_axis(estimates)
    y = Axis("", scale="rows", rows=rows)
    return Chart(title, caption, x, y, layers, height=max(HEIGHT, y.least_height))


def _describe_rises(model: Fit, features: Sequence[Feature]) -> str:
    rises = []
    if any(feature.powers for feature in features):
        absorbed = series([column.name for column in model.design.absorbed])
        within = f" within {absorbed}" if absorbed else ""
        rises.append(f"a rise of one standard deviation{within}")
    categories = [category for _, cell in features for category, _ in cell]
    columns = dict.fromkeys(model.design.categories[category].name for category in categories)
    baselines = [f"{name}: {level}" for name in columns if (level := baseline_of(model, name))]
    if len(baselines) > _MOST_NAMED_BASELINES:
        rises.append("a level against its baseline")
    elif baselines:
        rises.append(f"a level against its baseline ({'; '.join(baselines)})")
    elif not all(feature.powers for feature in features):
        rises.append("a level")
    return ", or ".join(rises)


def _is_changed_by_centring(model: Fit) -> bool:
    """With an intercept, centring changes only the coefficients beneath a power or a product."""
    basis = model.solution.basis
    for (powers, cell), is_centred in zip(basis.features[:-1], basis.centred[:-1], strict=True):
        if is_centred and (degree(powers) + len(cell) > 1 or not model.design.intercept):
            return True
    return False
