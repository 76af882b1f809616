"""The command line: a thin layer over the library.

Each command has a module of its own name, but `merge` is in `update`, and `test`, `anova` and
`means` are in `inference`. They share these:

- `options` declares the common options, and `patterns` expands file names where no shell does.
- `saved` opens a model, `pictures` serves --plot and --report, and `terminal` writes the output.
"""

import click

from kaiki.cli import (
    compare,
    effects,
    export,
    fit,
    inference,
    learn,
    minimize,
    predict,
    score,
    show,
    table,
    update,
)
from kaiki.cli.patterns import expand_file_names
from kaiki.version import VERSION

EXAMPLES = """\b
Examples:
  kaiki fit houses.csv "price ~ size + district" --save model.json
  kaiki predict model.json new.csv --interval prediction
  kaiki fit points.csv --solver gd --rate 0.1 --tol 1e-6
  kaiki minimize "(x - 1)^2" --start 3 --rate 0.1"""

_COMMANDS = (
    fit.command,
    show.command,
    predict.command,
    export.command,
    score.command,
    update.command,
    compare.command,
    inference.test_command,
    inference.anova_command,
    inference.means_command,
    effects.command,
    table.command,
    minimize.command,
    learn.command,
    update.merge_command,
)


@click.group(commands=[expand_file_names(command) for command in _COMMANDS], epilog=EXAMPLES)
@click.version_option(VERSION, message="kaiki %(version)s", help="Print the version.")
def app() -> None:
    """Least-squares regression that is right to the last digit."""
