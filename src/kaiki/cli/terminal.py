"""Results on standard output; messages and the progress bar on standard error."""

from __future__ import annotations

import codecs
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, Any, TextIO

from kaiki.api.functions import unwrap
from kaiki.api.groups import Groups
from kaiki.api.model import Model
from kaiki.errors import OutputError, UsageError, printable, quoted
from kaiki.model.groups import GroupIndex
from kaiki.output import checked_path, refuse_to_overwrite, replacing
from kaiki.view.descent import compare_rates
from kaiki.view.groups import describe_groups
from kaiki.view.layout import paragraphs
from kaiki.view.text import describe
from kaiki.view.validation import validation_sections

if TYPE_CHECKING:
    from kaiki.analysis.diagnostics.run import Diagnostics

_QUIET_SECONDS = 0.7  # work that ends sooner gets no progress bar
_WIDEST_PROSE = 110  # longer lines are hard to read
# Endings that promise something other than the text that is written.
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".pq", ".gz", ".zip")


def _prose_width(stream: TextIO) -> int:
    """Where to fold prose: at a terminal's edge, and nowhere in a file or a pipe."""
    if not stream.isatty():
        return sys.maxsize
    return min(shutil.get_terminal_size().columns, _WIDEST_PROSE)


def result_width() -> int:
    """Where to fold a printed result. Unlike a note, it is folded in a file too."""
    return min(_prose_width(sys.stdout), _WIDEST_PROSE)


def show(model: Model | Groups, form: str, diagnostics: Diagnostics | None = None) -> None:
    """Print a model as text, json, csv or markdown."""
    advice = diagnostics.advice if diagnostics else ()
    if form != "text" and isinstance(model, Model) and model.descent and model.descent.by_rate:
        print(compare_rates(model.descent), file=sys.stderr)
    if form == "json":
        checks = {"diagnostics": diagnostics.to_dict()} if diagnostics else {}
        print(json.dumps(model.to_dict() | checks))
    elif form in ("csv", "markdown"):
        from kaiki.view.table import table_text

        emit(table_text(model.table(), form))
        # A table has no room for these, so they go to standard error.
        remark([*_validation_sentences(model), *model.notes, *advice])
    elif isinstance(model, Groups):
        print(describe_groups(GroupIndex(unwrap(model)), model.notes, result_width()))
    else:
        sections = [describe(unwrap(model), result_width())]
        if diagnostics:
            sections.append(paragraphs(advice, result_width()))
        print("\n\n".join(sections))


def _validation_sentences(model: Model | Groups) -> list[str]:
    if isinstance(model, Groups) or not model.validation:
        return []
    sentences = next(validation_sections(unwrap(model), sys.maxsize))
    return sentences.splitlines()


def output_file(output: str | None, inputs: Sequence[str]) -> str | None:
    """Check the name that --output gives. None stands for standard output."""
    if output is None or output == "-":
        return None
    refuse_to_overwrite(checked_path(output), inputs)
    if output.lower().endswith(_OTHER_FORMATS):
        raise UsageError(
            f"{printable(output)} would not be what its name says. "
            "Give a name such as out.csv or out.txt."
        )
    return output


def emit(pieces: Iterable[bytes], output: str | None = None, encoding: str = "utf-8") -> None:
    """Write pieces of UTF-8 to a file, whole or not at all, or else to standard output."""
    if output is None and sys.stdout.isatty():
        pieces = map(_escape_controls, pieces)
    if codecs.lookup(encoding).name != "utf-8":
        pieces = _transcode(pieces, encoding)
    destination = nullcontext(sys.stdout.buffer) if output is None else replacing(output)
    with destination as file:
        for piece in pieces:
            file.write(piece)


def _escape_controls(piece: bytes) -> bytes:
    """Keep users' text from giving commands to the terminal."""
    lines = piece.decode().split("\n")
    return "\n".join(map(printable, lines)).encode()


def _transcode(pieces: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    encoder = codecs.getincrementalencoder(encoding)()
    for piece in pieces:
        try:
            yield encoder.encode(piece.decode())
        except UnicodeEncodeError as error:
            character = quoted(error.object[error.start])
            raise OutputError(f"{character} cannot be written in {encoding}.") from None


def remark(notes: Iterable[str]) -> None:
    """Print notes on standard error."""
    text = paragraphs([f"Note: {note}" for note in notes], _prose_width(sys.stderr))
    if text:
        sys.stdout.flush()  # so that the notes follow the results
        print(text, file=sys.stderr)


@contextmanager
def progress_bar(
    label: str, *, wanted: bool = True, needs_statistics: bool = True
) -> Iterator[Callable[[float | None], None]]:
    """Give a function to call with the share that is done.

    The bar appears only on a terminal, and only once the work has taken a while.

    needs_statistics: whether the result has p-values or intervals.
    """
    began = time.monotonic()
    may_show = wanted and sys.stderr.isatty()
    bar = None
    with ExitStack() as stack:

        def report(share: float | None) -> None:
            nonlocal bar
            if needs_statistics and share is not None and share < 1:
                _import_statistics_early()
            if bar is None and may_show and time.monotonic() - began > _QUIET_SECONDS:
                bar = stack.enter_context(_make_bar())
                bar.add_task(label, total=None)
            if bar is not None and share is not None:
                bar.update(bar.task_ids[0], total=1.0, completed=share)

        yield report


@cache
def _import_statistics_early() -> None:
    """Import SciPy while a file is parsed. Afterwards, it would keep the other cores waiting."""
    Thread(target=import_module, args=["scipy.special"]).start()


def _make_bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )
