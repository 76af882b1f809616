"""`kaiki minimize`"""

import json
from collections.abc import Sequence
from typing import Any

import click
from click import argument, option

from kaiki.api.descent_errors import DescentError
from kaiki.cli import options
from kaiki.cli.pictures import Pictures
from kaiki.cli.terminal import result_width
from kaiki.cli.trace import show_failure
from kaiki.view.descent import describe_minimization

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
    help="A starting point, with the variables in alphabetical order. May be repeated.",
)
@options.descent
@option(
    "--noise",
    default=0.0,
    metavar="SD",
    help="Add noise with this standard deviation to each gradient.",
)
@option("--trace", is_flag=True, help="Print every step.")
@options.as_json
@options.pictures
@option("--plot-kind", metavar="KIND", help="descent, the default, or surface.")
def command(
    expression: str,
    start: Sequence[str],
    as_json: bool,
    plot: str | None,
    plot_steps: str | None,
    plot_kind: str | None,
    trace: bool,
    report: str | None,
    **settings: Any,
) -> None:
    """Run gradient descent on a function.

    The expression has one or more variables, as in "(x - 1)^2". The steps are printed.
    """
    from kaiki.api.minimize import minimize

    starts = _parse_starts(start)
    rates = settings.pop("rate") or None
    given = {name: value for name, value in settings.items() if value is not None}
    pictures = Pictures.asked(plot, report, plot_steps, plot_kind, of_function=True)

    try:
        run = minimize(expression, starts, rates, **given)
    except DescentError as error:
        show_failure(error.descent, "json" if as_json else "text", trace=trace)
        if pictures:  # a picture shows best how a descent failed
            pictures.of_function(expression, error.descent)
        raise
    try:
        if pictures:
            pictures.of_function(expression, run)
    finally:  # the result is printed even if a picture cannot be written
        if as_json:
            print(json.dumps(run.to_dict()))
        else:
            print(describe_minimization(run, result_width(), trace=trace))


def _parse_starts(texts: Sequence[str]) -> float | Sequence[float] | Sequence[Sequence[float]]:
    """Return what `minimize` takes: one number for all variables, a point, or several points."""
    points = [options.numbers("--start", text) for text in texts or ["0"]]
    if len(points) > 1:
        return points
    (point,) = points
    return point if len(point) > 1 else point[0]
