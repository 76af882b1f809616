"""A model for each group of a table's rows."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from kaiki.api.model import Model
from kaiki.data import Progress
from kaiki.errors import counted, printable
from kaiki.model.fit import Fit
from kaiki.model.groups import GroupIndex, Status
from kaiki.model.intervals import Interval
from kaiki.model.reading import NewWeights, open_known_rows, open_new_rows
from kaiki.model.scale import Scale, ScaledPredictor
from kaiki.model.updating import update
from kaiki.numerics.arrays import Floats
from kaiki.record import plain

if TYPE_CHECKING:
    import pyarrow as pa


class Groups(Mapping[Any, Model]):
    """A `Model` for each group that could be fitted. `status` and `table` tell of the others too.

    A key is a group's label as text, a number or a truth value. It is a tuple of those where
    several columns make the groups.
    """

    __eq__ = object.__eq__  # a Mapping would compare every model
    __hash__ = object.__hash__

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._index = GroupIndex(fit)

    @property
    def formula(self) -> str:
        return self._fit.formula

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that make the groups."""
        return self._index.by

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note.text for note in self._fit.notes)

    @property
    def status(self) -> Mapping[Any, str]:
        """For every group: "ok", "aliased terms", "no residual", "too few rows" or "imprecise"."""
        return MappingProxyType(self._statuses)

    def summary(self) -> str:
        """Return what `print` shows."""
        return str(self)

    def table(self) -> pa.Table:
        """Return a row for each term of each group, with its statistics and its status."""
        from kaiki.view.groups import group_table

        return group_table(self._index)

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values, with the rows of `table`."""
        rows = [
            {name: plain(value) for name, value in row.items()} for row in self.table().to_pylist()
        ]
        return {"formula": self.formula, "by": [*self.by], "table": rows, "notes": [*self.notes]}

    def predict(
        self, data: Any, *, by: Any = None, scale: str = "fitted", mean: bool = False
    ) -> Floats:
        """Predict each row by its group's model. Give `by` if the fit was given it as values.

        scale, mean: as for `Model.predict`.
        """
        predictor = ScaledPredictor(self._fit, Scale(scale, mean))
        return predictor.predict_all(open_new_rows(self._fit, data, by=by)).value

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        by: Any = None,
        weights: Any = None,
        scale: str = "fitted",
    ) -> tuple[Floats, Floats]:
        """As `Model.predict_interval`, by each row's own group's model."""
        given = NewWeights.of(self._fit.design, weights)
        predictor = ScaledPredictor(self._fit, Scale(scale), Interval(kind, level, given.source))
        estimates = predictor.predict_all(open_new_rows(self._fit, data, given, by=by))
        return estimates.low, estimates.high

    def update(
        self,
        data: Any,
        y: Any = None,
        *,
        by: Any = None,
        weights: Any = None,
        forget: float = 1,
        progress: Progress | None = None,
    ) -> Groups:
        """Return the fits on these groups' rows and the table's, which may bring new groups."""
        source = open_known_rows(self._fit, data, y, weights, by=by, certain=True)
        return Groups(update(self._fit, source, progress, forget=forget))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the groups to one file, whole or not at all, for `kaiki.load`."""
        from kaiki.model import storage

        storage.save(self._fit, path)

    @cached_property
    def _statuses(self) -> dict[Any, str]:
        texts = [status.text for status in Status]
        statuses = self._index.statuses.tolist()
        return {self._index.keys[i]: texts[statuses[i]] for i in self._index.order.tolist()}

    def __getitem__(self, key: Any) -> Model:
        return Model(self._index.extract(key))

    def __iter__(self) -> Iterator[Any]:
        order = self._index.order
        return map(self._index.keys.__getitem__, order[self._index.has_model[order]].tolist())

    def __len__(self) -> int:
        return int(self._index.has_model.sum())

    def __contains__(self, key: Any) -> bool:
        position = self._index.find(key)
        return position is not None and bool(self._index.has_model[position])

    def __str__(self) -> str:
        from kaiki.view.groups import describe_groups

        return describe_groups(self._index, self.notes)

    def _repr_html_(self) -> str:
        from kaiki.view.groups import groups_in_notebook

        return groups_in_notebook(self._index, self.notes)

    def __repr__(self) -> str:
        by = printable(", ".join(self.by))
        groups = counted(len(self._fit.summary.keys), "group")
        return f"<Groups: {printable(self.formula)}, by {by}, {groups}>"
