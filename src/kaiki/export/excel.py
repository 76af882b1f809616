"""One spreadsheet formula, as an English-language Excel writes it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from kaiki.errors import LimitError, UsageError, listed, quoted
from kaiki.export.inputs import MILLISECONDS_PER_DAY, TIME_TYPES, Input, Key
from kaiki.export.leaves import Cell
from kaiki.export.program import Program
from kaiki.export.syntax import Binding, Text, near_zero, split_into_pieces
from kaiki.export.tree import Addend, Tree

# Excel's limits. Lengths are in UTF-16, where a character may take two places.
_MOST_CHARACTERS = 8_192
_MOST_NESTED = 64
_MOST_ARGUMENTS = 255
_LONGEST_STRING = 255
_DIGITS = 15  # that it reads of a number

_SHEET = r"(\w+|'([^'\"\n]|'')+')!"
_CELL = r"\$?[A-Za-z]{1,3}\$?[1-9]\d*"
_DEFINED_NAME = r"[^\W\d][\w.]*"
_TABLE_COLUMN = r"\w*\[@([\w ]+|\[[^\[\]'#@\"\0-\x1f]+\])\]"  # in the formula's own row
_REFERENCE = re.compile(f"({_SHEET})?({_CELL}|{_DEFINED_NAME})|{_TABLE_COLUMN}")
_PLAIN_CELL = re.compile(rf"(?P<sheet>{_SHEET})?(?P<column>\$?[A-Za-z]{{1,3}})(?P<row>[1-9]\d*)")
# How the formula reads a cell of each type. Any other stands as it is.
_READING = {
    "flag": "({}+0)",  # comparisons, MIN and MAX do not take TRUE for 1
    "percent": "({}*100)",  # a cell shown as 15% holds 0.15
    "date": "({}-DATE(1970,1,1))",  # DATE serves a workbook that counts from 1900 or from 1904
    "written": "({}-DATE(1970,1,1))",
    "year": "YEAR({})",
    "quarter": "ROUNDUP(MONTH({})/3,0)",
    "month": "MONTH({})",
    "weekday": "WEEKDAY({},2)",
    "hour": "HOUR({})",
}
_CONTROL = re.compile("([\0-\x1f\x7f-\x9f])")


def cell_references(columns: Sequence[str], given: Mapping[str, str] | None) -> dict[str, str]:
    """Return where the formula finds each column: as given, or else side by side from A2."""
    if given is None:
        given = {}
    if not isinstance(given, Mapping):
        raise UsageError('Give the cells by column, as in cells={"size": "B2"}.')
    cells = {name: _column_letters(index) + "2" for index, name in enumerate(columns)}
    for name, cell in given.items():
        if name not in cells:
            raise UsageError(
                f"The model reads no column {quoted(str(name))}. "
                f"It reads {listed(columns) or 'none'}."
            )
        if not (isinstance(cell, str) and _REFERENCE.fullmatch(cell)):
            raise UsageError(
                f"{quoted(str(cell))} is not a cell. Write it like B2, Sheet2!$B$2 or [@size]."
            )
        cells[name] = cell
    _refuse_shared_cells(cells)
    return cells


def _refuse_shared_cells(cells: Mapping[str, str]) -> None:
    owners: dict[str, str] = {}
    for name, cell in cells.items():
        owner = owners.setdefault(cell.replace("$", "").upper(), name)
        if owner != name:
            raise UsageError(
                f"{listed([owner, name])} would both be in {cell}. Give each a cell of its own."
            )


def as_excel(tree: Tree, cells: Mapping[str, str]) -> str:
    excel = _Excel(cells)
    nonzero = [addend for addend in tree.addends if any(addend.coefficients.values())]
    body = excel.undo(tree.inverse, excel.total(nonzero)).text
    conditions = excel.conditions(tree)
    if conditions:
        body = f'IF(IFERROR({"*".join(conditions)},0),{body},"")'
    formula = "=" + body

    length = _utf16_length(formula)
    if length > _MOST_CHARACTERS:
        raise LimitError(
            f"The formula would have {length:,} characters, and a spreadsheet's cell holds "
            f"{_MOST_CHARACTERS:,}. Fit fewer terms or levels, or export SQL or Python."
        )
    if _nesting_depth(formula) > _MOST_NESTED:
        raise LimitError(
            f"A spreadsheet nests at most {_MOST_NESTED} functions. Nest fewer, or export Python."
        )
    return formula


class _Excel(Program):
    space = ""
    signs: ClassVar[Mapping[str, str]] = {"==": "=", "!=": "<>"}

    def __init__(self, cells: Mapping[str, str]) -> None:
        self._cells = cells

    def number(self, value: float) -> str:
        return self.coefficient(value, slack=0)

    def coefficient(self, value: float, slack: float) -> str:
        return _write_numbers([value], slack)

    def cell(self, column: Input) -> str:
        return _READING.get(column.type, "{}").format(self._reference(column))

    def has_value(self, column: Input) -> str:
        """COUNT would pass over booleans, and over numbers that are kept as text."""
        cell = self._reference(column)
        if column.type == "text":
            return f'({cell}<>"")'
        return f'IFERROR(({cell}<>"")*ISNUMBER({cell}+0),0)'

    def matches(self, column: Input, operator: str, key: Key) -> str:
        return self._compare_with_keys(column, operator, [key])

    def only_if(self, is_known: str, test: str) -> str:
        return f"IFERROR(IF({is_known},{test},FALSE),FALSE)"

    def call(self, function: str, argument: Text) -> Text:
        if function in ("log1p", "expm1"):
            is_small, series, plain = near_zero(function, self.enclose(argument))
            return Text(f"IF({is_small},{series},{plain})")
        if function == "log2":
            return Text(f"LOG({argument.text},2)")
        name = "LN" if function == "log" else function.upper()
        return Text(f"{name}({argument.text})")

    def power(self, base: Text, exponent: Text, integer: int | None) -> Text:
        return Text(f"{self.enclose(base)}^{self.enclose(exponent)}", Binding.POWER)

    def extreme(self, function: str, arguments: Sequence[Text]) -> Text:
        return Text(_write_call(function, [argument.text for argument in arguments]))

    def logic(self, operator: str, tests: Sequence[str]) -> str:
        return _write_call(operator, tests)

    def one_if(self, test: str) -> str:
        return f"IF({test},1,0)"

    def lookup(self, addend: Addend) -> Text:
        nonzero = {keys: value for keys, value in addend.coefficients.items() if value}
        return self._select(addend.categories, nonzero, addend.slack)

    def conditions(self, tree: Tree) -> list[str]:
        """Write factors that are 0, or an error, unless the row has a prediction."""
        conditions = self._cells_hold_values(tree)
        seen = {addend.categories: addend.coefficients for addend in tree.addends}
        for categories, combinations in seen.items():
            if categories:
                ones = dict.fromkeys(combinations, 1.0)
                conditions.append(self._select(categories, ones, slack=0).text)
        return conditions + [f"({self.holds(constraint)})" for constraint in tree.constraints]

    def _cells_hold_values(self, tree: Tree) -> list[str]:
        """Write tests of the cells. Without them, arithmetic would take a blank for 0."""
        counted = []
        tests = []
        for leaf in tree.required:
            if isinstance(leaf, Cell) and leaf.column.type != "flag":
                counted.append(self._reference(leaf.column))
            else:
                tests.append(self.is_known(leaf))
        for cells in split_into_pieces(list(dict.fromkeys(counted)), _MOST_ARGUMENTS):
            tests.append(f"(COUNT({','.join(cells)})={len(cells)})")
        tests += [self.has_value(column) for column in tree.categories if column.type != "text"]
        return list(dict.fromkeys(tests))

    def _reference(self, column: Input) -> str:
        """Write where a cell is. An earlier row that is above row 2 gives an error."""
        if column.lag is None:
            return self._cells[column.name]
        cells = self._range_from_top(column.name)
        row = f"ROWS({cells})-{column.lag.rows}"
        if column.lag.by is not None:
            units = self._range_from_top(column.lag.by)
            unit = self._cells[column.lag.by]
            same_unit = f'EXACT({units}&"",{unit}&"")*({units}<>"")*ROW({units})'
            row = f"SUMPRODUCT(LARGE({same_unit},{column.lag.rows + 1}))"
        return f"INDEX({cells},IF({row}<2,NA(),{row}))"

    def _range_from_top(self, name: str) -> str:
        """Write the range from row 1 to a column's cell. It grows as the formula is filled down."""
        cell = _PLAIN_CELL.fullmatch(self._cells[name])
        if cell is None:
            raise UsageError(
                f"A lag or a diff reads the cells above {quoted(name)}, so its cell must be "
                f"written like B2 or $B2, and not {quoted(self._cells[name])}."
            )
        return f"{cell['sheet'] or ''}{cell['column']}$1:{cell['column']}{cell['row']}"

    def _select(
        self, categories: Sequence[Input], values: Mapping[tuple[Key, ...], float], slack: float
    ) -> Text:
        """Write the value for a row's levels, or 0 if there is none."""
        terms = []
        for combinations in _group_into_arrays(values):
            factors = [
                self._compare_with_keys(column, "==", [keys[position] for keys in combinations])
                for position, column in enumerate(categories)
            ]
            weights = [values[keys] for keys in combinations]
            factors.append("1" if set(weights) == {1} else _write_numbers(weights, slack))
            terms.append(f"SUMPRODUCT({'*'.join(factors)})")
        return Text(terms[0] if len(terms) == 1 else f"({'+'.join(terms)})")

    def _compare_with_keys(self, column: Input, operator: str, keys: Sequence[Key]) -> str:
        """Write a comparison of the row's cell with each key."""
        cell = self.cell(column)
        if column.type == "text":
            # = ignores letter case, and the look-up functions take * and ? for wildcards.
            labels = ["&".join(_split_string(str(key))) for key in keys]
            return f"EXACT({cell},{_write_array(labels)})"
        if column.type in TIME_TYPES:
            value = f"ROUND({cell}*{MILLISECONDS_PER_DAY},0)"
        else:
            value = f"{cell}+0"
        numbers = _write_numbers([float(key) for key in keys], slack=0)
        return f"({self.compare(Text(value), operator, Text(numbers))})"


def _write_call(function: str, arguments: Sequence[str]) -> str:
    """Write MIN, MAX, AND, OR or NOT. Too many arguments are taken in pieces."""
    if len(arguments) > _MOST_ARGUMENTS:
        pieces = split_into_pieces(arguments, _MOST_ARGUMENTS)
        arguments = [_write_call(function, piece) for piece in pieces]
    return f"{function.upper()}({','.join(arguments)})"


def _group_into_arrays(combinations: Iterable[tuple[Key, ...]]) -> list[list[tuple[Key, ...]]]:
    """An array holds only literals, so a label that is joined from pieces stands alone."""
    literals = []
    alone = []
    for keys in combinations:
        if any(isinstance(key, str) and len(_split_string(key)) > 1 for key in keys):
            alone.append([keys])
        else:
            literals.append(keys)
    return [literals, *alone] if literals else alone


def _write_array(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else "{" + ",".join(items) + "}"


def _write_numbers(values: Sequence[float], slack: float) -> str:
    """Write an array. If its first 15 digits are not within `slack`, add a second with the rest."""
    leading = [f"{value:.{_DIGITS}G}" for value in values]
    remainders = [value - float(text) for value, text in zip(values, leading, strict=True)]
    if max(map(abs, remainders)) <= slack:
        return _write_array(leading)
    rounded = [float(f"{remainder:.3G}") for remainder in remainders]
    trailing = [f"{remainder:.{_DIGITS}G}" for remainder in rounded]
    return f"({_write_array(leading)}+{_write_array(trailing)})"


def _split_string(text: str) -> list[str]:
    """Return short literals, and calls that give control characters, which join to the text."""
    escaped = text.replace('"', '""')
    if not _CONTROL.search(text):
        if _utf16_length(escaped) <= _LONGEST_STRING:
            return [f'"{escaped}"']
        middle = len(text) // 2
        return _split_string(text[:middle]) + _split_string(text[middle:])
    if len(text) == 1:
        function = "CHAR" if text.isascii() else "UNICHAR"
        return ['""', f"{function}({ord(text)})"]
    return [piece for part in _CONTROL.split(text) if part for piece in _split_string(part)]


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _nesting_depth(formula: str) -> int:
    """Count the most function calls that are open at once. Plain brackets do not count."""
    unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "", formula)
    depths = [0]  # outside all brackets, and then inside each one that is open
    deepest = 0
    for bracket in re.findall(r"\w?\(|\)", unquoted):
        if bracket == "(":
            depths.append(depths[-1])
        elif bracket != ")":
            depths.append(depths[-1] + 1)
        elif len(depths) > 1:  # the name of a table's column may hold a stray one
            depths.pop()
        deepest = max(deepest, depths[-1])
    return deepest


def _column_letters(index: int) -> str:
    """A for 0, Z for 25, AA for 26."""
    quotient, remainder = divmod(index, 26)
    prefix = _column_letters(quotient - 1) if quotient else ""
    return prefix + chr(ord("A") + remainder)
