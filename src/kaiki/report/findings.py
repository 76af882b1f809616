"""What each driver does to the target, in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kaiki.charts.contrasts import Estimate
from kaiki.charts.drivers import Driver, baseline_of, levels_of
from kaiki.charts.effects import compare_levels, describe_typical
from kaiki.charts.profile import Split, format_cell
from kaiki.charts.sample import Sample
from kaiki.charts.target import Target
from kaiki.errors import counted, series
from kaiki.model.fit import Fit
from kaiki.report.trends import Trend
from kaiki.report.wording import change_size, describe_difference

_MOST_LISTED_LEVELS = 6  # of more levels than these, only the extremes are told
_MOST_NAMED_PARTNERS = 3


class Finding(NamedTuple):
    sentence: str
    details: Sequence[str] = ()


def describe_driver(sample: Sample, driver: Driver) -> Finding:
    if driver.is_category:
        return _describe_category(sample, driver)
    return _describe_numbers(sample, driver)


def describe_absorbed(model: Fit) -> list[str]:
    """Return a sentence or two for each absorbed category."""
    absorbed = model.absorbed
    if absorbed is None:
        return []
    sentences = []
    for name, levels, effects in zip(
        absorbed.names, absorbed.levels, absorbed.effects, strict=True
    ):
        said = (
            f"Each of the {counted(len(levels), 'level')} of {name} has an effect of its own, so "
            f"the other effects compare rows within the same {name}."
        )
        # With a second category, two levels may have no rows that link them.
        if len(absorbed.names) == 1 and len(levels) > 1:
            target = Target.of(model)
            said += (
                f" The highest is {levels[int(effects.argmax())]} and the lowest is "
                f"{levels[int(effects.argmin())]}, a gap of "
                f"{change_size(target, float(effects.max() - effects.min()))} in {target.name}."
            )
        sentences.append(said)
    return sentences


def _describe_numbers(sample: Sample, driver: Driver) -> Finding:
    column = driver.column
    target = Target.of(sample.model)
    if not driver.partners:
        return Finding(
            _as_sentence(Trend(sample, column, {}, target).describe(sample.numbers(column)))
        )

    split = Split.of(sample, driver.partners[0], along=column)
    details = []
    for position, value in enumerate(split.values):
        trend = Trend(sample, column, {split.column: value}, target)
        clause = trend.describe(split.cells_along(sample, column, position))
        details.append(f"Where {_describe_cell(sample, split.column, value)}, {clause}.")
    sentence = _introduce_interaction(sample, driver, split.column)
    if split.column in sample.rows.labels:
        level_count = len(levels_of(sample.model, split.column))
        if level_count > len(split.values):
            sentence += f" Of its {level_count:,} levels, these are the first and the extremes."
    return Finding(sentence, details)


def _describe_category(sample: Sample, driver: Driver) -> Finding:
    model = sample.model
    column = driver.column
    partner = next((name for name in driver.partners if name in sample.rows.labels), None)
    if partner and len(levels_of(model, partner)) <= _MOST_LISTED_LEVELS:
        return _describe_category_by_partner(sample, driver, partner)

    target = Target.of(model)
    differences = compare_levels(sample, column, held={})
    if not differences:
        return Finding(f"The rows do not determine how {target.name} changes with {column} alone.")
    subject = column
    if len(differences) > _MOST_LISTED_LEVELS:
        subject += f" ({len(levels_of(model, column)):,} levels)"
    if driver.partners:
        subject += f", where {describe_typical(sample, driver.partners)}"
    highest, lowest = _find_extremes(differences)
    gap = change_size(target, differences[highest].value - differences[lowest].value)
    sentence = (
        f"By {subject}, {target.name} is highest for {highest} and lowest for {lowest}, "
        f"a gap of {gap}. Against {_name_first_level(model, column, differences)}:"
    )
    return Finding(sentence, [f"{clause}." for clause in _list_differences(target, differences)])


def _describe_category_by_partner(sample: Sample, driver: Driver, partner: str) -> Finding:
    model = sample.model
    target = Target.of(model)
    details = []
    for level in levels_of(model, partner):
        if differences := compare_levels(sample, driver.column, held={partner: level}):
            where = _describe_cell(sample, partner, level)
            first = _name_first_level(model, driver.column, differences)
            clauses = "; ".join(_list_differences(target, differences))
            details.append(f"Where {where}, against {first}: {clauses}.")
    if not details:
        how = f"how {target.name} changes with {driver.column} alone"
        return Finding(f"The rows do not determine {how}.")
    return Finding(_introduce_interaction(sample, driver, partner), details)


def _list_differences(target: Target, differences: Mapping[str, Estimate]) -> list[str]:
    """Return a clause for each level but the first, or for the extremes of many levels."""
    first, *others = differences
    if len(differences) > _MOST_LISTED_LEVELS:
        others = [level for level in _find_extremes(differences) if level != first]
    return [f"{level} is {describe_difference(target, differences[level])}" for level in others]


def _find_extremes(differences: Mapping[str, Estimate]) -> tuple[str, str]:
    lowest, *_, highest = sorted(differences, key=lambda level: differences[level].value)
    return highest, lowest


def _name_first_level(model: Fit, column: str, differences: Mapping[str, Estimate]) -> str:
    first = next(iter(differences))
    return f"the baseline, {first}" if first == baseline_of(model, column) else first


def _introduce_interaction(sample: Sample, driver: Driver, partner: str) -> str:
    others = [name for name in driver.partners if name != partner]
    said = f"The model lets the effect of {driver.column} depend on {partner}"
    if not others:
        return f"{said}."
    more = series(others) if len(others) <= _MOST_NAMED_PARTNERS else f"{len(others)} more columns"
    return f"{said}, and on {more}. Here {describe_typical(sample, others)}."


def _describe_cell(sample: Sample, column: str, value: float | str) -> str:
    return f"{column} is {format_cell(sample, column, value)}"


def _as_sentence(clause: str) -> str:
    """No clause begins with a user's name, so its first letter may change."""
    return f"{clause[0].upper()}{clause[1:]}."
