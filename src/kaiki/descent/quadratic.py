"""A quadratic cost, and what its curvature says about a descent."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.descent.tuning import Curvature
from kaiki.numerics.arrays import Floats

# Up to this many terms, the most accurate way to the curvature is quick enough.
ALWAYS_PRECISE_TERMS = 200
_RESOLVED_BY_EIGH = 1e-10  # of the greatest eigenvalue: a smaller one needs the singular values
_RESOLVED_BY_SVD = 1e-34  # likewise: a smaller one is rounding even then
_NEVER = 10**18  # steps


@dataclass(frozen=True, kw_only=True)
class Quadratic:
    """The mean cost J(θ) on p columns of rank r. Its gradient is Hθ − b.

    J exceeds its minimum by |Fθ − e|²/2, where F and e are the columns and the target on
    orthonormal axes. That form does not cancel as θᵀHθ − 2bᵀθ + yᵀy does.
    """

    hessian: Floats  # H: (p, p)
    correlations: Floats  # b: (p,)
    root: Floats  # F: (r, p)
    goal: Floats  # e: (r,)

    def gap(self, theta: Floats) -> Floats:
        """Return Fθ − e, for one θ or for rows of them."""
        return theta @ self.root.T - self.goal

    def excess(self, theta: Floats) -> Floats:
        """Return how far the cost is above its minimum, for one θ or for rows of them."""
        gap = self.gap(theta)
        half_square: Floats = 0.5 * np.einsum("...i,...i->...", gap, gap)
        return half_square

    @cached_property
    def curvature(self) -> Curvature:
        """The extreme eigenvalues of H. Aliased directions are left out: nothing moves in them."""
        steepest = float(self._eigenvalues.max(initial=math.ulp(0)))
        flattest = float(self._eigenvalues.min(initial=steepest))
        if flattest <= _RESOLVED_BY_EIGH * steepest:
            flattest = float(self._axes[1].min(initial=steepest))
        return Curvature(flattest=max(flattest, _RESOLVED_BY_SVD * steepest), steepest=steepest)

    def steps_to(self, excess: float, theta: Floats, rate: float) -> int | None:
        """Return how many plain steps from θ bring the excess down that far, or None for never.

        Each step multiplies the gap along an eigenvector by 1 − rate·λ.
        """
        directions, eigenvalues = self._axes
        shares = 0.5 * (self.gap(theta) @ directions) ** 2
        gain = np.minimum(rate * eigenvalues, 2 - rate * eigenvalues)
        log_factor = np.log1p(-np.minimum(gain, np.nextafter(1, 0)))

        def has_arrived(steps: int) -> bool:
            return bool(shares @ np.exp(2.0 * steps * log_factor) <= excess)

        steps = bisect_left(range(_NEVER), True, key=has_arrived)
        return steps if steps < _NEVER else None

    @cached_property
    def _eigenvalues(self) -> Floats:
        """Those of FFᵀ, to within the rounding of the greatest."""
        if len(self.root) <= ALWAYS_PRECISE_TERMS:
            return self._axes[1]
        return np.linalg.eigvalsh(self.root @ self.root.T)

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        """The eigenvectors and eigenvalues of FFᵀ. Factoring F is slower, and more accurate."""
        if len(self.root) > ALWAYS_PRECISE_TERMS:
            estimates = self._eigenvalues
            if estimates.min() > _RESOLVED_BY_EIGH * estimates.max():
                eigenvalues, directions = np.linalg.eigh(self.root @ self.root.T)
                return directions, eigenvalues
        directions, singular_values, _ = np.linalg.svd(self.root, full_matrices=False)
        return directions, singular_values**2
