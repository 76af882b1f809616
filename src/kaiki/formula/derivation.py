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
from kaiki.formula.evaluation import Truth, decide, evaluate
from kaiki.formula.expression import (
    Call,
    Comparison,
    Expression,
    Logical,
    Name,
    Text,
    is_lag,
    names,
)
from kaiki.formula.lags.calls import Lag
from kaiki.formula.lags.shifting import Shifter, split_off_head
from kaiki.formula.rows import bad_value_error, count_missing
from kaiki.formula.texts import LabelMatcher, compare_times, kind_to_compare
from kaiki.numerics.threads import map_threads, split_into_chunks

# Columns in memory come as one batch. Cut to this length, what is derived from them stays small.
_MOST_ROWS = 2**20
MOST_MASK_ROWS = 2**22  # a condition takes one byte for each row, so its batches can be longer
_LEAST_THREAD_ROWS = 2**16
_CHUNKS_AT_ONCE = 4  # a step of arithmetic is so quick that shorter chunks are mostly calls
_UNDECIDED = 2  # stands for a missing value among a condition's 0 and 1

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
        if fitting:
            batches = self._shorten(batches, columns)
        for batch in batches:
            yield self._apply(batch, columns, shifter, fitting=fitting)
        shifter.finish()

    def _shorten(self, batches: Iterable[Batch], columns: Sequence[Column]) -> Iterable[Batch]:
        needed = [self.definitions[name] for name in self._in_order(name for name, _ in columns)]
        if any(map(is_lag, needed)):
            batches = split_off_head(batches)
        are_conditions = all(isinstance(node, Comparison | Logical) for node in needed)
        most_rows = MOST_MASK_ROWS if are_conditions else _MOST_ROWS
        return (part for whole in batches for part in whole.split(most_rows))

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

        labels = dict(batch.labels)
        for name, kind in columns:
            if kind in _LABEL_KINDS and name in self.definitions:
                labels[name] = _as_labels(self.definitions[name], known[name])
        asked = replace(batch, numbers=known, labels=labels).only(columns)
        if fitting and self.strict:
            self._refuse_undefined(replace(batch, numbers=known), asked.numbers)
        return asked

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
                    test = compare_times(batch, name, operator, text)
                else:
                    test = self.matcher.compare(batch, name, operator, text, fitting=fitting)
                return _compute_condition(test, batch.size)
        columns = {name: numbers[name] for name in names(definition)}

        def some(rows: slice) -> dict[str, Any]:
            return {name: column[rows] for name, column in columns.items()}

        if isinstance(definition, Logical):
            return _compute_condition(lambda rows: decide(definition, some(rows)), batch.size)
        return compute_in_chunks(lambda rows: evaluate(definition, some(rows)), batch.size, float)

    def _refuse_undefined(self, batch: Batch, asked: Mapping[str, Any]) -> None:
        """Refuse a value that is not finite, unless its row lacks a cell anyway."""
        for name, values in asked.items():
            definition = self.definitions.get(name)
            if definition is None or is_lag(definition) or values.dtype.kind != "f":
                continue
            if np.isfinite(values.max(initial=0)):
                continue
            cells = {key: own for key, own in batch.numbers.items() if key != name}
            others = replace(batch, numbers=cells)
            _, complete = count_missing(others, np.flatnonzero(~np.isfinite(values)))
            if len(complete) and all(key in cells for key in names(definition)):
                raise bad_value_error([definition], None, others, int(complete[0]))


def compute_in_chunks(compute: Callable[[slice], Any], size: int, dtype: type) -> NDArray[Any]:
    """Fill an array on every core, in pieces that stay in the cache."""
    result: NDArray[Any] = np.empty(size, dtype)

    @np.errstate(all="ignore")
    def fill(span: slice) -> None:
        for chunk in split_into_chunks(span, width=1, parts=_CHUNKS_AT_ONCE):
            result[chunk] = compute(chunk)

    map_threads(fill, size, _LEAST_THREAD_ROWS)
    return result


def _compute_calendar_part(part: str, clock: NDArray[Any]) -> NDArray[Any]:
    numbers = compute_in_chunks(
        lambda rows: calendar.calendar_part(part, clock[rows]), len(clock), np.int32
    )
    if numbers.min(initial=0) == calendar.MISSING:
        return np.where(numbers == calendar.MISSING, np.nan, numbers)
    return numbers


def _compute_condition(test: Callable[[slice], Truth], size: int) -> NDArray[Any]:
    """With no missing value, a condition is held as a column of booleans is."""

    def encode(rows: slice) -> Any:
        true, false = test(rows)
        is_known = true | false
        return true.view(np.uint8) if is_known.all() else np.where(is_known, true, _UNDECIDED)

    codes = compute_in_chunks(encode, size, np.uint8)
    if codes.max(initial=0) == _UNDECIDED:
        return np.where(codes == _UNDECIDED, np.nan, codes)
    return codes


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
