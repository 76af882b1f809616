"""Least squares in exact fractions, written with no part of Kaiki."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


class Exact:
    """A column of floats held exactly, as Python integers over one power of two."""

    def __init__(self, numerators, exponent=0):
        self.numerators = numerators
        self.exponent = exponent

    @classmethod
    def of(cls, values):
        mantissa, exponent = np.frexp(np.asarray(values, float))
        least = int(exponent.min())
        return cls(
            np.ldexp(mantissa, 53).astype(np.int64).astype(object)
            << (exponent - least).astype(object),
            least - 53,
        )

    def __mul__(self, other):
        return Exact(self.numerators * other.numerators, self.exponent + other.exponent)

    def __pow__(self, power):
        return Exact(self.numerators**power, self.exponent * power)

    def dot(self, other):
        return Fraction(self.numerators @ other.numerators) * Fraction(2) ** (
            self.exponent + other.exponent
        )


def root(square):
    """The square root of a fraction that may be beyond the range of a float."""
    half = (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(square / Fraction(4) ** half), half)


@dataclass
class Answer:
    coef: np.ndarray
    stderr: np.ndarray
    sigma: float
    spreads: np.ndarray  # of each column and then of y
    aliased: list


def least_squares(columns, y, weights=None, *, intercept=True, repeats=1):
    """`repeats` stands for a table that holds each row that many times."""
    n = len(y.numerators if isinstance(y, Exact) else y)
    one = Exact(np.ones(n, dtype=object))
    every = [one, *(c if isinstance(c, Exact) else Exact.of(c) for c in [*columns, y])]
    weighted = every if weights is None else [Exact.of(weights) * column for column in every]
    size = len(every)
    upper = {
        (i, j): weighted[i].dot(every[j]) * repeats for i in range(size) for j in range(i, size)
    }
    full = np.array(
        [[upper[min(i, j), max(i, j)] for j in range(size)] for i in range(size)], dtype=object
    )
    squares = full.diagonal() - full[0] ** 2 / full[0, 0] if intercept else full.diagonal()
    skip = 0 if intercept else 1
    matrix = full[skip:, skip:].copy()
    aliased = []
    for k in range(len(matrix) - 1):  # the sweep operator
        pivot = matrix[k, k]
        row = matrix[k].copy()
        column = matrix[:, k].copy()
        if pivot == 0:
            aliased.append(k)
            continue
        matrix -= np.outer(column, row) / pivot
        matrix[k] = row / pivot
        matrix[:, k] = -column / pivot
        matrix[k, k] = 1 / pivot
    terms = range(len(matrix) - 1)
    df = n * repeats - len(terms) + len(aliased)
    variance = matrix[-1, -1] / df if df else None
    return Answer(
        np.array([0.0 if k in aliased else float(matrix[k, -1]) for k in terms]),
        np.array(
            [math.nan if k in aliased or not df else root(variance * matrix[k, k]) for k in terms]
        ),
        root(variance) if df else math.nan,
        np.array([root(square / (n * repeats)) for square in squares[skip:]]),
        aliased,
    )


def noted_sigma_bound(model):
    """The bound in a note that the residuals are too small to measure, or None."""
    found = re.search(r"sigma is at most (\S+)\.", " ".join(model.notes))
    return float(found[1]) if found else None


def assert_promise(model, answer, *, every_digit=False, sigma_bound=None):
    """The accuracy promise, as the manual states it.

    Where the rows cannot be summed again, a note may bound sigma instead: pass that bound.
    """
    assert list(model.aliased) == [model.terms[k] for k in answer.aliased]
    spreads = answer.spreads[:-1]
    spread = answer.spreads[-1]
    largest = max(np.max(np.abs(answer.coef) * spreads), spread)
    assert np.max(np.abs(model.coef - answer.coef) * spreads) <= 1e-10 * largest
    if every_digit:
        # A coefficient whose whole effect is 28 digits below y's spread may be given as 0.
        negligible = (model.coef == 0) & (np.abs(answer.coef) * spreads <= 1e-28 * spread)
        np.testing.assert_allclose(model.coef[~negligible], answer.coef[~negligible], rtol=2.3e-16)
    if sigma_bound is None:
        np.testing.assert_allclose(model.sigma, answer.sigma, rtol=1e-9, atol=1e-14 * spread)
    else:
        assert max(model.sigma, answer.sigma) <= sigma_bound
    if answer.sigma > 0 and model.sigma > 0:
        np.testing.assert_allclose(
            model.stderr / model.sigma, answer.stderr / answer.sigma, rtol=1e-9
        )
