"""A page or a picture that is sent on names no folder, and holds no cell that the model ignores."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pictured import TABLE, charts

import kaiki


def write_table(path):
    """A table with an outlier, a row that is dropped, and a remark below."""
    frame = pd.DataFrame({"name": [f"private_{i}" for i in range(60)]})
    frame = frame.assign(x=TABLE["x"], g=TABLE["g"], y=TABLE["y"])
    frame.loc[3, "y"] = 500
    frame.loc[5, ["g", "y"]] = ["private_level", None]
    frame.loc[60, "name"] = "private_remark"
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)


@pytest.mark.parametrize(
    "names",
    [
        ["private_a/t.xlsx"],
        ["./private_a/t.parquet"],
        ["private_\u200ba, b/t.csv"],  # messages spell out the invisible character
        ["private_a/t.csv", "private_b/private_a/t.csv"],
    ],
)
def test_reports_and_pictures_keep_nothing_private(names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in names:
        write_table(Path(name))
    kaiki.fit([tmp_path / name for name in names], "y ~ x + g").save("model.json")
    model = kaiki.load("model.json")
    model.report(names, "report.html")
    figure = model.plot(names, kind="all")
    page = Path("report.html").read_text("utf-8")
    assert "Most influential rows" in page
    drawn = [figure.heading, *charts(figure).values()]
    assert re.findall("private_.{0,30}", page + repr(drawn)) == []


def test_the_explorer_holds_nothing_that_the_model_ignores(tmp_path):
    table = {
        "name": [f"private_{i}" for i in range(61)],
        "x": [*TABLE["x"], 987654.0],
        "g": [*TABLE["g"], "private_level"],
        "y": [*TABLE["y"], np.nan],
    }
    model = kaiki.fit(table, "y ~ x + g", solver=kaiki.SGD(0.01, epochs=2))
    model.report(table, tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert '"levels":["a","b","c"]' in text
    assert "private_" not in text
    assert "987654.0" not in text
