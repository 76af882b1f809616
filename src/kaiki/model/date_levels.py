"""A check that no day has become two levels of one category.

A date such as 01/02/2024 stays a label as it was typed, if nothing has shown the order of its
parts. Another table of the same model may have written that day in a way that left no doubt.
"""

import re

from kaiki.data import Kind
from kaiki.errors import DataError, quoted
from kaiki.summary.layout import Layout

_OPEN_DATE = re.compile(r"\d\d?([-/.])\d\d?\1\d").match


def require_one_level_for_each_date(layout: Layout) -> None:
    for column, levels in zip(layout.design.categories, layout.levels, strict=True):
        typed = list(filter(_OPEN_DATE, levels)) if column.kind is Kind.LEVEL else []
        if not typed:
            continue
        from kaiki.data.grammar.dates import as_iso, read_date

        known = set(levels)
        for text in typed:
            date = read_date(text)
            readings = {as_iso(days, text) for days in date.values.values()} if date else set()
            if twins := (readings & known) - {text}:
                raise DataError(
                    f"Column {quoted(column.name)} has both {quoted(text)} and "
                    f"{quoted(min(twins))}, which may be the same day. Give the order of day and "
                    'month for every table, with --dates or kaiki.File(path, dates="dmy").'
                )
