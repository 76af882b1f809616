"""`kaiki minimize`"""

import json
from collections.abc import Sequence
from typing import Any

import click
from click import argument, option

from kaiki.cli import options
from kaiki.cli.pictures import Pictures
from kaiki.cli.rates import report_rates
from kaiki.cli.terminal import result_width
from kaiki.descent.record import Descent, DescentError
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

    starts = _parse_starts(start)
    rates = list(dict.fromkeys(settings.pop("rate")))
    given = {name: value for name, value in settings.items() if value is not None}
    pictures = Pictures.asked(plot, report, plot_steps)

    def attempt(rate: float) -> Descent | DescentError:
        try:
            return minimize(expression, starts, rate, **given)
        except DescentError as error:
            return error

    try:
        if len(rates) > 1:
            form = "json" if as_json else "text"
            run = report_rates([attempt(rate) for rate in rates], form, cost_name="Value")
        else:
            run = minimize(expression, starts, rates[0] if rates else None, **given)
    except DescentError as error:
        if pictures:  # a picture shows best how a descent failed
            pictures.of_function(expression, error.descent)
        raise
    try:
        if pictures:
            pictures.of_function(expression, run)
    finally:  # the result is printed even if a picture cannot be written
        print(json.dumps(run.to_dict()) if as_json else describe_path(run, result_width()))


def _parse_starts(texts: Sequence[str]) -> float | Sequence[float] | Sequence[Sequence[float]]:
    """Return what `minimize` takes: one number for all variables, a point, or several points."""
    points = [options.numbers("--start", text) for text in texts or ["0"]]
    if len(points) > 1:
        return points
    (point,) = points
    return point if len(point) > 1 else point[0]
