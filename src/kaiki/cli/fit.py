"""`kaiki fit`"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import click

from kaiki.api.descent_errors import DescentError
from kaiki.api.functions import unwrap, wrap
from kaiki.api.model import Model
from kaiki.cli import options
from kaiki.cli.fit_options import SECTIONS
from kaiki.cli.pictures import Pictures
from kaiki.cli.sections import SectionedCommand
from kaiki.cli.terminal import progress_bar, show
from kaiki.cli.trace import show_failure, show_with_steps
from kaiki.data import CommandLineFile, File, spool_pipes
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.errors import UsageError
from kaiki.fitting import run_plan
from kaiki.model.intervals import Interval
from kaiki.output import refuse_read_only, refuse_to_overwrite
from kaiki.plan import Options, make_plan

EXAMPLES = """\b
Examples:
  kaiki fit houses.csv                          the last column on all the others
  kaiki fit houses.csv "log(price) ~ size * district + age"
  kaiki fit houses.csv "price ~ size" --degree 2 --save model.json
  kaiki fit houses.csv price --degree auto --diagnose
  kaiki fit houses.csv price --lasso auto --report houses.html
  kaiki fit houses.csv "price ~ size" --by district --format csv
  kaiki fit panel.csv "output ~ capital | firm + year" --cluster firm
  kaiki fit jan.parquet feb.parquet price --json
  kaiki fit points.csv --solver gd --rate 0.1 --tol 1e-6 --plot descent.png --plot-steps 1,30,314
  kaiki fit points.csv --solver gd --rate 0.01 --rate 0.1 --steps 100
  kaiki fit huge.csv.gz price --solver sgd"""

_SOLVERS = {"gd": GradientDescent, "sgd": SGD}


@click.command("fit", cls=SectionedCommand, sections=SECTIONS, epilog=EXAMPLES)
@click.argument("arguments", metavar="FILE... [TARGET_OR_FORMULA]", nargs=-1, required=True)
def command(arguments: Sequence[str], save: str | None, diagnose: bool, **given: Any) -> None:
    """Fit a regression to a table.

    FILE is CSV or other text, Parquet, a workbook, or - for standard input. The target is a
    column's name or a formula, and by default the last column.
    """
    paths, target = options.split_formula(arguments)
    reading = {name: given[name] for name in _field_names(File) if name in given}
    file = CommandLineFile(paths, **reading)
    inputs = list(paths)
    held_out = None
    if given["validate"] is not None:
        inputs.append(given["validate"])
        held_out = CommandLineFile([given["validate"]], **reading)
        spool_pipes(held_out)

    form = options.chosen_form(given["form"], given["as_json"])
    checked = _check_options(given | {"diagnose": diagnose}, held_out)
    _check_level(given)
    if save is not None:
        refuse_to_overwrite(save, inputs)
        refuse_read_only(save)
    asked = (given[name] for name in ("plot", "report", "plot_steps", "plot_kind"))
    descends = checked.descent is not None
    pictures = Pictures.asked(*asked, descends=descends, inputs=inputs, save=save)
    if checked.follow_ups or checked.robust or given["solver"] == "sgd" or len(given["rate"]) > 1:
        spool_pipes(file)  # the rows are read again

    try:
        with progress_bar("Fitting") as progress:
            by = given["by"] or None
            plan = make_plan(
                file, target, checked, weights=given["weights"], by=by, where=given["where"]
            )
            model = wrap(run_plan(plan, progress))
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
            if given["level"] is not None:
                from kaiki.analysis.inference.coefficients import set_confidence

                model = Model(set_confidence(unwrap(model), given["level"]))
    finally:  # a long fit's result is not lost with a full disk, nor its file with a closed pipe
        if given["trace"] and isinstance(model, Model):
            show_with_steps(model, form, diagnostics)
        else:
            show(model, form, diagnostics)


def _check_level(given: dict[str, Any]) -> None:
    """Refuse a bad level before any row is read."""
    if given["level"] is None:
        return
    Interval("confidence", given["level"])
    if given["by"]:
        raise UsageError("--level cannot be combined with --by. Choose one group with --where.")


def _check_options(given: dict[str, Any], held_out: File | None) -> Options:
    if given["trace"] and given["solver"] == "exact":
        raise UsageError("--trace needs --solver gd or --solver sgd.")
    return Options.check(
        degree=options.number_or_auto("--degree", given["degree"], int),
        intercept=given["intercept"],
        ridge=options.number_or_auto("--ridge", given["ridge"], float),
        lasso=options.number_or_auto("--lasso", given["lasso"], float),
        standardize=given["standardize"],
        solver=_settings(given | {"rate": given["rate"] or None}),
        cv=given["cv"],
        cv_scheme=given["cv_scheme"],
        cv_by=given["cv_by"],
        validate=held_out,
        seed=given["seed"] or 0,
        errors=given["errors"],
        lags=given["lags"],
        cluster=given["cluster"] or None,
        robust=given["robust"],
        follow_ups=tuple(name for name in ("diagnose", "plot", "report") if given[name]),
    )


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
