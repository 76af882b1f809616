"""The LDLᵀ factorisation of Gram matrices, which is Gram-Schmidt on the features in their order.

Every function takes a stack of matrices, one for each key, whose last feature is the target.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask, add_to_diagonal, balancing_scale, diagonal
from kaiki.numerics.double_double import DoubleDouble
from kaiki.numerics.reals import (
    Real,
    concatenate,
    fill_where,
    in_precision_of,
    scale_exactly,
    submatrix,
    to_floats,
)

# The relative error that factoring in floats adds to each entry of a Gram matrix.
CHOLESKY_ROUNDING = 2.0**-50

_LEAST_PANEL = 32  # features that are reduced together, by matrix products
_MOST_PANELS = 16
# As a share of the squares that cancel in it: well above what floats leave of a pivot that is 0.
_FLOAT_ZERO = 1e-13
_SECOND_ORDER = 4.0  # a Newton step leaves this many products of two first-order errors


@dataclass(frozen=True, kw_only=True)
class Factors(Generic[Real]):
    """L⁻¹·G·L⁻ᵀ = diag(pivots), with L unit lower triangular.

    Row k of L⁻¹ is feature k less its least-squares fit on the earlier features. Pivot k is the sum
    of squares of that residual. So the last row is (−b, 1) for the model's coefficients b, and the
    last pivot is its residual sum of squares.
    """

    inverse: Real  # L⁻¹: (keys, features, features)
    pivots: Floats  # (keys, features)
    aliased: Mask  # (keys, terms): whether the pivot is negligible, so that no later row uses it
    explained: Floats  # (keys, terms): what each takes from the target's sum of squares, in turn
    correction: Floats | None = None  # from `refine`: (keys, features), to add to the last row

    def aliased_squares(self, matrices: Floats) -> Floats:
        """Return vᵀMv for each row v of L⁻¹ that is an aliased term's, and 0 for the others.

        Such a row uses only its own term and the kept ones, so a low rank makes this cheap.
        """
        aliased = np.flatnonzero(self.aliased.any(axis=0))
        kept = np.flatnonzero(~self.aliased.all(axis=0))
        is_other = aliased[:, None] != kept
        others = to_floats(self.inverse)[:, aliased[:, None], kept] * is_other
        crossed = others @ submatrix(matrices, kept) + 2 * matrices[:, aliased[:, None], kept]
        squares = np.zeros(self.aliased.shape)
        squares[:, aliased] = np.vecdot(crossed, others) + matrices[:, aliased, aliased]
        return squares * self.aliased


def factor_in_floats(gram: Floats) -> Factors[Floats] | None:
    """Factor as fast as possible. Return None if a single key's terms are evidently dependent."""
    if len(gram) > 1:  # LAPACK would take a call for each key, and stop at the first that fails
        return factor_revealing_rank(gram, negligible=np.zeros(gram.shape))

    # A perfect fit leaves the target no pivot, which LAPACK would refuse. So it is lent one.
    loan = gram[0, -1, -1] or 1.0
    padded = gram.copy()
    padded[0, -1, -1] += loan
    try:
        upper = np.linalg.cholesky(padded, upper=True)
    except np.linalg.LinAlgError:
        return None
    roots = diagonal(upper)
    explained = upper[:, :-1, -1] ** 2
    pivots = roots**2
    pivots[0, -1] = gram[0, -1, -1] - np.add.reduce(explained[0])
    return Factors(
        inverse=_invert_unit_triangle(upper / roots[:, :, None]).mT,
        pivots=pivots,
        aliased=np.zeros(explained.shape, bool),
        explained=explained,
    )


def refine(factors: Factors[Floats], gram: DoubleDouble) -> Factors[Floats]:
    """For one key: double the coefficients' correct digits, by a step of iterative refinement.

    For the last row v of L⁻¹, the terms' entries of G·v should be 0. They are found in
    double-double, and the correction solves for them with the float factors (Wilkinson, 1963).
    """
    last_row = factors.inverse[0, -1]
    products = (gram[0] * last_row).rounded_sum()
    term_rows = factors.inverse[0, :-1]
    correction = -((term_rows @ products) / factors.pivots[0, :-1]) @ term_rows
    pivots = factors.pivots.copy()
    pivots[0, -1] = (last_row + correction) @ products
    return Factors(
        inverse=factors.inverse,
        pivots=pivots,
        aliased=factors.aliased,
        explained=factors.explained,
        correction=correction[None],
    )


def largest_inflation(factors: Factors[Floats], gram: Floats) -> float:
    """For one key: how many times the squares that cancel in a term's pivot exceed it, at most.

    Floats lose that factor in accuracy. It is near the largest variance inflation factor.
    """
    cancelled = np.square(factors.inverse[0]) @ gram[0].diagonal()
    return float(np.maximum.reduce((cancelled / factors.pivots[0])[:-1], initial=1.0))


def refine_all_rows(
    factors: Factors[Floats], gram: DoubleDouble
) -> tuple[Factors[DoubleDouble], Floats]:
    """For one key: double the correct digits of all of L⁻¹, by a Newton step.

    M = L⁻¹·G·L⁻ᵀ should be diagonal. Taking M[i, j]/M[i, i] of each row i from each later row j
    leaves entries of the second order. Those act as an error in G, whose bound B is returned too.
    """
    inverse = factors.inverse
    scale = balancing_scale(gram.hi)[:, :, None]
    balanced = gram.scaled(scale * scale.mT) @ DoubleDouble.of(inverse.mT / scale)
    products = inverse @ (balanced.hi / scale)  # M. Nothing cancels here above the diagonal
    pivots = diagonal(products)
    slopes = np.triu(products, 1) / pivots[:, :, None]
    refined_inverse = DoubleDouble.sum_of(inverse, -slopes.mT @ inverse)
    target_row = balanced.hi[:, -1] / scale[:, -1]  # each row's product with the target
    with_target = target_row - np.vecmat(target_row, slopes)
    refined = Factors(
        inverse=refined_inverse,
        pivots=pivots,
        aliased=factors.aliased,
        explained=(with_target**2 / pivots)[:, :-1],
    )

    # `skew` is the norm of the cosines between the rows. The step itself is rounded to floats.
    skew = np.sqrt(np.sum(slopes**2 * pivots[:, :, None] / np.abs(pivots[:, None])))
    rounding = CHOLESKY_ROUNDING * np.sqrt(largest_inflation(factors, gram.hi) * inverse.shape[-1])
    at_least_gram = add_to_diagonal(gram.hi, CHOLESKY_ROUNDING * diagonal(gram.hi))
    return refined, _SECOND_ORDER * skew * (skew + rounding) * at_least_gram


def find_plain_aliases(gram: DoubleDouble, negligible: Floats) -> Factors[Floats] | None:
    """For one key: return factors in floats, if they have aliased terms and all are confirmed.

    That spares a slow factorisation in double-double. A float row v of L⁻¹ is confirmed with
    r = G·v in double-double: the true pivot is vᵀr, less what the earlier terms explain of r.
    """
    loose = add_to_diagonal(negligible, _FLOAT_ZERO * np.abs(diagonal(gram.hi)))
    factors = factor_revealing_rank(gram.hi, loose)
    aliased = np.flatnonzero(factors.aliased[0])
    kept = np.flatnonzero(~factors.aliased[0])
    if not len(aliased) or not len(kept):
        return None

    # Each v is 1 on its own term and `on_kept` on the kept ones. Columns are aliased terms.
    on_kept = DoubleDouble.of(factors.inverse[0][aliased[:, None], kept].T)
    crossed = gram[0][kept[:, None], aliased]
    r_on_kept = submatrix(gram[0], kept) @ on_kept + crossed
    squares = ((r_on_kept + crossed) * on_kept).sum(axis=0) + gram[0][aliased, aliased]

    effects = submatrix(factors.inverse[0], kept) @ r_on_kept.hi
    is_earlier = kept[:, None] < aliased
    explained = np.where(is_earlier, effects**2 / factors.pivots[0, kept, None], 0).sum(axis=0)
    allowed = np.abs(factors.aliased_squares(negligible)[0, aliased])
    return factors if (np.abs(squares.hi - explained) <= allowed).all() else None


def factor_revealing_rank(gram: Real, negligible: Floats) -> Factors[Real]:
    """Factor in any precision. A term whose pivot is at most vᵀ·negligible·v is aliased.

    Here v is the term's row of L⁻¹. The features are taken a *panel* at a time: each panel is first
    reduced by the earlier kept features, and then within itself. The work is in proportion to the
    features times the square of the rank.
    """
    key_count, size, _ = gram.shape
    scale = balancing_scale(to_floats(gram))

    inverse = in_precision_of(gram, np.zeros((key_count, size, size)))
    pivots = in_precision_of(gram, np.zeros((key_count, size)))
    aliased = np.zeros((key_count, size), bool)
    target_slopes = np.zeros((key_count, size))  # of the target, on each feature's residual
    kept: Ints = np.arange(0)  # the earlier features that some key keeps

    width = max(_LEAST_PANEL, size // _MOST_PANELS)
    spans = [slice(start, min(start + width, size)) for start in range(0, size, width)]
    for span in spans:
        own = np.arange(span.start, span.stop)
        involved = np.append(kept, own)
        panel = _scaled_block(gram, scale, own, own)
        on_kept = None  # (keys, own, kept): what turns each own feature into its residual
        if len(kept):
            unused = aliased[:, kept, None]
            kept_rows = fill_where(submatrix(inverse, kept), unused, 0.0)
            overlap = kept_rows @ _scaled_block(gram, scale, kept, own)
            slopes = (overlap / fill_where(pivots[:, kept, None], unused, 1.0)).mT
            panel = panel - slopes @ overlap
            on_kept = -(slopes @ kept_rows)
            target_slopes[:, kept] = to_floats(slopes[:, -1])

        noise = _scaled_block(negligible, scale, involved, involved)
        reduced = _factor_panel(panel, noise, None if on_kept is None else to_floats(on_kept))
        inverse[:, span, span] = reduced.inverse
        if on_kept is not None:
            inverse[:, own[:, None], kept] = reduced.inverse @ on_kept
        pivots[:, span] = reduced.pivots
        aliased[:, span] = reduced.aliased
        target_slopes[:, span] = reduced.last_slopes
        kept = np.append(kept, own[~reduced.aliased.all(axis=0)])

    for span in spans:
        inverse[:, span] = scale_exactly(inverse[:, span], scale[:, None] / scale[:, span, None])
    explained = (target_slopes / scale[:, -1:]) ** 2 * to_floats(pivots)
    return Factors(
        inverse=inverse,
        pivots=to_floats(pivots) * scale**-2,
        aliased=aliased[:, :-1],
        explained=explained[:, :-1],
    )


@dataclass(frozen=True, kw_only=True)
class _PanelFactors(Generic[Real]):
    inverse: Real  # (keys, own, own)
    pivots: Real
    aliased: Mask
    last_slopes: Floats  # of the panel's last feature, on each one's residual


def _factor_panel(panel: Real, negligible: Floats, on_kept: Floats | None) -> _PanelFactors[Real]:
    """Gaussian elimination on [panel | I], which leaves L⁻¹ in place of I.

    `negligible` covers the earlier kept features and then the panel's own.
    """
    key_count, width, _ = panel.shape
    identity = in_precision_of(panel, np.eye(width)[None].repeat(key_count, axis=0))
    work = concatenate([panel, identity], axis=2)
    aliased = np.zeros((key_count, width), bool)
    last_slopes = np.zeros((key_count, width))
    noise_roots = np.sqrt(np.abs(diagonal(negligible)))

    for i in range(width):
        pivot = to_floats(work[:, i, i])
        row = to_floats(work[:, i, width:])
        if on_kept is not None:
            row = np.concatenate([np.vecmat(row, on_kept), row], axis=1)
        # (Σ|vⱼ|·√Nⱼⱼ)² is at least vᵀNv, and is far cheaper.
        is_zero = pivot <= np.einsum("ki,ki->k", np.abs(row), noise_roots) ** 2
        if is_zero.any():
            is_zero &= pivot <= np.abs(np.vecdot(row, np.matvec(negligible, row)))
            aliased[:, i] = is_zero
        if is_zero.all() or i + 1 == width:
            continue

        unused = is_zero[:, None, None]
        divisor = fill_where(work[:, i, i, None, None], unused, 1.0)
        slopes = fill_where(work[:, i + 1 :, i : i + 1] / divisor, unused, 0.0)
        columns = slice(i + 1, width + i + 1)  # the rest of the panel, and the filled part of I
        work[:, i + 1 :, columns] -= slopes * work[:, i : i + 1, columns]
        last_slopes[:, i] = to_floats(slopes[:, -1, 0])

    positions = np.arange(width)
    return _PanelFactors(
        inverse=work[:, :, width:],
        pivots=work[:, positions, positions],
        aliased=aliased,
        last_slopes=last_slopes,
    )


def _scaled_block(matrices: Real, scale: Floats, rows: Ints, columns: Ints) -> Real:
    is_whole = len(rows) == len(columns) == matrices.shape[-1]
    block = matrices if is_whole else matrices[:, rows[:, None], columns]
    return scale_exactly(block, scale[:, rows, None] * scale[:, None, columns])


def _invert_unit_triangle(upper: Floats) -> Floats:
    """Invert in place, by halves. NumPy's routine for any matrix does six times the work."""
    half = upper.shape[-1] // 2
    if half < _LEAST_PANEL:
        upper[:] = np.linalg.inv(upper)
    else:
        first = _invert_unit_triangle(upper[:, :half, :half])
        last = _invert_unit_triangle(upper[:, half:, half:])
        upper[:, :half, half:] = first @ -upper[:, :half, half:] @ last
    return upper
