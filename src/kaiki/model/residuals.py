"""One more pass over a model's own rows, for what its summary cannot tell.

The caller gives a function that measures a `Chunk` of the rows. Measurements of consecutive chunks
must add with `+`. The function may run on any thread, so it takes its long products with `dot`:
where the result is small, `@` keeps the other threads waiting.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from kaiki.data import Batch
from kaiki.errors import DataError, PrecisionError, UsageError, counted
from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.model.absorbed import AbsorbedLevels
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.threads import map_threads, serial_blas, split_into_chunks
from kaiki.solve.design_matrix import DesignMatrix, RowEncoder

_UNIT_LEVERAGE = 1e-12  # a row whose leverage is this near 1 has a coefficient to itself
_FEW_TERMS = 100  # up to this many, threads share the rows. With more, BLAS shares each product
_LEAST_THREAD_ROWS = 2**14
# The rows' residual sum must match the model's to this share, unless the fit is nearly perfect:
# sigma is then below the second share of the target's standard deviation.
_SAME_RESIDUALS = 1e-4
_NEARLY_PERFECT = 1e-7
_MOST_CANCELLATION = 1e10  # terms this many times the size of the residuals leave them 5 digits


class Addable(Protocol):
    def __add__(self, later: Self, /) -> Self: ...


Measurement = TypeVar("Measurement", bound=Addable)


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """Some consecutive observations of a fit. They run along the last axis of each array."""

    batch: Batch
    start: int  # how many rows of the table come before the batch
    thread: int  # which of the threads' shares of the batch it is in, from 0
    rows: Rows
    features: DesignMatrix  # the working features
    fitted: Floats  # centred and scaled as the working target is
    residual: Floats  # in the user's units
    roots: Floats  # √w, in scaled units
    qe: Floats  # (terms + 1, rows): q, and last e
    absorbed: AbsorbedLevels | None
    levels: Sequence[Ints]  # each row's in each absorbed category. `qe` and `fitted` allow for them

    @cached_property
    def leverage(self) -> Floats:
        leverage: Floats = np.einsum("ij,ij->j", self.q, self.q)
        if self.absorbed is not None:
            leverage += self.roots**2 * self.absorbed.leverage(self.levels)
        return np.minimum(leverage, 1)

    @cached_property
    def one_minus_leverage(self) -> Floats:
        """Or infinity where that is 0, since it is always a divisor."""
        rest = 1 - self.leverage
        rest[rest < _UNIT_LEVERAGE] = np.inf
        return rest

    @property
    def alone(self) -> Ints:
        """The rows of leverage 1. Each has a coefficient to itself, and so no residual."""
        return np.flatnonzero(np.isinf(self.one_minus_leverage))

    @property
    def q(self) -> Floats:
        """√w times the features, on orthonormal axes."""
        return self.qe[:-1]

    @property
    def e(self) -> Floats:
        """√w times the residuals, in units of sigma."""
        e: Floats = self.qe[-1]
        return e

    def table_positions(self) -> Ints:
        """Return where each row stands in the whole table."""
        return self.start + self.rows.positions_of(np.arange(len(self.e)))


@np.errstate(all="ignore")
def measure_residuals(
    fit: Fit,
    batches: Iterable[Batch],
    measure: Callable[[Chunk], Measurement],
    *,
    whole_table: bool = True,
) -> Measurement:
    """Return the sum of the measurements of all chunks.

    Batches that are said to be the `whole_table` are checked to be the rows that were fitted.
    """
    fit.summary.require_gram("Diagnostics and pictures")
    if whole_table and fit.summary.stats.forgotten.any():
        raise UsageError(
            "This model has partly forgotten its earlier rows, so it cannot be checked against "
            "them. Fit the recent rows by themselves, and check that fit."
        )
    has_few_terms = len(fit.solution.basis.terms) <= _FEW_TERMS

    def measure_chunk(chunk: Chunk) -> _Sums[Measurement]:
        return _Sums(len(chunk.e), float(chunk.e @ chunk.e), measure(chunk))

    @np.errstate(all="ignore")
    def measure_range(batch: Batch, start: int, span: slice) -> _Sums[Measurement] | None:
        chunks = _make_chunks(fit, batch, start, span)
        return _add_up(map(measure_chunk, chunks))

    def measure_batches() -> Iterator[_Sums[Measurement] | None]:
        start = 0
        for batch in batches:
            work = partial(measure_range, batch, start)
            yield from map_threads(work, batch.size, _LEAST_THREAD_ROWS, serial=not has_few_terms)
            start += batch.size

    with serial_blas(has_few_terms):
        total = _add_up(measure_batches())
    count = 0 if total is None else total.count
    if total is None or (whole_table and count != fit.results.n):
        raise _other_rows(f"there are {counted(count, 'row')}, and it has {fit.results.n:,}")
    if whole_table:
        _require_same_residuals(fit, total.squares)
    return total.measurement


@dataclass(frozen=True)
class _Sums(Generic[Measurement]):
    count: int
    squares: float  # Σe², which should come to the residual degrees of freedom
    measurement: Measurement


def _add_up(parts: Iterable[_Sums[Measurement] | None]) -> _Sums[Measurement] | None:
    total = None
    for part in parts:
        if total is None or part is None:
            total = total or part
            continue
        total = _Sums(
            total.count + part.count,
            total.squares + part.squares,
            total.measurement + part.measurement,
        )
    return total


def _make_chunks(fit: Fit, batch: Batch, start: int, whole: slice) -> Iterator[Chunk]:
    solution = fit.solution
    scaling = solution.basis.scaling
    form = solution.predicting_form
    form_encoder = None if form.basis is solution.basis else RowEncoder(form.basis)
    # One product turns a row's features into its q and its fitted value.
    axes = np.vstack([solution.inverse_cholesky[0], solution.working])
    recodings = level_codes(fit.design, fit.summary.layout.levels, batch)
    absorbed = fit.absorbed
    find_levels = None if absorbed is None else absorbed.level_finder(batch)
    per_sigma = np.sqrt(fit.results.df_resid / solution.rss[0]) if fit.results.sigma > 0 else 0
    thread = round(whole.start / max(whole.stop - whole.start, 1))  # the shares are nearly equal

    for span in split_into_chunks(whole, 2 * len(axes)):
        rows = observations(fit.design, batch, span)
        codes = rows.recode(recodings)
        levels = [] if find_levels is None else find_levels(rows.positions)
        if any((column < 0).any() for column in [*codes, *levels]):
            raise _other_rows("they hold a level that it never saw")
        if not rows.values.shape[1]:
            continue

        features = solution.encoder.encode(rows.values, codes)
        if len(features.varying):
            qe = features.dot(axes.T).T
        else:
            qe = axes[:, features.fixed] @ features.values
        if form_encoder is None:
            fitted = qe[-1].copy()
        else:
            fitted = form_encoder.encode(rows.values, codes).dot(form.coefficients[0])
        if absorbed is not None:
            offset = absorbed.offset(levels).T
            qe -= offset
            fitted -= offset[-1]
        target = rows.values[scaling.variable_count - 1]
        residual = (target - solution.basis.target_centre[0]) * scaling.scale[-1] - fitted
        qe[-1] = residual * per_sigma

        roots = np.ones(len(fitted))
        if rows.weights is not None:
            roots = np.sqrt(rows.weights) * 2.0**-scaling.weight_exponent
            qe *= roots
        yield Chunk(
            batch=batch,
            start=start,
            thread=thread,
            rows=rows,
            features=features,
            fitted=fitted,
            residual=residual / scaling.scale[-1],
            roots=roots,
            qe=qe,
            absorbed=absorbed,
            levels=levels,
        )


def _require_same_residuals(fit: Fit, squares: float) -> None:
    results = fit.results
    if not results.sigma > _NEARLY_PERFECT * fit.summary.moments.std[0, -1]:
        return
    if abs(squares / results.df_resid - 1) <= _SAME_RESIDUALS:
        return

    solution = fit.solution
    gram = fit.summary.gram.values.hi
    term_squares = solution.basis.working_from_summary(gram).sandwich_diagonal(gram)[0, :-1]
    if solution.working[0] ** 2 @ term_squares > _MOST_CANCELLATION**2 * solution.rss[0]:
        raise PrecisionError(
            "The terms cancel one another so nearly that each row's residual cannot be found, as "
            "robust errors and diagnostics need. Use a lower degree, or leave out one of the terms "
            "that nearly repeat others."
        )
    raise _other_rows("their residuals differ from its own")


def _other_rows(reason: str) -> DataError:
    return DataError(
        f"These are not the rows that the model was fitted on: {reason}. To judge it on new rows, "
        "use score."
    )
