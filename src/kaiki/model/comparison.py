"""The F-test between two nested models."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaiki.errors import UsageError, counted, listed
from kaiki.formula.expression import Name
from kaiki.formula.rows import variables
from kaiki.model.fitted import Fitted
from kaiki.record import Record
from kaiki.solve.basis import Basis
from kaiki.solve.scaling import inverse
from kaiki.summary.extended import Floats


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

    if not (isinstance(first, Fitted) and isinstance(second, Fitted)):
        raise UsageError("compare takes two models. Open a saved one with kaiki.load.")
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
    if not _same_rows(small, large):
        raise UsageError("The models were fitted on different rows or weights. The F-test needs the same ones.")
    if beyond := _beyond(small, large):
        raise UsageError(
            f"By their formulas the models are not nested: the larger cannot make {listed(beyond, 3)}. "
            "Add that to it, or compare their AIC."
        )
    df, df_resid = int(small.df_resid - large.df_resid), int(large.df_resid)
    if not (df and df_resid):
        raise UsageError("The larger model needs more coefficients than the smaller, and fewer than it has rows.")
    ratio = np.float64(small.sigma) / large.sigma
    f_statistic = float(np.maximum((ratio**2 * small.df_resid - df_resid) / df, 0))
    added = tuple(term for term in large.terms if term not in {*small.terms, *large.aliased})
    return Comparison(added, f_statistic, df, df_resid, float(special.fdtrc(df, df_resid, f_statistic)))


def _same_rows(small: Fitted, large: Fitted) -> bool:
    """Whether the weights agree, and the mean and spread of every variable that both have."""
    ours, theirs = (
        dict(zip(m.design.variables, np.vstack(m.summary.moments()).T, strict=True)) for m in (small, large)
    )
    same = [
        np.allclose(ours[node], theirs[node], rtol=1e-9, atol=1e-9 * ours[node][1])
        for node in ours.keys() & theirs.keys()
    ]
    return all(same) and abs(small.summary.log_weights[0] - large.summary.log_weights[0]) <= 1e-9 * small.n


def _beyond(small: Fitted, large: Fitted) -> list[str]:
    """The smaller model's terms that the larger's cannot add up to, judged on made-up rows within their ranges."""
    random, size = np.random.default_rng(0), 4 * len(large.terms) + 100
    table: dict[str, Any] = {}
    for model in (small, large):
        for node, low, high in zip(model.design.tracked, model.summary.low[0], model.summary.high[0], strict=True):
            if isinstance(node, Name):
                table[node.name] = random.uniform(low, high, size)
    labels = {}
    for model in (small, large):
        for (name, _), levels in zip(model.design.categories, model.summary.layout.levels, strict=True):
            labels[name] = codes = random.permutation(size) % len(levels)
            with suppress(ValueError):  # where C(x) stands for x, x takes only the values of its levels
                table[name] = np.array(levels, np.float64)[codes]

    def features(model: Fitted, basis: Basis) -> Floats:
        values = variables(model.design.variables, table, size)
        rows: Floats = basis.rows(values, [labels[name] for name, _ in model.design.categories]).dense(
            len(basis.features) - 1
        )
        return rows.T

    needed = features(small, small.solution.basis)
    offered = features(large, Basis.of(large.summary.layout, large.summary.frame, large.summary.layout.terms))
    valid = np.isfinite(needed).all(axis=1) & np.isfinite(offered).all(axis=1)
    needed, offered = needed[valid], offered[valid] * inverse(np.linalg.norm(offered[valid], axis=0))
    left = np.linalg.norm(needed - offered @ np.linalg.lstsq(offered, needed)[0], axis=0)
    names = small.design.names(small.solution.basis.features[:-1])
    return [names[i] for i in np.flatnonzero(left > 1e-6 * np.linalg.norm(needed, axis=0)).tolist()]
