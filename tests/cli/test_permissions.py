"""Read-only files are kept, and a shared model stays shared."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import kaiki

# It loads the program first, because other users may not be able to read this installation.
UPDATE_AS_USER = """
import os, sys, filelock, kaiki, kaiki.__main__, kaiki.cli
str(kaiki.load("m.json").update("houses.csv"))
user = int(sys.argv[1])
os.setgroups([60000])
os.setgid(user)
os.setuid(user)
os.umask(0o077)
sys.argv = ["kaiki", "update", "m.json", "houses.csv"]
kaiki.__main__.run()
"""


@pytest.mark.parametrize(
    "arguments",
    [
        "update m.json houses.csv",
        "merge m.json m.json --save m.json",
        "fit houses.csv --save m.json",
        "fit houses.csv --plot out.svg",
        "fit houses.csv --report out.txt",
        "predict m.json houses.csv -o out.txt",
        "export m.json --to sql -o out.txt",
    ],
)
def test_no_command_replaces_a_read_only_file(arguments, run, tmp_path):
    Path("out.txt").write_text("earlier")
    Path("out.svg").write_text("earlier")
    for name in ("m.json", "out.txt", "out.svg"):
        os.chmod(name, 0o444)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, err = run(*arguments.split())
    assert (code, "read-only" in err) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_save_keeps_a_read_only_file_behind_a_link(points, tmp_path):
    kept = tmp_path / "kept.json"
    kept.write_text("earlier")
    kept.chmod(0o444)
    (tmp_path / "link.json").symlink_to(kept)
    with pytest.raises(kaiki.OutputError, match="read-only"):
        kaiki.fit(points).save(tmp_path / "link.json")
    assert kept.read_text() == "earlier"


@pytest.fixture
def shared_model(houses):
    """A model that the members of one group may write."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as several users")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.json")
        kaiki.fit(houses, "price ~ size").save(path)
        for name, mode in [(folder, 0o770), (path, 0o660), (shutil.copy(houses, folder), 0o660)]:
            os.chown(name, 0, 60000)
            os.chmod(name, mode)
        yield path


def update_as(user, model):
    command = [sys.executable, "-c", UPDATE_AS_USER, str(user)]
    return subprocess.run(command, cwd=model.parent, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("has_foreign_lock", [False, True])
def test_two_users_take_turns(has_foreign_lock, shared_model):
    rows = kaiki.load(shared_model).n
    if has_foreign_lock:
        lock = shared_model.with_name(".m.json.lock")
        lock.touch()
        lock.chmod(0o644)
    for user in (60001, 60002):
        done = update_as(user, shared_model)
        assert done.returncode == 0, done.stderr
    assert kaiki.load(shared_model).n == 3 * rows


def test_a_user_who_may_only_read_cannot_update(shared_model):
    shared_model.chmod(0o640)
    done = update_as(60001, shared_model)
    assert (done.returncode, "read-only" in done.stderr) == (1, True)
