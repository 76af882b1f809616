"""The loop of stochastic updates, compiled. Importing this module loads Numba."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload, register_jitable

from kaiki.descent import updates
from kaiki.kernels.simd import compiled, prefetch

_REORDER = {"reassoc", "contract"}


def _fetch(array: Any, start: Any, count: Any) -> Callable[..., None]:
    def ask(array: Any, start: Any, count: Any) -> None:
        for entry in range(0, count + 7 * (count > 1), 8):
            prefetch(array.ctypes.data + (start + min(entry, count - 1)) * array.strides[0])

    return ask


overload(updates.fetch, inline="always")(_fetch)
register_jitable(fastmath=False)(updates.shifted)
register_jitable(fastmath=_REORDER)(updates.precondition)
update = compiled(fastmath=_REORDER)(updates.update)
