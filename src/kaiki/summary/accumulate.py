"""From a batch of rows to its summary."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from kaiki.data import Batch, Labels
from kaiki.errors import PrecisionError
from kaiki.formula.design import Design
from kaiki.formula.rows import Rows, level_codes, observations
from kaiki.formula.terms import MAX_FEATURES, MAX_WIDTH
from kaiki.numerics.arrays import Ints
from kaiki.numerics.threads import map_threads, split_into_chunks
from kaiki.summary.direct import (
    KERNEL_ROUNDING,
    LEAST_ROWS,
    direct_summary,
    kernel_products,
    worth_compiling,
)
from kaiki.summary.frame import Frame, round_centre
from kaiki.summary.layout import Layout, check_keys, check_width, degree, interactions
from kaiki.summary.products import (
    ROUNDING,
    Precision,
    assembled,
    block_pairs,
    dense_piece,
    monomials,
    piece_by_cell,
    with_error,
)
from kaiki.summary.summary import Summary
from kaiki.summary.sums import Sums

_SAMPLE_ROWS = 256
_FEW_KEYS = 32


@np.errstate(all="ignore")
def summarise(
    design: Design,
    batch: Batch,
    precision: Precision,
    *,
    keys: Labels | None = None,
    near: Summary | None = None,
    compiled: bool = False,
) -> Summary:
    """The summary of a batch, with one entry for each of the `keys` that label its rows.

    It takes the centre of `near` where that is close enough, which makes adding the two cheap. `compiled` allows
    the Numba kernel, which takes half a second to load.
    """
    layout, key_count = layout_of(design, batch), 1 if keys is None else len(keys.names)
    check_keys(key_count, layout)
    sample = sampled(design, batch)
    frame = guess_frame(sample, len(design.variables), near, key_count)

    compiled = compiled and worth_compiling(batch.size, len(layout.monomials))

    def attempt(frame: Frame) -> Summary:
        summary = (
            direct_summary(layout, frame, batch, sample, precision)
            if compiled and keys is None
            else None
        )
        return summary or _chunked(layout, frame, batch, keys, precision, compiled)

    summary = attempt(frame)
    if (better := _corrected_frame(summary)) is not None:
        summary = attempt(better)
    return finite(summary).trimmed()


def skips_fine(design: Design, batch: Batch, *, compiled: bool) -> bool:
    """The kernel has nothing between the other two precisions, and on few rows a further attempt costs the most."""
    return not design.categories and (
        compiled or not worth_compiling(batch.size, len(design.terms))
    )


def finite(summary: Summary) -> Summary:
    if not np.isfinite(summary.products.hi).all():
        raise PrecisionError(
            "The values or weights span too wide a range for float64. Rescale the largest of them."
        )
    return summary


def sampled(design: Design, batch: Batch) -> Rows:
    step = max(1, batch.size // max(_SAMPLE_ROWS, 3 * len(design.variables)))
    return observations(design, batch, slice(0, batch.size, step), strict=False)


def layout_of(design: Design, batch: Batch) -> Layout:
    """With the levels, and the combinations of levels, that a batch has."""
    columns = [batch.labels[name] for name, _ in design.categories]
    levels = []
    for labels in columns:
        present = np.zeros(len(labels.names) + 1, dtype=bool)
        present[labels.codes] = True
        levels.append([labels.names[i] for i in np.flatnonzero(present[:-1]).tolist()])
    if not interactions(design):
        return Layout.of(design, levels)
    every = Layout.of(design, levels, MAX_WIDTH)
    codes = [
        place[labels.codes]
        for place, labels in zip(level_codes(design, every.levels, batch), columns, strict=True)
    ]
    combinations = {}
    for categories in interactions(design):
        complete = np.all([codes[i] >= 0 for i in categories], axis=0)
        cells = np.flatnonzero(np.bincount(every.cell_codes(categories, codes)[complete]))
        check_width(len(cells), MAX_FEATURES)
        found = np.unravel_index(cells, [len(levels[i]) or 1 for i in categories], order="F")
        names = [
            [every.levels[i][code] for code in own.tolist()]
            for i, own in zip(categories, found, strict=True)
        ]
        combinations[categories] = list(zip(*names, strict=True))
    return Layout.of(design, levels, combinations=combinations)


def guess_frame(sample: Rows, count: int, near: Summary | None = None, key_count: int = 1) -> Frame:
    values = sample.values[:count]
    if not values.size:
        return Frame(np.zeros((key_count, count)), np.zeros(count, np.intp), 0)
    weights = np.ones(values.shape[1]) if sample.weights is None else sample.weights
    largest = weights.max()
    shares = weights / largest
    shares /= shares.sum()
    low, high = values.min(axis=1), values.max(axis=1)
    mean = np.minimum(np.maximum(values @ shares, low), high)
    preferred = near.frame.centre[0] if near is not None else None
    centre = round_centre(mean, np.abs(values - mean[:, None]) @ shares, preferred)
    return Frame.around(
        centre[None].repeat(key_count, axis=0), low, high, math.frexp(largest)[1] // 2
    )


def _corrected_frame(summary: Summary) -> Frame | None:
    """A better frame, if the sample put the centre far from some key's rows or missed their size by far."""
    frame, count = summary.frame, len(summary.frame.exponent)
    low, high = summary.low[:, :count], summary.high[:, :count]
    astray = (low <= high) & (
        np.maximum(high - frame.centre, frame.centre - low) > 4 * (high - low)
    )
    centre = frame.centre
    if astray.any():
        middle = np.where(low == high, low, round_centre(low / 2 + high / 2, high / 4 - low / 4))
        centre = np.where(astray, middle, centre)
    better = Frame.around(centre, low, high, frame.weight_exponent)
    top = degree(next(reversed(summary.layout.monomials)))
    return (
        better
        if astray.any() or np.abs(better.exponent - frame.exponent).max() * top > 200
        else None
    )


def _chunked(
    layout: Layout,
    frame: Frame,
    batch: Batch,
    keys: Labels | None,
    precision: Precision,
    compiled: bool,
) -> Summary:
    """Sum a batch in chunks that fit the processor's cache, one range of rows to a thread."""
    key_names = ("",) if keys is None else tuple(keys.names)
    key_count, pairs = len(key_names), block_pairs(layout)
    recode = level_codes(layout.design, layout.levels, batch)
    by_kernel = compiled and not layout.design.categories
    # The slices of the finer precisions take room too.
    width = (
        len(frame.exponent)
        if by_kernel
        else len(layout.monomials) * (1 if precision is Precision.FAST else 6)
    )

    # Summing key by key takes a call for each key, and summing by key one for each pair of monomials.
    apart = (
        1
        < key_count
        <= max(min(_FEW_KEYS, batch.size // LEAST_ROWS), len(layout.monomials) ** 2 // 8)
    )

    def sums_of(rows: Rows, frame: Frame, key: Ints | None) -> Sums:
        if by_kernel and key is None and rows.values.shape[1] >= LEAST_ROWS:
            return Sums.of(
                [kernel_products(layout, frame, rows.values, rows.weights, precision)],
                rows,
                None,
                1,
            )
        codes = rows.recode(recode)
        features, count = (
            monomials(layout, frame, rows.values, rows.weights, key, precision),
            len(frame.centre),
        )
        pieces = [dense_piece(features, precision)] if key is None else []
        pieces += [
            piece_by_cell(layout, pair, features, codes, (key, count), precision, compiled)
            for pair in pairs[len(pieces) :]
        ]
        return Sums.of(pieces, rows, key, count)

    def chunk_sums(span: slice) -> Sums:
        rows = observations(layout.design, batch, span)
        if keys is None or not apart:
            return sums_of(
                rows, frame, None if keys is None else keys.codes[rows.positions].astype(np.intp)
            )
        parts = [
            sums_of(
                rows.select(np.flatnonzero(keys.codes[rows.positions] == k)),
                replace(frame, centre=centre[None]),
                None,
            )
            for k, centre in enumerate(frame.centre)
        ]
        return Sums.stacked(
            parts,
            [len(left.monomials) * len(right.monomials) for left, right in pairs],
            rows.dropped,
        )

    @np.errstate(all="ignore")
    def range_sums(span: slice) -> Sums:
        return reduce(
            add, map(chunk_sums, split_into_chunks(span, width, key_count if apart else 1))
        )

    # A file's reader has threads of its own, and light work would only take turns with them.
    sums = reduce(
        add,
        map_threads(
            range_sums, batch.size, max(2048, 2**17 // width if compiled else 2**25 // width**2)
        ),
    )
    relative = max(ROUNDING[precision], KERNEL_ROUNDING[precision] if by_kernel else 0)
    products, error = with_error(
        layout, assembled(layout, sums.pieces, key_count), relative, precision
    )
    return Summary(
        layout,
        key_names,
        frame,
        products,
        error,
        sums.count,
        sums.log_weights,
        sums.low,
        sums.high,
        sums.dropped,
    )
