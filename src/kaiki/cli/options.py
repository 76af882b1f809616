"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

from click import Choice, argument, option

from kaiki.errors import UsageError, quoted

Command = TypeVar("Command", bound=Callable[..., None])
Decorator: TypeAlias = Callable[[Any], Any]

_FILE_ENDINGS = (
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".gz",
    ".parquet",
    ".xlsx",
    ".xls",
    ".ods",
    ".feather",
    ".jsonl",
    ".zst",
    ".bz2",
    ".xz",
    ".zip",
)


def several(*options: Decorator) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, add: add(decorated), reversed(options), command)


model_path = argument("model_path", metavar="MODEL")
paths = argument("paths", metavar="FILE...", nargs=-1, required=True)
save = option("--save", metavar="MODEL", help="Write the model to this file.")
as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
result_form = several(
    as_json,
    option(
        "--format",
        "form",
        type=Choice(["text", "csv", "markdown"]),
        default="text",
        help="With csv or markdown, just the coefficient table.",
    ),
)
descent = several(
    option(
        "--rate",
        type=float,
        multiple=True,
        metavar="R",
        help="The learning rate. Without one, Kaiki chooses it. Repeat it to compare rates.",
    ),
    option(
        "--steps",
        type=int,
        metavar="N",
        help="The number of steps. With --tol, the maximum.",
    ),
    option("--tol", type=float, metavar="T", help="Stop when the cost changes by less than this."),
    option(
        "--momentum",
        type=float,
        metavar="M",
        help="The fraction of each step that is added to the next.",
    ),
    option(
        "--seed", type=int, metavar="N", help="For the random draws. By default 0, so runs repeat."
    ),
)
pictures = several(
    option("--plot", metavar="FILE", help="Draw a picture: .png, .svg or .pdf."),
    option(
        "--plot-steps",
        metavar="A,B,...",
        help="Draw one row for each of these steps of the descent.",
    ),
    option("--report", metavar="FILE.html", help="Write an interactive page that works offline."),
)
# The keywords of `File`.
reading = several(
    option(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        help="The encoding of a text file. By default utf-8. Excel may write cp932 (Japanese), "
        "cp1252 (Western) or utf-16.",
    ),
    option("--sep", metavar="CHAR", help="The separator, or tab or space. Found from the header."),
    option("--decimal", metavar="CHAR", help="The decimal mark, if Kaiki cannot detect it."),
    option(
        "--sheet", metavar="NAME", help="A workbook's sheet or a zip's file, by name or number."
    ),
    option("--lines", metavar="FIRST:LAST", help="Read only these lines, or rows of a sheet."),
    option("--names", metavar="A,B,C", help="Column names, for a file with no header."),
    option(
        "--na",
        multiple=True,
        metavar="MARK",
        help="Another mark for a missing cell. May be repeated.",
    ),
    option("--dates", metavar="dmy|mdy|ymd", help="How to read a date such as 01/02/2024."),
    option("--keep-na", is_flag=True, help="NA in a text column is a label, not a missing cell."),
    option(
        "--totals",
        metavar="keep|drop",
        help="Whether to fit a row that holds the sums of the other rows.",
    ),
    option(
        "--scheduler",
        metavar="ADDRESS",
        help="Fit or update on this Dask cluster. Other work reads the files on this machine.",
    ),
)

READING_SECTION = {"Reading the table": [reading]}


def split_formula(arguments: Sequence[str]) -> tuple[Sequence[str], str | None]:
    """The last of several arguments is the target, unless it is a file."""
    *paths, last = arguments
    if {"~", os.path.expanduser("~")}.intersection(arguments[1:]):  # which a shell makes of a ~
        raise UsageError('Put the formula in quotes, as in "price ~ size".')
    named_like_file = last.lower().endswith(_FILE_ENDINGS) and "~" not in last[1:]
    is_file = last == "-" or named_like_file or (os.path.exists(last) and not last.isidentifier())
    return (arguments, None) if is_file or not paths else (paths, last)


def chosen_form(form: str, as_json: bool) -> str:
    if as_json and form != "text":
        raise UsageError("--json cannot be combined with --format.")
    return "json" if as_json else form


def number_or_auto(name: str, text: str, kind: type[int] | type[float]) -> Any:
    try:
        return text if text == "auto" else kind(text)
    except ValueError:
        raise UsageError(
            f"{name} takes a {'whole ' * (kind is int)}number or auto, not {quoted(text)}."
        ) from None


def numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("−", "-").split(",")]
    except ValueError:
        raise UsageError(
            f"{name} takes numbers with commas between them, not {quoted(text)}."
        ) from None
