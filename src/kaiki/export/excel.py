"""One spreadsheet formula, as an English-language Excel writes it."""

import re
from collections.abc import Mapping, Sequence

from kaiki.errors import LimitError, UsageError, listed, quoted
from kaiki.export.syntax import Binding, Program, Text, near_zero
from kaiki.export.tree import MILLISECONDS, Addend, Input, Key, Tree

# Excel's limits. Lengths are in UTF-16, where a character may take two places.
_MOST_CHARACTERS, _MOST_NESTED, _MOST_ARGUMENTS, _LONGEST_STRING, _DIGITS = 8_192, 64, 255, 255, 15
# A cell on any sheet, a defined name, or a table's column in this row.
_REFERENCE = re.compile(
    r"((\w+|'([^'\"\n]|'')+')!)?(\$?[A-Za-z]{1,3}\$?[1-9]\d*|[^\W\d][\w.]*)|\w*\[@([\w ]+|\[[^\[\]'#@\"\0-\x1f]+\])\]"
)
_CONTROL = re.compile("([\0-\x1f\x7f-\x9f])")


def cell_references(columns: Sequence[str], given: Mapping[str, str] | None) -> dict[str, str]:
    """Where the formula finds each column: as given, or else side by side from A2."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise UsageError('Give the cells by column, as in cells={"size": "B2"}.')
    cells = {name: _letters(index) + "2" for index, name in enumerate(columns)}
    for name, cell in given.items():
        if name not in cells:
            raise UsageError(
                f"The model reads no column {quoted(str(name))}. It reads {listed(columns) or 'none'}."
            )
        if not (isinstance(cell, str) and _REFERENCE.fullmatch(cell)):
            raise UsageError(
                f"{quoted(str(cell))} is not a cell. Write it like B2, Sheet2!$B$2 or [@size]."
            )
        cells[name] = cell
    owners: dict[str, str] = {}
    for name, cell in cells.items():
        if (owner := owners.setdefault(cell.replace("$", "").upper(), name)) != name:
            raise UsageError(
                f"{listed([owner, name])} would both be in {cell}. Give each a cell of its own."
            )
    return cells


def as_excel(tree: Tree, cells: Mapping[str, str]) -> str:
    excel = _Excel(tree.numbers, cells)
    formula = excel.total(
        [addend for addend in tree.addends if any(addend.coefficients.values())]
    ).text
    if tests := excel.tests(tree):
        formula = f'IF(IFERROR({"*".join(tests)},0),{formula},"")'
    if (length := _length(formula) + 1) > _MOST_CHARACTERS:
        raise LimitError(
            f"The formula would have {length:,} characters, and a spreadsheet's cell holds {_MOST_CHARACTERS:,}. "
            "Fit fewer terms or levels, or export SQL or Python."
        )
    if _nesting(formula) > _MOST_NESTED:
        raise LimitError(
            f"A spreadsheet nests at most {_MOST_NESTED} functions. Nest fewer, or export Python."
        )
    return "=" + formula


class _Excel(Program):
    space = ""

    def __init__(self, numbers: Mapping[str, Input], cells: Mapping[str, str]) -> None:
        self._numbers, self._cells = numbers, cells

    def number(self, value: float) -> str:
        return self.coefficient(value, 0)

    def coefficient(self, value: float, slack: float) -> str:
        return _numbers([value], slack, "{}")

    def column(self, name: str) -> Text:
        return Text(self._cell(self._numbers[name]))

    def call(self, function: str, argument: Text) -> Text:
        if function in ("log1p", "expm1"):
            return Text(f"IF({','.join(near_zero(function, self.enclosed(argument)))})")
        return Text(
            {"log": "LN({})", "log2": "LOG({},2)"}.get(function, function.upper() + "({})").format(
                argument.text
            )
        )

    def power(self, base: Text, exponent: Text, whole: int | None) -> Text:
        return Text(f"{self.enclosed(base)}^{self.enclosed(exponent)}", Binding.POWER)

    def lookup(self, addend: Addend) -> Text:
        values = {keys: value for keys, value in addend.coefficients.items() if value}
        return self._matching(addend.categories, values, addend.slack)

    def tests(self, tree: Tree) -> list[str]:
        """Factors that are 0, or an error, unless the row has a prediction. Arithmetic takes a blank for 0."""
        counted = [self._cells[name] for name, kind in tree.numbers.values() if kind != "flag"]
        runs = [counted[i : i + _MOST_ARGUMENTS] for i in range(0, len(counted), _MOST_ARGUMENTS)]
        tests = [f"(COUNT({','.join(run)})={len(run)})" for run in runs]
        # COUNT passes over booleans, and over codes that are kept as text.
        loose = [x for x in tree.numbers.values() if x.type == "flag"] + [
            x for x in tree.categories if x.type != "text"
        ]
        tests += [f'({self._cells[name]}<>"")*ISNUMBER({self._cells[name]}+0)' for name, _ in loose]
        for categories, known in {
            x.categories: x.coefficients for x in tree.addends if x.categories
        }.items():
            tests.append(self._matching(categories, dict.fromkeys(known, 1.0), 0).text)
        return tests + [f"({self.holds(constraint)})" for constraint in tree.constraints]

    def _cell(self, column: Input) -> str:
        """A cell shown as 15% holds 0.15. DATE serves a workbook that counts from 1900 or from 1904."""
        return {"date": "({}-DATE(1970,1,1))", "percent": "({}*100)"}.get(column.type, "{}").format(
            self._cells[column.name]
        )

    def _matching(
        self, categories: Sequence[Input], values: Mapping[tuple[Key, ...], float], slack: float
    ) -> Text:
        """The value for a row's levels, or 0. An array holds only plain strings, so any other has a term to itself."""
        plain = {
            keys: all(not isinstance(key, str) or len(_pieces(key)) == 1 for key in keys)
            for keys in values
        }
        runs = [
            [keys for keys in values if plain[keys]],
            *([keys] for keys in values if not plain[keys]),
        ]
        terms = []
        for run in filter(None, runs):
            array = "{{{}}}" if len(run) > 1 else "{}"
            tests = [
                self._equal(x, [keys[i] for keys in run], array) for i, x in enumerate(categories)
            ]
            weights = [values[keys] for keys in run]
            product = "*".join(
                [*tests, "1" if set(weights) == {1} else _numbers(weights, slack, array)]
            )
            terms.append(f"SUMPRODUCT({product})")
        return Text(terms[0] if len(terms) == 1 else f"({'+'.join(terms)})")

    def _equal(self, column: Input, keys: Sequence[Key], array: str) -> str:
        """For text this takes EXACT: = ignores letter case, and look-ups take * and ? for wildcards."""
        cell = self._cell(column)
        if column.type == "text":
            return f"EXACT({cell},{array.format(','.join('&'.join(_pieces(str(key))) for key in keys))})"
        value = f"{cell}+0" if column.type == "number" else f"ROUND({cell}*{MILLISECONDS},0)"
        return f"({value}={_numbers([float(key) for key in keys], 0, array)})"


def _numbers(values: Sequence[float], slack: float, array: str) -> str:
    """Excel reads only 15 digits of a number. Where more are needed, the rest is added to it."""

    def written(numbers: Sequence[float]) -> str:
        return array.format(",".join(f"{number:.{_DIGITS}G}" for number in numbers))

    rests = [value - float(f"{value:.{_DIGITS}G}") for value in values]
    if max(map(abs, rests)) <= slack:
        return written(values)
    return f"({written(values)}+{written([float(f'{rest:.3G}') for rest in rests])})"


def _pieces(text: str) -> list[str]:
    """Strings, and calls that give control characters, which come to the text when joined."""
    if _length(text.replace('"', '""')) <= _LONGEST_STRING and not _CONTROL.search(text):
        return ['"' + text.replace('"', '""') + '"']
    if len(text) == 1:
        return ['""', f"UNICHAR({ord(text)})" if text > "\x7f" else f"CHAR({ord(text)})"]
    parts = (
        _CONTROL.split(text)
        if _CONTROL.search(text)
        else [text[: len(text) // 2], text[len(text) // 2 :]]
    )
    return [piece for part in parts if part for piece in _pieces(part)]


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _nesting(formula: str) -> int:
    opened: list[bool] = []  # for each open bracket, whether it is a function's
    most = 0
    for mark in re.findall(r"\w?\(|\)", re.sub(r"\"[^\"]*\"|'[^']*'", "", formula)):
        opened = opened[:-1] if mark == ")" else [*opened, len(mark) > 1]
        most = max(most, sum(opened))
    return most


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
