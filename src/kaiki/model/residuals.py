"""One pass over a model's own rows, which gathers what the diagnostics need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch
from kaiki.errors import DataError, counted
from kaiki.formula.rows import Rows, observations, places
from kaiki.model.fitted import Fitted
from kaiki.solve.basis import SparseRows
from kaiki.solve.scaling import inverse
from kaiki.summary.extended import Floats, Ints
from kaiki.summary.threads import chunks, serial_blas

_ALONE = 1e-12  # a row whose leverage is this near 1 has a coefficient to itself, and so no residual


class Piece(NamedTuple):
    """Some consecutive rows of a fit."""

    e: Floats  # the weighted residuals, in units of sigma
    q: Floats  # the weighted features on orthonormal axes, one row each
    room: Floats  # 1 less the leverage, or infinity where that is 0
    roots: Floats  # of the weights, which sum to 1 over the table
    z: Floats  # each variable and last the fitted value, less its mean and over its spread
    features: SparseRows
    studentized: Floats  # externally
    cooks_distance: Floats
    place: Callable[[int], Callable[[], str]]  # for a row, a function that says where it stands; that may be slow


class Residuals:
    """Gathers the robust errors, and shows each piece of the table to some `watchers`."""

    def __init__(self, model: Fitted, *, per_row: bool, watchers: Sequence[Callable[[Piece], None]] = ()) -> None:
        self.model, self.size, self.watchers = model, len(model.solution.coef), watchers
        self.per_row: list[list[NDArray[Any]]] | None = [] if per_row else None
        self.position, self.n, self.squares = 0, 0, 0.0
        # For HC3: Σq·q'·e²/(1 - h)², and Σq·q' over the rows for which that is undefined.
        self.meat, self.alone = np.zeros((2, self.size, self.size))

    @np.errstate(all="ignore")
    def add(self, batch: Batch) -> None:
        model = self.model
        recode = places(model.design, model.summary.layout.levels, batch)
        for span in chunks(slice(0, batch.size), 4 * self.size):
            rows = observations(model.design, batch, span)
            codes = rows.placed(recode)
            if any((column < 0).any() for column in codes):
                raise self._other_rows("they hold a level that it never saw")
            if rows.values.shape[1]:
                self._add(rows, codes, batch)
        self.position += batch.size

    def over(self, batches: Iterable[Batch]) -> Residuals:
        """Add a whole table, which must be the one that the model was fitted on."""
        model = self.model
        with serial_blas(self.size <= 100):
            for batch in batches:
                self.add(batch)
        if self.n != model.n:
            raise self._other_rows(f"there are {counted(self.n, 'row')}, and it has {model.n:,}")
        if model.sigma > 1e-7 * model.summary.moments()[1][0, -1] and abs(self.squares / model.df_resid - 1) > 1e-4:
            raise self._other_rows("their residuals differ from its own")
        return self

    def _add(self, rows: Rows, codes: list[Ints], batch: Batch) -> None:
        model, solution, frame = self.model, self.model.solution, self.model.summary.frame
        values, features = rows.values[: len(frame.exponent)], solution.basis.rows(rows.values, codes)
        fitted, q = features.dot(solution.working), features.dot(solution.whitening.T)
        residual = (values[-1] - solution.basis.target_centre) * frame.scale[-1] - fitted
        roots = np.ones(len(q)) if rows.weights is None else np.sqrt(rows.weights) * 2.0**-frame.weight_exponent
        q *= roots[:, None]
        e = residual * roots * (np.sqrt(model.df_resid / solution.residual) if model.sigma > 0 else 0)
        leverage = np.minimum(np.einsum("ij,ij->i", q, q), 1)
        alone = 1 - leverage < _ALONE
        room = np.where(alone, np.inf, 1 - leverage)

        self.n, self.squares = self.n + len(e), self.squares + e @ e
        scaled = q * (e / room)[:, None]
        self.meat += scaled.T @ scaled
        self.alone += q[alone].T @ q[alone]

        internal = np.where(alone | (not model.sigma > 0), np.nan, e / np.sqrt(room))
        external = internal * np.sqrt((model.df_resid - 1) / np.maximum(model.df_resid - internal**2, 0))
        cooks = internal**2 * leverage / room / self.size
        at = rows.positions_of(np.arange(len(e)))
        if self.per_row is not None:
            self.per_row.append([self.position + at, residual / frame.scale[-1], leverage, internal, external, cooks])
        if self.watchers:
            (mean,), (spread,) = model.summary.moments()
            z = np.vstack([values[:-1], fitted / frame.scale[-1] + solution.basis.target_centre]) - mean[:, None]
            z *= inverse(spread)[:, None]
            shares = roots / np.sqrt(model.summary.products.hi[0, 0, 0])
            piece = Piece(e, q, room, shares, z, features, external, cooks, lambda i: partial(batch.locate, int(at[i])))
            for watch in self.watchers:
                watch(piece)

    def robust_stderr(self) -> Floats:
        """HC3 (MacKinnon and White, 1985), for each of the model's terms."""
        solution, basis = self.model.solution, self.model.solution.basis
        whitening = np.pad(solution.whitening.T, ((0, 1), (0, 0)))[None]
        axes = basis.to_raw(whitening).apply(whitening)[0, :-1]
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        ratio, undefined = (np.einsum("ij,ij->i", axes @ matrix, axes) for matrix in (self.meat, self.alone))
        classical = solution.unit_stderr * np.sqrt(
            solution.residual / self.model.df_resid if self.model.df_resid else np.nan
        )
        result = np.full(len(basis.kept), np.nan)
        result[basis.kept] = np.where(undefined > 1e-9, np.nan, classical * np.sqrt(np.abs(ratio)))
        return result

    def _other_rows(self, reason: str) -> DataError:
        return DataError(
            f"These are not the rows that the model was fitted on: {reason}. To judge it on new rows, use score."
        )
