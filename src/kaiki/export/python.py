"""A Python module with one function, `predict`, that imports nothing but `math`."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence

from kaiki.errors import printable
from kaiki.export.syntax import Binding, Program, Text
from kaiki.export.tree import MILLISECONDS, TIMED, Addend, Input, Tree

_READING = {
    "text": "str({})",
    "date": "_days({})",
    "clock": "_clock({})",
    "duration": "({}.total_seconds() / 86400)",
}
# What the function itself uses, and so no parameter may hide.
_USED = re.compile(r"math|float|str|round|abs|__debug__|_missing|_number|_days|_clock|_LEVELS_\d+")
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
    seconds = ((days * 24 + time.hour) * 60 + time.minute) * 60 + time.second - int(zone.total_seconds() if zone else 0)
    return (seconds * 10**6 + time.microsecond) / 86_400_000_000'''
_DAYS = '''def _days(date):
    """A date, with any time of day, as days since 1970-01-01."""
    days = date.toordinal() - 719_163
    return _clock(date, days) if hasattr(date, "hour") else float(days)'''


def as_python(tree: Tree) -> str:
    parameters = _parameters(tree.columns)
    python, listed = _Python(tree.numbers, parameters), ", ".join(parameters.values())
    total = python.total(tree.addends, "\n        ").text
    lines = [
        f"def predict({listed}):",
        f"    # {printable(tree.target)}, or NaN for a missing value or an unseen level.",
    ]
    lines += [
        f"    # {new} is the column {name!r}." for name, new in parameters.items() if new != name
    ]
    lines += [f"    if _missing({listed}):", "        return math.nan"] if parameters else []
    for constraint in tree.constraints:
        lines.append(f"    if not {python.holds(constraint)}:")
        lines.append("        return math.nan  # the fit cannot estimate this row")
    lines += ["    return (", f"        {total}", "    )"]
    types = {column.type for column in (*tree.numbers.values(), *tree.categories)}
    coded = {column.type for column in tree.categories} & {"number"}
    needed = {
        _MISSING: types,
        _NUMBER: coded,
        _DAYS: types & {"date"},
        _CLOCK: types & {"date", "clock"},
    }
    return "\n\n\n".join(
        ["import math", "\n".join(lines), *python.tables, *filter(needed.get, needed)]
    )


class _Python(Program):
    def __init__(self, numbers: Mapping[str, Input], parameters: Mapping[str, str]) -> None:
        self._numbers, self._parameters = numbers, parameters
        self.tables: list[str] = []

    def number(self, value: float) -> str:
        return repr(abs(float(value)))

    def column(self, name: str) -> Text:
        return Text(self._cell(self._numbers[name]))

    def call(self, function: str, argument: Text) -> Text:
        return Text(f"{'' if function == 'abs' else 'math.'}{function}({argument.text})")

    def power(self, base: Text, exponent: Text, whole: int | None) -> Text:
        if whole is None:  # where ** might give a complex number
            return Text(f"math.pow({base.text}, {exponent.text})")
        return Text(f"{self.enclosed(base)} ** {whole}", Binding.POWER)

    def lookup(self, addend: Addend) -> Text:
        name, alone = f"_LEVELS_{len(self.tables) + 1}", len(addend.categories) == 1
        rows = [
            f"    {keys[0] if alone else keys!r}: {value!r},\n"
            for keys, value in addend.coefficients.items()
        ]
        self.tables.append(f"{name} = {{\n{''.join(rows)}}}")
        keys = ", ".join(map(self._key, addend.categories))
        default = "0.0" if addend.sparse else "math.nan"
        return Text(f"{name}.get({keys if alone else f'({keys})'}, {default})")

    def _key(self, column: Input) -> str:
        if column.type == "number":
            return f"_number({self._parameters[column.name]})"
        return (
            f"round({self._cell(column)} * {MILLISECONDS})"
            if column.type in TIMED
            else self._cell(column)
        )

    def _cell(self, column: Input) -> str:
        return _READING.get(column.type, "float({})").format(self._parameters[column.name])


def _parameters(columns: Sequence[str]) -> dict[str, str]:
    """A distinct identifier for each column. One that can stand as it is does. Python compares them in NFKC."""

    def identifier(name: str) -> str:
        word = "".join(
            c if f"a{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name)
        )
        word = word if word.isidentifier() else "_" + word
        return word + "_" if keyword.iskeyword(word) or _USED.fullmatch(word) else word

    parameters = {name: identifier(name) for name in columns}
    taken = {name for name, word in parameters.items() if word == name}
    for name, word in parameters.items():
        if word != name:
            while word in taken:
                word += "_"
            parameters[name] = word
            taken.add(word)
    return parameters
