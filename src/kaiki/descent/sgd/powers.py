"""Making the powers of each variable orthogonal, as `poly` does in R.

Even centred, x³ and x⁵ are so alike that a descent would crawl. This is a scaling of one variable's
columns: it does not look at other variables, or at the target.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kaiki.descent.sgd.coordinates import Coordinates
from kaiki.descent.sgd.shuffle import ShuffleBuffer
from kaiki.kernels.sgd_rows import dense_part, row_weights, with_arrays
from kaiki.kernels.sgd_rule import EncodedRows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import split_into_chunks

_DEPENDENT = 1e-10  # a power with less than this share of its size left repeats the lower ones


@dataclass(frozen=True)
class OrthogonalPowers:
    """For each variable: its powers' positions in θ, and the R with powers = new columns · R."""

    families: list[tuple[Ints, Floats]]

    @staticmethod
    def find(coordinates: Coordinates, buffer: ShuffleBuffer) -> OrthogonalPowers:
        by_variable: dict[int, list[int]] = {}
        for (powers, cell), position in zip(
            coordinates.basis.terms, coordinates.positions.tolist(), strict=False
        ):
            if len(powers) == 1 and not cell:
                by_variable.setdefault(powers[0][0], []).append(position)
        families = []
        for positions in by_variable.values():
            if len(positions) > 1:
                factor = _factorise(buffer, np.array(positions), coordinates.design.intercept)
                families.append((np.array(positions[: len(factor)], np.intp), factor))
        return OrthogonalPowers(families)

    def transform(self, rows: EncodedRows) -> EncodedRows:
        dense = dense_part(rows).copy()
        for positions, factor in self.families:
            dense[:, positions - 1] = dense[:, positions - 1] @ np.linalg.inv(factor)
        return with_arrays(rows, dense=dense)

    def from_powers(self, theta: Floats) -> Floats:
        result = theta.copy()
        for positions, factor in self.families:
            result[..., positions] = theta[..., positions] @ factor.T
        return result

    def to_powers(self, theta: Floats) -> Floats:
        result = theta.copy()
        for positions, factor in self.families:
            result[..., positions] = theta[..., positions] @ np.linalg.inv(factor).T
        return result


def _factorise(buffer: ShuffleBuffer, positions: Ints, intercept: bool) -> Floats:
    """Return the QR factorisation's R, for as many powers as do not repeat the lower ones."""
    first = int(intercept)
    size = first + len(positions)
    factor: Any = np.zeros((size, size))
    for rows in buffer:
        roots = np.sqrt(row_weights(rows) / buffer.row_count)
        for span in split_into_chunks(slice(0, len(roots)), size):
            columns = np.ones((span.stop - span.start, size))
            columns[:, first:] = dense_part(rows)[span, positions - 1]
            factor = np.linalg.qr(np.vstack([factor, columns * roots[span, None]]), mode="r")
    is_new = np.abs(factor.diagonal()) > _DEPENDENT * np.linalg.norm(factor, axis=0)
    kept = slice(first, int(is_new.cumprod().sum()))
    leading: Floats = factor[kept, kept]
    return leading
