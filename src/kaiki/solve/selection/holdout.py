"""Least squares for several nested designs at once, and their errors on held-out rows."""

from collections.abc import Sequence

import numpy as np

from kaiki.formula.design import Design, Feature, Levels
from kaiki.numerics.arrays import Floats, diagonal
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import Real, in_precision_of, to_floats
from kaiki.solve.basis import Basis
from kaiki.solve.equations import equations_from_summary
from kaiki.solve.factor import Factors, factor_in_floats, factor_revealing_rank
from kaiki.solve.input_noise import noise_covariance
from kaiki.summary.summary import Summary

# Up to this condition number, floats give a held-out error to ten digits.
_LARGEST_CONDITION = 1e5
# With more columns than this double-double is slow, so six digits will do.
_MANY_COLUMNS = 64
_LARGEST_CONDITION_WITH_MANY = 1e10
# Floats are trusted only if each pivot is this many times what would make its term aliased.
_ALIAS_MARGIN = 1e3


class NestedDesigns:
    """Designs of which each has all the terms of the one before.

    With the terms in the order that they join, one factorisation L⁻¹·G·L⁻ᵀ = D of the Gram matrix
    solves them all (Golub and Van Loan, 2013, section 4.1). Row k of L⁻¹ is term k less its fit on
    the earlier terms. So if g is G's column for the target, the first m terms have

        coefficients = Σ L⁻¹[k]·(L⁻¹[k]·g)/D[k], over k < m.
    """

    def __init__(self, reference: Summary, designs: Sequence[Design], levels: Levels) -> None:
        """`reference` gives the centres, scales and rounding bounds of the summaries to come."""
        terms: dict[Feature, None] = {}
        sizes = []
        for design in designs:
            terms |= dict.fromkeys(
                term for term in design.features(levels) if term in reference.layout.index
            )
            sizes.append(len(terms))
        self._sizes = np.array(sizes)

        in_order = len(designs) > 1
        self._basis = Basis.of(reference.layout, reference.scaling, list(terms), in_order=in_order)
        rounding = equations_from_summary(reference, self._basis).error
        self._negligible = rounding + noise_covariance(reference, self._basis)

    def ranks(self, summary: Summary) -> list[int]:
        """Return how many of each design's terms the rows determine."""
        gram = self._gram(summary)
        if self._factor_in_floats(gram.hi) is not None:
            return [int(size) for size in self._sizes]
        kept = np.flatnonzero(~factor_revealing_rank(gram, self._negligible).aliased[0])
        return [int(np.count_nonzero(kept < size)) for size in self._sizes]

    def squared_errors(self, training: Summary, held_out: Summary) -> Floats:
        """Fit each design to `training`, and return its Σw·e² on `held_out`, in scaled units.

        A term that the training rows do not determine gets the coefficient 0.
        """
        gram = self._gram(training)
        held_out_gram = self._gram(held_out)[0]
        in_floats = self._factor_in_floats(gram.hi)
        if in_floats is not None:
            return self._evaluate(in_floats, gram.hi[0], held_out_gram.hi)
        return self._evaluate(factor_revealing_rank(gram, self._negligible), gram[0], held_out_gram)

    def _gram(self, summary: Summary) -> DoubleDouble:
        """Return the Gram matrix of the terms and the target, (1, terms + 1, terms + 1)."""
        gram = summary.gram.values
        return self._basis.working_from_summary(gram).sandwich(gram)

    def _factor_in_floats(self, gram: Floats) -> Factors[Floats] | None:
        """Return None unless every pivot is well clear of the rounding and the inputs' noise."""
        factors = factor_in_floats(gram)
        if factors is None:
            return None
        has_many = gram.shape[1] > _MANY_COLUMNS
        condition = _LARGEST_CONDITION_WITH_MANY if has_many else _LARGEST_CONDITION
        margins = diagonal(gram) / condition + _ALIAS_MARGIN * diagonal(self._negligible)
        return factors if (factors.inverse**2 @ margins[0] < factors.pivots).all() else None

    def _evaluate(self, factors: Factors[Real], gram: Real, held_out_gram: Real) -> Floats:
        """Return vᵀHv for each design: H is the held-out Gram matrix, v = (−coefficients, 1)."""
        target = np.zeros((len(self._sizes), gram.shape[0]))
        target[:, -1] = 1
        v = in_precision_of(gram, target)
        kept = np.flatnonzero(~factors.aliased[0])
        if len(kept):
            orthogonal_terms = factors.inverse[0][kept]
            products = orthogonal_terms @ gram  # whose entry for its own term is the pivot
            slopes = products[:, -1] / products[np.arange(len(kept)), kept]
            in_design = (kept < self._sizes[:, None]).astype(np.float64)  # (designs, kept terms)
            v = v - (in_precision_of(gram, in_design) * slopes) @ orthogonal_terms
        return np.maximum(to_floats(v @ held_out_gram @ v.mT).diagonal(), 0)
