"""Numbers, tables and prose, laid out for a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from kaiki.errors import printable

_COLUMN_GAP = "  "
_UNDEFINED = "-"  # stands for a number that is not finite
_LARGEST_WITHOUT_EXPONENT = 1e12
_ROUNDING = 1e-14  # a number this close to a short decimal is taken to be that decimal
_MOST_DIGITS = 10  # of an interval's end


def paragraphs(texts: Iterable[str], width: int) -> str:
    """Start each text on a new line, and indent the lines that continue it."""
    return "\n".join(folded(text.split(" "), width, indent="  ") for text in texts)


def folded(words: Sequence[str], width: int, indent: str) -> str:
    """Join words into lines of at most this width. A longer word stays whole."""
    lines: list[str] = []
    for word in map(printable, words):
        if not lines:
            lines.append(word)
        elif cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(indent + word)
    return "\n".join(lines)


def aligned(columns: Sequence[Sequence[str]]) -> str:
    """Lay out columns under their headings: the first to the left, and the rest to the right."""
    widths = [max(map(cell_len, column)) for column in columns]
    headings, *rows = (_align_row(row, widths) for row in zip(*columns, strict=True))
    rule = _COLUMN_GAP.join("-" * width for width in widths)
    return "\n".join([headings, rule, *rows])


def _align_row(row: Sequence[str], widths: Sequence[int]) -> str:
    cells = []
    for position, (cell, width) in enumerate(zip(row, widths, strict=True)):
        padding = " " * (width - cell_len(cell))  # a wide character counts as two
        cells.append(cell + padding if position == 0 else padding + cell)
    return _COLUMN_GAP.join(cells).rstrip()


def number(value: float, digits: int) -> str:
    """Write so many significant digits, or all of a longer whole part.

    Zeros at the end are kept only if the number was rounded: 0.5 is exact, and 0.5000 is not.
    """
    if not math.isfinite(value):
        return _UNDEFINED
    if 10 ** (digits - 1) <= abs(value) < _LARGEST_WITHOUT_EXPONENT:
        return f"{value:.0f}"
    short = f"{value:z.{digits}g}"  # z drops the sign of -0
    if math.isclose(float(short), value, rel_tol=_ROUNDING):
        return short
    return f"{value:#.{digits}g}"


def interval_end(value: float, error: float) -> str:
    """With the digits that it takes to tell an interval's ends apart."""
    ratio = abs(float(value)) / float(error) if error > 0 else 0.0
    if not ratio < 10**_MOST_DIGITS:
        return number(float(value), _MOST_DIGITS)
    digits = 2 + int(math.log10(1 + ratio))
    return number(float(value), min(_MOST_DIGITS, max(4, digits)))


def t_value(t: float) -> str:
    if not math.isfinite(t):
        return _UNDEFINED
    return f"{t:.2f}" if abs(t) < 1e6 else f"{t:.1e}"


def p_value(p: float) -> str:
    if not math.isfinite(p):
        return _UNDEFINED
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"
