import datetime as dt
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import kaiki


def written(run, *arguments):
    code, out, err = run("predict", *arguments, "-o", "out.parquet")
    assert (code, out) == (0, ""), err
    return pq.read_table("out.parquet")


def test_parquet_holds_what_the_csv_does(run):
    table = written(run, "m.json", "new-houses.csv", "--interval", "confidence")
    run("predict", "m.json", "new-houses.csv", "--interval", "confidence", "-o", "out.csv")
    assert table.to_pylist() == pyarrow.csv.read_csv("out.csv").to_pylist()
    assert list(map(str, table.schema.types)) == [
        *["string", "double", "int64", "double", "string"],
        *["double", "double", "double", "bool"],
    ]


def test_text_takes_the_narrowest_type_that_loses_nothing(run):
    kaiki.fit(
        {"x": [1, 2, 3], "day": ["2024-01-01", "2024-01-05", "2024-01-06"], "y": [1, 2, 4]}
    ).save("m.json")
    Path("in.csv").write_text(
        "x,day,count,zip,id,real,on,at,zoned,flag,never,,prediction\n"
        '"$1,200.5",1 Mar 2024 6:00,NA,007,12345678901234567890,1.250,2024-03-01,2024-03-01,'
        "2024-03-01T09:00+09:00,TRUE,2024-02-30,a,NA\n"
        ",,-3,12,1,2,,2024-03-01 12:30,,false,,b,b\n"
    )
    found = written(run, "m.json", "in.csv").to_pydict()
    assert list(found)[-4:] == ["column12", "prediction", "prediction_", "outside_range"]
    assert list(found.values())[:13] == [
        [1200.5, None],
        [dt.datetime(2024, 3, 1, 6), None],
        [None, -3],
        ["007", "12"],
        ["12345678901234567890", "1"],
        [1.25, 2],
        [dt.date(2024, 3, 1), None],
        [dt.datetime(2024, 3, 1), dt.datetime(2024, 3, 1, 12, 30)],
        [dt.datetime(2024, 3, 1, tzinfo=dt.UTC), None],
        [True, False],
        ["2024-02-30", None],
        ["a", "b"],
        ["NA", "b"],
    ]


def test_a_point_that_sets_off_thousands_makes_no_fraction(run):
    Path("in.csv").write_text("size;age;district;tax\n70,5;1;Centre;2.104\n")
    row = written(run, "m.json", "in.csv").to_pylist()[0]
    assert (row["size"], row["tax"]) == (70.5, "2.104")


def test_a_late_cell_widens_its_column(run):
    Path("in.csv").write_text(
        "size,age,district,a,b\n" + "70,1,Centre,1,1\n" * 600_000 + "71,1,Centre,0.5,n.a.\n"
    )
    table = written(run, "m.json", "in.csv")
    assert table.select(["a", "b"]).take([0, 600_000]).to_pydict() == {
        "a": [1, 0.5],
        "b": ["1", "n.a."],
    }
    np.testing.assert_array_equal(table["prediction"], kaiki.load("m.json").predict("in.csv"))


def test_typed_columns_keep_their_types_unless_files_differ(run):
    table = pa.table(
        {"size": pa.array([70], pa.int16()), "age": [1.5], "district": ["Centre"], "code": ["12"]}
    )
    pq.write_table(table, "in.parquet")
    Path("in.csv").write_text("size,age,district,code\n80,2,Centre,x\n")
    assert written(run, "m.json", "in.parquet", "in.parquet").select(range(4)) == pa.concat_tables(
        [table, table]
    )
    mixed = written(run, "m.json", "in.parquet", "in.csv").to_pydict()
    assert (mixed["size"], mixed["code"]) == ([70, 80], ["12", "x"])


def test_a_table_with_no_rows_keeps_its_names(run):
    Path("in.csv").write_text("size,age,district\n")
    table = written(run, "m.json", "in.csv")
    assert (len(table), table.column_names[2:]) == (0, ["district", "prediction", "outside_range"])


def test_a_parquet_file_with_no_rows_keeps_its_types(run):
    rows = pa.table(
        {"id": pa.array([7], pa.int16()), "size": [70], "age": [1.5], "district": ["Centre"]}
    )
    pq.write_table(rows, "one.parquet")
    pq.write_table(rows[:0], "none.parquet")
    assert (
        written(run, "m.json", "none.parquet").schema
        == written(run, "m.json", "one.parquet").schema
    )


@pytest.mark.parametrize("rows", [1, 600_000])
def test_a_bad_row_leaves_the_earlier_parquet(rows, run):
    Path("in.csv").write_text(
        "size,age,district\n" + "70,1,Centre\n" * rows + "big,1,Centre\n70,1,Centre\n"
    )
    Path("out.parquet").write_text("earlier")
    code, _, err = run("predict", "m.json", "in.csv", "-o", "out.parquet")
    assert (code, Path("out.parquet").read_text(), len(err.splitlines())) == (1, "earlier", 1)


def test_invert_adds_an_estimate_its_interval_and_a_status(run):
    model = kaiki.fit("points.csv")
    model.save("m.json")
    Path("in.csv").write_text("sample,y\na,7\nb,\nc,inf\n")
    code, out, err = run(
        "predict", "m.json", "in.csv", "--invert", "--level", "0.8", "--replicates", "3"
    )
    header, first, *rest = out.splitlines()
    assert (code, header, rest) == (
        0,
        "sample,y,estimate,low,high,status",
        ["b,,,,,missing", "c,inf,,,,none"],
    )
    assert first.split(",")[2:] == [str(values[0]) for values in model.invert(7, 0.8, replicates=3)]
    assert err.splitlines() == [
        'Note: No estimate for 1 row with no value in "y".',
        'Note: No estimate for 1 row whose "y" the curve does not reach '
        'within the fitted range of "x".',
    ]


def test_invert_writes_dates_as_dates(run):
    kaiki.fit({"day": ["2024-01-01", "2024-01-03", "2024-01-09"], "y": [0, 2, 8]}).save("m.json")
    Path("in.csv").write_text("y\n4.25\n9\n")
    assert written(run, "m.json", "in.csv", "--invert")["estimate"].to_pylist() == [
        dt.datetime(2024, 1, 5, 6),
        dt.datetime(2024, 1, 10),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--invert", "one column"),
        ("--replicates 2", "needs --invert"),
        ("--invert --interval confidence", "its own"),
    ],
)
def test_invert_refuses_what_it_cannot_do(arguments, message, run):
    code, _, err = run("predict", "m.json", "houses.csv", *arguments.split())
    assert (code, message in err) == (2, True)


def test_parquet_keeps_codes_and_its_own_text(run):
    kaiki.fit(
        {"x": [1, 2, 3, 4], "code": [1.5, 2.1, 1.5, 2.1], "y": [1, 2, 4, 4]}, "y ~ x + C(code)"
    ).save("m.json")
    cells = {
        "x": ["1", "2"],
        "code": ["1.5", "2.10"],
        "id": ["1", "2"],
        "item": ["1.10", "1.1"],
        "price": ["1.10", "2.25"],
    }
    cells |= {"long": ["0.12345678901234567890123", "1"], "huge": ["1e+999", "1"]}
    pq.write_table(pa.table(cells), "in.parquet")
    assert written(run, "m.json", "in.parquet").select(list(cells)).to_pydict() == cells
    pyarrow.csv.write_csv(pa.table(cells), "in.csv")
    numbers = {"x": [1, 2], "id": [1, 2], "price": [1.1, 2.25]}
    assert written(run, "m.json", "in.csv").select(list(cells)).to_pydict() == cells | numbers


def test_a_models_missing_marks_leave_other_columns_alone(run):
    Path("t.csv").write_text("lot,x,y\n0,1,2\n1,2,3\n2,0,4\n3,5,9\n")
    run("fit", "t.csv", "y ~ x", "--na", "0", "--save", "m.json")
    assert written(run, "m.json", "t.csv").select(["lot", "x"]).to_pydict() == {
        "lot": [0, 1, 2, 3],
        "x": [1, 2, None, 5],
    }


def test_an_outputs_name_is_not_belied(run):
    for command in (["predict", "m.json", "new-houses.csv"], ["export", "m.json", "--to", "excel"]):
        code, _, err = run(*command, "-o", "out.xlsx")
        assert (code, "would not be what its name says" in err) == (2, True)
        assert run(*command, "-o", "-")[1] == run(*command)[1] != ""


def test_strings_stay_strings_however_each_file_holds_them(run):
    for name, kind, code in (("a", pa.string(), "1.10"), ("b", pa.large_string(), "2.50")):
        rows = {"size": [70], "age": [1], "district": ["Centre"], "code": pa.array([code], kind)}
        pq.write_table(pa.table(rows), f"{name}.parquet")
    assert written(run, "m.json", "a.parquet", "b.parquet")["code"].to_pylist() == ["1.10", "2.50"]


def test_typed_text_does_not_become_a_formula_or_a_number(run):
    rows = {
        "size": [70.0] * 3,
        "age": [-1e-7] * 3,
        "district": ["Centre"] * 3,
        "=note": ["=1+1", "-", "@a"],
        "code": ["1.10"] * 3,
    }
    pq.write_table(pa.table(rows), "in.parquet")
    book = openpyxl.Workbook()
    for row in [list(rows), *zip(*rows.values(), strict=True)]:
        book.active.append(row)
    for cell in book.active["D"]:
        cell.data_type = "s"
    book.save("in.xlsx")
    for name in ("in.parquet", "in.xlsx"):
        lines = [line.split(",") for line in run("predict", "m.json", name)[1].splitlines()]
        assert [line[3] for line in lines] == ["'=note", "'=1+1", "-", "'@a"]
        assert float(lines[1][1]) == -1e-7
        assert written(run, "m.json", name).select(["=note", "code"]).to_pydict() == {
            x: rows[x] for x in ("=note", "code")
        }


def test_a_row_that_cannot_be_estimated_is_blank(run, tmp_path):
    kaiki.fit({"a": [1, 2, 3], "b": [2, 4, 6], "y": [1, 2, 3]}).save("aliased.json")
    (tmp_path / "new.csv").write_text("a,b\n2,4\n2,5\n")
    code, out, errors = run("predict", "aliased.json", "new.csv")
    assert (code, out) == (0, "a,b,prediction,outside_range\n2,4,2,0\n2,5,,0\n")
    assert "1 row that the fit cannot estimate" in errors


@pytest.mark.parametrize("job", [["--interval", "prediction"], ["--invert"]])
def test_intervals_take_a_weight_after_a_weighted_fit(run, tmp_path, points, job):
    model = kaiki.fit(points | {"w": [1, 2, 3, 2, 1]}, "y ~ x", weights="w")
    model.save("weighted.json")
    (tmp_path / "own.csv").write_text("x,y,w\n3,7,40\n")
    (tmp_path / "other.csv").write_text("x,y,precision\n3,7,40\n")
    if "--invert" in job:
        _, low, high, _ = model.invert(7, weights=40)
    else:
        low, high = model.predict_interval([3], weights=40)
    for given in (
        ["own.csv"],
        ["other.csv", "--weights", "precision"],
        ["other.csv", "--weights", "40"],
    ):
        _, out, _ = run("predict", "weighted.json", *given, *job)
        ends = out.splitlines()[1].split(",")[4:6]
        assert list(map(float, ends)) == pytest.approx([low[0], high[0]])
    code, out, errors = run("predict", "weighted.json", "other.csv", *job)
    assert code
    assert not out
    assert "--weights" in errors


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("\ufeff", "utf-8"), ("", "utf-8"), ("\ufeff", "utf-16-le")],
)
@pytest.mark.parametrize("job", [[], ["--invert"]])
def test_the_output_file_has_a_byte_order_mark_if_the_input_did(run, tmp_path, mark, encoding, job):
    (tmp_path / "in.csv").write_text(f"{mark}面積,価格\n1,2\n2,3\n3,5\n", encoding)
    kaiki.fit(kaiki.File("in.csv", encoding=encoding)).save("line.json")
    arguments = ["predict", "line.json", "in.csv", "--encoding", encoding, *job]
    _, printed, _ = run(*arguments)
    run(*arguments, "-o", "out.csv")
    assert printed.startswith("面積")
    assert (tmp_path / "out.csv").read_text(encoding) == mark + printed


def test_an_encoding_that_writes_the_byte_order_mark_writes_only_one(run, tmp_path):
    (tmp_path / "in.csv").write_text("size,age,district\n80,3,Centre\n", "utf-8-sig")
    run("predict", "m.json", "in.csv", "--encoding", "utf-8-sig", "-o", "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8").startswith("\ufeffsize")


def test_a_log_target_in_its_own_units(run):
    Path("in.csv").write_text("x,y\n1,2\n2,5\n3,7\n4,19\n5,\n")
    model = kaiki.fit("in.csv", "log(y) ~ x")
    model.save("m.json")
    options = ["m.json", "in.csv", "--scale", "original", "--mean"]
    table = written(run, *options, "--interval", "prediction", "--residuals").to_pydict()
    mean = np.exp(model.predict("in.csv") + model.sigma**2 / 2)
    assert table["prediction"] == pytest.approx(mean)
    assert table["low"] == pytest.approx(np.exp(model.predict_interval("in.csv")[0]))
    assert table["residual"] == pytest.approx([*([2, 5, 7, 19] - mean[:4]), None])
    assert "The predictions are means of y." in run("predict", *options)[2]
    assert f"MAE {abs([2, 5, 7, 19] - mean[:4]).mean():.6g}" in run("score", *options)[1]
    assert "is for the median" in run("predict", *options, "--interval", "confidence")[2]
    assert "Leave out --scale" in run("predict", *options, "--invert")[2]
