"""The command line on synthetic files, as a whole process: time and peak memory."""

import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from timing import heading, process, row

import kaiki

WRITE = """
import sys, numpy as np, polars as pl
random = np.random.default_rng(0)
X = random.standard_normal((int(sys.argv[2]), 10)).round(5)
frame = pl.DataFrame(X).with_columns(y=(X.sum(axis=1) + random.standard_normal(len(X))).round(5))
frame.write_csv(sys.argv[1]) if sys.argv[1].endswith("csv") else frame.write_parquet(sys.argv[1])
"""
PEER = """
import sys, polars as pl, polars_ds as pds
frame = pl.read_csv(sys.argv[1]) if sys.argv[1].endswith("csv") else pl.read_parquet(sys.argv[1])
print(frame.select(pds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)))
"""


PANDAS = """
import sys, pandas as pd
from sklearn.linear_model import LinearRegression
path = sys.argv[1]
frame = pd.read_excel(path, engine="calamine") if path.endswith("xlsx") else pd.read_csv(path)
frame = frame.dropna()
y = frame.pop("y")
print(LinearRegression().fit(pd.get_dummies(frame, drop_first=True), y).coef_)
"""
PREDICT = """
import sys, numpy as np, {0}
source, output = sys.argv[1:]
frame = {0}.read_csv(source) if source.endswith("csv") else {0}.read_parquet(source)
prediction = frame[frame.columns[:10]].to_numpy() @ np.ones(10)
frame = (frame.assign if "{0}" == "pandas" else frame.with_columns)(prediction=prediction)
getattr(frame, ("to_" if "{0}" == "pandas" else "write_") + output.rpartition(".")[2])(output)
"""
STREAMED = """
import sys, kaiki
how, path = sys.argv[1:]
if how == "dataset":
    import pyarrow.dataset
    data = pyarrow.dataset.dataset(path)
elif how == "LazyFrame":
    import polars
    data = polars.scan_parquet(path)
elif how == "DuckDB relation":
    import duckdb
    data = duckdb.read_parquet(path)
elif how == "generator":
    import pyarrow.parquet
    file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**18)
    data = file.iter_batches()
elif how == "open file":
    data = open(path, "rb")
else:
    data = path
kaiki.fit(data)
"""


def written(path, rows):
    subprocess.run([sys.executable, "-c", WRITE, path, str(rows)], check=True)
    return path


def growth(folder):
    heading("Memory as a file of 11 columns grows, whole process", "pyarrow", "polars")
    row(
        "File",
        "`kaiki fit`",
        "With `--solver sgd --rate 1e-4 --epochs 1`",
        "Polars + polars-ds",
        header=True,
    )
    for kind, rows in product(("csv", "parquet"), (500_000, 5_000_000)):
        fit = ("-m", "kaiki", "fit", path := written(folder / f"table.{kind}", rows))
        stochastic = process(*fit, "--solver", "sgd", "--rate", "1e-4", "--epochs", "1")
        title = f"{kind}, {rows:,} rows ({path.stat().st_size / 1e6:,.0f} MB)"
        row(title, process(*fit), stochastic, process("-c", PEER, path))


def streams(folder):
    import polars as pl
    import pyarrow as pa

    heading("Memory as a streamed source of 11 columns grows tenfold, whole process", "pyarrow")
    row("Source", "300,000 rows", "3,000,000 rows", header=True)
    results = {}
    for rows in (300_000, 3_000_000):
        parquet = written(folder / "stream.parquet", rows)
        csv = written(folder / "stream.csv", rows)
        pl.scan_parquet(parquet).sink_ipc(folder / "stream.feather")
        pl.scan_parquet(parquet).sink_ndjson(folder / "stream.jsonl")
        with csv.open("rb") as plain, pa.output_stream(folder / "stream.zst") as packed:
            shutil.copyfileobj(plain, packed)
        paths = dict.fromkeys(["dataset", "LazyFrame", "DuckDB relation", "generator"], parquet)
        paths["open file"] = csv
        paths |= {ending: folder / f"stream.{ending}" for ending in ("feather", "jsonl", "zst")}
        for how, path in paths.items():
            results.setdefault(how, []).append(process("-c", STREAMED, how, path, runs=1))
    for how, measured in results.items():
        row(how, *measured)


def kinds(folder):
    heading("Other files of 11 columns, whole process", "pandas", "scikit-learn")
    row("File", "`kaiki fit`", "pandas + scikit-learn", header=True)
    frame, random = pd.read_csv(written(folder / "plain.csv", 1_000_000)), np.random.default_rng(0)
    towns = np.array([f"town {number}" for number in range(30)])[
        random.integers(30, size=len(frame))
    ]
    for title, name, table in [
        ("gzip, 1,000,000 rows", "table.csv.gz", frame),
        ("A category of 30 levels, 1,000,000 rows", "text.csv", frame.assign(column_0=towns)),
        (
            "Missing cells, 1,000,000 rows",
            "gaps.csv",
            frame.mask(random.random(frame.shape) < 0.01),
        ),
        ("Workbook, 50,000 rows", "table.xlsx", frame[:50_000]),
    ]:
        (table.to_excel if name.endswith("xlsx") else table.to_csv)(folder / name, index=False)
        row(
            title,
            process("-m", "kaiki", "fit", folder / name),
            process("-c", PANDAS, folder / name),
        )


def predictions(folder):
    heading("`kaiki predict` on 1,000,000 × 11, whole process", "pandas", "polars")
    row("From and to", "Kaiki", "pandas", "Polars", header=True)
    for source, output in (("csv", "csv"), ("csv", "parquet"), ("parquet", "parquet")):
        path, model, out = (
            written(folder / f"new.{source}", 1_000_000),
            folder / "model.json",
            folder / f"out.{output}",
        )
        kaiki.fit(path).save(model)
        peers = (
            process("-c", PREDICT.format(name), path, out, runs=2) for name in ("pandas", "polars")
        )
        row(
            f"{source} to {output}",
            process("-m", "kaiki", "predict", model, path, "--output", out),
            *peers,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for table in (growth, streams, kinds, predictions):
            table(Path(folder))
