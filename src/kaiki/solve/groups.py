"""One solution for each key of a summary. Keys with the same terms are solved together."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kaiki.errors import PrecisionError
from kaiki.numerics.arrays import Ints, Mask, diagonal
from kaiki.numerics.threads import map_threads
from kaiki.solve.exact import alike, filled_terms, solve_each
from kaiki.solve.penalised import Penalised, Penalty
from kaiki.solve.solution import Solutions
from kaiki.summary.summary import Summary

_PRODUCTS_AT_ONCE = 2**17  # so that a step's arrays stay in the processor's cache
_FAINT = 1e-240  # below this, a double-double loses its low digits


class Solved(NamedTuple):
    """Some keys that share a basis."""

    keys: Ints
    solutions: Solutions
    parameters: float
    filled: Mask  # the features of the basis's layout that their rows have


class Outcome(NamedTuple):
    parts: list[Solved]
    part: Ints  # by key, the part that holds its solution, or -1 if it has none
    place: Ints  # by key, where it stands in that part
    too_small: Mask  # by key, whether it has fewer rows than terms


def solve_groups(summary: Summary, penalty: Penalty) -> Outcome:
    too_small, tasks = summary.count == 0, []
    cells = diagonal(summary.products.hi)[:, len(summary.layout.monomials) :] > 0
    # All keys share one scale, in which a group of far smaller numbers than the others' may have underflowed.
    count, monomials = len(summary.frame.exponent), len(summary.layout.monomials)
    varies = summary.layout.raised(
        np.vstack([summary.count > 0, (summary.low < summary.high).T[:count]])
    ).T
    faint = (varies & (diagonal(summary.products.hi)[:, :monomials] < _FAINT)).any(axis=1)
    for keys in alike(cells):
        if not penalty.applies and summary.count[keys].any():
            too_small[keys] |= summary.count[keys] < len(
                filled_terms(summary.picked(keys[summary.count[keys] > 0][:1]))
            )
        if len(keys := keys[~too_small[keys] & ~faint[keys]]):
            step = 1 if penalty.applies else max(1, _PRODUCTS_AT_ONCE // summary.error[0].size)
            tasks += np.array_split(keys, -(-len(keys) // step))

    @np.errstate(all="ignore")
    def solved(span: slice) -> list[Solved]:
        return [
            part
            for keys in tasks[span]
            for part in _solved(summary.picked(keys).trimmed(), keys, penalty)
        ]

    # Small tasks are nearly all Python, which threads cannot share.
    least = 1 if 100 * len(tasks) < len(too_small) else max(1, len(tasks))
    parts = [part for found in map_threads(solved, len(tasks), least) for part in found]
    part, place = np.full((2, len(too_small)), -1)
    for number, (keys, solutions, _, _) in enumerate(parts):
        sound = np.flatnonzero(solutions.sound)
        part[keys[sound]], place[keys[sound]] = number, sound
    return Outcome(parts, part, place, too_small)


def _solved(summary: Summary, keys: Ints, penalty: Penalty) -> Iterator[Solved]:
    if not penalty.applies:
        for which, solutions in solve_each(summary):
            yield Solved(keys[which], solutions, solutions.coef.shape[1], summary.filled)
        return
    with suppress(PrecisionError):
        found = Penalised.of(summary, penalty.standardize).solve(penalty)
        yield Solved(keys, Solutions.of(found), found.parameters, summary.filled)
