"""Undoing a target such as log(price/area), one operation at a time, to get back to its column.

Each step is an expression in which the column's own name stands for the value so far. So the same
steps give the predictions and are written into exports.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kaiki.errors import UsageError, printable, quoted
from kaiki.formula.design import Design
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import (
    Call,
    Chain,
    Derived,
    Expression,
    Name,
    Negative,
    Number,
    Power,
    is_lag,
    names,
    operands,
    walk,
    with_operands,
)
from kaiki.formula.parser import parse_expression
from kaiki.numerics.arrays import Floats

_RIGHT_ANGLE = math.pi / 2
# The inverse of each function that has one. A value that the function never gives is first moved
# to the nearest that it does give. So a negative square root means 0.
_INVERSES = {
    "log": "exp(v)",
    "log2": "2^v",
    "log10": "10^v",
    "log1p": "expm1(v)",
    "sqrt": "max(v, 0)^2",
    "exp": "log(max(v, 0))",
    "expm1": "log1p(max(v, -1))",
    "asin": f"sin(min(max(v, -{_RIGHT_ANGLE}), {_RIGHT_ANGLE}))",
    "acos": f"cos(min(max(v, 0), {math.pi}))",
    "atan": f"tan(min(max(v, -{_RIGHT_ANGLE}), {_RIGHT_ANGLE}))",
    "tanh": "(log1p(max(v, -1)) - log1p(max(-v, -1)))/2",
    "sinh": "(2*(v > 0) - 1)*log1p(abs(v) + v^2/(1 + sqrt(1 + v^2)))",
}
_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}
_OPPOSITES = {"+": "-", "-": "+", "*": "/", "/": "*"}
_MOST_MEAN_POWER = 10  # the mean of a higher power hangs on tails that no table shows


class Step(NamedTuple):
    """One operation undone. It only rises or only falls, on each side of any pole."""

    expression: Expression
    kind: Literal["shift", "stretch", "reciprocal", "exponential", "power", "other"]
    constant: float = math.nan  # the base of an exponential, or the exponent of a power

    @property
    def is_linear(self) -> bool:
        return self.kind in ("shift", "stretch")


@dataclass(frozen=True)
class Inverse:
    """From the values of a target to those of its column."""

    target: Expression
    column: Name
    steps: tuple[Step, ...]  # the first undoes the outermost operation

    @staticmethod
    def of(design: Design) -> Inverse:
        """The column is the target's first that is no term. Any others must be given to predict."""
        target = design.variables[-1]
        in_terms = names(*design.variables[:-1])
        name = min(names(target), key=lambda name: (name in design.derived, name in in_terms))
        column, *repeats = [
            node for node in walk(target) if isinstance(node, Name) and node.name == name
        ]
        if repeats:
            raise _refusal(target, f"it uses {quoted(name)} more than once")
        if isinstance(column, Derived):
            reason = f"{printable(name)} is not one of the table's columns"
            if is_lag(column.definition):
                reason += " (a change can be undone if it is written out, as in I(y - lag(y)))"
            raise _refusal(target, reason)
        return Inverse(target, column, tuple(_undo(target, column)))

    @property
    def others(self) -> list[Name]:
        """The further columns that the steps read, such as area in log(price/area)."""
        found = [node for step in self.steps for node in walk(step.expression)]
        leaves = [node for node in found if isinstance(node, Name) and node != self.column]
        return list(dict.fromkeys(leaves))

    @property
    def is_linear(self) -> bool:
        return all(step.is_linear for step in self.steps)

    @np.errstate(all="ignore")
    def apply(self, values: Floats, others: Mapping[str, Floats]) -> Floats:
        for step in self.steps:
            values = self._take(step, values, others)
        return values

    @np.errstate(all="ignore")
    def apply_to_interval(
        self, middle: Floats, half_width: Floats, others: Mapping[str, Floats]
    ) -> tuple[Floats, Floats]:
        """Return the low and high ends. One that lies across a pole is infinite."""
        values = np.array([middle, middle - half_width, middle + half_width])
        for step in self.steps:
            if step.kind == "reciprocal":
                is_across = values * np.sign(values[0]) <= 0
                values = np.where(is_across, np.copysign(0, values[0]), values)
            values = self._take(step, values, others)
        return np.minimum(values[1], values[2]), np.maximum(values[1], values[2])

    def replace(self, replacements: Mapping[Expression, Expression]) -> Inverse:
        """Return the same steps, with other expressions in the places of some columns."""
        steps = [
            step._replace(expression=_substitute(step.expression, replacements))
            for step in self.steps
        ]
        return Inverse(self.target, self.column, tuple(steps))

    def for_mean(self, sigma: Expression) -> Inverse:
        """Return the steps to the column's mean, where the target has normal errors of this sigma.

        Shifts and stretches keep the errors normal, and carry a mean to a mean. Between them there
        may be one exponential or one whole power.
        """
        curved = [i for i, step in enumerate(self.steps) if not step.is_linear]
        if not curved:
            return self
        position = curved[0]
        for step in self.steps[:position]:
            if step.kind == "stretch":
                sigma = _substitute(step.expression, {self.column: sigma})
        mean = _expected_value(self.steps[position], self.column, sigma)
        if mean is None or len(curved) > 1:
            raise UsageError(
                f"The mean of {quoted(self.column.name)} cannot be found from a fit of "
                f"{printable(self.target.text)}. It can for one logarithm or one root, such as "
                "log(y + 1) or sqrt(y). Ask for the median, which is the default."
            )
        steps = (*self.steps[:position], Step(mean, "other"), *self.steps[position + 1 :])
        return Inverse(self.target, self.column, steps)

    def _take(self, step: Step, values: Floats, others: Mapping[str, Floats]) -> Floats:
        result: Floats = evaluate(step.expression, {**others, self.column.name: values})
        return result


def _substitute(node: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    if node in replacements:
        return replacements[node]
    return with_operands(node, [_substitute(part, replacements) for part in operands(node)])


def _fill(template: str, **parts: Expression | float) -> Expression:
    """Return an expression, with these parts in the places of their names."""
    replacements: dict[Expression, Expression] = {
        Name(name): part if isinstance(part, Expression) else Number(part)
        for name, part in parts.items()
    }
    return _substitute(parse_expression(template), replacements)


def _undo(target: Expression, column: Name) -> Iterator[Step]:
    """Yield the steps, from the outside in."""
    node = target
    while node != column:
        inner = next(part for part in operands(node) if column.name in names(part))
        match node:
            case Negative():
                yield Step(Negative(column), "stretch")
            case Chain():
                yield from _undo_chain(node, inner, column)
            case Call("sqrt"):
                yield Step(_fill(_INVERSES["sqrt"], v=column), "power", 2)
            case Call(function) if function in _LOG_BASES:
                inverse = _fill(_INVERSES[function], v=column)
                yield Step(inverse, "exponential", _LOG_BASES[function])
            case Call(function) if function in _INVERSES:
                yield Step(_fill(_INVERSES[function], v=column), "other")
            case Power(base, exponent) if base is inner and _has_inverse(_constant(exponent)):
                yield from _undo_power(_constant(exponent), column)
            case Power(base, exponent) if exponent is inner and 0 < _constant(base) != 1:
                yield Step(_fill("log(max(v, 0))/log(b)", v=column, b=base), "other")
            case _:
                raise _refusal(target, _not_one_to_one(node, column))
        node = inner


def _undo_chain(chain: Chain, inner: Expression, column: Name) -> Iterator[Step]:
    """Move each other operand to the other side. Then undo the inner one's own operator."""
    signed = [("+" if chain.is_sum else "*", chain.first), *chain.rest]
    for operator, operand in reversed(signed):
        if operand is inner or (operand == Number(1) and not chain.is_sum):
            continue
        if _constant(operand) == 0 and not chain.is_sum:
            raise _refusal(chain, _not_one_to_one(chain, column))
        undone = Chain(column, ((_OPPOSITES[operator], operand),))
        yield Step(undone, "shift" if chain.is_sum else "stretch")

    own_operator = next(operator for operator, operand in signed if operand is inner)
    if own_operator == "-":
        yield Step(Negative(column), "stretch")
    elif own_operator == "/":
        yield Step(_fill("1/v", v=column), "reciprocal")


def _undo_power(exponent: float, column: Name) -> Iterator[Step]:
    root = 1 / abs(exponent)
    if not exponent.is_integer():  # such a power is only taken of positive numbers
        yield Step(_fill("max(v, 0)^r", v=column, r=root), "power", root)
    elif root != 1:
        yield Step(_fill("max(v, 0)^r - max(-v, 0)^r", v=column, r=root), "other")
    if exponent < 0:
        yield Step(_fill("1/v", v=column), "reciprocal")


def _has_inverse(exponent: float) -> bool:
    """An even power has none, since it loses the sign."""
    return math.isfinite(exponent) and exponent % 2 != 0


@np.errstate(all="ignore")
def _constant(node: Expression) -> float:
    """Return the node's value, or NaN if it uses a column."""
    return math.nan if names(node) else float(evaluate(node, {}))


def _expected_value(step: Step, v: Name, sigma: Expression) -> Expression | None:
    """Return the mean of the step's result for a normal value with the mean v, if it is known.

    E[b^X] = b^(v + σ²·ln(b)/2), and E[Xⁿ] = Σₖ C(n, 2k)·(2k − 1)!!·σ²ᵏ·vⁿ⁻²ᵏ.
    """
    if step.kind == "exponential":
        shifted = _fill("v + c*s^2", v=v, c=math.log(step.constant) / 2, s=sigma)
        return _substitute(step.expression, {v: shifted})
    if step.kind != "power" or step.constant > _MOST_MEAN_POWER:
        return None
    power = round(step.constant)
    if not math.isclose(power, step.constant):
        return None
    parts = []
    for even in range(2, power + 1, 2):
        count = math.comb(power, even) * math.prod(range(1, even, 2))
        template = "c*s^e" if even == power else "c*s^e*max(v, 0)^rest"
        parts.append(("+", _fill(template, c=count, s=sigma, e=even, v=v, rest=power - even)))
    return Chain(step.expression, tuple(parts))


def _not_one_to_one(node: Expression, column: Name) -> str:
    return f"different values of {quoted(column.name)} can give the same {printable(node.text)}"


def _refusal(target: Expression, reason: str) -> UsageError:
    return UsageError(
        f"The target {printable(target.text)} cannot be turned back to its original scale: "
        f'{reason}. Leave out scale="original" (--scale), or fit a target such as log(y).'
    )
