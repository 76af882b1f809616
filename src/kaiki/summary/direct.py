"""The fastest way to a summary: plain columns with no gaps, handed straight to the compiled kernel."""

from collections import Counter
from functools import reduce
from operator import add

import numpy as np

from kaiki.data import Batch
from kaiki.formula.expression import Name
from kaiki.formula.rows import Rows
from kaiki.summary.expansion import Expansion
from kaiki.summary.extended import EXTENDED_ROUNDING, Extended, Floats, extended
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout
from kaiki.summary.products import Precision, monomials
from kaiki.summary.summary import Summary, rounding
from kaiki.summary.threads import chunks, share

# Below this NumPy takes about a millisecond, so loading Numba would not pay.
_LEAST_CELLS = 400_000
_LEAST_ROWS = 2048
# The kernel adds at most 64 products in a row before it carries. Measured as `products.ROUNDING` is.
KERNEL_ROUNDING = 2.0**-48
_NONE = np.empty(0)

Part = tuple[Extended, Floats, Floats, float]


def suits_kernel(layout: Layout, batch: Batch) -> bool:
    variables = layout.design.variables
    if batch.size < _LEAST_ROWS or batch.size * len(variables) < _LEAST_CELLS:
        return False
    if len(layout.index) != 1 + len(variables) or not all(isinstance(node, Name) for node in variables):
        return False
    from kaiki.summary import kernel

    return all(column.dtype in kernel.DTYPES for column in batch.numbers.values())


def direct_sums(layout: Layout, frame: Frame, batch: Batch, sample: Rows) -> Summary | None:
    """The batch's summary, or None if some row is not a plain observation. A gap shows in the sums."""
    from kaiki.summary import kernel

    design = layout.design
    if not isinstance(sample.positions, slice):
        return None
    columns = kernel.addresses([batch.numbers[node.name] for node in design.variables if isinstance(node, Name)])
    shifts = np.array([frame.centre[0], frame.scale])
    pilot = _pilot(monomials(layout, frame, sample.values, sample.weights, None, Precision.FAST))

    @np.errstate(all="ignore")
    def range_sums(span: slice) -> list[Part]:
        if design.weights is None:
            return [(*kernel.cross_products(columns, span, shifts, _NONE, pilot), 0.0)]
        parts = []
        for chunk in chunks(span, 1):
            weights = batch.numbers[design.weights][chunk].astype(np.float64, copy=False)
            roots = np.sqrt(weights) * 2.0**-frame.weight_exponent
            parts.append((*kernel.cross_products(columns, chunk, shifts, roots, pilot), float(np.log(weights).sum())))
        return parts

    sums, lows, highs, logs = zip(*reduce(add, share(range_sums, batch.size, _LEAST_ROWS, blas=False)), strict=True)
    products = reduce(add, sums)[None]
    if not np.isfinite(products.hi.sum() + sum(logs)):
        return None
    error = rounding(products, KERNEL_ROUNDING)
    if len(pilot):
        products, error = _without_pilot(products, error, pilot)
    low, high = reduce(np.minimum, lows)[None], reduce(np.maximum, highs)[None]
    return Summary(
        layout, ("",), frame, products, error, np.array([batch.size]), np.array([sum(logs)]), low, high, Counter()
    )


def _pilot(rows: Floats) -> Floats:
    """The sample's own coefficients, if they fit it almost perfectly.

    The residual sum of such a fit cancels to nothing in plain products. Summing the pilot's residuals in the
    target's place keeps its digits, with no slower arithmetic.
    """
    products = rows @ rows.T
    try:
        pilot = np.asarray(np.linalg.solve(products[:-1, :-1], products[:-1, -1]), np.float64)
    except np.linalg.LinAlgError:
        return _NONE
    return pilot if products[-1, -1] - pilot @ products[:-1, -1] < 1e-3 * products[-1, -1] else _NONE


def _without_pilot(products: Extended, error: Floats, pilot: Floats) -> tuple[Extended, Floats]:
    """Put the target back: it is the residual plus the pilot's prediction."""
    last = len(pilot)
    # Each residual was rounded once for every column, each time at the size of what was still to be subtracted.
    error[0, last, last] += 2.0**-106 * (last + 4) * (pilot**2 @ products.hi[0].diagonal()[:last])
    weights = extended(np.concatenate([np.ones(last), pilot, [1.0]])[None, :, None])
    restore = Expansion(np.minimum(np.arange(2 * last + 1), last), np.r_[:last, : last + 1], weights)
    products = restore.sandwich(products)
    return products, restore.sandwich(error) + rounding(products, EXTENDED_ROUNDING)
