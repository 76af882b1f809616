import csv
import datetime as dt
import io
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import kaiki
from kaiki.view.table import table_text


def as_csv(table):
    return list(csv.reader(io.StringIO(b"".join(table_text(table, "csv")).decode(), newline="")))


def rendered(table):
    """The cells of the Markdown as a browser would show them, and every tag in it."""
    rows = []
    tags = set()

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            if tag == "tr":
                rows.append([])
            elif tag in ("td", "th"):
                rows[-1].append("")

        def handle_data(self, data):
            if rows and rows[-1]:
                rows[-1][-1] += data.strip("\n")

    text = b"".join(table_text(table, "markdown")).decode()
    Reader().feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))
    return rows, tags


def test_the_coefficient_table_goes_to_pandas_and_polars():
    model = kaiki.fit({"a": [1, 2, 3, 5], "b": [2, 4, 6, 10], "y": [1, 3, 2, 7]})
    table = model.table()
    assert table.column_names == ["term", "coef", "stderr", "t", "p", "ci_low", "ci_high"]
    assert table.to_pylist()[2] == dict.fromkeys(table.column_names) | {"term": "b", "coef": 0.0}
    for name in table.column_names[1:]:
        np.testing.assert_array_equal(table.to_pandas()[name], getattr(model, name))
    assert tuple(pl.DataFrame(table)["term"]) == model.terms


@pytest.mark.slow
def test_csv_keeps_every_digit_of_a_long_table():
    values = np.random.default_rng(0).normal(size=300_001) * 1e-7
    halves = pa.chunked_array([values[:7], values[7:]])
    header, *rows = as_csv(pa.table({"n": np.arange(len(values)), "x": halves}))
    assert header == ["n", "x"]
    np.testing.assert_array_equal(np.array(rows, float), np.c_[np.arange(len(values)), values])


def test_csv_gives_a_spreadsheet_no_formula():
    labels = ["=1+1", "+a", "-a", "@a", "\t=a", "-5", "a=1", 'a,"b"\n', None]
    table = pa.table({"=x": pa.array(labels).dictionary_encode(), "n": [-1e-30] * len(labels)})
    texts, numbers = zip(*as_csv(table), strict=True)
    assert texts == ("'=x", "'=1+1", "'+a", "'-a", "'@a", "'\t=a", "-5", "a=1", 'a,"b"\n', "")
    assert set(numbers[1:]) == {"-1e-30"}


@given(
    st.lists(
        st.text("ab1 _*`[]()<>&;|\\!~#:/@$港", max_size=12).map(str.strip), min_size=1, max_size=4
    )
)
def test_markdown_shows_text_as_it_is(labels):
    labels = [*labels, "<script>&amp;", "__a__", "[a](b)", "a\\|b"]
    rows, tags = rendered(pa.table({labels[0]: labels}))
    assert rows == [[label] for label in [labels[0], *labels]]
    assert tags == {"table", "thead", "tbody", "tr", "th", "td"}


def test_markdown_rounds_for_reading():
    values = [1 / 3, -120820.82, 12345678.9, 0.0, 1.23456789e-40, 1.23456789e40, None, float("inf")]
    rows, _ = rendered(pa.table({"x": values, "line\nbreak": [dt.date(2024, 3, 1)] * len(values)}))
    assert rows[:2] == [["x", r"line\nbreak"], ["0.333333", "2024-03-01"]]
    assert [x for x, _ in rows[2:]] == [
        "-120821",
        "12345679",
        "0",
        "1.23457e-40",
        "1.23457e+40",
        "",
        "inf",
    ]


@pytest.mark.parametrize("form", ["csv", "markdown"])
def test_any_table_is_written(form):
    table = pa.table(
        {
            "list": [[1, 2]],
            "flag": [True],
            "nothing": [None],
            "large": pa.array(["é"], pa.large_string()),
        }
    )
    read = as_csv if form == "csv" else lambda table: rendered(table)[0]
    assert read(table) == [table.column_names, ["[1, 2]", "true", "", "é"]]
    assert read(table[:0]) == [table.column_names]
