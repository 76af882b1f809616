"""A Python module that imports only `math`. It has `predict`, and for lags `predict_rows`."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from kaiki.data.spelling import free_name
from kaiki.errors import counted, printable
from kaiki.export.inputs import MILLISECONDS_PER_DAY, TIME_TYPES, Input, Key, Lag
from kaiki.export.leaves import Cell, Joined, Match
from kaiki.export.program import Program
from kaiki.export.syntax import Binding, Text
from kaiki.export.tree import Addend, Tree

# How the function reads a cell of each type. Any other goes through `float`.
_READING = {
    "text": "str({})",
    "date": "_days({})",
    "clock": "_clock({})",
    "duration": "({}.total_seconds() / 86400)",
    "written": "_written({})",
    "year": "float({}.year)",
    "quarter": "float(({}.month + 2) // 3)",
    "month": "float({}.month)",
    "weekday": "float({}.isoweekday())",
    "hour": "_hour({})",
}
# What the function itself uses, and so no parameter may hide.
_RESERVED = re.compile(
    r"math|float|str|round|abs|__debug__"
    r"|_missing|_number|_days|_clock|_written|_hour|_fitted|_min|_max|_LEVELS_\d+"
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
_WRITTEN = '''def _written(date):
    """As `_days`, by the date's own clock."""
    return _days(date.replace(tzinfo=None) if hasattr(date, "hour") else date)'''
_HOUR = """def _hour(date):
    return float(getattr(date, "hour", 0))"""
_LAG = '''def _lag(rows, column, count, by):
    """Yield each row's cell from `count` rows before, among those with the same `by`."""
    cells_by_unit = {}
    for row in rows:
        unit = "all" if by is None else row[by]
        cells = [] if _missing(unit) or unit == "" else cells_by_unit.setdefault(unit, [])
        yield cells[-count] if len(cells) >= count else None
        cells.append(row[column])'''

# A column's name, and for an earlier row's cell, its lag.
_Source: TypeAlias = tuple[str, Lag | None]


def as_python(tree: Tree) -> str:
    parameters = _name_parameters(_find_sources(tree))
    python = _Python(parameters)
    functions = [_write_predict(tree, python, parameters)]
    if any(lag for _, lag in parameters):
        functions += [_write_predict_rows(parameters), _LAG]
    supporting = [*python.definitions.values(), *_supporting_functions(tree)]
    return "\n\n\n".join(["import math", *functions, *python.tables, *supporting])


class _Python(Program):
    def __init__(self, parameters: Mapping[_Source, str]) -> None:
        self._parameters = parameters
        self.tables: list[str] = []  # the source of a dict for each look-up written so far
        self.definitions: dict[str, str] = {}  # the source of other names written so far

    def number(self, value: float) -> str:
        return repr(abs(float(value)))

    def cell(self, column: Input) -> str:
        return _READING.get(column.type, "float({})").format(self.parameter(column))

    def parameter(self, column: Input) -> str:
        return self._parameters[column.name, column.lag]

    def has_value(self, column: Input) -> str:
        return f"not _missing({self.parameter(column)})"

    def matches(self, column: Input, operator: str, key: Key) -> str:
        return f"{self._key(column)} {operator} {key!r}"

    def only_if(self, is_known: str, test: str) -> str:
        return self.logic("and", [is_known, test])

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
            self.definitions[name] = f"{name} = {function}"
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
            self.definitions["_number"] = _NUMBER
            return f"_number({self.parameter(column)})"
        if column.type in TIME_TYPES:
            return f"round({self.cell(column)} * {MILLISECONDS_PER_DAY})"
        return self.cell(column)


def _write_predict(tree: Tree, python: _Python, parameters: Mapping[_Source, str]) -> str:
    total = python.total(tree.addends, gap="\n        ").text
    lines = [
        f"def predict({', '.join(parameters.values())}):",
        f"    # {printable(tree.target)}, or NaN for a missing value or an unseen level.",
    ]
    for (column, lag), parameter in parameters.items():
        if lag is not None:
            among = "" if lag.by is None else f", among those with the same {lag.by!r}"
            rows = counted(lag.rows, "row")
            lines.append(f"    # {parameter} is the column {column!r}, {rows} before{among}.")
        elif parameter != column:
            lines.append(f"    # {parameter} is the column {column!r}.")

    cells = [leaf.column for leaf in tree.required if isinstance(leaf, Cell | Match)]
    needed = set(map(python.parameter, [*cells, *tree.categories]))
    if needed:
        in_order = [parameter for parameter in parameters.values() if parameter in needed]
        lines += [f"    if _missing({', '.join(in_order)}):", "        return math.nan"]
    for leaf in tree.required:
        if isinstance(leaf, Joined) or (isinstance(leaf, Match) and leaf.column.type == "text"):
            lines += [f"    if not {python.is_known(leaf)}:", "        return math.nan"]
    for constraint in tree.constraints:
        lines.append(f"    if not {python.holds(constraint)}:")
        lines.append("        return math.nan  # the fit cannot estimate this row")
    if tree.inverse is None:
        lines += ["    return (", f"        {total}", "    )"]
    else:
        lines += ["    _fitted = (", f"        {total}", "    )"]
        lines.append(f"    return {python.undo(tree.inverse, Text('_fitted')).text}")
    return "\n".join(lines)


def _write_predict_rows(parameters: Mapping[_Source, str]) -> str:
    lines = [
        "def predict_rows(rows):",
        "    # A prediction for each row, from old to new. A row is a dict of cells by column.",
        "    rows = list(rows)",
        "    columns = [",
    ]
    for column, lag in parameters:
        if lag is None:
            lines.append(f"        [row[{column!r}] for row in rows],")
        else:
            lines.append(f"        _lag(rows, {column!r}, {lag.rows}, {lag.by!r}),")
    return "\n".join([*lines, "    ]", "    return list(map(predict, *columns))"])


def _supporting_functions(tree: Tree) -> list[str]:
    """Return the source of just those functions that `predict` calls."""
    types: set[str] = {column.type for column in tree.inputs}
    types_served = {
        _MISSING: types,
        _WRITTEN: {"written"},
        _HOUR: {"hour"},
        _DAYS: {"date", "written"},
        _CLOCK: {"date", "written", "clock"},
    }
    return [function for function, served in types_served.items() if types & served]


def _find_sources(tree: Tree) -> list[_Source]:
    """Return the row's own cells in the table's order, and then those of earlier rows."""
    sources = dict.fromkeys((column.name, column.lag) for column in tree.inputs)
    own: list[_Source] = [(name, None) for name in tree.columns if (name, None) in sources]
    return own + [(name, lag) for name, lag in sources if lag is not None]


def _name_parameters(sources: Sequence[_Source]) -> dict[_Source, str]:
    """Give each a distinct identifier. A name that can stand as it is does."""
    parameters = {
        (column, lag): _as_identifier(column if lag is None else f"{column}_lag{lag.rows}")
        for column, lag in sources
    }
    taken = {column for (column, _), parameter in parameters.items() if parameter == column}
    for (column, lag), parameter in parameters.items():
        if parameter != column:
            parameters[column, lag] = free_name(parameter, taken)
            taken.add(parameters[column, lag])
    return parameters


def _as_identifier(name: str) -> str:
    normal = unicodedata.normalize("NFKC", name)  # the form in which Python compares identifiers
    word = "".join(letter if f"a{letter}".isidentifier() else "_" for letter in normal)
    if not word.isidentifier():
        word = "_" + word
    if keyword.iskeyword(word) or _RESERVED.fullmatch(word):
        word += "_"
    return word
