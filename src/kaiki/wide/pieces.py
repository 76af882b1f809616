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
from kaiki.solve.basis import Basis, SparseRows
from kaiki.summary.census import Census, observed
from kaiki.summary.sparse import Piece, kept_rows

Pieces: TypeAlias = Callable[[], Iterable[Piece]]


def pieces_of(batches: Iterable[Batch], census: Census, basis: Basis) -> Iterator[Piece]:
    """The columns are the working features after any intercept, or the block. This marks the census's `filled`."""
    layout, design, frame = census.layout, census.layout.design, census.frame
    recoded, recode = None, []
    for batch, rows in observed(design, batches):
        if not rows.values.shape[1]:
            continue
        if batch is not recoded:
            recoded, recode = batch, level_codes(design, layout.levels, batch)
        codes = rows.recode(recode)
        for block in layout.blocks[1:]:
            census.filled[block.start + layout.cell_codes(block.categories, codes)] = True
        if design.matrix_width:
            matrix = kept_rows(batch, rows)
        else:
            matrix = _compressed(
                basis.rows(rows.values, codes), len(basis.features) - 1, design.intercept
            )
        target = (rows.values[len(design.variables) - 1] - basis.target_centre) * frame.scale[-1]
        yield Piece.of(matrix, target, rows, frame)


def _compressed(rows: SparseRows, width: int, first: int) -> Any:
    size = rows.values.shape[1]
    columns = np.concatenate(
        [rows.fixed[:, None].repeat(size, axis=1), rows.varying], dtype=np.int32, casting="unsafe"
    )
    stored = ((columns >= first) & (rows.values != 0)).T
    starts = np.append(0, stored.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array(
        (rows.values.T[stored], columns.T[stored] - first, starts), (size, width - first)
    )


def shifted(piece: Piece, shift: Floats) -> Piece:
    """With `shift` subtracted from every row."""
    columns, size = np.flatnonzero(shift), len(piece.target)
    parts = (
        np.tile(shift[columns], size),
        np.tile(columns, size),
        np.arange(size + 1) * len(columns),
    )
    return piece._replace(matrix=piece.matrix - sparse.csr_array(parts, piece.matrix.shape))


@contextmanager
def held(pieces: Iterable[Piece], in_memory: bool) -> Iterator[Pieces]:
    """As one piece if the table is in memory, and otherwise in a temporary file."""
    if in_memory and len(pieces := list(pieces)) > 1:
        matrices, targets, weights = zip(*pieces, strict=True)
        pieces = [
            Piece(sparse.vstack(matrices, "csr"), np.concatenate(targets), np.concatenate(weights))
        ]
        del matrices
    with nullcontext(pieces.__iter__) if in_memory else recorded(pieces) as read:
        yield read
