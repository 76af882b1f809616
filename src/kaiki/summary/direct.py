"""The way to the compiled kernel. It is fastest for plain columns with no gaps, which it reads where they lie."""

from collections import Counter
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kaiki.data import Batch
from kaiki.formula.expression import Expression, Name
from kaiki.formula.rows import Rows
from kaiki.numerics.arrays import Floats, Ints
from kaiki.numerics.double_double import EXTENDED_ROUNDING, DoubleDouble, Reals, extended, sum_runs
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout
from kaiki.summary.products import Precision, monomials, weight_roots
from kaiki.summary.summary import Summary, rounding, widened
from kaiki.summary.sums import Sums

if TYPE_CHECKING:
    from kaiki.kernels.gram import Job

LEAST_ROWS = 1024
# Below this many rows times features NumPy takes about a millisecond, so loading Numba would not pay.
_LEAST_CELLS = 400_000
# As `products.ROUNDING`. In floats the kernel adds at most 80 products in a row before it carries.
KERNEL_ROUNDING = {Precision.FAST: 2.0**-47, Precision.FULL: 2.0**-98}
_NONE: Floats = np.empty(0)


def worth_compiling(rows: int, width: int) -> bool:
    return rows >= LEAST_ROWS and rows * width >= _LEAST_CELLS


def in_place(nodes: tuple[Expression, ...], batch: Batch) -> Ints | None:
    """The addresses of the variables, if each is a column that the kernel can read as it is."""
    from kaiki.kernels.buffer import DTYPES, addresses

    columns = [batch.numbers[node.name] for node in nodes if isinstance(node, Name)]
    return (
        addresses(columns)
        if len(columns) == len(nodes) and all(x.dtype in DTYPES for x in columns)
        else None
    )


def kernel_products(
    layout: Layout, frame: Frame, values: Floats, weights: Floats | None, precision: Precision
) -> DoubleDouble:
    """The products of the monomials, for at least LEAST_ROWS rows of one key."""
    from kaiki.kernels.buffer import addresses
    from kaiki.kernels.gram import cross_products

    columns, roots = (
        addresses([values[0]]).repeat(len(frame.exponent), axis=0),
        _roots(frame, weights, precision),
    )
    columns[:, 0] += values.strides[0] * np.arange(len(columns))
    return cross_products(
        _job(layout, frame, precision, _NONE), columns, slice(0, values.shape[1]), roots
    )[0]


def direct_summary(
    layout: Layout, frame: Frame, batch: Batch, sample: Rows, precision: Precision
) -> Summary | None:
    """The batch's summary, or None if some row is not a plain observation. A gap shows in the sums."""
    from kaiki.kernels.gram import cross_products

    design = layout.design
    columns = (
        None
        if design.categories or not isinstance(sample.positions, slice)
        else in_place(design.variables, batch)
    )
    if columns is None:
        return None
    pilot = _NONE
    if precision is Precision.FAST and not layout.factors:
        pilot = _pilot(monomials(layout, frame, sample.values, sample.weights, None, precision))
    job = _job(layout, frame, precision, pilot)

    def span_sums(span: slice) -> Sums:
        weights = (
            None
            if design.weights is None
            else batch.numbers[design.weights][span].astype(np.float64, copy=False)
        )
        products, low, high = cross_products(job, columns, span, _roots(frame, weights, precision))
        logs = np.zeros(1) if weights is None else np.log(weights).sum(keepdims=True)
        return Sums(
            [products[None]],
            np.array([span.stop - span.start]),
            logs,
            low[None],
            high[None],
            Counter(),
        )

    @np.errstate(all="ignore")
    def range_sums(span: slice) -> Sums:
        return (
            span_sums(span)
            if design.weights is None
            else reduce(add, map(span_sums, split_into_chunks(span, 1)))
        )

    sums = reduce(add, map_threads(range_sums, batch.size, LEAST_ROWS))
    (products,) = sums.pieces
    if not np.isfinite(products.hi.sum() + sums.log_weights[0]):
        return None
    error = rounding(products, KERNEL_ROUNDING[precision])
    if len(pilot):
        products, error = _without_pilot(products, error, pilot)
    return Summary(
        layout,
        ("",),
        frame,
        products,
        error,
        sums.count,
        sums.log_weights,
        sums.low,
        sums.high,
        Counter(),
    )


def _job(layout: Layout, frame: Frame, precision: Precision, pilot: Floats) -> "Job":
    from kaiki.kernels.gram import Job

    factors = np.array(layout.factors, np.intp).reshape(-1, 2)
    return Job(
        np.array([frame.centre[0], frame.scale]), factors, pilot, precision is Precision.FULL
    )


def _roots(frame: Frame, weights: NDArray[Any] | None, precision: Precision) -> Floats:
    if weights is None:
        return np.empty((2, 0))
    roots = weight_roots(frame, weights, precision)
    return np.array([roots.hi, roots.lo]) if isinstance(roots, DoubleDouble) else roots[None]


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
    cancelled = products[-1, -1] + pilot**2 @ products.diagonal()[:-1]
    return pilot if products[-1, -1] - pilot @ products[:-1, -1] < 1e-4 * cancelled else _NONE


def _without_pilot(
    products: DoubleDouble, error: Floats, pilot: Floats
) -> tuple[DoubleDouble, Floats]:
    """Put the target back: it is the residual plus the pilot's prediction."""
    last = len(pilot)
    # Each residual was rounded once for every column, each time at the size of what was still to be subtracted.
    error[0, last, last] += 2.0**-106 * (last + 4) * (pilot**2 @ products.hi[0].diagonal()[:last])
    weights, start = extended(np.append(pilot, 1.0)[:, None]), np.zeros(1, np.intp)
    both: list[tuple[Reals, Reals]] = [(products, weights), (error, weights.hi)]
    for matrix, factors in both:
        row = sum_runs(matrix * factors, start)
        row[:, :, last] = sum_runs(row.mT * factors, start)[:, 0]
        matrix[:, last] = matrix[:, :, last] = row[:, 0]
    return products, widened(error, products, EXTENDED_ROUNDING)
