"""Reads partitions side by side, with the result of reading them in order.

Earlier cells settle how later ones are read. So each partition is read from what is known at the
start, and gives back what its cells have shown. Where that contradicts the partitions before it,
or its reading fails, there is a conflict. It is then read again after them, with what they have
shown.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kaiki.data.style import Alternatives, ColumnStyle
from kaiki.errors import KaikiError

Styles = Mapping[str, ColumnStyle]
Combine = Callable[[Any, Any], Any]  # the results of two neighbours, in order


@dataclass(frozen=True)
class PartitionsRead:
    """What consecutive partitions leave, beginning with the one numbered `start`."""

    start: int
    result: Any
    styles: Styles
    types: Mapping[str, str]  # how columns are stored, where an export must know it
    notes: tuple[str, ...]


class PartitionConflict(Exception):
    """A partition must be read after those before it. `error` is what reading it gave, if any."""

    def __init__(self, number: int, error: KaikiError | None) -> None:
        super().__init__(number, error)  # so that it can be pickled
        self.number = number
        self.error = error


def read_in_order(
    count: int, read: Callable[[range, Styles], PartitionsRead], combine: Combine
) -> PartitionsRead:
    """`read` takes some of `count` partitions side by side. Nearly always that is all of them."""
    done: PartitionsRead | None = None
    pending = [range(count)]  # a stack, with the earliest partitions on top
    while pending:
        numbers = pending.pop()
        error: KaikiError | None = None
        try:
            more = read(numbers, {} if done is None else done.styles)
        except PartitionConflict as conflict:
            if conflict.number > numbers.start:
                pending.append(range(conflict.number, numbers.stop))
                pending.append(range(numbers.start, conflict.number))
                continue
            error = conflict.error
        if error is not None:  # raised out here, so that its traceback does not show the conflict
            raise error
        done = more if done is None else _join(combine, done, more, more.styles)
    assert done is not None
    return done


def join_neighbours(
    combine: Combine, first: PartitionsRead, second: PartitionsRead
) -> PartitionsRead:
    """Join two neighbours that were read from the same styles, unless they conflict."""
    styles = {}
    for name, style in first.styles.items():
        merged = _merge_styles(style, second.styles[name])
        if merged is None:
            raise PartitionConflict(second.start, None)
        styles[name] = merged
    return _join(combine, first, second, styles)


def _join(
    combine: Combine, first: PartitionsRead, second: PartitionsRead, styles: Styles
) -> PartitionsRead:
    return PartitionsRead(
        start=first.start,
        result=combine(first.result, second.result),
        styles=styles,
        types={**second.types, **first.types},
        notes=tuple(dict.fromkeys(first.notes + second.notes)),
    )


def _merge_styles(first: ColumnStyle, second: ColumnStyle) -> ColumnStyle | None:
    """None unless the second partition's cells are sure to mean the same after the first one's."""
    decimals = _intersect(first.decimals, second.decimals)
    orders = _intersect(first.orders, second.orders)
    if decimals is None or orders is None or not _signs_agree(first.sign, second.sign):
        return None
    open_dates = first.open_dates or second.open_dates
    if open_dates and list(first.orders.allowed) != list(second.orders.allowed):
        return None  # one may have spelled a date that the other left as it was typed
    for label, digits in second.spellings.items():
        if first.spellings.get(label, digits) != digits:
            return None
    return ColumnStyle(
        decimals=decimals,
        orders=orders,
        sign=first.sign or second.sign,
        bare=first.bare or second.bare,
        untidy=first.untidy or second.untidy,
        open_dates=open_dates,
        spellings=first.spellings | second.spellings,
        respelled=first.respelled | second.respelled,
    )


def _signs_agree(first: str, second: str) -> bool:
    """Bare numbers may stand beside amounts of money, but not always beside percentages."""
    if first == second:
        return True
    return "" in (first, second) and "%" not in (first, second)


def _intersect(first: Alternatives, second: Alternatives) -> Alternatives | None:
    both = replace(first)
    return both if both.narrow(second.allowed, second.because) else None
