"""Finding rows that the update can read in the user's own array, with no copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kaiki.data import Batch, Source
from kaiki.data.matrix import Matrix
from kaiki.data.passes import Table
from kaiki.formula.design import Design
from kaiki.formula.expression import Name, names
from kaiki.formula.matrix import as_matrix_design
from kaiki.kernels.sgd_rows import can_stay_in_place, encode_rows
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats


class InPlace(NamedTuple):
    terms: Floats  # (rows, slopes)
    batches: Sequence[Batch]  # just one, with the target and any weights

    def encode(self, design: Design, target_centre: float) -> EncodedRows:
        """No row may need dropping."""
        numbers = self.batches[0].numbers
        (name,) = names(design.variables[-1])
        target = numbers[name]
        if target_centre:
            target = np.subtract(target, target_centre, dtype=np.float64)
        weights = None if design.weights is None else numbers[design.weights]
        return encode_rows(dense=self.terms, target=target, weights=weights)


def find_in_place(design: Design, source: Source, table: Table) -> InPlace | None:
    """Return None unless each row has all its terms side by side."""
    if table.sparse is not None or not table.in_memory:
        return None
    if design.matrix_width:
        assert isinstance(source, Matrix)
        assert source.beside is not None
        batches = list(islice(source.beside.batches(design.columns), 2))
        terms = source.values
    elif is_linear(design):
        batches = list(islice(table.batches(), 2))
        terms = _join_columns([batches[0].numbers[name] for name in _slope_names(design)])
    else:
        return None
    if terms is None or [batch.size for batch in batches] != [len(terms)]:
        return None
    return InPlace(terms, batches) if can_stay_in_place(terms) else None


def is_linear(design: Design) -> bool:
    """Whether the terms, after any intercept, are just some columns in order."""
    slopes = design.terms[int(design.intercept) :]
    return (
        0 < len(slopes) == len(design.variables) - 1
        and all(isinstance(node, Name) for node in design.variables)
        and all(term == (((i, 1),), ()) for i, term in enumerate(slopes))
    )


def target_design(design: Design) -> Design:
    """Return the design that reads only the target and the weights."""
    return replace(as_matrix_design(design, 1), matrix_width=0)


def _slope_names(design: Design) -> list[str]:
    return [node.name for node in design.variables[:-1] if isinstance(node, Name)]


def _join_columns(columns: Sequence[Floats]) -> Floats | None:
    """Return the array that these are the columns of, if there is one."""
    first = columns[0]
    address = first.ctypes.data
    for column in columns:
        is_alike = column.dtype == np.float64 and column.strides == first.strides
        if not is_alike or column.ctypes.data != address:
            return None
        address += column.itemsize
    strides = (first.strides[0], first.itemsize)
    return as_strided(first, (len(first), len(columns)), strides, writeable=False)
