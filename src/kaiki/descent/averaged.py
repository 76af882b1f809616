"""Stochastic descent that needs no tuning: preconditioned mini-batches, drawn by leverage, with the tail averaged.

The summary supplies the terms' covariance, which evens out the bowl, and the size of the gradient, which says when
to stop. The target reaches the steps only through the rows that are drawn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kaiki.data.passes import Table
from kaiki.descent.deck import draws, stacked
from kaiki.descent.diagnosis import Run, cost_rule, diagnosed
from kaiki.descent.hand import Dealer, Hand
from kaiki.descent.loop import Stretch, descend, starting
from kaiki.descent.record import ConvergenceError, Descent
from kaiki.descent.settings import SGD
from kaiki.descent.stochastic import stochastic_rates
from kaiki.descent.surface import NEAR, Surface
from kaiki.descent.walker import Rule, Walker
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.solve.solution import Solution

# Averaging over t rows leaves the cost about p/t above the least, so this many rows for each term are enough.
_ROWS_PER_TERM, _SPARE_ROWS = 3_000, 30_000
_BATCH_PER_TERM = 8
_SKETCH = 8  # random directions that estimate a row's leverage, where there are more than twice as many terms
_ROUNDS = 12
_MARGIN = 0.8  # of the promised distance


def averaged_sgd(surface: Surface, settings: SGD, table: Table) -> tuple[Solution, Descent]:
    size, n = len(surface.exact.coef[0]), int(surface.summary.stats.count[0])
    batch_size = settings.batch_size or _BATCH_PER_TERM * size
    # On evened-out axes a drawn row's squared length is at most about 4p.
    rate = 0.75 / (1 + 4 * size / batch_size)
    steps = (
        None
        if settings.epochs is None
        else -(-settings.epochs * max(n, 8 * batch_size) // batch_size)
    )
    dealer = Dealer(surface.summary, surface.exact.basis, surface.weight / n)
    stretches = _stretches(surface, settings, table, Rule(rate, batch_size=batch_size), dealer)
    path = descend(stretches, steps=steps, tol=settings.tol or _MARGIN * surface.near)
    rule = (
        cost_rule(settings.tol)
        if settings.tol
        else f"the gradient put the cost within {NEAR:.1%} of the least"
    )
    # The rates are the plain rule's, for a user who goes on to give one.
    limit, best = stochastic_rates(
        surface.raw, dealer.heaviest * _longest_possible(surface), 1, n, "replace"
    )
    run = Run(
        "averaged stochastic gradient descent",
        path,
        None,
        limit,
        best,
        working=DoubleDouble.of(path.theta),
        rule=rule,
    )
    failed = path.status == "diverged" or (
        path.status == "stopped" and settings.epochs is None and not settings.tol
    )
    solution, descent = diagnosed(
        surface, replace(run, path=path._replace(status="stopped")) if failed else run
    )
    if failed:
        raise ConvergenceError(
            f"Stochastic descent could not get within {NEAR:.1%} of the least cost, because the terms are so nearly "
            "collinear, or the fit so nearly perfect, that rounding hides the way down. Use the exact solver.",
            descent,
        )
    return solution, descent


def _longest_possible(surface: Surface) -> float:
    """The squared length of a row that had every column at its farthest from zero."""
    reach = np.maximum(-surface.summary.stats.low[0], surface.summary.stats.high[0])
    terms = surface.summary.design.terms
    return float(
        sum(
            np.prod([reach[variable] ** (2 * power) for variable, power in powers])
            for powers, _ in terms
        )
    )


def _stretches(
    surface: Surface, settings: SGD, table: Table, rule: Rule, dealer: Dealer
) -> Iterator[Stretch]:
    """Rounds on ever larger pools of rows. One is enough unless a few wild targets decide the fit."""
    bowl, n, batch_size = surface.working, int(surface.summary.stats.count[0]), rule.batch_size
    theta, weight = surface.working_start(settings.start), surface.summary.gram.values.hi[0, 0, 0]
    whitening = surface.exact.inverse_cholesky[0] * np.sqrt(weight)
    random = np.random.default_rng(settings.seed)
    cost, done = float(bowl.excess(theta)), 0
    yield starting(theta, cost)
    for attempt in range(_ROUNDS):
        wanted = (_ROWS_PER_TERM * len(theta) + _SPARE_ROWS) * 2**attempt
        pool = _pool(dealer, table, whitening[:, dealer.order], wanted, 8 * batch_size, random)
        with stacked(
            pool, min(wanted, n) * 5 // 4 + 16 * batch_size, random, in_memory=table.in_memory
        ) as deck:
            # A pool row's weight is what it stands for in the table, so a batch's mean needs this factor.
            factor = deck.size / n
            penalty = (
                None
                if surface.shrinkage is None
                else np.diag(surface.shrinkage[:-1]) / (weight * factor)
            )
            walker = Walker(theta, dealer, rule, penalty, whitening * np.sqrt(factor))
            for marks, path, used in _averages(
                walker, rule, draws(deck, random, settings.sampling, None)
            ):
                costs, change = bowl.excess(path), np.full(len(marks), np.inf)
                if (
                    used >= _SPARE_ROWS
                ):  # so few rows cost nothing, and take a small table well inside the promise
                    change[-1] = abs(costs[-1] - cost) if settings.tol else costs[-1]
                theta, cost = path[-1], costs[-1]
                table.progress(None)
                yield Stretch(done + marks, path, costs, change)
                if used > 2 * wanted:
                    break
            done += walker.updates
        if (
            wanted > 64 * n and attempt >= 4
        ):  # every row has long been in the pool, so a larger one cannot help
            return


def _averages(
    walker: Walker, rule: Rule, drawn: Iterator[tuple[Hand, Ints]]
) -> Iterator[tuple[Ints, Floats, int]]:
    """Some updates at a time: their numbers, the mean θ since the warm-up after each, and the rows in that mean."""
    warm_up, total = int(25 / rule.rate), np.zeros(len(walker.theta))
    updates_at_once = max(_ROWS_PER_TERM * len(total) // 8 // rule.batch_size, 20)
    for hand, rows in _pieces(drawn, updates_at_once * rule.batch_size):
        marks = np.arange(walker.updates + 1, walker.after(len(rows)) + 1)
        path, late = walker.walk(hand, rows, marks), marks > warm_up
        if late.any():
            sums = total + path[late].cumsum(axis=0)
            total, path[late] = sums[-1], sums / (marks[late] - warm_up)[:, None]
        if len(marks):
            yield marks, path, (walker.updates - warm_up) * rule.batch_size


def _pieces(drawn: Iterator[tuple[Hand, Ints]], size: int) -> Iterator[tuple[Hand, Ints]]:
    for hand, rows in drawn:
        for start in range(0, len(rows), size):
            yield hand, rows[start : start + size]


def _pool(
    dealer: Dealer,
    table: Table,
    whitening: Floats,
    wanted: int,
    least: int,
    random: np.random.Generator,
) -> Iterator[Hand]:
    """About `wanted` rows, each drawn in proportion to its leverage and weighted to stand for the rest.

    A row of great leverage is split into several light copies, so that no batch can throw the run. A table of
    fewer rows is kept whole. Leverages sum to p, so one pass in any order draws the pool.
    """
    size, n = len(whitening), int(dealer.summary.stats.count[0])
    sketch = np.eye(size) if size <= 2 * _SKETCH else random.standard_normal((size, _SKETCH))
    axes = whitening.T @ (sketch / np.linalg.norm(sketch))

    def lengths(hand: Hand, whole: slice) -> Floats:
        parts = split_into_chunks(whole, 4 * axes.shape[1])
        return np.concatenate(
            [np.einsum("ij,ij->i", z, z) for z in (hand.times(axes, part) for part in parts)]
        )

    for hand in dealer.hands(table.batches()):
        relative = np.concatenate(map_threads(partial(lengths, hand), len(hand), 2**16))
        relative = np.maximum(relative * hand.weights, 0.2)  # leverage over the mean leverage
        drawn = np.flatnonzero(random.random(len(hand)) * (n / wanted) < relative)
        relative = relative[drawn]
        copies = np.ceil(relative * (min(wanted, max(n, least)) / n / 2)).astype(np.intp)
        weights = np.zeros(len(hand))
        weights[drawn] = hand.weights[drawn] / (np.minimum(relative * (wanted / n), 1) * copies)
        yield replace(hand, weights=weights, picks=drawn.repeat(copies))
