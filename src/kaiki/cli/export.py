"""`kaiki export`"""

from collections.abc import Mapping, Sequence

import click
from click import Choice, option

from kaiki.api.functions import load, unwrap
from kaiki.api.model import Model
from kaiki.cli import options
from kaiki.cli.saved import load_model
from kaiki.cli.terminal import emit, output_file, remark
from kaiki.errors import UsageError, quoted, series
from kaiki.formula.expression import Name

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
@option("--output", "-o", metavar="FILE", help="Write to this file.")
def command(
    model_path: str, to: str, dialect: str | None, cell: Sequence[str], output: str | None
) -> None:
    """Write a saved model for another program."""
    from kaiki.export.destinations import check_options

    output = output_file(output, [model_path])
    cells = dict(map(_parse_cell, cell)) if cell else None
    check_options(to, dialect, cells)
    if to in ("csv", "markdown"):
        from kaiki.view.table import table_text

        emit(table_text(load(model_path).table(), to), output)
        return
    model = load_model(model_path)
    text = model.export(to, dialect=dialect, cells=cells)
    emit([text.encode(errors="backslashreplace") + b"\n"], output)
    remark(_export_notes(model, to, cells))


def _export_notes(model: Model, kind: str, cells: Mapping[str, str] | None) -> list[str]:
    """Say where a formula looks for its columns, and if it predicts a transformed target."""
    from kaiki.export.excel import cell_references

    design = unwrap(model).design
    notes = []
    if kind == "excel":
        references = cell_references(design.input_order, cells)
        sources = [f"{quoted(name)} from {cell}" for name, cell in references.items()]
        if sources:
            notes.append(f"The formula reads {series(sources)} (see --cell).")
    if kind != "latex" and not isinstance(design.variables[-1], Name):
        notes.append(f"The predictions are of {model.target}.")
    return notes


def _parse_cell(text: str) -> tuple[str, str]:
    name, equals, cell = text.rpartition("=")
    if not equals:
        raise UsageError(f"--cell takes a column and its cell, as in size=B2, not {quoted(text)}.")
    return name, cell
