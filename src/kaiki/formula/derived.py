"""A table with its derived columns: those that a design defines, and that are worked out here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch, Column, Kind, Labels, Progress, Source
from kaiki.data.grammar.dates import as_moments, read_date
from kaiki.data.style import NA_IS_LABEL, Conventions
from kaiki.data.table import Result, Spread, Wrapper
from kaiki.data.tables import allow_running_labels
from kaiki.errors import quoted
from kaiki.formula import calendar
from kaiki.formula.design import Design
from kaiki.formula.expression import (
    COMPARISONS,
    Call,
    Comparison,
    Expression,
    Name,
    Text,
    evaluate,
    is_lag,
    names,
)
from kaiki.formula.lags.calls import Lag, find_lags, refuse_lags, refuse_lags_across_groups
from kaiki.formula.lags.order import find_dates
from kaiki.formula.lags.shifting import Shifter
from kaiki.formula.levels import spell_levels, suggest_level
from kaiki.formula.rows import bad_value_error, count_missing
from kaiki.numerics.threads import map_threads, split_into_chunks

# Columns in memory come as one batch. Cut to this length, what is derived from them stays small.
MOST_ROWS = 2**19
LEAST_THREAD_ROWS = 2**15
_FLOATS_PER_ROW = 4  # that evaluating a usual expression holds at once


def with_derived(
    source: Source, design: Design, fitted: Conventions | None, *, is_last: bool = False
) -> Source:
    """Return a source that also has the design's derived columns.

    fitted: the model's conventions, or None if this is the table that it is being fitted to.
    is_last: whether the rows are those that will be fitted, in which a value such as the weight 1/0
        is an error.
    """
    definitions = dict(design.derived)
    if design.weights in definitions and design.weights in source.names:
        del definitions[design.weights]  # a later table may give the weights themselves
    if is_last and design.where is not None:  # lags come from before any row is left out
        definitions = {name: node for name, node in definitions.items() if not is_lag(node)}
    if not definitions:
        return source
    dates = []
    if any(map(is_lag, definitions.values())):
        refuse_lags_across_groups(design)
        allow_running_labels(source, [lag.unit for lag in find_lags(design) if lag.unit])
        dates = find_dates(source)
    derivation = Derivation(definitions, design, fitted, strict=is_last, dates=dates)
    return DerivedColumns(source, derivation)


class DerivedColumns(Wrapper):
    def __init__(self, inner: Source, derivation: Derivation) -> None:
        super().__init__(inner)
        self._derivation = derivation

    @property
    def notes(self) -> Sequence[str]:
        return [*self.inner.notes, *self._derivation.describe_unmatched()]

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        conventions = self.inner.conventions
        for name in self._derivation.has_na_label:
            conventions[name] = conventions.get(name, {}) | NA_IS_LABEL
        return conventions

    @property
    def spread(self) -> Spread | None:
        return None if self.inner.spread is None else self._spread

    def find(self, name: str) -> str:
        if name not in self._derivation.definitions:
            return self.inner.find(name)
        for column in self._derivation.inputs([Column(name, Kind.NUMBER)]):
            self.inner.find(column.name)
        return name

    def batches(
        self, columns: Sequence[Column], *, keep_cells: bool = False, fitting: bool = False
    ) -> Iterator[Batch]:
        inputs = self._derivation.inputs(columns)
        batches = self.inner.batches(inputs, keep_cells=keep_cells, fitting=fitting)
        if inputs == list(columns):
            return batches
        return self._derivation.apply(batches, columns, fitting=fitting)

    def _spread(
        self,
        columns: Sequence[Column],
        progress: Progress,
        work: Callable[[Callable[[], Iterable[Batch]], int], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        assert self.inner.spread is not None
        refuse_lags(self._derivation.design, "on a Dask cluster")
        on_derived = partial(_work_on_derived, work, self._derivation, columns)
        return self.inner.spread(self._derivation.inputs(columns), progress, on_derived, combine)


def _work_on_derived(
    work: Callable[[Callable[[], Iterable[Batch]], int], Result],
    derivation: Derivation,
    columns: Sequence[Column],
    batches: Callable[[], Iterable[Batch]],
    number: int,
) -> Result:
    own = replace(derivation)  # what it meets is not of the whole table
    return work(lambda: own.apply(batches(), columns, fitting=True), number)


@dataclass
class Derivation:
    """Works out derived columns, batch by batch. It holds no table, so a worker can be sent it."""

    definitions: Mapping[str, Expression]
    design: Design
    fitted: Conventions | None
    strict: bool
    dates: Sequence[str]  # the columns by which lags check the order of the rows
    # What comparisons with text have met: the columns in which NA is a label, and by column and
    # text, the latest labels, or None once the text has been among them.
    has_na_label: set[str] = field(default_factory=set, init=False)
    _compared: dict[tuple[str, str], Sequence[str] | None] = field(default_factory=dict, init=False)

    def inputs(self, columns: Sequence[Column]) -> list[Column]:
        """Return what to ask the table for, in order to give these columns."""
        own = [column for column in columns if column.name not in self.definitions]
        label_kinds = {name: kind for name, kind in own if kind in (Kind.TEXT, Kind.LEVEL)}
        pending = [name for name, _ in columns if name in self.definitions]
        for name in pending:  # which grows, since a definition may use other derived columns
            for column in self._operands(self.definitions[name]):
                if column.name in self.definitions:
                    pending.append(column.name)
                elif column.kind in (Kind.TEXT, Kind.LEVEL):  # a batch holds one set of its labels
                    own.append(Column(column.name, label_kinds.setdefault(*column)))
                else:
                    own.append(column)
        return list(dict.fromkeys(own))

    def apply(
        self, batches: Iterable[Batch], columns: Sequence[Column], *, fitting: bool
    ) -> Iterator[Batch]:
        """Turn batches of the `inputs` into batches of just these columns."""
        shifter = Shifter(self.dates)
        for whole in batches:
            for batch in whole.split(MOST_ROWS) if fitting else [whole]:
                yield self._apply(batch, columns, shifter, fitting=fitting)
        shifter.finish()

    def describe_unmatched(self) -> Iterator[str]:
        """A misspelled level would otherwise choose no row, or every row, in silence."""
        for (name, text), labels in self._compared.items():
            if labels and self.fitted is None:
                advice = suggest_level(text, labels)
                yield f"No row has {quoted(text)} in column {quoted(name)}. {advice}"

    def _operands(self, definition: Expression) -> list[Column]:
        match definition:
            case Call(part, (Name(name),)) if part in calendar.PARTS:
                return [Column(name, Kind.CLOCK)]
            case Call() if is_lag(definition):
                dates = [Column(name, Kind.DATE) for name in self.dates]
                return Lag.of(definition).columns(self.design) + dates
            case Comparison(Name(name), _, Text(text)):
                kind = self.design.raw[name]
                if kind is Kind.DATE:
                    return [Column(name, Kind.DATE if _read_moment(text)[1] else Kind.CLOCK)]
                return [Column(name, Kind.TEXT if kind is Kind.TEXT else Kind.LEVEL)]
        return [Column(name, self.design.number_kind(name)) for name in names(definition)]

    def _apply(
        self, batch: Batch, columns: Sequence[Column], shifter: Shifter, *, fitting: bool
    ) -> Batch:
        known = dict(batch.numbers)

        def fill_in(name: str) -> None:
            if name in self.definitions and name not in known:
                definition = self.definitions[name]
                for operand in names(definition):
                    fill_in(operand)
                if is_lag(definition):
                    known[name] = shifter.compute(Lag.of(definition), batch, known)
                else:
                    known[name] = self._compute(definition, batch, known, fitting=fitting)

        numbers = {}
        labels = {}
        clocks = {}
        for name, kind in columns:
            fill_in(name)
            if kind is Kind.CLOCK:
                clocks[name] = batch.clocks[name]
            elif kind not in (Kind.TEXT, Kind.LEVEL):
                numbers[name] = known[name]
            elif name in self.definitions:
                labels[name] = _as_labels(self.definitions[name], known[name])
            else:
                labels[name] = batch.labels[name]
        if fitting and self.strict:
            self._refuse_undefined(replace(batch, numbers=known), numbers)
        return replace(batch, numbers=numbers, labels=labels, clocks=clocks)

    def _compute(
        self, definition: Expression, batch: Batch, numbers: Mapping[str, Any], *, fitting: bool
    ) -> NDArray[Any]:
        match definition:
            case Call(part, (Name(name),)) if part in calendar.PARTS:
                return calendar.calendar_part(part, batch.clocks[name])
            case Comparison(Name(name), operator, Text(text)):
                if self.design.raw[name] is not Kind.DATE:
                    return self._compare_labels(name, batch.labels[name], operator, text, fitting)
                days, has_zone = _read_moment(text)
                clock = as_moments(numbers[name]) if has_zone else batch.clocks[name]
                holds = COMPARISONS[operator](clock, as_moments(np.array([days])))
                return _mark_missing(holds, np.isnat(clock))
        return _evaluate_in_chunks(definition, numbers, batch.size)

    def _compare_labels(
        self, name: str, labels: Labels, operator: str, text: str, fitting: bool
    ) -> NDArray[Any]:
        spellings = {*spell_levels([text], Kind.TEXT)}
        if self.design.raw[name] is not Kind.TEXT or spellings.isdisjoint(labels.names):
            spellings.update(spell_levels([text], Kind.LEVEL))
        is_equal = np.fromiter(map(spellings.__contains__, labels.names), bool, len(labels.names))
        if self._compared.get((name, text), ()) is not None:
            self._compared[name, text] = None if is_equal.any() else labels.names

        by_code = np.append(is_equal == (operator == "=="), np.nan)  # the code -1 reads the last
        if "NA" in labels.names:
            if fitting:
                self.has_na_label.add(name)
            elif "NA" not in (self.fitted or {}).get(name, {}):
                by_code[labels.names.index("NA")] = np.nan
        return by_code.take(labels.codes, mode="wrap")

    def _refuse_undefined(self, batch: Batch, asked: Mapping[str, Any]) -> None:
        """Refuse a value that is not finite, unless its row lacks a cell anyway."""
        for name, values in asked.items():
            definition = self.definitions.get(name)
            if definition is None or is_lag(definition) or np.isfinite(values.sum()):
                continue
            cells = {key: own for key, own in batch.numbers.items() if key != name}
            others = replace(batch, numbers=cells)
            _, complete = count_missing(others, np.flatnonzero(~np.isfinite(values)))
            if len(complete) and all(key in cells for key in names(definition)):
                raise bad_value_error([definition], None, others, int(complete[0]))


def _evaluate_in_chunks(node: Expression, numbers: Mapping[str, Any], size: int) -> NDArray[Any]:
    """Evaluate arithmetic on every core, in pieces that stay in the cache."""
    result = np.empty(size)
    used = names(node)

    @np.errstate(all="ignore")
    def fill(span: slice) -> None:
        for chunk in split_into_chunks(span, _FLOATS_PER_ROW):
            result[chunk] = evaluate(node, {name: numbers[name][chunk] for name in used})

    map_threads(fill, size, LEAST_THREAD_ROWS)
    return result


def _read_moment(text: str) -> tuple[float, bool]:
    """Return a date's days since 1970-01-01, and whether it has a zone."""
    date = read_date(text)
    assert date is not None
    return next(iter(date.values.values())), date.zoned


def _mark_missing(holds: NDArray[Any], is_missing: NDArray[Any]) -> NDArray[Any]:
    return np.where(is_missing, np.nan, holds) if is_missing.any() else holds.view(np.uint8)


def _as_labels(definition: Expression, numbers: NDArray[Any]) -> Labels:
    """Label whole numbers: by the calendar's names if they have any, or else by their digits."""
    present = numbers if numbers.dtype.kind != "f" else numbers[~np.isnan(numbers)]
    if isinstance(definition, Call) and definition.function in calendar.LEVELS:
        first = calendar.FIRST_NUMBER[definition.function]
        levels: Sequence[str] = calendar.LEVELS[definition.function]
    else:
        first = int(present.min()) if len(present) else 0
        levels = list(map(str, range(first, int(present.max(initial=first)) + 1)))
    codes = numbers - first
    if len(present) < len(numbers):
        codes = np.nan_to_num(codes, nan=-1)
    return Labels(codes.astype(np.int32, copy=False), levels)
