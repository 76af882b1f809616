"""The form of a fitted equation that floats evaluate best."""

from typing import NamedTuple

import numpy as np

from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.solve.basis import Basis


class PredictingForm(NamedTuple):
    basis: Basis
    coefficients: Floats  # (keys, terms of the basis), in scaled units


def centre_wholly(basis: Basis, working: DoubleDouble) -> PredictingForm:
    """Rewrite an equation in the summary's own features, which are all centred.

    Uncentred features can be large and cancel on every row, which would cost each prediction its
    digits. Here they cancel once, in double-double. `working` is (keys, terms).
    """
    with_target = DoubleDouble(
        *(np.pad(half, ((0, 0), (0, 1))) for half in (working.hi, working.lo))
    )
    to_summary, used = basis.working_from_summary(working).transpose()
    values = to_summary.apply(with_target[:, :, None])[:, :, 0]

    # A feature that every level has may cancel the common one, so the levels absorb that.
    for block in basis.layout.blocks[1:]:
        for monomial, by_cell in zip(block.monomials, block.positions(), strict=True):
            if np.isin([monomial, *by_cell], used).all():
                common = used.searchsorted([monomial])
                values[:, used.searchsorted(by_cell)] += values[:, common]
                values[:, common] -= values[:, common]

    every_feature = list(basis.layout.index)
    target = basis.features[-1]
    is_term = used != basis.layout.index[target]
    terms = [every_feature[position] for position in used[is_term].tolist()]
    centred = Basis(
        layout=basis.layout,
        scaling=basis.scaling,
        features=[*terms, target],
        centred=[*(term.powers for term in terms), basis.centred[-1]],
    )
    return PredictingForm(centred, values.hi[:, is_term])
