"""`kaiki update` and `kaiki merge`"""

from collections.abc import Sequence
from typing import Any

import click
from click import argument, option

from kaiki.api.functions import load, merge
from kaiki.cli import options
from kaiki.cli.sections import SectionedCommand
from kaiki.cli.terminal import progress_bar, remark, show
from kaiki.data import CommandLineFile
from kaiki.output import Commit, locked, refuse_to_overwrite

EXAMPLES = """\b
Examples:
  kaiki fit january.csv "price ~ size + district" --save model.json
  kaiki update model.json february.csv"""

MERGE_EXAMPLES = """\b
Examples:
  kaiki merge north.json south.json --save all.json"""

_pass_commit = click.make_pass_decorator(Commit, ensure=True)


@click.command("update", cls=SectionedCommand, sections=options.READING_SECTION, epilog=EXAMPLES)
@options.model_path
@options.paths
@option("--save", metavar="OTHER", help="Write the result here, and leave MODEL as it is.")
@option(
    "--forget",
    type=float,
    default=1,
    metavar="F",
    help="Multiply the earlier rows' weights by F, such as 0.9, to follow a drift.",
)
@options.result_form
@_pass_commit
def command(
    commit: Commit,
    /,
    model_path: str,
    paths: Sequence[str],
    save: str | None,
    forget: float,
    as_json: bool,
    form: str,
    **reading: Any,
) -> None:
    """Add rows to a saved model.

    It becomes the fit on all the rows, old and new. FILE may be - for standard input.
    The exit code is 0 if the model was saved, and otherwise the model is unchanged.
    """
    file = CommandLineFile(paths, **reading)
    output = model_path if save is None else save
    shown = options.chosen_form(form, as_json)
    refuse_to_overwrite(output, paths)
    with locked(output, lambda: remark(["Waiting for another update of this model."])):
        with progress_bar("Updating") as progress:
            model = load(model_path).update(file, forget=forget, progress=progress)
        commit.write(output, model.save)
    show(model, shown)


@click.command("merge", epilog=MERGE_EXAMPLES)
@argument("paths", metavar="MODEL...", nargs=-1, required=True)
@options.save
@options.result_form
@_pass_commit
def merge_command(
    commit: Commit,
    paths: Sequence[str],
    save: str | None,
    as_json: bool,
    form: str,
) -> None:
    """Combine saved models into one fit on all their rows.

    No rows are read. The models must have the same formula.
    """
    shown = options.chosen_form(form, as_json)
    with locked(save, lambda: remark(["Waiting for an update of this model."])):
        model = merge(map(load, paths))
        if save is not None:
            commit.write(save, model.save)
    show(model, shown)
