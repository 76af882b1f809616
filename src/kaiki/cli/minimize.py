"""`kaiki minimize`"""

import json
import sys
from collections.abc import Sequence
from typing import Any

import click
from click import argument, option

from kaiki.cli import options
from kaiki.cli.pictures import Pictures
from kaiki.cli.terminal import width
from kaiki.descent.record import DescentError
from kaiki.view.text import describe_path

EXAMPLES = """\b
Examples:
  kaiki minimize "(x - 1)^2" --start 3 --rate 0.1 --steps 4
  kaiki minimize "x^4 - 3*x^2 + x" --start -2 --start 2 --rate 0.01
  kaiki minimize "x^4 - 3*x^2 + x" --start 2 --rate 0.05 --noise 8 --seed 1
  kaiki minimize "(1 - x)^2 + 10*(y - x^2)^2" --start -1,1 --plot valley.png"""


# An expression may begin with a minus.
@click.command("minimize", epilog=EXAMPLES, context_settings={"ignore_unknown_options": True})
@argument("expression")
@option(
    "--start",
    multiple=True,
    metavar="X,Y,...",
    help="A start, in the variables' alphabetical order. May be repeated.",
)
@options.descent
@option(
    "--noise", default=0.0, metavar="SD", help="Add random noise of this size to each gradient."
)
@options.as_json
@options.pictures
def command(
    expression: str,
    start: Sequence[str],
    as_json: bool,
    plot: str | None,
    plot_steps: str | None,
    report: str | None,
    **settings: Any,
) -> None:
    """Run gradient descent on a function.

    The expression has one or more variables, as in "(x - 1)^2". The path is shown.
    """
    from kaiki.minimization.minimizing import minimize

    points = [options.numbers("--start", text) for text in start or ["0"]]
    starts = points if len(points) > 1 else points[0] if len(points[0]) > 1 else points[0][0]
    pictures = Pictures.asked(plot, report, plot_steps)
    try:
        run = minimize(
            expression,
            starts,
            **{name: value for name, value in settings.items() if value is not None},
        )
    except DescentError as error:
        if pictures:
            pictures.of_function(expression, error.descent)
        raise
    try:
        if pictures:
            pictures.of_function(expression, run)
    finally:
        print(
            json.dumps(run.to_dict())
            if as_json
            else describe_path(run, min(width(sys.stdout), 110))
        )
