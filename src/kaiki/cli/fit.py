"""`kaiki fit`"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import click
from click import Choice, argument, option

from kaiki.api.functions import wrap
from kaiki.api.model import Model
from kaiki.cli import options
from kaiki.cli.pictures import Pictures
from kaiki.cli.terminal import progress_bar, show
from kaiki.cli.trace import show_failure, show_with_steps
from kaiki.data import CommandLineFile, File, spool_pipes
from kaiki.descent.record import DescentError
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.errors import UsageError
from kaiki.fitting import run_plan
from kaiki.output import refuse_read_only, refuse_to_overwrite
from kaiki.plan import Options, make_plan
from kaiki.plan.held_out import hold_out

EXAMPLES = """\b
Examples:
  kaiki fit houses.csv                          the last column on all the others
  kaiki fit houses.csv "log(price) ~ size * district + age"
  kaiki fit houses.csv "price ~ size" --degree 2 --save model.json
  kaiki fit houses.csv price --degree auto --diagnose
  kaiki fit houses.csv price --lasso auto --report houses.html
  kaiki fit houses.csv "price ~ size" --by district --format csv
  kaiki fit jan.parquet feb.parquet price --json
  kaiki fit points.csv --solver gd --rate 0.1 --tol 1e-6 --plot descent.png --plot-steps 1,30,314
  kaiki fit points.csv --solver gd --rate 0.01 --rate 0.1 --steps 100
  kaiki fit huge.csv.gz price --solver sgd"""

_SOLVERS = {"gd": GradientDescent, "sgd": SGD}


@click.command("fit", epilog=EXAMPLES)
@argument("arguments", metavar="FILE... [TARGET_OR_FORMULA]", nargs=-1, required=True)
@option(
    "--degree", default="1", metavar="N|auto", help="Add the powers of each numeric column up to N."
)
@option(
    "--weights", metavar="COL", help="Precision weights: a column, or an expression like 1/x^2."
)
@option(
    "--where", metavar="CONDITION", help='Fit only the rows that meet this, like "year >= 2008".'
)
@option("--intercept/--no-intercept", default=True, help="Fit a constant term, as by default.")
@option("--ridge", default="0", metavar="X|auto", help="Penalise the squares of the slopes.")
@option(
    "--lasso",
    default="0",
    metavar="X|auto",
    help="Penalise the sizes of the slopes, which sets some to 0.",
)
@option(
    "--standardize/--no-standardize",
    default=True,
    help="Penalise the standardised slopes, as by default.",
)
@option("--cv", type=int, metavar="K", help="Cross-validate over K folds.")
@option(
    "--cv-scheme",
    type=Choice(["random", "forward", "cluster"]),
    help="How to make the folds. With a date or a lag, forward by default.",
)
@option("--cv-by", metavar="COL", help="The column of times or clusters that the folds follow.")
@option(
    "--validate",
    metavar="FILE",
    help='A held-out table. It measures the error, and chooses any "auto" in place of folds.',
)
@option(
    "--errors",
    metavar="KIND",
    help="Standard errors: classical, hc0 to hc3 for unequal variance, or hac for a time series.",
)
@option("--lags", type=int, metavar="N", help="How many rows apart HAC errors may be correlated.")
@option(
    "--cluster",
    multiple=True,
    metavar="COL",
    help="Cluster the standard errors by this column. May be given twice.",
)
@option("--robust", is_flag=True, help="The same as --errors hc3.")
@option("--diagnose", is_flag=True, help="Check the residuals, and say what to try next.")
@option(
    "--by",
    multiple=True,
    metavar="COL",
    help="Fit one model for each value of this column. May be repeated.",
)
@options.result_form
@options.save
@options.pictures
@option(
    "--plot-kind",
    metavar="KIND",
    help="fit, residuals, descent, surface, learning or all. By default the descent, or the fit.",
)
@option(
    "--solver",
    type=Choice(["exact", *_SOLVERS]),
    default="exact",
    help="Exactly (the default), or by a descent.",
)
@options.descent
@option("--trace", is_flag=True, help="Print every step; with --format, only the steps.")
@option("--start", metavar="A,B,...", help="The first coefficients. By default 0.")
@option("--scale/--no-scale", default=None, help="Standardise the columns before descending.")
@option(
    "--orthogonal/--no-orthogonal",
    default=None,
    help="As --scale, with each variable's powers centred and made orthogonal.",
)
@option("--cost", type=Choice(["mean", "sum"]), help="Half the mean, or half the sum, of squares.")
@option("--epochs", type=int, metavar="N", help="SGD: how many times to go through the rows.")
@option("--decay", type=float, metavar="D", help="SGD: update t has the rate R/(1 + D*t).")
@option("--batch-size", type=int, metavar="N", help="SGD: the rows in each update.")
@option("--sampling", type=Choice(["shuffle", "replace"]), help="SGD: how rows are drawn.")
@options.reading
def command(arguments: Sequence[str], save: str | None, diagnose: bool, **given: Any) -> None:
    """Fit a regression to a table.

    FILE is CSV or other text, Parquet, a workbook, or - for standard input. The target is a
    column's name or a formula, and by default the last column.
    """
    paths, target = options.split_formula(arguments)
    reading = {name: given[name] for name in _field_names(File) if name in given}
    file = CommandLineFile(paths, **reading)
    form = options.chosen_form(given["form"], given["as_json"])
    choices = _choices(given)
    rates = given["rate"]
    settings = _settings(given | {"rate": rates or None})
    if given["trace"] and settings == "exact":
        raise UsageError("--trace needs --solver gd or --solver sgd.")
    inputs = list(paths)
    held_out = None
    if given["validate"] is not None:
        inputs.append(given["validate"])
        held_out = CommandLineFile([given["validate"]], **reading)
        spool_pipes(held_out)
    if save is not None:
        refuse_to_overwrite(save, inputs)
        refuse_read_only(save)
    asked = (given[name] for name in ("plot", "report", "plot_steps", "plot_kind"))
    pictures = Pictures.asked(*asked, descends=settings != "exact", inputs=inputs, save=save)
    follow_ups = {"diagnose": diagnose, "plot": given["plot"], "report": given["report"]}
    checked = Options.check(
        **choices,
        solver=settings,
        cv=given["cv"],
        cv_scheme=given["cv_scheme"],
        cv_by=given["cv_by"],
        seed=given["seed"] or 0,
        errors=given["errors"],
        lags=given["lags"],
        cluster=given["cluster"] or None,
        robust=given["robust"],
        follow_ups=tuple(filter(follow_ups.get, follow_ups)),
    )
    if pictures or diagnose or checked.robust or given["solver"] == "sgd" or len(rates) > 1:
        spool_pipes(file)  # the rows are read again
    try:
        with progress_bar("Fitting") as progress:
            by = given["by"] or None
            plan = make_plan(
                file, target, checked, weights=given["weights"], by=by, where=given["where"]
            )
            has_folds = any(given[name] for name in ("cv", "cv_scheme", "cv_by"))
            model = wrap(run_plan(hold_out(plan, held_out, has_folds=has_folds), progress))
    except DescentError as error:
        show_failure(error.descent, form, trace=given["trace"])
        if pictures and error.model is not None:
            pictures.of_model(error.model, file, held_out)
        raise
    diagnostics = None
    try:
        if save is not None:
            model.save(save)
        if isinstance(model, Model):
            found = pictures.of_model(model, file, held_out) if pictures else None
            diagnostics = (found or model.diagnose(file, per_row=False)) if diagnose else None
    finally:  # a long fit's result is not lost with a full disk, nor its file with a closed pipe
        if given["trace"] and isinstance(model, Model):
            show_with_steps(model, form, diagnostics)
        else:
            show(model, form, diagnostics)


def _choices(given: dict[str, Any]) -> dict[str, Any]:
    """What one fit and many groups have in common."""
    kinds: dict[str, type[int] | type[float]] = {"degree": int, "ridge": float, "lasso": float}
    numbers = {
        name: options.number_or_auto(f"--{name}", given[name], kind) for name, kind in kinds.items()
    }
    return numbers | {name: given[name] for name in ("intercept", "standardize")}


def _settings(given: dict[str, Any]) -> GradientDescent | SGD | str:
    solver: str = given["solver"]
    owners: dict[str, list[str]] = {}  # the solvers that have each setting
    for key, kind in _SOLVERS.items():
        for name in _field_names(kind):
            owners.setdefault(name, []).append(key)
    chosen = {name: given[name] for name in owners if given[name] is not None}

    has_auto = "auto" in (given["degree"], given["ridge"], given["lasso"])
    has_folds = has_auto or given["cv"] or given["cv_scheme"] or given["cv_by"]
    if has_folds and solver != "sgd":
        chosen.pop("seed", None)  # it is the folds'
    for name in chosen:
        if solver not in owners[name]:
            needs = " or ".join(f"--solver {key}" for key in owners[name])
            if name == "seed":
                needs += ', --cv or "auto"'
            raise UsageError(f"--{name.replace('_', '-')} needs {needs}.")
    if solver not in _SOLVERS:
        return solver
    if "start" in chosen:
        chosen["start"] = options.numbers("--start", chosen["start"])
    settings: GradientDescent | SGD = _SOLVERS[solver](**chosen)
    return settings


def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]
