"""Binding a formula once for all the tables that look alike.

Binding knows a table only by its names, and by its answers to a few questions about its columns.
So an earlier binding serves any table with the same names that gives the same answers. Asking takes
a small part of the time of binding.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

from kaiki.data import Source
from kaiki.formula.binding import bind
from kaiki.formula.design import Design
from kaiki.formula.expression import Expression

_QUESTIONS = ("find", "kind", "is_empty", "identifies_rows", "holds_booleans", "declared_levels")


class _Answer(NamedTuple):
    question: str  # a method of `Source`
    column: str
    value: Any


class _Binding(NamedTuple):
    answers: list[_Answer]  # in the order in which they were asked for
    design: Design
    notes: list[str]


def bind_or_recall(
    sides: tuple[Expression, Expression], source: Source, **options: Any
) -> tuple[Design, list[str]]:
    """Do what `bind` does. The options must be hashable."""
    latest = _place_for((sides, tuple(source.names), source.na, *options.items()))
    for earlier in latest:
        if _answers_alike(source, earlier.answers):
            return earlier.design, list(earlier.notes)

    recorder = _Recorder(source)
    design, notes = bind(sides, cast(Source, recorder), **options)
    if not recorder.has_seen_levels:  # which are the table's contents, and so are not kept
        latest[:] = [_Binding(recorder.answers, design, list(notes))]
    return design, notes


@lru_cache(maxsize=16)
def _place_for(call: Hashable) -> list[_Binding]:
    """Return the list that holds the latest binding of such a call, or is empty."""
    return []


def _answers_alike(source: Source, answers: list[_Answer]) -> bool:
    for question, column, earlier in answers:
        value = getattr(source, question)(column)
        is_alike = not len(value) if question == "declared_levels" else value == earlier
        if not is_alike:
            return False
    return True


class _Recorder:
    """A source that has only what binding may ask of it, and keeps its answers."""

    def __init__(self, source: Source) -> None:
        self.names = source.names
        self.na = source.na
        self.answers: list[_Answer] = []
        self.has_seen_levels = False
        self._source = source

    def __getattr__(self, question: str) -> Callable[[str], Any]:
        if question not in _QUESTIONS:
            raise AttributeError(f"A binding that reads {question} could not be recalled.")
        return partial(self._ask, question)

    def _ask(self, question: str, column: str) -> Any:
        value = getattr(self._source, question)(column)
        if question == "declared_levels" and len(value):
            self.has_seen_levels = True
        if question != "find":  # which follows from the names
            self.answers.append(_Answer(question, column, value))
        return value
