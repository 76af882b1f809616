"""A fit of many groups: their keys as users write them, their statuses, and their coefficients."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kaiki.data import Kind
from kaiki.errors import DataError, GroupError, counted, printable
from kaiki.model.building import Origin, fit_summary
from kaiki.model.fit import Fit
from kaiki.model.statistics import p_values
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.selection import Choice
from kaiki.solve.solver import has_too_few_rows
from kaiki.sources import open_source
from kaiki.summary.groups import group_keys, split_keys
from kaiki.summary.rearrange import trim
from kaiki.summary.summary import WHOLE_TABLE

_LARGEST_EXACT_FLOAT = 2**53


class Status(IntEnum):
    """The last two have no model."""

    OK = 0
    ALIASED_TERMS = 1
    NO_RESIDUAL = 2
    TOO_FEW_ROWS = 3
    IMPRECISE = 4

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


class GroupTable(NamedTuple):
    """One entry for each term of each group, in order. A group with no model has one entry."""

    group: Ints  # its position in the summary
    term: Ints  # its position in `term_names`, or −1 for a group with no model
    term_names: list[str]
    columns: dict[str, Floats | Ints]  # coef, stderr, t, p, n, r_squared and sigma


class GroupIndex:
    """Finds the groups of a fit. A *position* is a key's place in the summary."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.by = tuple(column.name for column in fit.design.by)

    @cached_property
    def key_columns(self) -> list[Sequence[Any]]:
        """For each column that makes the groups, its value at each position."""
        design = self.fit.design
        labels = split_keys(design, self.fit.summary.keys)
        return [_as_values(own, column.kind) for own, column in zip(labels, design.by, strict=True)]

    @cached_property
    def keys(self) -> Sequence[Any]:
        """Each position's key as a user writes it: a value, or a tuple for several columns."""
        if len(self.by) == 1:
            return self.key_columns[0]
        return list(zip(*self.key_columns, strict=True))

    @cached_property
    def order(self) -> Ints:
        """The positions, sorted by key."""
        return np.array(sorted(range(len(self.keys)), key=self.keys.__getitem__), np.intp)

    @cached_property
    def statuses(self) -> Ints:
        """The `Status` at each position."""
        summary = self.fit.summary
        too_few = has_too_few_rows(summary, self.fit.penalty)
        statuses = np.where(too_few, Status.TOO_FEW_ROWS.value, Status.IMPRECISE.value)
        for solution in self.fit.solutions:
            if solution.basis.kept.all():
                has_residual = summary.stats.effective_count[solution.keys] > solution.parameters
                statuses[solution.keys] = np.where(has_residual, Status.OK, Status.NO_RESIDUAL)
            else:
                statuses[solution.keys] = Status.ALIASED_TERMS
        return statuses

    @property
    def has_model(self) -> np.typing.NDArray[np.bool_]:
        solution_of, _ = self.fit.key_places
        return solution_of >= 0

    def find(self, key: Hashable) -> int | None:
        """Return a key's position. It is read as a cell would be, so 3, 3.0 and "3" are one."""
        positions = self.fit.key_positions
        if type(key) in (str, int):  # the usual keys need no reading
            label = key if isinstance(key, str) else json.dumps(key)
            if label in positions:
                return positions[label]

        values = key if isinstance(key, tuple) else (key,)
        if len(values) != len(self.by):
            return None
        row = {name: [value] for name, value in zip(self.by, values, strict=True)}
        try:
            batch = next(open_source(row, conventions={}).batches(self.fit.design.by))
        except DataError:
            return None
        return positions.get(group_keys(self.fit.design, batch).names[0])

    def extract(self, key: Hashable) -> Fit:
        """Return one group's fit, as if its rows had been fitted by themselves."""
        fit = self.fit
        position = self.find(key)
        if position is None:
            raise GroupError(f"There is no group {printable(repr(key))}.")
        if not self.has_model[position]:
            rows = counted(int(fit.summary.stats.count[position]), "row")
            status = Status(self.statuses[position]).text
            raise GroupError(
                f"The group {printable(repr(key))}, of {rows}, has no model: {status}."
            )

        design = replace(fit.design, by=())
        inputs = design.table_columns(column.name for column in design.inputs)
        order = tuple(name for name in design.input_order if name in inputs)
        design = replace(design, input_order=order)
        summary = trim(fit.summary.select(np.array([position])))
        summary = replace(summary, keys=WHOLE_TABLE, layout=replace(summary.layout, design=design))

        read = {*design.raw, *(column.name for column in design.columns)}
        conventions = {name: known for name, known in fit.conventions.items() if name in read}
        choice = Choice(degree=fit.degree, penalty=fit.penalty, validation=None)
        origin = Origin(formula=fit.formula, conventions=conventions, files=fit.files)
        return fit_summary(summary, choice, origin)

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> GroupTable:
        fit = self.fit
        sizes = np.ones(len(self.keys), np.intp)
        for solution in fit.solutions:
            sizes[solution.keys] = len(solution.basis.kept)
        sorted_sizes = sizes[self.order]
        starts = np.empty(len(sizes), np.intp)
        starts[self.order] = sorted_sizes.cumsum() - sorted_sizes
        group = self.order.repeat(sorted_sizes)

        all_terms = fit.summary.layout.terms
        position_of = {term: i for i, term in enumerate(all_terms)}
        term = np.full(len(group), -1)
        coef, stderr, df_resid, r_squared, sigma = np.full((5, len(group)), np.nan)
        for solution, statistics in zip(fit.solutions, fit.statistics, strict=True):
            basis = solution.basis
            entries = starts[solution.keys, None] + np.arange(len(basis.kept))  # (keys, terms)
            term[entries] = [position_of[own] for own in basis.layout.terms]
            coef[entries] = 0.0
            coef[entries[:, basis.kept]] = solution.coef
            stderr[entries[:, basis.kept]] = statistics.stderr
            df_resid[entries] = statistics.df_resid[:, None]
            r_squared[entries] = statistics.r_squared[:, None]
            sigma[entries] = statistics.sigma[:, None]

        t = coef / stderr
        columns: dict[str, Floats | Ints] = {
            "coef": coef,
            "stderr": stderr,
            "t": t,
            "p": p_values(t, df_resid),
            "n": fit.summary.stats.count[group],
            "r_squared": r_squared,
            "sigma": sigma,
        }
        return GroupTable(group, term, fit.design.names(all_terms), columns)


def _as_values(labels: Sequence[str], kind: Kind) -> Sequence[Any]:
    """Return labels as the numbers or truth values that they spell, if they all do."""
    distinct = set(labels)
    if distinct <= {"true", "false"}:
        return [label == "true" for label in labels]
    if kind is not Kind.LEVEL:
        return labels
    with suppress(ValueError):
        whole_numbers = list(map(int, labels))
        if len(set(whole_numbers)) == len(distinct):
            return whole_numbers
    with suppress(ValueError, OverflowError):
        numbers = list(map(float, labels))
        are_exact = all(abs(number) < _LARGEST_EXACT_FLOAT for number in numbers)
        if are_exact and len(set(numbers)) == len(distinct):
            return numbers
    return labels
