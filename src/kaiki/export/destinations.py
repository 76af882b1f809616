"""Which writer serves which kind of export."""

from collections.abc import Mapping

from kaiki.errors import LimitError, UsageError, quoted
from kaiki.export.dialects import as_sql
from kaiki.export.excel import as_excel, cell_references
from kaiki.export.latex import as_latex
from kaiki.export.python import as_python
from kaiki.export.tree import build_tree
from kaiki.model.fit import Fit
from kaiki.model.scale import FITTED, Scale

MAX_TERMS = 100_000


def export(
    fit: Fit,
    kind: str,
    dialect: str | None,
    cells: Mapping[str, str] | None,
    *,
    order: str | None = None,
    scale: Scale = FITTED,
) -> str:
    check_options(kind, dialect, cells, order=order, scale=scale)
    term_count = len(fit.results.terms)
    level_count = 0 if fit.absorbed is None else sum(map(len, fit.absorbed.levels))
    if level_count > MAX_TERMS and kind != "latex":
        raise LimitError(
            f"The model has {level_count:,} absorbed levels; the limit for an export is "
            f"{MAX_TERMS:,}. Take the table of their effects instead, and join it to your rows."
        )
    if term_count > MAX_TERMS:
        raise LimitError(
            f"The model has {term_count:,} terms; the limit for an export is {MAX_TERMS:,}. "
            "Take its table of coefficients instead: --to csv, or .table()."
        )
    match kind:
        case "sql":
            return as_sql(build_tree(fit, scale), dialect, order)
        case "excel":
            tree = build_tree(fit, scale)
            return as_excel(tree, cell_references(tree.columns, cells))
        case "python":
            return as_python(build_tree(fit, scale))
        case "latex":
            return as_latex(fit, scale)
    raise UsageError(
        f'A model is exported as "sql", "excel", "python" or "latex", not {quoted(str(kind))}.'
    )


def check_options(
    kind: str,
    dialect: str | None,
    cells: Mapping[str, str] | None,
    *,
    order: str | None,
    scale: Scale,
) -> None:
    if scale != FITTED and kind in ("csv", "markdown"):
        raise UsageError("The coefficients are always on the fitted scale. Leave out --scale.")
    if order is not None and kind != "sql":
        raise UsageError("An order is only for an export to sql. Leave it out.")
    if dialect is not None and kind != "sql":
        raise UsageError("A dialect is only for an export to sql. Leave it out.")
    if cells is not None and kind != "excel":
        raise UsageError("Cells are only for an export to excel. Leave them out.")
