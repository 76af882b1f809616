import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from data.reading import collect, column
from hypothesis import given, settings
from hypothesis import strategies as st

from kaiki.data import File, Kind, open_source
from kaiki.errors import DataError, KaikiError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
MARCH_1 = 19783


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (" 12 ", 12),
        ("+.5", 0.5),
        ("1.", 1),
        ("-1.5E-3", -0.0015),
        ("1,234e2", 123.4),
        ("1.234e2", 123.4),
        ("2,5", 2.5),
        ("0,125", 0.125),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1.234.567", 1234567),
        ("12,34,567", 1234567),
        ("1\u202f234,5", 1234.5),
        ("1’234.5", 1234.5),
        ("１，２３４．５", 1234.5),
        ("−3", -3),
        ("▲3", -3),
        ("(3.5)", -3.5),
        ("3.5-", -3.5),
        ("100,-", 100),
        ("1.200,-- €", 1200),
        ("100.–", 100),
        ("$5.00-", -5),
        (" $-   ", 0),
        ("- €", 0),
        ("CHF 10", 10),
        ('="10"', 10),
        ("\u200e10", 10),
        ("12.5 %", 12.5),
        ("$1,200", 1200),
        ("-$5", -5),
        ("($5.25)", -5.25),
        ("1,200円", 1200),
        ("￥1,200", 1200),
        ("9,99 €", 9.99),
        ("R$ 9,99", 9.99),
        ("₹5", 5),
        ("TRUE", 1),
        ("false", 0),
        ("-inf", -np.inf),
        (Decimal("0.1"), 0.1),
        (Fraction(1, 4), 0.25),
        (10**400, np.inf),
        (dt.timedelta(hours=36), 1.5),
    ],
)
def test_numbers(cell, value):
    assert column([cell, "7"]) == [value, 7]


@pytest.mark.parametrize(
    "cell",
    [
        "abc",
        "#DIV/0!",
        "1,23,4",
        "1.2.3",
        "10²",
        "½",
        "1_000",
        "0x10",
        "4+",
        "<5",
        "--5",
        "$5%",
        "12 kg",
        "1 2",
    ],
)
def test_a_stray_cell_is_reported_wherever_it_stands(cell):
    for row in (0, 3):
        cells = ["1", "2", "3"]
        cells.insert(row, cell)
        with pytest.raises(
            DataError, match=rf'row {row + 1}, column "x": .* is not a number.*put None.*C\(x\)'
        ):
            column(cells)


@pytest.mark.parametrize(
    "mark", ["", " ", "NA", "N/A", "n/a", "NaN", "null", "?", "-", ".", "#N/A", None, np.nan]
)
def test_missing_numbers(mark):
    assert column(["1", mark, "2,5"]) == [1, None, 2.5]


def test_the_users_marks_cover_every_spelling_and_type():
    assert column(["1", "-999.0", "gone"], na=["-999", "gone"]) == [1, None, None]
    assert column(np.array([1, -999]), na=["-999"]) == [1, None]
    assert column([1.0, -999.0], "level", na=["-999"]) == ["1", None]
    assert column(["a", "gone"], na=["gone"]) == ["a", None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,200", "3,400"], "decimal mark or a thousands separator. Convert"),
        (["1.5", "2,5"], 'row 2.*"2,5" does not agree'),
        (["$1", "€2"], r'row 2.*"€2" is not in \$'),
        (["25%", 0.3], "percentage or a fraction"),
        (["01/02/2024", "03/04/2024"], "more than one date"),
        (["13/02/2024", "02/13/2024"], 'does not agree with "13/02/2024"'),
        (["2024-03-01", "2024-03-02", "2024-02-30"], "row 3.*is not a date"),
        (["61 kg", "72.5 kg", "80 kg", "55 kg"], "Remove the unit"),
        (["pending"] * 8 + ["1", "2"], 'row 1.*"pending" is not a number'),
        (
            ["pending"] * 10_000 + [str(i) for i in range(10_000)],
            'numbers here, but begins with "pending"',
        ),
        (["¥1,000-", "¥2,100-"], "row 1.*may or may not be a minus"),
        (["#REF!", "#DIV/0!", "#REF!", "1"], 'row 1.*"#REF!" is not a number'),
        (["2024-03-01", "2024-03-02", "45352"], "row 3.*serial number"),
        (["EU", "NA", "AS"], 'row 2.*"NA" stands among codes'),
    ],
)
def test_ambiguous_columns_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        column(cells)


def test_other_cells_settle_an_ambiguous_one():
    assert column(["1,200", "3,400.5"]) == [1200, 3400.5]
    assert column(["1,200", "3,5"]) == [1.2, 3.5]
    assert column(["01/03/2024", "13/03/2024"]) == [MARCH_1, MARCH_1 + 12]
    assert column(["3/1/24", "3/13/24"]) == [MARCH_1, MARCH_1 + 12]
    assert collect(open_source({"a": ["1.200"], "b": ["2,5"]})) == {"a": [1200], "b": [2.5]}


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        *[
            (cell, 0)
            for cell in (
                "2024-03-01",
                "2024/3/1",
                "2024.03.01",
                "2024-03",
                "2024年3月1日",
                "２０２４年３月",
            )
        ],
        *[
            (cell, 0)
            for cell in (
                "令和6年3月1日(金)",
                "1 Mar 2024",
                "01-MAR-24",
                "March 1st, 2024",
                "Mar 2024",
            )
        ],
        *[(cell, 0) for cell in ("2024/3", "03/2024")],
        ("2024/03/01 午後 3:00", 15),
        ("2024-03-01 15:00:00 JST", 6),
        ("2024-03-01T06:00:00Z", 6),
        ("2024-03-01 15:00:00+09:00", 6),
        ("2024-03-01T01:00-0500", 6),
        ("2024/3/1 6:00 PM", 18),
        ("2024/3/1 12:00 am", 0),
        ("2024年3月1日 6時00分", 6),
        ("Fri, 01 Mar 2024 06:00:00 GMT", 6),
        (dt.date(2024, 3, 1), 0),
        (dt.datetime(2024, 3, 1, 15, tzinfo=dt.timezone(dt.timedelta(hours=9))), 6),
        (np.datetime64("2024-03-01T06", "h"), 6),
    ],
)
def test_dates(cell, hours):
    assert column([cell, None]) == [MARCH_1 + hours / 24, None]


def test_a_time_alone_is_a_fraction_of_a_day():
    assert column(["06:00", "18:00:00", dt.time(12)]) == [0.25, 0.75, 0.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["2LDK", "3LDK"] * 3,
        ["Store 1", "Store 2"],
        [f"{month}月" for month in range(1, 13)],
        ["1.2.10", "1.3.11"],
        ["a", "b", "b", "007"],
        ["yes", "no", "-"],
        ["m²", "①"],
    ],
)
def test_text_stays_as_typed(cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    ("spelling", "noted"),
    [
        *[
            (s, True)
            for s in (
                "Jan-2{}",
                "{}.3.24",
                "R6.3.{}",
                "{}. März 2024",
                "kr {},50",
                "2024-03-0{} 10:00 CET",
            )
        ],
        *[
            (s, False)
            for s in ("{}LDK", "Q{}", "A-10{}", "{}0-19", "0.{}-1.5", "Store {}", "2024-Q{}", "May")
        ],
    ],
)
def test_values_in_an_unknown_spelling_get_a_note(spelling, noted):
    source = open_source({"x": [spelling.format(i) for i in (1, 2, 3)] * 3})
    assert collect(source)["x"][0] == spelling.format(1)
    assert ["look like numbers or dates" in note for note in source.notes] == [True] * noted


@pytest.mark.parametrize("cell", ["1.3.24", "R6.3.1"])
def test_dates_that_could_be_codes_are_read_on_request(write, cell):
    assert collect(open_source(File(write(f"d,y\n{cell},1\n"), dates="dmy")))["d"] == [MARCH_1]


@pytest.mark.parametrize("cells", [["1.1", "1.10"], ["007", "7"], [7.0, "07"]])
def test_codes_that_differ_in_zeros_are_not_merged(cells):
    with pytest.raises(DataError, match=r"row 2.*is the same number as"):
        column(cells, "level")


def test_a_huge_whole_number_is_a_label():
    assert column([10**5000, "a"], "level") == ["1" + "0" * 5000, "a"]


def test_labels_that_differ_in_spaces_or_form_are_one():
    assert column(["café", " cafe\u0301\u3000", "ｃａｆé", "ｶﾞ", "ガ", " "]) == ["café"] * 3 + [
        "ガ"
    ] * 2 + [None]


def test_notes_tell_what_was_assumed():
    source = open_source({"p": ["$1", "$2", "3"], "g": ["north", "NA", "North"]})
    assert collect(source) == {"p": [1, 2, 3], "g": ["north", None, "North"]}
    assert source.notes == [
        'The $ sign in "p" was removed; values are not rescaled.',
        'NA in "g" was read as missing.',
        '"north" and "North" in "g" are two different labels.',
    ]


def test_na_is_left_to_the_model_when_predicting():
    assert collect(open_source({"g": ["EU", "NA"]}), fitting=False) == {"g": ["EU", "NA"]}


def test_equal_values_are_one_level():
    assert column(["4", "4.0", " 4e0", 4, 4.0, "４", "?"], "level") == ["4"] * 6 + [None]
    assert (
        column(["2024/3/1", dt.date(2024, 3, 1), "2024-03-01 00:00"], "level") == ["2024-03-01"] * 3
    )
    assert column(["9007199254740993", 9007199254740992], "level") == [
        "9007199254740993",
        "9007199254740992",
    ]
    assert column(["1-", "(1)", "1", "1+"], "level") == ["1-", "(1)", "1", "1+"]


def test_control_characters_are_spelled_out():
    with pytest.raises(DataError) as error:
        column(["1", "2", "\x1b[31mred"])
    assert "\x1b" not in str(error.value)


pieces = st.sampled_from(
    [*"0159.,-+e%$()/: T年月日'", "12", "2024", "000", "NA", "inf", "Mar", "pm", "\0", "٣"]
)
texts = st.one_of(st.lists(pieces, max_size=9).map("".join), st.text(max_size=8))
cells = st.one_of(
    texts,
    st.none(),
    st.floats(),
    st.integers(),
    st.datetimes(),
    st.booleans(),
    st.binary(max_size=3),
)


def outcome(cells, kind):
    try:
        return column(cells, kind)
    except KaikiError as error:
        return str(error)


@seeded
@given(st.lists(cells, min_size=1, max_size=4), st.sampled_from([None, *Kind]))
def test_any_cells_give_a_result_or_a_message(cells, kind):
    result = outcome(cells, kind)
    assert 'column "x"' in result if isinstance(result, str) else len(result) == len(cells)


@seeded
@given(st.lists(texts, min_size=1, max_size=3), st.sampled_from([None, *Kind]))
def test_the_plain_cast_agrees_with_tidying(cells, kind):
    assert outcome(pa.array(cells), kind) == outcome(cells, kind)


@seeded
@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from("€% "),
)
def test_formatted_numbers_are_correctly_rounded(number, marks, sign):
    assert column([f"{number:,}".translate(str.maketrans(",.", marks)) + sign]) == [float(number)]


@seeded
@given(st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)))
def test_a_moment_has_one_value_however_it_is_given(moment):
    days = (moment - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)
    for cells in (
        [moment],
        [str(moment)],
        pa.array([moment.isoformat()]),
        np.array([moment], "M8[ns]"),
    ):
        assert column(cells) == [days]
