"""Exact derivatives of an expression, by evaluating its tree on dual numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import Expression
from kaiki.numerics.arrays import Floats


def _power_by_base(a: float, b: float) -> float:
    """∂(a^b)/∂a = b·a^(b−1). It is 0 where b is 0, even at a = 0."""
    return b if b == 0 else b * a ** (b - 1)


def _power_by_exponent(a: float, b: float) -> float:
    """∂(a^b)/∂b = a^b·log a. Its limit at a = 0 is 0."""
    return a if a == 0 else a**b * np.log(a)


# For each operation, the derivative with respect to each argument.
_PARTIALS: dict[np.ufunc, Sequence[Callable[..., float]]] = {
    np.add: (lambda a, b: 1, lambda a, b: 1),
    np.subtract: (lambda a, b: 1, lambda a, b: -1),
    np.multiply: (lambda a, b: b, lambda a, b: a),
    np.divide: (lambda a, b: 1 / b, lambda a, b: -a / b / b),
    np.power: (_power_by_base, _power_by_exponent),
    np.negative: (lambda x: -1,),
    np.abs: (np.sign,),
    np.arccos: (lambda x: -1 / np.sqrt(1 - x * x),),
    np.arcsin: (lambda x: 1 / np.sqrt(1 - x * x),),
    np.arctan: (lambda x: 1 / (1 + x * x),),
    np.cos: (lambda x: -np.sin(x),),
    np.cosh: (np.sinh,),
    np.exp: (np.exp,),
    np.expm1: (np.exp,),
    np.log: (lambda x: 1 / x,),
    np.log10: (lambda x: 1 / (x * np.log(10)),),
    np.log1p: (lambda x: 1 / (1 + x),),
    np.log2: (lambda x: 1 / (x * np.log(2)),),
    np.sin: (np.cos,),
    np.sinh: (np.cosh,),
    np.sqrt: (lambda x: 0.5 / np.sqrt(x),),
    np.tan: (lambda x: 1 / np.cos(x) ** 2,),
    np.tanh: (lambda x: 1 / np.cosh(x) ** 2,),
}


class Derivative(NamedTuple):
    """An expression's value and gradient at a point.

    `undefined` lists the variables in which the chain rule met a kink or an infinite slope. Their
    entries of the gradient count the slope of a kink as 0, and may be infinite or NaN.
    """

    value: float
    gradient: Floats
    undefined: list[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Dual:
    """A value with its gradient. NumPy calls `__array_ufunc__`, which applies the chain rule."""

    value: np.float64
    gradient: Floats
    variables: frozenset[int]  # those that the value depends on
    undefined: frozenset[int] = frozenset()  # as in `Derivative`

    def __array_ufunc__(self, operation: np.ufunc, method: str, *inputs: _Dual | float) -> _Dual:
        values = [x.value if isinstance(x, _Dual) else x for x in inputs]
        terms = []
        variables: frozenset[int] = frozenset()
        undefined: frozenset[int] = frozenset()
        for partial, argument in zip(_PARTIALS[operation], inputs, strict=True):
            if not isinstance(argument, _Dual):
                continue
            slope = partial(*values)
            term = slope * argument.gradient
            variables |= argument.variables
            undefined |= argument.undefined
            at_kink = operation is np.abs and argument.value == 0
            if at_kink or not math.isfinite(slope):
                undefined |= argument.variables
            if undefined:
                term[argument.gradient == 0] = 0  # 0 times infinity must not spoil other terms
            terms.append(term)
        return _Dual(
            value=operation(*values),
            gradient=sum(terms[1:], start=terms[0]),
            variables=variables,
            undefined=undefined,
        )


def differentiate(node: Expression, variables: Sequence[str], point: Floats) -> Derivative:
    """Differentiate an expression that uses at least one of the variables, in forward mode."""
    axes = np.eye(len(point))
    duals = {
        name: _Dual(value=point[i], gradient=axes[i], variables=frozenset([i]))
        for i, name in enumerate(variables)
    }
    result = evaluate(node, duals)
    return Derivative(float(result.value), result.gradient, sorted(result.undefined))


def value_and_gradient(
    node: Expression,
    variables: Sequence[str],
    point: Floats,
) -> tuple[float, Floats]:
    """As `differentiate`, for a caller that need not know of kinks."""
    value, gradient, _ = differentiate(node, variables, point)
    return value, gradient
