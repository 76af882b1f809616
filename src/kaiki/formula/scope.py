"""What the names and the dot of a formula stand for in one table."""

from collections.abc import Sequence

from kaiki.data import Kind, Source
from kaiki.errors import FormulaError, LimitError, quoted
from kaiki.formula.expression import Absorbing, Call, Chain, Expression, Name, Pi, names, operands
from kaiki.formula.parser import arithmetic

# The most terms that a formula may expand to. A category counts as one, whatever its levels.
MAX_WRITTEN_TERMS = 100_000


class Scope:
    """Gives each name the table's own spelling. A name that the table lacks is an error."""

    def __init__(
        self,
        source: Source,
        sides: tuple[Expression, Expression],
        *,
        weights: str | None,
        by: Sequence[str],
        clusters: Sequence[str],
    ) -> None:
        left, right = sides
        self._source = source
        self._kinds: dict[str, Kind] = {}
        self._dot_columns: list[Name] | None = None
        self.notes: list[str] = []
        self.target = self.resolve_arithmetic(left)
        self.weights = None if weights is None else source.find(weights)
        self.by = list(dict.fromkeys(map(source.find, by)))
        self.clusters = list(dict.fromkeys(map(source.find, clusters)))
        self.terms = right
        self.absorbed: list[str] = []
        if isinstance(right, Absorbing):
            self.terms = right.terms
            self.absorbed = list(dict.fromkeys(self._find_absorbed(right.absorbed)))

    def kind(self, name: str) -> Kind:
        """Return what a column holds. The table is asked once, since it may have to open files."""
        if name not in self._kinds:
            self._kinds[name] = self._source.kind(name)
        return self._kinds[name]

    def resolve_column(self, node: Name) -> Name:
        name = self._source.find(node.name)
        return node if name == node.name else Name(name)

    def resolve_arithmetic(self, node: Expression) -> Expression:
        return arithmetic(node, self._resolve_operand)

    def dot_columns(self) -> list[Name]:
        """Return the columns that "." stands for: all that have no other role."""
        if self._dot_columns is None:
            self._dot_columns = self._find_dot_columns()
        return self._dot_columns

    def _find_absorbed(self, node: Expression) -> list[str]:
        match node:
            case Name(name) | Call("C", (Name(name),), ()):
                column = self._source.find(name)
                if column in names(self.target):
                    raise FormulaError(f"{quoted(column)} is the target, so it cannot be absorbed.")
                return [column]
            case Chain(_, rest) if all(operator == "+" for operator, _ in rest):
                return [name for part in operands(node) for name in self._find_absorbed(part)]
        raise FormulaError(
            f"{quoted(node.text)} cannot be absorbed. After the |, name columns and join them "
            "with +, as in y ~ x | firm + year."
        )

    def _resolve_operand(self, node: Name) -> Expression:
        if node.name == "pi" and "pi" not in self._source.names:
            return Pi()
        return self.resolve_column(node)

    def _find_dot_columns(self) -> list[Name]:
        source = self._source
        if len(source.names) > MAX_WRITTEN_TERMS:  # before any of them is read
            raise LimitError(
                f"The table has {len(source.names):,} columns; the limit for a formula is "
                f"{MAX_WRITTEN_TERMS:,}. Name fewer, or give a matrix and the values of y."
            )
        taken = {*names(self.target), self.weights, *self.by, *self.absorbed, *self.clusters}
        mentioned = names(*[self._resolve_operand(Name(name)) for name in names(self.terms)])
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
