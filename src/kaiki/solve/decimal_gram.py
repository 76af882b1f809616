"""The Gram matrix of a working basis to 120 digits, summed from the rows themselves."""

from collections.abc import Iterable
from functools import cache, reduce
from operator import add, mul

import numpy as np

from kaiki.data import Batch
from kaiki.formula.design import Feature, Powers
from kaiki.formula.rows import Rows, observations
from kaiki.numerics.arrays import Decimals
from kaiki.numerics.double_double import two_sum
from kaiki.numerics.limbs import MOST_ROWS, Limbs, inner_products
from kaiki.numerics.threads import split_range
from kaiki.solve.basis import Basis
from kaiki.summary.monomials import divide

DECIMAL_DIGITS = 120  # the precision of the decimal context that callers must set
DECIMAL_ROUNDING = 1e-114
_MOST_LIMBS = 24  # of a feature, so that what is dropped lies 130 digits below its largest value


def sum_decimal_gram(batches: Iterable[Batch], basis: Basis) -> Decimals:
    """Return (features, features), in scaled units. The batches must hold some observation."""

    def parts() -> Iterable[Decimals]:
        for batch in batches:
            for span in split_range(0, batch.size, 1 + batch.size // MOST_ROWS):
                rows = observations(basis.layout.design, batch, span)
                if rows.values.shape[1]:
                    yield _sum_rows(batch, rows, basis)

    return reduce(add, parts())


def _sum_rows(batch: Batch, rows: Rows, basis: Basis) -> Decimals:
    scaling = basis.scaling
    weights = None
    most_limbs = _MOST_LIMBS
    if rows.weights is not None:
        weights = Limbs.of([rows.weights], -2 * scaling.weight_exponent)
        most_limbs += len(weights.digits) // 2  # the largest values may be in the lightest rows

    @cache
    def power_of(variable: int, power: int, *, centred: bool) -> Limbs:
        if power > 1:
            lower = power_of(variable, power - 1, centred=centred)
            return (lower * power_of(variable, 1, centred=centred)).truncate(most_limbs)
        values = rows.values[variable]
        parts = two_sum(values, -scaling.centre[0, variable]) if centred else [values]
        return Limbs.of(parts, -int(scaling.exponent[variable])).truncate(most_limbs)

    def evaluate(feature: Feature, centred: Powers) -> Limbs:
        factors = [power_of(*pair, centred=True) for pair in centred]
        factors += [power_of(*pair, centred=False) for pair in divide(feature.powers, centred)]
        column = reduce(mul, factors or [Limbs.of([np.ones(rows.values.shape[1])])])
        for category, level in feature.cell:
            names = batch.labels[basis.layout.design.categories[category].name].names
            code = names.index(level) if level in names else -1
            column = column.keep_rows(rows.codes[category] == code)
        return column.truncate(most_limbs)

    columns = list(map(evaluate, basis.features, basis.centred))
    weighted = columns if weights is None else [column * weights for column in columns]
    return inner_products(weighted, columns)
