"""Dask collections and files, read by worker processes, give the fit that one machine gives."""

import json
import os
import socket
import subprocess
import sys
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import distributed.comm.tcp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_promise, least_squares
from problems import answer_for, problems

import kaiki
from kaiki.__main__ import main
from kaiki.api.functions import unwrap
from kaiki.cluster import files, scheduler
from kaiki.data import Column, Kind
from kaiki.numerics.threads import thread_count
from kaiki.sources import open_source


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False}, silence_logs=50,
    )  # fmt: skip


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def on_workers(client):
    """Without this, a collection runs on Dask's threads."""
    with dask.config.set(scheduler=client):
        yield


@pytest.fixture
def sales():
    random = np.random.default_rng(1)
    x, z, g = (
        random.uniform(1, 9, 300),
        random.standard_normal(300),
        np.sort(random.choice(list("abcd"), 300))[::-1],
    )
    y = x**2 + z + 5 * (g == "b") + random.standard_normal(300)
    return pd.DataFrame(
        {"x": x, "z": z, "g": g, "w": random.uniform(1, 2, 300), "y": np.where(z > 2, np.nan, y)}
    )


@pytest.fixture
def run(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["kaiki", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


def split(table, *cuts):
    """A Dask frame or series with partitions that end just there."""
    parts = [table.iloc[start:stop] for start, stop in pairwise([0, *cuts, len(table)])]
    return dd.from_map(
        lambda number: parts[number], range(len(parts)), meta=table.iloc[:0], enforce_metadata=False
    )


def assert_same_fit(model, whole):
    for name in ("terms", "n", "notes"):
        assert getattr(model, name) == getattr(whole, name)
    assert unwrap(model).conventions == unwrap(whole).conventions
    for name in ("coef", "stderr", "sigma"):
        np.testing.assert_allclose(
            getattr(model, name), getattr(whole, name), rtol=1e-9, atol=1e-12, err_msg=name
        )


def assert_same_outcome(fit, ours, theirs):
    """Gives the message, if both fail."""
    try:
        whole = fit(theirs)
    except kaiki.DataError as error:
        message = str(error)
    else:
        return assert_same_fit(fit(ours), whole)
    with pytest.raises(kaiki.DataError) as raised:
        fit(ours)
    assert str(raised.value) == message
    return message


@settings(max_examples=20)
@given(
    problems(rows=30),
    st.permutations(range(30)),
    st.lists(st.integers(0, 30), max_size=5),
    st.booleans(),
)
@pytest.mark.slow
def test_any_split_in_any_order_gives_the_exact_fit(client, problem, order, cuts, large):
    (table, formula, _), repeats = problem, 1000 if large else 1
    frame = split(
        pd.DataFrame(table).iloc[np.repeat(order, repeats)],
        *(cut * repeats for cut in sorted(cuts)),
    )
    with dask.config.set(scheduler=client):
        assert_promise(
            kaiki.fit(frame, formula, weights="w"), answer_for(*problem, repeats=repeats)
        )


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "gd"}, {"ridge": 0.3}, {"lasso": 0.1}, {"degree": 2, "weights": "w"}],
    ids=lambda options: "-".join(options),
)
def test_solvers_with_levels_that_come_late(on_workers, sales, options):
    assert sales.g[:40].nunique() == 1
    assert_same_fit(
        kaiki.fit(split(sales, 40, 150, 280), "y", **options), kaiki.fit(sales, "y", **options)
    )


@pytest.mark.slow
def test_cross_validation(on_workers, sales):
    whole = kaiki.fit(sales, "y ~ x + z + g", cv=5).validation
    assert kaiki.fit(split(sales), "y ~ x + z + g", cv=5).validation.held_out_mse == pytest.approx(
        whole.held_out_mse
    )
    model = kaiki.fit(split(sales, 70, 200), "y ~ x + z + g", degree="auto", ridge="auto")
    assert model.degree == 2
    assert model.validation.held_out_mse == pytest.approx(1, rel=0.3)
    np.testing.assert_allclose(
        model.coef, kaiki.fit(sales, "y ~ x + z + g", degree=2, ridge=model.ridge).coef
    )


def test_update(on_workers, sales):
    model = kaiki.fit(sales[:100], "y ~ x + g").update(split(sales[100:], 0, 50, 120))
    assert_same_fit(model, kaiki.fit(sales, "y ~ x + g"))


def test_arrays_however_they_are_chunked():
    random = np.random.default_rng(0)
    x, y, w = (
        random.standard_normal((100, 3)),
        random.standard_normal(100),
        random.uniform(1, 2, 100),
    )
    answer, chunked = (
        least_squares(list(x.T), y, w),
        da.from_array(x, chunks=((10, 0, 60, 30), (2, 1))),
    )
    unknown = chunked[chunked[:, 0] < 99][:, da.ones(3, dtype=bool)]
    assert np.isnan(unknown.shape).all()
    for table in (chunked, unknown, split(pd.DataFrame(x), 5, 50, 99)):
        for target, weights in [
            (y, list(w)),
            (da.from_array(y, chunks=7), da.from_array(w[:, None], chunks=50)),
            (split(pd.Series(y), 20, 20, 80), split(pd.Series(w), 1, 2, 3)),
        ]:
            assert_promise(kaiki.fit(table, target, weights=weights), answer)
    assert_same_fit(kaiki.fit(chunked), kaiki.fit(x))
    assert_same_fit(kaiki.fit(chunked[:, 0], y), kaiki.fit(x[:, 0], y))
    assert_same_fit(kaiki.fit(x, split(pd.Series(y), 9)), kaiki.fit(x, y))


def test_series(sales):
    frame = split(sales, 100)
    assert_same_fit(kaiki.fit(frame.g, frame.y), kaiki.fit(sales.g, sales.y))
    with pytest.raises(kaiki.DataError, match='"y" has 299 values, but the table has 300 rows'):
        kaiki.fit(frame.x, split(sales.y[1:], 100))


def test_row_numbers_are_not_a_term(sales):
    frame = dd.from_pandas(sales[["x", "y"]].assign(id=range(1, 301)), npartitions=3)
    assert kaiki.fit(frame, "y").terms == kaiki.fit(sales, "y ~ x").terms


def test_a_clients_get_method_may_be_the_scheduler(client, sales):
    with dask.config.set(scheduler=client.get):
        assert_same_fit(kaiki.fit(dd.from_pandas(sales, npartitions=3), "y"), kaiki.fit(sales, "y"))


@pytest.mark.slow
def test_a_target_stays_with_its_rows_through_a_shuffle(on_workers):
    x = np.arange(4000.0)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": 2 * x, "k": x % 97}), npartitions=8).shuffle(
        "k"
    )
    for table in (frame[["x"]], frame[["x"]].repartition(npartitions=3)):
        assert kaiki.fit(table, frame.y).coef == pytest.approx([0, 2], abs=1e-9)


@pytest.mark.parametrize(
    ("data", "target", "words"),
    [
        (
            da.from_array(scipy.sparse.eye(4, format="csr"), chunks=2, asarray=False),
            np.ones(4),
            "sparse blocks",
        ),
        (
            da.ones((4, 2)).map_blocks(scipy.sparse.csr_array, meta=np.ones((0, 0))),
            np.ones(4),
            "sparse blocks",
        ),
        (dask.delayed(dict)(), "y", "a Dask frame, series or array"),
        (
            da.ones((4, 2), chunks=2).map_blocks(np.repeat, 2, 0),
            np.ones(4),
            "lengths that were declared",
        ),
        (da.ones((4, 2, 2)), None, "rows and columns"),
        (da.ones((4, 2)), da.ones((4, 2)), "one value per row"),
        (da.ones((0, 2)), None, "no rows"),
        (da.ones((4, 2)), "y ~ x1", 'no column "y"'),
        (kaiki.File("t.csv", scheduler="127.0.0.1:1"), [1, 2], "must be columns"),
    ],
)
def test_refusals(data, target, words):
    with pytest.raises(kaiki.KaikiError, match=words):
        kaiki.fit(data, target)


COLUMNS = {
    "a word first": ["n.d.", *map(str, range(29))],
    "a number first": ["7", *"abc" * 9, "a", "b"],
    "missing first": [None] * 20 + ["2024-01-05", "2024-03-01"] * 5,
    "distinct at first": [*"abcde"] * 6,
    "an identifier": [f"id{i}" for i in range(30)],
    "a late decimal mark": ["1.234"] * 10 + ["2.345,5"] * 20,
    "NA among codes": ["NA", "UK"] * 10 + ["France"] * 10,
    "categories": pd.Categorical([1] * 10 + [2, 3] * 10),
    "nullable": pd.array([None] * 10 + [*range(20)], "Int64"),
}


@pytest.mark.parametrize("case", COLUMNS)
def test_columns_are_judged_as_in_the_whole_table(case):
    table = pd.DataFrame({"v": COLUMNS[case], "x": np.arange(30) % 7, "y": np.sqrt(np.arange(30))})
    frame = split(table, 0, 1, 2, 3, 4, 10, 20)
    if case == "a word first":
        with pytest.raises(
            kaiki.DataError, match=r'partition 1, row 1, column "v": "n\.d\." is not a number'
        ):
            kaiki.fit(frame, "y")
    else:
        assert_same_fit(kaiki.fit(frame, "y"), kaiki.fit(table, "y"))


def test_values_that_begin_past_the_first_sample():
    table = pd.DataFrame(
        {"v": ["NA"] * 45_000 + ["3", *"abcd" * 25], "y": np.arange(45_101.0) % 11}
    )
    assert_same_fit(
        kaiki.fit(split(table, 6_000, 12_000, 20_000, 45_001), "y"), kaiki.fit(table, "y")
    )


def test_the_first_bad_row_is_named_by_its_partition(on_workers, sales):
    sales.loc[[104, 250], "x"] = -1
    with pytest.raises(
        kaiki.DataError, match=r'^partition 2, row 5, column "x": log\(x\) has no finite value'
    ):
        kaiki.fit(split(sales, 50, 100, 200), "y ~ log(x)")


def test_only_the_needed_columns_are_read(sales):
    asked = set()

    def read(number, columns=None):
        asked.update(columns or sales)
        return sales[columns or list(sales)]

    frame = dd.from_map(read, range(3), meta=sales[:0])
    assert kaiki.fit(frame, "y ~ x + g").n == 3 * sales.y.count()
    assert asked == {"x", "g", "y"}


@pytest.mark.slow
def test_predicting_and_checking_stream_the_partitions(on_workers, sales, tmp_path):
    frame, model = split(sales, 0, 100, 170), kaiki.fit(sales, "y ~ x + g")
    np.testing.assert_array_equal(model.predict(frame), model.predict(sales))
    assert model.score(frame[["x", "g"]], split(sales.y, 1, 2, 3)).rmse == pytest.approx(
        model.score(sales).rmse
    )
    np.testing.assert_allclose(model.diagnose(frame).leverage, model.diagnose(sales).leverage)
    x = sales[["x", "z"]].to_numpy()
    model = kaiki.fit(sales, "y ~ x + z")
    np.testing.assert_array_equal(model.predict(da.from_array(x, chunks=(99, 1))), model.predict(x))


@pytest.mark.parametrize("distributed", [False, True])
def test_each_task_has_one_thread_and_progress_is_told(client, distributed, monkeypatch):
    monkeypatch.delenv("KAIKI_THREADS", raising=False)
    shares, source = [], open_source(da.ones((60, 1), chunks=10))

    def work(batches, number):
        return [(number, thread_count())]

    with dask.config.set(scheduler=client if distributed else None):
        found = source.spread([Column("x", Kind.NUMBER)], shares.append, work, lambda a, b: a + b)
    assert found == [(number, 1) for number in range(6)]
    assert "KAIKI_THREADS" not in os.environ
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1


@pytest.mark.slow
def test_what_reaches_the_client_does_not_grow_with_the_rows(
    on_workers, address, tmp_path, monkeypatch
):
    """The scheduler is in this process too, so the count includes its traffic."""
    received, decode = [], distributed.comm.tcp.from_frames

    def counting(frames, **options):
        received.extend(memoryview(frame).nbytes for frame in frames)
        return decode(frames, **options)

    def traffic(action, *arguments):
        received.clear()
        action(*arguments)
        return sum(received)

    def table(seed, rows):
        x, y = np.random.default_rng(seed).random((2, rows))
        return pd.DataFrame(
            {"x": x, "g": pd.Series(x > 0.5).map({True: "a" * 99, False: "b" * 99}), "y": y}
        )

    few, many = (dd.from_map(table, range(2), rows=rows) for rows in (10, 100_000))
    table(0, 200_000).to_parquet(tmp_path / "t.parquet")
    model = kaiki.fit(few, "y")
    monkeypatch.setattr(distributed.comm.tcp, "from_frames", counting)
    allowed = traffic(kaiki.fit, few, "y") + 300_000  # for heartbeats
    assert traffic(kaiki.fit, many, "y") < allowed
    assert traffic(kaiki.fit, kaiki.File(tmp_path / "t.parquet", scheduler=address), "y") < allowed
    assert traffic(model.predict, many) > 10 * allowed


def csv(cells, sep=",", header=("v", "y")):
    return "".join(
        f"{a}{sep}{b}\n" for a, b in [header, *((cell, i * i % 7) for i, cell in enumerate(cells))]
    )


PLAIN = csv([1, 2, 4])
FILES = {
    "an order of dates from an earlier file": (
        [
            csv(["2024-01-01"]),
            csv(["13/01/2024", "14/01/2024"]),
            *[csv(["01/02/2024", "03/02/2024"])] * 4,
        ],
        None,
    ),
    "an order of dates from a later file": (
        [csv(["01/02/2024"]), csv(["13/01/2024"])],
        "more than one date",
    ),
    "two orders of dates": ([csv(["13/01/2024"]), csv(["01/13/2024"])], "does not agree"),
    "a decimal mark from an earlier file": (
        [csv(["1,5", "2,5"], "\t"), csv(["1.234", "2.345"], "\t")],
        None,
    ),
    "two decimal marks": ([csv(["1.5"], "\t"), *[PLAIN] * 4, csv(["2,5"], "\t")], "5.csv, line 2"),
    "a sign in one file": ([PLAIN, csv(["$3", "$8"]), PLAIN], None),
    "two signs": ([csv(["$3"]), PLAIN, csv(["€3"])], "is not in $"),
    "fractions after percentages": ([csv(["3%"]), csv([0.5])], "or a fraction"),
    "percentages after numbers": ([PLAIN, csv(["3%"])], "has a % sign"),
    "no rows first": ([csv([]), csv(["", ""]), csv("abab"), csv([1, 1])], None),
    "other headers": ([PLAIN, "Y,V\n1,2\n5,3\n", "4,4\n5,9\n"], None),
    "totals": ([PLAIN, "v,y\n1,20\n2,35\n3,41\nTotal,96\n"], None),
    "a missing column": ([PLAIN, csv([1], header="uy")], '1.csv has no column "v"'),
    "two bad cells": ([PLAIN, PLAIN, csv([1, "x"]), csv(["z"])], "2.csv, line 3"),
    "a ragged row": ([PLAIN, PLAIN + "1,2,3\n" + "1,2\n" * 9], "1.csv, line 5"),
    "two spellings of a code": ([csv(["007", "8"]), csv(["7"])], "the same number"),
}


@pytest.mark.parametrize("case", FILES)
def test_files_are_read_as_on_one_machine(address, case, tmp_path, monkeypatch):
    texts, failure = FILES[case]
    monkeypatch.chdir(tmp_path)
    paths = [f"{number}.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        (tmp_path / path).write_text(text, "utf-8")
    formula = "y ~ C(v)" if "code" in case else "y ~ v"
    message = assert_same_outcome(
        lambda data: kaiki.fit(data, formula), kaiki.File(paths, scheduler=address), paths
    )
    assert message is None if failure is None else failure in message


def test_reading_options_reach_the_workers(address, write):
    paths = [
        write("1.234|-9|é\n2|3|é\n3|4|NA\n5|9|NA\n8|1|é\n", name, "cp1252") for name in ("a", "b")
    ]
    options = {
        "encoding": "cp1252",
        "sep": "|",
        "decimal": ",",
        "names": "x,y,g",
        "na": ["-9"],
        "keep_na": True,
    }
    model = kaiki.fit(kaiki.File(paths, scheduler=address, **options), "y")
    assert_same_fit(model, kaiki.fit(kaiki.File(paths, **options), "y"))
    assert (model.n, len(model.terms)) == (8, 3)


@pytest.mark.slow
def test_row_groups_are_shared_out(address, sales, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LEAST_ROWS", 80)
    sales.loc[250, "x"] = -1
    sales.to_parquet(path := tmp_path / "t.parquet", row_group_size=40)
    file = kaiki.File([path, path], scheduler=address)
    sizes = open_source(file).spread(
        [Column("x", Kind.NUMBER)],
        id,
        lambda batches, _: [sum(b.size for b in batches())],
        lambda a, b: a + b,
    )
    assert sizes == [80, 80, 80, 60] * 2
    assert_same_fit(kaiki.fit(file, "y"), kaiki.fit([path, path], "y"))
    assert "row 251" in assert_same_outcome(
        lambda data: kaiki.fit(data, "y ~ log(x)"), file, [path, path]
    )


@pytest.mark.slow
def test_command_line(address, run, houses, tmp_path):
    saved, formula = tmp_path / "m.json", "price ~ size + district"
    assert run("fit", houses, "price", "--diagnose", "--scheduler", address) == run(
        "fit", houses, "price", "--diagnose"
    )
    report = "--report", tmp_path / "r.html"
    assert run("fit", houses, formula, "--save", saved, *report, "--scheduler", address)[0] == 0
    code, out, _ = run("update", saved, houses, houses, "--json", "--scheduler", address)
    assert (code, json.loads(out)["coef"]) == (
        0,
        pytest.approx(kaiki.fit([houses] * 3, formula).coef),
    )
    assert json.loads(out)["n"] == 3 * kaiki.fit(houses, formula).n
    assert run("predict", saved, houses, "--scheduler", address) == run("predict", saved, houses)
    for path, code, words in [
        (tmp_path / "absent.csv", 1, "Every worker must see the file"),
        (tmp_path, 1, "m.json, line 1"),
        ("-", 2, "cannot read standard input"),
        ("/dev/stdin", 2, "cannot read /dev/stdin"),
    ]:
        ended, _, error = run("fit", houses, path, "price", "--scheduler", address)
        assert (ended, words in error) == (code, True), error


@pytest.mark.slow
def test_no_client_is_left_open(client, address, houses):
    before = set(Client._instances)
    with pytest.raises(kaiki.DataError):
        kaiki.fit(kaiki.File(houses, scheduler=address), "price ~ log(size - 100)")
    assert {each.status for each in set(Client._instances) - before} <= {"closed"}
    assert dask.config.get("scheduler", None) is None


@pytest.mark.slow
def test_an_unreachable_scheduler(houses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        command = [sys.executable, "-m", "kaiki", "fit", houses, "--scheduler", address]
        ended = subprocess.run(command, capture_output=True, text=True)
        assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1)
        assert ended.stderr.startswith(f"Error: No Dask scheduler answers at {address}.")
        model = kaiki.fit(houses, "price ~ size")
        np.testing.assert_array_equal(
            model.predict(kaiki.File(houses, scheduler=address)), model.predict(houses)
        )


def test_a_port_that_is_not_a_schedulers(client, run, houses, monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for address in (f"127.0.0.1:{silent.getsockname()[1]}", min(client.nthreads())):
            code, _, error = run("fit", houses, "--scheduler", address)
            assert (code, "No Dask scheduler answers" in error) == (1, True)


@pytest.mark.parametrize(
    "address", ["", "127.0.0.1", "http://127.0.0.1:8787", "tcp://127.0.0.1:99999", "tcp://:1"]
)
def test_a_malformed_address(run, houses, address):
    code, _, error = run("fit", houses, "--scheduler", address)
    assert (code, "takes an address such as" in error) == (2, True)


@pytest.mark.slow
def test_a_cluster_with_no_workers(run, houses, monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE", 1)
    with local_cluster(0) as cluster:
        code, _, error = run("fit", houses, "--scheduler", cluster.scheduler_address)
    assert (code, "has no workers" in error) == (1, True)


def test_workers_with_another_version(address, on_workers, run, houses, monkeypatch):
    words = f"has Kaiki {kaiki.__version__}. Install Kaiki 99"
    monkeypatch.setattr(kaiki, "__version__", "99")
    code, _, error = run("fit", houses, "--scheduler", address)
    assert (code, words in error) == (1, True)
    with pytest.raises(kaiki.KaikiError, match=words):
        kaiki.fit(da.ones((4, 2)))


@pytest.mark.slow
def test_dask_is_optional(houses):
    script = """
import sys, kaiki
kaiki.fit(sys.argv[1], "price")
assert not {"dask", "distributed"} & set(sys.modules)
sys.modules["dask"] = None
kaiki.fit(kaiki.File(sys.argv[1], scheduler="127.0.0.1:1"))
"""
    ended = subprocess.run([sys.executable, "-c", script, houses], capture_output=True, text=True)
    assert ended.stderr.endswith('pip install ".[dask]"\n')


@pytest.fixture
def bare_workers():
    """Two worker processes that nothing restarts, since Dask can hang in a restart."""
    with local_cluster(0) as cluster, Client(cluster.scheduler_address) as client:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--nthreads", "1", "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=60)
            yield workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_killing_a_worker_changes_nothing(bare_workers):
    table = da.random.default_rng(0).standard_normal((400_000, 3), chunks=(10_000, 3))
    calm = kaiki.fit(table)

    def kill_one(share):
        if 0.25 < share < 0.75:
            bare_workers[0].kill()

    model = kaiki.fit(table, progress=kill_one)
    assert bare_workers[0].wait(timeout=10) != 0
    assert model.to_dict() == calm.to_dict()


@pytest.mark.parametrize("is_file", [False, True], ids=["frame", "file"])
def test_exports_know_the_types_that_the_workers_read(is_file, address, tmp_path):
    steps = np.arange(60)
    table = pd.DataFrame(
        {
            "v": np.resize(np.float32([0.05, 0.1, 0.7]), 60),
            "dose": np.resize(np.float32([0.1, 0.3]), 60),
            "took": pd.to_timedelta(steps**2, "min"),
            "y": np.sin(steps),
        }
    )
    table.to_parquet(tmp_path / "t.parquet")
    spread = dd.from_pandas(table, npartitions=3)
    if is_file:
        spread = kaiki.File(tmp_path / "t.parquet", scheduler=address)
    model = kaiki.fit(spread, "y ~ I(v > 0.1) + C(dose) + took")

    module = {}
    exec(model.export("python"), module)
    rows = zip(table["v"].tolist(), table["dose"].tolist(), table["took"], strict=True)
    np.testing.assert_allclose([module["predict"](*row) for row in rows], model.predict(table))
