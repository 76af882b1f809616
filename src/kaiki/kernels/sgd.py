"""`kaiki.kernels.sgd_rule`, compiled. Importing this module loads Numba."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload, register_jitable

from kaiki.kernels import sgd_rule
from kaiki.kernels.simd import compiled, prefetch

# Sums may be reordered. Nothing here allocates, so counting references would only take time.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
}
_FLOATS_IN_CACHE_LINE = 8


def _compile_fetch(array: Any, start: Any, count: Any) -> Callable[..., None]:
    def fetch(array: Any, start: Any, count: Any) -> None:
        for entry in range(0, count - 1, _FLOATS_IN_CACHE_LINE):
            prefetch(array.ctypes.data + (start + entry) * array.itemsize)
        prefetch(array.ctypes.data + (start + count - 1) * array.itemsize)

    return fetch


overload(sgd_rule.fetch, jit_options={**OPTIONS, "forceinline": True})(_compile_fetch)
register_jitable(fastmath=False)(sgd_rule.centred)
for _part in (
    sgd_rule.add_dense_moments,
    sgd_rule.add_gradient,
    sgd_rule.allow_for_offsets,
    sgd_rule.apply_penalty,
    sgd_rule.cap,
    sgd_rule.evaluate,
    sgd_rule.fetch_row,
    sgd_rule.move,
    sgd_rule.move_one,
    sgd_rule.shrink,
    sgd_rule.sparse_entries,
    sgd_rule.sparse_position,
):
    register_jitable(forceinline=True, **OPTIONS)(_part)

update = compiled(**OPTIONS)(sgd_rule.update)
add_gradient = compiled(**OPTIONS)(sgd_rule.add_gradient)
add_moments = compiled(**OPTIONS)(sgd_rule.add_moments)
measure_lengths = compiled(**OPTIONS)(sgd_rule.measure_lengths)
