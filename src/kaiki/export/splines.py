"""Splines as plain arithmetic: a cubic for each interval between knots, and a line at each end."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from kaiki.formula.design import Cell
from kaiki.formula.expression import Call, Chain, Expression, Number, Power, Spline
from kaiki.numerics.splines import spline_cubics
from kaiki.view.equation import Part

_ZERO = Number(0)


class Piece(NamedTuple):
    coefficient: float
    base: Expression
    power: int
    is_tail: bool  # whether it is a line beyond an end. Any other base runs from 0 to 1

    @property
    def factor(self) -> Expression:
        return self.base if self.power == 1 else Power(self.base, Number(self.power))


def split_spline(spline: Spline) -> Iterator[Piece]:
    """Yield the pieces that add up to one column of a spline."""
    knots = spline.knots
    if spline.term == 1:
        before = Call("min", (_subtract(spline.argument, knots[0]), _ZERO))
        yield Piece(1.0, before, power=1, is_tail=True)
    cubics = spline_cubics(knots)[spline.term - 1].tolist()
    for (start, end), cubic in zip(pairwise(knots), cubics, strict=True):
        if any(cubic):
            share = Chain(_subtract(spline.argument, start), (("/", Number(end - start)),))
            t = Call("min", (Call("max", (share, _ZERO)), Number(1)))
            for power, coefficient in enumerate(cubic, 1):
                if coefficient:
                    yield Piece(coefficient, t, power=power, is_tail=False)
    if spline.term == len(knots) - 1:
        after = Call("max", (_subtract(spline.argument, knots[-1]), _ZERO))
        yield Piece(1.0, after, power=1, is_tail=True)


def write_out(spline: Spline) -> Expression:
    first, *rest = [
        Chain(Number(piece.coefficient), (("*", piece.factor),)) for piece in split_spline(spline)
    ]
    return Chain(first, tuple(("+", product) for product in rest))


def collect_pieces(parts: Iterable[Part]) -> list[Part]:
    """Multiply out the splines, and add up the parts that then have the same factors.

    Neighbouring columns share their pieces, so this is a third as long as the columns written out.
    """
    collected: dict[tuple[tuple[Expression, ...], Cell], Part] = {}
    for whole in parts:
        for part in _multiply_out(whole):
            earlier = collected.get((part.factors, part.cell))
            if earlier is not None:
                part = earlier._replace(value=earlier.value + part.value)
            collected[part.factors, part.cell] = part
    return list(collected.values())


def _multiply_out(part: Part) -> Iterator[Part]:
    """Yield parts that add up to this one, and in which no factor is a spline less its centre."""
    for position, factor in enumerate(part.factors):
        match factor:
            case Spline() as spline:
                shift = 0.0
            case Chain(Spline() as spline, (("+" | "-" as sign, Number(centre)),)):
                shift = centre if sign == "+" else -centre
            case _:
                continue
        before = part.factors[:position]
        after = part.factors[position + 1 :]
        rise = float(spline_cubics(spline.knots)[spline.term - 1].sum())
        size = part.size / rise  # of the other factors
        yield from _multiply_out(Part(part.value * shift, before + after, part.cell, size))
        for piece in split_spline(spline):
            value = part.value * piece.coefficient
            factors = (*before, piece.factor, *after)
            yield from _multiply_out(
                Part(value, factors, part.cell, part.size if piece.is_tail else size)
            )
        return
    yield part


def _subtract(node: Expression, value: float) -> Expression:
    return Chain(node, (("-" if value >= 0 else "+", Number(abs(value))),))
