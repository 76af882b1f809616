"""What a run on a table came to, in numbers and in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaiki.descent.loop import Path
from kaiki.descent.record import Descent, DivergenceError
from kaiki.descent.surface import NEAR, Surface
from kaiki.errors import counted, quoted
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.solution import Solution

_SCALE = "--scale, or scale=True"


@dataclass(frozen=True)
class Run:
    """A finished path, whose costs are excesses over the least mean cost, and how it was made."""

    method: str
    path: Path
    rate: float | None
    max_stable_rate: float
    best_rate: float
    scaled: bool = False  # the path is on standardised columns
    working: DoubleDouble | None = None  # a default run's path, in the working basis
    factor: float = 1.0  # the cost as the user counts it, over the mean cost
    rule: str | None = None  # the stopping rule, as met
    predictable: bool = False  # whether `Bowl.steps_to` describes it
    stochastic: bool = False
    decay: float = 0.0


def diagnosed(surface: Surface, run: Run) -> tuple[Solution, Descent]:
    """The solution that a run reached, and its record. Raises DivergenceError if it diverged."""
    path, excess = run.path, float(run.path.cost[-1])
    if run.working is not None:
        theta = surface.exact.basis.user_coefficients(run.working)
    else:
        theta = surface.from_scaled(path.theta) if run.scaled else path.theta
    descent = Descent(
        run.method,
        path.status,
        path.steps,
        run.rate,
        tuple(surface.summary.design.names(surface.features)),
        path.step,
        theta,
        (path.cost + surface.least) * run.factor,
        max_stable_rate=run.max_stable_rate,
        best_rate=run.best_rate,
        optimum=surface.optimum,
        optimal_cost=surface.least * run.factor,
        distance=math.sqrt(2 * excess),
        scaled_theta=path.theta if run.scaled else None,
    )
    _raise_if_diverged(run, descent)

    working = surface.to_working(theta[-1]) if run.working is None else run.working.hi[-1]
    solution = surface.solution(theta[-1], working, excess)
    arrived = excess <= surface.near
    said = [outcome(descent, run.rule), _distance(surface, descent, solution, excess)]
    if run.working is None:
        said.append(_rates(run))
        scaled_steps = None
        if not run.scaled and (not arrived or path.steps > 100):
            scaled_steps = surface.scaled.steps_to(
                surface.near, surface.to_scaled(theta[0]), surface.scaled.rates()[1]
            )
        if not arrived or (
            scaled_steps is not None and not run.stochastic and 10 * scaled_steps < path.steps
        ):
            said.append(" ".join(_slowness(surface, run, scaled_steps)))
            descent = replace(descent, scaled_steps=scaled_steps)
    if solution.is_optimum and not surface.perfect:
        said.append(
            _shortfall(solution, int(surface.summary.stats.count[0]) - len(solution.coef[0]))
        )
    if surface.exact.is_optimum and not solution.is_optimum:
        said.append(
            f"Standard errors and intervals appear only within {NEAR:.1%} of the least cost."
        )
    return solution, replace(descent, diagnosis=tuple(filter(None, said)))


def concluded(run: Run, unit: float) -> Descent:
    """The record of a run that no optimum measures. Its costs are whole costs, in `unit`s."""
    path, limit, best = (
        run.path,
        *(None if math.isnan(x) else x for x in (run.max_stable_rate, run.best_rate)),
    )
    cost = path.cost * unit * run.factor
    descent = Descent(
        run.method,
        path.status,
        path.steps,
        run.rate,
        (),
        path.step,
        path.theta,
        cost,
        (),
        limit,
        best,
    )
    _raise_if_diverged(run, descent)
    said = outcome(descent, run.rule), f"The cost went from {cost[0]:.6g} to {cost[-1]:.6g}."
    return replace(descent, diagnosis=said)


def outcome(descent: Descent, rule: str | None) -> str:
    """The first sentence of any diagnosis."""
    method = descent.method[0].upper() + descent.method[1:]
    at = "" if descent.rate is None else f" at rate {descent.rate:.6g}"
    if descent.status == "converged":
        return f"{method}{at} converged at step {descent.steps:,}{f': {rule}' if rule else ''}."
    verb = {
        "stopped": "stopped after",
        "diverged": "diverged within",
        "cycling": "was cycling after",
    }[descent.status]
    return f"{method}{at} {verb} {counted(descent.steps, 'step')}."


def cost_rule(tol: float) -> str:
    return f"the cost changed by less than {tol:g}"


def point(values: Sequence[float] | Floats) -> str:
    text = ", ".join(f"{value + 0.0:.6g}" for value in values)
    return text if len(values) == 1 else f"({text})"


def rounded_down(rate: float) -> float:
    """To two digits, so that a suggested rate is short and still on the safe side."""
    unit = 10.0 ** (math.floor(math.log10(rate)) - 1)
    return float(f"{math.floor(rate / unit) * unit:.2g}")


def _raise_if_diverged(run: Run, descent: Descent) -> None:
    if descent.status != "diverged":
        return
    cause = (
        "Its updates overshoot"
        if run.stochastic
        else "Each step overshoots the optimum by more than the last"
    )
    if descent.steps and descent.cost[-1] > descent.cost[0]:
        end = f"{descent.cost[-1]:.3g}" if np.isfinite(descent.cost[-1]) else "infinity"
        cause += f": the cost grew from {descent.cost[0]:.3g} to {end}"
    advice = f"Try a rate of {rounded_down(min(run.best_rate, 0.95 * run.max_stable_rate)):g}"
    words = (
        outcome(descent, None),
        f"{cause}.",
        f"Rates below {run.max_stable_rate:.7g} are stable.",
        f"{advice}, or give no rate and Kaiki will find its own way.",
    )
    raise DivergenceError(" ".join(words), replace(descent, diagnosis=words))


def _distance(surface: Surface, descent: Descent, solution: Solution, excess: float) -> str:
    if surface.at_optimum(excess):
        return "It ended at the optimum."
    if surface.least:
        ratio = excess / surface.least
        gap = f"{100 * ratio:.2g}% above" if ratio < 0.99 else f"{1 + ratio:.3g} times"
        cost = f"a cost {gap} the least"
    else:
        cost = f"a cost of {descent.cost[-1]:.3g} where a perfect fit has 0"
    reached, best = solution.coef[0], surface.exact.coef[0]
    if len(best) <= 4:
        return f"It ended at {point(reached)}, with {cost}. The optimum is {point(best)}."
    worst = int(np.argmax(np.abs(reached - best) / surface.exact.unit_stderr[0]))
    name = quoted(np.array(descent.names, object)[surface.kept][worst])
    return f"It ended with {cost}. Farthest off is {name}: {reached[worst]:.6g}, where the optimum has {best[worst]:.6g}."


def _shortfall(solution: Solution, df: int) -> str:
    errors = df and np.max(np.abs(solution.coef_gap()[0]) / solution.unit_stderr[0]) / math.sqrt(
        solution.rss[0] / df
    )
    if not errors > 0.3:
        return ""
    return (
        f"That leaves a coefficient {errors:.2g} standard errors from the optimum. t, p and the intervals allow for "
        "it; the exact solver would sharpen them."
    )


def _rates(run: Run) -> str:
    limit, best = f"{run.max_stable_rate:.7g}", f"{run.best_rate:.7g}"
    if (
        run.stochastic
    ):  # no fixed rate is best: a high one nears the optimum sooner, and a low one ends nearer
        return f"No update overshoots at rates below {limit}, and {best} is a good one to start at."
    return f"The run is stable at rates below {limit}, and the best is {best}."


def _slowness(surface: Surface, run: Run, scaled_steps: int | None) -> Iterator[str]:
    bowl, path = surface.bowl(run.scaled), run.path
    assert run.rate is not None
    ratio = bowl.steepest / bowl.flattest
    faded = run.decay * path.steps
    mean_rate = run.rate * (math.log1p(faded) / faded if faded else 1)

    def would_arrive(rate: float) -> bool:
        """With no noise, at this rate, in as many steps."""
        return (
            rate * run.factor * bowl.steepest < 2
            and (bowl.steps_to(surface.near, path.theta[0], rate * run.factor) or math.inf)
            <= path.steps
        )

    if run.stochastic and (run.rate / (1 + faded) > run.max_stable_rate or would_arrive(mean_rate)):
        yield "Each update follows only its own rows, so the path wanders around the optimum without settling."
        if run.rate > run.best_rate:
            yield "A lower rate, a decay that suits it, or larger batches calm it."
        else:
            yield "To settle, the rate must fall as the run goes on: give it a decay that suits it, or larger batches."
        return
    causes = []
    if mean_rate < run.rate / 3:
        causes.append(f"the decay has cut the rate to {run.rate / (1 + faded):.2g}")
    if run.rate < run.best_rate / 3:
        causes.append(f"the rate is far below {'a good one' if run.stochastic else 'the best'}")
    if run.rate > (run.best_rate + run.max_stable_rate) / 2 and not run.stochastic:
        causes.append("the rate is so near the limit that each step overshoots")
    if ratio > 30:
        cause = "the terms are correlated"
        if not run.scaled and surface.scaled.steepest / surface.scaled.flattest < ratio / 3:
            cause = "the columns differ in size or lie far from zero"
        times = f"{ratio:,.0f}" if ratio < 1e6 else f"{ratio:.1e}"
        causes.append(f"{cause}: the cost is a valley, {times} times as curved across as along")
    if causes:
        yield f"The run is slow because {', and because '.join(causes)}."
    if run.predictable and path.cost[-1] > surface.near:
        more = bowl.steps_to(surface.near, path.theta[-1], run.rate * run.factor)
        yield f"At this rate it would {'never arrive' if more is None else f'need a further {_steps(more)}'}."
    if scaled_steps is not None:
        yield f"On standardised columns ({_SCALE}), batch descent at its best rate would need {_steps(scaled_steps)}."


def _steps(count: int) -> str:
    return counted(count, "step") if count < 1e9 else f"{count:.0e} steps or so"
