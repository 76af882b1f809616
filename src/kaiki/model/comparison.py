"""The F-test between two nested models."""

from dataclasses import dataclass

import numpy as np

from kaiki.errors import UsageError, counted, listed, quoted
from kaiki.formula.derivative import value_and_gradient
from kaiki.formula.design import Feature
from kaiki.formula.expression import Expression, Name, names
from kaiki.model.fitted import Fitted
from kaiki.record import Record
from kaiki.solve.basis import Span


@dataclass(frozen=True)
class Comparison(Record):
    """Whether the larger model's further terms explain more than chance would."""

    added: tuple[str, ...]
    f_statistic: float
    df: int
    df_resid: int
    p: float

    def __str__(self) -> str:
        verdict = "improves the fit by more than chance" if self.p < 0.05 else "improves the fit no more than chance"
        test = f"F({self.df}, {self.df_resid}) {self.f_statistic:.4g}, p {self.p:.3g}"
        return f"{test}. Adding {listed(self.added)} {verdict} would, at the 5% level."


@np.errstate(all="ignore")
def compare(first: Fitted, second: Fitted) -> Comparison:
    """Test two least-squares fits on the same rows, in either order, where one has all that the other has."""
    from scipy import special

    small, large = sorted((first, second), key=lambda model: -model.df_resid)
    if not (small.solution.optimal and large.solution.optimal):
        raise UsageError("The F-test needs two least-squares optima, not a penalised fit or an unfinished descent.")
    if small.target != large.target:
        raise UsageError(f"The models have different targets: {listed([small.target, large.target])}.")
    if small.n != large.n:
        raise UsageError(
            f"One model has {counted(small.n, 'row')} and the other {large.n:,}. The F-test needs the same rows: "
            "first drop those that lack a cell which either model uses."
        )
    if not np.allclose(_signature(small), _signature(large), rtol=1e-9, atol=1e-9 * _signature(small)[1]):
        raise UsageError("The models were fitted on different rows or weights. The F-test needs the same ones.")
    span = Span(large.summary.layout, large.summary.layout.terms)
    for feature in small.solution.basis.features[:-1]:
        if not _within(feature, small, large, span):
            name = quoted(small.design.feature_name(feature))
            raise UsageError(f"The models are not nested: only the smaller has {name}. Compare their AIC instead.")
    df, df_resid = int(small.df_resid - large.df_resid), int(large.df_resid)
    if not (df and df_resid):
        raise UsageError("The larger model needs more coefficients than the smaller, and fewer than it has rows.")
    ratio = np.float64(small.sigma) / large.sigma
    f_statistic = float(np.maximum((ratio**2 * small.df_resid - df_resid) / df, 0))
    added = tuple(term for term in large.terms if term not in {*small.terms, *large.aliased})
    return Comparison(added, f_statistic, df, df_resid, float(special.fdtrc(df, df_resid, f_statistic)))


def _signature(model: Fitted) -> list[float]:
    """Figures that the same rows and weights share."""
    (mean,), (spread,) = model.summary.moments()
    return [mean[-1], spread[-1], spread[-1] * model.summary.log_weights[0] / model.n]


def _within(feature: Feature, small: Fitted, large: Fitted, span: Span) -> bool:
    """Whether the larger model can make a feature of the smaller, as it can I(a + b) from a and b."""
    variables = {node: i for i, node in enumerate(large.design.variables[:-1])}
    categories = {name: i for i, (name, _) in enumerate(large.design.categories)}
    cell = tuple(sorted((categories.get(small.design.categories[i].name, -1), level) for i, level in feature.cell))
    factors = [(small.design.variables[variable], power) for variable, power in feature.powers]
    options = [factors]
    if len(factors) == 1 == factors[0][1] and factors[0][0] not in variables and _is_linear(factors[0][0]):
        options = [[(Name(name), 1)] for name in names(factors[0][0])]
    return all(i >= 0 for i, _ in cell) and all(
        span.combination(tuple(sorted((variables.get(node, -1), power) for node, power in option)), cell)
        for option in options
    )


def _is_linear(node: Expression) -> bool:
    columns = names(node)
    points = np.random.default_rng(0).standard_normal((8, len(columns))) * 1e3
    slopes = np.array([value_and_gradient(node, columns, point)[1] for point in points])
    return bool(np.allclose(slopes, slopes[0], rtol=1e-12, atol=0))
