"""Options that several commands share."""

from typing import Annotated

from typer import Option

from kaiki.errors import UsageError, quoted

Encoding = Annotated[
    str, Option(metavar="NAME", help="Of a text file: cp932 for Japanese Excel, cp1252 for Western Excel, utf-16, ...")
]
Sep = Annotated[str | None, Option(metavar="CHAR", help="The separator, or tab or space. Found from the header.")]
Decimal = Annotated[
    str | None, Option(metavar="CHAR", help="The decimal mark, . or , where the numbers leave it open.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet, by name or number.")]
Names = Annotated[str | None, Option(metavar="A,B,C", help="Column names, for a file with no header.")]
Na = Annotated[list[str] | None, Option(metavar="MARK", help="A further mark for a missing cell. May be repeated.")]
Dates = Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="How to read a date such as 01/02/2024.")]
KeepNa = Annotated[bool, Option("--keep-na", help="NA in a text column is a label, not a missing cell.")]

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Rate = Annotated[float | None, Option(metavar="R", help="The learning rate. Without one, Kaiki needs no tuning.")]
Steps = Annotated[int | None, Option(metavar="N", help="How many steps to take; with --tol, the most to take.")]
Tol = Annotated[float | None, Option(metavar="T", help="Stop when the cost changes by less than this.")]
Momentum = Annotated[float | None, Option(metavar="M", help="The share of each step that is added to the next.")]
Seed = Annotated[int | None, Option(metavar="N", help="For the random draws. By default 0, so runs repeat.")]


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace("−", "-").split(",")]
    except ValueError:
        raise UsageError(f"{option} takes numbers with commas between them, not {quoted(text)}.") from None
