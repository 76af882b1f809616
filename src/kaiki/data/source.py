"""Opening files, or a Python object, as a `Source`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from kaiki.data.file import File, is_location, list_locations, open_bytes, option_spelling
from kaiki.data.memory import open_memory
from kaiki.data.pairing import check_row_order
from kaiki.data.paths import FoundFile, find_files, partition_columns
from kaiki.data.reader import TableReader
from kaiki.data.spelling import tidy
from kaiki.data.style import Conventions, ReadingRules
from kaiki.data.table import Source
from kaiki.data.tables import Extra, Tables


def open_source(
    data: Any,
    wanted: Sequence[str] = (),
    *,
    na: Sequence[str] = (),
    extra: Extra = None,
    positional: Sequence[str] = (),
    conventions: Conventions | None = None,
    certain: bool = False,
) -> Source:
    """Open files or a Python object, to be read in this process.

    wanted: column names known in advance, which point to a file's header, separator and sheet.
    na: marks for a missing cell, beside the `File`'s own.
    extra: further columns, which come last. A taken name gets underscores.
    positional: names for the columns of a table that has none.
    conventions: those of the table that a model was fitted to. They settle what is left open.
    certain: whether to refuse a workbook in which several sheets might be the table.
    """
    rules = make_rules(data, na, conventions, certain)
    return open_local(data, rules, wanted, extra, positional)


def open_local(
    data: Any, rules: ReadingRules, wanted: Sequence[str], extra: Extra, positional: Sequence[str]
) -> Tables:
    """Do the work of `open_source`, by rules that are already made."""
    check_row_order(data, extra or {})
    if isinstance(data, Iterator) and not is_location(data) and not hasattr(data, "fetchmany"):
        data = _collect_if_paths(data)
    if _are_locations(data):
        data = File(data)
    if not isinstance(data, File):
        table = open_memory(data, wanted, positional)
        return Tables(TableReader(table, rules, positional=positional), rules, extra=extra)
    files = [found for location in list_locations(data) for found in find_files(location)]
    open_one = partial(open_file, data, rules, wanted)
    return join_files(files, open_one, positional, rules, extra=extra, paths=data.paths)


def make_rules(
    data: Any, na: Sequence[str], conventions: Conventions | None, certain: bool
) -> ReadingRules:
    if not isinstance(data, File):
        return ReadingRules(na=_tidy_marks(na), conventions=conventions)
    return ReadingRules(
        na=_tidy_marks([*data.na, *na]),
        decimal=data.decimal,
        dates=data.dates,
        keep_na=data.keep_na,
        totals=data.totals,
        conventions=conventions,
        certain=certain,
        option=option_spelling(data),
    )


def open_file(
    file: File,
    rules: ReadingRules,
    wanted: Sequence[str],
    found: FoundFile,
    positional: Sequence[str],
) -> TableReader:
    from kaiki.data.formats.detect import open_table

    source = open_bytes(file, found.location)
    if rules.totals == "drop" and not source.replayable:  # which needs more passes
        source = source.on_disk()
    in_file = [name for name in positional if name not in found.partition]
    sought = [name for name in wanted if name not in found.partition] or in_file
    return TableReader(open_table(source, file, sought, rules), rules, file.names, in_file)


def join_files(
    files: Sequence[FoundFile],
    open_one: Callable[[FoundFile, Sequence[str]], TableReader],
    positional: Sequence[str],
    rules: ReadingRules,
    *,
    extra: Extra = None,
    paths: tuple[str, ...] = (),
) -> Tables:
    """Read files as one table. Only the first is opened now."""
    first = open_one(files[0], positional)
    later = [partial(open_one, found, first.names) for found in files[1:]]
    return Tables(
        first, rules, later=later, partitions=partition_columns(files), extra=extra, files=paths
    )


def _are_locations(data: object) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(map(is_location, data))
    return is_location(data)


def _collect_if_paths(items: Iterator[Any]) -> Iterable[Any]:
    """List an iterator of paths, such as `Path.glob` gives."""
    if hasattr(items, "__arrow_c_stream__"):
        return items
    first = list(islice(items, 1))
    return [*first, *items] if _are_locations(first) else chain(first, items)


def _tidy_marks(marks: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(tidy, marks))) if marks else ()
