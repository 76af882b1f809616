"""What a user must know about a fit, beyond its numbers."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from kaiki.data import Kind
from kaiki.errors import counted, listed, printable, quoted, series
from kaiki.formula.design import Term
from kaiki.formula.expression import Name
from kaiki.formula.splines import describe_splines
from kaiki.formula.where import describe_left_out
from kaiki.model.aliasing import describe_aliased
from kaiki.solve.selection import Choice
from kaiki.solve.solution import Solution
from kaiki.summary.summary import Summary

_MOST_CAUSES = 12
_MANY_LEVELS = 50  # a table with more lines no longer fits on a screen
_HIGH_DEGREE = 5  # from here on, a choice of the highest degree tried suggests the wrong curve


class NoteKind(Enum):
    READING = "how a table was read"
    HISTORY = "what has been done to the model since"
    FIT = "what follows from the present numbers"


class Note(NamedTuple):
    kind: NoteKind
    text: str

    @property
    def is_lasting(self) -> bool:
        """Whether it stays true as rows are added. The others are worked out afresh."""
        return self.kind is not NoteKind.FIT


def describe_fit(
    summary: Summary, solutions: Sequence[Solution], choice: Choice, chosen: Sequence[str]
) -> list[Note]:
    """Return the notes of kind FIT. `chosen` names the settings that "auto" chose."""
    texts = list(_describe_rows(summary))
    if summary.design.by:
        texts += _describe_choice(choice, chosen)
        texts += _describe_rounding(solutions, "some groups")
    else:
        texts += _describe_solution(summary, solutions[0], choice)
        texts += _describe_rounding(solutions, "this fit")
        texts += _describe_choice(choice, chosen)
    return [Note(NoteKind.FIT, text) for text in texts]


def describe_learner(summary: Summary, rmse: float, half_life: float | None) -> list[Note]:
    """Return the notes of kind FIT for a learner's model."""
    texts = list(_describe_rows(summary))
    if not math.isnan(rmse):
        fading = "" if half_life is None else f", with a half-life of {half_life:,.6g} rows"
        texts.append(
            f"The running RMSE is {rmse:.6g}{fading}. Each row was predicted before it was "
            "learned, and R² comes from the same errors."
        )
    texts.append(
        "A learner keeps no summary of the rows, so this model has no standard errors or "
        "intervals. To add rows, resume it."
    )
    return [Note(NoteKind.FIT, text) for text in texts]


def _describe_rows(summary: Summary) -> Iterator[str]:
    design = summary.design
    dropped = summary.stats.dropped
    if design.where is not None:
        dropped = dropped.copy()
        total = summary.row_count + dropped.total()
        yield describe_left_out(design.where, dropped.pop(design.where_cause, 0), total)
    if dropped:
        yield _describe_dropped(dropped, summary.row_count)
    if np.count_nonzero(summary.stats.forgotten):
        yield (
            f"Earlier rows are partly forgotten, so the {summary.row_count:,} rows count as "
            f"{summary.stats.effective_count.sum():,.1f}."
        )
    for column, levels in zip(design.categories, summary.layout.levels, strict=True):
        if len(levels) == 1:
            yield (
                f"Column {quoted(column.name)} has only the level {quoted(levels[0])}, so it "
                "explains nothing."
            )
    dates = [name for name, kind in design.numbers.items() if kind is Kind.DATE]
    if dates:
        yield f"Dates in {listed(dates)} count as days since 1970-01-01."
    yield from describe_splines(design)
    if not design.intercept:
        yield (
            "With no intercept, R² and F are uncentred: they compare the fit with zero, not with "
            "the mean."
        )


def _describe_dropped(dropped: Counter[str | None], used: int) -> str:
    causes = []
    for name, count in dropped.most_common(_MOST_CAUSES):
        cause = "a weight of 0" if name is None else f"no value in {quoted(name)}"
        causes.append(f"{count:,} with {cause}")
    if len(dropped) > _MOST_CAUSES:
        causes.append("and others")
    rows = counted(used + dropped.total(), "row")
    return f"Dropped {dropped.total():,} of {rows}: {', '.join(causes)}."


def _describe_solution(summary: Summary, solution: Solution, choice: Choice) -> Iterator[str]:
    design = summary.design
    yield from describe_aliased(summary, solution, penalised=choice.penalty.applies)
    if summary.is_wide:
        terms = len(solution.basis.terms) + design.matrix_width
        yield (
            f"With {terms:,} terms, this model was fitted on the rows alone, with no summary. "
            "Aliased terms are not detected, so it has no standard errors, t, p, intervals, sigma, "
            "adjusted R², F, AIC or BIC, and cannot be updated, merged, diagnosed or drawn."
        )

    is_perfect = solution.rss[0] == 0
    if is_perfect and summary.row_count == solution.parameters + summary.absorbed_parameters:
        yield (
            "There are as many coefficients as rows, so the fit passes through every row and its "
            "error is unknown."
        )
    elif design.intercept and not summary.target_varies[0]:
        yield f"{quoted(design.feature_name(design.target))} never varies, so R² is undefined."
    elif is_perfect and not solution.accuracy.sigma_bound[0]:
        yield "The fit is perfect: every residual is 0."


def suggest_absorbing(summary: Summary) -> Iterator[Note]:
    """Point out each category with many levels that is only a term by itself."""
    design = summary.design
    for category, levels in enumerate(summary.layout.levels):
        own_terms = [term for term in design.terms if category in term.categories]
        if len(levels) < _MANY_LEVELS or own_terms != [Term((), (category,))]:
            continue
        name = design.categories[category].name
        place = f"add {Name(name).text} after the |"
        if not design.absorbed:
            place = f"end the formula with | {Name(name).text}"
        gain = "That gives the other terms their standard errors"
        if not summary.is_wide:
            gain = "The other coefficients stay the same, and the table is short"
        text = (
            f"{quoted(name)} has {len(levels):,} levels. To allow for them without a term for "
            f"each, take it out of the terms and {printable(place)}. {gain}."
        )
        yield Note(NoteKind.FIT, text)


def _describe_rounding(solutions: Sequence[Solution], subject: str) -> Iterator[str]:
    short = [solution.accuracy for solution in solutions if not solution.is_within_tolerance]
    if not short:
        return
    digits = min(accuracy.digits.min() for accuracy in short)
    if digits < math.inf:
        yield (
            f"Rounding leaves {subject} about {digits:.0f} correct digits, which is fewer than "
            "usual. That error is too small to change any conclusion."
        )
    sigma_bound = max(accuracy.sigma_bound.max() for accuracy in short)
    if sigma_bound > 0:
        yield (
            f"The residuals of {subject} are too small beside the terms to be measured well: sigma "
            f"is at most {sigma_bound:.1e}."
        )


def _describe_choice(choice: Choice, chosen: Sequence[str]) -> Iterator[str]:
    if choice.penalty.applies:
        yield (
            "A penalty pulls the coefficients toward 0, so classical standard errors and p-values "
            "do not apply."
        )
    if choice.validation is not None:
        tried = choice.validation.by_degree
        if tried is not None and choice.degree == tried.degree[-1] >= _HIGH_DEGREE:
            yield (
                f"Degree {choice.degree} is the highest that was tried. A transform such as log(x) "
                "may suit the data better."
            )
    elif chosen:
        values = {"degree": choice.degree, **choice.penalty._asdict()}
        kept = series([f"{name} {values[name]:.4g}" for name in chosen])
        yield (
            f"Kept {kept}, which cross-validation chose on earlier rows. To choose afresh, fit all "
            "the rows."
        )
