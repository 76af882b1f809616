"""The command line: a thin layer over the library."""

import os
import sys
from typing import Annotated

import typer

from kaiki import __version__
from kaiki.cli import compare, fit, minimize, predict, score
from kaiki.cli.terminal import complain
from kaiki.errors import KaikiError, UsageError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("fit", epilog=fit.EXAMPLES)(fit.command)
app.command("predict", epilog=predict.EXAMPLES)(predict.command)
app.command("score", epilog=score.EXAMPLES)(score.command)
app.command("compare", epilog=compare.EXAMPLES)(compare.command)
# An expression may begin with a minus.
app.command("minimize", epilog=minimize.EXAMPLES, context_settings={"ignore_unknown_options": True})(minimize.command)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"kaiki {__version__}")
        raise typer.Exit


@app.callback(
    epilog="""\b
Examples:
  kaiki fit houses.csv "price ~ size + district" --save model.json
  kaiki predict model.json new.csv --interval prediction
  kaiki fit points.csv --solver gd --rate 0.1 --tol 1e-6
  kaiki minimize "(x - 1)^2" --start 3 --rate 0.1"""
)
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Least-squares regression that is right to the last digit."""


def main() -> None:
    """Run the program. Exit 1 means bad data or a failed fit, and exit 2 bad usage."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="kaiki")
        finally:
            sys.stdout.flush()
    except KaikiError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        complain("There is not enough memory for this model. Use fewer terms or levels.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            complain(f"Cannot write the output: {error.strerror}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        sys.exit(1)
