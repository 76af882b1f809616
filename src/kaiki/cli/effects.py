"""`kaiki effects`"""

import click

from kaiki.cli import options
from kaiki.cli.inference import result_form, show_result
from kaiki.cli.saved import load_model

EXAMPLES = """\b
Examples:
  kaiki effects model.json
  kaiki effects model.json firm --format csv"""


@click.command("effects", epilog=EXAMPLES)
@options.model_path
@click.argument("category", required=False)
@result_form
def command(model_path: str, category: str | None, as_json: bool, form: str) -> None:
    """Give the fixed effect of each absorbed level.

    The model's formula names the absorbed categories after a bar, as in "y ~ x | firm + year".
    """
    shown = options.chosen_form(form, as_json)
    show_result(load_model(model_path).effects(category), shown)
