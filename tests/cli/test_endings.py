"""The exit code of an update says whether the model was replaced."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kaiki

PROGRAM = [sys.executable, "-m", "kaiki"]
UPDATE = [*PROGRAM, "update", "m.json", "houses.csv"]
MERGE = [*PROGRAM, "merge", "m.json", "m.json", "--save", "m.json"]
ROWS = 236


@pytest.fixture(params=["full disk", "closed pipe"])
def broken(request):
    """A file descriptor that fails every write."""
    if request.param == "closed pipe":
        reader, writer = os.pipe()
        os.close(reader)
    elif os.path.exists("/dev/full"):
        writer = os.open("/dev/full", os.O_WRONLY)
    else:
        pytest.skip("there is no /dev/full")
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("command", "streams"),
    [
        (UPDATE, ["stdout"]),
        (MERGE, ["stdout", "stderr"]),
        ([*UPDATE, "--format", "csv"], ["stderr"]),
    ],
)
def test_a_saved_model_means_success_though_printing_fails(command, streams, broken, run):
    done = subprocess.run(command, **dict.fromkeys(streams, broken))
    assert (done.returncode, kaiki.load("m.json").n) == (0, 2 * ROWS)


def test_an_error_keeps_its_code_though_its_message_is_lost(broken, run):
    done = subprocess.run([*UPDATE, "absent.csv"], stderr=broken)
    assert (done.returncode, kaiki.load("m.json").n) == (1, ROWS)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_after_saving_means_success(number, run):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    os.write(writer, bytes(2**22))  # this fills the pipe, so the program waits as it prints
    os.set_blocking(writer, True)
    with subprocess.Popen(UPDATE, stdout=writer) as process:
        while process.poll() is None and kaiki.load("m.json").n == ROWS:
            time.sleep(0.001)
        while process.poll() is None:
            process.send_signal(number)
            time.sleep(0.01)
    os.close(reader)
    os.close(writer)
    assert (process.returncode, kaiki.load("m.json").n) == (0, 2 * ROWS)


def test_a_signal_before_saving_leaves_the_model(run):
    with subprocess.Popen([*UPDATE, "-"], stdin=subprocess.PIPE) as process:
        process.stdin.write(Path("houses.csv").read_bytes() * 300)  # more than a pipe holds
        process.stdin.flush()
        process.terminate()
    assert (process.returncode, kaiki.load("m.json").n) == (143, ROWS)
