"""Why a run was slow or failed, and what to change."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import numpy as np

from kaiki.descent.quadratic import Quadratic
from kaiki.descent.record import DescentRecord, RunError
from kaiki.descent.run import Run
from kaiki.descent.surface import Surface
from kaiki.descent.tuning import VALLEY, Curvature, expected_steps, safe_rate
from kaiki.descent.words import describe_outcome, name_run, round_down
from kaiki.errors import counted
from kaiki.summary.summary import Summary

_SCALE = "--scale, or scale=True"
_RATE_DIGITS = 3
_MANY_STEPS = 100
_MARKEDLY = 3  # a rate or a condition number that differs this many times is a cause
_GREAT_GAIN = 10  # scaling is worth advising if it saves this many times the steps
# Unscaled columns are the cause of a divergence if they lower the stable rate this many times, or
# make a valley in which even the best rate takes thousands of steps.
_FAR_STEEPER = 100
_DEEP_VALLEY = 1_000


def describe_choices(run: Run) -> str:
    """Say what a tuned run chose, as the options that repeat it."""
    columns = "standardised columns"
    options = ["--scale"]
    if run.is_orthogonal:
        columns += " with centred, orthogonal powers"
        options = ["--orthogonal"]
    options.append(f"--rate {run.rate:g}")
    if run.momentum:
        options.append(f"--momentum {run.momentum}")
    options.append(f"--steps {run.path.steps}")
    chosen = "the rate and the momentum" if run.momentum else "the rate"
    return (
        f"Kaiki chose {chosen} from the cost's curvature, on {columns}. These options repeat the "
        f"run: {' '.join(options)}"
    )


def describe_rates(run: Run) -> str:
    limit = round_down(run.max_stable_rate, _RATE_DIGITS)
    best = float(f"{run.best_rate:.{_RATE_DIGITS}g}")
    if run.is_stochastic:  # a high rate nears the optimum sooner, and a low one ends nearer
        return f"No update overshoots at rates below {limit:g}, and {best:g} is a good start."
    best_words = f"{best:g}" if best < limit else "near that limit"
    return f"Learning rates below {limit:g} are stable, and the best is {best_words}."


def refuse_divergence(run: Run, descent: DescentRecord, scaled_rate: float | None) -> NoReturn:
    """`scaled_rate` is given if unscaled columns are the cause.

    It is a rate that suits standardised ones, or NaN if none is known.
    """
    effect = "Each step overshoots the optimum by more than the last"
    if run.is_stochastic:
        effect = "Its updates overshoot"
    first_cost = descent.cost[0]
    last_cost = descent.cost[-1]
    if descent.steps and last_cost > first_cost:
        end = f"{last_cost:.3g}" if np.isfinite(last_cost) else "infinity"
        effect += f": the cost grew from {first_cost:.3g} to {end}"
    limit = round_down(run.max_stable_rate, _RATE_DIGITS)

    if scaled_rate is None:
        rate = round_down(safe_rate(run.max_stable_rate, run.best_rate))
        sentences = (
            describe_outcome(descent, None),
            f"{effect}.",
            f"Learning rates below {limit:g} are stable.",
            f"Try a rate of {rate:g}, or give no rate and Kaiki will choose one.",
        )
    else:
        remedy = f"try a rate of {scaled_rate:g}, or give no rate"
        if math.isnan(scaled_rate):
            remedy = "give no rate, so that Kaiki chooses one"
        sentences = (
            f"{name_run(descent)} diverged because the columns are not scaled.",
            f"Standardise them ({_SCALE}) and {remedy}.",
            f"{effect}.",
            f"On the columns as given, only learning rates below {limit:g} are stable.",
        )
    raise RunError(" ".join(sentences), replace(descent, diagnosis=sentences))


def find_scaled_rate(surface: Surface, run: Run) -> float | None:
    """Return a rate for standardised columns, if unscaled ones made the run diverge."""
    if run.is_scaled:
        return None
    raw = surface.raw.curvature
    scaled = surface.scaled.curvature
    is_steeper = raw.steepest > _FAR_STEEPER * scaled.steepest
    is_narrower = raw.condition > max(_DEEP_VALLEY, _GREAT_GAIN * scaled.condition)
    if not (is_steeper or is_narrower):
        return None
    if run.is_stochastic:
        return _cautious_rate(run, len(surface.features))
    assert run.rate is not None
    good = safe_rate(*scaled.rates(run.momentum)) / run.cost_factor
    return min(run.rate, round_down(good))


def guess_scaled_rate(summary: Summary, run: Run) -> float | None:
    """The same where the optimum is unknown, from the ranges of the variables alone."""
    design = summary.design
    sizes = np.maximum(-summary.stats.low[0], summary.stats.high[0])
    largest = np.append(sizes[: len(design.variables) - 1], sizes[len(design.tracked) :])
    if run.is_scaled or largest.max(initial=0) ** 2 <= _FAR_STEEPER:
        return None
    if not run.is_stochastic:
        return math.nan
    return _cautious_rate(run, len(summary.layout.terms) + design.matrix_width)


def _cautious_rate(run: Run, term_count: int) -> float:
    """A standardised row's mean squared length is the number of terms, which limits SGD."""
    assert run.rate is not None
    return min(run.rate, round_down(1 / (4 * term_count)))


def refuse_shortfall(descent: DescentRecord, curvature: Curvature) -> NoReturn:
    """For a run with no rate that did not reach the optimum."""
    descent = replace(descent, status="stopped")
    steps = expected_steps(curvature)
    obstacle = "its steps are lost in rounding errors"
    if steps > descent.steps:
        obstacle = f"it would need about {steps:.0e} steps"
    reason = (
        "Batch descent cannot reach the optimum, because some terms are nearly collinear. The "
        f"cost is {_describe_valley(curvature)}, and {obstacle}. Use the exact solver, add a "
        "little ridge, or leave out a term that nearly repeats others."
    )
    raise RunError(reason, replace(descent, diagnosis=(describe_outcome(descent, None), reason)))


def explain_slowness(surface: Surface, run: Run) -> tuple[str, int | None]:
    """Return why a run was slow, if it was, and the steps that scaled columns would need."""
    assert run.objective is not None
    has_arrived = run.path.cost[-1] <= surface.near
    scaled_steps = None
    if not run.is_scaled and (not has_arrived or run.path.steps > _MANY_STEPS):
        _, best = surface.scaled.curvature.rates()
        start = surface.to_scaled(run.theta[0])
        scaled_steps = surface.scaled.steps_to(surface.near, start, best)
    could_gain = scaled_steps is not None and _GREAT_GAIN * scaled_steps < run.path.steps
    if has_arrived and (run.is_stochastic or not could_gain):
        return "", None
    if run.is_stochastic and _is_wandering(surface, run, run.objective):
        return _explain_wandering(run), scaled_steps

    sentences = []
    causes = list(_find_causes(surface, run, run.objective.curvature))
    if causes:
        sentences.append(f"The run is slow because {', and because '.join(causes)}.")
    if not (has_arrived or run.is_stochastic or run.momentum):
        rate = _rate(run) * run.cost_factor
        more = run.objective.steps_to(surface.near, run.path.theta[-1], rate)
        if more is None:
            sentences.append("At this rate it would never reach the optimum.")
        else:
            sentences.append(f"At this rate it would need a further {_format_steps(more)}.")
    if scaled_steps is not None:
        sentences.append(
            f"On standardised columns ({_SCALE}), batch descent at its best rate would need "
            f"{_format_steps(scaled_steps)}."
        )
    return " ".join(sentences), scaled_steps


def _is_wandering(surface: Surface, run: Run, objective: Quadratic) -> bool:
    """Whether it still overshoots, or would have arrived but for the rows' noise."""
    if _last_rate(run) > run.max_stable_rate:
        return True
    rate = _mean_rate(run) * run.cost_factor
    if rate * objective.curvature.steepest >= 2:
        return False
    steps = objective.steps_to(surface.near, run.path.theta[0], rate)
    return steps is not None and 0 < steps <= run.path.steps


def _explain_wandering(run: Run) -> str:
    remedy = "Use a lower rate, a decay, or larger batches."
    if _rate(run) <= run.best_rate:
        remedy = "The rate must fall during the run. Use a suitable decay, or larger batches."
    return (
        "Each update uses only its own rows, so the path wanders around the optimum and does not "
        f"converge. {remedy}"
    )


def _find_causes(surface: Surface, run: Run, curvature: Curvature) -> Iterator[str]:
    rate = _rate(run)
    if _mean_rate(run) < rate / _MARKEDLY:
        yield f"the decay has cut the rate to {_last_rate(run):.2g}"
    if rate < run.best_rate / _MARKEDLY:
        yield f"the rate is far below {'a good one' if run.is_stochastic else 'the best'}"
    if rate > (run.best_rate + run.max_stable_rate) / 2 and not run.is_stochastic:
        yield "the rate is so near the limit that each step overshoots"
    condition = curvature.condition
    if condition > VALLEY:
        cause = "the terms are correlated"
        if not run.is_scaled and surface.scaled.curvature.condition < condition / _MARKEDLY:
            cause = "the columns differ in size or lie far from zero"
        yield f"{cause}: the cost is {_describe_valley(curvature)}"


def _rate(run: Run) -> float:
    assert run.rate is not None
    return run.rate


def _last_rate(run: Run) -> float:
    return _rate(run) / (1 + run.decay * run.path.steps)


def _mean_rate(run: Run) -> float:
    fading = run.decay * run.path.steps
    return _rate(run) * math.log1p(fading) / fading if fading else _rate(run)


def _describe_valley(curvature: Curvature) -> str:
    condition = curvature.condition
    number = f"{condition:,.0f}" if condition < 1e6 else f"{condition:.1e}"
    return f"a narrow valley (condition number {number})"


def _format_steps(count: int) -> str:
    return counted(count, "step") if count < 1e9 else f"about {count:.0e} steps"
