import datetime as dt
import gzip
import zipfile

import openpyxl
import pytest
import xlwt
from data.reading import collect, read

import kaiki
from kaiki.data import CommandLineFile as File
from kaiki.data import Kind, open_source
from kaiki.data.formats import extent
from kaiki.errors import DataError, LimitError


@pytest.fixture
def save(tmp_path):
    """Saves sheets, each a list of rows. `change` may edit the first one."""

    def save(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if change:
            change(book.worksheets[0])
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def test_a_sheet_as_people_lay_it_out(save):
    rows = [["Sales"], [], [None, "g", "day", 2024, "y"]]
    rows += [[None, "a", dt.date(1970, 1, i + 1), 1.125 * i, i] for i in range(1, 5)]
    rows += [
        [],
        [None, None, "1970/1/6", "1.234,5", "#N/A", None, "check"],
        [None, "Total", None, None, 10],
    ]
    rows += [[None, "Source: us"]]
    source = open_source(save(lambda sheet: sheet.merge_cells("B6:B9"), data=rows))
    table = collect(source)
    assert table["g"][:5] == ["a"] * 5
    assert [table[name] for name in ("day", "2024", "y")] == [
        [1, 2, 3, 4, 5],
        [1.125, 2.25, 3.375, 4.5, 1234.5],
        [1, 2, 3, 4, None],
    ]
    assert [note.split("t.xlsx")[1] for note in source.notes] == [
        ": 1 line below the table left out.",
        ", row 10 holds the totals of the rows above, and was left out.",
    ]


def test_an_error_cell_is_not_taken_for_a_blank(save):
    with pytest.raises(
        DataError, match=r'sheet "data", row 4, column "y": "#DIV/0!" is not a number'
    ):
        read(save(data=[[], ["x", "y"], [1, 2], [2, "#DIV/0!"]], other=[]))


def test_choosing_a_sheet(save):
    path = save(
        notes=[["About the price"]], first=[["x", "y"], [1, 2]], second=[["x", "price"], [3, 4]]
    )
    assert read(path) == read(File(path, sheet="FIRST")) == {"x": [1], "y": [2]}
    assert read(path, ["price"]) == read(File(path, sheet="3")) == {"x": [3], "price": [4]}
    assert 'read sheet "first"' in open_source(path).notes[0]
    with pytest.raises(DataError, match=r'no sheet "secnd"\. Did you mean "second"'):
        read(File(path, sheet="secnd"))


def test_kept_cells_are_text(save):
    source = open_source(save(data=[["x", "day"], [4, dt.date(2024, 3, 1)], [0.1, None]]))
    (batch,) = source.batches([], keep_cells=True)
    assert batch.cells.to_pydict() == {"x": ["4", "0.1"], "day": ["2024-03-01", ""]}


def test_predicting_keeps_margins_and_passes_over_a_footnote(save):
    source = open_source(
        save(data=[["x", "g"], [1, "a", "check"], [2, "b"], [3, "c"], [], ["Source: census"]])
    )
    assert collect(source, {"x": Kind.NUMBER}, fitting=False) == {"x": [1, 2, 3]}
    assert next(source.batches([], keep_cells=True)).cells[""].to_pylist()[:3] == ["check", "", ""]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["=1+2", "=2+3"], "is empty.*formulas"),
        (["950 €", "1.900 €"], "--decimal"),
        ([4000, "5.000"], "--decimal"),
    ],
)
def test_cells_that_would_be_misread(save, cells, message):
    with pytest.raises(DataError, match=rf't\.xlsx.*column "y".*{message}'):
        read(save(data=[["x", "y"], *enumerate(cells)]))


def test_xls(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("売上")
    for r, row in enumerate(
        [["区", "day", "y"], ["港", dt.date(1970, 1, 3), 1.5], [None, dt.date(1970, 1, 4), 2]], 2
    ):
        for c, cell in enumerate(row, 1):
            if cell is not None:
                sheet.write(
                    r, c, cell, xlwt.easyxf(num_format_str="yyyy-mm-dd" if c == 2 else "General")
                )
    sheet.merge(3, 4, 1, 1)
    book.save(tmp_path / "t.xls")
    assert read(tmp_path / "t.xls") == {"区": ["港", "港"], "day": [2, 3], "y": [1.5, 2]}


def test_ods(tmp_path):
    def cell(value):
        if isinstance(value, str):
            text = f"<text:p>{value}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    def save(rows):
        with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr(
                "content.xml",
                f'<office:body><table:table table:name="s">{rows}</table:table></office:body>',
            )
        return tmp_path / "t.ods"

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>"
        for row in (["g", "y"], ["a", 1.5])
    )
    many = '<table:table-row table:number-rows-repeated="1000000">'
    many += '<table:table-cell table:number-columns-repeated="90"'
    assert read(save(f"{rows}{many}/></table:table-row>")) == {"g": ["a"], "y": [1.5]}
    with pytest.raises(LimitError, match="20,000,000 cells"):
        read(save(f'{rows}{many} office:value-type="float" office:value="1"/></table:table-row>'))


def test_empty_and_damaged_workbooks(save, write):
    with pytest.raises(DataError, match="is empty"):
        read(save(data=[]))
    with pytest.raises(DataError, match="gzipped workbook"):
        read(write(gzip.compress(save(data=[["x"], [1]]).read_bytes())))
    with pytest.raises(DataError, match="not a whole xlsx, xls or ods workbook"):
        read(write(save(data=[["x"], [1]]).read_bytes()[:-100], "cut.xlsx"))


def test_limits(save, monkeypatch):
    rows = [["x", "y"], [1, 2]]
    with pytest.raises(LimitError, match="20,000,000 cells"):
        read(save(lambda sheet: sheet.cell(1_000_000, 90, "stray"), data=rows))
    path = save(lambda sheet: setattr(sheet.cell(1_000_000, 90), "number_format", "0.0"), data=rows)
    assert read(path) == {"x": [1], "y": [2]}
    monkeypatch.setattr(extent, "MAX_UNPACKED", 1000)
    with pytest.raises(LimitError, match="may unpack to"):
        read(path)


def test_a_number_that_may_be_shown_as_a_percentage_is_refused(save):
    def as_percent(sheet):
        sheet["A2"].number_format = "0%"

    model = kaiki.fit({"growth": ["120%", "150%", "210%"], "y": [1, 2, 4]}, "y")
    with pytest.raises(
        DataError,
        match=r'row 2, column "growth": "1.5" could be a percentage.*save the sheet as CSV',
    ):
        model.predict(save(as_percent, data=[["growth"], [1.5]]))
    assert model.predict(save(data=[["growth"], ["150%"]])) == model.predict({"growth": [150]})
