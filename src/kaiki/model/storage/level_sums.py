"""The sums of a summary's absorbed levels as JSON values, and back."""

from itertools import combinations

import numpy as np

from kaiki.model.storage.values import (
    Json,
    pack,
    pack_positions,
    read_texts,
    require,
    unpack,
    unpack_positions,
)
from kaiki.numerics.double_double import DoubleDouble
from kaiki.summary.absorbed.level_sums import LevelSums, has_one_large
from kaiki.summary.absorbed.pairs import Pairs
from kaiki.summary.layout import Layout


def level_sums_to_json(level_sums: LevelSums) -> Json:
    return {
        "levels": level_sums.levels,
        "sums": [_pack_halves(sums) for sums in level_sums.sums],
        "pairs": [_pairs_to_json(level_sums.pairs[among]) for among in sorted(level_sums.pairs)],
    }


def level_sums_from_json(saved: Json, layout: Layout) -> LevelSums:
    levels = [read_texts(names) for names in saved["levels"]]
    counts = [len(names) for names in levels]
    require(len(levels) == len(layout.design.absorbed) and has_one_large(counts))
    require(all(len(set(names)) == len(names) > 0 for names in levels))
    sums = [
        _unpack_halves(halves, layout.size, count)
        for halves, count in zip(saved["sums"], counts, strict=True)
    ]
    require(all((own.hi[0] > 0).all() for own in sums))
    pairs = {
        (a, b): _pairs_from_json(own, counts[a], counts[b])
        for (a, b), own in zip(combinations(range(len(levels)), 2), saved["pairs"], strict=True)
    }
    return LevelSums(levels=levels, sums=sums, pairs=pairs)


def _pairs_to_json(pairs: Pairs) -> Json:
    return {
        "first": pack_positions(pairs.first),
        "second": pack_positions(pairs.second),
        "weight": _pack_halves(pairs.weight),
    }


def _pairs_from_json(saved: Json, first_count: int, second_count: int) -> Pairs:
    first = unpack_positions(saved["first"], first_count)
    second = unpack_positions(saved["second"], second_count)
    require(len(first) == len(second))
    return Pairs(first, second, _unpack_halves(saved["weight"], len(first)))


def _pack_halves(values: DoubleDouble) -> list[str]:
    """Low halves that are all 0, as those of counts are, are left empty."""
    return [pack(values.hi), pack(values.lo) if values.lo.any() else ""]


def _unpack_halves(halves: list[str], *shape: int) -> DoubleDouble:
    high, low = halves
    return DoubleDouble(unpack(high, *shape), unpack(low, *shape) if low else np.zeros(shape))
