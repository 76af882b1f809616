"""One pass over a model's own rows, which gathers what the diagnostics need."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch
from kaiki.errors import DataError, counted
from kaiki.formula.rows import Rows, observations, places
from kaiki.model.fitted import Fitted
from kaiki.summary.extended import Floats, Ints
from kaiki.summary.threads import chunks

MOST_INFLUENTIAL = 5
_ALONE = 1e-10  # a row whose leverage is this near 1 has a coefficient to itself, and so no residual


class Influence(NamedTuple):
    cooks_distance: float
    studentized: float  # externally
    leverage: float
    locate: Callable[[], str]


class Residuals:
    """Sums over q, a row's weighted features on orthonormal axes, and e, its weighted residual in units of sigma."""

    def __init__(self, model: Fitted, *, per_row: bool) -> None:
        self.model, self.size = model, len(model.solution.coef)
        variables = len(model.design.variables)
        self.per_row: list[list[NDArray[Any]]] | None = [] if per_row else None
        self.influential: list[Influence] = []
        self.n, self.squares = 0, 0.0
        self.pull = np.zeros(self.size)  # Σq·e, which is 0 at the optimum
        # For HC3: Σq·q'·e²/(1 - h)², and Σq·q' over the rows for which that is undefined.
        self.meat, self.alone = np.zeros((2, self.size, self.size))
        # For curvature: each variable's next two powers, and last the fitted value's, with q, one another and e.
        self.powers_on_terms, self.powers = np.zeros((variables, 2, self.size)), np.zeros((variables, 2, 3))
        # For unequal variance: the products of 1, the unweighted features, and the squared studentized residual.
        self.variance = np.zeros((self.size + 2, self.size + 2))
        # For autocorrelation: the sums of e and of q times the row before's, and that row.
        self.lagged, self.lagged_leverage, self._last = 0.0, 0.0, np.zeros(self.size + 1)
        self.tops = np.ones(variables, np.intp)  # the highest power of each variable in the model
        for term in model.design.terms:
            for variable, power in term.powers:
                self.tops[variable] = max(self.tops[variable], power)

    @np.errstate(all="ignore")
    def over(self, batches: Iterable[Batch]) -> Residuals:
        model, start = self.model, 0
        for batch in batches:
            recode = places(model.design, model.summary.layout.levels, batch)
            for span in chunks(slice(0, batch.size), 4 * self.size):
                rows = observations(model.design, batch, span)
                codes = [place[code] for place, code in zip(recode, rows.codes, strict=True)]
                if any((column < 0).any() for column in codes):
                    raise self._other_rows("they hold a level that it never saw")
                if rows.values.shape[1]:
                    self._add(rows, codes, batch, start)
            start += batch.size
        if self.n != model.n:
            raise self._other_rows(f"there are {counted(self.n, 'row')}, and it has {model.n:,}")
        if model.sigma > 1e-7 * model.summary.moments()[1][0, -1] and abs(self.squares / model.df_resid - 1) > 1e-4:
            raise self._other_rows("their residuals differ from its own")
        return self

    def _add(self, rows: Rows, codes: list[Ints], batch: Batch, start: int) -> None:
        model, solution, frame = self.model, self.model.solution, self.model.summary.frame
        values, features = rows.values[: len(self.tops)], solution.basis.rows(rows.values, codes)
        fitted, plain = features.dot(solution.working), features.dot(solution.whitening.T)
        roots = 1.0 if rows.weights is None else np.sqrt(rows.weights) * 2.0**-frame.weight_exponent
        residual = (values[-1] - solution.basis.target_centre) * frame.scale[-1] - fitted
        e = (
            residual * roots / np.sqrt(np.float64(solution.residual) / model.df_resid)
            if model.sigma > 0
            else 0 * residual
        )
        q = plain if rows.weights is None else plain * np.asarray(roots)[:, None]
        leverage = np.minimum(np.einsum("ij,ij->i", q, q), 1)
        alone = 1 - leverage < _ALONE
        room = np.where(alone, np.inf, 1 - leverage)

        self.n, self.squares = self.n + len(e), self.squares + e @ e
        self.pull += e @ q
        scaled = q * (e / room)[:, None]
        self.meat += scaled.T @ scaled
        self.alone += q[alone].T @ q[alone]
        beside = np.column_stack([np.ones(len(e)), plain, e * e / room])[~alone]
        self.variance += beside.T @ beside
        self.lagged += e[1:] @ e[:-1] + e[0] * self._last[-1]
        self.lagged_leverage += np.einsum("ij,ij->", q[1:], q[:-1]) + q[0] @ self._last[:-1]
        self._last = np.append(q[-1], e[-1])

        (mean,), (spread,) = model.summary.moments()
        z = np.vstack([values[:-1], fitted / frame.scale[-1] + solution.basis.target_centre])
        z = (z - mean[:, None]) / np.where(spread > 0, spread, 1)[:, None]
        powers = np.empty((len(z), 3, len(e)))
        for block, row, top in zip(powers, z, self.tops.tolist(), strict=True):
            block[0] = (row * row if top == 1 else row ** (top + 1)) * roots
            block[1], block[2] = block[0] * row, e
        self.powers_on_terms += (powers.reshape(-1, len(e)) @ q).reshape(len(z), 3, -1)[:, :2]
        self.powers += powers[:, :2] @ powers.mT

        internal = np.where(alone | (not model.sigma > 0), np.nan, e / np.sqrt(room))
        external = internal * np.sqrt((model.df_resid - 1) / np.maximum(model.df_resid - internal**2, 0))
        cooks = internal**2 * leverage / room / self.size
        positions = (
            np.arange(*rows.positions.indices(batch.size)) if isinstance(rows.positions, slice) else rows.positions
        )
        least = self.influential[-1].cooks_distance if len(self.influential) == MOST_INFLUENTIAL else 0
        rivals = np.flatnonzero(cooks > least)
        for i in rivals[np.argsort(-cooks[rivals], kind="stable")[:MOST_INFLUENTIAL]]:
            self.influential.append(
                Influence(cooks[i], external[i], leverage[i], partial(batch.locate, int(positions[i])))
            )
        self.influential = sorted(self.influential, key=lambda row: -row.cooks_distance)[:MOST_INFLUENTIAL]
        if self.per_row is not None:
            self.per_row.append([start + positions, residual / frame.scale[-1], leverage, internal, external, cooks])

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
