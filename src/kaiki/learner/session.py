"""A learner's tables: the first binds its formula, and the later ones are read as it was."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kaiki.data import Batch, Source
from kaiki.data.matrix import Matrix
from kaiki.data.spelling import free_name
from kaiki.data.style import Conventions, joined_conventions
from kaiki.data.table import EmptyTableError
from kaiki.data.tables import allow_running_labels
from kaiki.errors import UsageError
from kaiki.formula.design import Design
from kaiki.formula.expression import Absorbing, Expression, names
from kaiki.formula.knots import with_given_knots
from kaiki.formula.lags.calls import refuse_lags
from kaiki.formula.matrix import as_matrix_design, is_whole_matrix
from kaiki.formula.parser import parse_formula
from kaiki.formula.prepare import prepare_source
from kaiki.formula.terms import check_degree
from kaiki.formula.where import NoRowChosenError, count_left_out
from kaiki.learner.settings import LearnerSettings
from kaiki.learner.shortcuts import Shortcuts
from kaiki.learner.snapshot import restore_stream, to_fit
from kaiki.learner.stream import Stream
from kaiki.model.building import Origin, reading_notes
from kaiki.model.fit import Fit
from kaiki.model.notes import Note
from kaiki.model.reading import open_known_rows, open_new_rows
from kaiki.numerics.arrays import Floats
from kaiki.plan.arguments import Problem, open_problem, parse_where
from kaiki.sources import open_source

_MOST_NOTES = 20  # or a stream of many tables would gather a note on each
_MOST_FILES = 1_000


class Session:
    """`stream` is None until a table with a usable row has come."""

    def __init__(
        self,
        formula: str | None,
        weights: str | None,
        settings: LearnerSettings,
        where: str | None = None,
    ) -> None:
        if formula is not None:
            _, terms = parse_formula(formula)  # so that a mistake is reported before any rows come
            _refuse_absorbing(terms)
        parse_where(where)
        check_degree(settings.degree)
        self.formula = formula
        self.stream: Stream | None = None
        self.conventions: Conventions = {}
        self._weights = weights
        self._where = where
        self._settings = settings
        self._shortcuts: Shortcuts | None = None
        self._dropped_first: Counter[str | None] = Counter()  # before there is a `stream`
        self._notes: list[Note] = []
        self._files: tuple[str, ...] = ()

    @staticmethod
    def resume(fit: Fit) -> Session:
        assert fit.learner is not None
        stream = restore_stream(fit, fit.learner)
        session = Session(None, fit.design.weights, stream.settings)
        session._adopt(stream, fit.formula)
        session.conventions = fit.conventions
        session._notes = [note for note in fit.notes if note.is_lasting]
        session._files = fit.files
        return session

    @property
    def design(self) -> Design:
        return self._require_stream().design

    def learn(self, data: Any, y: Any, weights: Any) -> None:
        if self._shortcuts is not None and self.stream is not None:
            if type(data) is dict and y is None and weights is None:
                rows = self._shortcuts.from_dict(data, has_target=True)
            else:
                rows = self._shortcuts.from_arrays(data, y, weights)
            if rows is not None and self.stream.try_rows(rows):
                return
        if _is_one_row(data):
            y = _as_column(y)
            weights = weights if isinstance(weights, str) else _as_column(weights)
        with suppress(EmptyTableError):
            feed = self.open(_as_table(data), y, weights)
            feed.learn(feed.batches())

    def open(self, data: Any, y: Any = None, weights: Any = None) -> Feed:
        """Open a table to learn from, in as many steps as the caller likes."""
        if self.stream is not None:
            assert self.formula is not None
            source = open_known_rows(self, data, y, weights, certain=True)
            return Feed(self, source, self.stream, self.formula, notes=())
        problem = self._open_first(data, y, self._weights if weights is None else weights)
        _refuse_absorbing(problem.terms)
        design, notes = problem.make_design(self._settings.degree, self._settings.intercept)
        refuse_lags(design, "in a learner")
        design = with_given_knots(design)
        source = prepare_source(problem.source, design, fitted={})  # later rows may have any level
        if isinstance(source, Matrix) and source.is_sparse and is_whole_matrix(design, source):
            design = as_matrix_design(design, source.width)
        stream = Stream(design, replace(self._settings, intercept=design.intercept))
        stream.tally.dropped.update(self._dropped_first)
        return Feed(self, source, stream, problem.formula, notes=notes)

    def predict(self, data: Any) -> Floats:
        stream = self._require_stream()
        if self._shortcuts is not None and type(data) is dict:
            rows = self._shortcuts.from_dict(data, has_target=False)
            if rows is not None:
                return stream.predict_rows(rows)
        source = open_new_rows(self, _as_table(data))
        is_whole = isinstance(source, Matrix) and stream.design.matrix_width
        batches = source.batches([] if is_whole else stream.design.inputs)
        return np.concatenate([np.empty(0), *map(stream.predict, batches)])

    def to_fit(self) -> Fit:
        stream = self._require_stream()
        assert self.formula is not None
        origin = Origin(
            formula=self.formula, notes=self._notes, conventions=self.conventions, files=self._files
        )
        return to_fit(stream, origin)

    def record(self, feed: Feed) -> None:
        """Keep what a table has shown so far of how it is written, and of its rows."""
        if not feed.stream.row_count:
            self._dropped_first = feed.stream.tally.dropped
            return
        if self.stream is None:
            self._adopt(feed.stream, feed.formula)
        source = feed.source
        self.conventions = joined_conventions(self.conventions, source.conventions)
        notes = dict.fromkeys([*self._notes, *reading_notes(source, feed.notes)])
        self._notes = list(notes)[-_MOST_NOTES:]
        self._files = tuple(dict.fromkeys([*self._files, *source.files]))[-_MOST_FILES:]

    def __getstate__(self) -> dict[str, Any]:
        """A shortcut's arrays are views of one another, which a copy would separate."""
        return vars(self) | {"_shortcuts": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.stream is not None:
            self._shortcuts = Shortcuts.of(self.stream.terms)

    def _adopt(self, stream: Stream, formula: str) -> None:
        self.stream = stream
        self.formula = formula
        self._shortcuts = Shortcuts.of(stream.terms)

    def _require_stream(self) -> Stream:
        if self.stream is None:
            raise UsageError("The learner has not learned any row yet. Call learn first.")
        return self.stream

    def _open_first(self, data: Any, y: Any, weights: Any) -> Problem:
        if self.formula is None or y is None:
            return open_problem(data, self.formula or y, weights, None, where=self._where)
        target, terms = parse_formula(self.formula)
        if len(names(target)) != 1:
            raise UsageError("This formula's target needs several columns, so y cannot be given.")
        beside = {names(target)[0]: y}
        where = parse_where(self._where)
        conditions = [] if where is None else [where]
        if not isinstance(weights, str | None):
            name = free_name("weights", names(target, terms, *conditions))
            beside[name] = weights
            weights = name
        source = open_source(data, names(terms), extra=beside)
        return Problem(source=source, target=target, terms=terms, weights=weights, where=where)


class Feed:
    """One open table, which a session learns in one step or batch by batch."""

    def __init__(
        self, session: Session, source: Source, stream: Stream, formula: str, notes: Iterable[str]
    ) -> None:
        self.source = source
        self.stream = stream
        self.formula = formula
        self.notes = tuple(notes)
        self._session = session
        self._left_out = 0  # by the design's condition, as far as the stream has been told

    def batches(self) -> Iterator[Batch]:
        design = self.stream.design
        allow_running_labels(self.source, [column.name for column in design.categories])
        columns = design.columns
        if design.matrix_width and not isinstance(self.source, Matrix):
            columns = [*design.inputs, *columns]
        return self.source.batches(columns, fitting=True)

    def learn(self, batches: Iterable[Batch]) -> None:
        """Learn all of some batches of the table, or after any error none."""
        with suppress(NoRowChosenError):
            self.stream.learn(batches)
        left_out = count_left_out(self.source)
        if left_out > self._left_out:
            self.stream.tally.dropped[self.stream.design.where_cause] += left_out - self._left_out
            self._left_out = left_out
        self._session.record(self)


def _refuse_absorbing(terms: Expression) -> None:
    if isinstance(terms, Absorbing):
        raise UsageError(
            "A learner cannot absorb the columns after the |, which needs the exact solver. Write "
            "them as categories, as in y ~ x + C(firm): a learner takes millions of levels."
        )


def _is_one_row(data: Any) -> bool:
    return isinstance(data, Mapping) and bool(data) and not any(map(_is_column, data.values()))


def _is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes)


def _as_column(value: Any) -> Any:
    return [value] if np.isscalar(value) else value


def _as_table(data: Any) -> Any:
    return {name: [value] for name, value in data.items()} if _is_one_row(data) else data
