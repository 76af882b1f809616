"""The results of `analysis.inference` as users hold them: each record, with its table."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kaiki.analysis.inference import anova, coefficients, means, wald
from kaiki.errors import printable, series
from kaiki.model import fitted_values
from kaiki.numerics.arrays import Floats
from kaiki.record import Record
from kaiki.view.layout import interval_end, p_value, t_value
from kaiki.view.tabular import Column, Tabular, number_column, rounded_column, text_column

_ESTIMATE_DIGITS = 6
_ERROR_DIGITS = 4
_MOST_HYPOTHESES = 12  # lines that a test prints


class Coefficients(Tabular, coefficients.Coefficients):
    _most_rows_shown = sys.maxsize

    def _title(self) -> str:
        return _name_errors("Coefficients", self.errors)

    def _columns(self) -> list[Column]:
        return _coefficient_columns(self, self.term)


class Coefficient(Tabular, coefficients.Coefficient):
    def _title(self) -> str:
        return _name_errors("Coefficient", self.errors)

    def _columns(self) -> list[Column]:
        return _coefficient_columns(self, [self.term])

    def __float__(self) -> float:
        return self.coef


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CovarianceTable(Tabular, Record):
    """`Model.cov` with the terms' names, for the command line."""

    terms: tuple[str, ...]
    cov: Floats

    def _title(self) -> str:
        return "Covariance of the coefficients"

    def _columns(self) -> list[Column]:
        columns = [
            rounded_column(term, printable(term), values, _ESTIMATE_DIGITS)
            for term, values in zip(self.terms, self.cov, strict=True)
        ]
        return [text_column("term", "Term", self.terms), *columns]


class WaldTest(Tabular, wald.WaldTest):
    def _title(self) -> str:
        what = "Test" if len(self.hypotheses) == 1 else "Joint test"
        return _name_errors(what, self.errors)

    def _lay_out(self) -> tuple[list[list[str]], list[str]]:
        """Each hypothesis has a line, and the numbers stand beside the first."""
        (names, *numbers), remarks = super()._lay_out()
        lines = list(map(printable, self.hypotheses))
        if len(lines) > _MOST_HYPOTHESES:
            shown = lines[: _MOST_HYPOTHESES - 1]
            lines = [*shown, f"and {len(lines) - len(shown):,} more"]
        blanks = [""] * (len(lines) - 1)
        return [[names[0], *lines], *(column + blanks for column in numbers)], remarks

    def _columns(self) -> list[Column]:
        columns = [text_column("hypotheses", "Hypothesis", [", ".join(self.hypotheses)])]
        if self.df == 1:
            columns += [
                rounded_column("estimate", "Left - right", self.estimate, _ESTIMATE_DIGITS),
                rounded_column("stderr", "Std. error", self.stderr, _ERROR_DIGITS),
            ]
        return [
            *columns,
            rounded_column("f_statistic", "F", self.f_statistic, _ERROR_DIGITS),
            number_column("df", "df", self.df, _write_df),
            number_column("df_resid", "Error df", self.df_resid, _write_df),
            number_column("p", "p", self.p, p_value),
        ]


class Anova(Tabular, anova.Anova):
    _most_rows_shown = sys.maxsize

    def _title(self) -> str:
        return _name_errors(f"Analysis of variance of {self.target}, type II", self.errors)

    def _columns(self) -> list[Column]:
        return [
            text_column("term", "Term", self.term),
            number_column("df", "df", self.df, _write_df),
            rounded_column("sum_sq", "Sum of squares", self.sum_sq, _ESTIMATE_DIGITS),
            rounded_column("f", "F", self.f, _ERROR_DIGITS),
            number_column("p", "p", self.p, p_value),
        ]


class Means(Tabular, means.Means):
    @cached_property
    def pairs(self) -> Pairs:
        """The difference between each two means, with Tukey's p."""
        return Pairs(**vars(means.compare_pairs(self)))

    def _title(self) -> str:
        return _name_errors(f"Adjusted means of {self.target} by {series(self.of)}", self.errors)

    def _columns(self) -> list[Column]:
        return [
            text_column("level", "Level", self.level),
            rounded_column("mean", "Mean", self.mean, _ESTIMATE_DIGITS),
            rounded_column("stderr", "Std. error", self.stderr, _ERROR_DIGITS),
            *_interval_columns(self),
        ]


class Pairs(Tabular, means.Pairs):
    def _title(self) -> str:
        return _name_errors("Differences, first minus second, with Tukey's p", self.errors)

    def _columns(self) -> list[Column]:
        return [
            text_column("first", "First", self.first),
            text_column("second", "Second", self.second),
            rounded_column("difference", "Difference", self.difference, _ESTIMATE_DIGITS),
            rounded_column("stderr", "Std. error", self.stderr, _ERROR_DIGITS),
            number_column("p", "p", self.p, p_value),
        ]


class Residuals(Tabular, fitted_values.Residuals):
    _most_rows_shown = 10

    def _title(self) -> str:
        return f"Fitted values and residuals of {self.target}"

    def _columns(self) -> list[Column]:
        return [
            rounded_column("actual", "Actual", self.actual, _ESTIMATE_DIGITS),
            rounded_column("fitted", "Fitted", self.fitted, _ESTIMATE_DIGITS),
            rounded_column("residual", "Residual", self.residual, _ERROR_DIGITS),
        ]

    def _lay_out(self) -> tuple[list[list[str]], list[str]]:
        cells, remarks = super()._lay_out()
        row_numbers = ["Row", *map(str, range(1, len(cells[0])))]
        return [row_numbers, *cells], remarks


def _name_errors(title: str, errors: str) -> str:
    return title if errors == "classical" else f"{title}. Errors: {errors}"


def _coefficient_columns(result: Coefficients | Coefficient, terms: Sequence[str]) -> list[Column]:
    aliased = set(result.aliased)
    coef = rounded_column("coef", "Coefficient", result.coef, _ESTIMATE_DIGITS)
    return [
        text_column("term", "Term", terms),
        coef._replace(write=lambda row: "aliased" if terms[row] in aliased else coef.write(row)),
        rounded_column("stderr", "Std. error", result.stderr, _ERROR_DIGITS),
        number_column("t", "t", result.t, t_value),
        number_column("p", "p", result.p, p_value),
        *_interval_columns(result),
    ]


def _interval_columns(result: Coefficients | Coefficient | Means) -> list[Column]:
    errors = np.atleast_1d(result.stderr)

    def make_column(end: str, values: Any) -> Column:
        ends = np.atleast_1d(values)
        heading = f"{100 * result.confidence:.10g}% {end}"
        return Column(f"ci_{end}", heading, ends, lambda row: interval_end(ends[row], errors[row]))

    return [make_column("low", result.ci_low), make_column("high", result.ci_high)]


def _write_df(df: float) -> str:
    return f"{df:.1f}".removesuffix(".0")
