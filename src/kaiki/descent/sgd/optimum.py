"""When to find the exact optimum too. It measures and explains a run, and changes no step."""

from kaiki.data.passes import Table
from kaiki.errors import PrecisionError
from kaiki.solve.selection import Search
from kaiki.solve.table import Optimum, solve_table

# Rough times in nanoseconds. Only their ratios matter, and they never change a run's numbers.
_PRODUCT = 0.008  # one product of two cells, in a dense summary
_SPARSE_PRODUCT = 2.0
_SOLVING = 0.5  # for the cube of the terms, with the diagnosis
_CELL = 1.0  # in an update
_ROW = 30.0
_UNNOTICED = 3e8
# Up to this many terms, a summary takes about as long as one epoch, however many the rows are.
ALWAYS_SOLVED_TERMS = int(_CELL / _PRODUCT)


def is_worth_solving(
    *, row_count: int, term_count: int, dense_count: int, sparse_count: float, epochs: int
) -> bool:
    """Whether the optimum takes no longer than the run, or is quick anyway.

    The last two counts are those of the cells in a row.
    """
    cells = dense_count + sparse_count
    row_summary = _PRODUCT * dense_count**2 + _SPARSE_PRODUCT * sparse_count * cells
    exact = row_count * row_summary + _SOLVING * term_count**3
    return exact <= max(epochs * row_count * (_ROW + _CELL * cells), _UNNOTICED)


def try_to_solve(table: Table, search: Search) -> Optimum | None:
    """Return None where the optimum cannot be found exactly. The descent does not need it."""
    try:
        return solve_table(table, search, stop_if_wide=True)
    except PrecisionError:
        return None
