"""A table for a paper: several models side by side, with errors under the coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kaiki.analysis.inference.coefficients import require_text
from kaiki.analysis.inference.estimands import shown_features
from kaiki.analysis.inference.hypotheses import TermNames
from kaiki.errors import UsageError, printable, require_flags, series, short_repr
from kaiki.model.fit import Fit
from kaiki.record import plain
from kaiki.view import html, latex
from kaiki.view.layout import aligned, number

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_DIGITS = 17  # which write any float exactly
_STAR_LEVELS = (0.05, 0.01, 0.001)  # a p below each earns one more star
_STAR_LEGEND = ", ".join(f"{'*' * count} p < {p}" for count, p in enumerate(_STAR_LEVELS, 1))


class Row(NamedTuple):
    label: str
    statistic: str  # which kind of value it holds, such as "coef" or "stderr"
    values: Sequence[float | str]  # one for each model: "" where it has none
    p: Sequence[float] = ()  # of coefficients, where stars are wanted


class SideBySide:
    """A column for each model. `print` it, or `export` it. Make one with `kaiki.side_by_side`."""

    def __init__(
        self, fits: Mapping[str, Fit], *, terms: Sequence[str] | None, digits: int, stars: bool
    ) -> None:
        require_flags(stars=stars)
        if digits not in range(1, _MOST_DIGITS + 1):
            raise UsageError(
                f"digits is a whole number from 1 to {_MOST_DIGITS}; {short_repr(digits)} is not."
            )
        self._fits = fits
        self._digits = int(digits)
        models = list(fits.values())
        self._terms = _choose_terms(models, terms)
        self._footnotes = [_STAR_LEGEND] if stars else []
        self._sections = [
            [Row("Target", "target", [fit.shown.target for fit in models])],
            list(_coefficient_rows(models, self._terms, stars=stars)),
            [*_baseline_rows(models, self._terms), *_model_rows(models)],
        ]

    def export(self, kind: str) -> str:
        """Return the table as "text", "markdown", "latex", "html" or "csv"."""
        writers = {
            "text": self._as_text,
            "markdown": self._as_markdown,
            "latex": self._as_latex,
            "html": self._repr_html_,
            "csv": self._as_csv,
        }
        if not isinstance(kind, str) or kind not in writers:
            raise UsageError(f"The formats are {series(list(writers))}, not {short_repr(kind)}.")
        return writers[kind]()

    def table(self) -> pa.Table:
        """Return a row for each term of each model: model, and the columns of `Model.table`."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from kaiki.data.arrow import from_strings
        from kaiki.view.table import coefficient_table

        parts = []
        for name, fit in self._fits.items():
            own = coefficient_table(fit)
            own = own.filter(pc.is_in(own["term"], from_strings(self._terms)))
            parts.append(own.add_column(0, "model", from_strings([name] * own.num_rows)))
        return pa.concat_tables(parts)

    def to_dict(self) -> dict[str, Any]:
        """Return the models' names and the rows, as plain JSON values with every digit."""
        rows = [
            {
                "label": row.label,
                "statistic": row.statistic,
                "values": [None if value == "" else plain(value) for value in row.values],
            }
            for row in self._rows()
        ]
        return {"models": list(self._fits), "rows": rows}

    def __repr__(self) -> str:
        return self._as_text()

    def _repr_html_(self) -> str:
        return html.notebook_table(self._columns(), after=self._footnotes)

    def _as_text(self) -> str:
        headings, rule, *lines = aligned(self._columns()).split("\n")
        parts = [headings]
        for rows in self._sections:
            parts += [*lines[: len(rows)], rule]
            lines = lines[len(rows) :]
        return "\n".join([*parts[:-1], *self._footnotes])

    def _as_markdown(self) -> str:
        from kaiki.view.table import escape_markdown

        headings, *rows = (map(escape_markdown, row) for row in zip(*self._columns(), strict=True))
        rules = ["---", *["---:"] * len(self._fits)]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, rules, *rows])
        return "\n\n".join([table, *map(escape_markdown, self._footnotes)])

    def _as_latex(self) -> str:
        sections = [[self._latex_cells(row) for row in rows] for rows in self._sections]
        sections[0].insert(0, ["", *map(latex.escaped, self._fits)])
        return latex.tabular(sections, [latex.escaped(text) for text in self._footnotes])

    def _as_csv(self) -> str:
        """Numbers keep every digit. They get no brackets, which a spreadsheet reads as a minus."""
        from kaiki.data.arrow import from_strings
        from kaiki.view.csv import header_line, lines

        rows = [[row.label, row.statistic, *map(str, row.values)] for row in self._rows()]
        columns = [from_strings(list(map(printable, cells))) for cells in zip(*rows, strict=True)]
        header = header_line(["term", "statistic", *map(printable, self._fits)], guarded=True)
        return (header + lines(columns, guarded=True)).decode().removesuffix("\n")

    def _rows(self) -> list[Row]:
        return [row for rows in self._sections for row in rows]

    def _columns(self) -> list[Sequence[str]]:
        """Return the cells as plain text, in columns that begin with their headings."""
        rows = [self._write_cells(row, printable, str) for row in self._rows()]
        return list(zip(["", *map(printable, self._fits)], *rows, strict=True))

    def _latex_cells(self, row: Row) -> list[str]:
        label, *cells = self._write_cells(row, latex.escaped, _latex_number)
        return [label.replace("R²", "$R^2$"), *cells]

    def _write_cells(
        self, row: Row, write_text: Callable[[str], str], write_number: Callable[[str], str]
    ) -> list[str]:
        cells = ["" if row.statistic == "stderr" else write_text(row.label)]
        for model, value in enumerate(row.values):
            if isinstance(value, str):
                cells.append(write_text(value))
            elif row.statistic == "n":
                cells.append(f"{value:,}")
            elif row.statistic == "stderr":
                cells.append(f"({write_number(number(value, self._digits))})")
            else:
                stars = _write_stars(row.p[model]) if row.p else ""
                cells.append(write_number(number(value, self._digits)) + stars)
        return cells


def _choose_terms(fits: Iterable[Fit], wanted: Sequence[str] | None) -> list[str]:
    """Return the wanted terms, or else all, in the order that the models bring them."""
    terms = list(dict.fromkeys(term for fit in fits for term in fit.shown.terms))
    if wanted is None:
        return terms
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        raise UsageError(f'terms is a list of names, such as ["x"]; {short_repr(wanted)} is not.')
    wanted = list(wanted)
    require_text(wanted, 'A term is given by its name, such as "x"')
    names = TermNames(terms, hints={})
    return list(dict.fromkeys(terms[names.position(term)] for term in wanted))


def _coefficient_rows(fits: Sequence[Fit], terms: Sequence[str], *, stars: bool) -> Iterator[Row]:
    entries = [_look_up(fit, terms) for fit in fits]
    for term, *by_model in zip(terms, *entries, strict=True):
        coef, stderr, p = zip(*by_model, strict=True)
        yield Row(term, "coef", coef, p if stars else ())
        if any(value != "" for value in stderr):
            yield Row(term, "stderr", stderr)


def _look_up(fit: Fit, terms: Sequence[str]) -> Iterator[tuple[float | str, float | str, float]]:
    """Yield the coefficient, its error and its p for each term."""
    results = fit.shown
    position_of = {term: position for position, term in enumerate(results.terms)}
    aliased = set(results.aliased)
    for term in terms:
        if term in aliased:
            yield "aliased", "", math.nan
        elif term in position_of:
            at = position_of[term]
            yield float(results.coef[at]), _if_defined(results.stderr[at]), results.p[at]
        else:
            yield "", "", math.nan


def _baseline_rows(fits: Sequence[Fit], terms: Sequence[str]) -> Iterator[Row]:
    """A level's coefficient means little without its baseline, which may differ between models."""
    by_model = [_find_baselines(fit, set(terms)) for fit in fits]
    for column in dict.fromkeys(column for baselines in by_model for column in baselines):
        levels = [baselines.get(column, "") for baselines in by_model]
        yield Row(f"Baseline of {column}", "baseline", levels)


def _find_baselines(fit: Fit, terms: set[str]) -> dict[str, str]:
    """Return the baseline of each category that is in one of these terms."""
    design = fit.design
    columns = {
        design.categories[category].name
        for term, feature in zip(fit.shown.terms, shown_features(fit), strict=False)
        if term in terms
        for category, _ in feature.cell
    }
    baselines = design.baselines(fit.summary.layout.levels)
    return {column: level for column, level in baselines.items() if column in columns}


def _model_rows(fits: Sequence[Fit]) -> Iterator[Row]:
    """Yield what is said of each whole model. A row that no model needs is left out."""
    facts = list(map(_describe_model, fits))
    for label, statistic in facts[0]:
        values = [own[label, statistic] for own in facts]
        if any(value != "" for value in values):
            yield Row(label, statistic, values)


def _describe_model(fit: Fit) -> dict[tuple[str, str], float | str]:
    results = fit.shown
    penalties = {"ridge": results.ridge, "lasso": results.lasso}
    return {
        ("N", "n"): results.n,
        ("R²", "r_squared"): _if_defined(results.r_squared),
        ("Within R²", "within_r_squared"): _if_defined(results.within_r_squared),
        ("Absorbed", "absorbed"): ", ".join(results.absorbed),
        ("Weights", "weights"): results.weights or "",
        ("Penalty", "penalty"): ", ".join(
            f"{name} {strength:.4g}" for name, strength in penalties.items() if strength
        ),
        ("Errors", "errors"): _name_errors(fit),
    }


def _name_errors(fit: Fit) -> str:
    if np.isnan(fit.shown.stderr).all():
        return "none"
    if fit.covariance.clusters:
        return f"clustered: {', '.join(fit.covariance.clusters)}"
    return fit.covariance.description


def _if_defined(value: float) -> float | str:
    return float(value) if math.isfinite(value) else ""


def _write_stars(p: float) -> str:
    return "".join("*" for level in _STAR_LEVELS if p < level)


def _latex_number(text: str) -> str:
    return f"${latex.write_number(text)}$"
