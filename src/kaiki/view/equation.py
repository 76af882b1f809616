"""A model's equation, with just enough digits that typing it back in gives the predictions."""

import json
import math
from collections.abc import Sequence

import numpy as np

from kaiki.formula.design import Feature, Powers
from kaiki.formula.expression import PRECEDENCE, Name, enclosed
from kaiki.model.fitted import Fitted
from kaiki.summary.layout import times

# Over the fitted range, the equation is within this share of the target's spread (or of its size, if that is less).
_TOLERANCE = 1e-6
# Past this many digits the centred form is shorter and easier to read.
_MOST_DIGITS = 11


@np.errstate(all="ignore")
def equation(model: Fitted) -> list[str]:
    """The left side and each signed term, to be joined with spaces. [g = "a"] is 1 on such rows and 0 elsewhere."""
    solution, basis = model.solution, model.solution.basis
    features = basis.features[:-1]
    (mean,), (spread,) = model.summary.moments()
    tolerance = _TOLERANCE * (spread[-1] or abs(mean[-1]) or 1.0) / max(1, len(features))
    parts = [(value, feature, ()) for value, feature in zip(solution.coef.tolist(), features, strict=True)]
    terms = _terms(model, parts, tolerance, _MOST_DIGITS)
    if terms is None:
        values = np.ldexp(solution.working, basis.units).tolist()
        centred: list[tuple[float, Feature, Powers]] = list(zip(values, features, basis.shifted, strict=False))
        first = centred.pop(0)[0] if model.design.intercept else 0.0
        terms = _terms(model, [(first + basis.target_centre, Feature(()), ()), *centred], tolerance, math.inf)
    first_term, *rest = terms or ["+ 0"]
    return [f"{model.design.variables[-1].text} =", first_term.replace(" ", "", 1).removeprefix("+"), *rest]


def _terms(
    model: Fitted, parts: Sequence[tuple[float, Feature, Powers]], tolerance: float, most_digits: float
) -> list[str] | None:
    design, summary = model.design, model.summary
    low, high = summary.low[0], summary.high[0]
    terms = []
    for value, (powers, cell), shifted in parts:
        factors, size = [], np.float64(1)
        for part, centred in ((times(powers, shifted, -1), False), (shifted, True)):
            for variable, power in part:
                node, centre = design.variables[variable], summary.frame.centre[0, variable] * centred
                reach = max(high[variable] - centre, centre - low[variable])
                text = enclosed(node, PRECEDENCE["^"] + (power > 1))
                if centre:
                    written = _shortest(
                        abs(centre), max(reach * 1e-15, np.spacing(abs(centre)) * (reach > abs(centre) * 1e-6))
                    )
                    text = f"({node.text} {'-' if centre > 0 else '+'} {written})"
                factors.append(text if power == 1 else f"{text}^{power}")
                size *= reach**power
        for category, level in cell:
            factors.append(f"[{Name(design.categories[category].name).text} = {json.dumps(level, ensure_ascii=False)}]")
        if abs(value) * size <= tolerance * 1e-6:
            continue
        number = _shortest(abs(value), min(tolerance / size, abs(value) * 5e-4))
        if len(number.partition("e")[0].replace(".", "").strip("0")) > most_digits:
            return None
        terms.append(("- " if value < 0 else "+ ") + "*".join([number, *factors]))
    return terms


def _shortest(value: float, slack: float) -> str:
    """The decimal with the fewest digits that is within `slack` of the value."""
    near = next(x for digits in range(17) if abs((x := float(f"{value:.{digits}e}")) - value) <= slack or digits == 16)
    return repr(near).removesuffix(".0")
