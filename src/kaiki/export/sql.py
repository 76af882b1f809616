"""One SQL expression. Without dates it is the same for SQLite, DuckDB and PostgreSQL."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

from kaiki.errors import UsageError, quoted
from kaiki.export.inputs import MILLISECONDS_PER_DAY, TIME_TYPES, Input, Key
from kaiki.export.syntax import LONGEST_CHAIN, Program, Text, near_zero, split_into_pieces
from kaiki.export.tree import Addend, Tree

# MySQL reads a name in double quotes as a string, and would give every row one prediction. It has
# no cast to TEXT, so this test is a syntax error there, and its message shows the comment.
_NOT_MYSQL = "CAST('' AS TEXT /* for MySQL, export with --dialect mysql */) = ''"
_SQLITE_DAYS = "(ROUND((JULIANDAY({}) - 2440587.5) * 864e5) / 864e5)"
_POSTGRES_DAYS = "(CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS DOUBLE PRECISION) / 864e8)"


class Sql(Program):
    """Standard SQL. A subclass says how one database differs."""

    # Templates for a date as days since 1970-01-01, and a time of day or a duration as days.
    # Each counts in whole units, so that it is rounded only once.
    days: ClassVar[Mapping[str, str]] = {}
    signs: ClassVar[Mapping[str, str]] = {"==": "=", "!=": "<>"}
    # Functions for "min" and "max" that give NULL if any argument is NULL.
    extremes: ClassVar[Mapping[str, str]] = {}

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def expression(self) -> str:
        """The prediction, or NULL for a row that has none."""
        addends = self._tree.addends
        value = self.total(addends, "\n  ")
        if not any(addend.factors for addend in addends):
            value = Text(self.as_float(value.text))  # PostgreSQL would add up literals as decimals
        total = self.undo(self._tree.inverse, value).text
        tests = self.conditions()
        if not tests:
            return f"({total})"
        guard = _join_tests("\n  AND ", tests)
        return f"CASE WHEN {guard} THEN\n  {total}\nEND"

    def conditions(self) -> list[str]:
        """The tests that a row must pass to get a prediction."""
        tests = [self._has_value(column) for column in self._tree.numbers.values()]
        for column in self._tree.categories:
            if column.type == "number":
                tests.append(self.is_numeral(self.name(column)))
        return tests + [self.holds(constraint) for constraint in self._tree.constraints]

    def name(self, column: Input) -> str:
        return self.quote_name(self._tree.headings.get(column.name, column.name))

    def quote_name(self, name: str) -> str:
        return quote(name, '"')

    def fold_name(self, name: str) -> str:
        """The form in which the database compares names: here, with only ASCII in lower case."""
        return name.encode(errors="replace").lower().decode()

    def quote_label(self, label: str) -> str:
        return quote(label, "'")

    def as_float(self, value: str) -> str:
        return f"CAST({value} AS DOUBLE PRECISION)"

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS TEXT)"

    def as_label(self, value: str) -> str:
        """A form that is equal only to the very same text."""
        return self.as_text(value)

    def is_numeral(self, value: str) -> str:
        """It begins with a digit, and has nothing after its digits but an exponent.

        SQLite would cast "3+" to 3.
        """
        unsigned = f"LTRIM({self.as_text(value)}, '-')"
        rest = f"LTRIM(LTRIM(LTRIM({unsigned}, '0123456789'), '.'), '0123456789')"
        starts_well = f"SUBSTR({unsigned}, 1, 1) BETWEEN '0' AND '9'"
        return f"{starts_well} AND SUBSTR({rest}, 1, 2) IN ('', 'e+', 'e-')"

    def is_number(self, column: Input) -> str:
        """SQLite casts a blank or a word to 0, and takes a missing column's name for a word."""
        cell = self._cell(column)
        # Past 9e15, an integer need not equal its own float.
        return f"({self.name(column)} = {cell} OR ABS({cell}) > 9e15)"

    def number(self, value: float) -> str:
        """Always write an exponent, which makes a float.

        Without one it would be an integer, or in DuckDB a decimal that can overflow.
        """
        text = repr(abs(float(value))).removesuffix(".0")
        return text if "e" in text else text + "e0"

    def column(self, name: str) -> Text:
        return Text(self._cell(self._tree.numbers[name]))

    def call(self, function: str, argument: Text) -> Text:
        x = self.enclose(argument)
        if function in ("log1p", "expm1"):
            is_small, series, plain = near_zero(function, x)
            if function == "expm1":
                plain = self.call("exp", argument).text + " - 1"
            return Text(f"CASE WHEN {is_small} THEN {series} ELSE {plain} END")
        if function == "exp":  # in PostgreSQL an underflow is an error
            return Text(f"CASE WHEN {x} < -700 THEN 0e0 ELSE EXP({argument.text}) END")
        if function == "log2":
            return Text(f"(LN({argument.text}) / {self.number(math.log(2))})")
        name = "LN" if function == "log" else function.upper()
        return Text(f"{name}({argument.text})")

    def power(self, base: Text, exponent: Text, integer: int | None) -> Text:
        return Text(f"POWER({base.text}, {exponent.text if integer is None else integer})")

    def extreme(self, function: str, arguments: Sequence[Text]) -> Text:
        """LEAST and GREATEST pass over NULL in PostgreSQL and DuckDB, and SQLite lacks them."""
        values = [argument.text for argument in arguments]
        if function in self.extremes:
            return Text(f"{self.extremes[function]}({', '.join(values)})")
        sign = "<=" if function == "min" else ">="
        if len(values) == 2 and arguments[1].is_constant:
            value, bound = values
            return Text(f"CASE WHEN {bound} {sign} {value} THEN {bound} ELSE {value} END")
        branches = []
        for i, value in enumerate(values):
            tests = [f"{value} {sign} {other}" for other in values[:i] + values[i + 1 :]]
            branches.append(f"WHEN {' AND '.join(tests)} THEN {value}")
        return Text(f"CASE {' '.join(branches)} END")

    def logic(self, operator: str, tests: Sequence[str]) -> str:
        if operator == "not":
            return f"(NOT ({tests[0]}))"
        return f"({_join_tests(f' {operator.upper()} ', tests)})"

    def one_if(self, test: str) -> str:
        return f"CASE ({test}) WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END"

    def lookup(self, addend: Addend) -> Text:
        case = self._case(addend.categories, addend.coefficients, "\n    ")
        return Text(f"COALESCE({case}, 0e0)" if addend.sparse else case)

    def _has_value(self, column: Input) -> str:
        if column.type in TIME_TYPES:
            return f"{self._cell(column)} IS NOT NULL"
        if column.type == "flag":
            name = self.name(column)
            return f"(LOWER({self.as_text(name)}) IN ('true', 'false') OR {self.is_numeral(name)})"
        return self.is_number(column)

    def _cell(self, column: Input) -> str:
        name = self.name(column)
        if column.type in TIME_TYPES:
            return self.days[column.type].format(name)
        if column.type == "text":
            return self.as_label(name)
        if column.type == "flag":  # PostgreSQL casts no boolean to a number
            text = self.as_text(name)
            words = "WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0"
            return f"CASE LOWER({text}) {words} ELSE {self.as_float(text)} END"
        return self.as_float(name)

    def _case(
        self, categories: Sequence[Input], values: Mapping[tuple[Key, ...], float], gap: str
    ) -> str:
        """Write a CASE on the first category, whose branches are cases on the others."""
        if not categories:
            return self.signed_number(values[()]).text
        branches: dict[Key, dict[tuple[Key, ...], float]] = {}
        for keys, value in values.items():
            branches.setdefault(keys[0], {})[keys[1:]] = value
        cell = self._cell(categories[0])
        if categories[0].type in TIME_TYPES:
            cell = f"ROUND({cell} * {MILLISECONDS_PER_DAY})"
        text = f"CASE {cell}"
        for key, branch in branches.items():
            literal = (
                self.quote_label(key) if isinstance(key, str) else self.signed_number(key).text
            )
            result = self._case(categories[1:], branch, gap + "  ")
            text += f"{gap}WHEN {literal} THEN {result}"
        return text + " END"


class Portable(Sql):
    """The default: right in SQLite, DuckDB and PostgreSQL, and an error in MySQL."""

    def conditions(self) -> list[str]:
        return [_NOT_MYSQL, *super().conditions()] if self._tree.columns else []


class Sqlite(Sql):
    extremes: ClassVar[Mapping[str, str]] = {"min": "MIN", "max": "MAX"}
    days: ClassVar[Mapping[str, str]] = {
        "date": _SQLITE_DAYS,
        "clock": _SQLITE_DAYS.format("'1970-01-01 ' || {}"),
    }


class DuckDb(Sql):
    days: ClassVar[Mapping[str, str]] = dict.fromkeys(TIME_TYPES, "(EPOCH_US({}) / 864e8)")


class Postgres(Sql):
    days: ClassVar[Mapping[str, str]] = dict.fromkeys(TIME_TYPES, _POSTGRES_DAYS)

    def fold_name(self, name: str) -> str:
        return name


def _join_tests(joiner: str, tests: Sequence[str]) -> str:
    if len(tests) <= LONGEST_CHAIN:
        return joiner.join(tests)
    pieces = split_into_pieces(tests, LONGEST_CHAIN)
    return _join_tests(joiner, [f"({_join_tests(joiner, piece)})" for piece in pieces])


def quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise UsageError(
            f"SQL cannot hold the null character in {quoted(text)}. Remove it, and fit again."
        )
    return mark + text.replace(mark, mark * 2) + mark
