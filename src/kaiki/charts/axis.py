"""A chart's axis: its range, its ticks, and the digits that a position on it needs."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kaiki.errors import printable
from kaiki.record import plain

Json = dict[str, Any]
Scale = Literal["linear", "whole", "log", "symlog", "date", "rows"]

_DAY = 86_400_000  # Vega counts milliseconds
_FAR = (
    100  # renderers slow down or overflow on points that are more than about this many charts away
)


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0.0
    high: float = 1.0
    scale: Scale = "linear"
    rows: tuple[str, ...] = ()  # for the scale "rows", whose positions are these names

    @staticmethod
    def around(
        title: str, *values: ArrayLike, scale: Scale = "linear", margin: float = 0.05
    ) -> Axis:
        """An axis that holds all the values that it can show, with a margin at each end."""
        every = np.concatenate([np.ravel(part) for part in values]).astype(np.float64)
        every = np.log10(every[every > 0]) if scale == "log" else every
        every = every[np.abs(every) < 1e300]
        low, high = (float(every.min()), float(every.max())) if len(every) else (0.0, 1.0)
        room = (
            margin * (high - low)
            if high - low > 1e-13 * abs(high) + 1e-300
            else 0.1 * abs(high) or 1.0
        )
        if scale == "log":
            return Axis(title, 10 ** max(low - room, -307), 10 ** min(high + room, 307), scale)
        return Axis(title, low - room, high + room, scale)

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def span(self) -> float:
        return self.high - self.low

    def widened(self, span: float) -> Axis:
        """To that span, about its middle."""
        room = (span - self.span) / 2
        return replace(self, low=self.low - room, high=self.high + room)

    @np.errstate(all="ignore")
    def placed(self, values: ArrayLike) -> list[Any]:
        """Positions as JSON values, with no more digits than a drawing can show."""
        if self.scale == "rows":
            return [printable(str(name)) for name in np.ravel(values)]
        values = np.where(np.isfinite(np.asarray(values, np.float64)), values, np.nan)
        if self.scale == "log":
            return significant(np.clip(values, self.low / 10, self.high * 10))
        unit, span = _DAY if self.scale == "date" else 1, self.span
        near = np.clip(values, self.low - _FAR * span, self.high + _FAR * span) * unit
        places = 0 if self.scale in ("whole", "symlog") else 4 - math.floor(math.log10(span * unit))
        return [_shortest(x if x is None else round(x, places)) for x in plain(near)]

    def encoding(self, field: str) -> Json:
        """The title is the axis's and not the field's, because Vega-Lite puts a field's title into
        expressions.
        """
        axis: Json = {"title": vega_text(self.title) or None}
        if self.scale == "rows":
            axis |= {
                "labelLimit": 170,
                "domain": False,
                "grid": True,
                "labelOverlap": False,
                "labelFlush": False,
            }
            return {
                "field": field,
                "type": "nominal",
                "scale": {"domain": self.placed(self.rows)},
                "axis": axis,
            }
        if self.scale == "date":
            scale: Json = {"type": "utc", "domain": [end * _DAY for end in self.ends]}
            return {"field": field, "type": "temporal", "scale": scale, "axis": axis}
        kind = self.scale if self.scale in ("log", "symlog") else "linear"
        scale = {"type": kind, "domain": [*self.ends], "nice": False} | (
            {"zero": False} if kind == "linear" else {}
        )
        return {
            "field": field,
            "type": "quantitative",
            "scale": scale,
            "axis": axis | self._ticks(),
        }

    def _ticks(self) -> Json:
        size = max(abs(self.low), abs(self.high))
        if self.scale == "symlog":
            return {
                "values": [0, *(10**k for k in range(int(math.log10(size)) + 1))],
                "format": ",d",
            }
        if self.scale == "whole" and size < 13:
            return {
                "values": list(range(math.ceil(self.low), int(self.high) + 1)),
                "format": "d",
                "tickCount": 13,
            }
        if self.scale == "log" and (decades := math.log10(self.high) - math.log10(self.low)) > 0.9:
            powers = range(
                math.floor(math.log10(self.low)),
                int(math.log10(self.high)) + 1,
                int(decades // 6) + 1,
            )
            ticks = [
                float(f"{m}e{k}") for k in powers for m in ((1, 2, 5) if decades < 2.5 else (1,))
            ]
            everyday = self.low > 1e-6 and self.high < 1e7
            label = f"format(datum.value, '{',~r' if everyday else '~e'}')"
            return {
                "values": [x for x in ticks if self.low <= x <= self.high],
                "tickCount": 99,
                "labelExpr": label,
            }
        if not 1e-4 < size < 1e10 or self.scale == "log":
            pattern = ",~r" if 1e-4 < size < 1e10 else "~e"
            return {"labelExpr": f"datum.value ? format(datum.value, '{pattern}') : 0"}
        return {"format": "f" if size < 1e4 else ",f"}  # a year takes no comma


def vega_text(text: str) -> str:
    """Text that Vega will draw as it is.

    Vega compiles a title as an expression, and its parser takes some quoted words for names: "if",
    and those that every JavaScript object has, such as "constructor". A space after the word
    prevents that, and Vega trims the space before it draws.
    """
    text = printable(text)
    return f"{text} " if text.isidentifier() else text


def significant(values: ArrayLike) -> list[float | None]:
    """Five digits of each value, as JSON."""
    return [
        _shortest(x if x is None else float(f"{x:.5g}"))
        for x in plain(np.asarray(values, np.float64))
    ]


def _shortest(x: float | None) -> float | None:
    return int(x) if x is not None and x.is_integer() and abs(x) < 1e15 else x
