"""`fit`: the stages, wired together."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any

from kaiki.data import Batch, Source, open_source
from kaiki.descent.replay import recorded
from kaiki.descent.settings import SGD, GradientDescent, solver_settings
from kaiki.descent.solver import run_descent
from kaiki.descent.stochastic import Table
from kaiki.errors import UsageError
from kaiki.formula.design import Design, bind
from kaiki.formula.expression import Dot, Name, names
from kaiki.formula.parser import parse_formula
from kaiki.formula.terms import check_degree
from kaiki.model.notes import fit_notes
from kaiki.result import Model
from kaiki.solve.streaming import summarise_and_solve
from kaiki.summary.threads import serial_blas

_NARROW = 300  # up to this many terms, solving is too short a job for BLAS to share between threads


def fit(
    data: Any,
    target: Any = None,
    *,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    solver: str | GradientDescent | SGD = "exact",
    progress: Callable[[float | None], None] | None = None,
) -> Model:
    """Fit a least-squares regression.

    data: a path or several, a `File`, a dict of columns, a pandas or Polars frame, Arrow data, or an array.
    target: a formula such as "price ~ size + district", a column's name, or the values of y. With a name or values,
        the terms are all other columns. By default the target is the last column.
    degree: adds the powers of each numeric column up to this one.
    weights: a column's name, or values. They are precision weights; a row of weight 0 is not an observation.
    solver: "exact", "gd", "sgd", or the settings `GradientDescent(...)` or `SGD(...)`.
    progress: called as the work goes on, with the share of the current pass that is done, or None if unknown.
    """
    settings, report = solver_settings(solver), progress or (lambda share: None)
    source, design, formula, left_out = _prepare(data, target, degree, intercept, weights)
    passes = _passes(source, design, report, replay=isinstance(settings, SGD))
    with passes as batches, serial_blas(len(design.terms) <= _NARROW and not design.categories):
        summary, solution = summarise_and_solve(
            design, batches, replayable=source.replayable, compiled=not source.files
        )
        descent = None
        if settings is not None:
            table = Table(batches, source.replayable and not source.files, report)
            solution, descent = run_descent(settings, summary, solution, table)
    notes = [*source.notes, *left_out, *fit_notes(summary, solution)]
    return Model.of(summary, solution, descent, formula=formula, degree=int(degree), notes=notes, files=source.files)


def _passes(
    source: Source, design: Design, report: Callable[[float | None], None], *, replay: bool
) -> AbstractContextManager[Callable[[], Iterator[Batch]]]:
    """A function that starts a pass over the rows."""

    def batches() -> Iterator[Batch]:
        for batch in source.batches(design.columns, fitting=True):
            yield batch
            report(batch.progress)

    return recorded(batches()) if replay and not source.replayable else nullcontext(batches)


def _prepare(
    data: Any, target: Any, degree: int, intercept: bool, weights: Any
) -> tuple[Source, Design, str, list[str]]:
    """Open the table and bind the formula to it."""
    if not isinstance(degree, Integral) or degree < 1:
        raise UsageError(f"The degree is a whole number, 1 or more; {degree!r} is not.")
    check_degree(degree)
    sides = parse_formula(target) if isinstance(target, str) else None
    wanted = [name for name in names(*sides) if name != "pi"] if sides else []
    extra = {}
    if isinstance(weights, str):
        wanted.append(weights)
    elif weights is not None:
        extra["weights"] = weights
    if sides is None and target is not None:
        name = getattr(target, "name", None)
        extra[name if isinstance(name, str) and name and name not in extra else "y"] = target
    source = open_source(data, wanted, extra=extra)
    if not (weights is None or isinstance(weights, str)):
        weights = source.names[-len(extra)]
    if sides is None:
        unweighted = [name for name in source.names if weights is None or name != source.find(weights)]
        sides = Name((unweighted or source.names)[-1]), Dot()
    design, left_out = bind(sides, source, degree=int(degree), intercept=intercept, weights=weights)
    return source, design, f"{sides[0].text} ~ {sides[1].text}", left_out
