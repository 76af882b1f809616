"""A Python module with one function, `predict`, that imports nothing but `math`."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence

from kaiki.errors import printable
from kaiki.export.inputs import MILLISECONDS_PER_DAY, TIME_TYPES, Input
from kaiki.export.syntax import Binding, Program, Text
from kaiki.export.tree import Addend, Tree

# How the function reads a cell of each type. Any other goes through `float`.
_READING = {
    "text": "str({})",
    "date": "_days({})",
    "clock": "_clock({})",
    "duration": "({}.total_seconds() / 86400)",
}
# What the function itself uses, and so no parameter may hide.
_RESERVED = re.compile(
    r"math|float|str|round|abs|__debug__|_missing|_number|_days|_clock|_fitted|_min|_max|_LEVELS_\d+"
)

# The source of the functions that an export may need beside `predict`.
_MISSING = """def _missing(*cells):
    return any(type(cell).__name__ in ("NoneType", "NAType") or cell != cell for cell in cells)"""
_NUMBER = """def _number(cell):
    try:
        return float(cell)
    except ValueError:
        return None"""
_CLOCK = '''def _clock(time, days=0):
    """A time of day, as a share of the day in UTC if it has a zone, after some whole days."""
    zone = time.utcoffset()
    seconds = ((days * 24 + time.hour) * 60 + time.minute) * 60 + time.second \
- int(zone.total_seconds() if zone else 0)
    return (seconds * 10**6 + time.microsecond) / 86_400_000_000'''
_DAYS = '''def _days(date):
    """A date, with any time of day, as days since 1970-01-01."""
    days = date.toordinal() - 719_163
    return _clock(date, days) if hasattr(date, "hour") else float(days)'''


def as_python(tree: Tree) -> str:
    parameters = _name_parameters(tree.columns)
    python = _Python(tree.numbers, parameters)
    predict = _write_predict(tree, python, parameters)
    functions = [*python.aliases.values(), *_supporting_functions(tree)]
    return "\n\n\n".join(["import math", predict, *python.tables, *functions])


class _Python(Program):
    def __init__(self, numbers: Mapping[str, Input], parameters: Mapping[str, str]) -> None:
        self._numbers = numbers
        self._parameters = parameters
        self.tables: list[str] = []  # the source of a dict for each look-up written so far
        self.aliases: dict[str, str] = {}  # for each built-in that a parameter hides, its source

    def number(self, value: float) -> str:
        return repr(abs(float(value)))

    def column(self, name: str) -> Text:
        return Text(self._cell(self._numbers[name]))

    def call(self, function: str, argument: Text) -> Text:
        name = "abs" if function == "abs" else f"math.{function}"
        return Text(f"{name}({argument.text})")

    def power(self, base: Text, exponent: Text, integer: int | None) -> Text:
        if integer is None:  # where ** might give a complex number
            return Text(f"math.pow({base.text}, {exponent.text})")
        return Text(f"{self.enclose(base)} ** {integer}", Binding.POWER)

    def extreme(self, function: str, arguments: Sequence[Text]) -> Text:
        name = function
        if function in self._parameters.values():
            name = f"_{function}"
            self.aliases[function] = f"{name} = {function}"
        return Text(f"{name}({', '.join(argument.text for argument in arguments)})")

    def logic(self, operator: str, tests: Sequence[str]) -> str:
        if operator == "not":
            return f"(not {tests[0]})"
        return f"({f' {operator} '.join(tests)})"

    def one_if(self, test: str) -> str:
        return f"float({test})"

    def lookup(self, addend: Addend) -> Text:
        name = f"_LEVELS_{len(self.tables) + 1}"
        has_tuple_keys = len(addend.categories) > 1
        lines = [f"{name} = {{"]
        for keys, value in addend.coefficients.items():
            lines.append(f"    {keys if has_tuple_keys else keys[0]!r}: {value!r},")
        self.tables.append("\n".join([*lines, "}"]))

        key = ", ".join(map(self._key, addend.categories))
        if has_tuple_keys:
            key = f"({key})"
        default = "0.0" if addend.sparse else "math.nan"
        return Text(f"{name}.get({key}, {default})")

    def _key(self, column: Input) -> str:
        if column.type == "number":
            return f"_number({self._parameters[column.name]})"
        if column.type in TIME_TYPES:
            return f"round({self._cell(column)} * {MILLISECONDS_PER_DAY})"
        return self._cell(column)

    def _cell(self, column: Input) -> str:
        template = _READING.get(column.type, "float({})")
        return template.format(self._parameters[column.name])


def _write_predict(tree: Tree, python: _Python, parameters: Mapping[str, str]) -> str:
    total = python.total(tree.addends, gap="\n        ").text
    arguments = ", ".join(parameters.values())
    lines = [
        f"def predict({arguments}):",
        f"    # {printable(tree.target)}, or NaN for a missing value or an unseen level.",
    ]
    for column, parameter in parameters.items():
        if parameter != column:
            lines.append(f"    # {parameter} is the column {column!r}.")
    if parameters:
        lines.append(f"    if _missing({arguments}):")
        lines.append("        return math.nan")
    for constraint in tree.constraints:
        lines.append(f"    if not {python.holds(constraint)}:")
        lines.append("        return math.nan  # the fit cannot estimate this row")
    if tree.inverse is None:
        lines += ["    return (", f"        {total}", "    )"]
    else:
        lines += ["    _fitted = (", f"        {total}", "    )"]
        lines.append(f"    return {python.undo(tree.inverse, Text('_fitted')).text}")
    return "\n".join(lines)


def _supporting_functions(tree: Tree) -> list[str]:
    """Return the source of just those functions that `predict` calls."""
    types = {column.type for column in (*tree.numbers.values(), *tree.categories)}
    functions = []
    if types:
        functions.append(_MISSING)
    if any(column.type == "number" for column in tree.categories):
        functions.append(_NUMBER)
    if "date" in types:
        functions.append(_DAYS)
    if "date" in types or "clock" in types:
        functions.append(_CLOCK)
    return functions


def _name_parameters(columns: Sequence[str]) -> dict[str, str]:
    """Give each column a distinct identifier. A name that can stand as it is does."""
    parameters = {column: _as_identifier(column) for column in columns}
    taken = {column for column, parameter in parameters.items() if parameter == column}
    for column, parameter in parameters.items():
        if parameter == column:
            continue
        while parameter in taken:
            parameter += "_"
        parameters[column] = parameter
        taken.add(parameter)
    return parameters


def _as_identifier(name: str) -> str:
    normal = unicodedata.normalize("NFKC", name)  # the form in which Python compares identifiers
    word = "".join(letter if f"a{letter}".isidentifier() else "_" for letter in normal)
    if not word.isidentifier():
        word = "_" + word
    if keyword.iskeyword(word) or _RESERVED.fullmatch(word):
        word += "_"
    return word
