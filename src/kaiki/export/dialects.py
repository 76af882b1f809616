"""Which SQL each database gets, and the models that a database cannot run."""

from kaiki.errors import UsageError, listed, quoted
from kaiki.export.inputs import TIME_TYPES
from kaiki.export.mysql import MySql
from kaiki.export.sql import DuckDb, Portable, Postgres, Sql, Sqlite
from kaiki.export.tree import Tree

_DIALECTS: dict[str, type[Sql]] = {
    "sqlite": Sqlite,
    "duckdb": DuckDb,
    "postgres": Postgres,
    "mysql": MySql,
}
_CHOICES = "sqlite, duckdb, postgres or mysql"


def as_sql(tree: Tree, dialect: str | None) -> str:
    if dialect is None:
        sql: Sql = Portable(tree)
    elif isinstance(dialect, str) and dialect in _DIALECTS:
        sql = _DIALECTS[dialect](tree)
    else:
        raise UsageError(f"The dialect is {_CHOICES}, not {quoted(str(dialect))}.")
    _check_dates(tree, sql, dialect)
    _check_names(tree, sql)
    return sql.expression()


def _check_dates(tree: Tree, sql: Sql, dialect: str | None) -> None:
    for name, kind in (*tree.numbers.values(), *tree.categories):
        if kind not in TIME_TYPES or kind in sql.days:
            continue
        if dialect is None:
            raise UsageError(
                f"Each database has its own way with dates, as in {quoted(name)}. "
                f"Give a dialect: {_CHOICES}."
            )
        raise UsageError(
            f"SQLite has no type for the durations in {quoted(name)}. Fit them as plain numbers."
        )


def _check_names(tree: Tree, sql: Sql) -> None:
    seen: dict[str, str] = {}
    for name in tree.columns:
        first = seen.setdefault(sql.fold_name(name), name)
        if first != name:
            raise UsageError(
                f"SQLite, DuckDB and MySQL take {listed([first, name])} for one column. "
                "Rename one and fit again, or give the dialect postgres."
            )
