"""The runs that the explorer offers: for each method and kind of column, a ladder of rates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kaiki.charts.study import Study
from kaiki.descent.batch import descend_on_summary
from kaiki.descent.record import Descent, DivergenceError
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.descent.sgd import descend_on_sample
from kaiki.descent.surface import Surface

STEPS = 400
_BELOW_BEST = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6)


@dataclass(frozen=True)
class Ladder:
    """Runs that differ only in their rate, from too slow, through the best, to diverging."""

    limit: float
    best: float
    runs: tuple[Descent, ...]  # by rising rate

    @staticmethod
    def of(
        run_at: Callable[[float], Descent], limit: float, best: float, sure_to_fail: float = 0.0
    ) -> Ladder:
        """A stochastic run may survive past its `limit`, but not past `sure_to_fail`."""
        between = (
            [best + (limit - best) * share for share in (0.5, 0.9)] if limit > 1.1 * best else []
        )
        worst = max(limit, sure_to_fail)
        above = [1.03 * limit, 1.15 * math.sqrt(limit * worst), 1.5 * worst]
        rates = [
            float(f"{rate:.3g}")
            for rate in (*(best * share for share in _BELOW_BEST), *between, *above)
        ]
        # In a narrow valley the best rate is all but the limit, and rounding could carry it over.
        best = min(best, limit * (1 - 1e-9))
        return Ladder(
            limit, best, tuple(survived(partial(run_at, rate)) for rate in sorted({*rates, best}))
        )

    def holding(self, own: Descent) -> Ladder:
        """With the user's run on its rung, if it has a rate and follows the same rule as these."""
        if own.rate is None or not math.isclose(
            own.max_stable_rate or self.limit, self.limit, rel_tol=1e-3
        ):
            return self
        others = [
            run for run in self.runs if not math.isclose(run.rate or 0, own.rate, rel_tol=1e-6)
        ]
        return replace(self, runs=tuple(sorted([*others, own], key=lambda run: run.rate or 0)))


def survived(descend: Callable[[], Descent]) -> Descent:
    try:
        return descend()
    except DivergenceError as error:
        return error.descent


def family(run: Descent) -> str:
    method = "stochastic" if "stochastic" in run.method else "batch"
    scaling = "raw" if run.scaled_theta is None else "scaled"
    return f"{method} {scaling}"


def table_ladders(study: Study, surface: Surface, own: Descent) -> dict[str, Ladder]:
    """The plain rules, from the user's start.

    A sample's rows stand for the first draws of a long epoch.
    """
    start, ladders = own.theta[0].tolist(), {}

    def batch(scale: bool, rate: float) -> Descent:
        settings = GradientDescent(rate, steps=STEPS, start=start, scale=scale)
        run = descend_on_summary(surface, settings)[1]
        # A run ends once it has arrived, so that the step slider is not mostly standstill.
        if len(arrived := run.step[run.cost - surface.least <= 0.01 * surface.near]):
            return descend_on_summary(surface, replace(settings, steps=max(1, int(arrived[0]))))[1]
        return run

    def stochastic(scale: bool, rate: float) -> Descent:
        settings = SGD(rate, epochs=-(-STEPS // study.rows.size), start=start, scale=scale)
        return descend_on_sample(settings, surface, study.model.penalty, study.rows)

    for columns, objective in (("raw", surface.raw), ("scaled", surface.scaled)):
        scale, (limit, best) = columns == "scaled", objective.curvature.rates()
        ladders[f"batch {columns}"] = Ladder.of(partial(batch, scale), limit, best)
        trial = survived(partial(stochastic, scale, best * _BELOW_BEST[0]))
        assert trial.max_stable_rate is not None
        assert trial.best_rate is not None
        ladders[f"stochastic {columns}"] = Ladder.of(
            partial(stochastic, scale), trial.max_stable_rate, trial.best_rate, limit
        )
    return ladders | {family(own): ladders[family(own)].holding(own)}
