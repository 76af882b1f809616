"""The first cells of a Dask collection's columns, by which the workers judge them.

They may lie in several blocks. An excerpt of a column is what can matter of it: its first cells,
and if those are all missing, the ones where its values begin. The excerpt of two excerpts is that
of both blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kaiki.cluster.blocks import cut, joined
from kaiki.cluster.scheduler import Delayed, compute, task, tree
from kaiki.cluster.source import Judgement
from kaiki.data.cells.judge import column_kind
from kaiki.data.formats.columns import MemoryTable, as_column, table_of
from kaiki.data.raw import SAMPLE_ROWS, Cells
from kaiki.data.reader import TableReader
from kaiki.data.source import Tables
from kaiki.data.style import ReadingRules


def draw(
    names: Sequence[str],
    blocks: Sequence[Delayed],
    pick: Callable[[Any], list[Any]],
    rules: ReadingRules,
) -> tuple[dict[str, Judgement], Delayed]:
    """Judge each column from as many blocks as it takes, and give a task for the samples."""
    count = 1
    while True:
        excerpts = tree(
            partial(_extended, rules),
            [task(_excerpts, rules, pick)(block) for block in blocks[:count]],
        )
        judged, enough = compute(task(_judge, names, rules)(excerpts))
        if enough or count >= len(blocks):
            return judged, task(_samples, names, rules)(excerpts)
        count *= 4


def _excerpts(rules: ReadingRules, pick: Callable[[Any], list[Any]], block: Any) -> list[Any]:
    return [_excerpt(rules, column) for column in pick(block)]


def _extended(rules: ReadingRules, first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [_excerpt(rules, joined(pair)) for pair in zip(first, second, strict=True)]


def _excerpt(rules: ReadingRules, column: Any) -> Any:
    start = _missing_rows(rules, column)
    head = cut(column, slice(min(start, SAMPLE_ROWS)))
    return joined([head, cut(column, slice(start, start + 2 * SAMPLE_ROWS))]).copy()


def _missing_rows(rules: ReadingRules, column: Any) -> int:
    """Count the first cells that are missing, in whole samples."""
    table = _table(column)
    starts = range(0, table.size, SAMPLE_ROWS)
    return next(
        (at for at in starts if column_kind(table.cells(0, at, at + SAMPLE_ROWS), rules.na)),
        table.size,
    )


def _judge(
    names: Sequence[str], rules: ReadingRules, excerpts: Sequence[Any]
) -> tuple[dict[str, Judgement], bool]:
    judged = {}
    for name, excerpt in zip(names, excerpts, strict=True):
        table = Tables(TableReader(_table(excerpt), rules, [name]), rules)
        judged[name] = Judgement.of(table, name)
    return judged, all(
        len(each) >= SAMPLE_ROWS * (3 if _missing_rows(rules, each) else 1) for each in excerpts
    )


def _samples(
    names: Sequence[str], rules: ReadingRules, excerpts: Sequence[Any]
) -> dict[str, Cells]:
    parts = [TableReader(_table(excerpt), rules) for excerpt in excerpts]
    return {
        name: part.column(0).sample for name, part in zip(names, parts, strict=True) if part.kind(0)
    }


def _table(column: Any) -> MemoryTable:
    return table_of(["x"], [as_column(column, "x")])
