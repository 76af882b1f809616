"""One pass over a table, summing each batch just precisely enough for the exact solution."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from kaiki.data import Batch
from kaiki.data.matrix import Matrix
from kaiki.data.passes import Table
from kaiki.data.table import EmptyTableError
from kaiki.errors import DataError, PrecisionError, counted, quoted
from kaiki.formula.design import Design
from kaiki.formula.rows import observed_batch
from kaiki.formula.table import whole_rows
from kaiki.solve.exact import is_small, solve
from kaiki.solve.solution import SMALL_ROWS, SMALL_TERMS, Promise, Solution
from kaiki.summary.accumulate import skips_fine, summarise
from kaiki.summary.census import Census
from kaiki.summary.folds import Folds
from kaiki.summary.products import Precision
from kaiki.summary.summary import Summary, added

Result = TypeVar("Result")

# Later rows can make earlier rounding matter more. A table that cannot be read again keeps this much in hand.
_ONE_SHOT_MARGIN = 30.0
_CHEAP_TO_REFINE = 400_000  # rows times features, which take some 20 ms at full precision
# With fewer columns, or a greater share of non-zeros, a sparse matrix is summed faster in dense pieces.
_FEW_COLUMNS, _FEW_ENTRIES = 100, 0.1


@dataclass(frozen=True)
class Summarised:
    """What a pass leaves."""

    by_fold: Summary  # with the one key "" if there are no folds
    total: Summary
    rows: list[Batch] | None  # all the observations, if they are few
    solved: Solution | None  # by the last judgement, if that held
    final: bool  # whether another pass could make the summary no finer
    reread: Callable[[], Iterable[Batch]] | None  # all the rows, if they can be read again

    def least_squares(self, summary: Summary) -> Solution:
        """For the total, or the total restricted to fewer terms."""
        if self.solved is not None and summary is self.total:
            return self.solved
        if self.rows is not None and is_small(summary):
            batch = self.rows
            return solve(
                summary,
                Promise(every_digit=True),
                lambda: [observed_batch(summary.layout.design, batch)],
            )
        return solve(summary, Promise(final=self.final), self.reread if self.final else None)


def one_pass(
    design: Design,
    table: Table,
    folds: Folds | None,
    finish: Callable[[Summarised], Result],
    *,
    before: Summary | None = None,
) -> Result:
    """Add a table to any summary from `before`, and `finish` with that. Rarely, it takes a second, finer pass."""
    first = _Pass(design, table, folds, list(Precision), before)
    try:
        return finish(first.run())
    except PrecisionError:
        if not (table.replayable and first.coarse):
            raise
    return finish(_Pass(design, table, folds, [Precision.FULL], before).run())


def _partition(
    design: Design,
    folds: Folds | None,
    ladder: list[Precision],
    batches: Callable[[], Iterable[Batch]],
    number: int,
) -> Summary | None:
    """What a worker does. Partitions do not know one another's sizes, so each deals its own rows to the folds."""
    part = _Pass(design, Table(batches, in_memory=True), folds, ladder, None)
    part.position, part.kept = number << 40, None
    part.read(may_be_empty=True)
    return part.summary


class _Pass:
    """Judges each batch together with those before it, and sums it again more finely while it is still at hand."""

    def __init__(
        self,
        design: Design,
        table: Table,
        folds: Folds | None,
        ladder: list[Precision],
        before: Summary | None,
    ) -> None:
        self.design, self.table, self.folds, self.ladder, self.summary = (
            design,
            table,
            folds,
            ladder,
            before,
        )
        self.solution: Solution | None = None
        self.adding = before is not None
        self.position = 0  # the rows read, used or not
        self.rung = 0  # the precision that the last batch needed
        self.judged = 0  # the rows at the last solve
        self.coarse = False  # whether any batch may have been summed at less than full precision
        self.kept: list[Batch] | None = [] if before is None else None

    def run(self) -> Summarised:
        if self.table.spread is not None:
            work = partial(_partition, self.design, self.folds, self.ladder)
            self.summary, self.kept, self.coarse = (
                added(self.summary, self.table.spread(work, added)),
                None,
                True,
            )
        elif len(self.ladder) > 1 and _is_thin(
            self.table.sparse
        ):  # a second pass takes dense pieces, which are finer
            from kaiki.summary.sparse import summarise_sparse

            block, rows = whole_rows(self.design, self.table)
            part = summarise_sparse(self.design, block, rows.batches(), self.folds)
            self.summary, self.kept, self.coarse = added(self.summary, part), None, True
        else:
            self.read(may_be_empty=self.summary is not None)
        if self.summary is None or not self.summary.count.any():
            raise no_rows(self.summary)
        table = self.table
        final = not (table.replayable and self.coarse and len(self.ladder) > 1)
        reread = (
            table.batches if table.replayable and table.spread is None and not self.adding else None
        )
        return Summarised(
            self.summary, self.summary.total(), self.kept, self.solution, final, reread
        )

    def read(self, *, may_be_empty: bool) -> None:
        with suppress(EmptyTableError) if may_be_empty else nullcontext():
            for batch in self.table.batches():
                self._add(batch)

    def _add(self, batch: Batch) -> None:
        before = self.summary
        keys = self.folds.labels(self.position, self.position + batch.size) if self.folds else None
        rows = batch.size + (0 if before is None else int(before.count.sum()))
        trusting = (
            self.table.replayable and rows < 4 * self.judged
        )  # it is judged only as its rows quadruple
        terms = len(self.design.terms)
        # A small table is owed every digit, and one with no more rows than terms has no residual to spare.
        finest = rows <= terms or (rows <= SMALL_ROWS and terms <= SMALL_TERMS)
        for precision in self.ladder[
            -1 if finest else self.rung if trusting else max(0, self.rung - 1) :
        ]:
            if precision is Precision.FINE and skips_fine(
                self.design, batch, compiled=self.table.in_memory
            ):
                continue
            part = summarise(
                self.design, batch, precision, keys=keys, near=before, compiled=self.table.in_memory
            )
            self.summary, self.solution = part if before is None else before + part, None
            small = is_small(self.summary)
            if trusting or precision is Precision.FULL or not part.count.any():
                break
            if not small and self._solves(self.summary.total()):
                break
        self.position += batch.size
        self.coarse |= precision is not Precision.FULL
        self.rung = 0 if small else self.ladder.index(precision)
        # Cross-validation may leave out one row at a time, or settle on a design that is small.
        if not (small or (self.folds and rows - batch.size + part.count.sum() <= SMALL_ROWS)):
            self.kept = None
        elif self.kept is not None and part.count.any():
            self.kept.append(observed_batch(self.design, [batch]))

    def _solves(self, total: Summary) -> bool:
        self.judged = int(total.count[0])
        try:
            margin = 1.0 if self.table.replayable else _ONE_SHOT_MARGIN
            cheap = self.judged * total.layout.size <= _CHEAP_TO_REFINE
            self.solution = solve(total, Promise(margin=margin, lasting=self.adding or cheap))
        except PrecisionError:
            return False
        return True


def _is_thin(matrix: Matrix | None) -> bool:
    return (
        matrix is not None
        and matrix.width > _FEW_COLUMNS
        and matrix.entries < _FEW_ENTRIES * matrix.rows * matrix.width
    )


def no_rows(summary: Summary | Census | None) -> DataError:
    if summary is None or not summary.dropped:
        return DataError("The table has no rows.")
    name, count = summary.dropped.most_common(1)[0]
    cause = "a weight of 0" if name is None else f"no value in column {quoted(name)}"
    return DataError(f"No rows are left to fit: {counted(count, 'row')} had {cause}.")
