"""A table's terms as sparse rows, held where a pass over them is quick."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kaiki.data import Batch
from kaiki.data.passes import recorded
from kaiki.formula.rows import level_codes
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import DesignMatrix, RowEncoder
from kaiki.summary.sparse import SparseRows, observed_matrix
from kaiki.summary.summary import Summary
from kaiki.summary.wide import iterate_observations

Pieces: TypeAlias = Callable[[], Iterable[SparseRows]]


def encode_pieces(batches: Iterable[Batch], summary: Summary, basis: Basis) -> Iterator[SparseRows]:
    """Yield the working features after any intercept, or a matrix's own columns.

    This also marks the cells that have rows in `summary.filled`.
    """
    layout = summary.layout
    design = summary.design
    scaling = summary.scaling
    encoder = RowEncoder(basis)
    last_batch = None
    recodings = []
    for batch, rows in iterate_observations(design, batches):
        if not rows.values.shape[1]:
            continue
        if batch is not last_batch:
            last_batch = batch
            recodings = level_codes(design, layout.levels, batch)
        codes = rows.recode(recodings)
        for block in layout.blocks[1:]:
            summary.filled[block.start + layout.cell_codes(block.categories, codes)] = True
        if design.matrix_width:
            matrix = observed_matrix(batch, rows)
        else:
            encoded = encoder.encode(rows.values, codes)
            matrix = _compress(encoded, width=len(basis.terms), first=int(design.intercept))
        target = rows.values[len(design.variables) - 1] - basis.target_centre[0]
        yield SparseRows(matrix, target * scaling.scale[-1], scaling.scale_weights(rows.weights))


def _compress(rows: DesignMatrix, *, width: int, first: int) -> Any:
    """Return the columns from `first` on, in CSR form."""
    size = rows.values.shape[1]
    fixed = rows.fixed[:, None].repeat(size, axis=1)
    columns = np.concatenate([fixed, rows.varying], dtype=np.int32, casting="unsafe")
    stored = ((columns >= first) & (rows.values != 0)).T
    starts = np.append(0, stored.sum(axis=1).cumsum()).astype(np.int32)
    arrays = (rows.values.T[stored], columns.T[stored] - first, starts)
    return sparse.csr_array(arrays, shape=(size, width - first))


@contextmanager
def hold(pieces: Iterable[SparseRows], *, in_memory: bool) -> Iterator[Pieces]:
    """Keep the rows for many passes: as one piece in memory, or else in a temporary file."""
    if in_memory:
        yield _join(list(pieces)).__iter__
    else:
        with recorded(pieces) as read:
            yield read


def _join(pieces: list[SparseRows]) -> list[SparseRows]:
    if len(pieces) <= 1:
        return pieces
    matrices, targets, weights = zip(*pieces, strict=True)
    matrix = sparse.vstack(matrices, "csr")
    return [SparseRows(matrix, np.concatenate(targets), np.concatenate(weights))]
