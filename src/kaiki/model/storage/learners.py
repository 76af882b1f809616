"""A learner's state as JSON values, and back."""

import math

import numpy as np

from kaiki.descent.settings import SGD, only_rate
from kaiki.kernels import learner_fields as at
from kaiki.model.learner_state import LearnerState
from kaiki.model.storage.values import Json, pack, require, unpack
from kaiki.numerics.arrays import Floats, Ints
from kaiki.summary.layout import Categories
from kaiki.summary.summary import Summary

_FIELDS = {
    "theta": at.THETA,
    "average": at.AVERAGE,
    "centre": at.CENTRE,
    "step": at.STEP,
    "drag": at.DRAG,
    "weight": at.WEIGHT,
    "sum": at.SUM,
    "squares": at.SQUARES,
    "seen_at": at.SEEN_AT,
}


def learner_to_json(state: LearnerState | None) -> Json | None:
    if state is None:
        return None
    return {
        "rate": state.rate,
        "decay": state.decay,
        "scale": state.scale,
        "half_life": state.half_life,
        "totals": pack(state.totals),
        "slot_squares": pack(state.slot_squares),
        "cells": [_pack_places(places) for places in state.cells],
        **{name: pack(_trim_zeros(state.table[field])) for name, field in _FIELDS.items()},
    }


def learner_from_json(saved: Json | None, summary: Summary) -> LearnerState | None:
    """The compiled update checks no index, so every size is checked here."""
    if saved is None:
        return None
    design = summary.design
    solver = SGD(saved["rate"], decay=saved["decay"], scale=saved["scale"])
    half_life = None if saved["half_life"] is None else float(saved["half_life"])
    require(summary.is_wide and (half_life is None or 1 <= half_life < math.inf))

    slot_counts: dict[Categories, int] = {(i,): 0 for i in range(len(design.categories))}
    for term in design.terms:
        if term.categories:
            slot_counts[term.categories] = slot_counts.get(term.categories, 0) + 1
    width = 1 + sum(bool(powers and not among) for powers, among in design.terms)
    width += design.matrix_width
    cells = []
    used = [among for among, count in slot_counts.items() if count]
    for among, text in zip(used, saved["cells"], strict=True):
        grid_size = math.prod(len(summary.layout.levels[i]) for i in among)
        if isinstance(text, str):
            places = unpack(text, -1).astype(np.intp)
        else:
            require(text <= grid_size)
            places = np.arange(text, dtype=np.intp)
        require((np.diff(places, prepend=-1, append=grid_size) > 0).all())
        require(len(among) > 1 or len(places) == grid_size)
        cells.append(places)
        width += len(places) * slot_counts[among]

    table = np.zeros((at.FIELD_COUNT, width))
    for name, field in _FIELDS.items():
        values = unpack(saved[name], -1)
        require(len(values) <= width)
        table[field, : len(values)] = values
    totals = unpack(saved["totals"], at.TOTAL_COUNT)
    require(totals[at.ROWS] == summary.row_count and totals[at.TOTAL_WEIGHT] > 0)
    return LearnerState(
        rate=only_rate(solver),
        decay=solver.decay,
        scale=solver.scale,
        half_life=half_life,
        totals=totals,
        table=table,
        slot_squares=unpack(saved["slot_squares"], sum(slot_counts.values())),
        cells=cells,
    )


def _pack_places(places: Ints) -> str | int:
    """The places 0, 1, 2 and so on, as a single category has them, are given by their count."""
    return len(places) if places[-1] == len(places) - 1 else pack(places.astype(np.float64))


def _trim_zeros(values: Floats) -> Floats:
    """Most fields are 0 for every level."""
    return values[: np.flatnonzero(values).max(initial=-1) + 1]
