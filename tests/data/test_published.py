"""Made-up tables, laid out as agencies and statistics packages publish them."""

import gzip
import random

import openpyxl
import pytest
from data.reading import column, read

import kaiki
from kaiki.data import CommandLineFile, open_source
from kaiki.errors import DataError, UsageError

ROWS = [(1.5, 3), (2.5, 5.5), (4, 8), (7, 16)]
TABLE = {"x": [1.5, 2.5, 4, 7], "y": [3, 5.5, 8, 16]}
CSV = "".join(f"{x},{y}\n" for x, y in ROWS)
ALIGNED = "".join(f"  {x}   {y}\n" for x, y in ROWS)
LAYOUTS = {
    "comments": '# Lab 7, "north wing\n# x is the load, y the stretch\nx,y\n' + CSV,
    "a long preface": "Some words about\nthe trial of 1990 and more\n" * 150 + "x y\n" + ALIGNED,
    "keys and values": "Loads, by day\nUnits: kg\nMissing: -999\nx,y\n" + CSV,
    "units": "x,y\nkg,mm\n" + CSV,
    "column numbers": "x,y\n(1),(2)\n" + CSV,
    "units and column numbers": "x y\nkg mm\n(1) (2)\n" + ALIGNED,
    "units above the names": "kg,mm\nx,y\n" + CSV,
    "commented units": "# x y\n# kg mm\n" + ALIGNED,
    "a remark as long as the names": "# spring test\n# x y\n" + ALIGNED,
    "a short row of units": "  x   y\n      mm\n" + ALIGNED,
    "certified values": "Model: y = B0 + B1*x\n\n B0 0.2 0.1\n B1 2.1 0.3\n\nData: x y\n" + ALIGNED,
}


@pytest.mark.parametrize("wanted", [(), ["y"], ["y", "x"]])
@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_the_table_is_found_by_its_body(write, text, wanted):
    assert read(write(text), wanted) == TABLE


def test_other_header_rows_tell_repeated_names_apart(write):
    header = ",East,East,West,West\nday,rain,rain,rain,rain\n,,,,\n,,quality,,quality\n"
    path = write(header + "2024/7/1,1,8,4,8\n2024/7/2,2,8,7,5\n2024/7/3,4,8,13,8\n")
    model = kaiki.fit(path, "`West rain` ~ `East rain`")
    assert model.coef == pytest.approx([1, 3])
    assert "line 4 holds units or labels" in model.notes[0]
    assert read(path)["West rain quality"] == [8, 5, 8]


def test_years_as_names_below_a_preface(write):
    path = write("Source,Bank,\n\nUpdated,2024-06-28,\n\nName,Code,2000,2001,\nA,a,,3,\nB,b,4,5,\n")
    assert read(path) == {"Name": ["A", "B"], "Code": ["a", "b"], "2000": [None, 4], "2001": [3, 5]}


@pytest.mark.parametrize("names", ["123", "abc"])
def test_a_header_one_name_short_has_row_names(write, names):
    path = write("x\ty\n" + "".join(f"{name}\t{i}\t{2 * i}\n" for i, name in enumerate(names)))
    assert kaiki.fit(path).coef == pytest.approx([0, 2])


def test_a_date_and_its_clock_do_not_shift_the_names(write):
    path = write("id x time\n" + "".join(f"{i} {i * i} 2024-01-0{i} 10:00\n" for i in (1, 2, 3)))
    with pytest.raises(DataError, match="line 2: this row has 4 cells"):
        read(path)


def test_amounts_in_brackets_are_not_column_numbers(write):
    assert read(write("x,y\n(1),(2)\n3,(4)\n")) == {"x": [-1, 3], "y": [-2, -4]}
    assert read(write("x,y\n(2),(3)\n3,4\n")) == {"x": [-2, 3], "y": [-3, 4]}


def test_a_ratio_has_the_unit_one(write):
    assert read(write("x,r,y\nm,1,kg\n2,3,4\n5,6,7\n")) == {"x": [2, 5], "r": [3, 6], "y": [4, 7]}


def test_lines_keep_their_numbers(write, tmp_path):
    path = write("Run 7\r\nx,y\r\n1,3\r\n2,5\r\n\r\nx,y\r\n9,oops\r\n8,1\r\n")
    assert read(kaiki.File(path, lines="2:4")) == {"x": [1, 2], "y": [3, 5]}
    with pytest.raises(DataError, match='line 7, column "y"'):
        read(kaiki.File(path, lines="6:"))
    with pytest.raises(DataError, match=r"line 6.*--lines"):
        read(path)
    for lines in ("7", "0:3", "5:2", 5):
        with pytest.raises(UsageError, match="a range"):
            kaiki.File(path, lines=lines)
    book = openpyxl.Workbook()
    for row in ([], ["a", "b"], [7, 7], ["x", "y"], [1, 3], [2, 5], ["end", 0]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read(kaiki.File(tmp_path / "t.xlsx", lines="4:6")) == {"x": [1, 2], "y": [3, 5]}


def test_the_first_bad_line_is_named(write):
    with pytest.raises(DataError, match='line 4, column "y"'):
        read(write("x,y\n1,2\n2,3\n3,oops\nbad,5\n4,4\n5\n6,6\n"))


def test_an_inch_mark_does_not_upset_later_quotes(write, small_blocks):
    assert len(read(write('g,y\n5" pipe,1\n' + '"a\nb\nc\nd",2\n' * 500))["y"]) == 501


def test_years_durations_and_days_without_a_year():
    assert column(["2015年", "2016年度", "令和元年"]) == [2015, 2016, 2019]
    assert column(["12:00:00", "36:00:00", "2 days 06:00:00"]) == [0.5, 1.5, 2.25]
    assert column(["50:50", "60:40"]) == ["50:50", "60:40"]
    with pytest.raises(DataError, match="no year"):
        kaiki.fit({"day": ["4月1日", "4月2日", "4月3日"], "y": [1, 2, 4]})


def test_an_empty_column_is_left_out(write):
    model = kaiki.fit(write("x,flag,y,remark\n1,,3,\n2,,5,\n4,,9,\n"))
    assert model.coef == pytest.approx([1, 2])
    assert 'Left out column "flag", which is empty.' in model.notes


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"<stata_dta><header>", "Stata"),
        (b"$FL2@(#) IBM", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60", "SAS"),
        (gzip.compress(b"X\n\0\0\0\3\0\4", mtime=0), "R data"),
        (b"@attribute y real\n@attribute x real\n@data\n1,2\n", "--lines 4:.*--names y,x"),
    ],
)
def test_foreign_formats_are_named(write, content, name):
    with pytest.raises(DataError, match=name):
        read(write(content))


def test_messages_spell_options_as_their_reader_would(write):
    path = write("x,y\né,2\n", encoding="cp1252")
    with pytest.raises(DataError, match=r'^(?!.*--enc).*kaiki.File\(path, encoding="cp1252"\)'):
        kaiki.fit(path)
    with pytest.raises(DataError, match="--encoding cp1252"):
        kaiki.fit(CommandLineFile(path))


def random_layout(seed):
    """A file with a random preface and header, and the table that it holds."""
    draw = random.Random(seed)
    names = ["load", "span", "depth", "sag", "age"][: draw.randint(2, 5)]
    count = draw.randint(4, 30)
    table = {name: [draw.randint(-999, 999) / 8 for _ in range(count)] for name in names}
    sep = draw.choice([",", "\t", "|", " ", "   "])
    words = ["trial", "of", "the", "7", "beams,", "1990", "Source:", "(made", "up)", *names]
    lines = []
    for _ in range(draw.randint(0, 12)):
        prose = " ".join(["Note", *draw.choices(words, k=draw.randint(1, 9))])
        lines.append(draw.choice(["", f"# {prose}", prose]))
    lines += ["", sep.join(names)]
    if draw.random() < 0.4:
        lines.append(sep.join(draw.choices(["kg", "m/s", "(mm)", "degC"], k=len(names))))
    lines += [sep.join(map(str, row)) for row in zip(*table.values(), strict=True)]
    return "\n".join(lines) + "\n", table, names[: draw.randint(0, len(names))]


@pytest.mark.parametrize("seed", range(60))
def test_any_preface_leaves_the_table_as_it_is(write, seed):
    text, table, wanted = random_layout(seed)
    assert read(write(text), wanted) == table


NUMBERED = {
    "whole numbers": [f"{2000 + i},{30 + i % 5},{900 + 7 * i}" for i in range(8)],
    "fractions": [f"{i}.5,{i}.25,{i}.1,{i}.75" for i in range(8)],
    "labels and dates": [f"{'ab'[i % 2]},2024-03-1{i},{i}" for i in range(8)],
}


@pytest.mark.parametrize("sign", ["", "-"])
@pytest.mark.parametrize("rows", NUMBERED.values(), ids=NUMBERED)
def test_a_row_that_numbers_the_columns_is_left_out(write, rows, sign):
    numbers = range(1, rows[0].count(",") + 2)
    header = ",".join(f"c{number}" for number in numbers)
    count = ",".join(f"{sign}{number}" for number in numbers)
    path = write("\n".join([header, count, *rows]))
    clean = read(write("\n".join([header, *rows]), "clean.csv"))
    assert read(path) == read(path, ["c1", "c3"]) == clean
    assert "line 2 holds units or labels" in open_source(path).notes[0]


@pytest.mark.parametrize(
    "make_row",
    [
        lambda i: (i, 2 * i, 3 * i),
        lambda i: (3 * i - 2, 3 * i - 1, 3 * i),
        lambda i: (10 ** (i - 1), 2 * 10 ** (i - 1), 3 * 10 ** (i - 1)),
        lambda i: (i, 2 * i**0.4, 3 * i**0.3),
        lambda i: (1 + (i - 1) % 3, 1 + i % 3, 1 + (i + 1) % 3),
    ],
    ids=["multiples", "a count", "powers", "curves", "ranks"],
)
def test_an_observation_may_be_one_two_three(write, make_row):
    rows = "".join("{:g},{:g},{:g}\n".format(*make_row(i)) for i in range(1, 7))
    path = write("a,b,c\n" + rows)
    assert len(read(path)["a"]) == 6
    assert not open_source(path).notes


def test_a_doubtful_count_is_kept_with_a_note(write):
    path = write("x,y\n1,2\n" + "".join(f"{150 + i},{60 + i % 3}\n" for i in range(6)))
    model = kaiki.fit(path)
    assert model.n == 7
    assert "line 2 was read as data" in model.notes[0]
    assert 'lines="3:"' in model.notes[0]
    assert kaiki.fit(kaiki.File(path, lines="3:", names=["x", "y"])).n == 6


@pytest.mark.parametrize("sep", ["\t", ","])
@pytest.mark.parametrize("names", ["1234", "abcd"])
def test_row_names_before_a_blank_last_column_are_pointed_out(write, names, sep):
    rows = "".join(f"{name},{i},{2 * i},\n" for i, name in enumerate(names))
    path = write(f"x,y,remark\n{rows}".replace(",", sep))
    assert "If it holds row names" in open_source(path).notes[0]
    model = kaiki.fit(kaiki.File(path, names=["row", "x", "y", "remark"]), "y ~ x")
    assert model.coef == pytest.approx([0, 2])
    assert not any("row names" in note for note in model.notes)
    assert not open_source(write(f"id,x,y\n{rows}".replace(",", sep))).notes
