"""Options, paths, standard input, Parquet, and several files as one table."""

import gc
import io
import subprocess
import sys
import tempfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from data.reading import collect, read

from kaiki.data import Column, Kind, open_source
from kaiki.data import CommandLineFile as File
from kaiki.errors import DataError, UsageError


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"encoding": None},
        {"sep": "::"},
        {"sep": '"'},
        {"decimal": ";"},
        {"dates": "iso"},
        {"names": "a,a"},
        {"names": ["a", ""]},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        File("t.csv", **options)


def test_options_as_typed_on_a_command_line(tmp_path):
    file = File([tmp_path, "-"], sep="\\t", names="a, b", na=[-999])
    assert (file.paths, file.sep, file.names, file.na) == (
        (str(tmp_path), "-"),
        "\t",
        ("a", "b"),
        ("-999",),
    )
    assert File("t.csv", sep="TAB").sep == "\t"


def test_marks_from_the_file_and_the_model_add_up(write):
    source = open_source(File(write("x,y\na,b\n1,2\n"), na="a"), na=["b"])
    assert source.na == ("a", "b")
    assert collect(source) == {"x": [None, 1], "y": [None, 2]}


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.csv", "No such file"), (".", "a folder with no files"), ("a\0", r"a\\x00")],
)
def test_bad_paths(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        open_source(tmp_path / name)


def test_standard_input_is_replayable_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n1,2\n3,oops\n")))
    source = open_source("-")
    gc.collect()
    assert collect(source, {"x": Kind.NUMBER}) == {"x": [1, 3]}
    with pytest.raises(DataError, match="standard input, line 3"):
        collect(source)
    del source
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_several_files_are_one_table(write, tmp_path):
    pq.write_table(pa.table({"y": [6], "g": ["b"], "x": [5]}), tmp_path / "c.parquet")
    paths = [
        write("x,y,g\n1.5,2,\n", "a.csv"),
        write("G;Y;X;z\na;4;3.5;0\n", "b.csv"),
        tmp_path / "c.parquet",
    ]
    paths.append(write("7,8,a\n", "d.csv"))
    assert read(paths) == {"x": [1.5, 3.5, 5, 7], "y": [2, 4, 6, 8], "g": [None, "a", "b", "a"]}
    source = open_source(paths)
    found = list(source.batches([], keep_cells=True))
    assert 'b.csv: left out "z"' in source.notes[0]
    assert found[1].cells.to_pydict() == {"x": ["3.5"], "y": ["4"], "g": ["a"]}
    assert [batch.progress for batch in found] == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("second", "message"),
    [("x,z\n1,2\n", ' has no column "y"'), ("x,y\n1,€2\n", r", line 2.*not in \$")],
)
def test_a_later_file_must_agree(write, second, message):
    with pytest.raises(DataError, match=rf"b\.csv{message}"):
        read([write("x,y\n1,$2\n", "a.csv"), write(second, "b.csv")])


def test_extra_columns_beside_a_file(write, small_blocks):
    path = write("x\n" + "1\n" * 900)
    assert read(path, extra={"y": np.arange(900)}) == {"x": [1] * 900, "y": list(range(900))}
    for size in (899, 901):
        with pytest.raises(DataError, match=f'"y" has {size} values, but the table has .*900 rows'):
            read(path, extra={"y": np.arange(size)})


def test_parquet(tmp_path):
    frame = pd.DataFrame(
        {
            "a.b": [1.5, None],
            "g": pd.Categorical(["1", "2"]),
            "day": pd.to_datetime([0, 1], unit="D"),
            "s": ["2,5", "?"],
        }
    )
    frame.set_axis([7, 3]).to_parquet(tmp_path / "h[1].data", index=True)
    source = open_source(tmp_path / "h[1].data")
    assert [name for name in source.names if not source.identifies_rows(name)] == [
        "a.b",
        "day",
        "s",
    ]
    table = collect(source)
    assert [table[name] for name in frame] == [[1.5, None], ["1", "2"], [0, 1], [2.5, None]]


def test_parquet_streams_in_batches_of_its_own_size(tmp_path):
    pq.write_table(
        pa.table({"x": np.arange(300_000)}), tmp_path / "t.parquet", row_group_size=10_000
    )
    found = list(open_source(tmp_path / "t.parquet").batches([Column("x", Kind.NUMBER)]))
    assert [batch.size for batch in found] == [250_000, 50_000]
    assert found[1].numbers["x"][5] == 250_005
    assert found[1].locate(5).endswith("t.parquet, row 250006")


def test_damaged_and_empty_parquet(write, tmp_path):
    pq.write_table(pa.table({"x": pa.array([], pa.string())}), tmp_path / "t.parquet")
    with pytest.raises(DataError, match="no rows"):
        read(tmp_path / "t.parquet")
    with pytest.raises(DataError, match=r"cut\.parquet cannot be read"):
        read(write((tmp_path / "t.parquet").read_bytes()[:-20], "cut.parquet"))


def test_no_file_needs_pandas(write, tmp_path):
    text = write("x,g,day,n,ok\n$1,a,2024-03-01T00:00Z,NA,true\n$2,NA,,1,false\n")
    table = pyarrow.csv.read_csv(text)
    pq.write_table(table, tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    book.active.append(["x"])
    book.active.append([1])
    book.save(tmp_path / "t.xlsx")
    code = """
import sys
from kaiki.data import Column, Kind, open_source
for source in map(open_source, sys.argv[1:]):
    columns = [Column(name, Kind.LEVEL) for name in source.names]
    columns += [Column(name, source.kind(name)) for name in source.names]
    list(source.batches(columns, keep_cells=True))
print("pandas" in sys.modules)
"""
    command = [sys.executable, "-c", code, text, tmp_path / "t.parquet", tmp_path / "t.xlsx"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-MAR", "Q", "Q-MAR", "M", "2M", "W", "W-MON", "W-SAT", "D", "h", "min"]
)
def test_periods_are_the_dates_on_which_they_begin(tmp_path, frequency):
    frame = pd.DataFrame(
        {"p": pd.PeriodIndex(["2024-05-17 10:30", None, "1950-01-01"], freq=frequency)}
    )
    frame.to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == read(pa.Table.from_pandas(frame)) == read(frame)


def test_periods_without_pandas_and_reading_after_the_main_thread(write, tmp_path):
    pd.DataFrame({"p": pd.period_range("1970-02", periods=1, freq="M")}).to_parquet(
        tmp_path / "t.parquet"
    )
    code = """
import sys, threading
from kaiki.data import Column, open_source
def show():
    for source in map(open_source, sys.argv[1:]):
        print(*(batch.numbers["p"][0] for batch in source.batches([Column("p", source.kind("p"))])))
show()
threading.Thread(target=lambda: (threading.main_thread().join(), show())).start()
"""
    command = [sys.executable, "-c", code, tmp_path / "t.parquet", write("p\n2.5\n")]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "31.0\n2.5\n" * 2
