"""Numbers and changes, as a sentence gives them."""

from __future__ import annotations

from collections.abc import Callable

from kaiki.charts.contrasts import Estimate
from kaiki.charts.target import Target
from kaiki.view.layout import number


def percent(share: float) -> str:
    """Round a share, but never up to a perfect 100%."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return "100%" if share >= 1 else f"{share:z.1%}"


def readable(value: float, digits: int = 3) -> str:
    """Write so many significant digits, with the thousands marked."""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{float(f'{value:.{digits}g}'):,.0f}"
    return number(value, digits)


def change_size(target: Target, difference: float) -> str:
    """Write a difference on the model's scale, without its sign: "1,150", or "8.9%" for a log."""
    size = readable(abs(float(target.changes(difference))))
    return f"{size}%" if target.is_log else size


def rise_or_fall(target: Target, difference: float) -> str:
    direction = "rise" if difference >= 0 else "fall"
    return f"a {direction} of {change_size(target, difference)}"


def higher_or_lower(target: Target, difference: float) -> str:
    direction = "higher" if difference >= 0 else "lower"
    return f"{change_size(target, difference)} {direction}"


def describe_change(target: Target, change: Estimate) -> str:
    """Such as "a fall of 1,150 in price (95% interval 980 to 1,320)"."""
    if change.value == 0:
        return f"no change in {target.name}"
    interval = _describe_interval(target, change, rise_or_fall)
    return f"{rise_or_fall(target, change.value)} in {target.name}{interval}"


def describe_difference(target: Target, difference: Estimate) -> str:
    """Such as "8.9% higher (95% interval 7.1% to 10.2%)"."""
    if difference.value == 0:
        return "the same"
    interval = _describe_interval(target, difference, higher_or_lower)
    return f"{higher_or_lower(target, difference.value)}{interval}"


def _describe_interval(
    target: Target, change: Estimate, describe_end: Callable[[Target, float], str]
) -> str:
    """Only an interval across 0 needs a direction for each end."""
    if not change.low < change.high:
        return ""
    if change.low < 0 < change.high:
        ends = f"from {describe_end(target, change.low)} to {describe_end(target, change.high)}"
        return f", but the rows do not rule out 0: the 95% interval runs {ends}"
    least, most = sorted([change.low, change.high], key=abs)
    return f" (95% interval {change_size(target, least)} to {change_size(target, most)})"
