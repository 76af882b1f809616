"""`kaiki show`"""

from collections.abc import Sequence

import click
from click import option

from kaiki.api.functions import load
from kaiki.cli import options
from kaiki.cli.inference import show_result
from kaiki.cli.saved import load_model
from kaiki.cli.terminal import show
from kaiki.errors import UsageError

EXAMPLES = """\b
Examples:
  kaiki show model.json
  kaiki show model.json --term size --level 0.9"""


@click.command("show", epilog=EXAMPLES)
@options.model_path
@option(
    "--term",
    "terms",
    multiple=True,
    metavar="NAME",
    help="Print just this coefficient. May be repeated.",
)
@option("--level", type=float, metavar="L", help="Print the coefficients with intervals at L.")
@option("--cov", is_flag=True, help="Print the covariance of the coefficients.")
@options.result_form
def command(
    model_path: str, terms: Sequence[str], level: float | None, cov: bool, as_json: bool, form: str
) -> None:
    """Print a saved model, as `fit` did."""
    shown = options.chosen_form(form, as_json)
    wants_coefficients = bool(terms) or level is not None
    if cov and wants_coefficients:
        raise UsageError("--cov cannot be combined with --term or --level.")
    if cov:
        from kaiki.view.inference import CovarianceTable

        model = load_model(model_path)
        show_result(CovarianceTable(terms=model.terms, cov=model.cov), shown)
    elif wants_coefficients:
        level = 0.95 if level is None else level
        show_result(load_model(model_path).coefficients(*terms, level=level), shown)
    else:
        show(load(model_path), shown)
