"""One pass over a model's own rows. Each piece of them is measured, and the measurements are added up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import iadd
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Batch
from kaiki.errors import DataError, PrecisionError, counted
from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.model.covariance import Covariance, standard_errors
from kaiki.model.fitted import Fitted
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import map_threads, serial_blas, split_into_chunks
from kaiki.solve.basis import SparseRows

_ALONE = (
    1e-12  # a row whose leverage is this near 1 has a coefficient to itself, and so no residual
)
_MOST_CANCELLATION = 1e10  # terms this many times the size of the residuals leave them 5 digits
_NARROW = 100  # up to this many terms, threads share the rows. Past it, BLAS shares each product.


class Piece(NamedTuple):
    """Some consecutive rows of a fit. They run along the last axis of each array."""

    batch: Batch
    start: int  # how many rows of the table come before the batch
    rows: Rows
    features: SparseRows
    fitted: Floats  # centred and scaled as the working target is
    residual: Floats  # in the user's units
    roots: Floats  # of the weights, in the summary's units
    qe: Floats  # q, and last e
    leverage: Floats
    room: Floats  # 1 less the leverage, or infinity where that is 0

    @property
    def q(self) -> Floats:
        """The weighted features on orthonormal axes."""
        return self.qe[:-1]

    @property
    def e(self) -> Floats:
        """The weighted residuals, in units of sigma."""
        e: Floats = self.qe[-1]
        return e

    def place(self, row: int) -> Callable[[], str]:
        """A function that says where a row stands, which may be slow to find."""
        return partial(self.batch.locate, int(self.rows.positions_of(np.array(row))))


class ByRow(NamedTuple):
    """As in `Diagnostics`."""

    rows: Ints
    residuals: Floats
    leverage: Floats
    studentized_internal: Floats
    studentized_external: Floats
    cooks_distance: Floats

    @staticmethod
    def of(model: Fitted, piece: Piece) -> ByRow:
        internal = piece.e / np.sqrt(piece.room)
        internal[np.isinf(piece.room) | (not model.sigma > 0)] = np.nan
        squared = internal * internal
        external = internal * np.sqrt(
            (model.df_resid - 1) / np.maximum(model.df_resid - squared, 0)
        )
        cooks = squared * piece.leverage / piece.room / len(piece.q)
        rows = piece.start + piece.rows.positions_of(np.arange(len(cooks)))
        return ByRow(rows, piece.residual, piece.leverage, internal, external, cooks)


# From a piece to some things that `+=` joins to those of the rows before it. It may run on any thread, and
# so takes its long products with `dot`: where the result is small, `@` keeps the other threads waiting.
Measure: TypeAlias = Callable[[Piece], tuple[Any, ...]]


class Residuals:
    """Gathers what the robust errors need, and the `totals` of any further `measure`."""

    def __init__(
        self, model: Fitted, *, per_row: bool, measure: Measure = lambda piece: ()
    ) -> None:
        self._model, self._per_row, self._measure = model, per_row, measure
        self._narrow = len(model.solution.working) <= _NARROW

    @np.errstate(all="ignore")
    def over(self, batches: Iterable[Batch], *, whole: bool = True) -> Residuals:
        """Read the table that the model was fitted on, which is checked if it is said to be `whole`."""
        model = self._model
        with serial_blas(self._narrow):
            sums = _total(self._shares(batches))
        n = sums[0] if sums else 0
        if whole and n != model.n:
            raise _other_rows(f"there are {counted(n, 'row')}, and it has {model.n:,}")
        _, squares, self._meat, self._alone, self._by_row, *self.totals = sums
        telling = whole and model.sigma > 1e-7 * model.summary.moments()[1][0, -1]
        if telling and abs(squares / model.df_resid - 1) > 1e-4:
            _require_measurable(model)
            raise _other_rows("their residuals differ from its own")
        return self

    def by_row(self) -> ByRow:
        """Only with `per_row`."""
        return ByRow(*map(np.concatenate, zip(*self._by_row, strict=True)))

    def covariance(self) -> Covariance:
        return Covariance(meat=self._meat, undefined=self._alone)

    @np.errstate(all="ignore")
    def robust_stderr(self) -> Floats:
        """HC3, for each of the model's terms."""
        return standard_errors(self._model.solution, self.covariance(), self._model.df_resid)

    def _shares(self, batches: Iterable[Batch]) -> Iterator[tuple[Any, ...]]:
        start = 0
        for batch in batches:
            yield from map_threads(
                partial(self._range, batch, start), batch.size, 2**14 if self._narrow else 2**62
            )
            start += batch.size

    @np.errstate(all="ignore")
    def _range(self, batch: Batch, start: int, span: slice) -> tuple[Any, ...]:
        return _total(map(self._measured, _pieces(self._model, batch, start, span)))

    def _measured(self, piece: Piece) -> tuple[Any, ...]:
        """HC3 needs Σq·q'·e²/(1 - h)², and Σq·q' over the rows for which that is undefined."""
        scaled, alone = (
            piece.q * (piece.e / piece.room),
            piece.q[:, np.flatnonzero(np.isinf(piece.room))],
        )
        by_row = [ByRow.of(self._model, piece)] if self._per_row else []
        return (
            len(piece.e),
            piece.e @ piece.e,
            scaled.dot(scaled.T),
            alone @ alone.T,
            by_row,
            *self._measure(piece),
        )


def _pieces(model: Fitted, batch: Batch, start: int, whole: slice) -> Iterator[Piece]:
    solution, frame, (basis, coefficients) = (
        model.solution,
        model.summary.frame,
        model.solution.equation,
    )
    axes = np.vstack(
        [solution.whitening, solution.working]
    )  # from a row's features to its q and its fitted value
    recode = level_codes(model.design, model.summary.layout.levels, batch)
    per_sigma = np.sqrt(model.df_resid / solution.residual) if model.sigma > 0 else 0
    for span in split_into_chunks(whole, 2 * len(axes)):
        rows = observations(model.design, batch, span)
        codes = rows.recode(recode)
        if any((column < 0).any() for column in codes):
            raise _other_rows("they hold a level that it never saw")
        if not rows.values.shape[1]:
            continue
        features = solution.basis.rows(rows.values, codes)
        qe = (
            features.dot(axes.T).T
            if len(features.varying)
            else axes[:, features.fixed] @ features.values
        )
        fitted = (
            qe[-1].copy()
            if basis is solution.basis
            else basis.rows(rows.values, codes).dot(coefficients)
        )
        target = rows.values[len(frame.exponent) - 1]
        residual = (target - solution.basis.target_centre) * frame.scale[-1] - fitted
        qe[-1], roots = residual * per_sigma, np.ones(len(fitted))
        if rows.weights is not None:
            roots = np.sqrt(rows.weights) * 2.0**-frame.weight_exponent
            qe *= roots
        leverage = np.minimum(np.einsum("ij,ij->j", qe[:-1], qe[:-1]), 1)
        room = 1 - leverage
        room[room < _ALONE] = np.inf
        yield Piece(
            batch,
            start,
            rows,
            features,
            fitted,
            residual / frame.scale[-1],
            roots,
            qe,
            leverage,
            room,
        )


def _require_measurable(model: Fitted) -> None:
    """Refuse a fit whose terms cancel so far that floats cannot give each row's residual."""
    solution = model.solution
    gram = model.summary.products.hi
    squares = solution.basis.from_summary(gram).sandwich_diagonal(gram)[0, :-1]
    if solution.working**2 @ squares > _MOST_CANCELLATION**2 * solution.residual:
        raise PrecisionError(
            "The terms cancel one another so nearly that each row's residual cannot be found, as robust errors and "
            "diagnostics need. Use a lower degree, or leave out one of the terms that nearly repeat others."
        )


def _total(measurements: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Entry by entry. The total of no rows has no entries."""
    total: tuple[Any, ...] = ()
    for more in filter(None, measurements):
        total = tuple(map(iadd, total, more)) if total else more
    return total


def _other_rows(reason: str) -> DataError:
    return DataError(
        f"These are not the rows that the model was fitted on: {reason}. To judge it on new rows, use score."
    )
