"""Numbers, tables and prose, laid out for a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from kaiki.errors import printable


def paragraphs(texts: Iterable[str], width: int) -> str:
    return "\n".join(folded(text.split(" "), width, "  ") for text in texts)


def folded(words: Sequence[str], width: int, indent: str) -> str:
    lines: list[str] = []
    for word in map(printable, words):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(indent + word if lines else word)
    return "\n".join(lines)


def aligned(columns: Sequence[Sequence[str]]) -> str:
    """Columns under their headings: the first to the left, the rest to the right. A wide character counts as two."""
    widths = [max(map(cell_len, column)) for column in columns]
    lines = []
    for row in zip(*columns, strict=True):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip())
    return "\n".join([lines[0], "  ".join("-" * width for width in widths), *lines[1:]])


def blank(value: float) -> str:
    return "" if math.isfinite(value) else "-"


def number(value: float, digits: int) -> str:
    """To some significant digits, but with no exponent on an everyday whole part. Zeros end it only if rounded."""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:.0f}"
    short = f"{value + 0.0:.{digits}g}"
    return blank(value) or (
        short if math.isclose(float(short), value, rel_tol=1e-14) else f"{value:#.{digits}g}"
    )
