"""The rate and momentum of batch descent, from the cost's extreme curvatures.

A step is v ← momentum·v − rate·∇J, and then θ ← θ + v (the heavy ball of Polyak, 1964).
"""

import math
from typing import NamedTuple

from kaiki.descent.settings import GradientDescent, only_rate

# Past this condition number the cost is a valley, in which the plain rule takes hundreds of steps.
VALLEY = 30
_LEAST_MARGIN = 1e-12  # between the best rate and the limit, so that the best is stable
_SAFE_SHARE = 0.95  # of the stable limit. Nearer to it, the steepest direction hardly settles
_DECAY_NEEDED = 35  # the error must fall by about e to this power to pass the last digit


class Curvature(NamedTuple):
    """The least and the greatest eigenvalue of the cost's Hessian."""

    flattest: float
    steepest: float

    @property
    def condition(self) -> float:
        return self.steepest / self.flattest

    def rates(self, momentum: float = 0.0) -> tuple[float, float]:
        """Return the stable limit 2/λmax and the best rate 2/(λmin + λmax), times 1 + momentum."""
        limit = 2 * (1 + momentum) / self.steepest
        return limit, limit / (1 + max(1 / self.condition, _LEAST_MARGIN))


class Rule(NamedTuple):
    """The rates are in the user's terms. `cost_factor` is their cost over the mean cost."""

    rate: float
    momentum: float
    max_stable_rate: float
    best_rate: float
    cost_factor: float

    @property
    def is_stable(self) -> bool:
        return self.rate < self.max_stable_rate

    @property
    def mean_rate(self) -> float:
        """The rate that takes the same steps on the mean cost."""
        return self.rate * self.cost_factor


def choose_rule(settings: GradientDescent, curvature: Curvature, total_weight: float) -> Rule:
    """Keep what the settings give, and choose the rest."""
    factor = total_weight if settings.cost == "sum" else 1.0
    curvature = Curvature(factor * curvature.flattest, factor * curvature.steepest)
    rate = only_rate(settings)
    momentum = settings.momentum
    if not settings.plain:
        rate, momentum = _tune(curvature)
    limit, best = curvature.rates(momentum)
    return Rule(
        rate=rate or safe_rate(limit, best),
        momentum=momentum,
        max_stable_rate=limit,
        best_rate=best,
        cost_factor=factor,
    )


def safe_rate(limit: float, best: float) -> float:
    return min(best, _SAFE_SHARE * limit)


def expected_steps(curvature: Curvature) -> float:
    """Return about how many steps a run with no rate takes to reach the last digit."""
    if curvature.condition <= VALLEY:
        return _DECAY_NEEDED * curvature.condition / 2
    return _DECAY_NEEDED * math.sqrt(curvature.condition)


def _tune(curvature: Curvature) -> tuple[float, float]:
    """Return a rate and a momentum, with few digits so that they can be typed back in.

    In a valley the rate is 1/λmax, and the momentum (1 − √(rate·λmin))² damps the flattest
    direction critically. Polyak's rate is four times that and halves the steps, but it lets the
    cost first grow by about the condition number.
    """
    if curvature.condition <= VALLEY:
        return float(f"{curvature.rates()[1]:.3g}"), 0.0
    rate = float(f"{1 / curvature.steepest:.3g}")
    friction = 1 - (1 - math.sqrt(rate * curvature.flattest)) ** 2
    friction = max(friction, _LEAST_MARGIN)
    # Too much momentum costs a little time, and too little costs far more. So it is rounded up.
    decimals = 1 - math.floor(math.log10(friction))
    return rate, math.ceil((1 - friction) * 10**decimals) / 10**decimals
