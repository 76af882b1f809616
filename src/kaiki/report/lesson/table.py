"""What the page needs to descend on a table: the cost, some rows, and the user's run."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kaiki.charts.axis import Json
from kaiki.charts.drivers import is_linear_in
from kaiki.charts.profile import Profile, only_column
from kaiki.charts.sample import Sample, refit, select_rows
from kaiki.data import Batch, Kind
from kaiki.descent.record import DescentRecord
from kaiki.descent.sgd.fixed import find_rates
from kaiki.descent.surface import Surface
from kaiki.errors import printable
from kaiki.numerics.arrays import Floats
from kaiki.report.embedding import count_bytes, write_json
from kaiki.report.lesson.columns import (
    Space,
    nearest_optimum,
    orthogonal_space,
    raw_space,
    ridge_hessian,
    scaled_space,
)
from kaiki.report.lesson.markup import write_lesson
from kaiki.report.lesson.record import describe_run
from kaiki.summary.monomials import has_products

# A problem past either limit is not run in the page. Its cost has a number for each pair of terms.
_MOST_TERMS = 100
_MOST_BYTES = 900_000
_MOST_CELLS = 20_000  # in the design matrices of all kinds of column together
_MOST_PREDICTIONS = 40_000  # along the whole path, where the page cannot compute them
_MOST_PREDICTED_ROWS = 200
_CELL_DIGITS = 12

_CURVE_POINTS = 48
_LEAST_DRAWS = 10_000  # as many as a stochastic run takes by default


def table_lesson(sample: Sample, run: DescentRecord) -> str:
    """Return the explorer's HTML for a model's descent."""
    model = sample.model
    exact = refit(model, model.summary, model.penalty._replace(lasso=0.0), sample.rows)
    surface = Surface(exact.summary, exact.solution)
    spaces = {"raw": raw_space(surface), "scaled": scaled_space(surface)}
    if has_products(surface.features) or not model.design.intercept:
        spaces["orthogonal"] = orthogonal_space(surface)

    factor = _find_cost_factor(surface, run)
    columns = _find_columns(sample, surface, spaces, run, factor)
    if columns != "orthogonal":
        spaces.pop("orthogonal", None)
    path = run.theta @ spaces[columns].from_raw if run.scaled_theta is None else run.scaled_theta

    description = {
        "kind": "table",
        "names": [printable(name) for name in surface.names],
        "target": printable(model.results.target),
        "hasIntercept": model.design.intercept,
        "hasRidge": surface.exact.shrinkage is not None,
        "isWeighted": model.design.weights is not None,
        "rowCount": int(model.results.n),
        "costFactor": factor,
        "least": surface.least,
        "near": surface.near,
    }
    if len(surface.names) <= _MOST_TERMS:
        problem = _describe_problem(sample, surface, spaces, run.theta[0])
        live = write_json(description | problem | {"own": describe_run(run, [path], columns)})
        if count_bytes(live) <= _MOST_BYTES:
            return write_lesson(live)
    description |= _describe_slice(surface, spaces[columns], run, path, columns)
    _add_predictions(description, sample, spaces["raw"], run)
    return write_lesson(write_json(description))


def _find_cost_factor(surface: Surface, run: DescentRecord) -> float:
    """Return the run's cost over the mean cost: 1, or for the summed cost the total weight."""
    mean_cost = float(surface.raw.excess(run.theta[0])) + surface.least
    return min(1.0, surface.weight, key=lambda factor: abs(factor * mean_cost - run.cost[0]))


def _find_columns(
    sample: Sample, surface: Surface, spaces: dict[str, Space], run: DescentRecord, factor: float
) -> str:
    """Return the kind of column that a run stepped on. Its stable limit tells them apart."""
    own_limit = run.max_stable_rate
    if run.scaled_theta is not None or run.rate is None or not own_limit:
        return "scaled"
    limits = {}
    for name, space in spaces.items():
        if "stochastic" in run.method:
            if name != "orthogonal":
                limits[name] = _find_stochastic_rates(sample, surface, space)[0]
        elif name != "scaled":
            limits[name] = space.objective.curvature.rates(run.momentum)[0] / factor
    if "stochastic" in run.method and sample.rows.size == sample.model.results.n:
        return "raw"  # only a run on a large table leaves out its `scaled_theta`
    return min(limits, key=lambda name: abs(math.log(limits[name] / own_limit)))


def _describe_problem(
    sample: Sample, surface: Surface, spaces: dict[str, Space], start: Floats
) -> Json:
    held = _hold_rows(sample, _MOST_CELLS // (len(spaces) * len(start)))
    profile = _find_profile(sample)
    mean, scale = surface.standardising()
    return {
        "isLive": True,
        "actual": held.actual.tolist(),
        "weights": _relative_weights(held, surface).tolist(),
        "order": _draw_rows(held.rows.size),
        "mean": mean.tolist(),
        "scale": scale.tolist(),
        "curve": _describe_curve(profile, held.rows) if profile else None,
        "spaces": {
            name: _describe_space(held, surface, space, profile, start)
            for name, space in spaces.items()
        },
    }


def _describe_space(
    held: Sample, surface: Surface, space: Space, profile: Profile | None, start: Floats
) -> Json:
    objective = space.objective
    ridge = ridge_hessian(surface, space)
    # A rotation leaves |Fθ − e| as it is, and this one makes half of F zeros.
    rotation, triangle = np.linalg.qr(objective.root)
    return {
        "root": _compact(triangle),
        "goal": (objective.goal @ rotation).tolist(),
        "optimum": nearest_optimum(objective, start @ space.from_raw).tolist(),
        "flattest": objective.curvature.flattest,
        "steepest": objective.curvature.steepest,
        "stochasticRates": _find_stochastic_rates(held, surface, space),
        "toRaw": _compact(space.to_raw),
        "fromRaw": _compact(space.from_raw),
        "ridge": None if ridge is None else _compact(ridge, _CELL_DIGITS),
        "rows": _compact(space.encode(held.rows), _CELL_DIGITS),
        "curveRows": _compact(space.encode(profile.rows)) if profile else None,
    }


def _describe_slice(
    surface: Surface, space: Space, run: DescentRecord, path: Floats, columns: str
) -> Json:
    """With too many terms, the page gets the cost along the two that had furthest to move."""
    root = space.objective.root
    optimum = nearest_optimum(space.objective, path[0])
    travel = np.abs(path[0] - optimum) * np.linalg.norm(root, axis=0)
    pair = np.sort(np.argsort(-travel, kind="stable")[:2])
    _, plane = np.linalg.qr(root[:, pair])
    cost = {
        "root": plane.tolist(),
        "goal": (plane @ optimum[pair]).tolist(),
        "optimum": optimum[pair].tolist(),
    }
    return {
        "isLive": False,
        "termCount": len(surface.names),
        "positions": pair.tolist(),
        "names": [printable(surface.names[i]) for i in pair],
        "spaces": {columns: cost},
        "own": describe_run(run, [path[:, pair]], columns),
    }


def _add_predictions(description: Json, sample: Sample, raw: Space, run: DescentRecord) -> None:
    """Add some rows' targets, and their predictions at each step that the description has."""
    (path,) = description["own"]["paths"]
    theta = run.theta[np.searchsorted(run.step, path["steps"])]
    held = _hold_rows(sample, min(_MOST_PREDICTIONS // len(theta), _MOST_PREDICTED_ROWS))
    description["actual"] = held.actual.tolist()
    predictions = np.nan_to_num(theta @ raw.encode(held.rows).T)
    path["predictions"] = _compact(predictions, _CELL_DIGITS)


def _hold_rows(sample: Sample, count: int) -> Sample:
    """Return the sample with at most `count` of its rows and targets, in their order."""
    chosen = np.sort(np.random.default_rng(0).permutation(sample.rows.size)[:count])
    return replace(sample, rows=select_rows(sample.rows, chosen), actual=sample.actual[chosen])


def _draw_rows(count: int) -> list[int]:
    """Return whole epochs of rows, in the order that `SGD` takes them with its default seed."""
    random = np.random.default_rng(0)
    epochs = math.ceil(_LEAST_DRAWS / count)
    return [row for _ in range(epochs) for row in random.permutation(count).tolist()]


def _relative_weights(sample: Sample, surface: Surface) -> Floats:
    """Return each row's weight over the whole table's mean weight."""
    name = sample.model.design.weights
    if name is None:
        return np.ones(sample.rows.size)
    weights: Floats = sample.rows.numbers[name] / (surface.weight / sample.model.results.n)
    return weights


def _find_stochastic_rates(sample: Sample, surface: Surface, space: Space) -> tuple[float, float]:
    """Return the rate below which no row's update overshoots, and a good one."""
    lengths = _relative_weights(sample, surface) * (space.encode(sample.rows) ** 2).sum(axis=1)
    ridge = ridge_hessian(surface, space)
    if ridge is not None:
        lengths += np.linalg.norm(ridge, 2)
    return find_rates(
        longest=float(lengths.max()),
        mean_length=float(lengths.mean()),
        steepest=space.objective.curvature.steepest,
        batch_size=1,
        row_count=sample.rows.size,
    )


def _find_profile(sample: Sample) -> Profile | None:
    """Return rows along the model's one column of numbers, if the model can be drawn on it."""
    column = only_column(sample)
    if column is None:
        return None
    return Profile.of(sample, column, 2 if is_linear_in(sample.model, column) else _CURVE_POINTS)


def _describe_curve(profile: Profile, rows: Batch) -> Json:
    model = profile.sample.model
    levels = rows.labels[profile.category] if profile.category else None
    return {
        "column": printable(profile.column),
        "isDate": model.design.numbers[profile.column] is Kind.DATE,
        "isLine": is_linear_in(model, profile.column),
        "x": profile.x.tolist(),
        "series": profile.series.tolist(),
        "rowX": rows.numbers[profile.column].tolist(),
        "rowLevels": levels.codes.tolist() if levels else None,
        "levels": [printable(name) for name in levels.names] if levels else [],
    }


def _compact(matrix: Floats, digits: int = 17) -> list[list[float]]:
    """Return the rows as lists. Many cells may be zero, and in JSON 0 is shorter than 0.0."""
    return [[float(f"{x:.{digits}g}") or 0 for x in row] for row in matrix.tolist()]
