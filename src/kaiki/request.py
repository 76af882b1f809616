"""`fit`'s arguments, checked and turned into a table to read and the models to try on it."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from kaiki.data import Source, open_source
from kaiki.errors import UsageError, printable
from kaiki.formula.design import Design, bind
from kaiki.formula.expression import Dot, Name, names
from kaiki.formula.parser import parse_formula
from kaiki.formula.terms import check_degree
from kaiki.solve.selection import Search
from kaiki.summary.folds import MAX_FOLDS, Folds

_FOLDS = 10
_HIGHEST_DEGREE, _MOST_TERMS = 10, 1_000  # for a degree that is chosen


class Request(NamedTuple):
    source: Source
    formula: str
    at_degree: Callable[..., tuple[Design, list[str]]]  # the design, and notes on the columns left out


def open_request(data: Any, target: Any, intercept: bool, weights: Any) -> Request:
    sides = parse_formula(target) if isinstance(target, str) else None
    wanted = [name for name in names(*sides) if name != "pi"] if sides else []
    extra = {}
    if isinstance(weights, str):
        wanted.append(weights)
    elif weights is not None:
        extra["weights"] = weights
    if sides is None and target is not None:
        name = getattr(target, "name", None)
        extra[name if isinstance(name, str) and name and name not in extra else "y"] = target
    source = open_source(data, wanted, extra=extra)
    if not (weights is None or isinstance(weights, str)):
        weights = source.names[-len(extra)]
    if sides is None:
        unweighted = [name for name in source.names if weights is None or name != source.find(weights)]
        sides = Name((unweighted or source.names)[-1]), Dot()
    formula = f"{sides[0].text} ~ {sides[1].text}"
    return Request(source, formula, partial(bind, sides, source, intercept=bool(intercept), weights=weights))


def plan_search(
    request: Request, degree: Any, ridge: Any, lasso: Any, standardize: bool, cv: Any, seed: Any
) -> tuple[Search, list[str]]:
    """What to try, and notes on the columns left out."""
    ridge, lasso, chosen = _strength("ridge", ridge), _strength("lasso", lasso), isinstance(degree, str)
    if (degree != "auto") if chosen else not (isinstance(degree, Integral) and int(degree) >= 1):
        raise UsageError(f'The degree is a whole number, 1 or more, or "auto"; {printable(repr(degree))} is not.')
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise UsageError(f"The seed is a whole number, 0 or more; {printable(repr(seed))} is not.")
    if cv is True or (cv in (None, False) and (chosen or "auto" in (ridge, lasso))):
        cv = _FOLDS
    if cv is not None and cv is not False and not (isinstance(cv, Integral) and 2 <= int(cv) <= MAX_FOLDS):
        raise UsageError(f"Cross-validation takes from 2 to {MAX_FOLDS:,} folds, not {printable(repr(cv))}.")

    first = 1 if chosen else int(degree)
    check_degree(first)
    design, notes = request.at_degree(degree=first)
    designs = {first: design}
    for higher in range(2, _HIGHEST_DEGREE + 1) if chosen and len(design.variables) > 1 else ():
        if higher > 2 and len(designs[higher - 1].terms) + len(design.variables) > _MOST_TERMS:
            break
        designs[higher] = request.at_degree(degree=higher)[0]
    return Search(designs, ridge, lasso, bool(standardize), Folds(int(cv), int(seed)) if cv else None), notes


def _strength(name: str, value: Any) -> float | Literal["auto"]:
    if isinstance(value, str) and value == "auto":
        return "auto"
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise UsageError(f'The {name} is a number, 0 or more, or "auto"; {printable(repr(value))} is not.')
    return float(value)
