"""A page or a picture that is sent on names no folder, and holds no cell that the model ignores."""

import re
from pathlib import Path

import pandas as pd
import pytest
from pictured import TABLE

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
    model.plot(names, kind="all").save("plot.svg")
    assert "Most influential rows" in Path("report.html").read_text("utf-8")
    for output in ("report.html", "plot.svg"):
        assert re.findall("private_.{0,30}", Path(output).read_text("utf-8")) == []
