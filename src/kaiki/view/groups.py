"""A set of groups as a tidy table, and as plain text."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiki.data.spelling import free_names
from kaiki.errors import counted, listed, printable
from kaiki.model.groups import GroupIndex, Status
from kaiki.numerics.arrays import Ints
from kaiki.view.layout import aligned, number, paragraphs
from kaiki.view.text import share_of_variance, with_degree

# Printed text shows so many groups, and their coefficients only if there are so few terms.
_MOST_GROUPS = 40
_MOST_TERMS = 6
_STATUSES = [status.text for status in Status]


def group_table(groups: GroupIndex) -> Any:
    """Return an Arrow table with a row for each term of each group."""
    import pyarrow as pa

    from kaiki.view.table import as_arrow

    table = groups.table
    keys = [_key_column(values, table.group) for values in groups.key_columns]
    results = {
        "term": _text_column(table.term_names, table.term),
        **{name: as_arrow(values) for name, values in table.columns.items()},
        "status": _text_column(_STATUSES, groups.statuses[table.group]),
    }
    return pa.Table.from_arrays([*keys, *results.values()], free_names(groups.by, results))


def _text_column(labels: Sequence[str], codes: Ints) -> Any:
    """Return the label for each code, and null for -1."""
    import pyarrow as pa

    from kaiki.data.arrow import from_strings
    from kaiki.view.table import as_arrow

    with_null = pa.concat_arrays([from_strings(labels), pa.nulls(1, pa.string())])
    return with_null.take(as_arrow(codes % len(with_null)))


def _key_column(keys: Sequence[Any], positions: Ints) -> Any:
    """Return the key at each position: as a number if an array holds all of them, else as text."""
    from kaiki.view.table import as_arrow

    if not isinstance(keys[0], str):
        numbers = np.array(keys)
        keeps_type = numbers.dtype.kind in ("b", np.dtype(type(keys[0])).kind)
        if keeps_type:  # very large integers become floats or objects
            return as_arrow(numbers[positions])
    return _text_column([str(key) for key in keys], positions)


def describe_groups(groups: GroupIndex, notes: Sequence[str], width: int = 100) -> str:
    """Write one line for each of the first groups, with its coefficients if they are few."""
    shown = groups.order[:_MOST_GROUPS].tolist()
    sections = [
        paragraphs([_heading(groups)], width),
        aligned(_printed_columns(groups, shown)),
        paragraphs([_describe_totals(groups, shown_count=len(shown))], width),
    ]
    if notes:
        sections.append(paragraphs([f"Note: {note}" for note in notes], width))
    return "\n\n".join(sections)


def groups_in_notebook(groups: GroupIndex, notes: Sequence[str]) -> str:
    """Write the same as HTML."""
    from kaiki.view.html import notebook_table

    shown = groups.order[:_MOST_GROUPS].tolist()
    totals = _describe_totals(groups, shown_count=len(shown))
    return notebook_table(
        _printed_columns(groups, shown), before=[_heading(groups)], after=[totals, *notes]
    )


def _heading(groups: GroupIndex) -> str:
    formula = with_degree(groups.fit.formula, groups.fit.degree)
    return f"{formula}, for each {listed(groups.by)}"


def _printed_columns(groups: GroupIndex, shown: Sequence[int]) -> list[list[str]]:
    """Return each column's heading and its cells, for the groups at these positions."""
    table = groups.table
    rows = np.flatnonzero(np.isin(table.group, shown))
    keys = [", ".join(str(column[group]) for column in groups.key_columns) for group in shown]
    counts = groups.fit.summary.stats.count
    columns = [
        [printable(text) for text in (", ".join(groups.by), *keys)],
        ["Rows", *(f"{counts[group]:,}" for group in shown)],
    ]

    if len(table.term_names) <= _MOST_TERMS:
        coef = {(table.group[row], table.term[row]): table.columns["coef"][row] for row in rows}
        for term, name in enumerate(table.term_names):
            cells = [number(coef.get((group, term), np.nan), digits=6) for group in shown]
            columns.append([printable(name), *cells])

    # All the rows of a group have the same R² and sigma, so any one of them serves.
    row_of_group = dict(zip(table.group[rows].tolist(), rows.tolist(), strict=True))
    one_row_each = [row_of_group[group] for group in shown]
    r_squared = table.columns["r_squared"][one_row_each]
    sigma = table.columns["sigma"][one_row_each]
    columns.append(["R²", *map(share_of_variance, r_squared)])
    columns.append(["Sigma", *(number(value, digits=4) for value in sigma)])
    columns.append(["Status", *(_STATUSES[groups.statuses[group]] for group in shown)])
    return columns


def _describe_totals(groups: GroupIndex, *, shown_count: int) -> str:
    group_count = len(groups.order)
    row_count = int(groups.fit.summary.stats.count.sum())
    status_counts = sorted(Counter(groups.statuses.tolist()).items())
    statuses = ", ".join(f"{count:,} {_STATUSES[code]}" for code, count in status_counts)
    which = "every group and its" if shown_count < group_count else "the"
    return (
        f"{counted(group_count, 'group')} of {counted(row_count, 'row')}: {statuses}. "
        f"For {which} coefficients with their errors, use --format csv or .table()."
    )
