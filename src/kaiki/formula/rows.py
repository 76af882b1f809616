"""Rows of a batch as the numbers and category codes that a design asks for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Labels
from kaiki.errors import DataError, printable, quoted
from kaiki.formula.design import Design, Levels
from kaiki.formula.expression import Call, Expression, Name, evaluate, names, operands, walk


@dataclass(frozen=True)
class Rows:
    """The observations among some rows of a batch."""

    positions: slice | NDArray[np.intp]  # where they stand in the batch
    values: NDArray[np.float64]  # one row for each of `Design.tracked`
    codes: Sequence[NDArray[Any]]  # for each category, indices into the batch's labels
    weights: NDArray[np.float64] | None
    # Rows left out, each counted once: under the first column it lacks, or under None for a weight of 0.
    dropped: Counter[str | None]

    def recode(self, recode: Sequence[NDArray[np.intp]]) -> list[NDArray[np.intp]]:
        """For each category, where each row's label stands among the levels that `level_codes` was given."""
        return [place[codes] for place, codes in zip(recode, self.codes, strict=True)]

    def positions_of(self, chosen: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where some of these rows stand in the batch."""
        first = self.positions
        return (
            (first.start or 0) + chosen * (first.step or 1)
            if isinstance(first, slice)
            else first[chosen]
        )

    def select(self, chosen: NDArray[np.intp]) -> "Rows":
        """Some of these rows, by their order here."""
        positions = self.positions_of(chosen)
        weights = None if self.weights is None else self.weights[chosen]
        return Rows(
            positions,
            self.values.take(chosen, axis=1),
            [x[chosen] for x in self.codes],
            weights,
            self.dropped,
        )


def observations(design: Design, batch: Batch, span: slice, *, strict: bool = True) -> Rows:
    """The rows of `span` that a fit uses. A value that cannot be fitted is an error, or if not `strict` is skipped."""
    numbers = {name: batch.numbers[name][span] for name in design.numbers}
    values = evaluate_variables(design.tracked, numbers, len(range(batch.size)[span]))
    codes = [batch.labels[name].codes[span] for name, _ in design.categories]
    weights = (
        None if design.weights is None else numbers[design.weights].astype(np.float64, copy=False)
    )
    sound = np.isfinite(values).all(axis=0)
    for column in (*codes, *(batch.labels[name].codes[span] for name, _ in design.by)):
        sound &= column >= 0
    if design.matrix_width and not np.isfinite(batch.matrix.data.sum()):
        sound &= np.isfinite(batch.matrix @ np.zeros(design.matrix_width))[span]
    if weights is not None:
        sound &= (weights > 0) & (weights < np.inf)
    if sound.all():
        return Rows(span, values, codes, weights, Counter())

    positions = np.arange(*span.indices(batch.size))
    missing, complete = count_missing(batch, positions[~sound])
    dropped: Counter[str | None] = Counter(missing)
    if design.weights is not None:
        weightless = batch.numbers[design.weights][complete] == 0
        dropped[None], complete = int(weightless.sum()), complete[~weightless]
    if strict and len(complete):
        raise bad_value_error(design.variables, design.weights, batch, int(complete[0]))
    return Rows(span, values, codes, weights, +dropped).select(np.flatnonzero(sound))


def observed_batch(design: Design, batches: Sequence[Batch]) -> Batch:
    """The rows of some batches that a fit uses, copied into one."""
    used = [(batch, observations(design, batch, slice(None)).positions) for batch in batches]
    numbers = {
        name: np.concatenate([batch.numbers[name][rows] for batch, rows in used])
        for name in design.numbers
    }
    labels = {}
    for name, _ in design.categories:
        cells = [
            np.array(batch.labels[name].names, object)[batch.labels[name].codes[rows]]
            for batch, rows in used
        ]
        found, codes = np.unique(np.concatenate(cells), return_inverse=True)
        labels[name] = Labels(codes, found.tolist())
    return Batch(len(next(iter(numbers.values()))), numbers, labels, str)


def count_missing(batch: Batch, rows: NDArray[np.intp]) -> tuple[Counter[str], NDArray[np.intp]]:
    """How many of some rows lack each column (a row counts under the first that it lacks), and the complete rows."""
    counts: Counter[str] = Counter()
    if batch.matrix is not None:
        cells = batch.matrix[rows].tocoo()
        lacking, first = np.unique(cells.row[np.isnan(cells.data)], return_index=True)
        counts.update(
            f"x{column + 1}" for column in cells.col[np.isnan(cells.data)][first].tolist()
        )
        rows = np.delete(rows, lacking)
    for name in (*batch.numbers, *batch.labels):
        missing = (
            batch.labels[name].codes[rows] < 0
            if name in batch.labels
            else np.isnan(batch.numbers[name][rows])
        )
        counts[name] += int(missing.sum())
        rows = rows[~missing]
    return counts, rows


def evaluate_variables(
    nodes: Sequence[Expression], numbers: Mapping[str, NDArray[Any]], size: int
) -> NDArray[np.float64]:
    """One row of values for each expression."""
    values = np.empty((len(nodes), size))
    with np.errstate(all="ignore"):
        for row, node in zip(values, nodes, strict=True):
            row[:] = numbers[node.name] if isinstance(node, Name) else evaluate(node, numbers)
    return values


def level_codes(design: Design, levels: Levels, batch: Batch) -> list[NDArray[np.intp]]:
    """For each category, where each of the batch's codes stands among the levels: -1 if it is missing or unknown."""
    result = []
    for (name, _), known in zip(design.categories, levels, strict=True):
        place = {level: i for i, level in enumerate(known)}
        result.append(
            np.array([*(place.get(label, -1) for label in batch.labels[name].names), -1], np.intp)
        )
    return result


def bad_value_error(
    nodes: Sequence[Expression], weights: str | None, batch: Batch, row: int
) -> DataError:
    """The error for a row that has every cell and still cannot be used."""
    cells = {name: float(column[row]) for name, column in batch.numbers.items()}
    if batch.matrix is not None:
        own = batch.matrix[[row]]
        cells |= {
            f"x{column + 1}": value
            for column, value in zip(own.indices.tolist(), own.data, strict=True)
        }
    place = batch.locate(row)
    for name, value in cells.items():
        if np.isinf(value):
            return DataError(
                f"{place}, column {quoted(name)}: the value is infinite. Fix the cell, or leave it blank."
            )
        if name == weights and value < 0:
            return DataError(
                f"{place}, column {quoted(name)}: the weight {value:g} is negative. Use 0 to skip a row."
            )
    with np.errstate(all="ignore"):
        failed = [
            part for node in nodes for part in walk(node) if not np.isfinite(evaluate(part, cells))
        ]
    cause = next((part for part in failed if not set(operands(part)) & set(failed)), None)
    if cause is None:
        return DataError(
            f"{place}: its numbers are so large that the result is beyond float64. Check their units."
        )
    read = names(cause)
    columns = f", column{'s' * (len(read) > 1)} {', '.join(map(quoted, read))}" if read else ""
    at = " at " + ", ".join(f"{printable(name)} = {cells[name]:g}" for name in read) if read else ""
    needs = (
        " A logarithm needs a positive number."
        if isinstance(cause, Call) and "log" in cause.function
        else ""
    )
    problem = f"{printable(cause.text)} has no finite value{at}.{needs}"
    return DataError(f"{place}{columns}: {problem} Fix the cell, or change the formula.")
