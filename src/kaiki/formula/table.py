"""A source, opened for the passes of one design."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from kaiki.data import Progress, Source
from kaiki.data.matrix import Matrix
from kaiki.data.passes import Table, passes
from kaiki.formula.design import Design, Term
from kaiki.formula.expression import Name, names
from kaiki.formula.terms import MAX_FEATURES

_KEPT_FOR_RESTART = 2**30  # bytes of a stream whose levels may yet prove too many for a summary


@contextmanager
def table_for(
    design: Design, source: Source, progress: Progress | None, *, again: bool | None
) -> Iterator[Table]:
    """`again` says whether the rows are needed more than once. With None, that depends on the model's width."""
    may_restart = again is None and (design.categories or len(design.terms) > MAX_FEATURES // 2)
    keep = math.inf if again else _KEPT_FOR_RESTART if may_restart else 0
    with passes(source, design.columns, progress, keep=keep) as table:
        labels = {*names(design.variables[-1]), design.weights} - {None}
        if (
            isinstance(source, Matrix)
            and source.is_sparse
            and labels <= {*source.extra}
            and reads_whole(design, source)
        ):
            table = replace(table, sparse=source)
        yield table


def reads_whole(design: Design, source: Source) -> bool:
    """Whether the terms are just the columns of a `Matrix`, and the target is not one of them."""
    if not isinstance(source, Matrix) or design.by or design.matrix_width:
        return bool(design.matrix_width) and isinstance(source, Matrix)
    *columns, target = design.variables
    plain = tuple(Term(((i, 1),)) for i in range(source.width))
    if design.terms[design.intercept :] != plain or not isinstance(target, Name):
        return False
    own = source.names[: source.width]
    return columns == [*map(Name, own)] and target.name not in own and design.weights not in own


def whole_rows(design: Design, table: Table) -> tuple[Design, Table]:
    """A sparse table's terms as a block, and its rows as matrices. Any other stays as it is."""
    if table.sparse is None or design.matrix_width:
        return design, table
    numbers = {name: kind for name, kind in design.numbers.items() if name in table.sparse.extra}
    terms, width = design.terms[: design.intercept], table.sparse.width
    block = Design(
        design.variables[-1:], (), terms, design.weights, numbers, (), (), matrix_width=width
    )
    return block, replace(table, batches=partial(table.sparse.batches, block.columns, fitting=True))
