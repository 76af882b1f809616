"""Exact derivatives of an expression, by evaluating its tree on dual numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.formula.expression import Expression, evaluate

# For each operation, the derivative with respect to each argument.
_PARTIALS: dict[Any, Sequence[Callable[..., Any]]] = {
    np.add: (lambda a, b: 1, lambda a, b: 1),
    np.subtract: (lambda a, b: 1, lambda a, b: -1),
    np.multiply: (lambda a, b: b, lambda a, b: a),
    np.divide: (lambda a, b: 1 / b, lambda a, b: -a / b / b),
    np.power: (lambda a, b: b and b * a ** (b - 1), lambda a, b: a and a**b * np.log(a)),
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


@dataclass(frozen=True, slots=True)
class _Dual:
    """A value with its gradient. NumPy hands its operations to `__array_ufunc__`, which applies the chain rule."""

    value: np.float64
    gradient: NDArray[np.float64]

    def __array_ufunc__(self, operation: Any, method: str, *inputs: Any) -> _Dual:
        values = [x.value if isinstance(x, _Dual) else x for x in inputs]
        pairs = zip(_PARTIALS[operation], inputs, strict=True)
        first, *rest = [partial(*values) * x.gradient for partial, x in pairs if isinstance(x, _Dual)]
        return _Dual(operation(*values), sum(rest, first))


def value_and_gradient(
    node: Expression, variables: Sequence[str], point: NDArray[Any]
) -> tuple[float, NDArray[np.float64]]:
    """Of an expression that uses at least one of the variables."""
    result = evaluate(node, dict(zip(variables, map(_Dual, point, np.eye(len(point))), strict=True)))
    return float(result.value), result.gradient
