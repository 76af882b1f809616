"""A model's answer in plain words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kaiki.charts.effects import strongest_terms
from kaiki.charts.profile import Profile, is_linear_in, numeric_columns, predict_rows
from kaiki.charts.sample import Sample
from kaiki.data import Kind
from kaiki.data.grammar.dates import as_iso
from kaiki.errors import counted, series
from kaiki.formula.expression import Name, names
from kaiki.model.fit import Fit
from kaiki.view.layout import number

_MOST_FINDINGS = 5


def headline(model: Fit) -> str:
    columns = model.design.input_order
    if not columns:
        return f"The average of {model.results.target}"
    named = series(columns) if len(columns) <= 4 else f"{len(columns):,} columns"
    return f"How {model.results.target} varies with {named}"


def verdict(model: Fit) -> str:
    target, rows = model.results.target, counted(model.results.n, "row")
    if model.solution.rss[0] == 0:
        through = f"all {rows}" if model.results.n > 1 else "the one row"
        return f"The model passes exactly through {through}."
    explained = percent(model.results.r_squared)
    said = f"Over {rows}, the model explains {explained} of the variation in {target}"
    said += "." if model.design.intercept else " about zero."
    if not model.design.input_order:
        said = f"Over {rows}, {target} averages {readable(model.results.coef[0])}."
    elif not model.results.r_squared > 0:
        said = f"Over {rows}, the model predicts {target} no better than a constant does."
    weight = " for a row of weight 1" * (model.design.weights is not None)
    said += (
        f" Its predictions are typically off by about {readable(model.results.sigma)}{weight}."
        * (model.results.sigma > 0)
    )
    return said + " A fit this good could arise by chance." * bool(model.results.f_p > 0.05)


def figures(model: Fit) -> list[tuple[str, str]]:
    """The few numbers that sum the fit up, each with its meaning."""
    held_out = abs(model.validation.held_out_mse) ** 0.5 if model.validation else math.nan
    found = [
        (
            model.results.r_squared,
            percent(model.results.r_squared),
            "of the variation explained (R²)",
        ),
        (model.results.sigma, readable(model.results.sigma), "typical error (sigma)"),
        (held_out, readable(held_out), "error on held-out rows (RMSE)"),
        (
            model.results.n,
            f"{model.results.n:,}",
            "rows fitted" if model.results.n > 1 else "row fitted",
        ),
    ]
    return [(text, meaning) for value, text, meaning in found if math.isfinite(value)]


def findings(sample: Sample) -> Iterator[str]:
    """What the strongest columns do.

    A coefficient is quoted only where it is the column's whole effect.
    """
    model, design = sample.model, sample.model.design
    features = model.summary.layout.terms
    reads = [
        (
            *names(*(design.variables[v] for v, _ in powers)),
            *(design.categories[c].name for c, _ in cell),
        )
        for powers, cell in features
    ]
    shapes = Counter(column for columns in set(reads) for column in columns)
    groups = list(
        dict.fromkeys(
            reads[i] for i in strongest_terms(model) if reads[i] and model.results.coef[i]
        )
    )
    groups = [group for group in groups if len(group) > 1 or shapes[group[0]] == 1]
    for group in groups[:_MOST_FINDINGS]:
        terms, (column, *others) = [i for i, columns in enumerate(reads) if columns == group], group
        if others:
            yield f"{series(group)} act together: the effect of each depends on the rest."
        elif column not in numeric_columns(model):
            yield _levels(
                model, column, {features[i].cell[0][1]: model.results.coef[i] for i in terms}
            )
        elif is_linear_in(model, column) and isinstance(
            design.variables[features[terms[0]].powers[0][0]], Name
        ):
            yield _slope(model, column, terms[0])
        else:
            yield _curve(Profile.of(sample, column, by_level=False))
    if model.penalty.lasso and (
        dropped := int((model.results.coef[int(design.intercept) :] == 0).sum())
    ):
        count = counted(len(model.results.terms) - design.intercept, "term")
        yield f"The lasso dropped {dropped:,} of the {count}."


def percent(share: float) -> str:
    """Rounded, but never up to a perfect 100%."""
    return "over 99.9%" if 0.9995 <= share < 1 else f"{share:z.1%}".replace("100.0", "100")


def readable(value: float) -> str:
    """Three digits, with the thousands marked."""
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= abs(value) < 1e12 else number(value, 3)


def _slope(model: Fit, column: str, term: int) -> str:
    slope, low, high = (
        model.results.coef[term],
        model.results.ci_low[term],
        model.results.ci_high[term],
    )
    unit = (
        f"day later in {column}"
        if model.design.numbers[column] is Kind.DATE
        else f"extra unit of {column}"
    )
    change = "rise" if slope > 0 else "fall"
    said = f"Each {unit} goes with a {change} of {readable(abs(slope))} in {model.results.target}"
    if not low < high:
        return f"{said}."
    if low < 0 < high:
        ends = f"from a fall of {readable(-low)} to a rise of {readable(high)}"
        return f"{said}, but the rows do not rule out 0: the 95% interval runs {ends}."
    least, most = sorted([abs(low), abs(high)])
    return f"{said} (95% interval {readable(least)} to {readable(most)})."


def _levels(model: Fit, column: str, effects: dict[str, float]) -> str:
    levels = model.summary.layout.levels[
        [name for name, _ in model.design.categories].index(column)
    ]
    low, *_, high = sorted([*levels, levels[0]], key=lambda level: effects.get(level, 0.0))
    gap = readable(effects.get(high, 0.0) - effects.get(low, 0.0))
    target = model.results.target
    return f"By {column}, {target} is highest for {high} and lowest for {low}, a gap of {gap}."


def _curve(profile: Profile) -> str:
    model, x = profile.sample.model, profile.x
    y = predict_rows(model, profile.rows).mean
    if np.isnan(y).any():
        target = model.results.target
        return f"The rows do not determine how {target} changes with {profile.column} alone."
    rising = np.diff(y) > 0
    turns = [0, *(1 + np.flatnonzero(rising[1:] != rising[:-1])).tolist(), len(y) - 1]
    dated = model.design.numbers[profile.column] is Kind.DATE

    def at(i: int) -> str:
        # A year, or any value far from zero, needs more than three digits.
        digits = 3 + max(0, int(math.log10(max(abs(x[i]) / (np.ptp(x) or 1), 1))))
        return f"{readable(y[i])} (at {as_iso(round(x[i])) if dated else number(x[i], digits)})"

    if len(turns) > 5:
        ends = f"its lowest is {at(int(y.argmin()))} and its highest {at(int(y.argmax()))}"
        return (
            f"Along {profile.column}, {model.results.target} rises and falls several times: {ends}."
        )
    moves = [f"{'rises' if y[b] > y[a] else 'falls'} to {at(b)}" for a, b in pairwise(turns)]
    return (
        f"Along {profile.column}, {model.results.target} follows a curve: "
        f"from {at(0)} it {', then '.join(moves)}."
    )
