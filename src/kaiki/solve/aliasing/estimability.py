"""Which rows a rank-deficient fit can estimate.

All least-squares solutions agree on a row x just where v'x = 0 for every null vector v of the
design matrix (Searle, Linear Models, 1971, section 5.4). Here that must hold to within rounding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.formula.design import Feature
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.solve.aliasing.dependence import NEGLIGIBLE, Dependence, NullVectors, aliased_terms
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import RowEncoder
from kaiki.solve.equations import filled_terms
from kaiki.summary.summary import Summary

_MARGIN = 2.0  # a new row's rounding may be the worst possible, where the fitted rows' is typical
_FAR_LEVERAGE = 100.0  # times the fitted rows' mean: about ten standard deviations from the centre
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Condition:
    """A row can be estimated only if |sum(parts)| <= tolerance + relative * sum(|parts|).

    A part is a coefficient times a feature of the variables less their centres, in their units.
    """

    features: list[Feature]
    coefficients: list[float]
    centre: list[float]
    tolerance: float
    relative: float = NEGLIGIBLE


@dataclass(frozen=True)
class NullSpace:
    """The k null vectors of each key's fit. A row x with leverage h passes if, for each vector v,

        |v'x| <= tolerance + noise * sqrt(h) + NEGLIGIBLE * |v|'|x|.

    The first part is how far a fitted row may be from 0. The second is how far the inputs' rounding
    may have moved v, seen from x. The third is the rounding of x itself. None depends on units.
    """

    kept: Basis
    inverse_cholesky: Floats  # (keys, r, r)
    vectors: NullVectors
    tolerance: Floats  # (keys, k)
    noise: Floats  # (keys, k)
    total_weight: Floats  # (keys,)
    filled: Mask  # the summary's features that are not 0 on all its rows
    # For each absorbed category, (levels, k): what a level takes from v'x.
    level_offsets: Sequence[Floats]

    @staticmethod
    @np.errstate(all="ignore")
    def of(summary: Summary, kept: Basis, inverse_cholesky: Floats) -> NullSpace | None:
        """For least-squares solutions with this basis and inverse_cholesky. None at full rank."""
        terms = aliased_terms(summary, kept)
        if not terms:
            return None
        full = Basis.of(kept.layout, kept.scaling, filled_terms(summary))
        centred = dict(zip(full.features, full.centred, strict=True))
        found = Dependence.of(
            summary, kept, inverse_cholesky, terms, [centred[term] for term in terms]
        )
        total_weight = summary.gram.values.hi[:, 0, 0]
        mean_weight = total_weight / summary.stats.count
        typical = (found.noise + NEGLIGIBLE * found.size) / np.sqrt(total_weight)[:, None]
        worst = found.residual_norm() / np.sqrt(mean_weight)[:, None]
        level_effects = [] if summary.projection is None else summary.projection.effects
        return NullSpace(
            kept=kept,
            inverse_cholesky=inverse_cholesky,
            vectors=found.null_vectors,
            tolerance=_MARGIN * (typical + worst),
            noise=_MARGIN * found.noise,
            total_weight=total_weight,
            filled=summary.filled,
            level_offsets=[found.null_vectors.apply(effects) for effects in level_effects],
        )

    def rejects(
        self,
        values: Floats,
        codes: Sequence[Ints],
        keys: Ints | int = 0,
        levels: Sequence[Ints] = (),
    ) -> Mask:
        """For rows as `Equations.at` takes them, whether each cannot be estimated."""
        shared = self._shared.encode(values, codes, keys)
        own = self._own_features(values, codes, keys)
        products = shared.dot_by_key(self.vectors.coefficients, keys) + own
        for offsets, own_levels in zip(self.level_offsets, levels, strict=False):
            products -= offsets[own_levels]
        excess = np.abs(products) - self.tolerance[keys]
        rejected: Mask = np.any(excess > 0, axis=1)
        if not rejected.any():
            return rejected
        sizes = shared._replace(values=np.abs(shared.values))
        parts = sizes.dot_by_key(self._coefficient_sizes, keys) + np.abs(own)
        on_axes = self._kept_encoder.encode(values, codes, keys).dot_by_key(
            self.inverse_cholesky.mT, keys
        )
        root_leverage = np.linalg.norm(on_axes, axis=1, keepdims=True)
        beyond = excess > self.noise[keys] * root_leverage + NEGLIGIBLE * parts
        return np.asarray(beyond.any(axis=1))

    def rejects_sparse(self, matrix: Any) -> Mask:
        """Likewise for one key, where the terms are the columns of a CSR matrix.

        Only rows that fail a test on their non-zeros are made dense.
        """
        scaling, vectors = self.kept.scaling, self.vectors
        # Feature 0 is the constant, and feature j + 1 is column j.
        columns = vectors.shared[1:] - 1
        slopes = vectors.coefficients[0, 1:] * scaling.scale[columns, None]
        own_columns = vectors.own - 1
        own_slopes = scaling.scale[own_columns] * vectors.has_own
        constant = vectors.coefficients[0, 0] - scaling.centre[0, columns] @ slopes
        constant -= scaling.centre[0, own_columns] * own_slopes

        suspect = np.zeros(matrix.shape[0], bool)
        step = max(1, _CELLS_AT_ONCE // len(constant))
        for start in range(0, len(suspect), step):
            rows = matrix[start : start + step]
            sums = rows[:, columns] @ slopes + rows[:, own_columns].toarray() * own_slopes
            suspect[start : start + step] = (np.abs(sums + constant) > self.tolerance[0]).any(
                axis=1
            )
        positions = np.flatnonzero(suspect)
        step = max(1, _CELLS_AT_ONCE // matrix.shape[1])
        for start in range(0, len(positions), step):
            chosen = positions[start : start + step]
            suspect[chosen] = self.rejects(matrix[chosen].toarray().T, [])
        return suspect

    def conditions(self) -> Iterator[Condition]:
        """The first key's test in a form for other programs, with one leverage for all rows."""
        scaling, vectors = self.kept.scaling, self.vectors
        leverage = _FAR_LEVERAGE * self.inverse_cholesky.shape[-1] / self.total_weight[0]
        tolerances = self.tolerance[0] + self.noise[0] * np.sqrt(leverage)
        every = list(self.kept.layout.index)
        exponents = scaling.feature_exponents(every)
        centre = scaling.centre[0].tolist()
        for vector, tolerance in enumerate(tolerances.tolist()):
            positions = np.append(vectors.shared, vectors.own[vector])
            coefficients = np.append(vectors.coefficients[0, :, vector], vectors.has_own[vector])
            # A feature is at most 1 in the fitted range. One that was always 0 has no such scale.
            negligible = np.where(self.filled[positions], tolerance / len(coefficients), 0.0)
            needed = np.abs(coefficients) > negligible
            yield Condition(
                features=[every[position] for position in positions[needed]],
                coefficients=np.ldexp(coefficients, -exponents[positions])[needed].tolist(),
                centre=centre,
                tolerance=tolerance + float(np.abs(coefficients[~needed]).sum()),
            )

    @cached_property
    def _coefficient_sizes(self) -> Floats:
        return np.abs(self.vectors.coefficients)

    @cached_property
    def _kept_encoder(self) -> RowEncoder:
        return RowEncoder(self.kept)

    @cached_property
    def _shared(self) -> RowEncoder:
        every = list(self.kept.layout.index)
        features = [*(every[position] for position in self.vectors.shared), self.kept.features[-1]]
        centred = [feature.powers for feature in features]
        return RowEncoder(replace(self.kept, features=features, centred=centred))

    @cached_property
    def _own_parts(self) -> tuple[Ints, Ints]:
        """The own features' monomials, (k,), and their levels or -1, (categories, k)."""
        layout = self.kept.layout
        every = list(layout.index)
        places = [{level: i for i, level in enumerate(levels)} for levels in layout.levels]
        monomials = np.empty(len(self.vectors.own), np.intp)
        levels = np.full((len(places), len(monomials)), -1)
        for vector, position in enumerate(self.vectors.own):
            powers, cell = every[position]
            monomials[vector] = layout.monomials[powers]
            for category, level in cell:
                levels[category, vector] = places[category][level]
        return monomials, levels

    def _own_features(self, values: Floats, codes: Sequence[Ints], keys: Ints | int) -> Floats:
        """(rows, k): the value of each vector's own feature, or 0 if it has none."""
        scaling = self.kept.scaling
        count = len(scaling.scale) - 1  # the target is in no term
        centre = np.atleast_2d(scaling.centre[keys])[:, :count].T
        linear = np.ones((count + 2, values.shape[1]))
        linear[1:-1] = (values[:count] - centre) * scaling.scale[:count, None]
        monomials, levels = self._own_parts
        present = self.vectors.has_own[:, None]
        for level, code in zip(levels[:, :, None], codes, strict=True):
            present = present & ((level < 0) | (level == code))
        return np.where(present, self.kept.layout.evaluate_monomials(linear)[monomials], 0.0).T
