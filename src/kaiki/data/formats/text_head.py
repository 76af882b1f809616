"""Reads the first lines of a text file, until they show how it is laid out."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from kaiki.data.file import LineRange
from kaiki.data.formats.blocks import TextFile
from kaiki.data.formats.header import HeaderClues
from kaiki.data.formats.layout import HEAD_ROWS
from kaiki.data.formats.separator import TextLayout, find_text_layout
from kaiki.data.formats.shapes import looks_like_units
from kaiki.errors import DataError, counted

_SETTLING_ROWS = 3  # which settle a pipe's layout, where its first line leaves that in doubt
_MOST_ARRIVING_LINES = 100  # after which a pipe's head is waited for whole, as a file's is
_LONGEST_QUOTED = 60  # characters, that a message shows whole
_ARFF_ATTRIBUTE = re.compile(rb"""\s*@attribute\s+('[^']*'|"[^"]*"|\S+)""", re.IGNORECASE)
_ARFF_DATA = re.compile(rb"\s*@data\s*", re.IGNORECASE)


class TextHead(NamedTuple):
    lines: Sequence[bytes]
    layout: TextLayout


def read_head(file: TextFile, sep: str | None, clues: HeaderClues) -> TextHead:
    """Find the table in as few of the first lines as will do."""
    head = _read_arriving(file, sep, clues) if file.source.live else None
    for count in HEAD_ROWS if head is None else ():
        lines, has_more = file.head(count)
        head = _lay_out(file, lines, sep, clues)
        if not has_more or (head and head.layout.table.is_convincing(clues)):
            break
    if head is None and file.lines != LineRange():
        raise DataError(f"{file.title} has nothing in the lines that {file.option('lines')} names.")
    if head is None:
        raise DataError(f"{file.title} is empty.")

    if clues.names is None:
        _refuse_arff(file, head.lines)
        _refuse_short_comment(file, head.layout)
    head.layout.table.check(file.title, file.option)
    return head


def _read_arriving(file: TextFile, sep: str | None, clues: HeaderClues) -> TextHead | None:
    """Use the fewest lines that settle the layout, however many have come."""
    lines = []
    with closing(file.arriving_lines()) as arriving:
        for line in islice(arriving, _MOST_ARRIVING_LINES):
            lines.append(line)
            head = _lay_out(file, lines, sep, clues)
            if head and _is_settled(head, clues):
                return head
    return None


def _is_settled(head: TextHead, clues: HeaderClues) -> bool:
    table = head.layout.table
    if not table.body or head.layout.records[-1].stop > len(head.lines):  # a quote is open
        return False
    first = table.body[0]
    if 0 < table.matches == len(clues.keys):
        is_all_labels = len(first.filled) >= len(table.columns) and not looks_like_units(first)
        return bool(first.values) or is_all_labels
    is_bare = table.header is None and not table.preface
    if is_bare and not first.words:
        return True
    is_as_wanted = table.matches or not clues.wanted or is_bare
    return bool(is_as_wanted and len(table.body) >= _SETTLING_ROWS and table.value_columns)


def _lay_out(
    file: TextFile, lines: Sequence[bytes], sep: str | None, clues: HeaderClues
) -> TextHead | None:
    data = b"".join(lines)
    if 4 * data.count(b"\0") > len(data):  # UTF-16 of Latin letters happens to be valid UTF-8
        raise file.wrong_encoding(file.title)
    text = file.split_lines(file.first_block(data.removeprefix(BOM_UTF8)))
    layout = find_text_layout(text, sep, clues, file.title)
    return TextHead(lines, layout) if layout else None


def _refuse_arff(file: TextFile, lines: Sequence[bytes]) -> None:
    """Its names stand one to a line, so the default names would hide them."""
    attributes = [match[1] for line in lines if (match := _ARFF_ATTRIBUTE.match(line))]
    start = next((at for at, line in enumerate(lines, 1) if _ARFF_DATA.fullmatch(line)), None)
    if not attributes or start is None:
        return
    names = ",".join(name.decode().strip("'\"") for name in attributes)
    names_option = file.option("names", names if len(names) <= _LONGEST_QUOTED else None)
    lines_option = file.option("lines", f"{file.lines.first + start}:")
    raise DataError(
        f"{file.title} has an ARFF header. Skip it with {lines_option}, and name the columns with "
        f"{names_option}."
    )


def _refuse_short_comment(file: TextFile, layout: TextLayout) -> None:
    """Above aligned columns, a mark and too few names could mean that the mark is a name."""
    table = layout.table
    if table.header is not None or not table.preface or not layout.dialect.aligned:
        return
    last = table.preface[-1]
    is_one_short = 1 < last.length == layout.fields - 1
    is_marked = last.mark and not last.mark.endswith(":")
    if is_marked and is_one_short and last.number == table.top - 1 and not last.values:
        raise DataError(
            f"{file.title}, line {file.lines.first + last.number}: after the comment mark "
            f"{last.mark} this line has {counted(last.length, 'name')}, but the rows have "
            f"{layout.fields} cells. Name every column there, or pass {file.option('names')}."
        )
