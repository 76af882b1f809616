"""The features that a summary holds: a design's terms, every lower power of them, and every level."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Kind
from kaiki.errors import LimitError, quoted
from kaiki.formula.design import Design, Feature, Powers
from kaiki.formula.terms import MAX_FEATURES, MAX_WIDTH
from kaiki.numerics.arrays import Ints
from kaiki.numerics.double_double import Reals, joined

_MOST_PRODUCTS = 50_000_000

# For some interactions of categories, the combinations of their levels that occur.
Combinations: TypeAlias = Mapping[tuple[int, ...], Iterable[tuple[str, ...]]]


def degree(powers: Powers) -> int:
    return sum([power for _, power in powers])


def binomials(powers: Powers) -> list[tuple[Powers, Powers, int]]:
    """The terms of the product of (z + d)^power: the powers of z, the powers of d, and how many there are."""
    terms: list[tuple[Powers, Powers, int]] = [((), (), 1)]
    for variable, power in powers:
        factor: list[tuple[Powers, Powers, int]] = [(((variable, power),), (), 1)]
        for k in range(power - 1, 0, -1):
            factor.append((((variable, k),), ((variable, power - k),), math.comb(power, k)))
        factor.append(((), ((variable, power),), 1))
        terms = [
            (z + more_z, d + more_d, n * m) for z, d, n in terms for more_z, more_d, m in factor
        ]
    return terms


def times(powers: Powers, other: Powers, exponent: int = 1) -> Powers:
    """The monomial powers * other^exponent."""
    if not other:
        return powers
    result = dict(powers)
    for variable, power in other:
        result[variable] = result.get(variable, 0) + exponent * power
    return tuple(sorted([pair for pair in result.items() if pair[1]]))


def ordered(levels: Sequence[str], kind: Kind) -> tuple[str, ...]:
    """Levels in code-point order, or in numeric order when C() was given numbers."""
    numeric = kind is Kind.LEVEL and all(level.lstrip("-")[:1].isdigit() for level in levels)
    try:
        return tuple(sorted(sorted(levels), key=float) if numeric else sorted(levels))
    except ValueError:
        return tuple(sorted(levels))


class Block(NamedTuple):
    """The features that share a set of categories: each monomial in turn, on each cell in turn."""

    categories: tuple[int, ...]
    monomials: list[int]
    cells: int
    start: int

    def positions(self) -> Ints:
        """Where its features stand, by monomial and cell."""
        return self.start + np.arange(len(self.monomials) * self.cells).reshape(
            len(self.monomials), self.cells
        )


@dataclass(frozen=True)
class Layout:
    """Shifting a variable mixes each power with the lower ones, so only this closed set can be re-centred."""

    design: Design
    levels: tuple[tuple[str, ...], ...]
    monomials: dict[Powers, int]  # 1, each variable, then the higher products
    blocks: list[Block]  # the first has no category, and all the monomials
    combinations: dict[
        tuple[int, ...], tuple[tuple[str, ...], ...]
    ]  # the first category varies fastest

    @staticmethod
    def of(
        design: Design,
        levels: Sequence[Sequence[str]],
        most: int = MAX_FEATURES,
        *,
        combinations: Combinations | None = None,
    ) -> "Layout":
        """An interaction that is among the `combinations` has only those cells, and any other has all."""
        advice = _advice(design, levels)
        used: dict[tuple[int, ...], set[Powers]] = {(): set()}
        for powers, categories in design.terms:
            if categories or degree(powers) > 1:
                check_width(math.prod([power + 1 for _, power in powers]), most, advice)
                used.setdefault(categories, set()).update(
                    [kept for kept, _, _ in binomials(powers)]
                )
                check_width(len(used[categories]), most, advice)
        higher = sorted(
            (degree(powers), powers) for powers in set().union(*used.values()) if degree(powers) > 1
        )
        every = [
            (),
            *[((variable, 1),) for variable in range(len(design.variables))],
            *[p for _, p in higher],
        ]
        monomials = {powers: i for i, powers in enumerate(every)}
        used[()] = set(every)
        in_order = tuple(
            ordered(found, kind) for found, (_, kind) in zip(levels, design.categories, strict=True)
        )
        blocks, size, size_of_all = [], 0, 0
        held = {}
        for categories, members in used.items():
            count = math.prod([len(levels[category]) for category in categories])
            size_of_all += len(members) * count
            check_width(size_of_all, MAX_WIDTH, advice)
            if combinations is not None and categories in combinations:
                held[categories] = _in_order(
                    combinations[categories], [in_order[i] for i in categories]
                )
                count = len(held[categories])
            blocks.append(
                Block(categories, sorted([monomials[powers] for powers in members]), count, size)
            )
            size += len(members) * count
        check_width(size + design.matrix_width, most, advice)
        return Layout(design, in_order, monomials, blocks, held)

    def joined(self, other: "Layout") -> "Layout":
        """With the levels and cells of both."""
        if self.has_cells_of(other):
            return self
        levels = [
            list({*ours, *theirs}) for ours, theirs in zip(self.levels, other.levels, strict=True)
        ]
        combinations = {
            categories: {*self.cell_labels(categories), *other.cell_labels(categories)}
            for categories in interactions(self.design)
        }
        return Layout.of(self.design, levels, combinations=combinations)

    def has_cells_of(self, other: "Layout") -> bool:
        """Whether the two have the same levels and combinations of levels."""
        return self.levels == other.levels and self.combinations == other.combinations

    def cell_labels(self, categories: tuple[int, ...]) -> Sequence[tuple[str, ...]]:
        """The levels in each cell of a block, in order."""
        if categories in self.combinations:
            return self.combinations[categories]
        return [labels[::-1] for labels in product(*[self.levels[i] for i in reversed(categories)])]

    @property
    def size(self) -> int:
        """How many features there are."""
        last = self.blocks[-1]
        return last.start + len(last.monomials) * last.cells

    @cached_property
    def terms(self) -> list[Feature]:
        """The model's own features, one for each coefficient."""
        return self.design.features(self.levels)

    @cached_property
    def index(self) -> dict[Feature, int]:
        """Every feature and its position."""
        every = list(self.monomials)
        features = []
        for block in self.blocks:
            found = [
                tuple(zip(block.categories, x, strict=True))
                for x in self.cell_labels(block.categories)
            ]
            features += [
                Feature(every[monomial], cell) for monomial in block.monomials for cell in found
            ]
        return {feature: i for i, feature in enumerate(features)}

    def cell_codes(self, categories: tuple[int, ...], codes: Sequence[Ints]) -> Ints:
        """Each row's cell in the block of some categories, or -1 for a combination that it lacks."""
        cell = grid_codes([codes[i] for i in categories], [len(self.levels[i]) for i in categories])
        return self._cell_in_grid[categories][cell] if categories in self.combinations else cell

    @cached_property
    def _cell_in_grid(self) -> dict[tuple[int, ...], Ints]:
        """For each interaction, the cell of every possible combination of its levels, or -1."""
        tables = {}
        for categories, held in self.combinations.items():
            levels = [self.levels[i] for i in categories]
            tables[categories] = np.full(math.prod(map(len, levels)), -1)
            tables[categories][_places_in_grid(held, levels)] = np.arange(len(held))
        return tables

    @cached_property
    def factors(self) -> list[tuple[int, int]]:
        """For each higher monomial, the two earlier ones that it is the product of."""
        higher = list(self.monomials)[1 + len(self.design.variables) :]
        return [
            (self.monomials[times(powers, ((powers[-1][0], 1),), -1)], 1 + powers[-1][0])
            for powers in higher
        ]

    def raised(self, linear: Reals) -> Reals:
        """One row for each monomial, given the rows for 1 and each variable."""
        if not self.factors:
            return linear
        rows = [linear[i : i + 1] for i in range(linear.shape[0])]
        for a, b in self.factors:
            rows.append(rows[a] * rows[b])
        return joined(rows)


def interactions(design: Design) -> list[tuple[int, ...]]:
    """Each set of two or more categories that make a term together."""
    return list(dict.fromkeys(term.categories for term in design.terms if len(term.categories) > 1))


def grid_codes(codes: Sequence[Ints], sizes: Sequence[int]) -> Ints:
    """Number each combination of some codes, with the first varying fastest."""
    result = codes[-1]
    for column, size in zip(codes[-2::-1], sizes[-2::-1], strict=True):
        result = result * size + column
    return result


def _places_in_grid(cells: Sequence[tuple[str, ...]], levels: Sequence[Sequence[str]]) -> Ints:
    codes = []
    for i, names in enumerate(levels):
        code_of = {name: code for code, name in enumerate(names)}
        codes.append(np.array([code_of[cell[i]] for cell in cells], np.intp))
    return grid_codes(codes, [len(names) for names in levels])


def _in_order(
    cells: Iterable[tuple[str, ...]], levels: Sequence[Sequence[str]]
) -> tuple[tuple[str, ...], ...]:
    distinct = list(set(cells))
    return tuple(distinct[i] for i in np.argsort(_places_in_grid(distinct, levels)).tolist())


class TooWideError(LimitError):
    """More columns than a summary holds. A plain fit goes on without one."""


def check_width(size: int, most: int = MAX_WIDTH, advice: str = "Use fewer terms.") -> None:
    if size > most:
        limit = f"the limit is {MAX_WIDTH:,}"
        if size <= MAX_WIDTH:
            limit = f"the limit for updates, merges, groups and clusters is {most:,}"
        error = LimitError if size > MAX_WIDTH else TooWideError
        raise error(f"The model needs at least {size:,} columns of numbers; {limit}. {advice}")


def check_keys(count: int, layout: Layout) -> None:
    if count * layout.size**2 > _MOST_PRODUCTS:
        keys = "groups" if layout.design.by else "folds"
        raise LimitError(
            f"{count:,} {keys} of {layout.size:,} columns of numbers are past the limit: the {keys} times the square "
            f"of the columns may be {_MOST_PRODUCTS:,}. Use fewer {keys} or terms."
        )


def _advice(design: Design, levels: Sequence[Sequence[str]]) -> str:
    if levels and len(most := max(levels, key=len)) > 50:
        name = quoted(design.categories[levels.index(most)].name)
        return (
            f"Column {name} has at least {len(most):,} levels: leave it out, or group its levels."
        )
    return "Use fewer terms."
