"""What the languages that compute a prediction share: sums, look-ups and missing cells."""

from abc import abstractmethod
from collections.abc import Sequence

from kaiki.export.inputs import Input, Key
from kaiki.export.leaves import Cell, Joined, Match, leaves
from kaiki.export.syntax import Signed, Syntax, Text
from kaiki.export.tree import ROUNDING, Addend, Constraint
from kaiki.formula.expression import Expression, Logical, Name, Not


class Program(Syntax):
    """A language that computes the prediction. A *test* is text that is true or false."""

    @abstractmethod
    def cell(self, column: Input) -> str:
        """Write a row's cell, as a float unless it is text. It needs no brackets."""

    @abstractmethod
    def has_value(self, column: Input) -> str:
        """Write a test that a cell is there, and is of its type."""

    @abstractmethod
    def matches(self, column: Input, operator: str, key: Key) -> str:
        """Write a test that compares a cell with a key. Text is only compared by "=="."""

    @abstractmethod
    def only_if(self, is_known: str, test: str) -> str:
        """Write a test that is false, and no error, where `is_known` is not true."""

    @abstractmethod
    def lookup(self, addend: Addend) -> Text:
        """Write the coefficient for a row's levels."""

    def coefficient(self, value: float, slack: float) -> str:
        """Write a number that is not negative, and that may be rounded by `slack`."""
        return self.number(value)

    def leaf(self, node: Expression) -> Text:
        match node:
            case Cell(_, column):
                return Text(self.cell(column))
            case Match(_, column, "!=", keys):
                return self.condition(self.logic("not", [self._matches_any(column, "==", keys)]))
            case Match(_, column, operator, keys):
                return self.condition(self._matches_any(column, operator, keys))
            case Joined(_, logic):
                return self.condition(self._is_surely(logic, wanted=True))
        raise AssertionError(f"{node.text} is not arithmetic")

    def is_known(self, leaf: Name) -> str:
        """Write a test that a leaf has a value."""
        match leaf:
            case Match(_, column, _, _, blanks) if column.type == "text":
                is_label = self.logic("not", [self._matches_any(column, "==", blanks)])
                return self.logic("and", [self.has_value(column), is_label])
            case Cell(_, column) | Match(_, column):
                return self.has_value(column)
            case Joined(_, logic):
                outcomes = [self._is_surely(logic, wanted=wanted) for wanted in (True, False)]
                return self.logic("or", outcomes)
        raise AssertionError(f"{leaf.text} is no leaf")

    def total(self, addends: Sequence[Addend], gap: str | None = None) -> Text:
        if not addends:
            return self.signed_number(0)
        return self.chain([self._write_addend(addend) for addend in addends], gap)

    def holds(self, constraint: Constraint) -> str:
        """Write a comparison that is true for a row that meets the constraint."""
        parts = [self.total([part]) for part in constraint.parts]
        distance = self.call("abs", self.add(*parts))
        size = self.add(*(self.call("abs", part) for part in parts))
        rounding = self.multiply(self.signed_number(ROUNDING), size)
        bound = self.add(self.signed_number(constraint.tolerance), rounding)
        return f"{distance.text}{self.space}<={self.space}{bound.text}"

    def _matches_any(self, column: Input, operator: str, keys: Sequence[Key]) -> str:
        return self._join("or", [self.matches(column, operator, key) for key in keys])

    def _is_surely(self, node: Expression, *, wanted: bool) -> str:
        """Write a test that a condition is true, or false, whatever its missing cells hold.

        This is Kleene's logic: "and" is true if all its parts are, and false if any is.
        """
        match node:
            case Joined(_, logic):
                return self._is_surely(logic, wanted=wanted)
            case Not(operand):
                return self._is_surely(operand, wanted=not wanted)
            case Logical(operator, parts):
                needs_all = (operator == "and") == wanted
                tests = [self._is_surely(part, wanted=wanted) for part in parts]
                return self.logic("and" if needs_all else "or", tests)
        test = self.as_test(self.arithmetic(node))
        if not wanted:
            test = self.logic("not", [test])
        known = [self.is_known(leaf) for leaf in leaves(node)]
        return self.only_if(self._join("and", known), test) if known else test

    def _join(self, operator: str, tests: Sequence[str]) -> str:
        return tests[0] if len(tests) == 1 else self.logic(operator, tests)

    def _write_addend(self, addend: Addend) -> Signed:
        if addend.categories:
            sign = "+"
            coefficient = self.lookup(addend)
        else:
            value = addend.coefficients[()]
            sign = "-" if value < 0 else "+"
            coefficient = Text(self.coefficient(abs(value), addend.slack))
        return sign, self.multiply(coefficient, *map(self.arithmetic, addend.factors))
