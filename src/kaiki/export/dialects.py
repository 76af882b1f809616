"""Which SQL each database gets, and the models that a database cannot run."""

from kaiki.errors import UsageError, listed, quoted
from kaiki.export.inputs import TIME_TYPES
from kaiki.export.mysql import MySql
from kaiki.export.sql import DuckDb, Portable, Postgres, Sql, Sqlite
from kaiki.export.tree import Tree
from kaiki.formula import calendar

_DIALECTS: dict[str, type[Sql]] = {
    "sqlite": Sqlite,
    "duckdb": DuckDb,
    "postgres": Postgres,
    "mysql": MySql,
}
_CHOICES = "sqlite, duckdb, postgres or mysql"


def as_sql(tree: Tree, dialect: str | None, order: str | None) -> str:
    if dialect is None:
        sql: Sql = Portable(tree, order)
    elif isinstance(dialect, str) and dialect in _DIALECTS:
        sql = _DIALECTS[dialect](tree, order)
    else:
        raise UsageError(f"The dialect is {_CHOICES}, not {quoted(str(dialect))}.")
    _check_dates(tree, sql, dialect)
    _check_names(tree, sql)
    _check_order(tree, order)
    return sql.expression()


def _check_dates(tree: Tree, sql: Sql, dialect: str | None) -> None:
    for name, kind, _ in tree.inputs:
        if kind not in (*TIME_TYPES, *calendar.PARTS) or kind in sql.times:
            continue
        if dialect is None:
            raise UsageError(
                f"Each database has its own way with dates, as in {quoted(name)}. "
                f"Give a dialect: {_CHOICES}."
            )
        raise UsageError(
            f"SQLite has no type for the durations in {quoted(name)}. Fit them as plain numbers."
        )


def _check_order(tree: Tree, order: str | None) -> None:
    lagged = [column.name for column in tree.inputs if column.lag]
    if lagged and not isinstance(order, str):
        raise UsageError(
            f"A lag or a diff of {quoted(lagged[0])} needs the earlier rows, and rows have no "
            'order in SQL. Name the column that orders them: order="date", or --order date.'
        )
    if order is not None and not lagged:
        raise UsageError("An order is only for a model with lag or diff. Leave it out.")


def _check_names(tree: Tree, sql: Sql) -> None:
    seen: dict[str, str] = {}
    for name in tree.columns:
        first = seen.setdefault(sql.fold_name(name), name)
        if first != name:
            raise UsageError(
                f"SQLite, DuckDB and MySQL take {listed([first, name])} for one column. "
                "Rename one and fit again, or give the dialect postgres."
            )
