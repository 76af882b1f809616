"""A column is read one way: near and far, across files, and from fitting to predicting."""

import numpy as np
import pytest
from data.reading import collect, read

from kaiki.data import CommandLineFile as File
from kaiki.data import Kind, open_source
from kaiki.errors import DataError


def test_a_pass_tells_how_its_columns_were_written(write):
    source = open_source(write("a;b;c;d;e\n1.200,5;3%;13/01/1970;x;$4\n"))
    collect(source, {"a": Kind.NUMBER, "b": Kind.NUMBER, "c": Kind.DATE, "d": Kind.TEXT})
    assert source.conventions == {
        "a": {"decimal": ","},
        "b": {"sign": "%"},
        "c": {"dates": "dmy", "zone": "none"},
    }


def test_plain_numbers_have_nothing_to_say(write):
    for data in (write("a,b\n1.5,2\n"), {"a": np.array([1.5]), "b": [2]}):
        source = open_source(data)
        collect(source)
        assert source.conventions == {}


@pytest.mark.parametrize(
    ("known", "text", "expected"),
    [
        ({"decimal": ","}, "x\n2.500\n", [2500]),
        ({"decimal": ","}, "X;n\n2.500;a\n", [2500]),
        ({"decimal": ","}, "x\n2.5\n2.500\n", [2.5, 2.5]),
        ({"decimal": ","}, "x,n\n2.500,1.5\n", [2.5]),
        ({"decimal": ","}, "x,n\n2.500,a\n", "--decimal"),
        ({"decimal": "."}, "x;n\n2.500;a\n", [2.5]),
        ({"dates": "dmy"}, "x\n01/02/1970\n", [31]),
        ({"dates": "dmy"}, "x\n01/02/1970\n01/13/1970\n", [1, 12]),
        ({"sign": "$"}, "x\n5\n$6\n", [5, 6]),
        ({"sign": "$"}, "x\n¥5\n", r"line 2.*is not in \$"),
        ({"sign": "%"}, "x\n5\n0.5%\n", [5, 0.5]),
        ({"sign": "%"}, "x\n5\n0.05\n", "line 3.*percentage or a fraction"),
        ({}, "x\n5%\n", "earlier numbers had none"),
    ],
)
def test_a_remembered_convention_settles_what_is_open(write, known, text, expected):
    if isinstance(expected, str):
        with pytest.raises(DataError, match=expected):
            read(write(text), ["x"], conventions={"x": known})
    else:
        assert next(iter(read(write(text), ["x"], conventions={"x": known}).values())) == expected


def test_an_option_beats_the_memory(write):
    assert read(File(write("x\n2.500\n"), decimal="."), conventions={"x": {"decimal": ","}}) == {
        "x": [2.5]
    }


@pytest.mark.parametrize("cells", [[0.05], np.array([0.05])])
def test_a_typed_fraction_is_not_taken_for_a_percentage(cells):
    with pytest.raises(DataError, match="percentage or a fraction"):
        read({"x": cells}, conventions={"x": {"sign": "%"}})


@pytest.mark.parametrize(
    "damaged", [3, "x", [1], {"x": 3}, {"x": {"decimal": [], "sign": "kg", "dates": "", 1: "."}}]
)
def test_damaged_conventions_are_ignored(damaged):
    assert read({"x": ["$2.5"]}, conventions=damaged) == {"x": [2.5]}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("2,5", "2.104", [2.5, 2104]),
        ("7", "2,5", [7, 2.5]),
        ("5%", "7", [5, 7]),
        ("2.104", "2,5", None),
        ("2.000", "2,5", None),
        ("0.05", "5%", None),
        ("5%", "0.05", None),
    ],
)
@pytest.mark.parametrize("apart", ["rows", "files"])
def test_distant_cells_agree_or_are_refused(write, small_blocks, first, second, expected, apart):
    top, bottom = (f"{cell}\t1\n" + "0\t1\n" * 500 for cell in (first, second))
    texts = [top + bottom] if apart == "rows" else [top, bottom]
    paths = [write("x\ty\n" + text, f"{i}.tsv") for i, text in enumerate(texts)]
    if expected:
        assert [x for x in read(paths)["x"] if x] == expected
    else:
        with pytest.raises(DataError, match=f'line \\d+, column "x": "{second}"'):
            read(paths)


@pytest.mark.parametrize(
    "text",
    [
        "pos;x\n1.1;1.200\n",
        "month;x\n03.2024;1.200\n",
        "n\tx\n1\t950 €\n2\t1.900 €\n",
        "n,x\n1,$1.900\n",
    ],
)
def test_weak_clues_do_not_settle_three_decimals(write, text):
    with pytest.raises(DataError, match="--decimal"):
        read(write(text))
    assert collect(open_source(File(write(text), decimal=",")), {"x": Kind.NUMBER})["x"][-1] in (
        1200,
        1900,
    )
