"""`kaiki compare`"""

import json

import click
from click import argument

from kaiki.api.functions import compare
from kaiki.cli import options
from kaiki.cli.saved import load_model

EXAMPLES = """\b
Examples:
  kaiki fit houses.csv "price ~ size" --save line.json
  kaiki fit houses.csv "price ~ size + size^2" --save curve.json
  kaiki compare line.json curve.json"""


@click.command("compare", epilog=EXAMPLES)
@options.model_path
@argument("other")
@options.as_json
def command(model_path: str, other: str, as_json: bool) -> None:
    """Compare two nested models (F-test).

    Both saved models were fitted on the same rows, and one has all the other's terms.
    """
    result = compare(load_model(model_path), load_model(other))
    print(json.dumps(result.to_dict()) if as_json else result)
