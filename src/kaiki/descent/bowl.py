"""A quadratic cost, and the rates of descent that its shape allows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaiki.numerics.arrays import Floats

# Up to this many terms, the most accurate way to a bowl's shape takes no time to speak of.
FEW_TERMS = 200


@dataclass(frozen=True)
class Bowl:
    """The mean cost over some columns: its gradient is Hθ - b, and it exceeds its least by |Fθ - e|²/2.

    F and e are the columns and the target on orthonormal axes. They give the cost without the cancellation of
    θ'Hθ - 2b'θ + y'y.
    """

    curvature: Floats  # H
    pull: Floats  # b
    root: Floats  # F
    goal: Floats  # e
    penalty: Floats | None  # the part of H that is the ridge's

    def excess(self, theta: Floats) -> Floats:
        gap = theta @ self.root.T - self.goal
        half_square: Floats = 0.5 * np.einsum("...i,...i->...", gap, gap)
        return half_square

    @property
    def steepest(self) -> float:
        return float(self._curvatures.max(initial=math.ulp(0)))

    @property
    def flattest(self) -> float:
        """Leaving aside aliased directions, along which nothing ever moves."""
        return max(float(self._axes[1].min(initial=self.steepest)), self.steepest * 1e-34)

    def rates(self, momentum: float = 0.0) -> tuple[float, float]:
        """The largest stable rate of batch descent, and the best: 2/λmax and 2/(λmin + λmax), times 1 + momentum."""
        limit = 2 * (1 + momentum) / self.steepest
        return limit, limit / (
            1 + max(float(self._curvatures.min(initial=self.steepest)) / self.steepest, 1e-12)
        )

    def steps_to(self, excess: float, theta: Floats, rate: float) -> int | None:
        """How many plain steps bring the excess down that far. Each multiplies the gap along an axis by 1 - rate·λ."""
        directions, curvatures = self._axes
        gaps = 0.5 * ((self.root @ theta - self.goal) @ directions) ** 2
        shrink = np.log1p(
            -np.minimum(np.minimum(rate * curvatures, 2 - rate * curvatures), 1 - 1e-16)
        )
        low, high = -1, 10**18
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if gaps @ np.exp(2.0 * middle * shrink) <= excess else (middle, high)
            )
        return high if high < 10**18 else None

    @cached_property
    def _curvatures(self) -> Floats:
        """Each λ, to within the rounding of the greatest. That is all that the rates need."""
        return (
            self._axes[1]
            if len(self.root) <= FEW_TERMS
            else np.linalg.eigvalsh(self.root @ self.root.T)
        )

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        """The directions and their λ. FF' is quicker to factor than F, but loses twice the digits of a small λ."""
        if len(self.root) > FEW_TERMS and self._curvatures.min() > 1e-10 * self.steepest:
            curvatures, directions = np.linalg.eigh(self.root @ self.root.T)
            return directions, curvatures
        directions, singular, _ = np.linalg.svd(self.root, full_matrices=False)
        return directions, singular**2
