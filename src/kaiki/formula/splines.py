"""What a call of spline() asks for, and the terms that it becomes once its knots are known.

A formula is bound with the whole call as one variable. `knots.place_knots` then reads the rows, and
`expand_splines` puts one variable for each column of the basis in the call's place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from kaiki.data import Kind
from kaiki.data.grammar.dates import SECONDS_PER_DAY, as_iso, read_date
from kaiki.errors import FormulaError, LimitError, printable, quoted, series
from kaiki.formula.design import Design, Term
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import (
    Call,
    Expression,
    Name,
    Number,
    Spline,
    Text,
    Values,
    names,
    operands,
)
from kaiki.numerics.arrays import Floats
from kaiki.numerics.splines import spline_basis

MAX_SPLINE_TERMS = 100
_USAGE = "spline(x, 4) or spline(x, knots=[80, 120])"
_NO_POWERS = "A spline cannot be multiplied by itself. For a finer curve, give it more terms."
_LEAST_DIGITS = 6  # that are shown of a knot
_GAP_DIGITS = 3  # that are shown of the smallest gap between two knots


@dataclass(frozen=True)
class SplineRequest:
    """A call of spline(), checked. What it leaves open comes from the rows."""

    argument: Expression
    term_count: int
    inner_knots: tuple[float, ...] | None
    ends: tuple[float, ...] | None

    @staticmethod
    def of(call: Call) -> SplineRequest:
        argument, *counts = call.arguments
        inner_knots = _read_list(call, "knots")
        ends = _read_list(call, "ends")
        match counts, inner_knots:
            case [Number(count)], None if float(count).is_integer() and count >= 1:
                term_count = int(count)
            case [], tuple(given):
                term_count = len(given) + 1
            case _:
                raise _bad_call(call, f"give a whole number of terms, or the knots: {_USAGE}")
        if term_count > MAX_SPLINE_TERMS:
            raise LimitError(f"A spline has at most {MAX_SPLINE_TERMS} terms. Ask for fewer.")
        if ends is not None and len(ends) != 2:
            raise _bad_call(call, "ends takes two different values, as in ends=[0, 100]")
        if not names(argument):
            raise _bad_call(call, f"name a column first, as in {_USAGE}")
        return SplineRequest(argument, term_count, () if term_count == 1 else inner_knots, ends)


def is_spline_call(node: Expression) -> bool:
    return isinstance(node, Call) and node.function == "spline"


def resolve_spline(call: Call, resolve: Callable[[Expression], Expression]) -> Expression:
    """Return the call with its argument resolved, or with term=, that one column of its basis."""
    argument, *rest = call.arguments
    resolved = replace(call, arguments=(resolve(argument), *rest))
    request = SplineRequest.of(resolved)
    match call.keyword("term"):
        case None:
            return resolved
        case Number(term) if (
            request.ends
            and request.inner_knots is not None
            and term in range(1, request.term_count + 1)
        ):
            knots = (request.ends[0], *request.inner_knots, request.ends[1])
            if all(left < right for left, right in pairwise(knots)):
                return Spline(request.argument, knots, int(term))
    raise _bad_call(call, "term= counts from 1, and needs the knots and the ends around them")


def expand_splines(design: Design, knots_of: Mapping[Expression, tuple[float, ...]]) -> Design:
    """Return the design with the columns of each call's basis in its place."""
    variables: dict[Expression, int] = {}  # two calls may prove to have the same knots
    positions = []  # for each old variable, those of the new ones that replace it
    for node in design.variables:
        columns: Sequence[Expression] = [node]
        if isinstance(node, Call) and node in knots_of:
            columns = _columns_of(node.arguments[0], knots_of[node])
        positions.append([variables.setdefault(column, len(variables)) for column in columns])

    terms: dict[Term, None] = {}
    for powers, categories in design.terms:
        if any(power > 1 and design.variables[old] in knots_of for old, power in powers):
            raise FormulaError(_NO_POWERS)
        choices = [[(new, power) for new in positions[old]] for old, power in powers]
        for chosen in product(*reversed(choices)):  # the first varies fastest, as in R
            if len(dict(chosen)) < len(chosen):
                raise FormulaError(_NO_POWERS)
            terms[Term(tuple(sorted(chosen)), categories)] = None
    return replace(design, variables=tuple(variables), terms=tuple(terms))


def with_knots_of(design: Design, fitted: Design) -> Design:
    """Return a design that was bound again, with the knots that its fit had."""
    known = {spline.argument: spline.knots for spline in fitted.splines.values()}
    calls = [node for node in design.variables if is_spline_call(node)]
    return expand_splines(design, {call: known[operands(call)[0]] for call in calls})


def fill_splines(
    nodes: Sequence[Expression], numbers: Mapping[str, Floats], values: Floats, *, compiled: bool
) -> set[int]:
    """Evaluate at once each spline whose columns all stand together among the nodes.

    `values` is (nodes, rows). Returns the positions that were filled.
    """
    filled: set[int] = set()
    for first, node in enumerate(nodes):
        if not (isinstance(node, Spline) and node.term == 1):
            continue
        columns = _columns_of(node.argument, node.knots)
        stop = first + len(columns)
        if tuple(nodes[first:stop]) != columns:
            continue
        x = evaluate(node.argument, numbers)
        if compiled:
            from kaiki.kernels.spline import fill_spline_basis

            fill_spline_basis(x, node.knots, values[first:stop])
        else:
            values[first:stop] = spline_basis(x, node.knots)
        filled.update(range(first, stop))
    return filled


def describe_splines(design: Design) -> Iterator[str]:
    """Yield a note on the knots of each spline."""
    for name, spline in design.splines.items():
        knots = write_knots(design, spline.argument, spline.knots)
        yield (
            f"The knots of {printable(name)} are {series(knots)}. Each of its coefficients is "
            "about the slope of the curve between two knots. Beyond the ends it is straight."
        )


def find_different_knots(first: Design, other: Design) -> Iterator[Spline]:
    """Yield the first design's splines that the other has with different knots."""
    for ours, theirs in product(first.splines.values(), other.splines.values()):
        is_shared = ours in other.splines.values() or theirs in first.splines.values()
        if ours.argument == theirs.argument and not is_shared:
            yield ours


@lru_cache(maxsize=32)  # since a node spells out all its knots when it is made
def _columns_of(argument: Expression, knots: tuple[float, ...]) -> tuple[Spline, ...]:
    return tuple(Spline(argument, knots, term) for term in range(1, len(knots)))


def _read_list(call: Call, keyword: str) -> tuple[float, ...] | None:
    """Return a keyword's distinct values in order, or None if it is not given."""
    match call.keyword(keyword):
        case None:
            return None
        case Values(items):
            return tuple(sorted({_read_knot(call, item) for item in items}))
    raise _bad_call(call, f"{keyword} takes a list, as in {keyword}=[80, 120]")


def _read_knot(call: Call, item: Expression) -> float:
    if isinstance(item, Number):
        return float(item.value)
    date = read_date(item.value) if isinstance(item, Text) else None
    readings = set() if date is None else set(date.values.values())
    if len(readings) != 1:
        raise _bad_call(call, f'{printable(item.text)} is no number, and no date like "2020-03-01"')
    return float(readings.pop())


def _bad_call(call: Call, problem: str) -> FormulaError:
    return FormulaError(f"In {quoted(call.text)}: {problem}.")


def write_knots(design: Design, argument: Expression, knots: Sequence[float]) -> list[str]:
    """Return dates to the second, and numbers with the digits that it takes to show the gaps."""
    if isinstance(argument, Name) and design.numbers[argument.name] is Kind.DATE:
        return [as_iso(round(knot * SECONDS_PER_DAY) / SECONDS_PER_DAY) for knot in knots]
    size = max(map(abs, knots))
    least_gap = np.diff(sorted(knots)).min()
    digits = _GAP_DIGITS + math.ceil(math.log10(size) - math.log10(least_gap))
    return [Number(float(f"{knot:.{max(_LEAST_DIGITS, digits)}g}")).text for knot in knots]
