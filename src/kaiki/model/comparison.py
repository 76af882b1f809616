"""The F-test between two nested models."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaiki.errors import UsageError, counted, listed
from kaiki.formula.expression import Name
from kaiki.formula.rows import evaluate_variables
from kaiki.model.covariance import effects
from kaiki.model.fitted import Fitted
from kaiki.numerics.arrays import Floats, reciprocal_or_zero
from kaiki.numerics.double_double import extended
from kaiki.record import Record
from kaiki.solve.basis import Basis


@dataclass(frozen=True)
class Comparison(Record):
    """Whether the larger model's further terms explain more than chance would."""

    added: tuple[str, ...]
    f_statistic: float
    df: int
    df_resid: int
    p: float
    robust: bool  # whether it is the Wald test with the larger model's HC3 covariance

    def __str__(self) -> str:
        verdict = (
            "improves the fit by more than chance"
            if self.p < 0.05
            else "improves the fit no more than chance"
        )
        test = f"F({self.df}, {self.df_resid}) {self.f_statistic:.4g}, p {self.p:.3g}"
        if math.isnan(self.p):
            return f"The test of adding {listed(self.added)} is undefined: the rows leave no measure of its error."
        return f"{'Robust (HC3) ' if self.robust else ''}{test}. Adding {listed(self.added)} {verdict} would, at the 5% level."


@np.errstate(all="ignore")
def compare(first: Fitted, second: Fitted) -> Comparison:
    """Test two least-squares fits on the same rows, in either order, where one has all that the other has."""
    from scipy import special

    if not (isinstance(first, Fitted) and isinstance(second, Fitted)):
        raise UsageError("compare takes two models. Open a saved one with kaiki.load.")
    small, large = sorted((first, second), key=lambda model: -model.df_resid)
    if not (small.solution.optimal and large.solution.optimal):
        raise UsageError(
            "The F-test needs two least-squares optima, not a penalised fit or an unfinished descent."
        )
    if small.target != large.target:
        raise UsageError(
            f"The models have different targets: {listed([small.target, large.target])}."
        )
    if small.n != large.n:
        raise UsageError(
            f"One model has {counted(small.n, 'row')} and the other {large.n:,}. The F-test needs the same rows: "
            "first drop those that lack a cell which either model uses."
        )
    if not _same_rows(small, large):
        raise UsageError(
            "The models were fitted on different rows or weights. The F-test needs the same ones."
        )
    combinations, beyond = _in_larger_terms(small, large)
    if beyond:
        raise UsageError(
            f"By their formulas the models are not nested: the larger cannot make {listed(beyond, 3)}. "
            "Add that to it, or compare their AIC."
        )
    df, df_resid = int(small.df_resid - large.df_resid), int(large.df_resid)
    if not (df and df_resid):
        raise UsageError(
            "The larger model needs more coefficients than the smaller, and fewer than it has rows."
        )
    ratio = np.float64(small.sigma) / large.sigma
    f_statistic = float(np.maximum((ratio**2 * small.df_resid - df_resid) / df, 0))
    if small.robust or large.robust:
        f_statistic = _wald(large, combinations, df)
    added = tuple(term for term in large.terms if term not in {*small.terms, *large.aliased})
    return Comparison(
        added,
        f_statistic,
        df,
        df_resid,
        float(special.fdtrc(df, df_resid, f_statistic)),
        large.robust,
    )


def _same_rows(small: Fitted, large: Fitted) -> bool:
    """Whether the weights agree, and the mean and spread of every variable that both have."""
    ours, theirs = (
        dict(zip(m.design.variables, np.vstack(m.summary.moments()).T, strict=True))
        for m in (small, large)
    )
    same = [
        np.allclose(ours[node], theirs[node], rtol=1e-9, atol=1e-9 * ours[node][1])
        for node in ours.keys() & theirs.keys()
    ]
    return (
        all(same)
        and abs(small.summary.log_weights[0] - large.summary.log_weights[0]) <= 1e-9 * small.n
    )


def _wald(large: Fitted, combinations: Floats, df: int) -> float:
    """Test that the larger model has no effect outside the span of some combinations of its terms."""
    if large.covariance is None:
        raise UsageError(
            "A robust comparison needs the larger model's robust covariance, which it does not have. Fit it again with "
            "robust=True or --robust."
        )
    summary, solution = large.summary, large.solution
    every = Basis.of(summary.layout, summary.frame, summary.layout.terms)
    half = every.from_summary(summary.products).apply(summary.products).mT
    crossed = solution.basis.from_summary(summary.products).apply(half)[0, :-1, :-1]
    spanned = (extended(solution.whitening) @ crossed @ extended(combinations)).hi
    axes = np.linalg.qr(spanned, mode="complete").Q
    return large.covariance.wald(effects(solution, large.df_resid), axes[:, -df:].T)


def _in_larger_terms(small: Fitted, large: Fitted) -> tuple[Floats, list[str]]:
    """Each of the smaller model's terms as a combination of the larger's, and the names of those that are none.

    This is judged on made-up rows within their ranges.
    """
    random, size = np.random.default_rng(0), 4 * len(large.terms) + 100
    table: dict[str, Any] = {}
    for model in (small, large):
        for node, low, high in zip(
            model.design.tracked, model.summary.low[0], model.summary.high[0], strict=True
        ):
            if isinstance(node, Name):
                table[node.name] = random.uniform(low, high, size)
    labels = {}
    for model in (small, large):
        for (name, _), levels in zip(
            model.design.categories, model.summary.layout.levels, strict=True
        ):
            labels[name] = codes = random.permutation(size) % len(levels)
            with suppress(
                ValueError
            ):  # where C(x) stands for x, x takes only the values of its levels
                table[name] = np.array(levels, np.float64)[codes]

    def features(model: Fitted, basis: Basis) -> Floats:
        values = evaluate_variables(model.design.variables, table, size)
        rows: Floats = basis.rows(
            values, [labels[name] for name, _ in model.design.categories]
        ).dense(len(basis.features) - 1)
        return rows.T

    needed = features(small, small.solution.basis)
    offered = features(
        large, Basis.of(large.summary.layout, large.summary.frame, large.summary.layout.terms)
    )
    valid = np.isfinite(needed).all(axis=1) & np.isfinite(offered).all(axis=1)
    scale = reciprocal_or_zero(np.linalg.norm(offered[valid], axis=0))
    needed, offered = needed[valid], offered[valid] * scale
    combinations = np.linalg.lstsq(offered, needed)[0]
    left = np.linalg.norm(needed - offered @ combinations, axis=0)
    names = small.design.names(small.solution.basis.features[:-1])
    return combinations * scale[:, None], [
        names[i] for i in np.flatnonzero(left > 1e-6 * np.linalg.norm(needed, axis=0)).tolist()
    ]
