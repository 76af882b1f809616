"""`kaiki fit`"""

import json
import os
import sys
from dataclasses import fields
from typing import Annotated, Any, Literal

from typer import Argument, Option

from kaiki.cli import options
from kaiki.cli.terminal import progress_bar, width
from kaiki.data import File
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.errors import UsageError
from kaiki.fitting import fit
from kaiki.output import refuse_to_overwrite
from kaiki.view.text import describe

EXAMPLES = """\b
Examples:
  kaiki fit houses.csv                          the last column on all the others
  kaiki fit houses.csv "log(price) ~ size * district + age"
  kaiki fit houses.csv "price ~ size" --degree 2 --save model.json
  kaiki fit jan.parquet feb.parquet price --json
  kaiki fit points.csv --solver gd --rate 0.1 --tol 1e-6
  kaiki fit huge.csv.gz price --solver sgd"""

_SOLVERS = {"gd": GradientDescent, "sgd": SGD}
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".xlsx", ".xls", ".ods")


def command(
    arguments: Annotated[
        list[str], Argument(metavar="FILE... [TARGET_OR_FORMULA]", help="FILE may be - for standard input.")
    ],
    degree: Annotated[int, Option(metavar="N", help="Add the powers of each numeric column up to N.")] = 1,
    weights: Annotated[str | None, Option(metavar="COL", help="A column of precision weights.")] = None,
    intercept: Annotated[bool, Option(help="Fit a constant term.", show_default=False)] = True,
    as_json: options.Json = False,
    save: Annotated[str | None, Option(metavar="MODEL", help="Write the model to this file.")] = None,
    solver: Annotated[Literal["exact", "gd", "sgd"], Option(help="Exactly, by batch descent, or by SGD.")] = "exact",
    rate: options.Rate = None,
    steps: options.Steps = None,
    tol: options.Tol = None,
    start: Annotated[str | None, Option(metavar="A,B,...", help="The first coefficients. By default 0.")] = None,
    scale: Annotated[bool | None, Option(help="Standardise the columns before descending.")] = None,
    momentum: options.Momentum = None,
    cost: Annotated[Literal["mean", "sum"] | None, Option(help="Half the mean, or half the sum, of squares.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="SGD: how many times to go through the rows.")] = None,
    decay: Annotated[float | None, Option(metavar="D", help="SGD: update t has the rate R/(1 + D*t).")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="SGD: the rows in each update.")] = None,
    sampling: Annotated[Literal["shuffle", "replace"] | None, Option(help="SGD: how rows are drawn.")] = None,
    seed: options.Seed = None,
    encoding: options.Encoding = "utf-8",
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    names: options.Names = None,
    na: options.Na = None,
    dates: options.Dates = None,
    keep_na: options.KeepNa = False,
) -> None:
    """Fit a regression to a table: CSV or other text, Parquet, or a workbook.

    The target is a column's name or a formula, and by default the last column.
    """
    paths, target = _split(arguments)
    file = File(
        paths,
        encoding=encoding,
        sep=sep,
        decimal=decimal,
        sheet=sheet,
        names=names,
        na=na or (),
        dates=dates,
        keep_na=keep_na,
    )
    settings = _settings(
        solver, rate=rate, steps=steps, tol=tol, start=start and options.numbers("--start", start), scale=scale,
        momentum=momentum, cost=cost, epochs=epochs, decay=decay, batch_size=batch_size, sampling=sampling, seed=seed,
    )  # fmt: skip
    if save is not None:
        refuse_to_overwrite(save, paths)
    with progress_bar("Fitting") as report:
        model = fit(file, target, degree=degree, intercept=intercept, weights=weights, solver=settings, progress=report)
    try:
        if save is not None:
            model.save(save)
    finally:  # a long fit's result is not lost with a full disk, nor its file with a closed pipe
        print(json.dumps(model.to_dict()) if as_json else describe(model, min(width(sys.stdout), 110)))


def _split(arguments: list[str]) -> tuple[list[str], str | None]:
    """The last of several arguments is the target, unless it is a file."""
    *paths, last = arguments
    named_like_file = last.lower().endswith(_FILE_ENDINGS) and "~" not in last[1:]
    is_file = last == "-" or named_like_file or (os.path.isfile(last) and not last.isidentifier())
    return (arguments, None) if is_file or not paths else (paths, last)


def _settings(solver: str, **given: Any) -> GradientDescent | SGD | str:
    given = {name: value for name, value in given.items() if value is not None}
    for name in given:
        owners = [key for key, kind in _SOLVERS.items() if name in {field.name for field in fields(kind)}]
        if solver not in owners:
            raise UsageError(f"--{name.replace('_', '-')} needs --solver {' or --solver '.join(owners)}.")
    settings: GradientDescent | SGD | str = _SOLVERS[solver](**given) if solver in _SOLVERS else solver
    return settings
