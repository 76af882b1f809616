import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from data.reading import collect, column, read

from kaiki.data import Column, Kind, open_source
from kaiki.errors import DataError, KaikiError, UsageError

GIVEN = {
    "n": [1, None, 3],
    "g": ["a", "b", None],
    "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 4)],
    "iso": ["1970-01-01 12:00", "1970-01-03 00:00", None],
    "ok": [True, False, None],
    "money": ["$1,200", "$5", ""],
}
READ = GIVEN | {
    "day": [1, None, 3],
    "iso": [0.5, 2, None],
    "ok": [1, 0, None],
    "money": [1200, 5, None],
}
CONTAINERS = {
    "lists": dict,
    "object arrays": lambda table: {name: np.array(cells, object) for name, cells in table.items()},
    "records": lambda table: [
        dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)
    ],
    "pandas": pd.DataFrame,
    "pandas nullable": lambda table: pd.DataFrame(table).convert_dtypes(),
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas series": lambda table: {name: pd.Series(cells) for name, cells in table.items()},
    "Polars": pl.DataFrame,
    "Polars series": lambda table: {name: pl.Series(cells) for name, cells in table.items()},
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
    "Arrow stream": lambda table: pa.table(table).to_reader(1),
}
containers = pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)


def batches(source, **options):
    return list(
        source.batches([Column(name, source.kind(name)) for name in source.names], **options)
    )


@containers
def test_every_container_reads_alike(make):
    assert read(make(GIVEN)) == READ


@containers
@pytest.mark.parametrize("kind", [Kind.TEXT, Kind.LEVEL])
def test_labels_do_not_depend_on_the_container(make, kind):
    table = {
        "i": [4, 2**53 + 1],
        "f": [4.0, 0.1],
        "s": ["4.0", "4"],
        "b": [True, False],
        "d": [dt.date(2024, 3, 1)] * 2,
    }
    assert collect(open_source(make(table)), dict.fromkeys(table, kind)) == {
        "i": ["4", "9007199254740993"],
        "f": ["4", "0.1"],
        "s": ["4", "4"],
        "b": ["true", "false"],
        "d": ["2024-03-01"] * 2,
    }


@containers
@pytest.mark.parametrize("kind", Kind)
def test_a_column_of_missing_cells_is_any_kind(make, kind):
    table = {"none": [None, None], "nan": [np.nan, np.nan], "blank": ["", ""]}
    assert collect(open_source(make(table)), dict.fromkeys(table, kind)) == {
        name: [None, None] for name in table
    }


@containers
def test_kept_cells_are_unchanged(make):
    table = {"x": [1.5, 2], " note": [" a ", "=1"]}
    (batch,) = batches(open_source(make(table)), keep_cells=True)
    assert batch.cells.to_pydict() == table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.ma.array(["a", "b"], mask=[0, 1]), ["a", None]),
        (np.array([1, 2], ">f8"), [1, 2]),
        (np.array([1, 2], np.float16), [1, 2]),
        (np.array([1, 2], np.longdouble), [1, 2]),
        (np.array([True, False]), [1, 0]),
        (np.array([b"a", b"b"]), ["a", "b"]),
        (np.array(["1.5", "NA"]), [1.5, None]),
        (np.array(["1970-02", "NaT"], "M8[M]"), [31, None]),
        (np.array([12, 48], "m8[h]"), [0.5, 2]),
        (np.array([[1], [2]]), [1, 2]),
        (range(2), [0, 1]),
        (pd.Categorical([10, None, 20]), ["10", None, "20"]),
        (pd.Series(["NA", "EU"], dtype="category"), ["NA", "EU"]),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (
            pd.Series(pd.to_datetime(["1970-01-02 09:00", None])).dt.tz_localize("Asia/Tokyo"),
            [1, None],
        ),
        (pd.period_range("1970-01", periods=2, freq="M"), [0, 31]),
        (pd.Series([1, pd.NA, pd.NaT], dtype=object), [1, None, None]),
        (pd.Series([1, 2], index=[7, 3]), [1, 2]),
        (pl.Series(["1", None], dtype=pl.Categorical), ["1", None]),
        (pl.Series([dt.time(6)]), [0.25]),
        (pa.array([Decimal("0.1"), Decimal("123456789.123456789")]), [0.1, 123456789.123456789]),
        (pa.array([None, *range(20), None])[19:], [18, 19, None]),
        (
            pa.chunked_array(
                [pa.array(["a"]).dictionary_encode(), pa.array(["b"]).dictionary_encode()]
            ),
            ["a", "b"],
        ),
    ],
)
def test_column_types(cells, expected):
    assert column(cells) == expected


def test_one_name_as_number_and_as_level():
    (batch,) = open_source({"X ": [4, 6]}).batches(
        [Column("x", Kind.NUMBER), Column("x", Kind.LEVEL)]
    )
    assert batch.numbers["x"].tolist() == [4, 6]
    assert [batch.labels["x"].names[code] for code in batch.labels["x"].codes] == ["4", "6"]


def test_numbers_and_dates_are_not_taken_for_each_other():
    with pytest.raises(DataError, match="is not a date"):
        column([45000], "date")
    with pytest.raises(DataError, match="is not a number"):
        column(np.array(["2024-03-01"], "M8[D]"), "number")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_an_array_is_one_batch_of_views(order, dtype):
    table, y = np.zeros((600_000, 2), dtype, order), np.zeros((600_000, 1))
    (batch,) = batches(open_source(table, extra={"y": y}), fitting=True)
    assert list(batch.numbers) == ["x1", "x2", "y"]
    assert np.shares_memory(batch.numbers["x2"], table)
    assert np.shares_memory(batch.numbers["y"], y)


@pytest.mark.parametrize(
    "make", [lambda table: pd.DataFrame(table, copy=False), pl.DataFrame, pa.table]
)
def test_a_frame_is_one_batch_of_views(make):
    x = np.arange(600_000.0)
    (batch,) = batches(open_source(make({"x": x})))
    assert np.shares_memory(batch.numbers["x"], x)


def test_large_arrow_chunks_are_viewed_and_small_ones_joined():
    x = np.arange(400_000.0)
    found = batches(
        open_source(pa.table({"x": pa.chunked_array([*np.split(x[:1000], 100), x[1000:]])}))
    )
    assert [batch.size for batch in found] == [1000, 399_000]
    assert np.shares_memory(found[1].numbers["x"], x)


def test_what_needs_converting_goes_in_slices():
    y = np.arange(300_000).astype(">i4")
    found = batches(open_source(np.zeros(300_000), extra={"y": y}))
    assert [batch.size for batch in found] == [250_000, 50_000]
    assert (found[1].numbers["y"][0], found[1].locate(0), found[1].progress) == (
        250_000,
        "row 250001",
        1,
    )


def test_a_stream_is_read_once():
    source = open_source(pa.table({"x": range(30_000)}).to_reader(7000))
    assert not source.replayable
    assert collect(source) == {"x": list(range(30_000))}
    with pytest.raises(UsageError, match="read already"):
        collect(source)


@pytest.mark.parametrize(
    ("data", "positional", "expected"),
    [
        ([[1, "a"], [2, "b"]], (), {"x1": [1, 2], "x2": ["a", "b"]}),
        ([1, 2], (), {"x": [1, 2]}),
        ([1, 2], ["a"], {"a": [1, 2]}),
        (np.array([1, 2]), ["a", "b"], {"a": [1], "b": [2]}),
        (np.array([[1, 2]]), ["x2", "x1"], {"x1": [1], "x2": [2]}),
        (pd.DataFrame([[1, 2]]), (), {"0": [1], "1": [2]}),
        (pd.DataFrame([[1, 2]]), ["a", "b"], {"a": [1], "b": [2]}),
        (pd.DataFrame({"b": [1], 7: [2]}), ["a", "b"], {"b": [1], "7": [2]}),
        (pd.Series([1, 2], name="s"), (), {"s": [1, 2]}),
        (pd.Series({"b": 1, "a": 2}, name=0), ["a", "b"], {"b": [1], "a": [2]}),
        (pl.Series([1, 2]), ["a"], {"a": [1, 2]}),
        (pa.chunked_array([[1, 2]]), (), {"x": [1, 2]}),
        (np.array([(1, 2.5)], [("a", "i1"), ("b", "f8")]), (), {"a": [1], "b": [2.5]}),
        ({"a": 1, "g": "north"}, (), {"a": [1], "g": ["north"]}),
        (3.5, ["a"], {"a": [3.5]}),
    ],
)
def test_shapes_and_names(data, positional, expected):
    assert read(data, positional=positional) == expected


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((2, 2, 2)), {}, r"shape is \(2, 2, 2\)"),
        (np.zeros(2, complex), {}, "complex128"),
        ({"a": scipy.sparse.eye_array(2)}, {}, "cannot be read"),
        ({1, 2}, {}, "type set"),
        (None, {}, "type NoneType"),
        ({}, {}, "no columns"),
        ({"a": []}, {}, "no rows"),
        ({"a": [1, 2], "b": [1]}, {}, '"b" has 1 value, but "a" has 2'),
        ({"a": [1, 2], "b": 1}, {}, '"b" is of type int'),
        ({"a": np.zeros((2, 2))}, {}, "one value per row"),
        ([[1, 2], [3]], {}, "Row 2 does not have 2 values"),
        (np.zeros((2, 3)), {"positional": ["x1", "x2"]}, "3 columns and no names"),
        (np.zeros((3, 2)), {"extra": {"y": [1, 2]}}, '"y" has 2 values, but the table has 3 rows'),
        (np.zeros((2, 2)), {"extra": {"y": [[1, 2], [3, 4]]}}, "one value per row"),
    ],
)
def test_what_cannot_be_a_table(data, options, message):
    with pytest.raises(KaikiError, match=message):
        read(data, **options)


def test_extra_columns_come_last_under_a_free_name():
    source = open_source({"y": [1, 2]}, extra={"y": pd.Series([3, 4]), "weights": [[5], [6]]})
    assert source.names == ["y", "y_", "weights"]
    assert collect(source) == {"y": [1, 2], "y_": [3, 4], "weights": [5, 6]}


def test_finding_names():
    source = open_source({" Size ": [1], "rate": [1], "Rate": [1], "cafe\u0301": [1], "ｍ²": [1]})
    assert [source.find(name) for name in ("size", "Rate", "CAFÉ", "m²")] == [
        "Size",
        "Rate",
        "cafe\u0301",
        "ｍ²",
    ]
    with pytest.raises(DataError, match='more than one column "RATE"'):
        source.find("RATE")
    with pytest.raises(DataError, match=r'no column "sise"\. Did you mean "Size"'):
        source.find("sise")


def test_columns_that_identify_rows():
    source = open_source(
        {"": [0, 1, 2], "name": ["a", "b", "c"], "g": ["a", "b", "a"], "n": [1, 2, 3]}
    )
    assert [source.identifies_rows(name) for name in source.names] == [True, True, False, False]


def test_arrays_need_neither_arrow_nor_pandas():
    code = """
import sys, numpy
from kaiki.data import Column, open_source
source = open_source({"x": numpy.ones(3), "g": ["a", "b", "a"]}, extra={"y": [1, 2, 3]})
list(source.batches([Column(name, source.kind(name)) for name in source.names]))
print([name for name in ("pyarrow", "pandas") if name in sys.modules])
"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "[]\n"
    )
