"""A model as HTML, for notebooks and the report. Every piece of text is escaped here."""

import html
import sys
from collections.abc import Sequence

from kaiki.errors import printable
from kaiki.model.fit import Fit
from kaiki.view.text import coefficient_columns, heading, quality
from kaiki.view.validation import validation_sections


def notebook(model: Fit) -> str:
    """The classes keep a notebook from reading a name between dollar signs as mathematics."""
    choosing = [f"<pre>{html.escape(text)}</pre>" for text in validation_sections(model, 100)]
    said = [*(model.descent.diagnosis if model.descent else ()), *model.results.notes]
    return f'<div class="tex2jax_ignore mathjax_ignore">{coefficients(model)}{"".join(choosing)}{bullets(said)}</div>'


def coefficients(model: Fit) -> str:
    """The equation, the table, and the fit's quality."""
    equation = " ".join(tag("span", part) for part in heading(model))
    lines = tag("p", quality(model, sys.maxsize).replace("\n", ". "), "quality")
    return f'<p class="equation">{equation}</p>{table(coefficient_columns(model))}{lines}'


def table(columns: Sequence[Sequence[str]]) -> str:
    """From columns under their headings. The first names the rows."""
    heads, *rows = zip(*columns, strict=True)
    body = "".join(
        f"<tr>{tag('th', name)}{''.join(tag('td', cell) for cell in cells)}</tr>"
        for name, *cells in rows
    )
    head = "".join(tag("th", name) for name in heads)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def bullets(texts: Sequence[str]) -> str:
    return f"<ul>{''.join(tag('li', text) for text in texts)}</ul>" if texts else ""


def tag(name: str, text: str, style: str = "") -> str:
    opening = f'{name} class="{style}"' if style else name
    return f"<{opening}>{escaped(text)}</{name}>"


def escaped(text: str) -> str:
    return html.escape(printable(text))
