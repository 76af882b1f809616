"""A table with its derived columns: those that a design defines, and that it does not hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kaiki.data import Batch, Column, Kind, Progress, Source
from kaiki.data.style import NA_IS_LABEL, Conventions
from kaiki.data.table import Result, Spread, Wrapper
from kaiki.data.tables import allow_running_labels
from kaiki.formula.derivation import Derivation
from kaiki.formula.design import Design
from kaiki.formula.expression import is_lag
from kaiki.formula.lags.calls import find_lags, refuse_lags, refuse_lags_across_groups
from kaiki.formula.lags.frame_index import WithIndexDates
from kaiki.formula.texts import LabelMatcher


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
        source = WithIndexDates(source)
        dates = source.date_columns()
    derivation = Derivation(
        definitions=definitions,
        design=design,
        strict=is_last,
        dates=dates,
        matcher=LabelMatcher(fitted),
    )
    return DerivedColumns(source, derivation)


class DerivedColumns(Wrapper):
    def __init__(self, inner: Source, derivation: Derivation) -> None:
        super().__init__(inner)
        self._derivation = derivation

    @property
    def notes(self) -> Sequence[str]:
        return [*self.inner.notes, *self._derivation.matcher.describe_unmatched()]

    @property
    def conventions(self) -> dict[str, dict[str, str]]:
        conventions = self.inner.conventions
        for name in self._derivation.matcher.has_na_label:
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
    own = replace(derivation, matcher=LabelMatcher({}))  # it meets only a part of the table
    return work(lambda: own.apply(batches(), columns, fitting=True), number)
