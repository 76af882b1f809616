"""The program: it runs the command line, and turns every way of ending into an exit code."""

import gc
import importlib.util
import os
import signal
import sys
from contextlib import suppress
from typing import TextIO

from kaiki.errors import KaikiError, UsageError, printable
from kaiki.output import Commit

# The signals that people, shells and job schedulers send to end a program. No system has them all.
_ENDING_SIGNALS = (
    "SIGALRM", "SIGBREAK", "SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM",
    "SIGUSR1", "SIGUSR2", "SIGXCPU",
)  # fmt: skip

_NUMPY_TOOLS = ("f2py", "testing")  # for building and testing programs

_SUCCESS = 0
_FAILURE = 1  # bad data, or a failed fit
_BAD_USAGE = 2
_ENDED_BY_SIGNAL = 128  # plus the signal's number, as shells report it


def run() -> None:
    """Run `main` in a process of its own, whose settings and signals are ours to change."""
    # Otherwise idle BLAS threads spin on the cores that parse.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Searching the libraries for cycles would take a tenth of a short run.
    gc.set_threshold(200_000)
    commit = Commit()

    def stop(number: int, frame: object) -> None:
        """Exit by an exception, so that drafts and temporary files are removed."""
        if not commit.is_done():
            sys.exit(_ENDED_BY_SIGNAL + number)
        # Later signals are ignored, so a full pipe must not hold up the exit.
        _discard(sys.stdout)
        _discard(sys.stderr)
        sys.exit(_SUCCESS)

    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        _defer_numpy_tools()
        main(commit)
    finally:
        if commit.is_done():
            # Python removes its handlers as it exits, and a signal would then set the exit code.
            for number in numbers:
                signal.signal(number, signal.SIG_IGN)
        gc.freeze()


def main(commit: Commit | None = None) -> None:
    """Run the command line, print any error, and exit.

    Once an update or a merge is saved, the exit code is 0 whatever else fails. A script that tried
    again would count the rows twice.
    """
    commit = commit or Commit()
    sys.stdout = _prepare(sys.stdout)
    sys.stderr = _prepare(sys.stderr)
    try:
        code, problem = _run_command(commit)
    except Exception as error:
        if not commit.is_done():
            raise
        code = _FAILURE
        problem = f"Cannot show the result: {error!r}."
    if commit.is_done():
        code = _SUCCESS
    if problem:
        label = "Note: The model was saved." if commit.is_done() else "Error:"
        with suppress(OSError):
            print(label, printable(problem), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            _discard(stream)  # or Python fails again as it exits, and changes the exit code
    sys.exit(code)


def _defer_numpy_tools() -> None:
    """Have them load on first use. SciPy's import touches them, for a tenth of a short run."""
    import numpy

    for name in _NUMPY_TOOLS:
        spec = importlib.util.find_spec(f"numpy.{name}")
        if spec and spec.loader and spec.name not in sys.modules:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = importlib.util.module_from_spec(spec)
            sys.modules[spec.name] = module
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def _run_command(commit: Commit) -> tuple[int | str | None, str]:
    """Return the exit code, and the message of any error that has not been printed."""
    try:
        try:
            from kaiki.cli import app

            # Click would expand the * in every argument on Windows. See `cli/patterns.py`.
            app(prog_name="kaiki", obj=commit, windows_expand_args=False)
        finally:
            sys.stdout.flush()
    except SystemExit as ended:
        return ended.code, ""
    except UsageError as error:
        return _BAD_USAGE, str(error)
    except KaikiError as error:
        return _FAILURE, str(error)
    except MemoryError:
        return _FAILURE, "There is not enough memory for this model. Use fewer terms or levels."
    except BrokenPipeError:
        return _FAILURE, ""
    except OSError as error:
        return _FAILURE, f"Cannot write the output: {error.strerror}."
    return _SUCCESS, ""


def _prepare(stream: TextIO | None) -> TextIO:
    """A terminal keeps its own encoding, and a file or pipe gets UTF-8. A closed stream is None."""
    stream = stream or open(os.devnull, "w")  # noqa: SIM115
    encoding = stream.encoding if stream.isatty() else "utf-8"
    stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[attr-defined]
    return stream


def _discard(stream: TextIO) -> None:
    """Send whatever the stream has not yet written to the null device."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


if __name__ == "__main__":
    run()
