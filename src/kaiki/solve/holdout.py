"""Least squares for several nested designs at once, and their errors on held-out rows."""

from collections.abc import Sequence

import numpy as np

from kaiki.formula.design import Design, Feature, Levels
from kaiki.numerics.arrays import Floats, diagonal
from kaiki.numerics.double_double import DoubleDouble, Reals, like, rounded
from kaiki.solve.basis import Basis
from kaiki.solve.elimination import Elimination, cholesky, eliminate
from kaiki.solve.exact import blur, posed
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

    With the terms in the order that they join, one factorisation W·G·W' = D of the Gram matrix
    solves them all (Golub and Van Loan, 2013, section 4.1). Row k of W is term k less its fit on
    the earlier terms. So if g is G's column for the target, the first m terms have

        coefficients = Σ W[k]·(W[k]·g)/D[k], over k < m.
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
        self._basis = Basis.of(reference.layout, reference.frame, list(terms), in_order=in_order)
        input_noise = blur(reference)
        input_noise = self._basis.from_summary(input_noise).sandwich(input_noise)
        self._negligible = posed(reference, self._basis).error + input_noise

    def ranks(self, summary: Summary) -> list[int]:
        """Return how many of each design's terms the rows determine."""
        factors, _ = self._factorise(self._gram(summary))
        kept = np.flatnonzero(~factors.aliased[0])
        return [int(np.count_nonzero(kept < size)) for size in self._sizes]

    def squared_errors(self, training: Summary, held_out: Summary) -> Floats:
        """Fit each design to `training`, and return its Σw·e² on `held_out`, in scaled units.

        That is v'Hv, where H is the held-out Gram matrix and v = (-coefficients, 1). A term that
        the training rows do not determine gets the coefficient 0.
        """
        factors, gram = self._factorise(self._gram(training))
        held_out_gram = self._gram(held_out)[0]
        v = self._residual_vectors(factors, gram[0])
        if isinstance(gram, DoubleDouble):
            squares = v @ held_out_gram @ v.mT
        else:
            squares = v @ held_out_gram.hi @ v.mT
        return np.maximum(rounded(squares).diagonal(), 0)

    def _gram(self, summary: Summary) -> DoubleDouble:
        """Return the Gram matrix of the terms and the target, (1, terms + 1, terms + 1)."""
        gram: DoubleDouble = self._basis.from_summary(summary.products).sandwich(summary.products)
        return gram

    def _factorise(self, gram: DoubleDouble) -> tuple[Elimination, DoubleDouble | Floats]:
        """In floats if they will do, or else in double-double. Return `gram` in that precision."""
        factors = cholesky(gram.hi)
        if factors is not None and self._is_accurate(factors, gram.hi):
            return factors, gram.hi
        return eliminate(gram, self._negligible), gram

    def _is_accurate(self, factors: Elimination, gram: Floats) -> bool:
        """Whether every pivot stands well clear of the floats' rounding, and of the inputs'."""
        has_many = gram.shape[1] > _MANY_COLUMNS
        condition = _LARGEST_CONDITION_WITH_MANY if has_many else _LARGEST_CONDITION
        margins = diagonal(gram) / condition + _ALIAS_MARGIN * diagonal(self._negligible)
        return bool((factors.residuals**2 @ margins[0] < factors.pivots).all())

    def _residual_vectors(self, factors: Elimination, gram: DoubleDouble | Floats) -> Reals:
        """Return each design's (-coefficients, 1) as (designs, terms + 1), in gram's precision."""
        target = np.zeros((len(self._sizes), gram.shape[0]))
        target[:, -1] = 1
        kept = np.flatnonzero(~factors.aliased[0])
        if not len(kept):
            return like(gram, target)
        orthogonal_terms = factors.residuals[0][kept]
        slopes = (orthogonal_terms @ gram[:, -1:]) / factors.pivots[0][kept, None]
        in_design = (kept < self._sizes[:, None]).astype(np.float64)  # (designs, kept terms)
        return like(gram, target) - (like(gram, in_design) * slopes.mT) @ orthogonal_terms
