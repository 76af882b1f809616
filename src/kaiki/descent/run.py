"""A finished run, before it is put into words."""

from dataclasses import dataclass

from kaiki.descent.loop import Path
from kaiki.descent.quadratic import Quadratic
from kaiki.descent.record import BATCH_METHOD
from kaiki.descent.settings import GradientDescent, standardises
from kaiki.descent.surface import Coefficients
from kaiki.descent.tuning import Rule
from kaiki.numerics.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Run:
    """The path's costs are means. Where the optimum is known, they are less its cost."""

    method: str
    path: Path
    theta: Floats  # the path in the user's units
    stopping_rule: str | None = None  # in words, as met
    cost_factor: float = 1.0  # the cost as the user counts it, over the mean cost
    cost_name: str = "J"

    rate: float | None
    max_stable_rate: float  # NaN if unknown, and so is the next
    best_rate: float
    momentum: float = 0.0
    decay: float = 0.0
    is_stochastic: bool = False
    is_tuned: bool = False  # batch descent chose its own rate and momentum
    is_scaled: bool
    is_orthogonal: bool = False
    scaled_theta: Floats | None = None  # the path on standardised columns

    # Where the optimum is known, one of these two places the end of the run:
    objective: Quadratic | None = None  # the cost on the columns that the steps were taken on
    working_end: Floats | None = None  # in the exact solution's basis
    precise_end: Coefficients | None = None


def describe_batch(settings: GradientDescent, rule: Rule, path: Path) -> Run:
    stopping_rule = None if settings.plain else "the gradient vanished"
    if settings.tol:
        stopping_rule = f"the cost changed by less than {settings.tol:g}"
    return Run(
        method=BATCH_METHOD,
        path=path,
        theta=path.theta,
        stopping_rule=stopping_rule,
        cost_factor=rule.cost_factor,
        cost_name="E" if settings.cost == "sum" else "J",
        rate=rule.rate,
        max_stable_rate=rule.max_stable_rate,
        best_rate=rule.best_rate,
        momentum=rule.momentum,
        is_tuned=not settings.plain,
        is_scaled=standardises(settings),
        is_orthogonal=bool(settings.orthogonal),
    )
