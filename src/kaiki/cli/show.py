"""`kaiki show`"""

import click

from kaiki.api.functions import load
from kaiki.cli import options
from kaiki.cli.terminal import show

EXAMPLES = """\b
Examples:
  kaiki show model.json"""


@click.command("show", epilog=EXAMPLES)
@options.model_path
@options.result_form
def command(model_path: str, as_json: bool, form: str) -> None:
    """Print a saved model, as `fit` did."""
    shown = options.chosen_form(form, as_json)
    show(load(model_path), shown)
