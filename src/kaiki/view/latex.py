"""Users' text, numbers and tables in LaTeX. They need no package."""

import re
from collections.abc import Sequence

from kaiki.errors import printable

_ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")  # TeX would join two of these into one sign


def escaped(text: str) -> str:
    """Return what typesets as this text."""
    return _LIGATURE.sub(r"\1{}", printable(text).translate(_ESCAPES))


def write_number(text: str) -> str:
    """Turn a number such as 1.5e-07 into mathematics."""
    digits, _, exponent = text.partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def tabular(sections: Sequence[Sequence[Sequence[str]]], footnotes: Sequence[str]) -> str:
    """Write rows of LaTeX cells, with a rule around each section."""
    width = len(sections[0][0])
    lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\hline"]
    for rows in sections:
        lines += [*map(_write_row, rows), r"\hline"]
    lines += [rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {text}}} \\" for text in footnotes]
    return "\n".join([*lines, r"\end{tabular}"])


def _write_row(cells: Sequence[str]) -> str:
    row = " & ".join(cells) + r" \\"
    # The end of the row before would take a leading [ or * as its own option.
    return "{}" + row if row.lstrip().startswith(("[", "*")) else row
