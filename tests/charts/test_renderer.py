"""Pictures are drawn whatever the names, the process and the fonts."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from pictured import TABLE

import kaiki

# Vega's parser or JavaScript's objects give each of these a meaning.
RESERVED = [
    "if", "constructor", "toString", "toLocaleString", "valueOf", "hasOwnProperty", "isPrototypeOf",
    "propertyIsEnumerable", "__proto__", "__defineGetter__", "__lookupSetter__", "then", "datum",
]  # fmt: skip
NO_FONT_HAS = "\U00050000"  # unassigned

DRAW_AFTER_FORK = """
import os, signal, sys, kaiki
table = {"x": [1, 2, 3, 4], "y": [2, 3, 5, 4]}
model = kaiki.fit(table)
if sys.argv[1] == "kaiki":
    model.plot(table).save("parent.svg")
else:
    import vl_convert
    vl_convert.vegalite_to_svg({"mark": "point"})
if os.fork() == 0:
    signal.alarm(100)
    model.plot(table).save("child.svg")
    model.report(table, "child.html")
    os._exit(0)
assert os.wait()[1] == 0
model.plot(table).save("parent.svg")
"""


def draw(name, path):
    """Count the marks of a picture with this name as a column and a level, and list its texts."""
    table = {name: TABLE["x"], "g": [name, "zz"] * 30, "z": TABLE["z"], "y": TABLE["y"]}
    kaiki.fit(table, f"y ~ `{name}` + `{name}`^2 + g + z", lasso=1e-4).plot(table).save(path)
    drawing = ElementTree.parse(path)
    texts = [element.text for element in drawing.findall(".//{*}text")]
    return len(drawing.findall(".//{*}path")), texts.count(name)


@pytest.mark.slow
def test_reserved_words_are_drawn_like_any_name(tmp_path):
    marks, labels = draw("plain", tmp_path / "plot.svg")
    assert marks > 120
    assert labels == 3  # an axis, a row of the effects, and a key
    for name in RESERVED:
        assert draw(name, tmp_path / "plot.svg") == (marks, labels), name


def test_a_target_with_a_reserved_name(tmp_path):
    table = {"x": TABLE["x"], "constructor": TABLE["y"]}
    kaiki.fit(table).plot(table).save(tmp_path / "plot.svg")
    assert ">constructor</text>" in (tmp_path / "plot.svg").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("first_user", ["kaiki", "another library"])
def test_a_forked_child_draws(first_user, tmp_path):
    subprocess.run([sys.executable, "-c", DRAW_AFTER_FORK, first_user], cwd=tmp_path, check=True)
    child, parent = ((tmp_path / name).read_bytes() for name in ("child.svg", "parent.svg"))
    assert child.count(b"<path") == parent.count(b"<path") > 4
    assert "vegaEmbed" in (tmp_path / "child.html").read_text("utf-8")


def test_a_character_without_a_font_is_reported(tmp_path):
    table = {f"é{NO_FONT_HAS}": TABLE["x"], "y": TABLE["y"]}
    figure = kaiki.fit(table).plot(table)
    figure.save(tmp_path / "plot.svg")
    for name in ("plot.png", "plot.pdf"):
        with pytest.warns(kaiki.KaikiWarning, match=f'has "{NO_FONT_HAS}", so'):
            figure.save(tmp_path / name)
        assert (tmp_path / name).exists()
