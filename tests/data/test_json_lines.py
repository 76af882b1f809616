"""JSON Lines of many blocks, each of which Arrow or Python may parse."""

import json

import pytest
from data.reading import collect, read

from kaiki.data import Kind, open_source
from kaiki.errors import DataError

pytestmark = pytest.mark.usefixtures("small_blocks")

ROWS = [
    {"x": i / 7, "n": 2**60 + i, "g": f"é{i % 3}", "b": i % 2 == 0, "day": f"2024-03-1{i % 9}"}
    for i in range(60)
]


def as_lines(rows):
    return [json.dumps(row) for row in rows]


@pytest.mark.parametrize(
    "change",
    [{}, {"x": None}, {"x": "1,234.5"}, {"x": float("nan")}, {"g": 4}, {"n": 10**30}, {"z": [{}]}],
    ids=str,
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n\n"])
def test_lines_are_read_as_their_dicts(write, change, ending):
    rows = [*ROWS[:30], ROWS[30] | change, {"n": 1}, *ROWS[31:]]
    path = write(ending.join(as_lines(rows)))
    found = read(path)
    assert found == {name: cells for name, cells in read(rows).items() if name != "z"}
    levels = {"n": Kind.LEVEL, "x": Kind.LEVEL}
    assert collect(open_source(path), levels) == collect(open_source(rows), levels)


@pytest.mark.parametrize("line", ["null", '{"x": 1}{"x": 2}', '{"x": 1', '{"x": "oops"}'])
def test_a_faulty_line_is_named(write, line):
    path = write("\n".join([*as_lines(ROWS[:30]), line, *as_lines(ROWS[30:])]))
    with pytest.raises(DataError, match="line 31"):
        read(path)


def test_a_bad_cell_of_the_usual_type_is_located(write):
    path = write("\n".join(as_lines([*ROWS[:30], ROWS[30] | {"day": "soon"}, *ROWS[31:]])))
    with pytest.raises(DataError, match='line 31, column "day"'):
        read(path)
