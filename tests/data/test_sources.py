"""Places where a table lives. Each must give the fit of the plain table."""

import bz2
import io
import lzma
import os
import sqlite3
import subprocess
import sys
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from data.reading import collect

import kaiki
from kaiki.data import follow_pipes, open_source
from kaiki.errors import DataError, UsageError

FRAME = pd.DataFrame({"g": list("aabbcc") * 4, "x": np.arange(24) % 7, "y": np.arange(24) / 4})
TEXT = FRAME.to_csv(index=False).encode()


def cursor():
    database = sqlite3.connect(":memory:")
    FRAME.to_sql("t", database, index=False)
    return database.execute("select * from t")


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", TEXT)
    return buffer.getvalue()


def feather():
    FRAME.to_feather(buffer := io.BytesIO())
    return buffer.getvalue()


SOURCES = {
    "frames": lambda: [FRAME[:5], FRAME[5:][["y", "x", "g"]]],
    "generator": lambda: (FRAME[start : start + 5] for start in range(0, 24, 5)),
    "rows": lambda: iter(FRAME.to_dict("records")),
    "batches": lambda: iter(pa.table(FRAME).to_batches(7)),
    "cursor": cursor,
    "lazy frame": lambda: pl.from_pandas(FRAME).lazy(),
    "relation": lambda: duckdb.from_df(FRAME),
    "dataset": lambda: pyarrow.dataset.dataset(pa.table(FRAME)),
    "text": lambda: io.StringIO(TEXT.decode()),
    "JSON Lines": lambda: io.StringIO(FRAME.to_json(orient="records", lines=True)),
    "Feather": lambda: io.BytesIO(feather()),
    "bzip2": lambda: io.BytesIO(bz2.compress(TEXT)),
    "xz": lambda: io.BytesIO(lzma.compress(TEXT)),
    "zstd": lambda: io.BytesIO(pa.compress(TEXT, "zstd", asbytes=True)),
    "zip": lambda: io.BytesIO(zipped()),
}


@pytest.mark.parametrize("formula", [None, "y ~ x + g"])
@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_source_serves_every_job(make, formula):
    expected = kaiki.fit(FRAME, formula, robust=True)
    assert kaiki.fit(make(), formula, robust=True).stderr == pytest.approx(expected.stderr)
    model = kaiki.fit(make(), formula)
    assert model.predict(make()) == pytest.approx(expected.predict(FRAME))
    assert model.update(make()).n == 48


def test_folders_and_patterns_give_their_partitions(tmp_path):
    FRAME.to_parquet(tmp_path / "t", partition_cols=["g"])
    (tmp_path / "t/_SUCCESS").touch()
    expected = kaiki.fit(FRAME, "y ~ x + g").coef
    for path in (tmp_path / "t", tmp_path / "t/*/*.parquet"):
        assert kaiki.fit(path).coef == pytest.approx(expected)
    assert open_source(next((tmp_path / "t").glob("*/*.parquet"))).names == ["x", "y"]


@pytest.mark.parametrize("make", [cursor, lambda: pa.table(FRAME).to_reader()], ids=["db", "arrow"])
def test_a_spent_source_is_pointed_out(make):
    spent = make()
    model = kaiki.fit(spent)
    with pytest.warns(kaiki.KaikiWarning, match="read before"):
        assert len(model.predict(spent)) == 0
    with pytest.warns(kaiki.KaikiWarning, match="read before"):
        assert model.update(spent).n == model.n


def test_a_file_that_expands_too_far_is_refused(write):
    packed = bz2.compress(b"x,y\n") + bz2.compress((b"1," + b" " * 1000 + b"2\n") * 1000) * 400
    with pytest.raises(kaiki.LimitError, match="500 times"):
        kaiki.fit(write(packed))


def test_a_long_pipe_is_read_once_and_loses_its_totals():
    rows = "".join(f"{'a' * 1000}{i % 2},{i},{2 * i}\n" for i in range(18_000))
    text = f"g,x,y\n{rows}Total,161991000,323982000\n"
    assert not open_source(io.StringIO(text)).replayable
    assert kaiki.fit(io.StringIO(text), "y ~ x").n == 18_000


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(3)


@pytest.mark.parametrize("stream", [io.BytesIO, Trickle])
def test_a_followed_pipe_reads_the_same_however_it_is_timed(stream):
    file = kaiki.File(stream(b"d,g,y\n01/02/1970,,1\n13/02/1970,a,2.5\n\n14/02/1970,7,4\nEnd\n"))
    follow_pipes(file)
    expected = {"d": [31, 43, 44], "g": [None, "a", "7"], "y": [1, 2.5, 4]}
    assert collect(open_source(file, ["y"])) == expected


def test_predict_answers_each_line_of_an_open_pipe(tmp_path):
    kaiki.fit({"x": [0, 1, 2], "y": [1, 3, 5]}).save(tmp_path / "m.json")
    command = [sys.executable, "-m", "kaiki", "predict", tmp_path / "m.json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), b"x\n1\n")
        assert process.stdout.readline().startswith(b"x,prediction")
        assert process.stdout.readline().startswith(b"1,3,")
        os.write(process.stdin.fileno(), b"2\n")
        assert process.stdout.readline().startswith(b"2,5,")
        process.stdin.close()
        assert process.wait() == 0


def test_a_scanner_gives_its_filtered_rows():
    table = pa.table({"x": [1, 2, 3, 4], "y": [3, 5, 7, 0]})
    scanner = pyarrow.dataset.dataset(table).scanner(filter=pyarrow.dataset.field("x") < 4)
    assert kaiki.fit(scanner).coef == pytest.approx([1, 2])


def test_an_open_file_at_its_end_is_not_called_empty():
    stream = io.StringIO()
    stream.write("x,y\n1,3\n2,5\n3,7\n")
    with pytest.raises(UsageError, match=r"seek\(0\)"):
        kaiki.fit(stream)
    with pytest.raises(DataError, match="is empty"):
        kaiki.fit(io.StringIO())


@pytest.mark.parametrize(("step", "notes"), [(0, 0), (1, 1)])
def test_a_column_that_differs_from_its_folder_is_pointed_out(write, tmp_path, step, notes):
    for month in (3, 4):
        rows = "".join(f"{month + step * i},{i},{i * i + month}\n" for i in range(4))
        write("Month,x,y\n" + rows, f"month=0{month}/part.csv")
    model = kaiki.fit(tmp_path, "y ~ x + month")
    assert sum("folders' names" in note for note in model.notes) == notes
    assert not kaiki.fit(tmp_path, "y ~ x").notes
