"""The F-test between two nested models."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaiki.errors import UsageError, counted, listed, printable
from kaiki.formula.expression import Expression, Name
from kaiki.formula.rows import evaluate_variables
from kaiki.formula.where import spell_complete_rows
from kaiki.model.fit import Fit
from kaiki.numerics.arrays import Floats, Ints, reciprocal_or_zero
from kaiki.numerics.double_double import DoubleDouble
from kaiki.record import Record
from kaiki.solve.basis import Basis
from kaiki.solve.design_matrix import RowEncoder

_SIGNIFICANCE = 0.05
_SAME_ROWS = 1e-9  # how nearly two fits' moments agree if they come from the same rows
_NESTED = 1e-6  # the share of a term that may be left over, by rounding, if others can make it
_PROBE_ROWS_PER_TERM = 4
_SPARE_PROBE_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class Comparison(Record):
    """Whether the larger model's further terms explain more than chance would."""

    added: tuple[str, ...]
    f_statistic: float
    df: int
    df_resid: float  # of F's denominator. With clustered errors, the clusters less 1
    p: float
    robust: bool  # whether it is the Wald test with the larger model's covariance
    errors: str  # the kind of that covariance, such as "HC3" or "clustered"

    def __str__(self) -> str:
        added = listed(self.added)
        if math.isnan(self.p):
            return (
                f"The test of adding {added} is undefined: the rows leave no measure of its error."
            )
        name = f"Robust ({self.errors}) F" if self.robust else "F"
        amount = "by more than" if self.p < _SIGNIFICANCE else "no more than"
        return (
            f"{name}({self.df}, {round(self.df_resid, 1)}) {self.f_statistic:.4g}, p {self.p:.3g}. "
            f"Adding {added} improves the fit {amount} chance would, at the 5% level."
        )


@np.errstate(all="ignore")
def compare(first: Fit, second: Fit) -> Comparison:
    """Test two single models, in either order, where one can make all that the other has."""
    from scipy import special

    small, large = sorted((first, second), key=lambda fit: -fit.results.df_resid)
    _require_comparable(small, large)
    combinations = _express_in_larger(small, large)
    df = round(small.results.df_resid - large.results.df_resid)
    df_resid = large.results.df_resid
    if not (df and df_resid):
        raise UsageError(
            "The larger model needs more coefficients than the smaller, and fewer than it has rows."
        )

    if small.results.robust or large.results.robust:
        f_statistic = _wald_f(large, combinations, df)
    else:
        ratio = np.float64(small.results.sigma) / large.results.sigma
        f_statistic = float(np.maximum((ratio**2 * small.results.df_resid - df_resid) / df, 0))
    not_added = {*small.results.terms, *large.results.aliased}
    not_added.update(small.results.absorbed)
    offered = [*large.shown.terms, *large.results.absorbed]
    return Comparison(
        added=tuple(name for name in offered if name not in not_added),
        f_statistic=f_statistic,
        df=df,
        df_resid=large.results.df_t,
        p=float(special.fdtrc(df, large.results.df_t, f_statistic)),
        robust=large.results.robust,
        errors=large.covariance.kind.label,
    )


def _require_comparable(small: Fit, large: Fit) -> None:
    if not (small.solution.is_optimum and large.solution.is_optimum):
        raise UsageError(
            "The F-test needs two least-squares optima, not a penalised fit or an unfinished "
            "descent."
        )
    targets = [small.results.target, large.results.target]
    if targets[0] != targets[1]:
        raise UsageError(f"The models have different targets: {listed(targets)}.")
    if small.results.n != large.results.n:
        remedy = "Fit both to one table, with the same --where."
        if condition := spell_complete_rows([small.design, large.design]):
            remedy += f" This condition keeps the rows with no missing cell: {printable(condition)}"
        raise UsageError(
            f"One model has {counted(small.results.n, 'row')} and the other {large.results.n:,}. "
            f"The F-test needs the same rows. {remedy}"
        )
    if lacking := [name for name in small.results.absorbed if name not in large.results.absorbed]:
        raise UsageError(
            f"The smaller model absorbs {listed(lacking)}, and the larger does not. Absorb the "
            "same in both."
        )
    is_robust = small.results.robust or large.results.robust
    if is_robust and len(large.results.absorbed) > len(small.results.absorbed):
        raise UsageError(
            "Absorbed effects have no robust errors, so only classical fits can test them. Absorb "
            "the same in both models, or fit both with classical errors."
        )
    if not _have_same_rows(small, large):
        raise UsageError(
            "The models were fitted on different rows or weights. The F-test needs the same ones."
        )


def _have_same_rows(small: Fit, large: Fit) -> bool:
    """Whether the weights agree, and the moments of every variable that both have."""

    def moments_of(fit: Fit) -> dict[Expression, Floats]:
        pairs = np.vstack(fit.summary.moments).T  # a mean and a standard deviation each
        return dict(zip(fit.design.variables, pairs, strict=True))

    ours = moments_of(small)
    theirs = moments_of(large)
    for variable in ours.keys() & theirs.keys():
        tolerance = _SAME_ROWS * ours[variable][1]
        if not np.allclose(ours[variable], theirs[variable], rtol=_SAME_ROWS, atol=tolerance):
            return False
    log_weight_gap = small.summary.stats.log_weights[0] - large.summary.stats.log_weights[0]
    forgotten_gap = small.summary.stats.forgotten[0] - large.summary.stats.forgotten[0]
    return bool(abs(log_weight_gap) + abs(forgotten_gap) <= _SAME_ROWS * small.results.n)


def _express_in_larger(small: Fit, large: Fit) -> Floats:
    """Return each working term of the smaller model as a combination of all the larger's terms.

    The result is (larger's terms, smaller's terms). It is found on made-up rows within the fitted
    ranges, since the real rows are gone. Models that are not nested are refused.
    """
    probe = _make_probe(small, large)
    needed = _evaluate(small.solution.basis, probe)
    offered = _evaluate(_basis_of_all_terms(large), probe)
    is_defined = np.isfinite(needed).all(axis=1) & np.isfinite(offered).all(axis=1)
    needed = needed[is_defined]
    scale = reciprocal_or_zero(np.linalg.norm(offered[is_defined], axis=0))
    offered = offered[is_defined] * scale

    combinations = np.linalg.lstsq(offered, needed)[0]
    left_over = np.linalg.norm(needed - offered @ combinations, axis=0)
    beyond = np.flatnonzero(left_over > _NESTED * np.linalg.norm(needed, axis=0))
    if len(beyond):
        names = small.design.names(small.solution.basis.terms)
        raise UsageError(
            "By their formulas the models are not nested: the larger cannot make "
            f"{listed([names[i] for i in beyond], 3)}. Add that to it, or compare their AIC."
        )
    unscaled: Floats = combinations * scale[:, None]
    return unscaled


def _wald_f(large: Fit, combinations: Floats, df: int) -> float:
    """Test that the larger model has no effect beyond some combinations of its terms."""
    if large.covariance.meat is None:
        raise UsageError(
            "A robust comparison needs the larger model's robust covariance, which it does not "
            "have. Fit it again with the smaller model's errors, such as robust=True or --robust."
        )
    solution = large.solution
    gram = large.summary.gram.values
    with_all_terms = _basis_of_all_terms(large).working_from_summary(gram).apply(gram).mT
    crossed = solution.basis.working_from_summary(gram).apply(with_all_terms)[0, :-1, :-1]
    # The smaller model's terms on the larger's orthonormal axes. Q's last axes lie outside them.
    spanned = (
        DoubleDouble.of(solution.inverse_cholesky[0]) @ crossed @ DoubleDouble.of(combinations)
    )
    axes = np.linalg.qr(spanned.hi, mode="complete").Q
    return large.covariance.wald_f(solution, large.results.df_resid, axes[:, -df:].T)


def _basis_of_all_terms(fit: Fit) -> Basis:
    """Aliased terms are among them, since the smaller model may have kept one."""
    layout = fit.summary.layout
    return Basis.of(layout, fit.summary.scaling, [t for t in layout.terms if t in layout.index])


class _Probe(NamedTuple):
    size: int
    numbers: dict[str, Floats]
    codes: dict[str, Ints]


def _make_probe(small: Fit, large: Fit) -> _Probe:
    random = np.random.default_rng(0)
    size = _PROBE_ROWS_PER_TERM * large.summary.layout.size + _SPARE_PROBE_ROWS
    probe = _Probe(size, numbers={}, codes={})
    for fit in (small, large):
        stats = fit.summary.stats
        for node, low, high in zip(fit.design.tracked, stats.low[0], stats.high[0], strict=True):
            if isinstance(node, Name):
                probe.numbers[node.name] = random.uniform(low, high, size)
    for fit in (small, large):
        for column, levels in zip(fit.design.categories, fit.summary.layout.levels, strict=True):
            codes = random.permutation(size) % len(levels)
            probe.codes[column.name] = codes
            with suppress(ValueError):  # where C(x) stands for x, x takes only its levels' values
                probe.numbers[column.name] = np.array(levels, np.float64)[codes]
    return probe


def _evaluate(basis: Basis, probe: _Probe) -> Floats:
    """Return the design matrix of the made-up rows, as (rows, terms)."""
    design = basis.layout.design
    values = evaluate_variables(design.variables, probe.numbers, probe.size)
    codes = [probe.codes[column.name] for column in design.categories]
    return RowEncoder(basis).encode(values, codes).dense(len(basis.terms)).T
