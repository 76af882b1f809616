"""`kaiki export`"""

from collections.abc import Mapping, Sequence

import click
from click import Choice, option

from kaiki.api.functions import load, unwrap
from kaiki.cli import options
from kaiki.cli.saved import load_model
from kaiki.cli.scale import scale_options
from kaiki.cli.terminal import emit, output_file, remark
from kaiki.errors import UsageError, quoted, series
from kaiki.model.fit import Fit
from kaiki.model.scale import Scale

EXAMPLES = """\b
Examples:
  kaiki export model.json --to sql --dialect postgres
  kaiki export model.json --to excel --cell size=C2 --cell district=F2
  kaiki export model.json --to python --output price.py
  kaiki export model.json --to markdown"""


@click.command("export", epilog=EXAMPLES)
@options.model_path
@option(
    "--to",
    type=Choice(["sql", "excel", "python", "latex", "csv", "markdown"]),
    required=True,
    help="The first four give the model itself; csv and markdown give its coefficient table.",
)
@option(
    "--dialect",
    metavar="sqlite|duckdb|postgres|mysql",
    help="For SQL. MySQL and MariaDB need it, and so does a model that uses a date.",
)
@option(
    "--cell",
    multiple=True,
    metavar="COLUMN=CELL",
    help="Where the formula finds a column. By default A2, B2... May be repeated.",
)
@option("--order", metavar="COL", help="For SQL with lags: the column that puts the rows in order.")
@scale_options
@option("--output", "-o", metavar="FILE", help="Write to this file.")
def command(
    model_path: str,
    to: str,
    dialect: str | None,
    cell: Sequence[str],
    order: str | None,
    scale: str,
    mean: bool,
    output: str | None,
) -> None:
    """Write a saved model for another program."""
    from kaiki.export.destinations import check_options, export

    output = output_file(output, [model_path])
    cells = dict(map(_parse_cell, cell)) if cell else None
    wanted_scale = Scale(scale, mean)
    check_options(to, dialect, cells, order=order, scale=wanted_scale)
    if to in ("csv", "markdown"):
        from kaiki.view.table import table_text

        emit(table_text(load(model_path).table(), to), output)
        return
    fit = unwrap(load_model(model_path))
    text = export(fit, to, dialect, cells, order=order, scale=wanted_scale)
    emit([text.encode(errors="backslashreplace") + b"\n"], output)
    remark(_export_notes(fit, to, cells, wanted_scale))


def _export_notes(fit: Fit, kind: str, cells: Mapping[str, str] | None, scale: Scale) -> list[str]:
    """Say where a formula looks for its columns, and if it predicts a transformed target."""
    from kaiki.export.excel import cell_references
    from kaiki.export.tree import build_tree

    notes = []
    if kind == "excel" and not fit.design.matrix_width:
        references = cell_references(build_tree(fit, scale).columns, cells)
        sources = [f"{quoted(name)} from {cell}" for name, cell in references.items()]
        if sources:
            notes.append(f"The formula reads {series(sources)} (see --cell).")
    if kind != "latex":
        notes += scale.describe(fit)
    return notes


def _parse_cell(text: str) -> tuple[str, str]:
    name, equals, cell = text.rpartition("=")
    if not equals:
        raise UsageError(f"--cell takes a column and its cell, as in size=B2, not {quoted(text)}.")
    return name, cell
