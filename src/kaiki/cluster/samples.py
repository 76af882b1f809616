"""The first cells of a Dask collection's columns, by which the workers judge them.

They may lie in several blocks. An excerpt of a column is what can matter of it: its first cells,
and if those are all missing, the ones where its values begin. The excerpt of two excerpts is that
of both blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kaiki.cluster.blocks import join_pieces, slice_rows
from kaiki.cluster.scheduler import Delayed, compute, task, tree
from kaiki.cluster.source import Judgement
from kaiki.data.cells.judge import column_kind
from kaiki.data.formats.columns import MemoryTable, as_column, table_of
from kaiki.data.raw import SAMPLE_ROWS, Cells
from kaiki.data.reader import TableReader
from kaiki.data.style import ReadingRules
from kaiki.data.tables import Tables

_GROWTH = 4  # each round looks at this many times as many blocks
_SAMPLES_KEPT = 2  # from where a column's values begin, which may be late in the first of them


def draw_samples(
    names: Sequence[str],
    blocks: Sequence[Delayed],
    pick: Callable[[Any], list[Any]],
    rules: ReadingRules,
) -> tuple[dict[str, Judgement], Delayed]:
    """Judge each column from as many blocks as it takes, and give a task for the samples.

    pick: takes the named columns from a block.
    """
    count = 1
    while True:
        of_each_block = [task(_take_excerpts, rules, pick)(block) for block in blocks[:count]]
        excerpts = tree(partial(_join_excerpts, rules), of_each_block)
        judged, are_enough = compute(task(_judge, names, rules)(excerpts))
        if are_enough or count >= len(blocks):
            return judged, task(_take_samples, names, rules)(excerpts)
        count *= _GROWTH


def _take_excerpts(rules: ReadingRules, pick: Callable[[Any], list[Any]], block: Any) -> list[Any]:
    return [_take_excerpt(rules, column) for column in pick(block)]


def _join_excerpts(rules: ReadingRules, first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [_take_excerpt(rules, join_pieces(pair)) for pair in zip(first, second, strict=True)]


def _take_excerpt(rules: ReadingRules, column: Any) -> Any:
    start = _count_missing_rows(rules, column)
    missing = slice_rows(column, slice(min(start, SAMPLE_ROWS)))
    values = slice_rows(column, slice(start, start + _SAMPLES_KEPT * SAMPLE_ROWS))
    return join_pieces([missing, values]).copy()  # a view would keep the whole block in memory


def _count_missing_rows(rules: ReadingRules, column: Any) -> int:
    """Count the first cells that are missing, in whole samples."""
    table = _as_table(column)
    for start in range(0, table.size, SAMPLE_ROWS):
        if column_kind(table.cells(0, start, start + SAMPLE_ROWS), rules.na):
            return start
    return table.size


def _judge(
    names: Sequence[str], rules: ReadingRules, excerpts: Sequence[Any]
) -> tuple[dict[str, Judgement], bool]:
    """Judge each column, and say whether further blocks could change nothing."""
    judged = {}
    for name, excerpt in zip(names, excerpts, strict=True):
        table = Tables(TableReader(_as_table(excerpt), rules, [name]), rules)
        judged[name] = Judgement.of(table, name)
    return judged, all(_is_complete(rules, excerpt) for excerpt in excerpts)


def _is_complete(rules: ReadingRules, excerpt: Any) -> bool:
    if _count_missing_rows(rules, excerpt):
        return len(excerpt) >= (1 + _SAMPLES_KEPT) * SAMPLE_ROWS
    return len(excerpt) >= SAMPLE_ROWS


def _take_samples(
    names: Sequence[str], rules: ReadingRules, excerpts: Sequence[Any]
) -> dict[str, Cells]:
    samples = {}
    for name, excerpt in zip(names, excerpts, strict=True):
        reader = TableReader(_as_table(excerpt), rules)
        if reader.kind(0):
            samples[name] = reader.column(0).sample
    return samples


def _as_table(column: Any) -> MemoryTable:
    return table_of(["x"], [as_column(column, "x")])
