"""Results as HTML, for notebooks and the report. Every piece of text is escaped here."""

import html
import sys
from collections.abc import Sequence

from kaiki.descent.record import DescentRecord
from kaiki.errors import printable
from kaiki.model.fit import Fit
from kaiki.view.descent import describe_best_rate, rate_columns, short_step_columns
from kaiki.view.text import coefficient_columns, heading, leads_with_descent, quality
from kaiki.view.validation import validation_sections

_PROSE_WIDTH = 100
# These classes keep a notebook from reading a name between dollar signs as mathematics.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


def notebook(fit: Fit) -> str:
    """Write all that a notebook shows of a model."""
    is_brief = leads_with_descent(fit)
    parts = [coefficients(fit, brief=is_brief)]
    parts += [f"<pre>{html.escape(text)}</pre>" for text in validation_sections(fit, _PROSE_WIDTH)]
    diagnosis = fit.descent.diagnosis if fit.descent else ()
    if is_brief:
        parts = [bullets(diagnosis), *parts, bullets(fit.results.notes)]
    else:
        parts.append(bullets([*diagnosis, *fit.results.notes]))
    if fit.descent is not None:
        parts.insert(0, _rates(fit.descent))
    return _cell_output(parts)


def descent_in_notebook(run: DescentRecord) -> str:
    """Write any comparison of rates, the diagnosis, and the first and last steps."""
    steps = "" if run.runs else table(short_step_columns(run))
    return _cell_output([_rates(run), bullets(run.diagnosis), steps])


def _rates(run: DescentRecord) -> str:
    if not run.by_rate:
        return ""
    return table(rate_columns(run)) + tag("p", " ".join(describe_best_rate(run)))


def notebook_table(
    columns: Sequence[Sequence[str]], *, before: Sequence[str] = (), after: Sequence[str] = ()
) -> str:
    """Write any result for a notebook: a table between paragraphs of plain text.

    The columns are those that `aligned` takes, so that the printed table and this one agree.
    """
    above = [tag("p", text) for text in before]
    below = [tag("p", text) for text in after]
    return _cell_output([*above, table(columns), *below])


def _cell_output(parts: Sequence[str]) -> str:
    return f'<div class="{_NO_MATHEMATICS}">{"".join(parts)}</div>'


def coefficients(fit: Fit, *, brief: bool = False) -> str:
    """Write the equation, the table, and the fit's quality."""
    equation = " ".join(tag("span", part) for part in heading(fit))
    sentences = quality(fit, sys.maxsize, brief=brief).replace("\n", ". ")
    return (
        f'<p class="equation">{equation}</p>'
        + table(coefficient_columns(fit, brief=brief))
        + tag("p", sentences, style="quality")
    )


def table(columns: Sequence[Sequence[str]]) -> str:
    """Write a table from columns that begin with their headings. The first names the rows."""
    headings, *rows = zip(*columns, strict=True)
    head = "".join(tag("th", text) for text in headings)
    body = "".join(_table_row(name, cells) for name, *cells in rows)
    return (
        f'<div class="scroll"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _table_row(name: str, cells: Sequence[str]) -> str:
    values = "".join(tag("td", cell) for cell in cells)
    return f"<tr>{tag('th', name)}{values}</tr>"


def bullets(texts: Sequence[str]) -> str:
    items = "".join(tag("li", text) for text in texts)
    return f"<ul>{items}</ul>" if items else ""


def tag(name: str, text: str, style: str = "") -> str:
    opening = f'{name} class="{style}"' if style else name
    return f"<{opening}>{escaped(text)}</{name}>"


def escaped(text: str) -> str:
    return html.escape(printable(text))
