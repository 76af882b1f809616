"""The leaves of an exported expression, which say exactly what to read from a table.

A design takes month(d), lag(x) or g == "a" for a column, since Kaiki's reader supplies it. Other
programs do not, so `LeafReader.expand` writes each out in terms of the table's own cells.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from kaiki.data import Column, Kind
from kaiki.data.grammar.dates import read_date
from kaiki.data.grammar.numbers import BOOLEANS
from kaiki.data.memory import column_names
from kaiki.errors import UsageError, printable
from kaiki.export.inputs import (
    MILLISECONDS_PER_DAY,
    Category,
    Input,
    InputType,
    Key,
    Lag,
    describe_category,
    describe_number,
)
from kaiki.export.splines import write_out
from kaiki.formula import calendar
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import (
    MIRRORED,
    Call,
    Chain,
    Comparison,
    Derived,
    Expression,
    Logical,
    Name,
    Not,
    Number,
    Spline,
    Text,
    names,
    operands,
    walk,
    with_operands,
)
from kaiki.formula.lags import calls
from kaiki.formula.levels import spell_levels
from kaiki.model.fit import Fit


@dataclass(frozen=True, eq=False)
class Cell(Name):
    """A cell as a number."""

    column: Input


@dataclass(frozen=True, eq=False)
class Match(Name):
    """1 if a cell compares so with any of the keys, and otherwise 0."""

    column: Input
    operator: str
    keys: tuple[Key, ...]
    blanks: tuple[str, ...] = ()  # the texts that stand for a missing cell


@dataclass(frozen=True, eq=False)
class Joined(Name):
    """An "and" or an "or". Unlike all else, it may have a value where a cell is missing."""

    logic: Logical


def leaves(*roots: Expression) -> list[Name]:
    """Return the distinct leaves that must have a value, for the expressions to have one."""
    found = [node for root in roots for node in walk(root) if isinstance(node, Name)]
    return list(dict.fromkeys(found))


def inputs_of(*roots: Expression) -> Iterator[Input]:
    for leaf in leaves(*roots):
        if isinstance(leaf, Joined):
            yield from inputs_of(leaf.logic)
        elif isinstance(leaf, Cell | Match):
            yield leaf.column


class LeafReader:
    """Knows how one fit reads each column of a table."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        design = fit.design
        matrix = map(Name, column_names(design.matrix_width))
        self._positions: dict[str, int] = {}  # where the summary has each column's range
        for position, node in enumerate([*design.tracked, *matrix]):
            if isinstance(node, Name):
                self._positions.setdefault(node.name, position)
        self._types: dict[str, InputType] = {}
        self._flags = set(self._find_flags())

    def expand(self, node: Expression, lag: Lag | None = None) -> Expression:
        """Return the node with only these leaves. With a `lag`, it is that of an earlier row."""
        match node:
            case Derived(_, definition):
                return self._expand_definition(definition, lag)
            case Name(name):
                return _cell(Input(name, self._type_of(name), lag))
            case Spline():
                return self.expand(write_out(node), lag)
            case Comparison(left, operator, right) if self._is_float32(left) and not names(right):
                return _compare_float32(self.expand(left, lag), operator, right)
            case Comparison(left, operator, right) if self._is_float32(right) and not names(left):
                return _compare_float32(self.expand(right, lag), MIRRORED[operator], left)
        parts = []
        for operand in operands(node):  # a comprehension would double the depth of the stack
            parts.append(self.expand(operand, lag))
        return with_operands(node, parts)

    def category(self, column: Column, levels: tuple[str, ...]) -> Category:
        definition = self._fit.design.derived.get(column.name)
        if definition is None:
            return describe_category(column, levels, self._fit.conventions.get(column.name, {}))
        cell = self._expand_definition(definition, None)
        assert isinstance(cell, Cell)
        part = cell.column.type
        named_levels = calendar.LEVELS.get(part, ())  # a year or an hour is a number already
        first = calendar.FIRST_NUMBER.get(part, 0)
        number_of = {level: number for number, level in enumerate(named_levels, first)}
        keys = {level: [float(number_of.get(level, level))] for level in levels}
        return Category(cell.column, keys)

    def _expand_definition(self, definition: Expression, lag: Lag | None) -> Expression:
        match definition:
            case Call("lag" | "diff"):
                return self._expand_lag(definition, lag)
            case Call(part, (Name(name),)) if part in calendar.PARTS:
                return _cell(Input(name, cast(InputType, part), lag))
            case Comparison(Name(name), operator, Text(text)):
                if self._fit.design.raw[name] is Kind.DATE:
                    return _match_date(name, operator, text, lag)
                return self._match_label(name, operator, text, lag)
            case Logical():
                logic = cast(Logical, self.expand(definition, lag))
                return Joined(logic.text, logic)
        return self.expand(definition, lag)

    def _expand_lag(self, call: Call, outer: Lag | None) -> Expression:
        """The lag of arithmetic is that arithmetic on lagged cells, and lags of lags add up."""
        text, operand, rows, by, is_difference = calls.Lag.of(call)
        if outer is not None and outer.by != by:
            raise UsageError(
                f"{printable(text)} cannot be exported inside a lag that has another by=. "
                "Put it in a column of the table, and fit again."
            )
        earlier = self.expand(operand, Lag(rows + (outer.rows if outer else 0), by))
        if not is_difference:
            return earlier
        return Chain(self.expand(operand, outer), (("-", earlier),))

    def _match_label(self, name: str, operator: str, text: str, lag: Lag | None) -> Expression:
        """A column of numbers is compared as numbers, if the text is one."""
        is_text = self._fit.design.raw[name] is Kind.TEXT
        kind = Kind.TEXT if is_text else Kind.LEVEL
        levels = tuple(spell_levels([text], kind)) or (text,)
        conventions = self._fit.conventions.get(name, {})
        if not is_text and levels[0] in BOOLEANS:
            flag = _cell(Input(name, "flag", lag))
            return Comparison(flag, operator, Number(float(BOOLEANS[levels[0]])))
        column, keys = describe_category(Column(name, kind), levels, conventions)
        blanks = ("",) if "NA" in conventions else ("", "NA")
        as_typed = [text] if column.type == "text" else []
        own_keys = tuple(dict.fromkeys([*keys[levels[0]], *as_typed]))
        return _match(column._replace(lag=lag), operator, own_keys, blanks)

    def _is_float32(self, node: Expression) -> bool:
        conventions = self._fit.conventions.get(node.name, {}) if isinstance(node, Name) else {}
        return conventions.get("type") == "float32"

    def _type_of(self, name: str) -> InputType:
        """The range of a column that is read only through others is unknown, unless a lag's is."""
        if name not in self._types:
            position = self._positions.get(name)
            for lagged, definition in self._fit.design.derived.items():
                if position is None and _is_lag_of(definition, name):
                    position = self._positions.get(lagged)
            found = describe_number(self._fit, name, position)
            is_flag = found == "number" and position is None and name in self._flags
            self._types[name] = "flag" if is_flag else found
        return self._types[name]

    def _find_flags(self) -> Iterator[str]:
        """Yield the columns that conditions use as one uses a boolean."""
        for definition in self._fit.design.derived.values():
            for node in walk(definition):
                match node:
                    case Logical() | Not() | Comparison(_, "==" | "!=", Number(0 | 1)):
                        yield from (part.name for part in operands(node) if isinstance(part, Name))


@np.errstate(all="ignore")
def _compare_float32(cell: Expression, operator: str, constant: Expression) -> Expression:
    """The cell equals the constant whether it comes as float32 or as the decimal that it shows."""
    exact = float(evaluate(constant, {}))
    rounded = float(np.float32(exact))
    if rounded == exact or not np.isfinite(rounded):
        return Comparison(cell, operator, constant)
    low, high = map(Number, sorted([exact, rounded]))
    if operator in ("<", ">="):
        return Comparison(cell, operator, low)
    if operator in (">", "<="):
        return Comparison(cell, operator, high)
    is_equal = Chain(Comparison(cell, ">=", low), (("*", Comparison(cell, "<=", high)),))
    return is_equal if operator == "==" else Not(is_equal)


def _is_lag_of(definition: Expression, name: str) -> bool:
    is_lag = isinstance(definition, Call) and definition.function == "lag"
    return is_lag and operands(definition)[0] == Name(name)


def _cell(column: Input) -> Cell:
    return Cell(repr(column), column)


def _match(column: Input, operator: str, keys: tuple[Key, ...], blanks: tuple[str, ...]) -> Match:
    return Match(repr((column, operator, keys)), column, operator, keys, blanks)


def _match_date(name: str, operator: str, text: str, lag: Lag | None) -> Match:
    """A date with a zone is a moment. One without is compared with the clock as written."""
    date = read_date(text)
    assert date is not None
    days = next(iter(date.values.values()))
    kind: InputType = "date" if date.zoned else "written"
    if 0 <= days < 1 and "1970" not in text:  # a time of day, with no date
        kind = "clock"
    milliseconds = float(round(days * MILLISECONDS_PER_DAY))
    return _match(Input(name, kind, lag), operator, (milliseconds,), blanks=())
