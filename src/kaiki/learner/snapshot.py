"""A learner's state as a model, and back."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from kaiki.descent.settings import SGD, only_rate
from kaiki.errors import quoted
from kaiki.formula.design import INTERCEPT, Design, Term
from kaiki.kernels import learner_fields as at
from kaiki.learner.settings import LearnerSettings
from kaiki.learner.stream import Stream, Tally
from kaiki.learner.terms import CellIndex
from kaiki.model.building import Origin
from kaiki.model.fit import Fit, conventions_in_use
from kaiki.model.learner_state import LearnerState
from kaiki.model.notes import Note, NoteKind, describe_learner
from kaiki.numerics.arrays import Floats, Ints
from kaiki.solve.basis import Basis
from kaiki.solve.unmeasured import unmeasured_solution
from kaiki.summary.layout import Layout
from kaiki.summary.monomials import expand_shift
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import WHOLE_TABLE, ColumnStats, Summary

# Each term's coefficients, with one axis of all the levels for each of its categories.
Grids = dict[Term, Floats]


def to_fit(stream: Stream, origin: Origin) -> Fit:
    """Return the model that predicts as the stream does, on the levels that it has seen."""
    stream.release_memory()
    design = stream.design
    indices = stream.terms.indices
    levels: list[Any] = [list(indices[i,].columns) for i in range(len(design.categories))]
    layout = Layout.of(design, levels)
    cells = [_sort_cells(index, layout) for index in indices.values() if index.slots]
    places = [place for place, _ in cells]
    first_sparse = 1 + len(stream.terms.dense)
    order = [np.arange(first_sparse + design.matrix_width)]
    order += [first_sparse + columns.ravel() for _, columns in cells]
    table = stream.reorder_table(np.concatenate(order))
    table[at.STEP, first_sparse:] = 0  # each row sets these anew
    table[at.DRAG, first_sparse:] = 0
    table[at.LAG, :first_sparse] = 0

    solver = stream.settings.solver
    state = LearnerState(
        rate=only_rate(solver),
        decay=solver.decay,
        scale=solver.scale,
        half_life=stream.settings.half_life,
        totals=stream.totals.copy(),
        table=table,
        slot_squares=stream.slot_squares.copy(),
        cells=places,
    )
    summary = _summarise(stream, layout, places)
    grids = _fill_grids(stream, layout, state)
    matrix_coef = table[at.AVERAGE, first_sparse:][: design.matrix_width]
    working = np.append(_drop_baselines(design, grids), matrix_coef)
    written = working
    if stream.terms.centres_variables:
        written = _drop_baselines(design, _uncentre(grids, stream.terms.origin))

    terms = layout.terms
    centred = [term.powers if stream.terms.centres_variables else () for term in terms]
    basis = Basis(
        layout=layout,
        scaling=summary.scaling,
        features=[*terms, design.target],
        centred=[*centred, ()],
    )
    target_square = stream.totals[at.TARGET_SQUARES] / stream.totals[at.TOTAL_WEIGHT]
    if not design.intercept:
        target_square += stream.totals[at.TARGET_MEAN] ** 2
    error = stream.mean_square_error
    solution = unmeasured_solution(
        basis,
        working=working,
        written=written,
        mean_square=target_square if math.isnan(error) else error,
        target_square=target_square,
    )
    notes = describe_learner(summary, math.sqrt(error), state.half_life)
    return Fit(
        formula=origin.formula,
        degree=stream.settings.degree,
        penalty=stream.settings.penalty,
        summary=summary,
        solutions=[solution],
        notes=(*origin.notes, *_describe_unseen_baselines(layout), *notes),
        conventions=conventions_in_use(origin.conventions, summary),
        files=origin.files,
        learner=state,
    )


def restore_stream(fit: Fit, state: LearnerState) -> Stream:
    design = fit.design
    settings = LearnerSettings(
        solver=SGD(state.rate, decay=state.decay, scale=state.scale),
        half_life=state.half_life,
        degree=fit.degree,
        intercept=design.intercept,
        penalty=fit.penalty,
    )
    stream = Stream(design, settings)
    all_places = iter(state.cells)
    for index in stream.terms.indices.values():
        levels = [fit.summary.layout.levels[i] for i in index.categories]
        keys = _name_cells(next(all_places), levels) if index.slots else levels[0]
        stream.terms.add_cells(index, keys)
    stream.terms.origin = fit.summary.scaling.centre[0].copy()
    stream.table = np.array(state.table, order="C")
    stream.totals = state.totals.copy()
    stream.slot_squares = state.slot_squares.copy()
    stats = fit.summary.stats
    stream.tally = Tally(np.vstack([stats.low, stats.high]), stats.dropped.copy())
    return stream


def start_from(stream: Stream, fit: Fit) -> None:
    """Give a new stream the coefficients of a fit with the same terms, and no category."""
    design = stream.design
    coef = fit.results.coef
    grids = {term: np.array(value) for term, value in zip(design.terms, coef, strict=False)}
    if stream.terms.centres_variables:
        stream.terms.origin[:-1] = fit.summary.scaling.centre[0, :-1]
        grids = _uncentre(grids, -stream.terms.origin)
    theta = np.append(list(grids.values()), coef[len(grids) :])
    stream.table[[at.THETA, at.AVERAGE], int(not design.intercept) :] = theta
    stream.totals[at.EARLIER_ROWS] = fit.summary.row_count


def _describe_unseen_baselines(layout: Layout) -> Iterator[Note]:
    """A fit refuses a baseline that no row has. In a stream it may still come."""
    for name, level in layout.design.baselines(layout.levels).items():
        wanted = layout.design.references.get(name, level)
        if wanted != level:
            yield Note(
                NoteKind.FIT,
                f"No row so far has {quoted(wanted)} in column {quoted(name)}. Until one does, the "
                f"baseline is {quoted(level)}.",
            )


def _sort_cells(index: CellIndex, layout: Layout) -> tuple[Ints, Ints]:
    """Return the cells' places in the grid of levels, rising, and their columns: (cells, slots)."""
    columns = index.columns
    if len(index.categories) == 1:
        levels = layout.levels[index.categories[0]]
        places = np.arange(len(levels))
        first = np.fromiter(map(columns.__getitem__, levels), np.intp, len(levels))
    else:
        codes = []
        for category, names in zip(index.categories, zip(*columns, strict=True), strict=True):
            code_of = {level: code for code, level in enumerate(layout.levels[category])}
            codes.append([code_of[name] for name in names])
        shape = [len(layout.levels[i]) for i in index.categories]
        unsorted = np.ravel_multi_index(tuple(np.array(codes)), shape, order="F")
        places = np.sort(unsorted)
        first = np.array(list(columns.values()))[unsorted.argsort()]
    return places, first[:, None] + np.arange(len(index.slots))


def _name_cells(places: Ints, levels: Sequence[Sequence[str]]) -> Sequence[Hashable]:
    codes = np.unravel_index(places, [len(own) for own in levels], order="F")
    names = [[own[i] for i in code.tolist()] for own, code in zip(levels, codes, strict=True)]
    return names[0] if len(levels) == 1 else list(zip(*names, strict=True))


def _summarise(stream: Stream, layout: Layout, places: Sequence[Ints]) -> Summary:
    filled = np.ones(layout.size, bool)
    with_slots = [among for among, index in stream.terms.indices.items() if index.slots]
    seen = dict(zip(with_slots, places, strict=True))
    for block in layout.blocks[1:]:
        filled[block.start : block.stop] = False
        filled[block.positions()[:, seen[block.categories]]] = True
    low, high = stream.tally.ranges.copy()
    origin = stream.terms.origin
    return Summary(
        layout=layout,
        keys=WHOLE_TABLE,
        scaling=Scaling(
            centre=origin[None].copy(), exponent=np.zeros(len(origin), np.intp), weight_exponent=0
        ),
        stats=ColumnStats(
            count=np.array([stream.row_count]),
            forgotten=np.zeros(1),
            log_weights=np.zeros(1),
            low=low[None],
            high=high[None],
            dropped=stream.tally.dropped.copy(),
        ),
        stored_gram=None,
        stored_filled=filled,
    )


def _fill_grids(stream: Stream, layout: Layout, state: LearnerState) -> Grids:
    """A cell that no row was in has the coefficient 0."""
    average = state.table[at.AVERAGE]
    grids = {Term(powers): np.array(average[j]) for j, powers in enumerate(stream.terms.dense, 1)}
    if stream.design.intercept:
        grids[INTERCEPT] = np.array(average[0] - np.sum(average * state.table[at.CENTRE]))

    start = 1 + len(stream.terms.dense)
    with_slots = [index for index in stream.terms.indices.values() if index.slots]
    for index, places in zip(with_slots, state.cells, strict=True):
        shape = [len(layout.levels[i]) for i in index.categories]
        stop = start + len(places) * len(index.slots)
        for slot, powers in enumerate(index.slots):
            grid = np.zeros(math.prod(shape))
            grid[places] = average[start + slot : stop : len(index.slots)]
            grids[Term(powers, index.categories)] = grid.reshape(shape, order="F")
        start = stop
    return grids


def _uncentre(grids: Grids, origin: Floats) -> Grids:
    """Multiply out each (x − origin)^k."""
    written: Grids = {term: np.zeros(grid.shape) for term, grid in grids.items()}
    for (powers, among), grid in grids.items():
        for lower, shifted, count in expand_shift(powers, powers):
            factor = math.prod((-origin[variable]) ** power for variable, power in shifted)
            written[Term(lower, among)] += count * factor * grid
    return written


def _drop_baselines(design: Design, grids: Grids) -> Floats:
    """Return the coefficients in the order of `Design.features`.

    Where a term drops a category's first level, that level's coefficient is taken from all the
    levels, and given to the term that covers the category.
    """
    grids = {term: grid.copy() for term, grid in grids.items()}
    covering = {term: term for term in design.terms}
    for term in design.terms:
        if len(term.categories) == 1:
            covering.setdefault(Term(term.powers), term)

    for term in sorted(design.terms, key=lambda term: -len(term.categories)):
        kept = []
        for axis, category in enumerate(term.categories):
            margin = Term(term.powers, tuple(i for i in term.categories if i != category))
            cover = covering.get(margin, term)
            kept.append(slice(None) if cover == term else slice(1, None))
            if cover != term:
                baseline = grids[term].take([0], axis)
                grids[term] -= baseline
                grids[cover] += baseline.squeeze(axis)
        if any(part.start for part in kept):
            grids[term] = grids[term][tuple(kept)]
    return np.concatenate([np.empty(0), *(grids[term].ravel("F") for term in design.terms)])
