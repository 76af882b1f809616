"""Stochastic descent on rows as they come. Importing this module loads Numba.

The update is that of `sgd_rule`. A fit measures its columns before it starts, and a stream cannot,
so here each coefficient's centre and step size follow running sums (as in Ross, Mineiro and
Langford, 2013). With no rate given, a coefficient that has been in n rows moves at the rate

    max(1/(n + 1), least rate).

While the first is greater, a level's coefficient is the mean of its residuals, pulled a little
toward 0. After that it wanders, and the model takes its running average (Shamir and Zhang, 2013).
Whatever is done only now and then goes by the row's number, so batches do not change the result.
"""

import math

from kaiki.kernels import learner_fields as at
from kaiki.kernels.sgd import OPTIONS
from kaiki.kernels.sgd_rule import (
    Coefficients,
    EncodedRows,
    cap,
    centred,
    evaluate,
    fetch,
    move,
    sparse_entries,
    sparse_position,
)
from kaiki.kernels.simd import compiled
from kaiki.numerics.arrays import Floats

_STEP_SHARE = 0.5  # at the least rate, a step first goes this far toward fitting its row
_SLOWING_ROWS = 1_000.0  # the least rate then falls as (1 + rows/this)^(-1/4)
_HARMLESS_OVERSHOOTS = 50.0  # this many halve it
_RECENCY = 3.0  # in the average, the θ after row t counts in proportion to t^(this − 1)
_LEAST_ROWS_FOR_VARIANCE = 4  # fewer may be close by chance, which would make the step huge
# Dense columns are rescaled after each of the first so many rows, and then once in so many.
_REFRESH_ROWS = 64
_OUTLYING = 100.0  # a value with this many times the squares of all before it starts a new average
_LEAST_SQUARE = 1e-290  # whose reciprocal is finite. A column that stops varying can fade below it
# A fixed rate has diverged if it overshoots a row whose squared error is this many times y².
_BLOW_UP = 1e12
_ROWS_AHEAD = 4

_part = compiled(forceinline=True, **OPTIONS)


@compiled(**OPTIONS)
def learn(
    rows: EncodedRows,
    table: Floats,
    totals: Floats,
    settings: Floats,
    slot_squares: Floats,
    ranges: Floats,
) -> int:
    """Learn some rows in order. Returns the row at which it diverged or overflowed, or −1.

    The weights are as the user gave them. Where every row has the same sparse slots, `slot_squares`
    is each one's Σw·x². `ranges` is (2, dense columns + 1) or empty: the least and the greatest
    value of each dense column and of the target.
    """
    state = _view_coefficients(table, settings)
    is_untuned = settings[at.RATE] == 0
    fade = math.exp(settings[at.LOG_FADE])
    for row in range(len(rows.target)):
        weight = rows.weights[row] if len(rows.weights) else 1.0
        target = rows.target[row]
        _fetch_levels(rows, min(row + _ROWS_AHEAD, len(rows.target) - 1), table)
        if totals[at.ROWS] == 0:
            _start(rows, row, table, totals, settings)
        error = _predict(rows, row, table) - target
        _add_to_totals(rows, row, totals, weight, error, fade)
        _rescale_sparse(rows, row, table, totals, settings, slot_squares, weight, fade)

        fitted, length = evaluate(rows, row, state)
        gain = weight * totals[at.COUNT] / totals[at.TOTAL_WEIGHT]
        if is_untuned:
            totals[at.OVERSHOOTS] *= fade
            if gain * length > 1 and _row_count(totals) * totals[at.LEAST_RATE] > 1:
                _count_overshoot(rows, row, table, totals, gain, length)
            gain = cap(gain, length)
        else:
            gain *= settings[at.RATE] / (1 + settings[at.DECAY] * (totals[at.ROWS] - 1))
            if gain * length > 2 and error * error > _BLOW_UP * _target_square(totals):
                return row
        move(rows, row, state, gain, fitted - target, 0.0)

        is_outlying = is_untuned and length > _OUTLYING
        if is_outlying:
            _restart_averages(rows, row, table, weight)
        _average(rows, row, table, totals, settings)
        _add_dense(rows, row, table, ranges, weight, fade)
        number = int(totals[at.ROWS])
        if is_outlying or number < _REFRESH_ROWS or number % _REFRESH_ROWS == 0:
            _rescale_dense(rows.dense_count, table, totals, settings)
        if not abs(totals[at.ERROR_SQUARES] + totals[at.TARGET_SQUARES] + length) < math.inf:
            return row
    for j in range(1 + rows.dense_count):
        if not abs(table[at.AVERAGE, j] + table[at.SQUARES, j]) < math.inf:
            return len(rows.target) - 1
    return -1


@compiled(**OPTIONS)
def predict(rows: EncodedRows, table: Floats, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = _predict(rows, row, table)


@_part
def _view_coefficients(table: Floats, settings: Floats) -> Coefficients:
    pull = table[at.PULL][: table.shape[1] if settings[at.RIDGE] else 0]
    return Coefficients(
        theta=table[at.THETA],
        centre=table[at.CENTRE],
        step=table[at.STEP],
        pull=pull,
        drag=table[at.DRAG],
        lag=table[at.LAG],
        is_raw=False,
    )


@_part
def _row_count(totals: Floats) -> float:
    """Return how many rows θ was learned from, with those of any earlier fit."""
    return float(totals[at.COUNT] + totals[at.EARLIER_ROWS])


@_part
def _target_square(totals: Floats) -> float:
    variance = totals[at.TARGET_SQUARES] / totals[at.TOTAL_WEIGHT]
    return float(variance + totals[at.TARGET_MEAN] ** 2)


@_part
def _predict(rows: EncodedRows, row: int, table: Floats) -> float:
    cells = rows.cells[row * rows.pitch :]
    average = table[at.AVERAGE][1:]
    centre = table[at.CENTRE][1:]
    total = 0.0
    for j in range(rows.dense_count):
        total += average[j] * centred(cells[j], centre[j])
    for entry in sparse_entries(rows, row):
        total += table[at.AVERAGE, sparse_position(rows, entry)] * rows.values[entry]
    return float(total + table[at.AVERAGE, 0])


@_part
def _fetch_levels(rows: EncodedRows, row: int, table: Floats) -> None:
    for entry in sparse_entries(rows, row):
        for field in (at.THETA, at.STEP, at.AVERAGE, at.WEIGHT, at.SQUARES):
            fetch(table[field], sparse_position(rows, entry), 1)


@_part
def _start(rows: EncodedRows, row: int, table: Floats, totals: Floats, settings: Floats) -> None:
    """The first row gives the first centres."""
    if settings[at.SCALES] and settings[at.INTERCEPT]:
        for j in range(1, 1 + rows.dense_count):
            table[at.CENTRE, j] = rows.cells[row * rows.pitch + j - 1]
            table[at.THETA, 0] += table[at.THETA, j] * table[at.CENTRE, j]
    table[at.AVERAGE, 0] = table[at.THETA, 0]
    if settings[at.RATE] == 0 and settings[at.INTERCEPT] and not totals[at.EARLIER_ROWS]:
        table[at.THETA, 0] = rows.target[row]
    table[at.STEP, 0] = settings[at.INTERCEPT]
    if settings[at.RATE] == 0:
        table[at.STEP, 0] /= 1 + totals[at.EARLIER_ROWS]
    for j in range(1, 1 + rows.dense_count):
        table[at.STEP, j] = 1 - settings[at.SCALES]
    totals[at.LEAST_RATE] = _STEP_SHARE


@_part
def _add_to_totals(
    rows: EncodedRows, row: int, totals: Floats, weight: float, error: float, fade: float
) -> None:
    if totals[at.ROWS] > 0:
        totals[at.ERROR_WEIGHT] = fade * totals[at.ERROR_WEIGHT] + weight
        totals[at.ERROR_SQUARES] = fade * totals[at.ERROR_SQUARES] + weight * error * error
    totals[at.ROWS] += 1
    totals[at.COUNT] = fade * totals[at.COUNT] + 1
    totals[at.TOTAL_WEIGHT] = fade * totals[at.TOTAL_WEIGHT] + weight
    totals[at.NONZEROS] = fade * totals[at.NONZEROS] + len(sparse_entries(rows, row))

    share = weight / totals[at.TOTAL_WEIGHT]
    totals[at.UNEVENNESS] = fade * totals[at.UNEVENNESS] + (share * totals[at.COUNT]) ** 2
    deviation = centred(rows.target[row], totals[at.TARGET_MEAN])
    totals[at.TARGET_MEAN] += share * deviation
    added = weight * (1 - share) * deviation * deviation
    totals[at.TARGET_SQUARES] = fade * totals[at.TARGET_SQUARES] + added


@_part
def _rescale_sparse(
    rows: EncodedRows,
    row: int,
    table: Floats,
    totals: Floats,
    settings: Floats,
    slot_squares: Floats,
    weight: float,
    fade: float,
) -> None:
    """Add the row to its sparse columns' sums, and give them their step sizes."""
    total_weight = totals[at.TOTAL_WEIGHT]
    for slot, entry in enumerate(sparse_entries(rows, row)):
        j = sparse_position(rows, entry)
        x = rows.values[entry]
        if len(slot_squares):
            slot_squares[slot] = fade * slot_squares[slot] + weight * x * x
        if x * x == 0:
            continue
        if settings[at.LOG_FADE]:
            faded = math.exp(settings[at.LOG_FADE] * (totals[at.ROWS] - table[at.SEEN_AT, j]))
            table[at.SEEN_AT, j] = totals[at.ROWS]
            for field in (at.WEIGHT, at.SUM, at.SQUARES):
                table[field, j] *= faded

        # A slope that was learned from far smaller values would be far too large for this one.
        earlier = table[at.SQUARES, j] * _OUTLYING
        if settings[at.RATE] == 0 and table[at.WEIGHT, j] * x * x > earlier > 0:
            table[at.THETA, j] *= earlier / (table[at.WEIGHT, j] * x * x)
            table[at.AVERAGE, j] = table[at.THETA, j]
        table[at.WEIGHT, j] += weight
        table[at.SQUARES, j] += weight * x * x
        mean_square = table[at.SQUARES, j] / table[at.WEIGHT, j]  # where it is not 0

        drag = 0.0
        if settings[at.RIDGE]:
            table[at.SUM, j] += weight * x
            mean = table[at.SUM, j] / total_weight
            drag = _find_drag(table[at.SQUARES, j] / total_weight, mean, settings)
            table[at.DRAG, j] = drag
        if settings[at.RATE]:
            step = total_weight / table[at.SQUARES, j] if settings[at.SCALES] else 1.0
            table[at.STEP, j] = step / (1 + settings[at.RATE] * step * mean_square * drag)
            continue
        # A rare level's own values say little about their size, but its slot's say more.
        usual = slot_squares[slot] / total_weight if len(slot_squares) else 0.0
        squares = table[at.SQUARES, j] * _row_count(totals) / total_weight
        step = max(1 / (squares + max(mean_square, usual)), totals[at.LEAST_RATE] / mean_square)
        table[at.STEP, j] = step / (1 + drag)


@_part
def _find_drag(mean_square: float, mean: float, settings: Floats) -> float:
    """Return a coefficient's ridge over its column's mean square, as `sgd_rule.move` takes it."""
    variance = max(mean_square - mean * mean, 0.0)
    size = variance if settings[at.STANDARDIZE] else 1.0
    return float(settings[at.RIDGE] * size / mean_square)


@_part
def _count_overshoot(
    rows: EncodedRows, row: int, table: Floats, totals: Floats, gain: float, length: float
) -> None:
    """New levels are meant to take long steps, so they do not count."""
    for entry in sparse_entries(rows, row):
        length -= table[at.STEP, sparse_position(rows, entry)] * rows.values[entry] ** 2
    if gain * length > 1:
        totals[at.OVERSHOOTS] += 1


@_part
def _restart_averages(rows: EncodedRows, row: int, table: Floats, weight: float) -> None:
    """A row far outside a column's range tells more of its slope than all the rows before it."""
    for j in range(1, 1 + rows.dense_count):
        x = centred(rows.cells[row * rows.pitch + j - 1], table[at.CENTRE, j])
        if weight * x * x > _OUTLYING * table[at.SQUARES, j]:
            table[at.AVERAGE, j] = table[at.THETA, j]


@_part
def _average(rows: EncodedRows, row: int, table: Floats, totals: Floats, settings: Floats) -> None:
    theta = table[at.THETA]
    average = table[at.AVERAGE]
    if settings[at.RATE]:
        for j in range(1 + rows.dense_count):
            average[j] = theta[j]
        for entry in sparse_entries(rows, row):
            average[sparse_position(rows, entry)] = theta[sparse_position(rows, entry)]
        return

    # Once rows fade, that alone must set how long the average remembers.
    recency = 1 + (_RECENCY - 1) * max(1 + totals[at.COUNT] * settings[at.LOG_FADE], 0.0)
    settling = 1 / totals[at.LEAST_RATE]
    share = recency / (recency + max(_row_count(totals) - settling, 0.0))
    for j in range(1 + rows.dense_count):
        average[j] += share * centred(theta[j], average[j])
    for entry in sparse_entries(rows, row):
        if rows.values[entry]:
            j = sparse_position(rows, entry)
            count = table[at.WEIGHT, j] * _row_count(totals) / totals[at.TOTAL_WEIGHT]
            share = recency / (recency + max(count - settling, 0.0))
            average[j] += share * centred(theta[j], average[j])


@_part
def _add_dense(
    rows: EncodedRows, row: int, table: Floats, ranges: Floats, weight: float, fade: float
) -> None:
    cells = rows.cells[row * rows.pitch :]
    centre = table[at.CENTRE][1:]
    sums = table[at.SUM][1:]
    squares = table[at.SQUARES][1:]
    for j in range(rows.dense_count):
        x = centred(cells[j], centre[j])
        sums[j] = fade * sums[j] + weight * x
        squares[j] = fade * squares[j] + weight * x * x
    if len(ranges):
        low = ranges[0]
        high = ranges[1]
        for j in range(rows.dense_count):
            low[j] = cells[j] if cells[j] < low[j] else low[j]
            high[j] = cells[j] if cells[j] > high[j] else high[j]
        low[rows.dense_count] = min(low[rows.dense_count], rows.target[row])
        high[rows.dense_count] = max(high[rows.dense_count], rows.target[row])


@_part
def _rescale_dense(dense_count: int, table: Floats, totals: Floats, settings: Floats) -> None:
    """Move the centres to the means, without changing any prediction, and set the step sizes."""
    count = totals[at.COUNT]
    total_weight = totals[at.TOTAL_WEIGHT]
    nonzeros = 1 + dense_count + totals[at.NONZEROS] / count
    slowing = math.sqrt(math.sqrt(1 + _row_count(totals) / _SLOWING_ROWS))
    # A shortened step counts its row too little. Uneven weights and long tails would make that
    # common, so they lower the rate.
    slowing *= totals[at.UNEVENNESS] / count * (1 + totals[at.OVERSHOOTS] / _HARMLESS_OVERSHOOTS)
    totals[at.LEAST_RATE] = _STEP_SHARE / nonzeros / slowing
    rate = 1.0 if settings[at.RATE] else max(1 / (_row_count(totals) + 1), totals[at.LEAST_RATE])
    table[at.STEP, 0] = rate * settings[at.INTERCEPT]

    for j in range(1, 1 + dense_count):
        if settings[at.SCALES] and settings[at.INTERCEPT]:
            centre = table[at.CENTRE, j] + table[at.SUM, j] / total_weight
            shift = centred(centre, table[at.CENTRE, j])
            table[at.CENTRE, j] = centre
            table[at.THETA, 0] += table[at.THETA, j] * shift
            table[at.AVERAGE, 0] += table[at.AVERAGE, j] * shift
            table[at.SQUARES, j] -= shift * (2 * table[at.SUM, j] - shift * total_weight)
            table[at.SUM, j] -= shift * total_weight

        mean_square = table[at.SQUARES, j] / total_weight
        is_known = mean_square > _LEAST_SQUARE and totals[at.ROWS] >= _LEAST_ROWS_FOR_VARIANCE
        drag = _find_drag(mean_square, table[at.SUM, j] / total_weight, settings) if is_known else 0
        table[at.DRAG, j] = drag
        if not settings[at.SCALES]:
            continue
        table[at.STEP, j] = rate / mean_square if is_known else 0.0
        if settings[at.RATE] == 0:
            table[at.STEP, j] /= 1 + drag
