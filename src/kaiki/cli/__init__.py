"""The command line: a thin layer over the library."""

import click

from kaiki.cli import compare, export, fit, learn, minimize, predict, score, show, update
from kaiki.cli.patterns import expand_file_names
from kaiki.version import VERSION

EXAMPLES = """\b
Examples:
  kaiki fit houses.csv "price ~ size + district" --save model.json
  kaiki predict model.json new.csv --interval prediction
  kaiki fit points.csv --solver gd --rate 0.1 --tol 1e-6
  kaiki minimize "(x - 1)^2" --start 3 --rate 0.1"""

_COMMANDS = (
    *(module.command for module in (fit, show, predict, export, score, update, compare, minimize)),
    learn.command,
    update.merge_command,
)


@click.group(commands=[expand_file_names(command) for command in _COMMANDS], epilog=EXAMPLES)
@click.version_option(VERSION, message="kaiki %(version)s", help="Print the version.")
def app() -> None:
    """Least-squares regression that is right to the last digit."""
