"""`kaiki learn`"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click
from click import argument, option

from kaiki.api.functions import load
from kaiki.api.model import Model
from kaiki.cli import options
from kaiki.cli.sections import SectionedCommand
from kaiki.cli.terminal import progress_bar, remark, show
from kaiki.data import CommandLineFile, File, follow_pipes
from kaiki.data.passes import release_read_buffers
from kaiki.data.table import EmptyTableError
from kaiki.descent.settings import SGD
from kaiki.errors import DataError, KaikiError, OutputError, UsageError, counted, printable
from kaiki.formula.where import NoRowChosenError
from kaiki.output import locked, require_writable

if TYPE_CHECKING:
    from kaiki.api.learner import Learner

EXAMPLES = """\b
Examples:
  kaiki learn clicks.csv "spend ~ visits + user" --save model.json
  kaiki learn monday.csv --resume model.json
  tail -n +1 -f log.csv | kaiki learn - --save model.json --save-every 1000"""


@click.command("learn", cls=SectionedCommand, sections=options.READING_SECTION, epilog=EXAMPLES)
@argument("arguments", metavar="FILE... [FORMULA]", nargs=-1, required=True)
@options.save
@option(
    "--resume",
    metavar="MODEL",
    help="Continue from this model. It is replaced, unless --save names another file.",
)
@option(
    "--save-every",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="Also save each time this many rows have been learned.",
)
@option(
    "--half-life",
    type=float,
    metavar="ROWS",
    help="A row counts half as much after this many more rows.",
)
@option(
    "--rate",
    "rates",
    type=float,
    multiple=True,
    metavar="R",
    help="A fixed learning rate. By default Kaiki chooses the steps.",
)
@option(
    "--degree", type=int, metavar="N", help="Add the powers of each numeric column up to this one."
)
@option("--no-intercept", is_flag=True, default=None, help="Leave out the intercept.")
@option("--weights", metavar="COLUMN", help="The column of weights, or an expression.")
@option("--where", metavar="CONDITION", help="Learn only the rows that meet this condition.")
@option("--ridge", type=float, metavar="A", help="The strength of a ridge penalty.")
@options.result_form
def command(
    arguments: Sequence[str],
    save: str | None,
    resume: str | None,
    save_every: int | None,
    half_life: float | None,
    rates: Sequence[float],
    degree: int | None,
    no_intercept: bool | None,
    weights: str | None,
    where: str | None,
    ridge: float | None,
    as_json: bool,
    form: str,
    **reading: Any,
) -> None:
    """Learn from rows as they come, by SGD.

    It reads each row once, in order, and needs no tuning. FILE may be - for standard input, which
    may be endless. Ctrl-C saves what has been learned.
    """
    from kaiki.api.learner import Learner

    rate = rates or None
    paths, formula = options.split_formula(arguments)
    shown = options.chosen_form(form, as_json)
    output = resume if save is None else save
    if output is not None:
        require_writable(output, paths)  # now, since a stream's rows would be lost with the model
    elif save_every is not None:
        raise UsageError("--save-every needs --save MODEL.")
    file = CommandLineFile(paths, **reading)
    follow_pipes(file)

    with locked(output, lambda: remark(["Waiting for another update of this model."])):
        if resume is None:
            learner = Learner(
                formula,
                solver=SGD(rate),
                half_life=half_life,
                degree=1 if degree is None else degree,
                intercept=not no_intercept,
                weights=weights,
                where=where,
                ridge=ridge or 0,
            )
        else:
            _refuse_settings(
                {
                    "a formula": formula,
                    "--half-life": half_life,
                    "--rate": rate,
                    "--degree": degree,
                    "--no-intercept": no_intercept or None,
                    "--weights": weights,
                    "--where": where,
                    "--ridge": ridge,
                }
            )
            learner = Learner.resume(load(resume))
        is_pipe = any(map(_is_pipe, paths))
        model = _learn(learner, file, _Saver(learner, output), save_every, is_pipe=is_pipe)
    show(model, shown)


class _Saver:
    def __init__(self, learner: Learner, path: str | None) -> None:
        self.path = path
        self.saved_rows = learner.n
        self._learner = learner

    def save(self) -> Model:
        model = self._learner.model()
        if self.path is not None:
            model.save(self.path)
            self.saved_rows = model.n
        return model

    def save_and_tell(self) -> None:
        if self.path is None or self._learner.n == self.saved_rows:
            return
        self.save()
        with suppress(OSError):
            print(
                f"Saved {printable(self.path)} after {counted(self.saved_rows, 'row')}. "
                f"Running RMSE {self._learner.rmse:.6g}.",
                file=sys.stderr,
            )


def _learn(
    learner: Learner, file: File, saver: _Saver, save_every: int | None, *, is_pipe: bool
) -> Model:
    """A pipe's rows cannot be read again, so those before a bad one are saved.

    A file can be corrected and given again, and its first rows must not then count twice.
    """
    try:
        with suppress(EmptyTableError):
            _read(learner, file, saver, save_every)
        gc.collect()  # the reader's own lists of levels, before the model needs the room
        release_read_buffers()
        if not learner.n:
            raise DataError("The table has no complete row to learn from.")
        return saver.save()
    except (KeyboardInterrupt, SystemExit):  # a signal
        saver.save_and_tell()
        raise
    except KaikiError as error:
        if is_pipe and not isinstance(error, OutputError):
            saver.save_and_tell()
        raise


def _read(learner: Learner, file: File, saver: _Saver, save_every: int | None) -> None:
    from kaiki.api.learner import session_of

    with progress_bar("Learning") as progress:
        feed = session_of(learner).open(file)
        try:
            for batch in feed.batches():
                feed.learn([batch])
                if save_every and learner.n // save_every > saver.saved_rows // save_every:
                    saver.save_and_tell()
                progress(batch.progress)
        except NoRowChosenError as error:
            if not learner.n:
                raise DataError(str(error)) from None
        feed.learn([])  # the notes on a table are complete only at its end


def _is_pipe(path: str) -> bool:
    return path == "-" or not (os.path.isfile(path) or os.path.isdir(path))


def _refuse_settings(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        if value is not None:
            raise UsageError(f"--resume continues with the model's own settings. Leave out {name}.")
