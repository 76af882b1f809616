"""Each engine runs a model's export on a table, and gives NaN where there is no prediction.

A table begins with the model's columns, in the order of the table that it was fitted on.
"""

import datetime as dt
import getpass
import inspect
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from manual import columns_read
from openpyxl.utils import get_column_letter


def rows_of(table):
    return list(zip(*table.values(), strict=True))


def named(name):
    return '"' + name.replace('"', '""') + '"'


def sql(model, table, dialect):
    """The export, with a dialect only if the table has a date."""
    dated = any(isinstance(cells[0], dt.date | dt.time | dt.timedelta) for cells in table.values())
    return model.export("sql", dialect=dialect if dated else None)


def from_t(table):
    """A query with lags may return its rows in any order. Its table has their numbers."""
    return "FROM t ORDER BY position" if "position" in table else "FROM t"


def in_python(model, table):
    module = {}
    exec(model.export("python"), module)
    if "predict_rows" in module:
        return module["predict_rows"](dict(zip(table, row, strict=True)) for row in rows_of(table))
    predict = module["predict"]
    count = len(inspect.signature(predict).parameters)
    return np.array([predict(*row[:count]) for row in rows_of(table)])


def in_sqlite(model, table):
    def stored(cell):
        return cell.isoformat() if isinstance(cell, dt.date | dt.time) else cell

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(named, table))})")
        rows = [list(map(stored, row)) for row in zip(*table.values(), strict=True)]
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(table))})", rows)
        return np.array(
            database.execute(f"SELECT {sql(model, table, 'sqlite')} {from_t(table)}").fetchall(),
            float,
        )[:, 0]


def in_duckdb(model, table):
    with duckdb.connect() as database:
        database.from_arrow(pa.table(table)).create("t")
        return np.array(
            database.execute(f"SELECT {sql(model, table, 'duckdb')} {from_t(table)}").fetchall(),
            float,
        )[:, 0]


@pytest.fixture(scope="session")
def in_postgres():
    """A server of its own, which listens only on a socket in its folder."""
    found = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it will not run as root

    def program(name, *arguments, text=None):
        command = [Path(found[0]).resolve().with_name(name), *arguments]
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", user=user, cwd=folder
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(model, table):
        types = {
            bool: "boolean",
            int: "bigint",
            float: "float8",
            str: "text",
            dt.date: "date",
            dt.time: "time",
            dt.datetime: "timestamp",
            dt.timedelta: "interval",
        }

        def literal(cell):
            cell = f"{cell.total_seconds()} seconds" if isinstance(cell, dt.timedelta) else cell
            return "NULL" if cell is None else "'" + str(cell).replace("'", "''") + "'"

        def column_type(cell):
            zone = "tz" if getattr(cell, "tzinfo", None) else ""
            return types[type(cell)] + zone

        columns = [f"{named(name)} {column_type(cells[0])}" for name, cells in table.items()]
        rows = [f"({', '.join(map(literal, row))})" for row in zip(*table.values(), strict=True)]
        script = (
            f"SET timezone = 'Asia/Tokyo'; CREATE TEMP TABLE t ({', '.join(columns)});"
            f"INSERT INTO t VALUES {', '.join(rows)};"
            f"SELECT {sql(model, table, 'postgres')} {from_t(table)};"
        )
        options = [
            "-XAtq",
            "-h",
            folder,
            "-p",
            "5432",
            "-U",
            "test",
            "-v",
            "ON_ERROR_STOP=1",
            "-P",
            "null=nan",
        ]
        return np.array(program("psql", *options, "postgres", text=script).split(), float)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        program("initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync")
        program(
            "pg_ctl",
            "-D",
            "data",
            "-l",
            "log",
            "-o",
            f"-k {folder} -p 5432 -h '' -c jit=off",
            "start",
        )
        yield run
        program("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def mysql():
    """Runs a script on a MySQL or MariaDB server of its own, which listens only on a socket."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    server = shutil.which("mysqld", path=path)
    client = shutil.which("mysql", path=path)
    if not (server and client):
        pytest.skip("MySQL or MariaDB is not installed")

    with tempfile.TemporaryDirectory() as folder:
        common = ["--no-defaults", f"--socket={folder}/socket", f"--user={getpass.getuser()}"]
        serve = [server, *common, f"--datadir={folder}/data", "--skip-networking"]
        os.mkdir(f"{folder}/data")
        if b"MariaDB" not in subprocess.check_output([server, "--version"]):
            subprocess.run([*serve, "--initialize-insecure"], check=True, capture_output=True)
        options = ["--skip-grant-tables", "--loose-mysqlx=OFF", f"--log-error={folder}/log"]

        def run(script):
            command = [client, *common, "-BN", "--comments", "--default-character-set=utf8mb4"]
            script = f"CREATE DATABASE IF NOT EXISTS t CHARACTER SET utf8mb4;\nUSE t;\n{script}"
            return subprocess.run(command, input=script, capture_output=True, encoding="utf-8")

        with subprocess.Popen([*serve, *options], stderr=subprocess.DEVNULL) as process:
            try:
                deadline = time.monotonic() + 120
                while run("").returncode:
                    assert process.poll() is None, Path(folder, "log").read_text()
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
                yield run
            finally:
                process.kill()


@pytest.fixture(scope="session")
def in_mysql(mysql):
    """`types` gives some columns' SQL types, and `setup` is run before the query."""
    usual_types = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "TEXT", dt.date: "DATE"}
    usual_types |= {dt.datetime: "DATETIME(6)", dt.time: "TIME(6)", dt.timedelta: "TIME(6)"}

    def literal(cell):
        if cell is None:
            return "NULL"
        if isinstance(cell, int | float):
            return str(cell)
        if isinstance(cell, dt.timedelta):
            sign = "-" if cell.days < 0 else ""
            hours, rest = divmod(abs(cell), dt.timedelta(hours=1))
            cell = f"{sign}{hours}{str(rest)[1:]}"
        if getattr(cell, "tzinfo", None):
            cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
        return f"_utf8mb4 X'{str(cell).encode().hex()}'"

    def run(model, table, *, types=None, setup=""):
        usual = {name: usual_types.get(type(cells[0])) for name, cells in table.items()}
        types = usual | (types or {})
        columns = [f"`{name.replace('`', '``')}` {types[name]}" for name in table]
        rows = [f"({', '.join(map(literal, row))})" for row in zip(*table.values(), strict=True)]
        done = mysql(
            f"CREATE TEMPORARY TABLE t ({', '.join(columns)}) ENGINE=MyISAM;"
            f"INSERT INTO t VALUES {', '.join(rows)}; SET time_zone = '+09:00'; {setup}\n"
            f"SELECT {model.export('sql', dialect='mysql')} {from_t(table)};"
        )
        assert done.returncode == 0, done.stderr[-500:]
        return np.array(done.stdout.replace("NULL", "nan").split(), float)

    return run


@pytest.fixture(scope="session")
def in_spreadsheet(tmp_path_factory):
    """It takes many models at once, since LibreOffice is slow to start."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    folder = tmp_path_factory.mktemp("spreadsheet")

    def run(cases):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for model, table in cases:
            sheet = book.create_sheet()
            columns = columns_read(model, table)
            for number, row in enumerate(rows_of(table), 2):
                for place, cell in enumerate(row, 1):
                    if getattr(cell, "tzinfo", None):
                        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
                    written = sheet.cell(number, place, cell)
                    written.data_type = "s" if isinstance(cell, str) else written.data_type
                cells = {
                    name: f"${get_column_letter(place)}{number}"
                    for place, name in enumerate(columns, 1)
                }
                sheet.cell(
                    number,
                    len(row) + 1,
                    model.export("excel", cells=None if number == 2 else cells),
                )
        book.save(folder / "in.xlsx")
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        command = [
            "soffice",
            profile,
            "--headless",
            "--convert-to",
            "xlsx",
            "--outdir",
            "out",
            "in.xlsx",
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        sheets = openpyxl.load_workbook(folder / "out/in.xlsx", data_only=True)
        last = [
            [row[-1] for row in sheet.iter_rows(min_row=2, values_only=True)] for sheet in sheets
        ]
        return [[np.nan if cell in ("", None) else cell for cell in cells] for cells in last]

    return run


@pytest.fixture(params=["python", "sqlite", "duckdb", "postgres", "mysql"])
def engine(request):
    plain = {"python": in_python, "sqlite": in_sqlite, "duckdb": in_duckdb}
    return plain.get(request.param) or request.getfixturevalue(f"in_{request.param}")
