"""Groups, a wide sparse ridge and a long stream, on synthetic data."""

import numpy as np
import polars as pl
import polars_ds as pds
from scipy import sparse
from sklearn.linear_model import Ridge
from timing import heading, ms, process, row, warm

import kaiki

STREAM = """
import sys, numpy as np, pyarrow as pa, kaiki
random = np.random.default_rng(0)
def batch():
    X = random.random((10, 100_000))
    return pa.record_batch([*X, X.sum(axis=0) + random.random(100_000)], [*"abcdefghij", "y"])
rows = int(sys.argv[1])
batches = (batch() for _ in range(rows // 100_000))
stream = pa.RecordBatchReader.from_batches(batch().schema, batches)
assert kaiki.fit(stream, "y").n == rows
"""


def groups(rows=5_000_000, count=50_000):
    random = np.random.default_rng(0)
    X = random.standard_normal((3, rows))
    key = random.integers(count, size=rows)
    y = X.sum(axis=0) + key % 7 + random.standard_normal(rows)
    frame = pl.DataFrame({"a": X[0], "b": X[1], "c": X[2], "y": y, "key": key})
    ours, fitted = warm(lambda: kaiki.fit_groups(frame, "y", by="key"))
    tabled, table = warm(lambda: kaiki.fit_groups(frame, "y", by="key").table())
    theirs, found = warm(
        lambda: frame.group_by("key").agg(pds.lin_reg("a", "b", "c", target="y", add_bias=True))
    )
    coef = np.array(found.sort("key")[:, 1].to_list()).reshape(count, 4)
    np.testing.assert_allclose(np.roll(coef, 1, axis=1).ravel(), table["coef"], atol=1e-8)
    assert len(fitted) == count
    for work, seconds in (
        (f"{count:,} groups, {rows:,} × 3", ours),
        ("The same, with the tidy table", tabled),
    ):
        row(work, ms(seconds), f"polars-ds: {ms(theirs)}", f"{theirs / seconds:.1f}x")


def sparse_ridge(skewed, rows=500_000, columns=100_000, entries=30, alpha=1.0):
    """Skewed columns are filled as words are used, by Zipf's law."""
    random = np.random.default_rng(0)
    shares = random.random(rows * entries)
    cells = (
        random.random(rows * entries),
        (columns**shares if skewed else columns * shares).astype(np.int32),
    )
    X = sparse.csr_array((*cells, np.arange(rows + 1, dtype=np.int32) * entries), (rows, columns))
    X.sum_duplicates()
    y = X @ random.standard_normal(columns) + random.standard_normal(rows)
    ours, model = warm(lambda: kaiki.fit(X, y, ridge=alpha / rows, standardize=False))
    theirs, peer = warm(lambda: Ridge(alpha).fit(X, y))
    costs = [
        ((m.predict(X) - y) ** 2).sum() + alpha * b @ b
        for m, b in ((model, model.coef[1:]), (peer, peer.coef_))
    ]
    assert costs[0] <= costs[1]
    shape = "skewed" if skewed else "even"
    work = f"Sparse ridge, {rows:,} × {columns:,}, {entries} entries a row, {shape} columns"
    row(
        work,
        ms(ours),
        f"`Ridge`, at a cost {costs[1] / costs[0] - 1:.0e} higher: {ms(theirs)}",
        f"{theirs / ours:.1f}x",
    )


if __name__ == "__main__":
    heading("Groups and sparse matrices", "scikit-learn", "polars-ds")
    row("Work", "Kaiki", "Peer", "Lead", header=True)
    groups()
    sparse_ridge(skewed=True)
    sparse_ridge(skewed=False)
    heading("A stream of 10 columns, whole process", "pyarrow")
    row("Rows", "Time and peak memory", header=True)
    for rows in (10_000_000, 100_000_000):
        row(f"{rows:,}", process("-c", STREAM, str(rows), runs=1))
