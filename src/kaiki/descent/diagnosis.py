"""How a run on a table ended, in numbers and in plain words."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from kaiki.descent import advice
from kaiki.descent.record import DescentRecord
from kaiki.descent.run import Run
from kaiki.descent.surface import NEAR, Surface
from kaiki.descent.words import describe_outcome, format_point
from kaiki.errors import listed, quoted
from kaiki.numerics.arrays import Floats
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

_MOST_SHOWN = 4  # coefficients, in a sentence
_NOTABLE_GAP = 0.3  # standard errors


def diagnose(surface: Surface, run: Run) -> tuple[Solution, DescentRecord]:
    """Return the solution that a run reached, and its record. Raise an error if it diverged."""
    excess = float(run.path.cost[-1])
    descent = replace(
        _record(run, run.path.cost + surface.least),
        names=surface.names,
        optimum=surface.optimum,
        optimal_cost=surface.least * run.cost_factor,
        distance=math.sqrt(2 * excess),
    )
    if descent.status == "diverged":
        advice.refuse_divergence(run, descent, advice.find_scaled_rate(surface, run))

    working = run.working_end
    if working is None:
        working = surface.to_working(run.path.theta[-1], run.objective)
    solution = surface.solution(run.theta[-1], working, excess, run.precise_end)

    sentences = [describe_outcome(descent, run.stopping_rule), _describe_end(surface, run, descent)]
    scaled_steps = None
    if run.is_tuned:
        sentences.append(advice.describe_choices(run))
    elif run.objective is not None:
        sentences.append(advice.describe_rates(run))
        slowness, scaled_steps = advice.explain_slowness(surface, run)
        sentences.append(slowness)
    sentences += _describe_inference(surface, run, solution)
    diagnosis = tuple(filter(None, sentences))
    return solution, replace(descent, diagnosis=diagnosis, scaled_steps=scaled_steps)


def diagnose_unmeasured(run: Run, summary: Summary) -> DescentRecord:
    """Return the record of a run whose optimum is unknown. Raise an error if it diverged."""
    descent = _record(run, run.path.cost)
    if descent.status == "diverged":
        advice.refuse_divergence(run, descent, advice.guess_scaled_rate(summary, run))
    sentences = [
        describe_outcome(descent, run.stopping_rule),
        f"The cost {run.cost_name} went from {descent.cost[0]:.6g} to {descent.cost[-1]:.6g}.",
    ]
    if run.is_tuned:
        sentences.append(advice.describe_choices(run))
    return replace(descent, diagnosis=tuple(sentences))


def _record(run: Run, mean_cost: Floats) -> DescentRecord:
    return DescentRecord(
        method=run.method,
        status=run.path.status,
        steps=run.path.steps,
        rate=run.rate,
        momentum=run.momentum,
        tuned=run.is_tuned,
        names=(),
        step=run.path.step,
        theta=run.theta,
        cost=mean_cost * run.cost_factor,
        max_stable_rate=None if math.isnan(run.max_stable_rate) else run.max_stable_rate,
        best_rate=None if math.isnan(run.best_rate) else run.best_rate,
        scaled_theta=run.scaled_theta,
    )


def _describe_end(surface: Surface, run: Run, descent: DescentRecord) -> str:
    excess = float(run.path.cost[-1])
    if surface.is_at_optimum(excess):
        least = 0 if surface.is_perfect else descent.optimal_cost
        return f"It ended at the optimum, with cost {run.cost_name} = {least:.6g}."

    cost = f"cost {run.cost_name} = {descent.cost[-1]:.6g}"
    if surface.is_perfect:
        cost += " (a perfect fit has 0)"
    elif excess < surface.least / 10:  # the two numbers look alike
        percent = 100 * excess / surface.least
        cost += f" ({percent:.2g}% above the minimum, {descent.optimal_cost:.6g})"
    else:
        cost += f" (the minimum is {descent.optimal_cost:.6g})"

    reached = run.theta[-1]
    best = surface.optimum
    if not surface.kept.all():  # there is no one optimum to compare with
        return f"It ended with {cost}."
    if len(best) <= _MOST_SHOWN:
        return (
            f"It ended at {format_point(reached)} with {cost}. The optimum is {format_point(best)}."
        )
    worst = int(np.argmax(np.abs(reached - best) / surface.exact.unit_stderr[0]))
    return (
        f"It ended with {cost}. The coefficient farthest from the optimum is "
        f"{quoted(surface.names[worst])}: it is {reached[worst]:.6g}, and the optimum has "
        f"{best[worst]:.6g}."
    )


def _describe_inference(surface: Surface, run: Run, solution: Solution) -> Iterator[str]:
    if solution.keeps_aliased_terms:
        aliased = list(compress(surface.names, ~surface.kept))
        yield (
            f"Other terms determine {listed(aliased)}, so many coefficients fit these rows equally "
            "well. The model keeps those that the descent reached, and has no standard errors."
        )
        return
    prints_tests = run.rate is None or run.is_tuned
    if prints_tests and surface.exact.is_optimum and not solution.is_optimum:
        yield f"Standard errors and intervals appear only within {NEAR:.1%} of the minimum cost."

    df_resid = surface.summary.row_count - len(solution.coef[0])
    if solution.is_optimum and not surface.is_perfect and df_resid:
        stderr = solution.unit_stderr[0] * math.sqrt(solution.rss[0] / df_resid)
        gap = np.max(np.abs(solution.coef_gap()[0]) / stderr)
        if gap > _NOTABLE_GAP:
            text = f"That leaves a coefficient {gap:.2g} standard errors from the optimum."
            if prints_tests:
                text += (
                    " t, p and the intervals allow for that. The exact solver gives narrower "
                    "intervals."
                )
            yield text
