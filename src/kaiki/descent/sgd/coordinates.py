"""What each entry of a stochastic descent's θ is the coefficient of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kaiki.errors import UsageError, counted, listed
from kaiki.formula.design import Design, Feature
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.basis import Basis
from kaiki.solve.penalised.terms import Penalty, penalised_basis
from kaiki.solve.span import Signed, Span
from kaiki.summary.monomials import has_products
from kaiki.summary.summary import Summary

_MOST_LISTED_TERMS = 1_000


@dataclass(frozen=True, kw_only=True)
class Coordinates:
    """θ has the intercept, the terms with no category, the other terms, and any baselines.

    The columns of a matrix count as terms with no category. All is in the user's units.
    """

    basis: Basis  # of all the model's terms
    # A baseline level has no term, so its rows can move only as all the other levels move together.
    # That is slow. So it may have a coordinate for the run, which is then passed to these terms.
    baselines: dict[Feature, list[Signed]]

    @staticmethod
    def as_written(summary: Summary, *, centres_target: bool = False) -> Coordinates:
        terms = summary.layout.terms
        target = summary.design.target
        basis = Basis(
            layout=summary.layout,
            scaling=replace(summary.scaling, exponent=np.zeros_like(summary.scaling.exponent)),
            features=[*terms, target],
            centred=[*[()] * len(terms), target.powers if centres_target else ()],
        )
        return Coordinates(basis=basis, baselines={})

    @staticmethod
    def centred(summary: Summary, penalty: Penalty) -> Coordinates:
        """Variables are centred before their powers and products are taken, as a ridge allows."""
        design = summary.design
        basis = Coordinates.as_written(summary, centres_target=design.intercept).basis
        # The update itself centres a plain column, where there is an intercept.
        if has_products(design.terms) or (design.categories and not design.intercept):
            layout = summary.layout
            if penalty.applies:
                basis = penalised_basis(layout, basis.scaling, layout.terms, penalty.standardize)
            else:
                basis = Basis.of(layout, basis.scaling, layout.terms, all_or_none=True)
        return Coordinates(basis=basis, baselines={})

    def with_baselines(self) -> Coordinates:
        layout = self.basis.layout
        if not layout.levels:
            return self
        span = Span(self.basis.terms, layout.levels)
        baselines = {}
        for powers, categories in layout.design.terms:
            if len(categories) == 1:
                feature = Feature(powers, ((categories[0], layout.levels[categories[0]][0]),))
                parts = span.express(feature)
                if len(parts) > 1 and len({self.basis.centred[i] for i, _ in parts}) == 1:
                    baselines[feature] = parts
        return replace(self, baselines=baselines)

    @property
    def design(self) -> Design:
        return self.basis.layout.design

    @property
    def term_count(self) -> int:
        return len(self.basis.terms) + self.design.matrix_width

    @property
    def width(self) -> int:
        return int(not self.design.intercept) + self.term_count + len(self.baselines)

    @cached_property
    def encoding_basis(self) -> Basis:
        """The basis with the baselines after its terms."""
        if not self.baselines:
            return self.basis
        *terms, target = self.basis.features
        *centred, target_centred = self.basis.centred
        more = [centred[parts[0].position] for parts in self.baselines.values()]
        return replace(
            self.basis,
            features=[*terms, *self.baselines, target],
            centred=[*centred, *more, target_centred],
        )

    @cached_property
    def positions(self) -> Ints:
        """Where each term, and then each baseline, stands in θ."""
        has_category = [bool(feature.cell) for feature in self.encoding_basis.terms]
        order = np.argsort(has_category + [False] * self.design.matrix_width, kind="stable")
        positions: Ints = np.argsort(order) + int(not self.design.intercept)
        return positions

    def to_working(self, theta: Floats) -> Floats:
        """Return the coefficients of the basis's terms and of any matrix: (points, terms)."""
        working = theta[:, self.positions]
        for number, parts in enumerate(self.baselines.values(), self.term_count):
            positions, signs = np.array(parts).T
            working[:, positions] += working[:, number, None] * signs
        return working[:, : self.term_count]

    def to_written(self, working: Floats) -> Floats:
        if any(self.basis.centred[:-1]):
            return self.basis.user_coefficients(DoubleDouble.of(working))
        return working + self._target_shift

    def read_start(self, start: float | Sequence[float] | None) -> Floats:
        """Return the θ that a user's first coefficients stand for."""
        given = np.array(start or [0.0], np.float64)
        if len(given) not in (1, self.term_count):
            terms = f"{self.term_count:,} in all"
            if self.term_count <= _MOST_LISTED_TERMS and not self.design.matrix_width:
                terms = listed(self.design.names(self.basis.terms))
            raise UsageError(
                f"start has {counted(len(given), 'number')}, but there is one for each term: "
                f"{terms}."
            )
        written = np.broadcast_to(given, self.term_count)
        if any(self.basis.centred[:-1]):
            less_target = np.append(written, -1.0)[None, :, None]
            working = self.basis.from_written(less_target).apply(less_target)[0, :-1, 0]
        else:
            working = written - self._target_shift
        theta = np.zeros(self.width)
        theta[self.positions[: self.term_count]] = working
        return theta

    @cached_property
    def _target_shift(self) -> Floats:
        """What each coefficient gains when the target's centre is put back."""
        shift: Floats = np.zeros(self.term_count)
        if self.design.intercept:
            shift[0] = self.basis.target_centre[0]
        elif self.basis.centred[-1]:
            shift = self.basis.restore_target_centre(shift)
        return shift
