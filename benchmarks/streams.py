"""Learning from streams, beside Vowpal Wabbit, scikit-learn and River, on synthetic data."""

import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from river import linear_model, preprocessing
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
from timing import heading, ms, process, row, warm

import kaiki

ROWS = 3_000_000
HELD_OUT = 100_000
LEVELS = {"user": 200_000, "item": 20_000}
NUMBERS = [f"x{i}" for i in range(1, 6)]


def make_table(rows):
    """Five numbers of sizes from 0.1 to 1,000, and two categories that follow Zipf's law."""
    random = np.random.default_rng(0)
    standard = random.standard_normal((rows, len(NUMBERS)))
    y = 10 + standard @ random.standard_normal(len(NUMBERS)) + random.standard_normal(rows)
    numbers = (standard + 2) * np.geomspace(0.1, 1000, len(NUMBERS))
    table = pl.DataFrame(numbers.round(4), schema=NUMBERS)
    for name, count in LEVELS.items():
        shares = 1 / np.arange(1, count + 1) ** 0.8
        codes = random.choice(count, rows, p=shares / shares.sum())
        y += random.standard_normal(count)[codes]
        table = table.with_columns((name[0] + pl.Series(codes).cast(pl.String)).alias(name))
    return table.with_columns(y=y.round(4))


def write_for_wabbit(table, path):
    numbers = " ".join(f"{name}:{{}}" for name in NUMBERS)
    lines = pl.format(f"{{}} |n {numbers} |u {{}} |i {{}}", "y", *NUMBERS, *LEVELS)
    table.select(lines).write_csv(path, include_header=False, quote_style="never")


def rmse(predictions, table):
    return float(np.sqrt(np.mean((predictions - table["y"].to_numpy()) ** 2)))


def many_levels(folder):
    table = make_table(ROWS + HELD_OUT)
    unseen = table.tail(HELD_OUT)
    table.head(ROWS).write_csv(folder / "rows.csv")
    write_for_wabbit(table.head(ROWS), folder / "rows.vw")
    write_for_wabbit(unseen, folder / "unseen.vw")
    del table

    formula = f"y ~ {' + '.join([*NUMBERS, *LEVELS])}"
    learn = ["-m", "kaiki", "learn", "--save", folder / "model.json"]
    process(*learn, folder / "rows.csv", formula, runs=1)  # this one may compile
    ours = process(*learn, folder / "rows.csv", formula)
    learner = kaiki.Learner.resume(kaiki.load(folder / "model.json"))
    our_error = rmse(learner.predict(unseen), unseen)
    longer = process(*learn, *[folder / "rows.csv"] * 3, formula, runs=1)

    wabbit = ["-m", "vowpalwabbit", "--quiet"]
    theirs = process(*wabbit, "-d", folder / "rows.vw", "-b", "22", "-f", folder / "model.vw")
    test = ["-t", "-i", folder / "model.vw", "-d", folder / "unseen.vw", "-p", folder / "found.txt"]
    subprocess.run([sys.executable, *wabbit, *test], check=True)
    their_error = rmse(np.loadtxt(folder / "found.txt"), unseen)

    row(
        f"`kaiki learn`, CSV of {ROWS:,} rows with {sum(LEVELS.values()):,} levels, model saved",
        f"{ours}; held-out RMSE {our_error:.4f}",
        f"Vowpal Wabbit: {theirs}; {their_error:.4f}",
        f"{theirs.seconds / ours.seconds:.1f}x",
    )
    row("The same with three times the rows", longer, "", "")


def duration(seconds):
    return ms(seconds) if seconds > 1e-3 else f"{seconds * 1e6:,.1f} µs"


def report(work, ours, peer, theirs):
    row(work, duration(ours), f"{peer}: {duration(theirs)}", f"{theirs / ours:.1f}x")


def time_each(learn, batches, repeats):
    """The time of one call, from runs of many."""
    coming = cycle(batches)
    seconds, _ = warm(lambda: [learn(*next(coming)) for _ in range(repeats)])
    return seconds / repeats


def in_memory():
    random = np.random.default_rng(1)
    standard = random.standard_normal((200_000, 10))
    X = (standard + 2) * np.geomspace(0.1, 1000, 10)
    y = standard @ random.standard_normal(10) + random.standard_normal(len(X))

    for size, repeats, label in ((10_000, 20, "10,000 rows"), (1, 200, "one row")):
        batches = [(X[i : i + size], y[i : i + size]) for i in range(0, repeats * size, size)]
        scaler = StandardScaler()
        peer = SGDRegressor()

        def learn_by_peer(X, y, scaler=scaler, peer=peer):
            peer.partial_fit(scaler.partial_fit(X).transform(X), y)

        report(
            f"`Learner.learn`, 10 columns, {label} at a time",
            time_each(kaiki.Learner().learn, batches, repeats),
            "`StandardScaler` + `SGDRegressor`",
            time_each(learn_by_peer, batches, repeats),
        )

    names = [f"x{i}" for i in range(1, 11)]
    rows = [dict(zip(names, values, strict=True)) for values in X[:2000].tolist()]
    pairs = list(zip(rows, y.tolist(), strict=False))
    whole_rows = [(numbers | {"y": target},) for numbers, target in pairs]
    ours = time_each(kaiki.Learner("y ~ .").learn, whole_rows, len(rows))
    scaled = preprocessing.StandardScaler() | linear_model.LinearRegression()
    theirs = time_each(scaled.learn_one, pairs, len(rows))
    report("The same, with each row a dict", ours, "River, with its scaler", theirs)


if __name__ == "__main__":
    heading("Streams", "vowpalwabbit", "scikit-learn", "river")
    row("Work", "Kaiki", "Peer", "Lead", header=True)
    with tempfile.TemporaryDirectory() as name:
        many_levels(Path(name))
    in_memory()
