"""One fit for each group of a table's rows, all solved from one summary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from kaiki.data import Batch, Kind, Progress, Source
from kaiki.data.passes import passes
from kaiki.data.style import Conventions
from kaiki.data.table import EmptyTableError
from kaiki.errors import listed
from kaiki.formula.design import Design
from kaiki.formula.rows import count_missing
from kaiki.model.equations import Equations, Interval, Predicted
from kaiki.model.fitted import used_conventions
from kaiki.model.prediction import Predicting
from kaiki.model.statistics import Quality, p_value
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import serial_blas
from kaiki.solve.estimability import NullSpace
from kaiki.solve.groups import Outcome, Solved, solve_groups
from kaiki.solve.penalised import Penalty
from kaiki.solve.streaming import no_rows
from kaiki.summary.groups import group_keys, key_labels, summarise_groups
from kaiki.summary.summary import Summary, added

# A group's label as text, a number or a truth value; or a tuple of them, where several columns make the groups.
Key: TypeAlias = Any

STATUSES = ("ok", "aliased terms", "no residual", "too few rows", "imprecise")
OK, ALIASED, SATURATED, TOO_SMALL, IMPRECISE = range(5)


class Tidy(NamedTuple):
    """One entry for each term of each group, in order. A group with no fit has one entry, with term -1."""

    group: Ints  # as it stands in the summary
    term: Ints  # among `names`
    names: list[str]
    numbers: dict[str, Floats]


def summarised(
    design: Design, source: Source, progress: Progress | None, before: Summary | None = None
) -> Summary:
    with passes(source, design.columns, progress) as table, serial_blas(True):
        work = partial(_partition, design)
        summary = added(
            before, work(table.batches, 0) if table.spread is None else table.spread(work, added)
        )
    if summary is None or not summary.count.any():
        raise no_rows(summary)
    if "" in summary.keys:
        return replace(
            summary.picked(np.flatnonzero(list(map(bool, summary.keys)))), dropped=summary.dropped
        )
    return summary


def _partition(
    design: Design, batches: Callable[[], Iterable[Batch]], number: int
) -> Summary | None:
    with suppress(EmptyTableError):
        return summarise_groups(design, batches())
    return None


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits:
    """What a set of groups knows."""

    formula: str
    degree: int
    penalty: Penalty
    summary: Summary
    outcome: Outcome
    reading_notes: tuple[str, ...]
    conventions: Conventions
    files: tuple[str, ...]

    @classmethod
    def of(
        cls,
        summary: Summary,
        *,
        formula: str,
        degree: int,
        penalty: Penalty,
        notes: Sequence[str],
        conventions: Conventions,
        files: Sequence[str] = (),
    ) -> Self:
        conventions = used_conventions(conventions, summary.layout, summary.keys)
        outcome = solve_groups(summary, penalty)
        return cls(
            formula, degree, penalty, summary, outcome, tuple(notes), conventions, tuple(files)
        )

    @property
    def design(self) -> Design:
        return self.summary.layout.design

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that make the groups."""
        return tuple(name for name, _ in self.design.by)

    @cached_property
    def key_columns(self) -> list[Sequence[Any]]:
        """For each column in `by`, its value in each of the summary's keys."""
        columns = key_labels(self.design, self.summary.keys)
        return [
            _values(labels, kind) for labels, (_, kind) in zip(columns, self.design.by, strict=True)
        ]

    @cached_property
    def natural_keys(self) -> Sequence[Key]:
        return (
            self.key_columns[0] if len(self.by) == 1 else list(zip(*self.key_columns, strict=True))
        )

    @cached_property
    def order(self) -> Ints:
        return np.array(
            sorted(range(len(self.summary.keys)), key=self.natural_keys.__getitem__), np.intp
        )

    @cached_property
    def numbering(self) -> dict[str, int]:
        return {key: i for i, key in enumerate(self.summary.keys)}

    @cached_property
    def status_codes(self) -> Ints:
        parts, part, _, too_small = self.outcome
        aliased = np.array([not solved.solutions.basis.kept.all() for solved in parts] + [False])[
            part
        ]
        saturated = (
            self.summary.count <= np.array([solved.parameters for solved in parts] + [0])[part]
        )
        return np.select(
            [too_small, part < 0, aliased, saturated],
            [TOO_SMALL, IMPRECISE, ALIASED, SATURATED],
            OK,
        )

    def quality(self, solved: Solved) -> Quality:
        keys, found, parameters, _ = solved
        df = self.summary.count[keys] - parameters
        return Quality.of(found.basis, self._varies[keys], found.residual, found.explained, df)

    def equations(self, part: int) -> Equations:
        """Those of one of the outcome's parts, found when they are first needed."""
        if part not in self._equations:
            self._equations[part] = self._find_equations(self.outcome.parts[part])
        return self._equations[part]

    @cached_property
    def _equations(self) -> dict[int, Equations]:
        return {}

    def _find_equations(self, solved: Solved) -> Equations:
        keys, found, _, filled = solved
        null_space = None
        if not (found.basis.kept.all() or self.penalty.applies):
            summary = self.summary.picked(keys).trimmed()
            null_space = NullSpace.of(summary, found.basis, found.whitening)
        basis, working = found.basis.for_predicting(found.working, found.remainder)
        quality = self.quality(solved)
        return Equations(
            basis=basis,
            working=working,
            fitted=found.basis,
            whitening=found.whitening,
            sigma=quality.sigma,
            df_resid=quality.df_resid,
            low=self.summary.low[keys],
            high=self.summary.high[keys],
            filled=filled,
            null_space=null_space,
        )

    @cached_property
    def _varies(self) -> np.typing.NDArray[np.bool_]:
        return self.summary.varies()

    @cached_property
    @np.errstate(all="ignore")
    def tidy(self) -> Tidy:
        parts, part, _, _ = self.outcome
        sizes = np.array([len(solved.solutions.basis.kept) for solved in parts] + [1])[part][
            self.order
        ]
        starts = np.empty(len(sizes), np.intp)
        starts[self.order] = sizes.cumsum() - sizes
        group, every = self.order.repeat(sizes), self.summary.layout.terms
        term, numbering = np.full(len(group), -1), {feature: i for i, feature in enumerate(every)}
        coef, stderr, df, r_squared, sigma = np.full((5, len(group)), np.nan)
        for number, solved in enumerate(parts):
            found, quality, own = (
                solved.solutions,
                self.quality(solved),
                part[solved.keys] == number,
            )
            rows = starts[solved.keys[own], None] + np.arange(len(found.basis.kept))
            term[rows], coef[rows] = (
                [numbering[feature] for feature in found.basis.layout.terms],
                0.0,
            )
            kept = rows[:, found.basis.kept]
            coef[kept], stderr[kept] = (
                found.coef[own],
                (found.unit_stderr * np.sqrt(quality.variance)[:, None])[own],
            )
            for column, values in (
                (df, quality.df_resid),
                (r_squared, quality.r_squared),
                (sigma, quality.sigma),
            ):
                column[rows] = values[own, None]
        numbers = {
            "coef": coef,
            "stderr": stderr,
            "t": coef / stderr,
            "p": p_value(coef / stderr, df),
        }
        numbers |= {"n": self.summary.count[group], "r_squared": r_squared, "sigma": sigma}
        return Tidy(group, term, self.design.names(every), numbers)


def _values(labels: Sequence[str], kind: Kind) -> Sequence[Any]:
    """Labels as the numbers or truth values that they spell, if they all do."""
    distinct = set(labels)
    if distinct <= {"true", "false"}:
        return [label == "true" for label in labels]
    for read in (int, float) if kind is Kind.LEVEL else ():
        with suppress(ValueError, OverflowError):
            values = list(map(read, labels))
            if len(set(values)) == len(distinct) and (
                read is int or all(abs(value) < 2**53 for value in values)
            ):
                return values
    return labels


class GroupPredictor(Predicting):
    """Predicts each row by its own group's fit."""

    def __init__(
        self, groups: GroupFits, interval: Interval | None = None, *, check_range: bool = False
    ) -> None:
        super().__init__(groups.design, groups.penalty, interval, check_range)
        self._groups = groups

    def predict(self, batch: Batch, *, compiled: bool) -> Predicted:
        groups, labels = self._groups, group_keys(self.design, batch)
        key = np.array([*(groups.numbering.get(name, -1) for name in labels.names), -1])[
            labels.codes
        ]
        part = np.append(groups.outcome.part, -1)[key]
        order = np.argsort(
            part.astype(np.min_scalar_type(-len(groups.outcome.parts) - 1)), kind="stable"
        )
        unfitted, *fitted = np.split(order, np.bincount(part + 1).cumsum()[:-1])

        counts, unfitted = count_missing(batch, unfitted)
        self.missing += counts
        columns = [batch.labels[name] for name in groups.by]
        self._count_unseen(
            f"an unseen group of {listed(groups.by)}", columns, unfitted[key[unfitted] < 0]
        )
        self._count_unseen("a group that has no fit", columns, unfitted[key[unfitted] >= 0])

        result = Predicted.blank(batch.size, bool(self.interval), self.check_range)
        result.mean[:] = result.reach[:] = np.nan
        for number, rows in enumerate(fitted):
            if len(rows):
                places = groups.outcome.place[key[rows]]
                found = self._predicted(groups.equations(number), batch.picked(rows), places, False)
                for whole, values in zip(result, found, strict=True):
                    whole[rows[: len(values)]] = values
        return result
