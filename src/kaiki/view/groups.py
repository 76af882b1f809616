"""A set of groups as a tidy table, and as plain text."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiki.data.spelling import free_names
from kaiki.errors import counted, listed, printable
from kaiki.model.groups import GroupIndex, Status
from kaiki.view.layout import aligned, number, paragraphs
from kaiki.view.text import share_of_variance, with_degree

_MOST_GROUPS = 40
_MOST_TERMS = 6
STATUSES = [status.text for status in Status]


def group_table(groups: GroupIndex) -> Any:
    import pyarrow as pa

    from kaiki.data.arrow import from_strings
    from kaiki.view.table import as_arrow

    def text(labels: Sequence[str], codes: Any) -> Any:
        return pa.concat_arrays([from_strings(labels), pa.nulls(1, pa.string())]).take(
            as_arrow(codes % (len(labels) + 1))
        )

    def keys(values: Sequence[Any]) -> Any:
        numbers = np.array([] if isinstance(values[0], str) else values)
        if len(numbers) and numbers.dtype.kind in "b" + np.dtype(type(values[0])).kind:
            return as_arrow(numbers[tidy.group])
        return text(list(map(str, values)), tidy.group)

    tidy = groups.table
    own = {
        "term": text(tidy.term_names, tidy.term),
        **{name: as_arrow(values) for name, values in tidy.columns.items()},
    }
    own["status"] = text(STATUSES, groups.statuses[tidy.group])
    return pa.Table.from_arrays(
        [*map(keys, groups.key_columns), *own.values()], free_names(groups.by, own)
    )


def describe_groups(groups: GroupIndex, notes: Sequence[str], width: int = 100) -> str:
    """One line for each of the first groups, with its coefficients if they are few."""
    tidy, shown = groups.table, groups.order[:_MOST_GROUPS].tolist()
    rows = np.flatnonzero(np.isin(tidy.group, shown))
    first = dict(zip(tidy.group[rows].tolist(), rows.tolist(), strict=True))
    coef = {(tidy.group[row], tidy.term[row]): tidy.columns["coef"][row] for row in rows}
    columns = [
        [
            printable(", ".join(groups.by)),
            *(printable(", ".join(str(x[i]) for x in groups.key_columns)) for i in shown),
        ],
        ["Rows", *(f"{groups.fit.summary.stats.count[i]:,}" for i in shown)],
    ]
    for term, name in enumerate(tidy.term_names if len(tidy.term_names) <= _MOST_TERMS else ()):
        columns.append([printable(name), *(number(coef.get((i, term), np.nan), 6) for i in shown)])
    columns.append(["R²", *(share_of_variance(tidy.columns["r_squared"][first[i]]) for i in shown)])
    columns.append(["Sigma", *(number(tidy.columns["sigma"][first[i]], 4) for i in shown)])
    columns.append(["Status", *(STATUSES[groups.statuses[i]] for i in shown)])

    counts = sorted(Counter(groups.statuses.tolist()).items())
    statuses = ", ".join(f"{count:,} {STATUSES[code]}" for code, count in counts)
    total = f"{counted(len(groups.order), 'group')} of {counted(int(groups.fit.summary.stats.count.sum()), 'row')}: {statuses}."
    rest = "every group and its" if len(shown) < len(groups.order) else "the"
    sections = [
        paragraphs(
            [f"{with_degree(groups.fit.formula, groups.fit.degree)}, for each {listed(groups.by)}"],
            width,
        ),
        aligned(columns),
        paragraphs(
            [f"{total} For {rest} coefficients with their errors, use --format csv or .table()."],
            width,
        ),
        paragraphs([f"Note: {note}" for note in notes], width),
    ]
    return "\n\n".join(filter(None, sections))
