"""The order of a category's levels. The first is its baseline."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kaiki.data import Column, Kind, open_source
from kaiki.errors import DataError, listed, quoted

_MOST_COMPARED = 1_000  # levels, in the search for one that is spelled like a given text


def sort_levels(levels: Iterable[str], kind: Kind, first: Sequence[str] = ()) -> tuple[str, ...]:
    """Put those that are among `first` in its order, and then the others.

    They follow in code-point order, or in numeric order when C() was given numbers.
    """
    if first:
        others = set(levels)
        leading = [level for level in first if level in others]
        return (*leading, *sort_levels(others.difference(leading), kind))
    by_text = sorted(levels)
    if kind is Kind.LEVEL and all(level.lstrip("-")[:1].isdigit() for level in by_text):
        try:
            return tuple(sorted(by_text, key=float))
        except ValueError:  # such as "1st"
            pass
    return tuple(by_text)


def spell_levels(values: Sequence[Any], kind: Kind) -> list[str]:
    """Return the labels that these values have as cells of a column, without repeats."""
    table = {"level": np.fromiter(values, object, len(values))}
    spelled = []
    for batch in open_source(table).batches([Column("level", kind)]):
        labels = batch.labels["level"]
        spelled += [labels.names[code] for code in labels.codes.tolist() if code >= 0]
    return list(dict.fromkeys(spelled))


def find_declared_order(values: Sequence[Any], kind: Kind) -> tuple[str, ...]:
    """Return the labels of the values that a column's type lists, or none if they are sorted.

    Most types list text in sorted order, and there may be too much of it to spell and to save.
    """
    is_text = kind is Kind.TEXT and all(type(value) is str for value in values)
    if not values or (is_text and list(values) == sorted(values)):
        return ()
    levels = tuple(spell_levels(values, kind))
    return () if levels == sort_levels(levels, kind) else levels


def require_baseline(column: str, reference: str, levels: Sequence[str]) -> None:
    if reference not in levels:
        raise DataError(
            f"No fitted row has {quoted(reference)} in column {quoted(column)}, so that cannot be "
            f"the baseline. {suggest_level(reference, levels)}"
        )


def suggest_level(text: str, levels: Sequence[str]) -> str:
    """Return a sentence for a text that is none of the levels."""
    by_folded_case = {level.casefold(): level for level in levels[:_MOST_COMPARED]}
    if near := difflib.get_close_matches(text.casefold()[:100], by_folded_case, n=1):
        return f"Did you mean {quoted(by_folded_case[near[0]])}?"
    return f"Its levels are {listed(levels)}."
