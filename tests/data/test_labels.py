"""Columns with many rows, many distinct labels or many batches."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from data.reading import collect, column
from hypothesis import given, settings
from hypothesis import strategies as st

from kaiki.data import Kind, open_source
from kaiki.data.cells import labels
from kaiki.data.tables import allow_running_labels
from kaiki.errors import DataError

KEYS = np.random.default_rng(0).integers(0, 3_000, 30_000)
WORDS = np.array([f"store {key}" for key in KEYS])
PIECES = [
    "true",
    "False",
    "inf",
    "NA",
    "nat",
    "null",
    "Mar",
    "mon",
    "r",
    "令和",
    "午後",
    "年",
    "月",
    "日",
    "é",
    "か",
    "\u3099",
]
PIECES += [
    "x",
    "e",
    "0",
    "1",
    "12",
    "2024",
    ".",
    ".0",
    "-",
    "/",
    ":",
    " ",
    "\t",
    "１",
    "é",
    "か",
    "\u3099",
]


@pytest.mark.parametrize("kind", ["text", "level"])
@pytest.mark.parametrize(
    "keys",
    [
        KEYS,
        KEYS - 1_500,
        KEYS + 10**12,
        KEYS * 10**15 - 2**62,
        KEYS.astype(np.uint64) + 2**63,
        (KEYS % 256 - 128).astype(np.int8),
        (KEYS * 1_000).astype(">i4"),
        np.repeat(KEYS * 1_000, 2)[::2],
    ],
)
def test_many_whole_numbers_keep_every_digit(keys, kind):
    expected = list(map(str, keys.tolist()))
    assert column(keys, kind) == expected
    assert (
        column(pa.array(keys.tolist(), pa.from_numpy_dtype(keys.dtype.newbyteorder("="))), kind)
        == expected
    )


@pytest.mark.parametrize("kind", ["text", "level"])
@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        list,
        pd.Categorical,
        pa.array,
        lambda w: w.astype(object),
        lambda w: w.astype("S"),
    ],
)
def test_many_words_in_any_container(hold, kind):
    assert column(hold(WORDS), kind) == WORDS.tolist()


def test_many_keys_with_gaps():
    expected = [None if key % 7 == 0 else str(key) for key in KEYS.tolist()]
    assert column(np.where(KEYS % 7, KEYS, np.nan), "level") == expected
    assert column(np.ma.array(KEYS, mask=KEYS % 7 == 0), "level") == expected
    assert column(pa.array(KEYS, mask=KEYS % 7 == 0), "level") == expected
    assert column(np.where(KEYS % 7, KEYS, -9), "level", na=["-9.0"]) == expected


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join),
    st.sampled_from([Kind.TEXT, Kind.LEVEL]),
)
def test_padding_never_changes_a_label(text, kind):
    """Padded text always goes through the grammars, which plain text skips."""

    def label(cell):
        return collect(open_source({"x": [cell]}), {"x": kind}, fitting=False)

    assert label(text) == label(f" {text}")


@pytest.mark.parametrize("remembered", [10, 1_000])
def test_labels_are_the_same_in_every_batch(write, small_blocks, monkeypatch, remembered):
    monkeypatch.setattr(labels, "_REMEMBERED", remembered)
    path = write("g,y\n" + "".join(f"{key % 90}{'.0' * (key % 2)},1\n" for key in KEYS[:2_000]))
    assert collect(open_source(path), {"g": Kind.LEVEL})["g"] == [
        str(key % 90) for key in KEYS[:2_000]
    ]


def test_checks_span_batches_and_passes(write, small_blocks):
    source = open_source(write("g,code\n" + "north,7\n" * 500 + "south,8\n" * 500 + "North,007\n"))
    collect(source, {"g": Kind.TEXT})
    assert source.notes == ['"north" and "North" in "g" are two different labels.']
    for _ in range(2):
        with pytest.raises(
            DataError, match=r'line 1002, column "code": "007" is the same number as "7"'
        ):
            collect(source, {"code": Kind.LEVEL})


@pytest.mark.parametrize("last", [[7, 900_000], [2**40, 7], ["7", "x"]], ids=str)
def test_known_labels_outlast_a_change_of_range_or_type(last):
    first = np.arange(2**19) * 7 % 120_000
    source = open_source([{"g": first}, {"g": np.array(last)}])
    allow_running_labels(source, ["g"])
    expected = [*map(str, first.tolist()), *(str(cell).removesuffix(".0") for cell in last)]
    for _ in range(2):
        assert collect(source, {"g": Kind.LEVEL})["g"] == expected
