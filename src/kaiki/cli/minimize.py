"""`kaiki minimize`"""

import json
import sys
from typing import Annotated

from typer import Argument, Option

from kaiki.cli import options
from kaiki.cli.pictures import Pictures
from kaiki.cli.terminal import width
from kaiki.descent.minimizing import minimize
from kaiki.descent.record import DescentError
from kaiki.view.text import describe_path

EXAMPLES = """\b
Examples:
  kaiki minimize "(x - 1)^2" --start 3 --rate 0.1 --steps 4
  kaiki minimize "x^4 - 3*x^2 + x" --start -2 --start 2 --rate 0.01
  kaiki minimize "x^4 - 3*x^2 + x" --start 2 --rate 0.05 --noise 8 --seed 1
  kaiki minimize "(1 - x)^2 + 10*(y - x^2)^2" --start -1,1 --plot valley.png"""


def command(
    expression: Annotated[str, Argument(metavar="EXPRESSION", help='Of one or more variables, such as "(x - 1)^2".')],
    start: Annotated[
        list[str] | None,
        Option(metavar="X,Y,...", help="A start, in the variables' alphabetical order. May be repeated."),
    ] = None,
    rate: options.Rate = None,
    steps: options.Steps = None,
    tol: options.Tol = None,
    momentum: options.Momentum = None,
    noise: Annotated[float, Option(metavar="SD", help="Add random noise of this size to each gradient.")] = 0.0,
    seed: options.Seed = None,
    as_json: options.Json = False,
    plot: options.Plot = None,
    plot_steps: options.PlotSteps = None,
    report: options.Report = None,
) -> None:
    """Run gradient descent on a function, and show its path."""
    points = [options.numbers("--start", text) for text in start or ["0"]]
    starts = points if len(points) > 1 else points[0] if len(points[0]) > 1 else points[0][0]
    pictures = Pictures.asked(plot, report, plot_steps)
    try:
        run = minimize(expression, starts, rate, steps, tol=tol, momentum=momentum or 0.0, noise=noise, seed=seed or 0)
    except DescentError as error:
        if pictures:
            pictures.of_function(expression, error.descent)
        raise
    try:
        if pictures:
            pictures.of_function(expression, run)
    finally:
        print(json.dumps(run.to_dict()) if as_json else describe_path(run, min(width(sys.stdout), 110)))
