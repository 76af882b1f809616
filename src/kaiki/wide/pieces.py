"""A table's terms as sparse rows, held where a pass over them is quick."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kaiki.data import Batch
from kaiki.data.passes import recorded
from kaiki.formula.rows import level_codes
from kaiki.numerics.arrays import Floats
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import DesignMatrix, RowEncoder
from kaiki.summary.sparse import SparseRows, observed_matrix
from kaiki.summary.summary import Summary
from kaiki.summary.wide import iterate_observations

Pieces: TypeAlias = Callable[[], Iterable[SparseRows]]


def pieces_of(batches: Iterable[Batch], summary: Summary, basis: Basis) -> Iterator[SparseRows]:
    """The columns are the working features after any intercept, or the block. This marks the summary's `filled`."""
    layout, design, scaling = summary.layout, summary.design, summary.scaling
    encoder = RowEncoder(basis)
    recoded, recode = None, []
    for batch, rows in iterate_observations(design, batches):
        if not rows.values.shape[1]:
            continue
        if batch is not recoded:
            recoded, recode = batch, level_codes(design, layout.levels, batch)
        codes = rows.recode(recode)
        for block in layout.blocks[1:]:
            summary.filled[block.start + layout.cell_codes(block.categories, codes)] = True
        if design.matrix_width:
            matrix = observed_matrix(batch, rows)
        else:
            matrix = _compressed(
                encoder.encode(rows.values, codes), len(basis.features) - 1, design.intercept
            )
        target = (rows.values[len(design.variables) - 1] - basis.target_centre[0]) * scaling.scale[
            -1
        ]
        yield SparseRows(matrix, target, scaling.scale_weights(rows.weights))


def _compressed(rows: DesignMatrix, width: int, first: int) -> Any:
    size = rows.values.shape[1]
    columns = np.concatenate(
        [rows.fixed[:, None].repeat(size, axis=1), rows.varying], dtype=np.int32, casting="unsafe"
    )
    stored = ((columns >= first) & (rows.values != 0)).T
    starts = np.append(0, stored.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array(
        (rows.values.T[stored], columns.T[stored] - first, starts), (size, width - first)
    )


def shifted(piece: SparseRows, shift: Floats) -> SparseRows:
    """With `shift` subtracted from every row."""
    columns, size = np.flatnonzero(shift), len(piece.target)
    parts = (
        np.tile(shift[columns], size),
        np.tile(columns, size),
        np.arange(size + 1) * len(columns),
    )
    return piece._replace(matrix=piece.matrix - sparse.csr_array(parts, piece.matrix.shape))


@contextmanager
def held(pieces: Iterable[SparseRows], in_memory: bool) -> Iterator[Pieces]:
    """As one piece if the table is in memory, and otherwise in a temporary file."""
    if in_memory and len(pieces := list(pieces)) > 1:
        matrices, targets, weights = zip(*pieces, strict=True)
        pieces = [
            SparseRows(
                sparse.vstack(matrices, "csr"), np.concatenate(targets), np.concatenate(weights)
            )
        ]
        del matrices
    with nullcontext(pieces.__iter__) if in_memory else recorded(pieces) as read:
        yield read
