"""The working basis: the features in which a model is solved.

Three sets of features appear in a fit:

- *Written* features are the model's terms as the user wrote them, such as x². Coefficients are
  reported for these. Far from zero they are nearly collinear, so nothing is solved in them.
- A *summary's* features are all centred, such as (x − c)².
- *Working* features are the written ones, each centred as far as that leaves the model the same.
  In `y ~ x + x^2` the square becomes (x − c)², since 1 and x are there to absorb the difference. In
  `y ~ x^2` it must stay x².

All three are in scaled units: each variable is divided by its power of two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kaiki.formula.design import Feature, Levels, Powers
from kaiki.numerics.arrays import Floats, Ints, Mask
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import Real, concatenate, in_precision_of
from kaiki.solve.span import Signed, Span
from kaiki.summary.basis_change import BasisChange, Entry, Expansion
from kaiki.summary.layout import Layout
from kaiki.summary.monomials import degree, divide, expand_shift, multiply
from kaiki.summary.scaling import Scaling

CONSTANT = Feature(())


@dataclass(frozen=True, kw_only=True)
class Basis:
    """The working form of x^k is x^j·(x − c)^(k − j), where x^j, ..., x^k are all in the model."""

    layout: Layout
    scaling: Scaling
    features: Sequence[Feature]  # the terms that are fitted, and last the target
    centred: Sequence[Powers]  # the factor of each feature that is centred: x^(k − j) above

    @staticmethod
    def of(
        layout: Layout,
        scaling: Scaling,
        terms: Sequence[Feature],
        *,
        in_order: bool = False,
        all_or_none: bool = False,
    ) -> Basis:
        """Centre the terms and the target as far as possible.

        in_order: let only earlier terms absorb a centre, so that each prefix keeps its span.
        all_or_none: centre a feature in all its powers or in none.
        """
        features = (*terms, layout.design.target)
        centred = _centred_factors(features, layout.levels, in_order, all_or_none)
        return Basis(layout=layout, scaling=scaling, features=features, centred=centred)

    @property
    def terms(self) -> Sequence[Feature]:
        return self.features[:-1]

    @cached_property
    def form(self) -> Form:
        find = Form if self.layout.is_wide else _recall_form  # a wide one is too large to keep
        return find(self.layout, tuple(self.features), tuple(self.centred))

    @property
    def kept(self) -> Mask:
        """Which of the model's terms the basis has. The others are aliased, or have no rows."""
        return self.form.kept

    @cached_property
    def unit_exponents(self) -> Ints:
        """The power of two that turns each coefficient from scaled units into the user's."""
        exponents = self.scaling.feature_exponents(self.features)
        differences: Ints = exponents[-1] - exponents[:-1]
        return differences

    @cached_property
    def target_centre(self) -> Floats:
        """What is subtracted from the target, for each key."""
        centre = self.scaling.centre[:, -1]
        return centre + 0.0 if self.centred[-1] else np.zeros(len(centre))

    @property
    def is_wholly_centred(self) -> bool:
        return self.form.is_wholly_centred

    @property
    def is_linear(self) -> bool:
        """Whether the features, after any intercept, are just the variables in order."""
        return self.form.is_linear

    @cached_property
    def linear_shift(self) -> Floats:
        """For a linear basis of one key: a row of each variable's centre, and one of its scale."""
        first = int(self.layout.design.intercept)
        is_centred = [bool(factor) for factor in self.centred[first:]]
        return np.array([self.scaling.centre[0] * is_centred, self.scaling.scale])

    # Changes of basis. Each is made for use in the precision of its `example`.

    def working_from_summary(self, example: Real) -> BasisChange:
        """Write the working features in terms of the summary's."""
        return self._at_centres(self.form.working_from_summary, example)

    def written_from_summary(self, example: Real) -> BasisChange:
        """Write the written features in terms of the summary's."""
        return self._at_centres(self.form.written_from_summary, example)

    def to_written(self, example: Real) -> BasisChange:
        """Turn coefficients of the working features into those of the written features."""
        return self._at_centres(self.form.to_written, example, sign=-1.0)

    def from_written(self, example: Real) -> BasisChange:
        """Undo `to_written`, for a basis that is centred `all_or_none`."""
        return self._at_centres(self.form.to_written, example)

    def write_out(self, columns: Floats) -> Floats:
        """Apply `to_written` in floats, to an array of (keys, features, any)."""
        if self._intercept_row is None:
            return self.to_written(columns).apply(columns)
        written = columns.copy()
        written[:, :1] = self._intercept_row[:, None] @ columns
        return written

    def write_out_precisely(self, row: DoubleDouble) -> Floats:
        """For one key: apply `to_written` to an array of (1, features), and round only then."""
        if self._intercept_row is None:
            return self.to_written(row).apply_to_vector(row[0])[None]
        written = row.hi.copy()
        written[:, 0] = (row * self._intercept_row).rounded_sum()
        return written

    @cached_property
    def _intercept_row(self) -> Floats | None:
        """The first row of `to_written` for each key, if its other rows change nothing."""
        if self.form.centred_variables is None:
            return None
        positions, variables = self.form.centred_variables
        offsets = self.scaling.centre * self.scaling.scale
        row = np.zeros((len(offsets), len(self.features)))
        row[:, 0] = 1.0
        row[:, positions] = -offsets.take(variables, axis=1)
        return row

    def user_coefficients(self, working: DoubleDouble) -> Floats:
        """Turn rows of working coefficients into those of all the model's terms, in user units.

        (rows, fitted terms) to (rows, all terms). A term that the basis lacks gets 0.
        """
        minus_target = DoubleDouble.of(-np.ones((working.shape[0], 1)))
        fitted_less_target = concatenate([working, minus_target], axis=1)
        written = self.to_written(working).apply(fitted_less_target.mT[None]).hi[0, :-1].T
        result = np.zeros((len(written), len(self.kept)))
        result[:, self.kept] = np.ldexp(written, self.unit_exponents)
        return result

    def restore_target_centre(self, working: Floats) -> Floats:
        """For one key: return the coefficients that predict the target with its centre left in."""
        result = working.copy()
        centre = self.target_centre[0] * self.scaling.scale[-1]
        for position, sign in Span(self.terms, self.layout.levels).express(CONSTANT):
            result[position] += sign * centre
        return result

    def _at_centres(self, expansion: Expansion, example: Real, sign: float = 1.0) -> BasisChange:
        if expansion.monomials is None:
            return expansion.unit
        offsets = (self.scaling.centre * (sign * self.scaling.scale)).T
        if isinstance(example, DoubleDouble) and not self.layout.factors:
            return expansion.at(offsets)  # no centres are multiplied, so floats are exact
        return expansion.at(in_precision_of(example, offsets))


@dataclass(frozen=True, eq=False)
class Form:
    """What a basis is, apart from its centres and scales. Fits of the same model share one."""

    layout: Layout
    features: tuple[Feature, ...]
    centred: tuple[Powers, ...]

    @cached_property
    def kept(self) -> Mask:
        own = set(self.features)
        return np.array([term in own for term in self.layout.terms], dtype=bool)

    @cached_property
    def variables(self) -> Ints:
        """Those that the terms use."""
        used = {variable for term in self.features[:-1] for variable, _ in term.powers}
        return np.array(sorted(used), np.intp)

    @cached_property
    def is_wholly_centred(self) -> bool:
        return not any(self._uncentred[:-1])

    @cached_property
    def is_linear(self) -> bool:
        design = self.layout.design
        variables = [Feature(((i, 1),)) for i in range(len(design.variables))]
        return list(self.features[int(design.intercept) :]) == variables

    @cached_property
    def matches_summary(self) -> bool:
        """Whether the working features are the summary's own: 1, and each centred variable."""
        return len(self.features) == self.layout.size and self.is_linear and all(self.centred[1:])

    @cached_property
    def centred_variables(self) -> tuple[Ints, Ints] | None:
        """The centred features' positions and variables, if the intercept takes every centre."""
        positions = [position for position, factor in enumerate(self.centred) if factor]
        features = [self.features[position] for position in positions]
        are_plain = all(degree(powers) == 1 and not cell for powers, cell in features)
        if self.features[0] != CONSTANT or not are_plain:
            return None
        variables = [variable for feature in features for variable, _ in feature.powers]
        return np.array(positions, np.intp), np.array(variables, np.intp)

    @cached_property
    def working_from_summary(self) -> Expansion:
        return Expansion.shifting(self.features, self._uncentred, self.layout)

    @cached_property
    def written_from_summary(self) -> Expansion:
        powers = [feature.powers for feature in self.features]
        return Expansion.shifting(self.features, powers, self.layout)

    @cached_property
    def to_written(self) -> Expansion:
        """Multiplying out (x − c)^k passes a working coefficient to each lower written term."""
        span = Span(self.features[:-1], self.layout.levels)
        entries = []
        for column, (feature, factor) in enumerate(zip(self.features, self.centred, strict=True)):
            for lower, monomial, count in expand_shift(feature.powers, factor):
                parts = [Signed(column, 1)]
                if monomial:
                    parts = span.express(Feature(lower, feature.cell))
                entries += [Entry(row, column, sign * count, monomial) for row, sign in parts]
        return Expansion.of(sorted(entries), self.layout)

    @cached_property
    def _uncentred(self) -> list[Powers]:
        pairs = zip(self.features, self.centred, strict=True)
        return [divide(feature.powers, factor) for feature, factor in pairs]


_recall_form = lru_cache(maxsize=16)(Form)


@lru_cache(maxsize=4)
def _centred_factors(
    features: tuple[Feature, ...], levels: Levels, in_order: bool, all_or_none: bool
) -> tuple[Powers, ...]:
    terms = features[:-1]
    span = Span(terms, levels)
    centred = []
    for position, feature in enumerate(features):
        limit = position if in_order else len(terms)
        if _can_centre(feature, feature.powers, span, limit):
            centred.append(feature.powers)
        elif all_or_none:
            centred.append(())
        else:
            centred.append(_largest_centred_factor(feature, span, limit))
    return tuple(centred)


def _can_centre(feature: Feature, factor: Powers, span: Span, limit: int) -> bool:
    """Whether the terms before position `limit` can make every lower power that centring brings."""
    _, *lower_terms = expand_shift(feature.powers, factor)
    for lower in lower_terms:
        parts = span.express(Feature(lower.kept, feature.cell))
        if not parts or max(parts).position >= limit:
            return False
    return True


def _largest_centred_factor(feature: Feature, span: Span, limit: int) -> Powers:
    factor: Powers = ()
    for variable, power in feature.powers:
        for _ in range(power):
            larger = multiply(factor, ((variable, 1),))
            if _can_centre(feature, larger, span, limit):
                factor = larger
    return factor
