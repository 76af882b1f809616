"""Adding rows to the totals of their codes."""

from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats, Ints


@compiled(_nrt=False)
def add_by_code(totals: Floats, codes: Ints, values: Floats, factors: Floats) -> None:
    """Do totals[codes[i]] += values[:, i]·factors[i] for each row i. Nothing checks the codes."""
    for row in range(len(codes)):
        code = codes[row]
        factor = factors[row]
        for column in range(len(values)):
            totals[code, column] += values[column, row] * factor
