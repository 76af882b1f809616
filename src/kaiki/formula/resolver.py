"""From arithmetic as it was written, to arithmetic on the columns of one table."""

import math
from collections.abc import Callable, Collection, Iterable

from kaiki.data import Kind
from kaiki.data.grammar.dates import read_date
from kaiki.errors import DataError, FormulaError, listed, printable, quoted
from kaiki.formula import calendar
from kaiki.formula.expression import (
    EXTREMES,
    MIRRORED,
    Call,
    Comparison,
    Derived,
    Expression,
    Logical,
    Name,
    Not,
    Number,
    Pi,
    Text,
    definitions,
    is_lag,
    names,
    operands,
    with_operands,
)
from kaiki.formula.parser import rebuild_arithmetic
from kaiki.formula.splines import resolve_spline


class Resolver:
    """Gives each name the table's own spelling, and makes `Derived` what arithmetic cannot give.

    `find` and `kind` are those of a `Source`, whose names are the `columns`.
    """

    def __init__(
        self, columns: Collection[str], find: Callable[[str], str], kind: Callable[[str], Kind]
    ) -> None:
        self._columns = columns
        self._find = find
        self._ask_kind = kind
        self._kinds: dict[str, Kind] = {}
        self.definitions: dict[str, Expression] = {}  # of each derived column, by its name
        self._used: set[str] = set()  # the table's own columns

    def resolve_column(self, node: Name) -> Name:
        name = self._find(node.name)
        self._used.add(name)
        self._refuse_twin(name)
        return node if name == node.name else Name(name)

    def resolve(self, node: Expression) -> Expression:
        """Return the node as plain arithmetic, with I() removed."""
        match node:
            case Name("pi") | Number(math.pi) if "pi" not in self._columns:
                return Pi()
            case Name():
                return self.resolve_column(node)
            case Comparison():
                return self._resolve_comparison(node)
            case Call(function) if function in calendar.PARTS:
                return self._resolve_calendar_part(node)
            case Call() if is_lag(node):
                return self._resolve_lag(node)
            case Call("spline") if node.keyword("term"):  # as a saved model has it
                return resolve_spline(node, self.resolve)
            case Text():
                raise FormulaError(
                    f"The text {printable(node.text[:60])} can only be compared with a column, as "
                    'in g == "a". Put `backticks` around the name of a column.'
                )
        parts = []
        for operand in operands(node):  # a comprehension would double the depth of the stack
            parts.append(self.resolve(operand))
        if isinstance(node, Logical) and names(*parts):
            # It may have a value where a cell is missing, and later stages drop any such row.
            return self.derive(with_operands(node, parts))
        if isinstance(node, Logical | Not) or (
            isinstance(node, Call) and node.function in EXTREMES
        ):
            return with_operands(node, parts)
        return rebuild_arithmetic(node, parts)

    def resolve_condition(self, node: Expression) -> Expression:
        """Return the condition that chooses rows."""
        condition = self.resolve(node)
        if not names(condition):
            raise FormulaError(f"The condition {quoted(node.text)} uses no column.")
        if self._is_text(condition):
            raise FormulaError(
                f"{quoted(condition.text)} holds text, so it is no condition. Compare it with a "
                f'level, as in {printable(condition.text)} == "a".'
            )
        if isinstance(condition, Derived) and isinstance(condition.definition, Logical):
            return condition.definition  # which spares a column
        return condition

    def trace(
        self, roots: Iterable[Expression], columns: Iterable[str], where: Expression | None
    ) -> tuple[dict[str, Expression], dict[str, Kind]]:
        """Return `Design.derived` and `Design.raw`, for the expressions and columns in use."""
        conditions = [] if where is None else [where]
        if not self.definitions and not conditions:
            return {}, {}
        named = [Derived.of(self.definitions[name]) for name in columns if name in self.definitions]
        derived = definitions(*roots, *named, *conditions)
        read = names(*derived.values(), *conditions)
        return derived, {name: self.kind(name) for name in read if name not in derived}

    def derive(self, definition: Expression) -> Derived:
        """Return the column that holds the value of a resolved expression."""
        if isinstance(definition, Derived):
            return definition
        self.definitions[definition.text] = definition
        self._refuse_twin(definition.text)
        return Derived.of(definition)

    def kind(self, name: str) -> Kind:
        """Return what a column holds. The table is asked once, since it may have to open files."""
        if name not in self._kinds:
            self._kinds[name] = Kind.NUMBER if name in self.definitions else self._ask_kind(name)
        return self._kinds[name]

    def _refuse_twin(self, name: str) -> None:
        if name in self.definitions and name in self._used:
            raise FormulaError(
                f"{quoted(name)} is used both as a column's name and as an expression. Rename the "
                "column."
            )

    def _resolve_calendar_part(self, node: Call) -> Derived:
        (argument,) = node.arguments
        if not isinstance(argument, Name):
            raise FormulaError(
                f"In {quoted(node.text)}: {node.function}() takes the name of a column of dates."
            )
        column = self.resolve_column(argument)
        return self.derive(Call(node.function, (column,)))

    def _resolve_lag(self, node: Call) -> Derived:
        """A lag of one row is spelled without its 1, so that both ways name one column."""
        operand = self.resolve(node.arguments[0])
        if not names(operand):
            raise FormulaError(f"In {quoted(node.text)}: {quoted(operand.text)} uses no column.")
        match node.arguments[1:]:
            case () | (Number(1),):
                arguments: tuple[Expression, ...] = (operand,)
            case (Number(rows) as distance,) if rows.is_integer() and rows > 1:
                arguments = (operand, distance)
            case _:
                raise FormulaError(
                    f"In {quoted(node.text)}: the number of rows is a whole number, 1 or more."
                )
        unit = node.keyword("by")
        if unit is None:
            return self.derive(Call(node.function, arguments))
        if not isinstance(unit, Name):
            raise FormulaError(f"In {quoted(node.text)}: by= takes a column's name, as in by=firm.")
        return self.derive(Call(node.function, arguments, (("by", self.resolve_column(unit)),)))

    def _resolve_comparison(self, node: Comparison) -> Expression:
        if isinstance(node.left, Text) and not isinstance(node.right, Text):
            node = Comparison(node.right, MIRRORED[node.operator], node.left)
        left = self.resolve(node.left)
        if isinstance(node.right, Text):
            return self._compare_with_text(left, node.operator, node.right)
        try:
            right = self.resolve(node.right)
        except DataError as error:
            if not isinstance(node.right, Name):
                raise
            raise DataError(f"{error} {_advise_on_value(node.right.name)}") from None
        if self._is_text(left) and self._is_text(right):
            raise FormulaError(
                f"In {quoted(node.text)}: two columns of text cannot be compared. Compare each "
                f'with a level, as in {printable(left.text)} == "a".'
            )
        self._check_sides(node, left, right)
        self._check_sides(node, right, left)
        return Comparison(left, node.operator, right)

    def _is_text(self, node: Expression) -> bool:
        return isinstance(node, Name) and self.kind(node.name) is Kind.TEXT

    def _check_sides(self, node: Comparison, side: Expression, other: Expression) -> None:
        """Without its quotes, 2020-03-01 would be the number 2016."""
        if isinstance(side, Name) and self.kind(side.name) is Kind.DATE and not names(other):
            raise FormulaError(
                f"In {quoted(node.text)}: {quoted(side.name)} holds dates. Compare it with a date "
                f'in quotes, such as "2020-03-01", or compare its year() with a number.'
            )

    def _compare_with_text(self, left: Expression, operator: str, text: Text) -> Expression:
        node = Comparison(left, operator, text)
        match left:
            case Derived(_, Call(part)) if part in calendar.LEVELS:
                return Comparison(left, operator, _number_of_level(part, text.value))
            case Name(name) if not isinstance(left, Derived):
                if self.kind(name) is Kind.DATE:
                    _check_date(node, text.value)
                elif operator not in ("==", "!="):
                    raise FormulaError(
                        f"In {quoted(node.text)}: {quoted(name)} does not hold dates, so it is "
                        "compared with text only by == or !=. Write a number without quotes."
                    )
                return self.derive(node)
        raise FormulaError(
            f"In {quoted(node.text)}: only a column can be compared with text. Write a number "
            "without quotes."
        )


def _check_date(node: Comparison, text: str) -> None:
    date = read_date(text)
    if date is None or len(set(date.values.values())) != 1:
        raise FormulaError(
            f"In {quoted(node.text)}: {quoted(text)} is not one certain date. Write it like "
            '"2020-03-01" or "2020-03-01 09:30".'
        )


def _number_of_level(part: str, text: str) -> Number:
    """A month or a weekday may be written in full."""
    levels = calendar.LEVELS[part]
    for number, level in enumerate(levels, calendar.FIRST_NUMBER[part]):
        if text.casefold() in (level.casefold(), calendar.FULL_NAMES.get(level)):
            return Number(number)
    raise FormulaError(f"{quoted(text)} is no {part}. Write one of {listed(levels, len(levels))}.")


def _advise_on_value(word: str) -> str:
    if word.lower() in ("true", "false"):
        return "Write 1 for true, and 0 for false."
    return f"If it is a value, put it in quotes: {quoted(word.strip('“”‘’「」'))}."
