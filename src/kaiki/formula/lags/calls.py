"""The calls of `lag` and `diff` in a design, and where they cannot work."""

from __future__ import annotations

from typing import NamedTuple

from kaiki.data import Column, Kind
from kaiki.errors import UsageError, printable
from kaiki.formula.design import Design
from kaiki.formula.expression import Call, Expression, Name, Number, is_lag, names


class Lag(NamedTuple):
    text: str
    operand: Expression
    rows: int
    unit: str | None  # the column after by=
    is_difference: bool

    @staticmethod
    def of(call: Expression) -> Lag:
        """Read a call that `Resolver` has checked."""
        assert isinstance(call, Call)
        distance = call.arguments[-1]
        unit = call.keyword("by")
        return Lag(
            text=call.text,
            operand=call.arguments[0],
            rows=int(distance.value) if isinstance(distance, Number) else 1,
            unit=unit.name if isinstance(unit, Name) else None,
            is_difference=call.function == "diff",
        )

    def unit_column(self, design: Design) -> Column | None:
        """Return how to read the units: as the design does, if it has another use for them."""
        if self.unit is None:
            return None
        kind = Kind.TEXT if design.raw[self.unit] is Kind.TEXT else Kind.LEVEL
        return Column(self.unit, dict(design.labels).get(self.unit, kind))

    def columns(self, design: Design) -> list[Column]:
        """Return what it is worked out from."""
        numbers = [Column(name, design.number_kind(name)) for name in names(self.operand)]
        units = self.unit_column(design)
        return numbers if units is None else [*numbers, units]


def find_lags(design: Design) -> list[Lag]:
    return [Lag.of(node) for node in design.derived.values() if is_lag(node)]


def refuse_lags(design: Design, place: str) -> None:
    """`place` is where rows come without those before them, such as "in a learner"."""
    for lag in find_lags(design):
        raise UsageError(
            f"{printable(lag.text)} cannot be used {place}, where rows come without the rows "
            "before them. Put the earlier values in a column of the table, or use fit on one "
            "machine."
        )


def refuse_lags_across_groups(design: Design) -> None:
    """The row before may be another group's, and only the user knows whether that is meant."""
    for lag in find_lags(design) if design.by else ():
        if lag.unit is None:
            example = f"{lag.text.removesuffix(')')}, by={Name(design.by[0].name).text})"
            raise UsageError(
                f"{printable(lag.text)} would take values from the rows of other groups. Say whose "
                f"earlier rows are meant, as in {printable(example)}."
            )


def describe_seams(design: Design) -> str | None:
    """Return the note for a model with lags whose rows came from more than one table."""
    lags = find_lags(design)
    if not lags:
        return None
    return (
        f"{printable(lags[0].text)} does not reach back into an earlier table, so the first rows "
        "of each added table were dropped. To lose none, begin a table with as many of the last "
        "rows before it as its lags need."
    )
