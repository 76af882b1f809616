"""Stochastic descent by the classroom rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kaiki.data.passes import Table
from kaiki.descent.bowl import Bowl
from kaiki.descent.deck import Deck, draws, stacked
from kaiki.descent.diagnosis import Run, diagnosed
from kaiki.descent.hand import Dealer, Hand
from kaiki.descent.loop import BLOW_UP, Stretch, descend, starting, worth_recording
from kaiki.descent.record import Descent
from kaiki.descent.settings import SGD, standardises
from kaiki.descent.surface import Surface
from kaiki.descent.walker import Rule, Walker
from kaiki.numerics.arrays import Ints
from kaiki.solve.solution import Solution
from kaiki.summary.scaling import Scaling

# With no `epochs`, a run takes this many, or more if that makes fewer updates than the second figure.
_EPOCHS, _UPDATES = 5, 10_000
_SHORT_RUN = 50_000  # rows times terms: plain Python is done with these before Numba has loaded


def plain_sgd(surface: Surface, settings: SGD, table: Table) -> tuple[Solution, Descent]:
    """θ ← θ − rate·w·(f(x) − y)·x, where w is the row's weight over the mean weight."""
    scaled = standardises(settings)
    bowl, first = surface.bowl(scaled), surface.start(settings.start, scaled)
    n, scaling = int(surface.summary.stats.count[0]), surface.summary.scaling
    batch_size = min(settings.batch_size or 1, n)
    per_epoch = -(-n // batch_size)
    epochs = settings.epochs
    if epochs is None:
        epochs = max(_EPOCHS, -(-_UPDATES // per_epoch)) * (1 if settings.tol is None else 20)
    as_given = replace(
        surface.basis,
        scaling=Scaling(
            centre=scaling.centre, exponent=np.zeros_like(scaling.exponent), weight_exponent=0
        ),
    )
    dealer = Dealer(
        surface.summary, as_given, surface.weight / n, surface.standardising() if scaled else None
    )
    random = np.random.default_rng(settings.seed)
    with stacked(dealer.hands(table.batches()), n, random, in_memory=table.in_memory) as deck:
        long = (
            max(epochs, 1) * deck.size * len(first) * (1 if bowl.penalty is None else len(first))
            > _SHORT_RUN
        )
        probe = Walker(first, dealer, Rule(0.0), compiled=long)
        rates = partial(
            stochastic_rates, bowl, batch_size=batch_size, n=n, sampling=settings.sampling
        )
        rate = settings.rate or rates(_longest_row(probe, deck))[1]
        walker = Walker(
            first, dealer, Rule(rate, settings.decay, batch_size, n), bowl.penalty, compiled=long
        )
        rows = draws(deck, random, settings.sampling, epochs)
        stretches = _stretches(
            bowl, walker, rows, per_epoch, lambda done: table.progress(done / (epochs * per_epoch))
        )
        usual_cost = float(bowl.excess(first)) + float(bowl.excess(0 * first)) + surface.least
        path = descend(stretches, steps=None, tol=settings.tol or 0.0, ceiling=BLOW_UP * usual_cost)
        saw_all = settings.sampling == "shuffle" and walker.updates >= per_epoch
        limit, best = rates(walker.longest if saw_all else _longest_row(probe, deck))
    # Past batch descent's limit even the mean path grows, unless a decay brings the rate back.
    last_rate = rate / (1 + settings.decay * path.steps)
    if last_rate >= bowl.rates()[0] or (rate >= limit and path.cost[-1] > 10 * usual_cost):
        path = path._replace(status="diverged")
    rule = f"an epoch changed the cost by less than {settings.tol or 0:g}"
    run = Run("stochastic gradient descent", path, rate, limit, best, scaled, rule=rule)
    return diagnosed(surface, replace(run, stochastic=True, decay=settings.decay))


def _longest_row(probe: Walker, deck: Deck) -> float:
    """By a pass of a walker whose rate is 0."""
    for hand in map(deck.hand, range(deck.count)):
        probe.walk(hand, np.arange(len(hand)), np.empty(0, np.intp))
    return probe.longest


def stochastic_rates(
    bowl: Bowl, longest: float, batch_size: int, n: int, sampling: str
) -> tuple[float, float]:
    """A rate below which a run is sure to be stable, and a good one.

    A random batch's expected curvature lies between the longest row's and the whole table's (Gower et al., 2019).
    The good rate is a quarter over that curvature for a row of mean length (Bach and Moulines, 2013).
    """
    if batch_size == n and sampling == "shuffle":  # that is batch descent
        return bowl.rates()
    if n % batch_size:  # an epoch's last batch is the smallest, and so the wildest
        batch_size = n % batch_size
    longest += 0.0 if bowl.penalty is None else float(np.linalg.norm(bowl.penalty, 2))
    limit, typical = (
        batch_size / max((batch_size - 1) * bowl.steepest + length, math.ulp(1) ** 4)
        for length in (longest, float(bowl.curvature.trace()))
    )
    return 2 * limit, min(limit, typical / 4)


def _stretches(
    bowl: Bowl,
    walker: Walker,
    rows: Iterable[tuple[Hand, Ints]],
    per_epoch: int,
    progress: Callable[[int], None],
) -> Iterator[Stretch]:
    theta = walker.position
    epoch_cost = float(bowl.excess(theta))
    yield starting(theta, epoch_cost)
    for hand, order in rows:
        done, last = walker.updates, walker.after(len(order))
        epoch_ends = np.arange(done // per_epoch * per_epoch + per_epoch, last + 1, per_epoch)
        marks = (
            np.union1d(worth_recording(done, last, len(theta)), epoch_ends)
            if last > done
            else epoch_ends
        )
        path = walker.walk(hand, order, marks)
        progress(last)
        cost, change, ends = bowl.excess(path), np.full(len(marks), np.inf), marks % per_epoch == 0
        change[ends] = np.abs(np.diff(cost[ends], prepend=epoch_cost))
        epoch_cost = cost[ends][-1] if ends.any() else epoch_cost
        if len(marks):
            yield Stretch(marks, path, cost, change)
