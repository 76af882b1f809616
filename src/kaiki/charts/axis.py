"""A chart's axis: its range, its title, its ticks, and the digits that a position on it needs."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from rich.cells import cell_len, chop_cells

from kaiki.errors import printable
from kaiki.record import plain

Json = dict[str, Any]
# "whole" has ticks at whole numbers, "date" counts days, and "rows" has a name at each position.
Scale = Literal["linear", "whole", "log", "symlog", "date", "rows"]

_MILLISECONDS_PER_DAY = 86_400_000
_LARGEST_VALUE = 1e300  # an axis that reaches further has no finite span
_LARGEST_EXPONENT = 307
_LEAST_RELATIVE_SPAN = 1e-13  # values that are closer than this differ only by rounding
_FARTHEST_SPANS = 100  # renderers slow down or overflow on points that are further from the chart
_DIGITS = 5  # of a position, which is finer than any screen
_EXACT_POWERS = 22  # NumPy rounds quickly by powers of ten, and only up to this one is exact
_MOST_WHOLE_TICKS = 13

# Widths of text, in Latin letters. A Japanese character counts as two.
_TITLE_WIDTH = 42  # fits along either side of a chart on a phone
_WIDE_TITLE_WIDTH = 36  # a Japanese character is wider than two average Latin letters
_SIDE_LABEL_WIDTH = 24  # a wider name at the left would leave too little room on a phone
_TOP_LABEL_WIDTH = 46
_LONGEST_NAME = 300  # characters. A longer one is prose, and would crowd out its chart
# Heights, in pixels.
_LINE_HEIGHT = 13
_ROW_HEIGHT = 18


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0.0
    high: float = 1.0
    scale: Scale = "linear"
    rows: tuple[str, ...] = ()  # the names, for the scale "rows"

    @staticmethod
    def around(
        title: str, *values: ArrayLike, scale: Scale = "linear", margin: float = 0.05
    ) -> Axis:
        """Return an axis that holds all the values that it can show, with a margin at each end."""
        shown = np.concatenate([np.ravel(part) for part in values]).astype(np.float64)
        if scale == "log":
            shown = np.log10(shown[shown > 0])
        shown = shown[np.abs(shown) < _LARGEST_VALUE]
        low = float(shown.min()) if len(shown) else 0.0
        high = float(shown.max()) if len(shown) else 1.0

        room = margin * (high - low)
        if high - low <= _LEAST_RELATIVE_SPAN * abs(high) + 1 / _LARGEST_VALUE:
            room = 0.1 * abs(high) or 1.0
        low -= room
        high += room
        if scale == "log":
            low = 10 ** max(low, -_LARGEST_EXPONENT)
            high = 10 ** min(high, _LARGEST_EXPONENT)
        return Axis(title, low, high, scale)

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def least_height(self) -> int:
        """The pixels that the names of the rows need."""
        lines = 0
        if self._has_labels_on_top:
            lines = max(label.count("\n") + 1 for label in self.placed(self.rows))
        return len(self.rows) * (_ROW_HEIGHT + lines * _LINE_HEIGHT)

    def widened(self, span: float) -> Axis:
        """Return an axis of that span, with the same middle."""
        room = (span - self.span) / 2
        return replace(self, low=self.low - room, high=self.high + room)

    @np.errstate(all="ignore")
    def placed(self, values: ArrayLike) -> list[Any]:
        """Return positions as JSON values, with no more digits than a drawing can show."""
        if self.scale == "rows":
            return ["\n".join(fold(str(name), _TOP_LABEL_WIDTH)) for name in np.ravel(values)]
        values = np.where(np.isfinite(np.asarray(values, np.float64)), values, np.nan)
        if self.scale == "log":
            decades = math.log10(self.high) - math.log10(self.low)
            digits = _DIGITS + max(0, -math.ceil(math.log10(decades or 1)))
            return significant(np.clip(values, self.low / 10, self.high * 10), digits)

        reach = _FARTHEST_SPANS * self.span
        unit = _MILLISECONDS_PER_DAY if self.scale == "date" else 1
        near = np.clip(values, self.low - reach, self.high + reach) * unit
        decimals = _DIGITS - 1 - math.floor(math.log10(self.span * unit))
        if self.scale in ("whole", "symlog"):
            decimals = 0
        if abs(decimals) > _EXACT_POWERS:
            return [None if x is None else _drop_point(round(x, decimals)) for x in plain(near)]
        positions: list[Any] = plain(np.round(near, decimals))
        return positions

    def encoding(self, field: str) -> Json:
        """Return the Vega-Lite encoding of the field "x" or "y".

        The title goes on the axis, because Vega-Lite would put a field's title into expressions.
        """
        kind = "quantitative"
        scale: Json = {"type": self.scale, "domain": [*self.ends], "nice": False}
        if self.scale == "rows":
            kind = "nominal"
            scale = {"domain": self.placed(self.rows)}
            if self._has_labels_on_top:  # the first name needs room above its row
                scale |= {"type": "point", "padding": 0.5, "align": 0.8}
        elif self.scale == "date":
            kind = "temporal"
            scale = {"type": "utc", "domain": [end * _MILLISECONDS_PER_DAY for end in self.ends]}
        elif self.scale in ("linear", "whole"):
            scale |= {"type": "linear", "zero": False}

        width = _TITLE_WIDTH if cell_len(self.title) == len(self.title) else _WIDE_TITLE_WIDTH
        lines = [vega_text(line) for line in fold(self.title, width)]
        title = lines if len(lines) > 1 else "".join(lines) or None
        axis = {"title": title} | self._ticks()
        return {"field": field, "type": kind, "scale": scale, "axis": axis}

    @property
    def _has_labels_on_top(self) -> bool:
        return any(cell_len(printable(name)) > _SIDE_LABEL_WIDTH for name in self.rows)

    def _ticks(self) -> Json:
        size = max(abs(self.low), abs(self.high))
        if self.scale == "rows":
            return self._row_labels()
        if self.scale == "date":
            return {}
        if self.scale == "symlog":
            powers = [10**exponent for exponent in range(int(math.log10(size)) + 1)]
            return {"values": [0, *powers], "format": ",d"}
        if self.scale == "whole" and size < _MOST_WHOLE_TICKS:
            ticks = list(range(math.ceil(self.low), int(self.high) + 1))
            return {"values": ticks, "format": "d", "tickCount": _MOST_WHOLE_TICKS}
        if self.scale == "log" and self.high > 8 * self.low:  # room for three of 1, 2, 5, 10
            return self._log_ticks()

        needs_exponent = not 1e-4 < size < 1e10
        if needs_exponent or self.scale == "log":
            pattern = "~e" if needs_exponent else ",~r"
            return {"labelExpr": f"datum.value ? format(datum.value, '{pattern}') : 0"}
        return {"format": "f" if size < 1e4 else ",f"}  # a year takes no comma

    def _log_ticks(self) -> Json:
        """Ticks at about six powers of ten, or at 1, 2 and 5 times each if there are few."""
        lowest = math.log10(self.low)
        highest = math.log10(self.high)
        decades = highest - lowest
        exponents = range(math.floor(lowest), int(highest) + 1, int(decades // 6) + 1)
        multiples = (1, 2, 5) if decades < 2.5 else (1,)
        ticks = [float(f"{m}e{exponent}") for exponent in exponents for m in multiples]
        pattern = ",~r" if self.low > 1e-6 and self.high < 1e7 else "~e"
        return {
            "values": [tick for tick in ticks if self.low <= tick <= self.high],
            "tickCount": 99,  # or Vega would thin the values
            "labelExpr": f"format(datum.value, '{pattern}')",
        }

    def _row_labels(self) -> Json:
        """Short names stand to the left of their rows, and long ones above. None is ever cut."""
        labels: Json = {
            "labelLimit": 0,
            "labelOverlap": False,
            "labelFlush": False,
            "domain": False,
            "grid": True,
        }
        if not self._has_labels_on_top:
            return labels
        line_count = "length(split(datum.value, '\\n'))"
        return labels | {
            "labelExpr": "split(datum.value, '\\n')",
            "labelAlign": "left",
            "labelBaseline": "top",
            "labelLineHeight": _LINE_HEIGHT,
            "labelOffset": {"expr": f"-5 - {_LINE_HEIGHT} * {line_count}"},
            "labelPadding": 0,
            "ticks": False,
        }


def shorten(text: str, most: int = _LONGEST_NAME) -> str:
    """Leave out the middle of a long text. Names that begin alike often differ at the end."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[-(most // 2) :]}"


def fold(text: str, width: int) -> list[str]:
    """Split text into lines that join to give it again. A long word is split too."""
    lines: list[str] = []
    for word in re.split(r"(?<=[ _:）])|(?=[\[（])", printable(shorten(text))):
        # A long word is cut into equal parts, so that no part is a lone bracket.
        size = cell_len(word.rstrip())
        part_count = max(1, math.ceil(size / width))
        part_width = min(width, size // part_count + 2)
        for part in chop_cells(word, part_width) if part_count > 1 else [word]:
            if lines and cell_len(lines[-1] + part.rstrip()) <= width:
                lines[-1] += part
            else:
                lines.append(part)
    return lines


def vega_text(text: str) -> str:
    """Return text that Vega will draw as it is.

    Vega compiles a title as an expression, and its parser takes some quoted words for names: "if",
    and those that every JavaScript object has, such as "constructor". A space after the word
    prevents that, and Vega trims the space before it draws.
    """
    text = printable(text)
    return f"{text} " if text.isidentifier() else text


def significant(values: ArrayLike, digits: int = _DIGITS) -> list[float | None]:
    """Return so many digits of each value, as JSON."""
    numbers = plain(np.asarray(values, np.float64))
    return [None if x is None else _drop_point(float(f"{x:.{digits}g}")) for x in numbers]


def _drop_point(x: float) -> float:
    """JSON writes a whole number without ".0" only if it is an int."""
    return int(x) if x.is_integer() and abs(x) < 1e15 else x
