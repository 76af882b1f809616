"""Two single-threaded Dask workers against one, on synthetic data. Linux only.

A worker's reader has threads of its own, so each worker is pinned to one core. Otherwise one
worker would use both.
"""

import os
import pickle
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from timing import heading, ms, row, warm

import kaiki

FILES = 8
ROWS = 500_000
COLUMNS = 10


def write(folder):
    random = np.random.default_rng(0)
    for number in range(FILES):
        x = random.standard_normal((ROWS, COLUMNS)).round(5)
        frame = pl.DataFrame(x).with_columns(
            y=(x.sum(axis=1) + random.standard_normal(ROWS)).round(5)
        )
        frame.write_csv(folder / f"{number}.csv")
        frame.write_parquet(folder / f"{number}.parquet")


def pin(core):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def measure(workers, folder):
    """The time and the coefficients of each fit."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        for worker, core in zip(
            client.nthreads(), sorted(os.sched_getaffinity(0))[:workers], strict=True
        ):
            client.run(pin, core, workers=[worker])
        csv, parquet = (sorted(map(str, folder.glob(f"*.{kind}"))) for kind in ("csv", "parquet"))
        drawn = da.random.default_rng(0).standard_normal
        address = cluster.scheduler_address
        tables = {}
        for times in (1, 4):
            rows = FILES * ROWS * times
            many = parquet * 4 * times
            tables |= {
                f"{FILES * times} CSV files, {rows:,} rows": kaiki.File(
                    csv * times, scheduler=address
                ),
                f"{len(many)} Parquet files, {rows * 4:,} rows": kaiki.File(
                    many, scheduler=address
                ),
                f"Those {len(many)} as a Dask frame": dd.read_parquet(many),
                f"Dask array drawn on the workers, {rows * 2:,} rows": drawn(
                    (rows * 2, COLUMNS + 1), chunks=(ROWS, -1)
                ),
            }
        return {name: warm(partial(kaiki.fit, table), seconds=0) for name, table in tables.items()}


def summary_bytes(terms, cv):
    """What one partition's task gives, as it travels."""
    results = {}
    with Callback(posttask=lambda key, result, *_: results.update({str(key): result})):
        kaiki.fit(da.random.default_rng(0).standard_normal((50_000, terms + 1), chunks=-1), cv=cv)
    (result,) = (result for key, result in results.items() if key.startswith("kaiki-summarise"))
    return len(pickle.dumps(result))


if __name__ == "__main__":
    heading(f"Dask, {COLUMNS + 1} columns, one core for each worker", "dask", "pyarrow")
    with tempfile.TemporaryDirectory() as name:
        write(Path(name))
        one, two = (measure(workers, Path(name)) for workers in (1, 2))
    row("Table", "One worker", "Two workers", "Ratio", header=True)
    for table, (alone, first) in one.items():
        shared, second = two[table]
        assert np.array_equal(first.coef, second.coef)
        row(table, ms(alone), ms(shared), f"{alone / shared:.2f}x")

    heading("One partition's summary")
    row("Terms", "Folds", "Pickled", header=True)
    for terms, cv in [(10, None), (10, 10), (100, None), (100, 10)]:
        row(terms, cv or 1, f"{summary_bytes(terms, cv) / 1e3:,.0f} kB")
