"""A model's equation, with just enough digits that typing it back in gives the predictions."""

import json
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kaiki.data.memory import column_names
from kaiki.formula.design import Cell, Feature, Powers
from kaiki.formula.expression import PRECEDENCE, Chain, Expression, Name, Number, Power, enclosed
from kaiki.model.fit import Fit
from kaiki.summary.monomials import divide

# Over the fitted range, the equation is within this share of `target_scale`.
_TOLERANCE = 1e-6
# A centre gets far less of it, because every term that has the centre multiplies its error.
_CENTRE_TOLERANCE = 1e-3 * _TOLERANCE
# A centre never moves by more than rounding does: this share of its range, or its own last bit.
_CENTRE_ROUNDING = 1e-15
# A term that never reaches this share of its tolerance is left out.
_NEGLIGIBLE = 1e-6
# However little a coefficient matters, it keeps three or four digits.
_COARSEST_ROUNDING = 5e-4
# Past this many digits the centred form is shorter and easier to read.
_MOST_DIGITS = 11
_FLOAT_DIGITS = 17  # enough to write any float exactly


class Part(NamedTuple):
    """A coefficient times some factors, on the rows of one cell. The parts sum to a prediction."""

    value: float
    factors: tuple[Expression, ...]
    cell: Cell
    size: float  # the most that the factors come to over the fitted range


def equation(fit: Fit) -> list[str]:
    """Return the left side and each signed term, to be joined with spaces."""
    if fit.design.splines or fit.design.absorbed:  # whose columns could not be typed back in
        return fit.formula.split(" ")
    words = [f"{fit.design.variables[-1].text} ="]
    parts = rounded_parts(fit)
    if not parts:
        return [*words, "0"]
    first, *rest = parts
    words.append(("-" if first.value < 0 else "") + _write_term(fit, first))
    for part in rest:
        words.append(("- " if part.value < 0 else "+ ") + _write_term(fit, part))
    return words


def _write_term(fit: Fit, part: Part) -> str:
    """Write a part without its sign. [g = "a"] is 1 on such rows and 0 elsewhere."""
    texts = [Number(abs(part.value)).text]
    texts += [enclosed(factor, PRECEDENCE["^"]) for factor in part.factors]
    for category, level in part.cell:
        column = fit.design.categories[category].name
        name = column if column in fit.design.derived else Name(column).text
        texts.append(f"[{name} = {json.dumps(level, ensure_ascii=False)}]")
    return "*".join(texts)


def rounded_parts(fit: Fit) -> list[Part]:
    """Return the terms as the user wrote them, or centred if that would take too many digits."""
    term_count = len(fit.solution.basis.features) - 1 + fit.design.matrix_width
    tolerance = _TOLERANCE * target_scale(fit) / max(1, term_count)
    parts = _round_parts(_less_absorbed_constant(fit, _uncentred_parts(fit)), tolerance)
    if any(_count_digits(part.value) > _MOST_DIGITS for part in parts):
        centred = centred_parts(fit, _CENTRE_TOLERANCE)
        return _round_parts(_less_absorbed_constant(fit, centred), tolerance)
    return parts


def _less_absorbed_constant(fit: Fit, parts: list[Part]) -> list[Part]:
    """The absorbed effects that users see hold the intercept, so the other terms must not."""
    if not fit.design.absorbed:
        return parts
    constant, *others = parts
    return [constant._replace(value=constant.value - float(fit.results.coef[0])), *others]


def centred_parts(fit: Fit, centre_tolerance: float) -> list[Part]:
    """Return the form that predicts, with the constant first.

    centre_tolerance: how far a centre may move to be shorter, as a share of its variable's range.
    """
    basis, coefficients = fit.solution.predicting_form
    values = np.ldexp(coefficients[0], basis.unit_exponents).tolist()
    constant = basis.target_centre[0]
    parts = []
    # The last feature is the target, which has no value.
    for value, feature, centred in zip(values, basis.features, basis.centred, strict=False):
        if feature == Feature(()):
            constant += value
        else:
            parts.append(_build_part(fit, value, feature, centred, centre_tolerance))
    return [Part(constant, factors=(), cell=(), size=1), *parts, *_matrix_parts(fit)]


def target_scale(fit: Fit) -> float:
    """Return the target's spread, or its size if it is constant, or else 1."""
    if fit.summary.is_wide:  # only the range is known, which is about four standard deviations
        target = len(fit.design.variables) - 1
        low = fit.summary.stats.low[0, target]
        high = fit.summary.stats.high[0, target]
        return float((high - low) / 4 or abs(high) or 1.0)
    means, spreads = fit.summary.moments
    return float(spreads[0, -1] or abs(means[0, -1]) or 1.0)


def _uncentred_parts(fit: Fit) -> list[Part]:
    values = fit.solution.coef[0].tolist()
    features = fit.solution.basis.features[:-1]
    parts = [
        _build_part(fit, value, feature, centred=(), centre_tolerance=0)
        for value, feature in zip(values, features, strict=True)
    ]
    return parts + _matrix_parts(fit)


def _matrix_parts(fit: Fit) -> list[Part]:
    """Return a part for each column of a matrix that was fitted as it stands."""
    stats = fit.summary.stats
    names = column_names(fit.design.matrix_width)
    values = fit.solution.matrix_coef.tolist()
    sizes = np.maximum(stats.high[0], -stats.low[0])[len(fit.design.tracked) :].tolist()
    return [
        Part(value, factors=(Name(name),), cell=(), size=size)
        for name, value, size in zip(names, values, sizes, strict=True)
    ]


def _build_part(
    fit: Fit, value: float, feature: Feature, centred: Powers, centre_tolerance: float
) -> Part:
    """Of the feature's powers, those in `centred` are of (variable - centre)."""
    stats = fit.summary.stats
    centres = fit.solution.basis.scaling.centre[0]
    powers = [(variable, power, 0.0) for variable, power in divide(feature.powers, centred)]
    powers += [(variable, power, float(centres[variable])) for variable, power in centred]

    factors = []
    sizes = []
    for variable, power, centre in powers:
        base = fit.design.variables[variable]
        reach = float(max(stats.high[0, variable] - centre, centre - stats.low[0, variable]))
        if centre:
            rounding = max(reach * _CENTRE_ROUNDING, math.ulp(centre))
            base = _subtract(base, centre, slack=min(centre_tolerance * reach, rounding))
        factors.append(base if power == 1 else Power(base, Number(power)))
        sizes += [reach] * power
    return Part(value, factors=tuple(factors), cell=feature.cell, size=math.prod(sizes))


def _subtract(node: Expression, centre: float, *, slack: float) -> Chain:
    """Return node - centre. If the node is a sum, that is one longer sum, with no brackets."""
    operator = "-" if centre > 0 else "+"
    step = (operator, Number(_shorten(abs(centre), slack)))
    if isinstance(node, Chain) and node.is_sum:
        return Chain(node.first, (*node.rest, step))
    return Chain(node, (step,))


def _round_parts(parts: Iterable[Part], tolerance: float) -> list[Part]:
    """Shorten each coefficient as far as moves a prediction by no more than the tolerance."""
    rounded = []
    for part in parts:
        if abs(part.value) * part.size > tolerance * _NEGLIGIBLE:
            slack = min(tolerance / part.size, abs(part.value) * _COARSEST_ROUNDING)
            rounded.append(part._replace(value=_shorten(part.value, slack)))
    return rounded


def _shorten(value: float, slack: float) -> float:
    """Return the decimal with the fewest digits that is within `slack` of the value."""
    for digits in range(1, _FLOAT_DIGITS):
        short = float(f"{value:.{digits}g}")
        if abs(short - value) <= slack:
            return short
    return float(value)


def _count_digits(value: float) -> int:
    mantissa, _, _ = repr(abs(value)).partition("e")
    return len(mantissa.replace(".", "").strip("0"))
