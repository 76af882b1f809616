"""The table of coefficients. A long one is folded, so that it does not bury what follows."""

import sys

from kaiki.charts.axis import shorten
from kaiki.model.fit import Fit
from kaiki.report.embedding import count_bytes
from kaiki.view.html import coefficients, table, tag
from kaiki.view.text import coefficient_columns, quality

_MOST_OPEN_TERMS = 40
_MOST_TABLE_BYTES = 300_000


def write_coefficients(model: Fit) -> str:
    results = model.results
    is_short = len(results.terms) <= _MOST_OPEN_TERMS
    html = coefficients(model) if is_short else _write_folded(model)
    if (results.stderr > 0).any() and not results.robust:  # the table names other kinds
        assumption = "They assume that the rows' errors are independent and of equal variance."
        html += tag("p", f"The standard errors are classical. {assumption}", "aside")
    return html


def _write_folded(model: Fit) -> str:
    names, *numbers = coefficient_columns(model)
    columns = [[shorten(name) for name in names], *numbers]
    total = len(model.results.terms)
    shown = total
    while count_bytes(html := table([cells[: shown + 1] for cells in columns])) > _MOST_TABLE_BYTES:
        shown //= 2

    label = f"Show all {total:,} terms"
    if shown < total:
        label = f"Show the first {shown:,} of {total:,} terms (--format csv gives them all)"
    sentences = quality(model, sys.maxsize).replace("\n", ". ")
    return f"<details>{tag('summary', label)}{html}</details>{tag('p', sentences, 'quality')}"
