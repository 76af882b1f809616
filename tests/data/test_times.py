"""Zones, times past midnight, and dates far from today."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.reading import column, read
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

import kaiki
from kaiki.data.formats.clocks import mend_times
from kaiki.errors import DataError

HOURS = np.arange(6, 12)
PLAIN = pd.DataFrame(
    {"t": pd.Timestamp("2024-06-01") + pd.to_timedelta(HOURS, "h"), "y": HOURS + HOURS % 2}
)
ZONED = PLAIN.assign(t=PLAIN.t.dt.tz_localize("Asia/Tokyo"))
FORMS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.from_arrow(pa.table(frame.to_dict("list"))),
    "arrow": lambda frame: pa.table(frame.to_dict("list")),
    "dask": lambda frame: dd.from_pandas(frame, 2),
    "objects": lambda frame: frame.to_dict("list"),
    "strings": lambda frame: frame.astype({"t": str}).to_dict("list"),
    "arrow strings": lambda frame: pa.table(frame.astype({"t": str})),
    "slashes": lambda frame: pa.table(frame.assign(t=frame.t.dt.strftime("%Y/%m/%d %H:%M%z"))),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("formula", ["y ~ t", "y ~ C(t)"])
@pytest.mark.parametrize(("fitted", "other"), [(PLAIN, ZONED), (ZONED, PLAIN)])
def test_later_tables_must_agree_about_zones(tmp_path, form, formula, fitted, other):
    kaiki.fit(form(fitted), formula).save(tmp_path / "model.json")
    model = kaiki.load(tmp_path / "model.json")
    assert model.predict(form(fitted)) == pytest.approx(kaiki.fit(fitted, formula).predict(fitted))
    for method in (model.predict, model.score, model.update):
        with pytest.raises(DataError, match=r"column \"t\": this time has (a|no) zone"):
            method(form(other))
    with pytest.raises(DataError, match="zone"):
        kaiki.merge([model, kaiki.fit(other, formula)])


def test_any_zone_serves():
    model = kaiki.fit(ZONED)
    assert model.predict({"t": ["2024-06-01 00:00Z"]}) == pytest.approx(model.predict(ZONED)[3])
    assert np.isnan(model.predict(pa.table({"t": pa.array([None], pa.string())}))).all()
    assert column([dt.time(15, tzinfo=dt.timezone(dt.timedelta(hours=9)))]) == [0.25]


@pytest.mark.parametrize("cell", ["2024-06-01 12:00", "2024-06-02", "2024/6/1 12:00"])
@pytest.mark.parametrize("formula", ["y ~ t", "y ~ C(t)"])
def test_zones_are_not_mixed_in_a_column_or_its_files(write, cell, formula):
    text = ZONED.to_csv(index=False)
    with pytest.raises(DataError, match=r"line 8.*has no zone"):
        kaiki.fit(write(f"{text}{cell},1\n"), formula)
    with pytest.raises(DataError, match=r"b\.csv, line 2.*has no zone"):
        kaiki.fit([write(text), write(f"t,y\n{cell},1\n", "b.csv")], formula)


def test_zones_are_not_mixed_between_partitions():
    both = pd.concat([ZONED.astype({"t": str}), PLAIN.astype({"t": str})], ignore_index=True)
    with pytest.raises(DataError, match="has no zone"):
        kaiki.fit(dd.from_pandas(both, 2))


def save_column(path, values, formats, epoch=CALENDAR_WINDOWS_1900):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["t"])
    for value in values:
        book.active.append([value])
        book.active.cell(book.active.max_row, 1).number_format = formats[value >= 1]
    book.save(path)
    return path


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize(
    ("days", "formats"),
    [
        ([0.75, 1, 1.25, 2, 59.5, 61.5, 400.25], ("h:mm", "h:mm")),
        ([0.75, 1, 1.25], ("h:mm", "[h]:mm:ss")),
        ([1, 1.25, 1.5], ("h:mm", "h:mm")),
    ],
)
def test_a_sheet_s_times_go_on_past_midnight(tmp_path, epoch, days, formats):
    assert read(save_column(tmp_path / "t.xlsx", days, formats, epoch))["t"] == days


def test_the_times_of_ods_go_on_past_midnight():
    assert column(mend_times([dt.time(18), "PT24H00M00S", "PT30H00M00S"])) == [0.75, 1, 1.25]


def test_a_sheet_s_real_dates_of_1900_stay(tmp_path):
    path = save_column(tmp_path / "t.xlsx", [1, 32.5, 367], ["yyyy-mm-dd"] * 2)
    start = (dt.date(1900, 1, 1) - dt.date(1970, 1, 1)).days
    assert read(path)["t"] == [start, start + 31.5, start + 365]


def test_int96_dates_of_any_year(tmp_path):
    moments = [dt.datetime(year, 1, 1) for year in (1, 1600, 2024, 9999)]
    path = tmp_path / "t.parquet"
    pq.write_table(
        pa.table({"t": moments}), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(path)["t"] == [(moment - dt.datetime(1970, 1, 1)).days for moment in moments]


@pytest.mark.parametrize("where", [None, 'day > "2023-01-08"'])
def test_day_first_dates_are_the_same_levels_as_iso_ones(write, small_blocks, where):
    def fit(spelling):
        rows = "".join(f"{spelling.format(8 + i % 7)},{i % 11}\n" for i in range(200))
        return kaiki.fit(write("day,y\n" + rows), 'y ~ C(day, ref="2023-01-10")', where=where)

    expected = fit("2023-01-{:02}")
    model = fit("{:02}/01/2023")
    assert model.terms == expected.terms
    assert model.coef == pytest.approx(expected.coef)
    assert model.predict({"day": ["09/01/2023"]}) == expected.predict({"day": ["2023-01-09"]})


def test_a_date_keeps_its_label_when_a_later_file_shows_the_order(write):
    early = write("day,y\n02/01/2023,1\n03/01/2023,5\n", "early.csv")
    late = write("day,y\n02/01/2023,3\n13/01/2023,7\n", "late.csv")
    model = kaiki.fit([early, late], "y ~ C(day)")
    assert model.predict(late) == pytest.approx([2, 7])


def test_an_update_does_not_make_a_second_level_of_one_day(write):
    model = kaiki.fit(write("day,y\n2023-01-02,1\n2023-01-03,5\n", "iso.csv"), "y ~ C(day)")
    later = write("day,y\n02/01/2023,3\n03/01/2023,7\n", "later.csv")
    with pytest.raises(kaiki.DataError, match=r'both "02/01/2023" and "2023-01-02".*--dates'):
        model.update(later)
    assert model.update(kaiki.File(later, dates="dmy")).coef == pytest.approx([2, 4])
