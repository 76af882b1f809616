"""`kaiki fit` on synthetic files as a whole process: its time and peak memory as the file grows tenfold."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import heading, row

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


def process(*arguments):
    """The best time of three runs of Python, and the peak memory, as a table cell."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        times.append(time.perf_counter() - began)
        assert child.returncode == 0
    return f"{min(times):.2f} s, {usage.ru_maxrss / (1e6 if sys.platform == 'darwin' else 1e3):,.0f} MB"


if __name__ == "__main__":
    heading("Files of 11 columns, whole process", "pyarrow", "polars")
    row("File", "`kaiki fit`", "With `--solver sgd --rate 1e-4 --epochs 1`", "Polars + polars-ds", header=True)
    with tempfile.TemporaryDirectory() as folder:
        for kind, rows in [
            ("csv", 50),
            ("csv", 500_000),
            ("csv", 5_000_000),
            ("parquet", 500_000),
            ("parquet", 5_000_000),
        ]:
            path = Path(folder, f"table.{kind}")
            subprocess.run([sys.executable, "-c", WRITE, path, str(rows)], check=True)
            fit = ("-m", "kaiki", "fit", path)
            stochastic = process(*fit, "--solver", "sgd", "--rate", "1e-4", "--epochs", "1")
            row(
                f"{kind}, {rows:,} rows ({path.stat().st_size / 1e6:,.0f} MB)",
                process(*fit),
                stochastic,
                process("-c", PEER, path),
            )
