"""`kaiki table`"""

import json
from collections.abc import Sequence

import click
from click import Choice, argument, option

from kaiki.api.functions import side_by_side
from kaiki.cli import options
from kaiki.cli.saved import load_model
from kaiki.cli.terminal import emit, output_file
from kaiki.errors import UsageError, counted

EXAMPLES = """\b
Examples:
  kaiki table line.json curve.json
  kaiki table line.json curve.json --name Line --name Curve --stars --to latex -o table.tex"""


@click.command("table", epilog=EXAMPLES)
@argument("paths", metavar="MODEL...", nargs=-1, required=True)
@option(
    "--to",
    "kind",
    type=Choice(["text", "markdown", "latex", "html", "csv"]),
    help="The format. By default text.",
)
@option("--name", "names", multiple=True, metavar="TEXT", help="A heading. One for each model.")
@option("--term", "terms", multiple=True, metavar="NAME", help="Show only this. May be repeated.")
@option("--digits", type=int, default=4, metavar="N", help="Significant digits. By default 4.")
@option("--stars", is_flag=True, help="Mark p below 0.05, 0.01 and 0.001.")
@option("--output", "-o", metavar="FILE", help="Write to this file.")
@options.as_json
def command(
    paths: Sequence[str],
    kind: str | None,
    names: Sequence[str],
    terms: Sequence[str],
    digits: int,
    stars: bool,
    output: str | None,
    as_json: bool,
) -> None:
    """Put saved models side by side, for a paper.

    Each standard error stands under its coefficient.
    """
    if as_json and kind:
        raise UsageError("--json cannot be combined with --to.")
    if names and (len(names) != len(paths) or len(set(names)) < len(names)):
        raise UsageError(f"Give a different --name for each of the {counted(len(paths), 'model')}.")
    output = output_file(output, paths)
    models = [load_model(path) for path in paths]
    named = dict(zip(names, models, strict=True)) if names else models
    table = side_by_side(named, terms=terms or None, digits=digits, stars=stars)
    text = json.dumps(table.to_dict()) if as_json else table.export(kind or "text")
    emit([f"{text}\n".encode()], output)
