"""What the names and the dot of a formula stand for in one table."""

from collections.abc import Sequence

from kaiki.data import Source
from kaiki.errors import DataError, FormulaError, LimitError, quoted
from kaiki.formula import calendar
from kaiki.formula.expression import (
    Absorbing,
    Call,
    Chain,
    Expression,
    Name,
    definitions,
    names,
    operands,
)
from kaiki.formula.parser import parse_expression
from kaiki.formula.resolver import Resolver

# The most terms that a formula may expand to. A category counts as one, whatever its levels.
MAX_WRITTEN_TERMS = 100_000

_OPERATOR_SIGNS = frozenset("*/^")  # weights that hold one were meant as arithmetic


class Scope(Resolver):
    """The role of each column. A name that the table lacks is an error."""

    def __init__(
        self,
        source: Source,
        sides: tuple[Expression, Expression],
        *,
        weights: str | None,
        where: Expression | None,
        by: Sequence[str],
        clusters: Sequence[str],
    ) -> None:
        super().__init__(source.names, source.find, source.kind)
        left, right = sides
        self._source = source
        self._dot_columns: list[Name] | None = None
        self.notes: list[str] = []
        self.target = self.resolve(left)
        self.weights = None if weights is None else self._find_weights(weights)
        self.where = None if where is None else self.resolve_condition(where)
        self.by = list(dict.fromkeys(map(source.find, by)))
        self.clusters = list(dict.fromkeys(map(source.find, clusters)))
        self.terms = right
        self.absorbed: list[str] = []
        if isinstance(right, Absorbing):
            self.terms = right.terms
            self.absorbed = list(dict.fromkeys(self._find_absorbed(right.absorbed)))

    def dot_columns(self) -> list[Name]:
        """Return the columns that "." stands for: all that have no other role."""
        if self._dot_columns is None:
            self._dot_columns = self._find_dot_columns()
        return self._dot_columns

    def resolve_labels(self, node: Expression) -> Name | None:
        """Return the column of a name or a calendar part, and None for anything else."""
        if isinstance(node, Name):
            return self.resolve_column(node)
        if isinstance(node, Call) and node.function in calendar.PARTS:
            return self.derive(self.resolve(node))
        return None

    def _find_weights(self, text: str) -> str:
        """Return the column of that very name, or else the one that the text defines."""
        try:
            return self._source.find(text)
        except DataError as error:
            no_column = error
        try:
            node = self.resolve(parse_expression(text))
        except (DataError, FormulaError) as error:
            if not _OPERATOR_SIGNS.isdisjoint(text):
                raise
            if "(" in text:  # as in ln(x), but also in a name such as "mass (kg)"
                raise DataError(f"{no_column} If it is an expression: {error}") from None
            raise no_column from None
        if not names(node):
            raise FormulaError(f"The weights {quoted(text)} use no column.")
        return node.name if isinstance(node, Name) else self.derive(node).name

    def _find_absorbed(self, node: Expression) -> list[str]:
        match node:
            case Chain(_, rest) if all(operator == "+" for operator, _ in rest):
                return [name for part in operands(node) for name in self._find_absorbed(part)]
            case Call("C", (argument,), ()):
                node = argument
        column = self.resolve_labels(node)
        if column is None:
            raise FormulaError(
                f"{quoted(node.text)} cannot be absorbed. After the |, name columns and join them "
                "with +, as in y ~ x | firm + year."
            )
        if column.name in names(self.target):
            raise FormulaError(f"{quoted(column.name)} is the target, so it cannot be absorbed.")
        return [column.name]

    def _find_dot_columns(self) -> list[Name]:
        source = self._source
        if len(source.names) > MAX_WRITTEN_TERMS:  # before any of them is read
            raise LimitError(
                f"The table has {len(source.names):,} columns; the limit for a formula is "
                f"{MAX_WRITTEN_TERMS:,}. Name fewer, or give a matrix and the values of y."
            )
        target_parts = [self.target, *definitions(self.target).values()]
        taken = {*names(*target_parts), self.weights, *self.by, *self.absorbed, *self.clusters}
        mentioned = names(*[self.resolve(Name(name)) for name in names(self.terms)])
        columns = []
        for name in source.names:
            if name in taken:
                continue
            if source.is_empty(name):
                reason = "is empty"
            elif source.identifies_rows(name):
                reason = "only identifies rows"
            else:
                columns.append(Name(source.find(name)))
                continue
            if name not in mentioned:
                self.notes.append(f"Left out column {quoted(name)}, which {reason}.")
        return columns
