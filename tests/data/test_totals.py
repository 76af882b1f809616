"""A row that equals the sums of the others, and may still be an observation."""

import json
import subprocess
import sys

import openpyxl
import pytest
from data.reading import read

import kaiki
from kaiki.errors import DataError, UsageError

STANDARDS = [(5, 0.044), (10, 0.091), (15, 0.137), (20, 0.181), (50, 0.447)]
SUM = (100, 0.9)
LAYOUTS = {
    "last": [*STANDARDS, SUM],
    "first": [SUM, *STANDARDS],
    "within": [*STANDARDS, SUM, (70, 0.61)],
}


def as_csv(rows, header="x,y"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_an_option_settles_a_doubtful_row_either_way(write, tmp_path, kind, layout):
    rows = [(x * 10, y) for x, y in LAYOUTS[layout]]
    path = write(as_csv(rows))
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in [("x", "y"), *rows]:
            book.active.append(row)
        book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(DataError, match=r'totals="keep".*totals="drop"'):
        kaiki.fit(path)
    assert read(kaiki.File(path, totals="keep"))["x"] == [x for x, _ in rows]
    assert read(kaiki.File(path, totals="drop"))["x"] == [x for x, _ in rows if x != 1000]
    assert "left out" in kaiki.fit(kaiki.File(path, totals="drop")).notes[0]


def test_dropping_the_first_row_of_many_blocks(write, small_blocks):
    rows = [(x, x % 7) for x in range(400)]
    path = write(as_csv([(79800, 1197), *rows]))
    assert read(kaiki.File(path, totals="drop"))["x"] == list(range(400))
    assert read(kaiki.File(write(as_csv(rows)), totals="drop"))["x"] == list(range(400))


@pytest.mark.parametrize(
    "names",
    [
        [*"abcdef"],
        ["Total protein"] * 6,
        ["Total", "Free", "Free", "Total", "Free", "Total"],
        ["a", "", "", "b", "", ""],
    ],
)
def test_a_cell_that_observations_have_too_drops_no_row(write, names):
    rows = [(name, *row) for name, row in zip(names, LAYOUTS["last"], strict=True)]
    with pytest.raises(DataError, match="could be an observation"):
        kaiki.fit(write(as_csv(rows, "name,x,y")), "y ~ x")


@pytest.mark.parametrize(
    "values",
    [
        [2**k for k in range(64)],
        [1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024],
        [round(1000 / 2**k, 1) for k in range(14)],
        [0.1, 0.1, 0.2, 0.4, 0.8, 1.6],
    ],
)
def test_doublings_are_observations(write, values):
    for rows in (list(enumerate(values)), [(value, 3 * value) for value in values]):
        assert kaiki.fit(write(as_csv(rows))).n == len(values)


def test_labelled_totals_of_doublings_are_left_out(write):
    rows = [*((k, 2**k) for k in range(8)), ("Total", 255)]
    assert kaiki.fit(write(as_csv(rows))).n == 8


def test_the_option_on_the_command_line(write):
    command = [
        sys.executable,
        "-m",
        "kaiki",
        "fit",
        write(as_csv(LAYOUTS["last"])),
        "--json",
        "--totals",
    ]
    for choice, rows in (("keep", 6), ("drop", 5)):
        assert json.loads(subprocess.check_output([*command, choice]))["n"] == rows
    with pytest.raises(UsageError, match="keep or drop"):
        kaiki.File("t.csv", totals=True)
