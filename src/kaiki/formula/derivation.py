"""The values of derived columns, batch by batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Column, Kind, Labels
from kaiki.formula import calendar
from kaiki.formula.design import Design
from kaiki.formula.expression import (
    Call,
    Comparison,
    Expression,
    Logical,
    Name,
    Text,
    Truth,
    as_numbers,
    decide,
    evaluate,
    is_lag,
    names,
)
from kaiki.formula.lags.calls import Lag
from kaiki.formula.lags.shifting import Shifter, split_for_lags
from kaiki.formula.rows import bad_value_error, count_missing
from kaiki.formula.texts import LabelMatcher, compare_times, kind_to_compare
from kaiki.numerics.threads import map_threads, split_into_chunks

# Columns in memory come as one batch. Cut to this length, what is derived from them stays small.
_MOST_ROWS = 2**20
LEAST_THREAD_ROWS = 2**15
_FLOATS_PER_ROW = 4  # that evaluating a usual expression holds at once

_LABEL_KINDS = (Kind.TEXT, Kind.LEVEL)


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """It holds no table, so a worker can be sent it."""

    definitions: Mapping[str, Expression]
    design: Design
    strict: bool  # whether a value that is not finite is an error, in a pass that is fitting
    dates: Sequence[Column]  # those by which lags check the order of the rows
    matcher: LabelMatcher

    def inputs(self, columns: Sequence[Column]) -> list[Column]:
        """Return what to ask the table for, in order to give these columns."""
        own = [column for column in columns if column.name not in self.definitions]
        label_kinds = {name: kind for name, kind in own if kind in _LABEL_KINDS}
        pending = [name for name, _ in columns if name in self.definitions]
        for name in pending:  # which grows, since a definition may use other derived columns
            for column in self._operands(self.definitions[name]):
                if column.name in self.definitions:
                    pending.append(column.name)
                elif column.kind in _LABEL_KINDS:  # a batch holds one set of its labels
                    own.append(Column(column.name, label_kinds.setdefault(*column)))
                else:
                    own.append(column)
        return list(dict.fromkeys(own))

    def apply(
        self, batches: Iterable[Batch], columns: Sequence[Column], *, fitting: bool
    ) -> Iterator[Batch]:
        """Turn batches of the `inputs` into batches of just these columns."""
        shifter = Shifter([name for name, _ in self.dates])
        if fitting and any(map(is_lag, self.definitions.values())):
            batches = split_for_lags(batches)
        elif fitting:
            batches = (part for whole in batches for part in whole.split(_MOST_ROWS))
        for batch in batches:
            yield self._apply(batch, columns, shifter, fitting=fitting)
        shifter.finish()

    def _operands(self, definition: Expression) -> list[Column]:
        match definition:
            case Call(part, (Name(name),)) if part in calendar.PARTS:
                return [Column(name, Kind.CLOCK)]
            case Call() if is_lag(definition):
                return [*Lag.of(definition).columns(self.design), *self.dates]
            case Comparison(Name(name), _, Text(text)):
                return [Column(name, kind_to_compare(self.design.raw[name], text))]
        return [Column(name, self.design.number_kind(name)) for name in names(definition)]

    def _apply(
        self, batch: Batch, columns: Sequence[Column], shifter: Shifter, *, fitting: bool
    ) -> Batch:
        known = dict(batch.numbers)
        for name in self._in_order([name for name, _ in columns]):
            definition = self.definitions[name]
            if is_lag(definition):
                known[name] = shifter.compute(Lag.of(definition), batch, known)
            else:
                known[name] = self._compute(definition, batch, known, fitting=fitting)

        numbers = {}
        labels = {}
        clocks = {}
        for name, kind in columns:
            if kind is Kind.CLOCK:
                clocks[name] = batch.clocks[name]
            elif kind not in _LABEL_KINDS:
                numbers[name] = known[name]
            elif name in self.definitions:
                labels[name] = _as_labels(self.definitions[name], known[name])
            else:
                labels[name] = batch.labels[name]
        if fitting and self.strict:
            self._refuse_undefined(replace(batch, numbers=known), numbers)
        return replace(batch, numbers=numbers, labels=labels, clocks=clocks)

    def _in_order(self, wanted: Iterable[str]) -> dict[str, None]:
        """Return the derived columns that some columns need, each after those that it reads."""
        ordered: dict[str, None] = {}
        for name in wanted:
            if name in self.definitions:
                ordered |= self._in_order(names(self.definitions[name]))
                ordered[name] = None
        return ordered

    def _compute(
        self, definition: Expression, batch: Batch, numbers: Mapping[str, Any], *, fitting: bool
    ) -> NDArray[Any]:
        match definition:
            case Call(part, (Name(name),)) if part in calendar.PARTS:
                return _compute_calendar_part(part, batch.clocks[name])
            case Comparison(Name(name), operator, Text(text)):
                if self.design.raw[name] is Kind.DATE:
                    truth = compare_times(batch, name, operator, text)
                else:
                    truth = self.matcher.compare(batch, name, operator, text, fitting=fitting)
                return _as_column(truth)
        columns = {name: numbers[name] for name in names(definition)}

        def some(rows: slice) -> dict[str, Any]:
            return {name: column[rows] for name, column in columns.items()}

        if not isinstance(definition, Logical):
            return compute_in_chunks(
                lambda rows: evaluate(definition, some(rows)), batch.size, np.float64
            )
        both = compute_in_chunks(
            lambda rows: decide(definition, some(rows)), (2, batch.size), np.bool_
        )
        return _as_column(Truth(*both))

    def _refuse_undefined(self, batch: Batch, asked: Mapping[str, Any]) -> None:
        """Refuse a value that is not finite, unless its row lacks a cell anyway."""
        for name, values in asked.items():
            definition = self.definitions.get(name)
            if definition is None or is_lag(definition) or np.isfinite(values.max(initial=0)):
                continue
            cells = {key: own for key, own in batch.numbers.items() if key != name}
            others = replace(batch, numbers=cells)
            _, complete = count_missing(others, np.flatnonzero(~np.isfinite(values)))
            if len(complete) and all(key in cells for key in names(definition)):
                raise bad_value_error([definition], None, others, int(complete[0]))


def compute_in_chunks(
    compute: Callable[[slice], Any], shape: int | tuple[int, int], dtype: type
) -> NDArray[Any]:
    """Fill an array along its last axis, on every core, in pieces that stay in the cache."""
    result: NDArray[Any] = np.empty(shape, dtype)

    @np.errstate(all="ignore")
    def fill(span: slice) -> None:
        for chunk in split_into_chunks(span, _FLOATS_PER_ROW):
            result[..., chunk] = compute(chunk)

    map_threads(fill, result.shape[-1], LEAST_THREAD_ROWS)
    return result


def _compute_calendar_part(part: str, clock: NDArray[Any]) -> NDArray[Any]:
    numbers = compute_in_chunks(
        lambda rows: calendar.calendar_part(part, clock[rows]), len(clock), np.int32
    )
    if numbers.min(initial=0) == calendar.MISSING:
        return np.where(numbers == calendar.MISSING, np.nan, numbers)
    return numbers


def _as_column(truth: Truth) -> NDArray[Any]:
    """With no missing value, a condition is held as a column of booleans is."""
    is_complete = (truth.true | truth.false).all()
    return np.asarray(truth.true.view(np.uint8) if is_complete else as_numbers(truth))


def _as_labels(definition: Expression, numbers: NDArray[Any]) -> Labels:
    """Label whole numbers: by the calendar's names if they have any, or else by their digits."""
    if isinstance(definition, Call) and definition.function in calendar.LEVELS:
        first = calendar.FIRST_NUMBER[definition.function]
        if numbers.dtype.kind == "f":
            numbers = np.nan_to_num(numbers, nan=first - 1)
        codes = numbers.astype(np.int8) - first
        return Labels(codes, calendar.LEVELS[definition.function])
    found = np.unique(numbers[~np.isnan(numbers)])
    levels = [str(int(number)) for number in found]
    return Labels(np.where(np.isnan(numbers), -1, found.searchsorted(numbers)), levels)
