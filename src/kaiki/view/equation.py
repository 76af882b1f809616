"""A model's equation, with just enough digits that typing it back in gives the predictions."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kaiki.data.memory import column_names
from kaiki.formula.design import Cell, Feature, Powers
from kaiki.formula.expression import PRECEDENCE, Chain, Expression, Name, Number, Power, enclosed
from kaiki.model.fit import Fit
from kaiki.summary.monomials import divide

# Over the fitted range, the equation is within this share of the target's spread (or of its size, if that is less).
_TOLERANCE = 1e-6
# Past this many digits the centred form is shorter and easier to read.
_MOST_DIGITS = 11


class Part(NamedTuple):
    """A coefficient times some factors, on the rows of one cell. A prediction is the sum of the parts."""

    value: float
    factors: tuple[Expression, ...]
    cell: Cell
    size: float  # the most that the factors come to over the fitted range


def equation(model: Fit) -> list[str]:
    """The left side and each signed term, to be joined with spaces. [g = "a"] is 1 on such rows and 0 elsewhere."""
    terms = []
    for value, factors, cell, _ in rounded_parts(model):
        texts = [
            Number(abs(value)).text,
            *(enclosed(factor, PRECEDENCE["^"]) for factor in factors),
        ]
        for category, level in cell:
            name = Name(model.design.categories[category].name).text
            texts.append(f"[{name} = {json.dumps(level, ensure_ascii=False)}]")
        terms.append(("- " if value < 0 else "+ ") + "*".join(texts))
    first, *rest = terms or ["+ 0"]
    return [
        f"{model.design.variables[-1].text} =",
        first.replace(" ", "", 1).removeprefix("+"),
        *rest,
    ]


def rounded_parts(model: Fit) -> list[Part]:
    """For reading: the terms as the user wrote them, or centred where that would take too many digits."""
    solution, features = model.solution, model.solution.basis.features[:-1]
    tolerance = _TOLERANCE * target_scale(model) / max(1, len(features) + model.design.matrix_width)
    raw = [
        (value, feature, ())
        for value, feature in zip(solution.coef[0].tolist(), features, strict=True)
    ]
    parts = list(_rounded(_parts(model, raw, 0), tolerance))
    if any(
        len(repr(abs(part.value)).partition("e")[0].replace(".", "").strip("0")) > _MOST_DIGITS
        for part in parts
    ):
        return list(_rounded(centred_parts(model, 1e-3 * _TOLERANCE), tolerance))
    return parts


def centred_parts(model: Fit, blur: float) -> list[Part]:
    """The form that predicts, with the constant first.

    blur: how far a centre may move to be shorter, as a share of its variable's range.
    """
    basis, coefficients = model.solution.predicting_form
    values = np.ldexp(coefficients[0], basis.unit_exponents).tolist()
    terms: list[tuple[float, Feature, Powers]] = list(
        zip(values, basis.features, basis.centred, strict=False)
    )
    constant = terms.pop(0)[0] if basis.features[0] == Feature(()) else 0.0
    return list(_parts(model, [(constant + basis.target_centre[0], Feature(()), ()), *terms], blur))


def target_scale(model: Fit) -> float:
    if model.summary.is_wide:  # which knows only the range
        target = len(model.design.variables) - 1
        low, high = model.summary.stats.low[0, target], model.summary.stats.high[0, target]
        return float((high - low) / 4 or abs(high) or 1.0)
    (mean,), (spread,) = model.summary.moments
    return float(spread[-1] or abs(mean[-1]) or 1.0)


def _parts(
    model: Fit, terms: Iterable[tuple[float, Feature, Powers]], blur: float
) -> Iterator[Part]:
    """Each term is a coefficient, a feature, and the powers of it that are centred. Any block follows them."""
    low, high, centres = (
        model.summary.stats.low[0],
        model.summary.stats.high[0],
        model.solution.basis.scaling.centre[0],
    )
    for value, (powers, cell), shifted in terms:
        factors, sizes = [], []
        for part, centred in ((divide(powers, shifted), False), (shifted, True)):
            for variable, power in part:
                node, centre = model.design.variables[variable], float(centres[variable]) * centred
                reach = float(max(high[variable] - centre, centre - low[variable]))
                if centre:
                    written = _shortest(
                        abs(centre), min(blur * reach, max(reach * 1e-15, math.ulp(centre)))
                    )
                    node = _plus(node, "-" if centre > 0 else "+", Number(written))
                factors.append(node if power == 1 else Power(node, Number(power)))
                sizes += [reach] * power
        yield Part(value, tuple(factors), cell, math.prod(sizes))
    reaches = np.maximum(high, -low)[len(model.design.tracked) :].tolist()
    for name, value, reach in zip(
        column_names(model.design.matrix_width),
        model.solution.matrix_coef.tolist(),
        reaches,
        strict=True,
    ):
        yield Part(value, (Name(name),), (), reach)


def _plus(node: Expression, sign: str, number: Number) -> Chain:
    first, rest = (
        (node.first, node.rest)
        if isinstance(node, Chain) and node.rest[0][0] in "+-"
        else (node, ())
    )
    return Chain(first, (*rest, (sign, number)))


def _rounded(parts: Iterable[Part], tolerance: float) -> Iterator[Part]:
    for part in parts:
        if abs(part.value) * part.size > tolerance * 1e-6:
            slack = min(tolerance / part.size, abs(part.value) * 5e-4)
            yield part._replace(value=_shortest(part.value, slack))


def _shortest(value: float, slack: float) -> float:
    """The decimal with the fewest digits that is within `slack` of the value."""
    return next(
        x
        for digits in range(17)
        if abs((x := float(f"{value:.{digits}e}")) - value) <= slack or digits == 16
    )
