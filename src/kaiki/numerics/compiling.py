"""When a compiled kernel is worth the time that loading Numba takes."""

import sys

LEAST_KERNEL_ROWS = 256  # the dense kernel reads so many at a time
LEAST_COMPILED_ROWS = 1024
# With fewer rows times features NumPy takes about a millisecond, so loading Numba would not pay.
_LEAST_COMPILED_CELLS = 400_000
_LEAST_KERNEL_CELLS = 4_000  # with fewer, NumPy is as fast as the kernel, even in double-double
# In double-double the kernel saves about 11 ns on each, and loading it takes about 0.16 s.
_CELLS_TO_REPAY = 15_000_000

_cells_of_small_tables = 0  # in this process


def worth_compiling(rows: int, width: int) -> bool:
    return rows >= LEAST_COMPILED_ROWS and rows * width >= _LEAST_COMPILED_CELLS


def has_earned_compiling(rows: int, width: int) -> bool:
    """Whether the dense kernel is loaded, or small tables would by now have paid for loading it.

    This counts one more such table. So a short process never waits for Numba, and a long one loses
    no more time than loading it takes.
    """
    global _cells_of_small_tables
    if rows < LEAST_KERNEL_ROWS or rows * width < _LEAST_KERNEL_CELLS:
        return False
    _cells_of_small_tables += rows * width
    return _cells_of_small_tables > _CELLS_TO_REPAY or "kaiki.kernels.gram" in sys.modules
