"""The working basis: a model's features, each centred as far as that leaves the model the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaiki.formula.design import Cell, Feature, Powers
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble, Reals, extended, joined, like
from kaiki.summary.expansion import Entry, Expansion
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout, binomials, times

# A sum of features with signs, by their positions.
Combination = list[tuple[int, int]]


class SparseRows(NamedTuple):
    """Rows of the working features without dummy columns: slot s of row i adds values[s, i] to column index[s, i].

    The first slots have the same column in every row. Column -1 stands for a level with no feature.
    """

    values: Floats
    fixed: Ints
    varying: Ints

    def dot(self, coefficients: Floats) -> Floats:
        """The rows times a vector, or times a matrix with one row for each feature."""
        count = len(self.fixed)
        total: Floats = self.values[:count].T @ coefficients[self.fixed]
        if len(self.varying):
            padded = np.concatenate([coefficients, np.zeros_like(coefficients[:1])])
            for values, index in zip(self.values[count:], self.varying, strict=True):
                total += (padded[index].T * values).T
        return total

    def dot_by(self, coefficients: Floats, keys: Ints | int) -> Floats:
        """Each row times its own key's vector or matrix."""
        if isinstance(keys, int):
            return self.dot(coefficients[keys])
        total = np.zeros((len(keys), *coefficients.shape[2:]))
        for values, index in zip(self.values, [*self.fixed, *self.varying], strict=True):
            total += (coefficients[keys, index].T * np.where(index < 0, 0.0, values)).T
        return total

    def dense(self, width: int) -> Floats:
        """One row of the result for each feature."""
        count, size = len(self.fixed), self.values.shape[1]
        result = np.zeros((width + 1, size))
        result[self.fixed] = self.values[:count]
        result[self.varying, np.arange(size)] = self.values[count:]
        return result[:width]


@dataclass(frozen=True)
class Basis:
    """The working form of x^k is x^j (x - centre)^(k - j), where x^j .. x^k are all in the model.

    The last feature is the target. Every variable is also divided by its frame's power of two.
    """

    layout: Layout
    frame: Frame
    features: list[Feature]
    shifted: list[Powers]  # the centred part of each feature

    @staticmethod
    def of(
        layout: Layout,
        frame: Frame,
        terms: Sequence[Feature],
        *,
        in_order: bool = False,
        whole: bool = False,
    ) -> Basis:
        """With `in_order`, a feature is centred only against those before it, so that every prefix keeps its span.

        With `whole`, it is centred in all its powers or in none.
        """
        features = [*terms, layout.design.target]
        span = _Span(layout, terms)

        def allowed(position: int, part: Powers) -> bool:
            powers, cell = features[position]
            for kept, lost, _ in binomials(part):
                if lost:
                    found = span.combination(
                        kept if part == powers else times(powers, lost, -1), cell
                    )
                    if not found or (in_order and max(found)[0] >= position):
                        return False
            return True

        shifted = []
        for position, (powers, _) in enumerate(features):
            part = powers
            if not allowed(position, part):
                part = ()
                for variable, power in () if whole else powers:
                    for _ in range(power):
                        more = times(part, ((variable, 1),))
                        part = more if allowed(position, more) else part
            shifted.append(part)
        return Basis(layout, frame, features, shifted)

    def from_summary(self, example: Reals) -> Expansion:
        """The working features in terms of the summary's, in the precision of `example`."""
        if self.matches_summary:
            return Expansion(np.arange(self.layout.size), np.arange(self.layout.size), None)
        return Expansion.shift(self.features, self._uncentred, self.layout, self._offsets(example))

    def raw_from_summary(self, example: Reals) -> Expansion:
        """The features as the user wrote them in terms of the summary's."""
        return Expansion.shift(
            self.features, [f.powers for f in self.features], self.layout, self._offsets(example)
        )

    def to_raw(self, example: Reals, *, back: bool = False) -> Expansion:
        """From coefficients of the working features to coefficients of the features as the user wrote them.

        A basis that is centred `whole` can also go `back`.
        """
        span = _Span(self.layout, self.features[:-1])
        entries: list[Entry] = []
        for position, ((powers, cell), part) in enumerate(self._pairs):
            for kept, lost, count in binomials(part):
                lower = kept if part == powers else times(powers, lost, -1)
                found = span.combination(lower, cell) if lost else [(position, 1)]
                entries += [(row, position, sign * count, lost) for row, sign in found]
        return Expansion.of(
            sorted(entries),
            self.layout,
            self._offsets(example) if back else -self._offsets(example),
        )

    def user_coefficients(self, working: DoubleDouble) -> Floats:
        """Rows of working coefficients as coefficients of all the design's features as written. One left out gets 0."""
        residuals = joined([working, extended(-np.ones((working.shape[0], 1)))], axis=1)
        raw = self.to_raw(working).apply(residuals.mT[None]).hi[0, :-1].T
        result = np.zeros((len(raw), len(self.kept)))
        result[:, self.kept] = np.ldexp(raw, self.units)
        return result

    def for_predicting(self, working: Floats, remainder: Floats) -> tuple[Basis, Floats]:
        """Each key's equation in the form that floats evaluate best.

        Given what rounding took from the coefficients, that is in the summary's own features, which are all centred.
        Terms that would cancel on every row then cancel once, here, in double-double.
        """
        if not remainder.size:
            return self, working
        precise, every = DoubleDouble(working, remainder), list(self.layout.index)
        terms = Expansion.shift(
            self.features[:-1], self._uncentred[:-1], self.layout, self._offsets(precise)
        )
        expansion, used = terms.transposed()
        values = expansion.apply(precise[:, :, None])[:, :, 0]
        for block in self.layout.blocks[1:]:
            for monomial, cells in zip(block.monomials, block.positions(), strict=True):
                if np.isin(
                    [monomial, *cells], used
                ).all():  # a term that every level has may cancel the common one
                    common, own = used.searchsorted([monomial]), used.searchsorted(cells)
                    values[:, own] += values[:, common]
                    values[:, common] -= values[:, common]
        features = [every[position] for position in used.tolist()]
        shifted = [*(powers for powers, _ in features), self.shifted[-1]]
        basis = Basis(self.layout, self.frame, [*features, self.features[-1]], shifted)
        return basis, values.hi

    @property
    def is_centred(self) -> bool:
        return all(feature.powers == part for feature, part in self._pairs[:-1])

    @cached_property
    def units(self) -> Ints:
        """The power of two that turns each coefficient from the frame's units into the user's."""
        exponents = self.frame.exponents(self.features)
        units: Ints = exponents[-1] - exponents[:-1]
        return units

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """Which of the design's features the basis has."""
        own = set(self.features)
        return np.array([feature in own for feature in self.layout.terms], dtype=bool)

    def rows(self, values: Floats, codes: Sequence[Ints], keys: Ints | int = 0) -> SparseRows:
        """The working features of some rows, given their variables, their places among the levels, and their keys."""
        centre, scale, size = self.frame.centre[keys].T, self.frame.scale, values.shape[1]
        if self.is_linear and len(self.frame.centre) == 1:
            count, (shift, factor) = len(self.features) - 1, self.linear_shift[:, :-1, None]
            result = np.empty((count, size))
            result[: count - len(shift)] = 1
            np.subtract(values[: len(shift)], shift, out=result[count - len(shift) :])
            result[count - len(shift) :] *= factor
            return SparseRows(result, np.arange(count), np.empty((0, size), np.intp))
        result = np.ones((len(self._slots), size))
        fixed, varying = [], []
        for row, ((powers, part, categories), columns) in zip(
            result, self._slots.items(), strict=True
        ):
            factors = [((values[v] - centre[v]) * scale[v], power) for v, power in part]
            factors += [(values[v] * scale[v], power) for v, power in times(powers, part, -1)]
            for factor, power in factors:
                for _ in range(power):
                    row *= factor
            if categories:
                varying.append(np.append(columns, -1)[self.layout.cell_codes(categories, codes)])
            else:
                fixed.append(columns[0])
        return SparseRows(
            result, np.array(fixed, np.intp), np.array(varying, np.intp).reshape(len(varying), size)
        )

    def level_columns(self) -> list[Ints]:
        """For each set of categories: the position of each of its terms' features, by term and cell, or -1."""
        found: dict[tuple[int, ...], list[Ints]] = {}
        for (_, _, categories), columns in self._slots.items():
            found.setdefault(categories, []).append(columns)
        return [np.array(slots) for categories, slots in found.items() if categories]

    @cached_property
    def is_linear(self) -> bool:
        """Whether the features, after any intercept, are just the variables in order."""
        plain = [Feature(((variable, 1),)) for variable in range(len(self.frame.exponent))]
        return self.features[self.layout.design.intercept :] == plain

    @cached_property
    def matches_summary(self) -> bool:
        """Whether the features are the summary's own: the constant, and each variable less its centre."""
        return self.is_linear and len(self.features) == self.layout.size and all(self.shifted[1:])

    @cached_property
    def linear_shift(self) -> Floats:
        """For such a basis: what is subtracted from each variable, and what it is then multiplied by."""
        centred = [bool(part) for part in self.shifted[self.layout.design.intercept :]]
        return np.array([self.frame.centre[0] * centred, self.frame.scale])

    def uncentred(self, working: Floats) -> Floats:
        """Working coefficients with the target's centre put back, on the features that make up the constant."""
        result = working.copy()
        for position, sign in _Span(self.layout, self.features[:-1]).combination((), ()):
            result[position] += sign * self.target_centre * self.frame.scale[-1]
        return result

    @property
    def target_centres(self) -> Floats:
        """What is subtracted from the target, by key."""
        return self.frame.centre[:, -1] * bool(self.shifted[-1])

    @property
    def target_centre(self) -> float:
        return float(self.target_centres[0]) + 0.0

    @cached_property
    def _slots(self) -> dict[tuple[Powers, Powers, tuple[int, ...]], Ints]:
        """The features that differ only in their cell, and the position of the one for each cell."""
        slots: dict[tuple[Powers, Powers, tuple[int, ...]], Ints] = {}
        blocks = {block.categories: block for block in self.layout.blocks}
        for position, (feature, part) in enumerate(self._pairs[:-1]):
            block = blocks[tuple([category for category, _ in feature.cell])]
            if (slot := (feature.powers, part, block.categories)) not in slots:
                slots[slot] = np.full(block.cells, -1)
            if feature in self.layout.index:
                slots[slot][(self.layout.index[feature] - block.start) % block.cells] = position
        return dict(sorted(slots.items(), key=lambda slot: bool(slot[0][2])))

    @property
    def _pairs(self) -> list[tuple[Feature, Powers]]:
        return list(zip(self.features, self.shifted, strict=True))

    @property
    def _uncentred(self) -> list[Powers]:
        return [() if f.powers == part else times(f.powers, part, -1) for f, part in self._pairs]

    def _offsets(self, example: Reals) -> Reals:
        return like(example, (self.frame.centre * self.frame.scale).T)


class _Span:
    """Which features a model can make from its own: a baseline is the whole less the other levels, and so on."""

    def __init__(self, layout: Layout, terms: Sequence[Feature]) -> None:
        self.levels = layout.levels
        self.position: dict[tuple[Powers, Cell], int] = {
            feature: i for i, feature in enumerate(terms)
        }

    def combination(self, powers: Powers, cell: Cell) -> Combination:
        """The feature as a signed sum of the model's, or nothing if it is not one."""
        if (position := self.position.get((powers, cell))) is not None:
            return [(position, 1)]
        for i, (category, level) in enumerate(cell):
            if level == self.levels[category][0]:
                rest = cell[:i] + cell[i + 1 :]
                parts = [self.combination(powers, rest)]
                parts += [
                    self.combination(powers, (*rest[:i], (category, x), *rest[i:]))
                    for x in self.levels[category][1:]
                ]
                if all(parts):
                    return parts[0] + [
                        (position, -sign) for part in parts[1:] for position, sign in part
                    ]
        for category, levels in enumerate(self.levels):
            children = ((powers, tuple(sorted((*cell, (category, x))))) for x in levels)
            found = [
                (self.position[child], 1)
                for child in takewhile(self.position.__contains__, children)
            ]
            if len(found) == len(levels):
                return found
        return []
