"""Results on standard output; messages and the progress bar on standard error."""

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
from typing import Any, TextIO

from kaiki.analysis.diagnostics.run import Diagnostics
from kaiki.api.functions import unwrap
from kaiki.api.groups import Groups
from kaiki.api.model import Model
from kaiki.errors import OutputError, UsageError, printable, quoted
from kaiki.model.groups import GroupIndex
from kaiki.output import checked_path, refuse_to_overwrite, replacing
from kaiki.view.groups import describe_groups
from kaiki.view.layout import paragraphs
from kaiki.view.text import describe
from kaiki.view.validation import validation_sections

_QUIET_SECONDS = 0.7
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".pq", ".gz", ".zip")


def width(stream: TextIO) -> int:
    """Where to fold prose: at a terminal's edge, and nowhere in a file or a pipe."""
    return min(shutil.get_terminal_size().columns, 110) if stream.isatty() else sys.maxsize


def show(model: Model | Groups, form: str, diagnostics: Diagnostics | None = None) -> None:
    """As text, json, csv or markdown. A table has no room for notes, so they go to standard error."""
    fold = min(width(sys.stdout), 110)
    if form == "json":
        print(
            json.dumps(
                model.to_dict() | ({"diagnostics": diagnostics.to_dict()} if diagnostics else {})
            )
        )
    elif form in ("csv", "markdown"):
        from kaiki.view.table import table_text

        emit(table_text(model.table(), form))
        tried = (
            validation_sections(unwrap(model), sys.maxsize)
            if isinstance(model, Model) and model.validation
            else iter(())
        )
        remark(
            [
                *next(tried, "").splitlines(),
                *model.notes,
                *(diagnostics.advice if diagnostics else ()),
            ]
        )
    elif isinstance(model, Groups):
        print(describe_groups(GroupIndex(unwrap(model)), model.notes, fold))
    else:
        print(
            describe(unwrap(model), fold),
            *([paragraphs(diagnostics.advice, fold)] if diagnostics else []),
            sep="\n\n",
        )


def output_file(output: str | None, inputs: Sequence[str]) -> str | None:
    """None stands for standard output."""
    if output is None or output == "-":
        return None
    refuse_to_overwrite(checked_path(output), inputs)
    if output.lower().endswith(_OTHER_FORMATS):
        raise UsageError(
            f"{printable(output)} would not be what its name says. Give a name such as out.csv or out.txt."
        )
    return output


def emit(pieces: Iterable[bytes], output: str | None = None, encoding: str = "utf-8") -> None:
    """Write pieces of UTF-8 to a file, whole or not at all, or else to standard output."""
    on_screen = output is None and sys.stdout.isatty()
    encode = codecs.getincrementalencoder(encoding)().encode
    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        for piece in pieces:
            if on_screen:
                piece = "\n".join(map(printable, piece.decode().split("\n"))).encode()
            try:
                file.write(
                    piece if codecs.lookup(encoding).name == "utf-8" else encode(piece.decode())
                )
            except UnicodeEncodeError as error:
                raise OutputError(
                    f"{quoted(error.object[error.start])} cannot be written in {encoding}."
                ) from None


def remark(notes: Iterable[str]) -> None:
    if text := paragraphs([f"Note: {note}" for note in notes], width(sys.stderr)):
        sys.stdout.flush()  # so that the notes follow the results
        print(text, file=sys.stderr)


@contextmanager
def progress_bar(label: str, *, wanted: bool = True) -> Iterator[Callable[[float | None], None]]:
    """A function to report the share done. The bar appears only on a terminal, once the work has taken a while."""
    began, bar = time.monotonic(), None
    wanted = wanted and sys.stderr.isatty()
    with ExitStack() as stack:

        def report(share: float | None) -> None:
            nonlocal bar
            if share is not None and share < 1:
                _load_statistics()
            if bar is None and wanted and time.monotonic() - began > _QUIET_SECONDS:
                bar = stack.enter_context(_bar())
                bar.add_task(label, total=None)
            if bar is not None and share is not None:
                bar.update(bar.task_ids[0], total=1.0, completed=share)

        yield report


@cache
def _load_statistics() -> None:
    """While a file is parsed. After it, the import would have the other cores waiting."""
    Thread(target=import_module, args=["scipy.special"]).start()


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )
