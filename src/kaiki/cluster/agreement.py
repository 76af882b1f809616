"""Reads partitions side by side, with the result of reading them in order.

Earlier cells settle how later ones are read. So each partition is read from what is known at the
start, and gives back what its cells have shown. Where that contradicts the partitions before it,
or its reading fails, it is in doubt. It is then read again after them, with what they have shown.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kaiki.data.style import Alternatives, ColumnStyle
from kaiki.errors import KaikiError

Styles = Mapping[str, ColumnStyle]


@dataclass(frozen=True)
class PartitionsRead:
    """What consecutive partitions leave, beginning with the one numbered `start`."""

    start: int
    result: Any
    styles: Styles
    notes: tuple[str, ...]


class Doubt(Exception):
    """Its arguments are a partition's number, and the error that reading it gave, if any."""


def in_order(
    count: int, read: Callable[[range, Styles], PartitionsRead], combine: Callable[[Any, Any], Any]
) -> PartitionsRead:
    """`read` takes some of `count` partitions side by side. Nearly always that is all of them."""
    done: PartitionsRead | None = None
    pending = [range(count)]
    while pending:
        numbers = pending.pop()
        error: KaikiError | None = None
        try:
            more = read(numbers, {} if done is None else done.styles)
        except Doubt as doubt:
            number, error = doubt.args
            if number > numbers.start:
                pending += [range(number, numbers.stop), range(numbers.start, number)]
                continue
        if error is not None:
            raise error
        done = more if done is None else _joined(combine, done, more, more.styles)
    assert done is not None
    return done


def side_by_side(
    combine: Callable[[Any, Any], Any], first: PartitionsRead, second: PartitionsRead
) -> PartitionsRead:
    """Two neighbours that were read from the same styles."""
    styles = {name: _both(style, second.styles[name]) for name, style in first.styles.items()}
    agreed = {name: style for name, style in styles.items() if style is not None}
    if len(agreed) < len(styles):
        raise Doubt(second.start, None)
    return _joined(combine, first, second, agreed)


def _joined(
    combine: Callable[[Any, Any], Any],
    first: PartitionsRead,
    second: PartitionsRead,
    styles: Styles,
) -> PartitionsRead:
    notes = tuple(dict.fromkeys(first.notes + second.notes))
    return PartitionsRead(first.start, combine(first.result, second.result), styles, notes)


def _both(first: ColumnStyle, second: ColumnStyle) -> ColumnStyle | None:
    """None unless the second partition's cells are sure to mean the same after the first one's."""
    decimals = _common(first.decimals, second.decimals)
    orders = _common(first.orders, second.orders)
    signs = {first.sign, second.sign}
    if decimals is None or orders is None or (len(signs) > 1 and ("%" in signs or "" not in signs)):
        return None
    if any(
        first.spellings.get(label, digits) != digits for label, digits in second.spellings.items()
    ):
        return None
    return ColumnStyle(
        decimals=decimals,
        orders=orders,
        sign=first.sign or second.sign,
        bare=first.bare or second.bare,
        untidy=first.untidy or second.untidy,
        spellings=first.spellings | second.spellings,
        respelled=first.respelled | second.respelled,
    )


def _common(first: Alternatives, second: Alternatives) -> Alternatives | None:
    both = replace(first)
    return both if both.narrow(second.allowed, second.because) else None
