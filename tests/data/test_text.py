import csv
import gzip
import io
from datetime import datetime, timedelta

import pytest
from data.reading import collect, read
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kaiki.data import Column, Kind, open_source
from kaiki.data import CommandLineFile as File
from kaiki.errors import DataError, KaikiError, LimitError

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=120,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

CLEAN = "town,size,price\nOak Hill,1200.5,250\nElm,980,199\nOak Hill,1500,310\n"
TABLE = {
    "town": ["Oak Hill", "Elm", "Oak Hill"],
    "size": [1200.5, 980, 1500],
    "price": [250, 199, 310],
}
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace("1500", "1.500"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("1500", '"1,500"'),
    "spaces after separators": CLEAN.replace(",", ", ").replace("1200.5", '"1,200.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": CLEAN.replace("0\n", "0,\n").replace("9\n", "9, \n"),
    "trailing separator on the header": CLEAN.replace("price", "price,"),
    "empty first column": ",,,\n" + "".join("," + line for line in CLEAN.splitlines(True)),
    "remark in the margin": CLEAN.replace("\n", ",\n").replace("199,", "199,check this"),
    "blank rows": "\n" + CLEAN.replace("Elm", "\n  \n,,\nElm") + ",,\n\n",
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "price,,\nExported,2024-01-01,\n,,\n" + CLEAN,
    "group names": "place,sale,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "footnotes": CLEAN + "\nSource: registry, page one\nProvisional,,\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "aligned": (
        "town      size  price\n----  ---  ---\n"
        "Oak Hill  1200.5    250\nElm  980  199\nOak Hill  1500  310\n"
    ),
    "spaces and quotes": CLEAN.replace(",", " ").replace("Oak Hill", '"Oak Hill"'),
    "commented header": "# " + CLEAN.replace(",", " ").replace("Oak Hill", '"Oak Hill"'),
}


def long_table(changes=(), sep=",", end="\n"):
    """400 rows of i, i % 7, a label, with some lines (numbered from 1) replaced."""
    lines = ["x,y,g", *(f"{i},{i % 7},{'ab'[i % 2]}" for i in range(400))]
    lines = [
        dict(changes).get(number, line.replace(",", sep)) for number, line in enumerate(lines, 1)
    ]
    return end.join(lines) + end


@pytest.mark.parametrize("wanted", [(), ["price"], ["SIZE", "price"]])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_files_read_like_the_clean_one(write, text, wanted):
    assert read(write(text), wanted) == TABLE


@pytest.mark.parametrize("encoding", ["utf-8", "cp932", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_gzip(write, small_blocks, encoding, pack):
    path = write(
        pack(("区,価格\r\n" + "表参道,1\r\n" * 300).encode(encoding)), "price=0/h[1] 表.dat"
    )
    assert read(File(path, encoding=encoding)) == {"区": ["表参道"] * 300, "価格": [1] * 300}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff \n\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", "line 2: this row has 2 cells, but the header has 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: this row has 3 cells, but the header has 2"),
        ("a,b\n1,2,500\n2,4,500\n", "line 2: this row has 3 cells"),
        ("a,b,\n1,2,\n3,4,500,\n5,6,\n", "line 3: this row has 3 cells, but the header has 2"),
        ("a,b,\n1,900,\n3,1,020\n4,990,\n", "line 3: this row has 3 cells, but the header has 2"),
        ("a,b,\n1,900\n3,1,020\n4,990\n", "line 3: this row has 3 cells, but the header has 2"),
        ("a,b,\n1,1,900\n3,1,020\n", "line 2: this row has 3 cells, but the header has 2"),
        ("a,g,\n1,x,\n1,020,y\n2,x,\n", "line 3: this row has 3 cells, but the header has 2"),
        (
            "a,b,note\n1,900,\n3,1,020,\n4,990,\n",
            "line 3: this row has 4 cells, but the header has 3",
        ),
        ('g,a,b\nx,1,2\n",2,4\n",3,5\ny,4,9\n', "line 3: a quote"),
        ("#DIV/0!,2\n2,4\n3,7\n", 'line 1, column "x"'),
        ("g,2024\na,5\nb,7\n", "header of years, or data"),
        ("a,b,\n1,2,\n3,\n5,6,\n", "line 3: this row has 2 cells"),
        ("a,b\nx,2\ny,4\nLak", "line 4.*cut short"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quote"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "line 2: a quote"),
        ('a,b\n1,x\n2,"y', "line 3: a quote"),
        ('title\n\na,b\n"x\ny",1\n\nz,oops\nz,2\n', 'line 7, column "b": "oops".*--na oops'),
        ("a,b\n1,2\na,b\n3,4\n", "line 3.*header is repeated"),
        ("g,b\nid,each\nx,2\ny,4\n", 'line 2, column "b".*if it holds units'),
        ("1,oops,3\n4,5,6\n7,8,9\n", 'line 1, column "x2"'),
        ("a,a\n1,2\n", 'more than one column "a"'),
        ("a;b\n2.104;1\n1.600;2\n", 'line 2, column "a".*--decimal'),
        ("a,b\n01/02/2024,1\n", "--dates dmy or --dates mdy"),
        ("a,b\nEU,1\nNA,2\n", "line 3.*--keep-na"),
        ("a,b\nx,1\né,2\n".encode("cp1252"), "line 3.*--encoding cp932.*cp1252.*utf-16"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (b"\x28\xb5\x2f\xfd....", "zstd file that is cut short"),
    ],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(DataError, match=rf"t\.csv.*{message}"):
        read(write(content))


def test_options_settle_what_is_ambiguous(write):
    path = write("a;b;c;d\n2.104;01/02/1970;NA;x\n1.600;02/02/1970;EU;3\n")
    assert read(File(path, decimal=",", dates="dmy", keep_na=True, na="x")) == {
        "a": [2104, 1600],
        "b": [31, 32],
        "c": ["NA", "EU"],
        "d": [None, 3],
    }
    assert read(File(path, decimal=".", dates="mdy", na=["NA", "x"])) == {
        "a": [2.104, 1.6],
        "b": [1, 32],
        "c": [None, "EU"],
        "d": [None, 3],
    }
    assert read(File(write("a:b\n1:2\n"), sep=":")) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("text", "options", "positional", "expected"),
    [
        ("1,2\n3,4\n", {}, (), {"x": [1, 3], "y": [2, 4]}),
        ("1,5;2;3\n", {}, (), {"x1": [1.5], "x2": [2], "y": [3]}),
        ("measurements\n 1.0e+00  2\n-3.0e+00  4\n", {}, (), {"x": [1, -3], "y": [2, 4]}),
        ("north,1\nsouth,2\n", {}, (), {"x": ["north", "south"], "y": [1, 2]}),
        ("1,NA\n3,4\n", {"names": "a,b"}, (), {"a": [1, 3], "b": [None, 4]}),
        ("p,q\n1,2\n", {"names": ["a", "b"]}, (), {"a": [1], "b": [2]}),
        ("1,2\n", {}, ["a", "b"], {"a": [1], "b": [2]}),
        ("1,2,3\n", {}, ["x1", "x2"], {"x1": [1], "x2": [2], "y": [3]}),
        ("name,2023,2024\nElm,5,9\n", {}, (), {"name": ["Elm"], "2023": [5], "2024": [9]}),
        ("Exported,today\nRows,2\n\nx,y\n1,2\n3,4\n", {}, (), {"x": [1, 3], "y": [2, 4]}),
        ('"x" "y"\n"r1" 1 2\n', {}, (), {"column1": ["r1"], "x": [1], "y": [2]}),
        ("Exported,2024-05-01\nBy,us\n\ng,y\na,2\n", {}, (), {"g": ["a"], "y": [2]}),
        ("g,Jan 2024\na,2\n", {}, (), {"g": ["a"], "Jan 2024": [2]}),
        ("g;price, net\na;2,5\n", {}, (), {"g": ["a"], "price, net": [2.5]}),
        ("a\tb\tc\n1\t2\t3\nSource: the registry\n", {}, (), {"a": [1], "b": [2], "c": [3]}),
        ("x\n1,5\n2,5\n", {}, ["x"], {"x": [1.5, 2.5]}),
        ('x\n"1,500"\n', {}, ["x"], {"x": [1500]}),
        ("a,2024\nb,1850\n", {}, (), {"x": ["a", "b"], "y": [2024, 1850]}),
        ("a,b\n1,2\nSource: census", {}, (), {"a": [1], "b": [2]}),
        (
            'a,g,b\n1,"Flat 2, Elm\nLeeds, UK",3\n',
            {},
            (),
            {"a": [1], "g": ["Flat 2, Elm\nLeeds, UK"], "b": [3]},
        ),
        ("a,b\nx,y\n", {}, (), {"a": ["x"], "b": ["y"]}),
    ],
)
def test_headers_and_their_absence(write, text, options, positional, expected):
    assert read(File(write(text), **options), positional=positional) == expected


def test_names_must_fit(write):
    with pytest.raises(DataError, match="has 2 columns, but --names gives 3"):
        read(File(write("1,2\n"), names="a,b,c"))
    with pytest.raises(DataError, match='no names, but the model needs "a", "b" and "c"'):
        read(write("1,2\n"), positional=["a", "b", "c"])


def test_faults_in_other_columns_do_not_matter(write):
    source = open_source(write("a,a,b,y\n1,2,oops,4\n1,2,3,5\n"))
    assert collect(source, {"y": Kind.NUMBER}) == {"y": [4, 5]}


def test_predicting_keeps_every_row_as_typed(write):
    source = open_source(write('Title\n x ,note\n"1,200.50", a \n\n,\n007,NA\n,last\n,\n\n'), ["x"])
    (batch,) = source.batches([Column("x", Kind.NUMBER)], keep_cells=True)
    assert batch.cells.to_pydict() == {
        " x ": ["1,200.50", "", "007", ""],
        "note": [" a ", "", "NA", "last"],
    }
    assert collect(source, {"x": Kind.NUMBER}, fitting=False) == {"x": [1200.5, None, 7, None]}
    assert collect(open_source(write("x,y\n")), fitting=False) == {"x": [], "y": []}


def test_a_blank_line_in_one_column_is_a_missing_cell(write, small_blocks):
    assert collect(open_source(write("x\n" + "1\n\n" * 500)), fitting=False) == {
        "x": ([1, None] * 500)[:-1]
    }


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", [300, 400])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,oops,a", ', column "y"'),
        ("1,2", ": this row"),
        ("1,2,a,4", ": this row"),
        ('1,2,"a', ": a quote"),
    ],
)
def test_late_faults_have_their_line(write, small_blocks, end, line, text, message):
    path = write(long_table({290: "", 295: ",,", 297: f'1,2,"a{end}b"', line - 1: text}, end=end))
    with pytest.raises(DataError, match=f"line {line}{message}"):
        read(path)


def test_late_surprises_are_read(write, small_blocks):
    changes = {200: '"1,198",2.5,"new, quoted"', 250: '248, NA ,12" pipe', 300: ",,", 350: "  "}
    table = read(write(long_table(changes)))
    assert len(table["x"]) == 398
    assert [(table["x"][i], table["y"][i], table["g"][i]) for i in (198, 248, 397)] == [
        (1198, 2.5, "new, quoted"),
        (248, None, '12" pipe'),
        (399, 0, "b"),
    ]


def test_a_late_mark_in_a_semicolon_file_is_not_assumed(write, small_blocks):
    assert read(write(long_table({200: "1;2,5;a", 300: "1;2.104;a"}, ";")))["y"][298] == 2104
    assert read(write(long_table({200: "1;2.5;a", 300: "1;2.104;a"}, ";")))["y"][298] == 2.104
    with pytest.raises(DataError, match=r"line 300.*--decimal"):
        read(write(long_table({300: "1;2.104;a"}, ";")))


ROWS = "g,year,x,y\n" + "".join(f"{'ab'[i % 2]},{2020 + i},{i}.25,{10 * i}\n" for i in range(1, 7))


@pytest.mark.parametrize(
    ("last", "is_totals"),
    [
        ("Total,,22.5,210", True),
        (",,22.5,210", True),
        ("all,12141,23,210\nSource: us", True),
        (",合計,3.75,210", True),
        ("a,2027,6.5,210", False),
        (",,22.0,210", False),
        ("Total,,1,2", False),
    ],
)
def test_totals_rows(write, last, is_totals):
    source = open_source(write(ROWS + last + "\n"))
    columns = dict.fromkeys(["x", "y"], Kind.NUMBER)
    assert len(collect(source, columns)["y"]) == 7 - is_totals
    assert any("line 8 holds the totals" in note for note in source.notes) == is_totals
    assert len(collect(source, columns, fitting=False)["y"]) == 7


SALES = "".join(
    f"n{x},{x},{y},10.{i}\n"
    for i, (x, y) in enumerate([(3, 31), (7, 72), (4, 39), (9, 95), (12, 118), (5, 52)])
)


@pytest.mark.parametrize(
    "end",
    [
        "Total,40,407,\nSource: census,2024,,",
        "Total,40,407,\n2024-03-01,,,",
        "Total,40,407,\nAverage,6.7,67.8,\nCount,6,6,6",
        "Average,6.7,67.8,\nTotal,40,407,",
        "Snitt,6.7,67.8,\nTotal,40,407,",
        "平均,6.7,67.8,",
        *(f"{label},40,407,10.2" for label in ("Gesamtergebnis", "Total sales", "全国", "All")),
        "All,6.7,407,10.2",
    ],
)
def test_summary_rows_are_left_out(write, end):
    source = open_source(write(f"g,x,y,unit\n{SALES}{end}\n"))
    assert collect(source, {"y": Kind.NUMBER}) == {"y": [31, 72, 39, 95, 118, 52]}
    assert "left out" in source.notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"全国,40,407,10.2\n{SALES}", "line 2 holds the totals of the rows below"),
        (f",40,407,\n{SALES}", "line 2 holds the totals of the rows below"),
        (
            f"{SALES}Total,40,407,\nz,2,21,10.1\n",
            "line 8 holds the totals of the rows above, but more rows follow",
        ),
        (
            f"{SALES * 4}East,160,1628,\n{SALES * 4}West,160,1628,\nTotal,320,3256,\n",
            "other totals within",
        ),
    ],
)
def test_totals_elsewhere_are_refused(write, small_blocks, rows, message):
    with pytest.raises(DataError, match=message):
        read(write(f"g,x,y,unit\n{rows}"))


def test_a_label_alone_drops_no_row(write):
    assert (
        len(read(write(f"g,x,y,unit\nAll,4,40,10\n{SALES}Max,6,64,10\nTotal Oil,8,81,10\n"))["y"])
        == 9
    )
    assert read(write("g,y\n" + "a,1\n" * 9 + "Total,9\n"))["y"] == [1] * 9
    assert read(write("g,y\n" + "a,1\n" * 9 + "Total,0e999999999\n"))["y"] == [1] * 9 + [0]


@pytest.mark.parametrize(
    ("text", "kind", "expected", "left_out"),
    [
        ("x,note\nA,n\nB\nC\nA\n", Kind.TEXT, [*"ABCA"], False),
        ("x,note\nA,n\nSource: census\n", Kind.TEXT, ["A"], True),
        ('x\n1\n2\n""\n\n', Kind.NUMBER, [1, 2, None], False),
        ("x,n\n1,a\n,\nSource: census,\n", Kind.NUMBER, [1, None], True),
        ("x,n\n1970-01-02,4\nTotal,4\n", Kind.DATE, [1], True),
    ],
)
def test_the_last_rows_to_predict_for(write, text, kind, expected, left_out):
    source = open_source(write(text), ["x"])
    assert collect(source, {"x": kind}, fitting=False) == {"x": expected}
    assert bool(source.notes) == left_out


@pytest.mark.parametrize(("header", "row"), [("x,,z", "1,{},3"), ("x,", "1,{}"), (",x", "{},1")])
@pytest.mark.parametrize("blank", [3, 300])
def test_cells_under_no_name_are_kept(write, small_blocks, header, row, blank):
    cells = [""] * blank + ["check"]
    source = open_source(write("\n".join([header, *map(row.format, cells)])), ["x"])
    found = source.batches([Column("x", Kind.NUMBER)], keep_cells=True)
    assert [cell for batch in found for cell in batch.cells[""].to_pylist()] == cells


@pytest.mark.parametrize(("cell", "value"), [("a", "a"), ("1970-01-03", 2), ("7", 7)])
def test_a_column_is_judged_where_its_values_begin(write, small_blocks, cell, value):
    assert read(write("x,y\n" + ",1\n" * 900 + f"{cell},2\n"))["x"] == [None] * 900 + [value]


def test_totals_of_a_long_table(write, small_blocks):
    assert read(write(long_table() + "79800,1197,\n"))["x"] == list(range(400))
    assert read(write(long_table() + "79800,1197,\n" + ",,\n" * 1000))["x"] == list(range(400))


def test_a_short_or_sparse_table_has_no_totals_by_chance(write):
    assert read(write("x,y\n1,2\n2,4\n3,6\n"))["x"] == [1, 2, 3]
    assert len(read(write("g,y\na,0\nb,0\na,1\nb,0\na,0\nb,1\n"))["y"]) == 6


def test_limits(write):
    with pytest.raises(LimitError, match="line 5: a line may be at most 16 MB"):
        read(write(gzip.compress(b"a,b\n1,2\n3,4\n5,6\n" + b"7" * (17 << 20), 1)))
    with pytest.raises(DataError, match="line 2: a quote"):
        read(write('a,b\n1,"x\n' + "1,2\n" * 5_000_000))
    with pytest.raises(LimitError, match="100,000 columns"):
        read(write("1," * 100_001 + "1\n"))
    assert read(write("a,b\n1," + "word " * 200_000 + "\n2,x\n"))["a"] == [1, 2]


@seeded
@given(
    rows=st.lists(
        st.tuples(st.floats(allow_nan=False), st.text('ab ,;"\n\r\t表', max_size=30)),
        min_size=1,
        max_size=60,
    ),
    sep=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_writes_comes_back(write, small_blocks, rows, sep, end, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting).writerows(
        [("x", "note"), *rows]
    )
    source = open_source(File(write(text.getvalue()), decimal="."), ["x", "note"])
    found = list(source.batches([Column("x", Kind.NUMBER)], keep_cells=True))
    assert [x for batch in found for x in batch.numbers["x"]] == [x for x, _ in rows]
    assert [note for batch in found for note in batch.cells["note"].to_pylist()] == [
        note for _, note in rows
    ]


@seeded
@given(
    st.lists(
        st.sampled_from([*',,;\t "\n\n\r\0#-.', "1", "2.5", "x", "y", "NA", "é", "sep=", "Total"])
    ).map("".join)
)
def test_any_text_gives_a_table_or_a_message(write, text):
    try:
        sizes = {len(cells) for cells in read(write(text), ["x"]).values()}
    except KaikiError as error:
        sizes = {"t.csv" in str(error)}
    assert len(sizes) == 1
    assert all(sizes)


def test_a_dash_far_down_is_missing(write, small_blocks):
    table = read(write("x,y\n" + "-1.5,2\n" * 500 + "-,3\n" + "4,5\n" * 500))
    assert table["x"] == [-1.5] * 500 + [None] + [4] * 500


@pytest.mark.parametrize("form", ["%Y/%m/%d %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"])
def test_a_long_column_of_times(write, form):
    epoch = datetime(1970, 1, 1)
    cells = [(epoch + timedelta(seconds=987_653 * i)).strftime(form) for i in range(-1_000, 2_000)]
    days = [(datetime.strptime(cell, form) - epoch) / timedelta(days=1) for cell in cells]
    rows = "t,y\n" + "".join(f"{cell},1\n" for cell in [*cells, "NA", "2 Jan 1970 6:00"])
    assert read(write(rows))["t"] == [*days, None, 1.25]
    with pytest.raises(DataError, match=r'line 3004, column "t": "2024/02/30 10:00" is not a date'):
        read(write(rows + "2024/02/30 10:00,1\n"))
