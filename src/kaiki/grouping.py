"""`fit_groups`, and the public set of groups that it returns."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kaiki.data import Progress, open_source
from kaiki.data.style import joined_conventions
from kaiki.descent.surface import Surface
from kaiki.errors import DataError, GroupError, UsageError, counted, printable, require_flags
from kaiki.model.equations import Interval
from kaiki.model.groups import STATUSES, GroupFits, GroupPredictor, Key, summarised
from kaiki.model.notes import fit_notes, penalty_notes, table_notes
from kaiki.model.precision import precision_notes
from kaiki.model.supplied import NewWeights, open_known_rows, open_new_rows
from kaiki.model.updating import carried_notes
from kaiki.numerics.arrays import Floats
from kaiki.record import plain
from kaiki.request import open_request, plan_search
from kaiki.result import Model
from kaiki.solve.exact import solve
from kaiki.summary.groups import group_keys

if TYPE_CHECKING:
    import pyarrow as pa


def fit_groups(
    data: Any,
    target: Any = None,
    *,
    by: Any,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    ridge: float = 0,
    lasso: float = 0,
    standardize: bool = True,
    progress: Progress | None = None,
) -> Groups:
    """Fit one model to each group of rows, exactly, in one pass. The other arguments are those of `fit`.

    by: a column's name, a list of names, or each row's group.
    """
    if any(isinstance(value, str) and value == "auto" for value in (degree, ridge, lasso)):
        raise UsageError(
            'Groups cannot be combined with "auto". Choose the degree or penalty first, and give its value.'
        )
    require_flags(intercept=intercept, standardize=standardize)
    if by is None:
        raise UsageError("by takes a column's name, a list of names, or each row's group.")
    request = open_request(data, target, intercept, weights, by)
    search, left_out = plan_search(request, degree, ridge, lasso, standardize, None, 0)
    source = request.source
    summary = summarised(search.widest, source, progress)
    return Groups.of(
        summary, formula=request.formula, degree=int(degree), penalty=search.penalty, notes=[*source.notes, *left_out],
        conventions=source.conventions, files=source.files,
    )  # fmt: skip


class Groups(GroupFits, Mapping[Key, Model]):
    """A `Model` by key, for each group that could be fitted. `status` and `table` tell of the others too."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def status(self) -> Mapping[Key, str]:
        """For every group: "ok", "aliased terms", "no residual", or with no model "too few rows" or "imprecise"."""
        return MappingProxyType(self._statuses)

    @cached_property
    def _statuses(self) -> dict[Key, str]:
        keys, codes = self.natural_keys, self.status_codes.tolist()
        return {keys[i]: STATUSES[codes[i]] for i in self.order.tolist()}

    @property
    def notes(self) -> tuple[str, ...]:
        parts, part, _, _ = self.outcome
        digits, sigma_bound = np.inf, 0.0
        for number, solved in enumerate(parts):
            own = part[solved.keys] == number
            digits = solved.solutions.digits[own].min(initial=digits)
            sigma_bound = solved.solutions.sigma_bound[own].max(initial=sigma_bound)
        rounding = precision_notes(digits, sigma_bound, "some groups")
        return (
            *self.reading_notes,
            *table_notes(self.summary),
            *penalty_notes(self.penalty),
            *rounding,
        )

    def table(self) -> pa.Table:
        """One row for each term of each group: the key, term, coef, stderr, t, p, n, r_squared, sigma and status."""
        from kaiki.view.groups import group_table

        return group_table(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with the rows of `table`."""
        rows = [
            {name: plain(value) for name, value in row.items()} for row in self.table().to_pylist()
        ]
        return {"formula": self.formula, "by": [*self.by], "table": rows, "notes": [*self.notes]}

    def predict(self, data: Any, *, by: Any = None) -> Floats:
        """Each row by its own group's model, or NaN. Give `by` if the groups were given to the fit as values."""
        return GroupPredictor(self).whole(open_new_rows(self, data, by=by)).mean

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        by: Any = None,
        weights: Any = None,
    ) -> tuple[Floats, Floats]:
        """As `Model.predict_interval`, by each row's own group's model."""
        given = NewWeights.of(self.design, weights)
        predictor = GroupPredictor(self, Interval(kind, level, given.source))
        mean, reach, _ = predictor.whole(open_new_rows(self, data, given, by=by))
        return mean - reach, mean + reach

    def update(
        self,
        data: Any,
        y: Any = None,
        *,
        by: Any = None,
        weights: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """New groups: the fits on these ones' rows and the table's, which may bring groups of its own."""
        source = open_known_rows(self, data, y, weights, by=by, certain=True)
        summary = summarised(self.design, source, progress, self.summary)
        return self.of(
            summary, formula=self.formula, degree=self.degree, penalty=self.penalty,
            notes=carried_notes(self.reading_notes, source.notes), files=[*self.files, *source.files],
            conventions=joined_conventions(self.conventions, source.conventions),
        )  # fmt: skip

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the groups to one file, whole or not at all, for `kaiki.load`."""
        from kaiki.model import storage

        storage.save(self, path)

    @np.errstate(all="ignore")
    def __getitem__(self, key: Key) -> Model:
        position = self._position(key)
        if self.outcome.part[position] < 0:
            rows = counted(int(self.summary.count[position]), "row")
            status = STATUSES[self.status_codes[position]]
            raise GroupError(
                f"The group {printable(repr(key))}, of {rows}, has no model: {status}."
            )
        design = replace(self.design, by=())
        inputs = {name for name, _ in design.inputs}
        design = replace(
            design, input_order=tuple(name for name in design.input_order if name in inputs)
        )
        part = replace(self.summary.picked(np.array([position])), keys=("",)).trimmed()
        surface = Surface.of(
            replace(part, layout=replace(part.layout, design=design)), self.penalty, solve
        )
        read = {
            name: self.conventions[name] for name, _ in design.columns if name in self.conventions
        }
        return Model.of(
            surface.summary, surface.exact, formula=self.formula, degree=self.degree, penalty=self.penalty,
            notes=[*fit_notes(surface.summary, surface.exact), *penalty_notes(self.penalty)],
            conventions=read, files=self.files,
        )  # fmt: skip

    def __iter__(self) -> Iterator[Key]:
        return map(
            self.natural_keys.__getitem__, self.order[self.outcome.part[self.order] >= 0].tolist()
        )

    def __len__(self) -> int:
        return int((self.outcome.part >= 0).sum())

    def __contains__(self, key: Key) -> bool:
        try:
            return bool(self.outcome.part[self._position(key)] >= 0)
        except GroupError:
            return False

    def __str__(self) -> str:
        from kaiki.view.groups import describe_groups

        return describe_groups(self, self.notes)

    def __repr__(self) -> str:
        by = printable(", ".join(self.by))
        return f"<Groups: {printable(self.formula)}, by {by}, {counted(len(self.summary.keys), 'group')}>"

    def _position(self, key: Key) -> int:
        """A key is read as a cell would be, so that 3, 3.0 and "3" are one group."""
        values = key if isinstance(key, tuple) else (key,)
        label = key if type(key) is str else json.dumps(key) if type(key) is int else ""
        if label not in self.numbering and len(values) == len(self.by):
            try:
                cells = {name: [value] for name, value in zip(self.by, values, strict=True)}
                labels = group_keys(
                    self.design, next(open_source(cells, conventions={}).batches(self.design.by))
                )
                label = labels.names[0]
            except DataError:
                pass
        if label not in self.numbering:
            raise GroupError(f"There is no group {printable(repr(key))}.")
        return self.numbering[label]
