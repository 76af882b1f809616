"""Which features a summary holds, and in what order.

A *feature* is one column of the design matrix: a monomial in the variables, on the rows of one
*cell* and 0 elsewhere. A cell is a combination of levels, and the empty cell is every row.

A summary holds more features than the model has terms. It keeps every level, so that any can be the
baseline. It also keeps every lower power, because moving a variable's centre mixes each power with
the lower ones. For `y ~ x^2 + g` the features are 1, x, y, x², g[a], g[b].
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from kaiki.data import Batch
from kaiki.errors import LimitError, quoted
from kaiki.formula.design import Design, Feature, Levels, Powers, Term
from kaiki.formula.rows import level_codes
from kaiki.formula.terms import MAX_FEATURES, MAX_WIDTH
from kaiki.numerics.arrays import Ints
from kaiki.numerics.reals import Real, concatenate
from kaiki.summary.monomials import degree, divide, expand_shift

Categories: TypeAlias = tuple[int, ...]  # positions in `Design.categories`
Combination: TypeAlias = tuple[str, ...]  # one level of each of some categories

_MOST_GRAM_ENTRIES = 50_000_000  # over all keys; each takes 24 bytes
_ROWS_TO_MEET_ALL = 2**14  # so many usually have every level, which spares a look at the rest
_MANY_LEVELS = 50  # a category with more is the likely cause of too wide a model


class Block(NamedTuple):
    """The features that share a set of categories: each monomial in turn, on each cell in turn."""

    categories: Categories
    monomials: Sequence[int]  # positions in `Layout.monomials`
    cell_count: int
    start: int  # the position of its first feature

    @property
    def stop(self) -> int:
        return self.start + len(self.monomials) * self.cell_count

    def positions(self) -> Ints:
        """Return where its features stand: (monomials, cells)."""
        return np.arange(self.start, self.stop).reshape(len(self.monomials), self.cell_count)


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """The features of one design on some levels. Fits of the same model share one."""

    design: Design
    levels: tuple[tuple[str, ...], ...]  # of each category, in order
    # The cells of each interaction of categories. One that is not listed has all possible cells.
    combinations: Mapping[Categories, tuple[Combination, ...]]
    # The position of each monomial: 1, each variable, the target, then the higher products.
    monomials: Mapping[Powers, int]
    blocks: Sequence[Block]  # the first has no category, and all the monomials

    @staticmethod
    def of(
        design: Design,
        levels: Levels,
        combinations: Mapping[Categories, Iterable[Combination]] | None = None,
    ) -> Layout:
        """Levels and combinations may come in any order."""
        given = tuple([(among, tuple(found)) for among, found in (combinations or {}).items()])
        is_large = len(design.terms) + sum(map(len, levels)) > MAX_FEATURES  # too large to keep
        arrange = _arrange_features if is_large else _recall_layout
        return arrange(design, tuple(map(tuple, levels)), given)

    @cached_property
    def size(self) -> int:
        """How many features there are."""
        return self.blocks[-1].stop

    @cached_property
    def terms(self) -> list[Feature]:
        """The model's own features, one for each coefficient. Empty cells are among them."""
        return self.design.features(self.levels)

    @cached_property
    def index(self) -> dict[Feature, int]:
        """The position of every feature."""
        monomials = list(self.monomials)
        features = []
        for block in self.blocks:
            cells = [
                tuple(zip(block.categories, combination, strict=True))
                for combination in self.cells_of(block.categories)
            ]
            features += [Feature(monomials[i], cell) for i in block.monomials for cell in cells]
        return {feature: position for position, feature in enumerate(features)}

    def cells_of(self, categories: Categories) -> Sequence[Combination]:
        """Return the cells of a block in order: the first category varies fastest, as in R."""
        if categories in self.combinations:
            return self.combinations[categories]
        slowest_first = [self.levels[i] for i in reversed(categories)]
        return [combination[::-1] for combination in product(*slowest_first)]

    def cell_codes(self, categories: Categories, codes: Sequence[Ints]) -> Ints:
        """Return each row's cell in a block, or -1 for a combination that the block lacks.

        `codes` gives each row's level in every category of the design.
        """
        sizes = [len(self.levels[i]) for i in categories]
        place = _place_in_grid([codes[i] for i in categories], sizes)
        return self._cell_at[categories][place] if categories in self.combinations else place

    @cached_property
    def _cell_at(self) -> dict[Categories, Ints]:
        """For each listed interaction, the cell at each place in the grid of all its levels."""
        grids = {}
        for categories, combinations in self.combinations.items():
            levels = [self.levels[i] for i in categories]
            grid = np.full(math.prod(map(len, levels)), -1)
            grid[_places_of(combinations, levels)] = np.arange(len(combinations))
            grids[categories] = grid
        return grids

    @cached_property
    def factors(self) -> list[tuple[int, int]]:
        """For each monomial of degree 2 or more, two earlier ones that it is the product of."""
        pairs = []
        for powers in list(self.monomials)[1 + len(self.design.variables) :]:
            last_variable = ((powers[-1][0], 1),)
            rest = divide(powers, last_variable)
            pairs.append((self.monomials[rest], self.monomials[last_variable]))
        return pairs

    @cached_property
    def highest_degree(self) -> int:
        return max(map(degree, self.monomials))

    def evaluate_monomials(self, linear: Real) -> Real:
        """Given a row for 1 and for each variable, return a row for each monomial."""
        if not self.factors:
            return linear
        rows = [linear[i : i + 1] for i in range(linear.shape[0])]
        for first, second in self.factors:
            rows.append(rows[first] * rows[second])
        return concatenate(rows)

    def has_same_cells(self, other: Layout) -> bool:
        return self.levels == other.levels and self.combinations == other.combinations

    def union(self, other: Layout) -> Layout:
        """Return the layout with the levels and cells of both."""
        if self.has_same_cells(other):
            return self
        levels = [list({*a, *b}) for a, b in zip(self.levels, other.levels, strict=True)]
        combinations = {
            among: [*self.cells_of(among), *other.cells_of(among)]
            for among in interactions(self.design)
        }
        return Layout.of(self.design, levels, combinations)

    @cached_property
    def is_wide(self) -> bool:
        """Whether it has too many features for a Gram matrix."""
        return self.size + self.design.matrix_width > MAX_FEATURES

    def require_room(self, key_count: int) -> None:
        """Refuse a layout that is past the limits for this many Gram matrices."""
        if self.is_wide:
            raise LimitError(
                f"The model needs at least {self.size + self.design.matrix_width:,} columns of the "
                "design matrix; the limit for updates, merges, groups, clusters and absorbed "
                f"effects is {MAX_FEATURES:,}. {_width_advice(self.design, self.levels)}"
            )
        if key_count * self.size**2 > _MOST_GRAM_ENTRIES:
            keys = "groups" if self.design.by else "folds"
            raise LimitError(
                f"{key_count:,} {keys} of {self.size:,} columns of the design matrix are past the "
                f"limit: the {keys} times the square of the columns may be {_MOST_GRAM_ENTRIES:,}. "
                f"Use fewer {keys} or terms."
            )


def find_layout(design: Design, batch: Batch) -> Layout:
    """Return the layout with the levels, and the combinations of levels, that a batch has."""
    columns = [batch.labels[column.name] for column in design.categories]
    levels = []
    for labels in columns:
        present = np.zeros(len(labels.names) + 1, dtype=bool)  # the last is for a missing label
        present[labels.codes[:: 1 + batch.size // _ROWS_TO_MEET_ALL]] = True
        if not present[:-1].all():
            present[labels.codes] = True
        levels.append([labels.names[i] for i in np.flatnonzero(present[:-1]).tolist()])
    full = Layout.of(design, levels)
    if not columns or not interactions(design):
        return full

    recodings = level_codes(design, full.levels, batch)
    codes = [recoding[labels.codes] for recoding, labels in zip(recodings, columns, strict=True)]
    combinations = {among: _find_combinations(full, among, codes) for among in interactions(design)}
    return Layout.of(design, levels, combinations)


def interactions(design: Design) -> list[Categories]:
    """Return each set of two or more categories that make a term together."""
    found = [term.categories for term in design.terms if len(term.categories) > 1]
    return list(dict.fromkeys(found))


def require_width(width: int, advice: str = "Use fewer terms.") -> None:
    """Refuse a model that is too wide for any solver."""
    if width > MAX_WIDTH:
        raise LimitError(
            f"The model needs at least {width:,} columns of the design matrix; the limit is "
            f"{MAX_WIDTH:,}. {advice}"
        )


def _arrange_features(
    design: Design,
    levels: Levels,
    combinations: Sequence[tuple[Categories, Sequence[Combination]]],
) -> Layout:
    monomials, members = _close_under_division(design.terms, len(design.variables))
    possible_cells = {among: math.prod([len(levels[i]) for i in among]) for among in members}
    width = sum([len(members[among]) * possible_cells[among] for among in members])
    require_width(width + design.matrix_width, _width_advice(design, levels))

    ordered = tuple(
        design.order_levels(column, found)
        for found, column in zip(levels, design.categories, strict=True)
    )
    cells = {
        among: _order_combinations(found, [ordered[i] for i in among])
        for among, found in combinations
        if among in members
    }
    blocks: list[Block] = []
    for among, own in members.items():
        cell_count = len(cells[among]) if among in cells else possible_cells[among]
        blocks.append(Block(among, own, cell_count, start=blocks[-1].stop if blocks else 0))
    return Layout(
        design=design, levels=ordered, combinations=cells, monomials=monomials, blocks=blocks
    )


_recall_layout = lru_cache(maxsize=16)(_arrange_features)


@lru_cache(maxsize=8)
def _close_under_division(
    terms: tuple[Term, ...], variable_count: int
) -> tuple[Mapping[Powers, int], Mapping[Categories, Sequence[int]]]:
    """Return every monomial that divides a term, and those that each set of categories needs."""
    needed: dict[Categories, set[Powers]] = {(): set()}
    for powers, categories in terms:
        require_width(math.prod([power + 1 for _, power in powers]))
        divisors = [term.kept for term in expand_shift(powers, powers)]
        needed.setdefault(categories, set()).update(divisors)
        require_width(len(needed[categories]))

    linear: list[Powers] = [((variable, 1),) for variable in range(variable_count)]
    higher = [powers for powers in set().union(*needed.values()) if degree(powers) > 1]
    higher.sort(key=lambda powers: (degree(powers), powers))
    positions = {powers: i for i, powers in enumerate([(), *linear, *higher])}
    needed[()] = set(positions)
    members = {among: sorted(map(positions.__getitem__, own)) for among, own in needed.items()}
    return positions, members


def _order_combinations(found: Iterable[Combination], levels: Levels) -> tuple[Combination, ...]:
    distinct = list(set(found))
    return tuple(distinct[i] for i in np.argsort(_places_of(distinct, levels)).tolist())


def _find_combinations(full: Layout, among: Categories, codes: Sequence[Ints]) -> list[Combination]:
    """Return the cells that some row is in, given a layout that has all possible cells."""
    complete = np.all([codes[i] >= 0 for i in among], axis=0)
    places = np.flatnonzero(np.bincount(full.cell_codes(among, codes)[complete]))
    columns = []
    for category in among:
        levels = full.levels[category]
        places, own = np.divmod(places, len(levels))
        columns.append([levels[code] for code in own.tolist()])
    return list(zip(*columns, strict=True))


def _places_of(combinations: Sequence[Combination], levels: Levels) -> Ints:
    """Return where each combination stands in the grid of all the levels."""
    codes = []
    for i, names in enumerate(levels):
        code_of = {name: code for code, name in enumerate(names)}
        codes.append(np.array([code_of[combination[i]] for combination in combinations], np.intp))
    return _place_in_grid(codes, [len(names) for names in levels])


def _place_in_grid(codes: Sequence[Ints], sizes: Sequence[int]) -> Ints:
    """Return codes[0] + sizes[0]·(codes[1] + sizes[1]·(...))."""
    place = codes[-1]
    for i in reversed(range(len(codes) - 1)):
        place = place * sizes[i] + codes[i]
    return place


def _width_advice(design: Design, levels: Levels) -> str:
    counts = [len(found) for found in levels]
    if max(counts, default=0) <= _MANY_LEVELS:
        return "Use fewer terms."
    name = quoted(design.categories[counts.index(max(counts))].name)
    return f"Column {name} has at least {max(counts):,} levels: leave it out, or group its levels."
