"""Rows that need no reading: an array of floats, or one row as a dict.

Opening a table takes longer than learning a few thousand rows. These return None for whatever is
not plainly usable, and the rows then go the usual way, which also explains any error.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from kaiki.data import Kind
from kaiki.formula.expression import Name
from kaiki.kernels.sgd_rows import encode_rows
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.learner.terms import Terms

_NUMBERS = (float, int, np.float64)
_LARGEST_EXACT = 2**53


class Shortcuts:
    """For a design whose terms are its columns in order, and categories alone."""

    def __init__(self, terms: Terms) -> None:
        design = terms.design
        self._names = [node.name for node in design.variables if isinstance(node, Name)]
        self._weights = design.weights
        self._levels = [
            (design.categories[index.categories[0]].name, index.columns)
            for index in terms.indices.values()
        ]
        self._takes_arrays = not design.categories and [*design.input_order] == self._names[:-1]

        # One row's numbers are written into these, so that no array is made for it.
        self._numbers = np.zeros(len(self._names) + 1)  # the variables, the target and the weight
        self._columns = np.zeros(len(self._levels), np.uint32)
        self._cells = self._numbers[:-2]
        self._numbers[-1] = 1
        sparse = (np.array([0, len(self._levels)]), self._columns, np.ones(len(self._levels)))
        self._row = encode_rows(
            dense=self._cells[None],
            sparse=sparse if self._levels else None,
            target=self._numbers[-2:-1],
            weights=self._numbers[-1:],
        )

    @staticmethod
    def of(terms: Terms) -> Shortcuts | None:
        return Shortcuts(terms) if _is_plain(terms) else None

    def from_dict(self, row: Mapping[Any, Any], *, has_target: bool) -> EncodedRows | None:
        """The result is good until the next call. A new level goes the usual way."""
        names = self._names if has_target else self._names[:-1]
        values: list[Any] = [row.get(name) for name in names]
        if not has_target:
            values.append(0.0)
        values.append(row.get(self._weights) if self._weights and has_target else 1.0)
        for value in values:
            if type(value) not in _NUMBERS or not abs(value) < _LARGEST_EXACT:
                return None
        if values[-1] <= 0:
            return None
        for slot, (name, columns) in enumerate(self._levels):
            level = row.get(name)
            if not isinstance(level, str) or level not in columns:
                return None
            self._columns[slot] = columns[level]
        self._numbers[:] = values
        return self._row

    def from_arrays(self, X: Any, y: Any, weights: Any) -> EncodedRows | None:
        if not (self._takes_arrays and _is_floats(X) and X.ndim == 2 and len(X)):
            return None
        if X.shape[1] != len(self._cells) or not _is_floats(y) or y.shape != X.shape[:1]:
            return None
        if self._weights is None and weights is None:
            if len(X) > 1:
                return encode_rows(dense=X, target=y, weights=None)
            self._cells[:] = X[0]
            self._numbers[-2] = y[0]
            return self._row
        if self._weights is None or not _is_floats(weights) or weights.shape != y.shape:
            return None
        return encode_rows(dense=X, target=y, weights=weights) if weights.min() > 0 else None


def _is_floats(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype == np.float64


def _is_plain(terms: Terms) -> bool:
    """Marks for missing cells, and dates, must go through the reader."""
    design = terms.design
    if design.matrix_width or design.na or set(design.numbers.values()) != {Kind.NUMBER}:
        return False
    if design.derived or design.where:
        return False
    return (
        all(isinstance(node, Name) for node in design.variables)
        and terms.dense == [((i, 1),) for i in range(len(design.variables) - 1)]
        and all(len(among) == 1 and own.slots == [()] for among, own in terms.indices.items())
    )
