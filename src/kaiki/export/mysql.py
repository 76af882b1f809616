"""One SQL expression for MySQL and MariaDB, whatever their collation and quoting modes."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from kaiki.export.inputs import Input
from kaiki.export.sql import Sql, quote
from kaiki.export.syntax import Text

_DAYS = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 864e8)"
_DAYS_OF_TIME = _DAYS.format("TIMESTAMP('1970-01-01', {})")
_NUMERAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"


class MySql(Sql):
    extremes: ClassVar[Mapping[str, str]] = {"min": "LEAST", "max": "GREATEST"}
    times: ClassVar[Mapping[str, str]] = {
        "date": _DAYS,
        "written": _DAYS,
        "clock": _DAYS_OF_TIME,
        "duration": _DAYS_OF_TIME,
        "year": "(YEAR({}) + 0e0)",
        "quarter": "(QUARTER({}) + 0e0)",
        "month": "(MONTH({}) + 0e0)",
        "weekday": "(WEEKDAY({}) + 1e0)",
        "hour": "(HOUR({}) + 0e0)",
    }

    def quote_name(self, name: str) -> str:
        return quote(name, "`")

    def fold_name(self, name: str) -> str:
        return name.lower()

    def quote_label(self, label: str) -> str:
        """Write any label but plain ASCII as its bytes in hexadecimal.

        A backslash is an escape or not, by `sql_mode`. Other characters depend on the character set
        of the connection.
        """
        if label.isascii() and label.isprintable() and "\\" not in label:
            return quote(label, "'")
        return f"X'{label.encode(errors='surrogatepass').hex()}'"

    def as_float(self, value: str) -> str:
        """COALESCE turns an ENUM into its text. Arithmetic would take its place in the list."""
        return f"(COALESCE({value}) + 0e0)"

    def as_text(self, value: str) -> str:
        return f"CONVERT({value} USING utf8mb4)"

    def as_label(self, value: str) -> str:
        """Bytes, because a collation may ignore letter case, accents and spaces at the end."""
        return f"CAST({self.as_text(value)} AS BINARY)"

    def is_numeral(self, value: str) -> str:
        return f"{self.as_text(value)} REGEXP {_NUMERAL}"

    def is_number(self, column: Input) -> str:
        """MySQL would take a blank or a word for 0."""
        return self.is_numeral(self.name(column))

    def logic(self, operator: str, tests: Sequence[str]) -> str:
        """With lags, multiply or add the tests. MariaDB 10.11 misreads a LAG in a nested OR."""
        if self._order is None or operator == "not":
            return super().logic(operator, tests)
        sign = " * " if operator == "and" else " + "
        return f"({sign.join(f'({test})' for test in tests)} > 0)"

    def call(self, function: str, argument: Text) -> Text:
        """MySQL has no hyperbolic functions.

        Near 0 the exponentials cancel, so a series serves there. Both are within 2e-12 of the true
        value.
        """
        x = self.enclose(argument)
        if function == "cosh":
            return Text(f"((EXP({x}) + EXP(-{x})) / 2)")
        if function == "sinh":
            series = f"{x} * (1 + POWER({x}, 2) / 6)"
            plain = f"(EXP({x}) - EXP(-{x})) / 2"
        elif function == "tanh":
            series = f"{x} * (1 - POWER({x}, 2) / 3)"
            # An overflow is an error, and from 20 on, tanh rounds to 1.
            plain = f"1 - 2 / (EXP(2 * LEAST({x}, 20e0)) + 1)"
        else:
            return super().call(function, argument)
        return Text(f"CASE WHEN ABS({x}) < 1e-4 THEN {series} ELSE {plain} END")
