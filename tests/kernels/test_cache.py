"""The cache of compiled kernels is never stale, and never stops a fit."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import kaiki

# The kernel is compiled in one module, defined in a second, and uses three more.
SOURCES = {
    "__init__.py": "",
    "kernels/__init__.py": "",
    "kernels/entry.py": (
        "from kaiki.kernels.simd import compiled\n"
        "from toy.kernels import loop\n"
        "kernel = compiled(fastmath=False)(loop.apply)\n"
    ),
    "kernels/loop.py": (
        '"""The next line is prose.\nimport this, and it loads Numba.\n"""\n'
        "from ..numerics import (\n    shift,\n)\n"
        "def apply(x):\n    return 2 * shift(x)\n"
    ),
    "numerics/__init__.py": "from .sums import shift\n",
    "numerics/sums.py": (
        "import toy.constants as constants\n"
        "from kaiki.kernels.simd import inlined\n"
        "@inlined\ndef shift(x):\n    return x + constants.STEP\n"
    ),
    "constants.py": "STEP = 1\n",
    "unused.py": "STEP = 1\n",
}


class Toy:
    """A small package on disk, which can be imported afresh as a new process would."""

    def __init__(self, folder):
        self.source = folder / "toy"
        self.cache = folder / "cache"
        for name, text in SOURCES.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_text(text)

    def edit(self, name, old, new):
        """Keeps the file's time, as some installers do."""
        path = self.source / name
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]

    def load(self):
        self.forget()
        return importlib.import_module("toy.kernels.entry").kernel

    def run(self, x=10):
        kernel = self.load()
        return kernel(x), "compiled" if kernel.stats.cache_misses else "loaded"


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(toy.cache))
        numba.config.reload_config()
        yield toy
    numba.config.reload_config()
    toy.forget()


@pytest.mark.parametrize(
    ("name", "old", "new", "answer"),
    [
        ("kernels/entry.py", "False", "True", 22),
        ("kernels/loop.py", "2 *", "3 *", 33),
        ("numerics/sums.py", "x +", "x -", 18),
        ("constants.py", "1", "5", 30),
    ],
)
def test_a_change_to_any_source_compiles_again(toy, name, old, new, answer):
    assert toy.run() == (22, "compiled")
    toy.edit(name, old, new)
    assert toy.run() == (answer, "compiled")
    assert toy.run() == (answer, "loaded")
    assert len(list(toy.cache.rglob("*.nbc"))) == 1


def test_a_change_elsewhere_does_not(toy):
    toy.run()
    toy.edit("unused.py", "1", "5")
    assert toy.run() == (22, "loaded")


def test_each_signature_has_its_own_code(toy):
    assert toy.run(10) == (22, "compiled")
    assert toy.run(0.25) == (2.5, "compiled")
    assert toy.run(10) == (22, "loaded")
    first, second = toy.cache.rglob("*.nbc")
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    assert toy.run(0.25) == (2.5, "compiled")


def flip_bit(data, share):
    damaged = bytearray(data)
    damaged[int(share * (len(data) - 1))] ^= 1
    return damaged


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbage": lambda data: np.random.default_rng(0).bytes(len(data)),
    "first bit": lambda data: flip_bit(data, 0),
    "middle bit": lambda data: flip_bit(data, 0.3),
    "last bit": lambda data: flip_bit(data, 1),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_heals(toy, damage):
    toy.run()
    (path,) = toy.cache.rglob("*.nbc")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    path.chmod(0o444)
    assert toy.run() == (22, "compiled")
    assert toy.run() == (22, "loaded")


def test_a_file_that_can_be_neither_read_nor_replaced(toy):
    toy.run()
    (path,) = toy.cache.rglob("*.nbc")
    path.unlink()
    path.mkdir()
    assert toy.run() == (22, "compiled")


def test_a_folder_that_is_lost_after_the_import(toy):
    kernel = toy.load()
    shutil.rmtree(toy.cache)
    toy.cache.touch()
    assert kernel(10) == 22


@pytest.mark.skipif(sys.platform != "linux", reason="blocks the user's cache by XDG_CACHE_HOME")
def test_no_folder_to_write_in(toy, monkeypatch):
    toy.cache.touch()
    (toy.source / "kernels/__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(toy.cache))
    assert toy.run() == (22, "compiled")
    assert toy.run() == (22, "compiled")


def test_a_fit_after_an_upgrade_of_one_inlined_file(tmp_path):
    """A kernel that kept the old length of a block would sum the wrong rows."""
    copy = tmp_path / "kaiki"
    shutil.copytree(Path(kaiki.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "import kaiki, numpy as np\n"
        "X = np.random.default_rng(0).normal(size=(200_000, 3))\n"
        "y = X[:, 0] + np.sin(np.arange(len(X)))\n"
        "want = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]\n"
        "np.testing.assert_allclose(kaiki.fit(X, y).coef, want, atol=1e-12)\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def fit():
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}

    first = fit()
    assert fit() == first
    (buffer,) = copy.rglob("buffer.py")
    buffer.write_bytes(buffer.read_bytes().replace(b"BLOCK = 256", b"BLOCK = 64"))
    upgraded = fit()
    assert first
    assert all(upgraded[path] != first[path] for path in first)


def test_every_kernel_uses_this_cache():
    sources = Path(kaiki.__file__).parent.rglob("*.py")
    assert not [path for path in sources if b"cache=True" in path.read_bytes()]
