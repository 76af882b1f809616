"""What kernels are written with: decorators that compile them, and vector instructions.

The kernels name their vector instructions. LLVM's own vectoriser would reduce every accumulator to
one number after each short loop, which doubles the time.
"""

import sys
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from kaiki.kernels import intrinsics
from kaiki.kernels.cache import enable_cache
from kaiki.numerics.arrays import Floats

LANES = intrinsics.LANES  # the floats in a vector: 8 with AVX-512, and otherwise 4
FLOAT_BYTES = 8
CACHE_LINE_BYTES = 64


class Vector(Protocol):
    """LANES floats in one register. It exists only in compiled code, and works lane by lane."""

    def __add__(self, other: Self) -> Self: ...
    def __sub__(self, other: Self) -> Self: ...
    def __mul__(self, other: Self) -> Self: ...
    def __neg__(self) -> Self: ...


Real = TypeVar("Real", float, Vector)
_Function = TypeVar("_Function", bound=Callable[..., object])

# splat(x): the same float in every lane.
splat: Callable[[float], Vector] = intrinsics.splat

# load(array, index) and store(array, index, vector): the floats of a contiguous array, from a flat
# index on. Nothing checks the index.
load: Callable[[Floats, int], Vector] = intrinsics.load
store: Callable[[Floats, int, Vector], None] = intrinsics.store

# gather(address, stride, example): numbers of the example's type, `stride` bytes apart, as floats.
gather: Callable[[int, int, float | np.number[Any]], Vector] = intrinsics.gather

# prefetch(address): ask for some memory to be cached. Any address is safe.
prefetch: Callable[[int], None] = intrinsics.prefetch

# fma(a, b, c): a·b + c, rounded once.
fma: Callable[[Real, Real, Real], Real] = intrinsics.fma

# add_neighbours(a, b): the vector (a₀ + a₁, a₂ + a₃, …, b₀ + b₁, b₂ + b₃, …).
add_neighbours: Callable[[Vector, Vector], Vector] = intrinsics.add_neighbours

# lesser(a, b) and greater(a, b), lane by lane. Where either is NaN, they give b.
lesser: Callable[[Vector, Vector], Vector] = intrinsics.lesser
greater: Callable[[Vector, Vector], Vector] = intrinsics.greater

# select(flags, a, b): a in the lanes where flags is not 0, and b in the others.
select: Callable[[Vector, Vector, Vector], Vector] = intrinsics.select


def compiled(**options: object) -> Callable[[_Function], _Function]:
    """Compile a function to run without the GIL, and cache it on disk.

    The cache follows the imports of the module that calls this. So that module must import
    whatever the function needs, including any overloads. With `_nrt=False`, the function counts
    no references to arrays, and may not allocate.
    """
    caller = sys._getframe(1).f_globals["__name__"]

    def decorate(function: _Function) -> _Function:
        kernel = numba.njit(function, nogil=True, **options)
        enable_cache(kernel, caller)
        return cast(_Function, kernel)

    return decorate


def inlined(function: _Function) -> _Function:
    """Compile a function as a part of its callers. It may not allocate."""
    part = numba.njit(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)
    return cast(_Function, part)


def aligned_zeros(count: int) -> NDArray[np.float64]:
    """Return zeros that begin where a cache line does."""
    memory = np.zeros(count + CACHE_LINE_BYTES // FLOAT_BYTES)
    address, _ = memory.__array_interface__["data"]
    bytes_to_next_line = -address % CACHE_LINE_BYTES
    start = bytes_to_next_line // FLOAT_BYTES
    return memory[start : start + count]
