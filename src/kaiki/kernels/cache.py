"""Compiled kernels, kept on disk between processes. Importing this module loads Numba.

Numba's own cache watches only the file that defines a function, though the machine code also holds
functions and constants from other files. It also runs whatever bytes it finds. Here each file
begins with a checksum of its code and of all the sources behind it, so a stale file and a damaged
file fail the same test. Either is compiled again and replaced.
"""

import ast
import hashlib
import inspect
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Only these statements are parsed, because parsing whole files would slow every start.
_IMPORT = re.compile(r"^ *((?:from [\w.]+ )?import (?:\([^)]*\)|.+))", re.MULTILINE)


def enable_cache(kernel: Any, module: str) -> None:
    """Keep a Numba function's code on disk until `module`, or anything it imports, changes.

    Nothing is kept if there is no folder to write in, or no source to read.
    """
    if numba.config.DISABLE_JIT:
        return
    with suppress(RuntimeError, OSError):
        kernel._cache = _CheckedCache(kernel.py_func, _fingerprint(module))


class _CheckedCache(FunctionCache):  # type: ignore[misc]
    """One file for each signature, processor and compiler, in the folder that Numba chooses."""

    def __init__(self, function: Any, fingerprint: bytes) -> None:
        super().__init__(function)
        self._function_name = f"{function.__module__}.{function.__name__}"
        self._fingerprint = fingerprint

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if it must be compiled."""
        # Numba's own cache calls `context.refresh()`, which also imports all that a compiler needs,
        # and SciPy. Compiled code needs only the runtime that allocates its arrays.
        rtsys.initialize(context)
        path = self._path(signature, context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        code = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] != self._checksum(path, code):
            return None
        return self._impl.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        """No lock is needed: a file that is half written fails its checksum."""
        if not self._impl.check_cachable(result):
            return
        path = self._path(signature, result.codegen)
        code = dumps(self._impl.reduce(result))
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # it may be read-only, or another user's
            path.write_bytes(self._checksum(path, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = repr((signature, codegen.magic_tuple(), _VERSIONS))
        digest = hashlib.sha256(variant.encode()).hexdigest()
        return Path(self.cache_path, f"{self._function_name}-{digest[:16]}.nbc")

    def _checksum(self, path: Path, code: bytes) -> bytes:
        return hashlib.sha256(self._fingerprint + path.name.encode() + code).digest()


def _fingerprint(module: str) -> bytes:
    """A hash of every source that a module's kernels can use."""
    sources = sorted(_collect_sources(module).items())
    return hashlib.sha256(repr(sources).encode()).digest()


def _collect_sources(module: str) -> dict[str, bytes]:
    """The hash of a module's text, and of each that it imports from its package, at any depth."""
    package = module.partition(".")[0]
    root = Path(inspect.getfile(sys.modules[package])).parents[1]
    hashes = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        parts = name.split(".")
        if name in hashes or parts[0] != package:
            continue
        stem = root.joinpath(*parts)
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if path.is_file():
            text = path.read_text(encoding="utf-8")
            hashes[name] = hashlib.sha256(text.encode()).digest()
            waiting += _find_imports(text, package=".".join(path.parent.relative_to(root).parts))
    if module not in hashes:
        raise FileNotFoundError(f"{module} has no source file.")
    return hashes


def _find_imports(text: str, package: str) -> Iterator[str]:
    """The full names that a source imports. Some are of modules, and some of things in them."""
    for statement in _IMPORT.findall(text):
        with suppress(SyntaxError):  # a line of a docstring may begin with "import"
            match ast.parse(statement).body[0]:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=module, names=names, level=level):
                    origin = resolve_name("." * level + (module or ""), package)
                    yield origin
                    yield from (f"{origin}.{alias.name}" for alias in names)
