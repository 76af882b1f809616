"""Algebra on monomials. One is written as (variable, power) pairs: x₀²·x₃ is ((0, 2), (3, 1))."""

import math
from collections.abc import Iterable, Sized
from functools import lru_cache
from typing import NamedTuple

from kaiki.formula.design import Powers


class BinomialTerm(NamedTuple):
    """One term, count · z^kept · d^shifted, of the product of powers of (z + d)."""

    kept: Powers
    shifted: Powers
    multiplicity: int


def degree(powers: Powers) -> int:
    return sum([power for _, power in powers])


def multiply(powers: Powers, other: Powers) -> Powers:
    result = dict(powers)
    for variable, power in other:
        result[variable] = result.get(variable, 0) + power
    return tuple(sorted([pair for pair in result.items() if pair[1]]))


def divide(powers: Powers, other: Powers) -> Powers:
    if not other:
        return powers
    if other == powers:
        return ()
    return multiply(powers, tuple([(variable, -power) for variable, power in other]))


@lru_cache(maxsize=1024)
def expand_shift(powers: Powers, shifted: Powers) -> tuple[BinomialTerm, ...]:
    """Multiply out a monomial in z, after z + d is put for z in its factor `shifted`.

    By the binomial theorem, z² with both powers shifted is z² + 2·z·d + d². With one shifted it is
    z² + z·d. The first term is always the monomial itself.
    """
    shifted_power = dict(shifted)
    terms = [BinomialTerm((), (), 1)]
    for variable, power in powers:
        most = shifted_power.get(variable, 0)
        factor = [
            (_single(variable, power - k), _single(variable, k), math.comb(most, k))
            for k in range(most + 1)
        ]
        terms = [
            BinomialTerm(z + more_z, d + more_d, count * more_count)
            for z, d, count in terms
            for more_z, more_d, more_count in factor
        ]
    return tuple(terms)


def _single(variable: int, power: int) -> Powers:
    return ((variable, power),) if power else ()


def has_products(terms: Iterable[tuple[Powers, Sized]]) -> bool:
    """Whether some term multiplies a variable by a variable or by a level."""
    return any(powers and degree(powers) + len(cell) > 1 for powers, cell in terms)
