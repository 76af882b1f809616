"""Placing the knots of a formula's splines, by reading the rows before they are fitted.

As in R's `ns`, the ends are the least and the greatest x, and the other knots are quantiles of x.
Every row that has an x counts once, whatever its weight and its other cells.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Batch
from kaiki.data.passes import ReadBatches, Table
from kaiki.data.table import EmptyTableError
from kaiki.errors import DataError, UsageError, counted, printable, quoted
from kaiki.formula.design import Design
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import Call, Expression, Number, names
from kaiki.formula.splines import SplineRequest, expand_splines, is_spline_call, write_knots
from kaiki.numerics.quantiles import EVERYTHING, Census, Window, find_quantiles
from kaiki.numerics.threads import map_threads, split_range

_CHUNK_ROWS = 2**17  # which stay in the cache while each window is counted
_LEAST_THREAD_ROWS = 2**18

# What one pass is to count: some windows on the values of each spline.
_Questions: TypeAlias = Mapping[SplineRequest, Sequence[Window]]
_Answers: TypeAlias = dict[SplineRequest, list[Census]]


class Placed(NamedTuple):
    knots: dict[Expression, tuple[float, ...]]  # for each call of spline(), with the ends
    notes: list[str]


def place_knots(design: Design, table: Table) -> Placed:
    """Read the table as often as it takes: once for small tables and given knots, else twice."""
    requests = _find_requests(design)
    open_ones = [own for own in requests.values() if own.ends is None or own.inner_knots is None]
    wholes: _Answers = {}
    if open_ones:
        table.keep_all()
        wholes = _take_census(table, {request: [_whole_window(request)] for request in open_ones})

    placed = Placed({}, [])
    for call, request in requests.items():
        ends = request.ends or _find_range(call, request, wholes[request][0])
        inner = request.inner_knots
        if inner is None:
            _find_range(call, request, wholes[request][0])
            recount = partial(_take_one_census, table, request)
            inner = tuple(find_quantiles(wholes[request][0], request.term_count, recount))
        knots = _join_knots(design, call, inner, ends)
        placed.knots[call] = knots
        if request.inner_knots is None and len(knots) <= request.term_count:
            placed.notes.append(
                f"{printable(call.text)} has only {counted(len(knots) - 1, 'term')}: so many rows "
                "have the same value that some knots fell together."
            )
    return placed


def with_given_knots(design: Design) -> Design:
    """Return the design for a learner, which cannot look at the rows beforehand."""
    knots: dict[Expression, tuple[float, ...]] = {}
    for call, request in _find_requests(design).items():
        if request.ends is None or request.inner_knots is None:
            raise UsageError(
                f"A learner cannot place the knots of {printable(call.text)}, since it sees each "
                "row only once. Give them all, as in spline(x, knots=[80, 120], ends=[0, 300])."
            )
        knots[call] = _join_knots(design, call, request.inner_knots, request.ends)
    return expand_splines(design, knots) if knots else design


def _find_requests(design: Design) -> dict[Call, SplineRequest]:
    calls = [node for node in design.variables if isinstance(node, Call)]
    return {call: SplineRequest.of(call) for call in calls if is_spline_call(call)}


def _find_range(call: Call, request: SplineRequest, whole: Census) -> tuple[float, float]:
    if whole.least < whole.greatest:
        return whole.least, whole.greatest
    found = f"is always {Number(whole.least).text}" if whole.inside else "has no value"
    place = " between the ends" if request.ends else ""
    raise DataError(
        f"{printable(call.text)} needs at least two different values, and "
        f"{quoted(request.argument.text)} {found}{place}. Leave out that term."
    )


def _join_knots(
    design: Design, call: Call, inner: Sequence[float], ends: Sequence[float]
) -> tuple[float, ...]:
    """Return all the knots in order. Those that fall together count once."""
    low, high = ends
    for knot in inner:
        if not low <= knot <= high:
            stray, least, greatest = write_knots(design, call.arguments[0], [knot, low, high])
            raise DataError(
                f"In {quoted(call.text)}: the knot {stray} is outside the range from {least} to "
                f"{greatest}. Leave it out, or give wider ends with ends=[low, high]."
            )
    return tuple(sorted({low, *inner, high}))


def _take_one_census(
    table: Table, request: SplineRequest, windows: Sequence[Window]
) -> list[Census]:
    return _take_census(table, {request: windows})[request]


def _take_census(table: Table, questions: _Questions) -> _Answers:
    """Make one pass."""
    if table.spread is None:
        return _count_batches(questions, table.batches)
    answers: _Answers = table.spread(partial(_count_partition, questions), _merge_copy)
    return answers


def _count_partition(questions: _Questions, batches: ReadBatches, number: int) -> _Answers:
    with suppress(EmptyTableError):
        return _count_batches(questions, batches)
    return _start(questions)


def _count_batches(questions: _Questions, batches: ReadBatches) -> _Answers:
    """The first thread adds to the running answers, so that it draws at the rate they have."""
    answers = _start(questions)
    for batch in batches():
        count = partial(_count_span, questions, batch, answers)
        reduce(_merge, map_threads(count, batch.size, _LEAST_THREAD_ROWS))
    return answers


@np.errstate(all="ignore")
def _count_span(questions: _Questions, batch: Batch, running: _Answers, span: slice) -> _Answers:
    answers = running if span.start == 0 else _start(questions)
    chunks = split_range(span.start, span.stop, 1 + (span.stop - span.start) // _CHUNK_ROWS)
    for request, censuses in answers.items():
        if censuses[0].window == EVERYTHING:
            censuses[0].expect(batch.size)
        for chunk in chunks:
            numbers = {name: batch.numbers[name][chunk] for name in names(request.argument)}
            values = evaluate(request.argument, numbers)
            for census in censuses:
                census.add(values)
    return answers


def _whole_window(request: SplineRequest) -> Window:
    """Return the window that has inside it all the values that count: those between any ends."""
    if request.ends is None:
        return EVERYTHING
    low, high = request.ends
    return Window(math.nextafter(low, -math.inf), math.nextafter(high, math.inf))


def _start(questions: _Questions) -> _Answers:
    return {
        request: [Census(window, wants_sample=request.inner_knots is None) for window in windows]
        for request, windows in questions.items()
    }


def _merge(first: _Answers, second: _Answers) -> _Answers:
    """Add the second to the first, in place."""
    for request, censuses in first.items():
        for census, other in zip(censuses, second[request], strict=True):
            census.merge(other)
    return first


def _merge_copy(first: _Answers, second: _Answers) -> _Answers:
    """A cluster's task must leave its inputs as they are, since it may be run again."""
    return _merge(deepcopy(first), second)
