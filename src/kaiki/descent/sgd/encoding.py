"""From a table to the rows that the update reads, with weights that average 1."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kaiki.data import Batch
from kaiki.data.passes import Table
from kaiki.descent.sgd.coordinates import Coordinates
from kaiki.descent.sgd.in_place import InPlace
from kaiki.descent.sgd.shuffle import ShuffleBuffer, fill_buffer
from kaiki.formula.design import Design
from kaiki.formula.matrix import as_matrix_design, read_as_matrix
from kaiki.formula.rows import level_codes, observations
from kaiki.kernels.sgd_rows import encode_rows, with_arrays
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import split_into_chunks
from kaiki.solve.design_matrix import RowEncoder
from kaiki.solve.iterative.columns import subtract_centres


@contextmanager
def open_rows(
    table: Table,
    in_place: InPlace | None,
    coordinates: Coordinates,
    row_count: int,
    random: np.random.Generator,
) -> Iterator[ShuffleBuffer]:
    design = coordinates.design
    target_centre = float(coordinates.basis.target_centre[0])
    if in_place is not None:
        yield _normalise_weights(ShuffleBuffer.of(in_place.encode(design, target_centre)))
    elif design.matrix_width or table.sparse is not None:
        yield _normalise_weights(ShuffleBuffer.of(_read_sparse(design, table, target_centre)))
    else:
        packer = _Packer(coordinates)
        blocks = (block for batch in table.batches() for block in packer.pack(batch))
        shape = (row_count, packer.width)
        with fill_buffer(blocks, shape, packer.unpack, random, in_memory=table.in_memory) as buffer:
            yield _normalise_weights(buffer)


def subtract_from_sparse(rows: EncodedRows, centres: Floats) -> EncodedRows:
    """Return the rows with a centre subtracted from each sparse column, which fills its zeros."""
    from scipy import sparse

    arrays = (rows.values, rows.columns.view(np.int32), rows.starts)
    matrix = sparse.csr_array(arrays, (len(rows.target), len(centres)))
    result = subtract_centres(matrix, centres)
    return with_arrays(rows, sparse=(result.indptr, result.indices, result.data))


def _read_sparse(design: Design, table: Table, target_centre: float) -> EncodedRows:
    from scipy import sparse

    table = read_as_matrix(design, table)
    matrices: list[Any] = []
    targets = []
    weights = []
    for batch in table.batches():
        rows = observations(as_matrix_design(design, batch.matrix.shape[1]), batch, slice(None))
        is_whole = rows.values.shape[1] == batch.size
        matrices.append(batch.matrix if is_whole else batch.matrix[rows.positions])
        targets.append(rows.values[0] - target_centre)
        if rows.weights is not None:
            weights.append(rows.weights)
    matrix = matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, "csr")
    return encode_rows(
        sparse=(matrix.indptr, matrix.indices, matrix.data),
        target=np.concatenate(targets),
        weights=np.concatenate(weights) if weights else None,
    )


def _normalise_weights(buffer: ShuffleBuffer) -> ShuffleBuffer:
    if not len(buffer.load(0).weights):
        return buffer
    mean = sum(float(np.sum(rows.weights / buffer.row_count)) for rows in buffer)
    return buffer.map(lambda rows: with_arrays(rows, weights=rows.weights / mean))


class _Packer:
    """A packed row has its dense values, its slots' values and columns, its target and weight."""

    def __init__(self, coordinates: Coordinates) -> None:
        self._basis = coordinates.encoding_basis
        self._design = coordinates.design
        self._encoder = RowEncoder(self._basis)
        dense_count = sum(not feature.cell for feature in self._basis.terms)
        self._dense_count = dense_count - int(self._design.intercept)
        self._slot_count = sum(map(len, self._encoder.positions_by_cell()))
        self._column_of = np.append(coordinates.positions - 1 - self._dense_count, 0)
        self.width = self._dense_count + 2 * self._slot_count + 2

    def pack(self, batch: Batch) -> Iterator[Floats]:
        design = self._design
        recodings = level_codes(design, self._basis.layout.levels, batch)
        for span in split_into_chunks(slice(0, batch.size), len(design.terms)):
            rows = observations(design, batch, span)
            values, fixed, varying = self._encoder.encode(rows.values, rows.recode(recodings))
            target = rows.values[len(design.variables) - 1] - self._basis.target_centre
            parts = [
                values[int(design.intercept) : len(fixed)],
                values[len(fixed) :] * (varying >= 0),
                self._column_of[varying],
                target,
                np.ones(len(target)) if rows.weights is None else rows.weights,
            ]
            yield np.vstack(parts).T

    def unpack(self, packed: Floats) -> EncodedRows:
        dense, values, columns = np.split(
            packed[:, :-2], [self._dense_count, self._dense_count + self._slot_count], axis=1
        )
        starts: Ints = np.arange(len(packed) + 1) * self._slot_count
        return encode_rows(
            dense=dense,
            sparse=(starts, columns.ravel(), values.ravel()) if self._slot_count else None,
            target=packed[:, -2],
            weights=None if self._design.weights is None else packed[:, -1],
        )
