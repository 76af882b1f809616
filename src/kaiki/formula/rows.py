"""Rows of a batch as the numbers and category codes that a design asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Column, Labels
from kaiki.errors import DataError, printable, quoted
from kaiki.formula.design import Design, Levels
from kaiki.formula.evaluation import evaluate
from kaiki.formula.expression import (
    Call,
    Chain,
    Comparison,
    Expression,
    Name,
    Number,
    names,
    operands,
    walk,
)
from kaiki.formula.splines import fill_splines
from kaiki.numerics.arrays import Floats, Ints, Mask, all_of


@dataclass(frozen=True)
class Rows:
    """The *observations* among some rows of a batch: the rows that a fit uses."""

    positions: slice | Ints  # where they stand in the batch
    values: NDArray[np.float64]  # (len(Design.tracked), rows)
    codes: Sequence[Ints]  # for each category, indices into the batch's labels
    weights: Floats | None
    # The rows left out. Each counts under the first column it lacks, or None for a weight of 0.
    dropped: Counter[str | None]

    @cached_property
    def extremes(self) -> Floats:
        """The least and the greatest of each row of `values`, as (2, len(values))."""
        low = np.minimum.reduce(self.values, axis=1, initial=np.inf)
        high = np.maximum.reduce(self.values, axis=1, initial=-np.inf)
        return np.array([low, high])

    def recode(self, recode: Sequence[Ints]) -> list[Ints]:
        """Return each row's level of each category, given what `level_codes` returned."""
        return [level_of[codes] for level_of, codes in zip(recode, self.codes, strict=True)]

    def positions_of(self, chosen: Ints) -> Ints:
        """Return where some of these rows stand in the batch."""
        if not isinstance(self.positions, slice):
            return self.positions[chosen]
        start: int = self.positions.start or 0
        step: int = self.positions.step or 1
        return start + chosen * step

    def select(self, chosen: Ints) -> Rows:
        """Return some of these rows, by their order here."""
        return Rows(
            positions=self.positions_of(chosen),
            values=self.values.take(chosen, axis=1),
            codes=[codes[chosen] for codes in self.codes],
            weights=None if self.weights is None else self.weights[chosen],
            dropped=self.dropped,
        )


def observations(
    design: Design, batch: Batch, span: slice, *, strict: bool = True, compiled: bool = False
) -> Rows:
    """Return the rows of `span` that a fit uses.

    A row with a missing cell or a weight of 0 is dropped. Any other row that cannot be fitted, such
    as one with log(0), is an error if `strict`, and is skipped otherwise.
    """
    numbers = {name: batch.numbers[name][span] for name in design.numbers}
    row_count = len(range(batch.size)[span])
    weights = None
    if design.weights is not None:
        weights = numbers[design.weights].astype(np.float64, copy=False)
    rows = Rows(
        positions=span,
        values=evaluate_variables(design.tracked, numbers, row_count, compiled=compiled),
        codes=[batch.labels[name].codes[span] for name, _ in design.categories],
        weights=weights,
        dropped=Counter(),
    )
    usable = _find_usable(design, batch, rows)
    if all_of(usable):
        return rows
    unusable = np.arange(*span.indices(batch.size))[~usable]
    rows.dropped.update(_count_dropped(design, batch, unusable, strict=strict))
    return rows.select(np.flatnonzero(usable))


def _find_usable(design: Design, batch: Batch, rows: Rows) -> Mask:
    """Mark the rows that have finite values, all their labels, and a positive weight."""
    usable: Mask = np.ones(rows.values.shape[1], bool)
    if not all_of(np.isfinite(rows.extremes)):  # which a summary needs in any case
        usable = np.logical_and.reduce(np.isfinite(rows.values), axis=0)
    for name, _ in design.labels:
        usable &= batch.labels[name].codes[rows.positions] >= 0
    if design.matrix_width and not np.isfinite(batch.matrix.data.sum()):
        # 0·x is NaN unless x is finite.
        usable &= np.isfinite(batch.matrix @ np.zeros(design.matrix_width))[rows.positions]
    if rows.weights is not None:
        usable &= (rows.weights > 0) & (rows.weights < np.inf)
    return usable


def _count_dropped(
    design: Design, batch: Batch, unusable: Ints, *, strict: bool
) -> Counter[str | None]:
    """Count the unusable rows by cause, as `Rows.dropped` does."""
    missing, unexplained = count_missing(batch, unusable)
    dropped: Counter[str | None] = Counter(missing)
    if design.weights is not None:
        weightless = batch.numbers[design.weights][unexplained] == 0
        dropped[None] = int(weightless.sum())
        unexplained = unexplained[~weightless]
    if strict and len(unexplained):
        raise bad_value_error(design.variables, design.weights, batch, int(unexplained[0]))
    return +dropped  # without the counts of 0


def observed_batch(design: Design, batches: Sequence[Batch]) -> Batch:
    """Return the rows of some batches that a fit uses, copied into one."""
    used = [(batch, observations(design, batch, slice(None)).positions) for batch in batches]
    numbers = {
        name: np.concatenate([batch.numbers[name][rows] for batch, rows in used])
        for name in design.numbers
    }
    labels = {}
    for name, kind in design.labels:
        texts = []
        for batch, rows in used:
            own = batch.labels[name]
            texts.append(np.array(own.names, object)[own.codes[rows]])
        found, codes = np.unique(np.concatenate(texts), return_inverse=True)
        levels = design.order_levels(Column(name, kind), found.tolist())
        positions = np.argsort(np.array(levels, object))  # of each that was found
        labels[name] = Labels(positions[codes], list(levels))
    any_column = next(iter(numbers.values()))
    return Batch(size=len(any_column), numbers=numbers, labels=labels, locate=str)


def count_missing(batch: Batch, rows: Ints) -> tuple[Counter[str], Ints]:
    """Return how many of some rows lack each column, and the rows that lack none.

    A row counts only under the first column that it lacks.
    """
    counts: Counter[str] = Counter()
    if batch.matrix is not None:
        entries = batch.matrix[rows].tocoo()
        is_nan = np.isnan(entries.data)
        incomplete, first_nan = np.unique(entries.row[is_nan], return_index=True)
        counts.update(map(_matrix_column_name, entries.col[is_nan][first_nan].tolist()))
        rows = np.delete(rows, incomplete)
    for name in (*batch.numbers, *batch.labels):
        if name in batch.labels:
            missing = batch.labels[name].codes[rows] < 0
        else:
            missing = np.isnan(batch.numbers[name][rows])
        counts[name] += int(missing.sum())
        rows = rows[~missing]
    return counts, rows


@np.errstate(all="ignore")
def evaluate_variables(
    nodes: Sequence[Expression], numbers: Mapping[str, Floats], size: int, *, compiled: bool = False
) -> NDArray[np.float64]:
    """Return the expressions' values on columns of `size` rows: (len(nodes), size).

    compiled: whether Numba may be loaded.
    """
    values = np.empty((len(nodes), size))
    filled = fill_splines(nodes, numbers, values, compiled=compiled)
    for i, node in enumerate(nodes):
        if i not in filled:
            values[i] = numbers[node.name] if isinstance(node, Name) else evaluate(node, numbers)
    return values


def level_codes(design: Design, levels: Levels, batch: Batch) -> list[Ints]:
    """Return, for each category, a table from the batch's codes to positions among the levels.

    An unknown label gives -1. So does the code -1 of a missing one, which reads the last entry.
    """
    tables = []
    for (name, _), known in zip(design.categories, levels, strict=True):
        position_of = {level: i for i, level in enumerate(known)}
        positions = [position_of.get(label, -1) for label in batch.labels[name].names]
        tables.append(np.array([*positions, -1], np.intp))
    return tables


def bad_value_error(
    nodes: Sequence[Expression], weights: str | None, batch: Batch, row: int
) -> DataError:
    """Return the error for a row that has every cell and still cannot be used."""
    cells = _read_row(batch, row)
    place = batch.locate(row)
    for name, value in cells.items():
        if np.isinf(value):
            problem = "the value is infinite. Fix the cell, or leave it blank."
            if name.startswith(("lag(", "diff(")):
                problem = (
                    "it takes a value that is infinite or undefined. Fix the row it comes from."
                )
            return DataError(f"{place}, column {quoted(name)}: {problem}")
        if name == weights and value < 0:
            problem = f"the weight {value:g} is negative. Use 0 to skip a row."
            return DataError(f"{place}, column {quoted(name)}: {problem}")
    cause = _find_innermost_failure(nodes, cells)
    if cause is None:
        problem = "its numbers are so large that the result is beyond float64. Check their units."
        return DataError(f"{place}: {problem}")
    return _undefined_value_error(cause, cells, place)


def _read_row(batch: Batch, row: int) -> dict[str, float]:
    cells = {name: float(column[row]) for name, column in batch.numbers.items()}
    if batch.matrix is not None:
        entries = batch.matrix[[row]]
        for column, value in zip(entries.indices.tolist(), entries.data, strict=True):
            cells[_matrix_column_name(column)] = value
    return cells


def _matrix_column_name(column: int) -> str:
    return f"x{column + 1}"


@np.errstate(all="ignore")
def _find_innermost_failure(
    nodes: Sequence[Expression], cells: Mapping[str, float]
) -> Expression | None:
    """Return the first part of the expressions that is not finite, though its operands are."""
    parts = [part for node in nodes for part in walk(node)]
    failed = {part for part in parts if not np.isfinite(evaluate(part, cells))}
    for part in parts:
        if part in failed and failed.isdisjoint(operands(part)):
            return part
    return None


def _undefined_value_error(cause: Expression, cells: Mapping[str, float], place: str) -> DataError:
    problem = f"{printable(cause.text)} has no finite value"
    if columns := names(cause):
        noun = "column" if len(columns) == 1 else "columns"
        place += f", {noun} {', '.join(map(quoted, columns))}"
        problem += " at " + ", ".join(f"{printable(name)} = {cells[name]:g}" for name in columns)
    advice = "Fix the cell, or change the formula."
    if isinstance(cause, Call) and "log" in cause.function:
        advice = f"A logarithm needs a positive number. {advice}"
    if condition := _find_domain(cause, cells):
        advice += f" A fit leaves such rows out with --where {quoted(condition.text)}."
    return DataError(f"{place}: {problem}. {advice}")


def _find_domain(cause: Expression, cells: Mapping[str, float]) -> Expression | None:
    """Return a condition that keeps the rows in which a logarithm, root or ratio has a value."""
    match cause:
        case Call("log" | "log2" | "log10", (argument,)) if names(argument):
            return Comparison(argument, ">", Number(0))
        case Call("sqrt", (argument,)) if names(argument):
            return Comparison(argument, ">=", Number(0))
        case Chain(_, (("/", divisor),)) if names(divisor) and evaluate(divisor, cells) == 0:
            return Comparison(divisor, "!=", Number(0))
    return None
