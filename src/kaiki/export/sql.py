"""One SQL expression. Without dates it is the same for SQLite, DuckDB and PostgreSQL."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

from kaiki.errors import UsageError, quoted
from kaiki.export.inputs import MILLISECONDS_PER_DAY, TIME_TYPES, Input, Key
from kaiki.export.program import Program
from kaiki.export.syntax import LONGEST_CHAIN, Text, near_zero, split_into_pieces
from kaiki.export.tree import Addend, Tree

# MySQL reads a name in double quotes as a string, and would give every row one prediction. It has
# no cast to TEXT, so this test is a syntax error there, and its message shows the comment.
_NOT_MYSQL = "CAST('' AS TEXT /* for MySQL, export with --dialect mysql */) = ''"
_SQLITE_DAYS = "(ROUND((JULIANDAY({}) - 2440587.5) * 864e5) / 864e5)"
_POSTGRES_DAYS = "(CAST(EXTRACT(EPOCH FROM {}) * 1000000 AS DOUBLE PRECISION) / 864e8)"
# ISO text without its zone, which SQLite would turn into UTC.
_SQLITE_WRITTEN = (
    "CASE WHEN {0} GLOB '*:*[+-]??:??' THEN SUBSTR({0}, 1, LENGTH({0}) - 6) ELSE {0} END"
)
_CALENDAR_FIELDS = {
    "year": "YEAR",
    "quarter": "QUARTER",
    "month": "MONTH",
    "weekday": "ISODOW",
    "hour": "HOUR",
}
_EXTRACT = {
    part: f"CAST(EXTRACT({field} FROM {{}}) AS DOUBLE PRECISION)"
    for part, field in _CALENDAR_FIELDS.items()
}


class Sql(Program):
    """Standard SQL. A subclass says how one database differs."""

    # Templates for a date as days since 1970-01-01, and a time of day or a duration as days.
    # Each counts in whole units, so that it is rounded only once. Then the parts of a date.
    times: ClassVar[Mapping[str, str]] = {}
    signs: ClassVar[Mapping[str, str]] = {"==": "=", "!=": "<>"}
    # Functions for "min" and "max" that give NULL if any argument is NULL.
    extremes: ClassVar[Mapping[str, str]] = {}

    def __init__(self, tree: Tree, order: str | None) -> None:
        self._tree = tree
        self._order = order  # the column that puts the rows in order, for lags
        self._guards_underflow = True  # whether `call` keeps EXP from a very low argument

    def expression(self) -> str:
        """The prediction, or NULL for a row that has none."""
        addends = self._tree.addends
        value = self.total(addends, "\n  ")
        if not any(addend.factors for addend in addends):
            value = Text(self.as_float(value.text))  # PostgreSQL would add up literals as decimals
        tests = self.conditions()
        self._guards_underflow = False  # around the sum, a guard would write all of it twice
        total = self.undo(self._tree.inverse, value).text
        if not tests:
            return f"({total})"
        guard = _join_tests("\n  AND ", tests)
        return f"CASE WHEN {guard} THEN\n  {total}\nEND"

    def conditions(self) -> list[str]:
        """The tests that a row must pass to get a prediction."""
        tests = list(dict.fromkeys(map(self.is_known, self._tree.required)))
        for column in self._tree.categories:
            if column.type == "number":
                tests.append(self.is_numeral(self.name(column)))
        return tests + [self.holds(constraint) for constraint in self._tree.constraints]

    def name(self, column: Input) -> str:
        """The cell as the table holds it."""
        name = self._heading(column.name)
        if column.lag is None:
            return name
        assert self._order is not None
        earlier = f"LAG({name}, {column.lag.rows})"
        order = f"ORDER BY {self._heading(self._order)}"
        if column.lag.by is None:
            return f"({earlier} OVER ({order}))"
        unit = self.as_label(self._heading(column.lag.by))
        return f"CASE WHEN {unit} <> '' THEN {earlier} OVER (PARTITION BY {unit} {order}) END"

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
        cell = self.cell(column)
        # Past 9e15, an integer need not equal its own float.
        return f"({self.name(column)} = {cell} OR ABS({cell}) > 9e15)"

    def number(self, value: float) -> str:
        """Always write an exponent, which makes a float.

        Without one it would be an integer, or in DuckDB a decimal that can overflow.
        """
        text = repr(abs(float(value))).removesuffix(".0")
        return text if "e" in text else text + "e0"

    def call(self, function: str, argument: Text) -> Text:
        x = self.enclose(argument)
        if function in ("log1p", "expm1"):
            is_small, series, plain = near_zero(function, x)
            if function == "expm1":
                plain = self.call("exp", argument).text + " - 1"
            return Text(f"CASE WHEN {is_small} THEN {series} ELSE {plain} END")
        if function == "exp" and self._guards_underflow:  # in PostgreSQL an underflow is an error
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

    def matches(self, column: Input, operator: str, key: Key) -> str:
        return self.compare(Text(self._key(column)), operator, Text(self._literal(key)))

    def only_if(self, is_known: str, test: str) -> str:
        return f"(CASE WHEN {is_known} THEN {test} END IS TRUE)"

    def has_value(self, column: Input) -> str:
        if column.type in self.times or column.type == "text":
            return f"{self.cell(column)} IS NOT NULL"
        if column.type == "flag":
            name = self.name(column)
            is_word = f"LOWER({self.as_text(name)}) IN ('true', 'false')"
            return self.logic("or", [is_word, self.is_numeral(name)])
        return self.is_number(column)

    def cell(self, column: Input) -> str:
        name = self.name(column)
        if column.type in self.times:
            return self.times[column.type].format(name)
        if column.type == "text":
            return self.as_label(name)
        if column.type == "flag":  # PostgreSQL casts no boolean to a number
            text = self.as_text(name)
            words = "WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0"
            return f"CASE LOWER({text}) {words} ELSE {self.as_float(text)} END"
        return self.as_float(name)

    def _heading(self, name: str) -> str:
        return self.quote_name(self._tree.headings.get(name, name))

    def _key(self, column: Input) -> str:
        """The cell, in the form that is compared with keys."""
        cell = self.cell(column)
        return f"ROUND({cell} * {MILLISECONDS_PER_DAY})" if column.type in TIME_TYPES else cell

    def _literal(self, key: Key) -> str:
        return self.quote_label(key) if isinstance(key, str) else self.signed_number(key).text

    def _case(
        self, categories: Sequence[Input], values: Mapping[tuple[Key, ...], float], gap: str
    ) -> str:
        """Write a CASE on the first category, whose branches are cases on the others."""
        if not categories:
            return self.signed_number(values[()]).text
        branches: dict[Key, dict[tuple[Key, ...], float]] = {}
        for keys, value in values.items():
            branches.setdefault(keys[0], {})[keys[1:]] = value
        text = f"CASE {self._key(categories[0])}"
        for key, branch in branches.items():
            result = self._case(categories[1:], branch, gap + "  ")
            text += f"{gap}WHEN {self._literal(key)} THEN {result}"
        return text + " END"


class Portable(Sql):
    """The default: right in SQLite, DuckDB and PostgreSQL, and an error in MySQL."""

    def conditions(self) -> list[str]:
        return [_NOT_MYSQL, *super().conditions()] if self._tree.columns else []


def _sqlite_field(code: str) -> str:
    return f"CAST(STRFTIME('%{code}', {_SQLITE_WRITTEN}) AS REAL)"


class Sqlite(Sql):
    extremes: ClassVar[Mapping[str, str]] = {"min": "MIN", "max": "MAX"}
    times: ClassVar[Mapping[str, str]] = {
        "date": _SQLITE_DAYS,
        "written": _SQLITE_DAYS.format(_SQLITE_WRITTEN),
        "clock": _SQLITE_DAYS.format("'1970-01-01 ' || {}"),
        "year": _sqlite_field("Y"),
        "quarter": f"CEIL({_sqlite_field('m')} / 3)",
        "month": _sqlite_field("m"),
        "weekday": f"(({_sqlite_field('w')} + 6) % 7 + 1e0)",  # its Sunday is 0
        "hour": _sqlite_field("H"),
    }


class DuckDb(Sql):
    times: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(TIME_TYPES, "(EPOCH_US({}) / 864e8)"),
        "written": "(EPOCH_US(CAST({} AS TIMESTAMP)) / 864e8)",
        **_EXTRACT,
    }


class Postgres(Sql):
    times: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(TIME_TYPES, _POSTGRES_DAYS),
        "written": _POSTGRES_DAYS.format("CAST({} AS TIMESTAMP)"),
        **_EXTRACT,
        "hour": _EXTRACT["hour"].format("{} + INTERVAL '0'"),  # a DATE alone has no hour
    }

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
