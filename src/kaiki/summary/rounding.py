"""The two precisions that rows are summed in, and the relative error of each kernel's sums.

Rounding errors do not average out on data with few distinct values. So these bounds are measured on
such data, with a margin. They are not worst-case proofs.
"""

from enum import Enum

import numpy as np

from kaiki.numerics import double_double
from kaiki.numerics.arrays import Floats, Ints


class Precision(Enum):
    FLOAT = "float"  # about 14 correct digits
    DOUBLE_DOUBLE = "double-double"  # about 30, in three to ten times as long


# A chunk of rows at a time, by BLAS.
BLAS = {Precision.FLOAT: 2.0**-45, Precision.DOUBLE_DOUBLE: double_double.ROUNDING}

# The compiled dense kernel. In floats it adds at most 80 products before it carries their sum.
COMPILED = {Precision.FLOAT: 2.0**-47, Precision.DOUBLE_DOUBLE: 2.0**-98}

# Sums by cell in floats. Each product is rounded, but the additions keep their errors.
CELL_PRODUCT = 2.0**-51
CELL_SUM = 2.0**-86

# The kernels that add one row at a time move their sums aside after about this many rows.
ROWS_PER_CARRY = 2**18


def row_by_row(rows: Ints) -> Floats:
    """Return the bound for double-double sums that took this many rows, one at a time."""
    return 2.0**-100 + 2.0**-108 * np.minimum(rows, 2 * ROWS_PER_CARRY)
