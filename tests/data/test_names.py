"""Names and labels that must stay apart, and what reading leaves behind."""

import csv

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from data.reading import column, read

import kaiki
from kaiki.errors import DataError


@pytest.mark.parametrize(
    "hold", [list, np.array, pa.array, lambda cells: pa.array(cells).dictionary_encode()]
)
def test_labels_in_bytes_stay_apart(hold):
    cells = [
        "東京".encode("cp932"),
        "大阪".encode("cp932"),
        b"caf\xe9",
        b"caf\xe8",
        b"\0\1\0\1",
        b"\1\0\1",
    ]
    labels = column(hold([*cells, "é".encode()]))
    assert len(set(labels)) == 7
    assert labels[-1] == "é"


@pytest.mark.parametrize(
    "text", ["# t y\n1 2\n3 5\n", "#\tt\ty\n1\t2\n3\t5\n", "%  t  y\n 1  2\n 3  5\n"]
)
def test_a_comment_mark_is_no_column(write, text):
    assert read(write(text)) == {"t": [1, 3], "y": [2, 5]}


@pytest.mark.parametrize("header", ["", "x y\n", "# x y\n"])
def test_a_remark_at_the_top_is_no_header(write, header):
    assert read(write(f"# measured in the lab\n{header}1 2\n3 5\n")) == {"x": [1, 3], "y": [2, 5]}


def test_a_name_matches_without_its_comment_mark(write):
    assert kaiki.fit(write("#t y\n1 3\n2 5\n4 9\n"), "y ~ t").coef == pytest.approx([1, 2])


def test_a_commented_header_with_too_few_names(write):
    path = write("\n# t y\n1 2 0\n3 5 1\n4 4 0\n")
    for target in (None, "y ~ t"):
        with pytest.raises(DataError, match=r"line 2.*names="):
            kaiki.fit(path, target)
    assert read(kaiki.File(path, names="t,y,z"))["y"] == [2, 5, 4]


def test_a_superscript_is_no_digit():
    table = {"x": [1, 2, 3, 5], "x2": [0, 1, 1, 0], "y": [1, 4, 9, 24]}
    with pytest.raises(DataError, match=r"write x\^2"):
        kaiki.fit(table, "y ~ x + x²")
    model = kaiki.fit({"x²": table["x"], "y": table["y"]}, "y ~ X²")
    with pytest.raises(DataError, match="no column"):
        model.predict(table)


def test_long_cells_leave_the_limit_of_the_csv_module_alone(write):
    before = csv.field_size_limit(1000)
    try:
        assert read(write(f'g,y\n"{"a" * 200_000}",1\nb,2\n'))["y"] == [1, 2]
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)


def test_saved_models_hold_no_folder_and_no_unused_text(write, tmp_path):
    rows = [
        ("name", "x", "y"),
        ("secret 1", 1, 2),
        ("secret 2", 2, 3),
        ("secret 3", 3, 6),
        ("Total", 6, 11),
    ]
    lines = "".join(",".join(map(str, row)) + "\n" for row in rows)
    paths = [write(f"{lines}secret remark,,\n", "secret/t.csv"), tmp_path / "secret/t.xlsx"]
    book = openpyxl.Workbook()
    for row in [*rows, ["secret remark"]]:
        book.active.append(row)
    book.create_sheet("secret sheet")
    book.save(paths[1])
    for data in (*paths, write("1,2\n2,3\n3,6\n", "secret/bare.csv")):
        model = kaiki.fit(data, "y ~ x").update(data)
        assert model.notes[0].startswith(data.name)
        model.save(tmp_path / "model.json")
        assert "secret" not in (tmp_path / "model.json").read_text(encoding="utf-8")
