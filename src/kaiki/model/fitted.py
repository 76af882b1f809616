"""A solution as a user reads it: one coefficient for each term, and the statistics that R's `lm` gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np

from kaiki.data.memory import column_names
from kaiki.data.style import NA_IS_LABEL, RESPELLED, Conventions
from kaiki.descent.record import Descent
from kaiki.errors import UsageError
from kaiki.formula.design import Design
from kaiki.model.covariance import Covariance, effects
from kaiki.model.statistics import Quality, p_value
from kaiki.numerics.arrays import Floats
from kaiki.record import Record
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.solve.validation import Validation
from kaiki.summary.census import Census
from kaiki.summary.groups import key_labels
from kaiki.summary.layout import Layout
from kaiki.summary.summary import Summary

_INTERNAL = {"internal": True}


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Record):
    """What a model knows. An undefined number is NaN."""

    formula: str
    target: str
    terms: tuple[str, ...]
    coef: Floats
    stderr: Floats
    t: Floats
    p: Floats
    ci_low: Floats  # of the 95% confidence interval
    ci_high: Floats
    n: int
    df_resid: float  # a whole number, except under a ridge
    sigma: float
    r_squared: float
    adj_r_squared: float
    f_statistic: float
    f_p: float
    aic: float
    bic: float
    aliased: tuple[str, ...]
    weights: str | None  # their column
    degree: int
    ridge: float
    lasso: float
    standardize: bool
    robust: bool  # whether the standard errors are HC3
    notes: tuple[str, ...]
    descent: Descent | None
    validation: Validation | None
    chosen: tuple[str, ...] = field(metadata=_INTERNAL)  # the settings that "auto" chose
    lasting_notes: tuple[str, ...] = field(
        metadata=_INTERNAL
    )  # those that stay true as rows are added
    census: Summary | Census = field(metadata=_INTERNAL)
    solution: Solution = field(metadata=_INTERNAL)
    covariance: Covariance | None = field(metadata=_INTERNAL)  # of a robust fit
    conventions: Conventions = field(
        metadata=_INTERNAL
    )  # how the table wrote its numbers and dates
    files: tuple[str, ...] = field(
        metadata=_INTERNAL
    )  # those it was fitted on, which `save` will not replace

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        summary: Summary | Census,
        solution: Solution,
        *,
        formula: str,
        degree: int = 1,
        penalty: Penalty = Penalty(),  # noqa: B008
        chosen: Sequence[str] = (),
        descent: Descent | None = None,
        validation: Validation | None = None,
        robust_stderr: Floats | None = None,
        covariance: Covariance | None = None,
        notes: Sequence[str] = (),
        lasting_notes: Sequence[str] = (),
        conventions: Conventions | None = None,
        files: Sequence[str] = (),
    ) -> Self:
        from scipy import special

        design, frame, slopes = summary.layout.design, summary.frame, solution.slopes
        terms = design.names(summary.layout.terms) + column_names(design.matrix_width)
        kept = np.append(solution.basis.kept, np.ones(design.matrix_width, bool))
        n, rank = int(summary.count[0]), solution.parameters
        rank = rank if penalty.ridge or math.isnan(rank) else round(rank)
        residual, explained = np.float64(solution.residual), np.float64(solution.explained)
        df_resid, variance, sigma, r_squared = Quality.of(
            solution.basis, summary.varies()[0], residual, explained, n - rank
        )
        # Away from the optimum the usual theory does not hold, so nothing is inferred.
        inferred, df_model = (
            variance if solution.optimal else np.float64("nan"),
            rank - design.intercept,
        )

        coef, (stderr, gap) = np.zeros(len(terms)), np.full((2, len(terms)), np.nan)
        coef[kept] = np.append(solution.coef, slopes)
        if solution.optimal:
            stderr[kept], gap[kept] = solution.unit_stderr * np.sqrt(inferred), solution.coef_gap()
        stderr = stderr if robust_stderr is None else robust_stderr
        # On many rows, a cost within 0.1% of the least can still be many standard errors from the optimum.
        doubt = np.hypot(stderr, gap)
        t, reach = coef / doubt, doubt * special.stdtrit(df_resid, 0.975)
        f_statistic = (
            np.maximum(explained, 0) / df_model / inferred if df_model else np.float64("nan")
        )
        if covariance is not None and residual > 0:  # the Wald test that every slope is 0
            slope_axes = np.eye(len(solution.coef))[int(design.intercept) :]
            f_statistic = np.float64(covariance.wald(effects(solution, df_resid), slope_axes))
        exponent = int(frame.exponent[-1]) + frame.weight_exponent
        log_residual = np.log(inferred * df_resid / n) + exponent * math.log(4)
        deviance = n * (math.log(2 * math.pi) + 1 + log_residual) - summary.log_weights[0]
        adjusted = (explained - df_model * variance) / (explained + residual)
        return cls(
            formula=formula,
            target=design.feature_name(design.target),
            terms=tuple(terms),
            coef=coef,
            stderr=stderr,
            t=t,
            p=p_value(t, df_resid),
            ci_low=coef - reach,
            ci_high=coef + reach,
            n=n,
            df_resid=df_resid,
            sigma=float(sigma),
            r_squared=float(r_squared),
            adj_r_squared=math.nan if np.isnan(r_squared) else float(adjusted),
            f_statistic=float(f_statistic),
            f_p=float(special.fdtrc(df_model, df_resid, f_statistic)),
            aic=float(deviance + 2 * (rank + 1)),
            bic=float(deviance + math.log(n) * (rank + 1)),
            aliased=tuple(compress(terms, ~kept)),
            weights=design.weights,
            degree=degree,
            **penalty._asdict(),
            robust=robust_stderr is not None,
            notes=tuple(notes),
            lasting_notes=tuple(lasting_notes),
            descent=descent,
            validation=validation,
            chosen=tuple(chosen),
            census=summary,
            solution=solution,
            covariance=covariance,
            conventions=used_conventions(conventions or {}, summary.layout),
            files=tuple(files),
        )

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.ridge, self.lasso, self.standardize)

    @property
    def design(self) -> Design:
        return self.census.layout.design

    @property
    def summary(self) -> Summary:
        return self.require_summary("Diagnostics, pictures and comparisons")

    def require_summary(self, what: str) -> Summary:
        if isinstance(self.census, Census):
            raise UsageError(
                f"{what} need a summary of the rows, and this model has none: its {len(self.terms):,} terms were "
                "fitted on the rows alone. Fit fewer terms with the exact solver."
            )
        return self.census


def used_conventions(
    conventions: Conventions, layout: Layout, keys: Sequence[str] = ()
) -> Conventions:
    """Without the spellings of labels that are no level or key, as in dropped rows, and with where NA is one."""
    design = layout.design
    labels = {
        name: set(found) for (name, _), found in zip(design.categories, layout.levels, strict=True)
    }
    for (name, _), found in zip(design.by, key_labels(design, keys), strict=True):
        labels[name] = {*found, *labels.get(name, ())}
    used = {
        name: {
            key: x
            for key, x in known.items()
            if not key.startswith(RESPELLED) or x in labels.get(name, ())
        }
        for name, known in conventions.items()
    }
    used |= {
        name: used.get(name, {}) | NA_IS_LABEL for name, found in labels.items() if "NA" in found
    }
    return {name: known for name, known in used.items() if known}
