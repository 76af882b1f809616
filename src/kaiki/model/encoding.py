"""A model's design, summary and solution as JSON values, and back. What does not add up raises an error."""

import base64
import math
from collections import Counter
from typing import Any

import numpy as np

from kaiki.data import Column, Kind
from kaiki.formula.design import Design, Powers, Term
from kaiki.formula.expression import names
from kaiki.formula.parser import arithmetic, parse_expression
from kaiki.formula.terms import MAX_FEATURES, MAX_WIDTH, check_degree
from kaiki.model.covariance import Covariance
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.record import plain
from kaiki.solve.basis import Basis
from kaiki.solve.solution import Solution
from kaiki.summary.census import Census
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout, degree, times
from kaiki.summary.summary import Summary

Json = dict[str, Any]


def require(condition: object) -> None:
    if not condition:
        raise ValueError("the parts of the model do not agree")


def texts(values: Any) -> tuple[str, ...]:
    require(all(isinstance(value, str) for value in values))
    return tuple(values)


def _packed(values: Floats) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _unpacked(text: str, *shape: int) -> Floats:
    values = (
        np.frombuffer(base64.b64decode(text, validate=True), "<f8")
        .astype(np.float64)
        .reshape(shape)
    )
    require(np.isfinite(values).all())
    return values


def _packed_triangle(matrix: Floats) -> str:
    return _packed(matrix[..., np.tri(matrix.shape[-1], dtype=bool)])


def _unpacked_triangle(text: str, count: int, size: int, *, mirror: bool = True) -> Floats:
    values = _unpacked(text, count, size * (size + 1) // 2)
    matrix, lower = np.zeros((count, size, size)), np.tri(size, dtype=bool)
    if mirror:
        matrix.mT[:, lower] = values
    matrix[:, lower] = values
    return matrix


def _powers(pairs: Any, variables: int) -> Powers:
    powers = tuple(sorted(dict(pairs).items()))
    require(all(type(v) is type(k) is int and 0 <= v < variables and k > 0 for v, k in powers))
    check_degree(degree(powers))
    return powers


def design_json(design: Design) -> Json:
    return {
        "variables": [node.text for node in design.variables],
        "categories": design.categories,
        "terms": design.terms,
        "weights": design.weights,
        "numbers": list(design.numbers.items()),
        "input_order": design.input_order,
        "na": design.na,
        "by": design.by,
        "block": design.matrix_width,
    }


def design_from(saved: Json) -> Design:
    variables = tuple(
        arithmetic(parse_expression(text), lambda name: name) for text in saved["variables"]
    )
    categories, by = (
        tuple(Column(texts([x])[0], Kind(kind)) for x, kind in saved[key])
        for key in ("categories", "by")
    )
    terms = tuple(
        Term(_powers(powers, len(variables) - 1), tuple(sorted({*among})))
        for powers, among in saved["terms"]
    )
    numbers = {name: Kind(kind) for name, kind in saved["numbers"]}
    order, na, block = texts(saved["input_order"]), texts(saved["na"]), saved["block"]
    design = Design(
        variables, categories, terms, saved["weights"], numbers, order, na, by, int(block)
    )
    require(
        block == 0
        or (
            block > 0
            and len(variables) == 1
            and len(terms) == design.intercept
            and not categories + by
        )
    )
    require(variables and len(set(terms)) == len(terms))
    require(
        all(type(i) is int and 0 <= i < len(categories) for term in terms for i in term.categories)
    )
    require(set(numbers) == {*names(*variables), design.weights} - {None})
    require(
        {*numbers.values()} <= {Kind.NUMBER, Kind.DATE}
        and {k for _, k in categories + by} <= {Kind.TEXT, Kind.LEVEL}
    )
    return design


def summary_json(summary: Summary | Census) -> Json:
    empty = summary.count[:, None] == 0  # a group may have no rows, and so no range
    saved: Json = {
        "levels": summary.layout.levels,
        "combinations": list(summary.layout.combinations.items()),
        "count": summary.count.tolist(),
        "dropped": list(summary.dropped.items()),
        "exponent": summary.frame.exponent.tolist(),
        "weight_exponent": summary.frame.weight_exponent,
        "centre": _packed(summary.frame.centre),
        "low": _packed(np.where(empty, 0, summary.low)),
        "high": _packed(np.where(empty, 0, summary.high)),
        "log_weights": _packed(summary.log_weights),
    }
    if isinstance(summary, Census):
        return saved | {
            "filled": base64.b64encode(np.packbits(summary.filled).data).decode(),
            "products": None,
        }
    products = [_packed_triangle(summary.products.hi), _packed_triangle(summary.products.lo)]
    return saved | {
        "keys": summary.keys,
        "products": products,
        "error": _packed_triangle(summary.error),
    }


def summary_from(design: Design, saved: Json) -> Summary | Census:
    wide = saved["products"] is None
    levels = [list({*texts(x)}) for x in saved["levels"]]
    combinations = {tuple(among): list(map(texts, cells)) for among, cells in saved["combinations"]}
    require(
        all(len(cell) == len(among) > 1 for among, cells in combinations.items() for cell in cells)
    )
    layout = Layout.of(
        design, levels, MAX_WIDTH if wide else MAX_FEATURES, combinations=combinations
    )
    keys, variables = ("",) if wide else texts(saved["keys"]), len(design.variables)
    exponent, count = (
        np.array(saved["exponent"], np.intp).reshape(variables),
        np.array(saved["count"], np.intp),
    )
    frame = Frame(
        _unpacked(saved["centre"], len(keys), variables), exponent, int(saved["weight_exponent"])
    )
    require(
        all(layout.levels) and np.abs(exponent).max() <= 1024 and abs(frame.weight_exponent) <= 540
    )
    require(
        count.shape == (len({*keys}),)
        and count.min() >= 0
        and count.any()
        and (design.by or len(keys) == 1)
    )
    low, high = (
        np.where(
            count[:, None] > 0,
            _unpacked(saved[end], len(keys), len(design.tracked) + design.matrix_width),
            none,
        )
        for end, none in (("low", np.inf), ("high", -np.inf))
    )
    dropped = Counter({name: int(rows) for name, rows in saved["dropped"]})
    require(all(name is None or isinstance(name, str) for name in dropped))
    shared = count, _unpacked(saved["log_weights"], len(keys)), low, high, dropped
    if wide:
        filled = np.unpackbits(
            np.frombuffer(base64.b64decode(saved["filled"], validate=True), np.uint8),
            count=layout.size,
        )
        require(not design.by)
        return Census(layout, frame, *shared, filled.astype(bool))
    require(not design.matrix_width)
    products = DoubleDouble(
        *(_unpacked_triangle(part, len(keys), layout.size) for part in saved["products"])
    )
    return Summary(
        layout,
        keys,
        frame,
        products,
        _unpacked_triangle(saved["error"], len(keys), layout.size),
        *shared,
    )


def covariance_json(covariance: Covariance) -> Json:
    return {
        "meat": _packed_triangle(covariance.meat),
        "undefined": _packed_triangle(covariance.undefined),
    }


def covariance_from(saved: Json, size: int) -> Covariance:
    return Covariance(
        meat=_unpacked_triangle(saved["meat"], 1, size)[0],
        undefined=_unpacked_triangle(saved["undefined"], 1, size)[0],
    )


def solution_json(solution: Solution) -> Json:
    return {
        "kept": np.flatnonzero(solution.basis.kept).tolist(),
        "shifted": solution.basis.shifted,
        "coef": _packed(solution.coef),
        "working": _packed(solution.working),
        "remainder": _packed(solution.remainder),
        "slopes": _packed(solution.slopes),
        "unit_stderr": _packed(solution.unit_stderr),
        "whitening": _packed_triangle(solution.whitening),
        "residual": solution.residual,
        "explained": solution.explained,
        "parameters": plain(solution.parameters),
        "optimal": solution.optimal,
        "gap": None if solution.gap is None else _packed(solution.gap),
    }


def solution_from(summary: Summary | Census, saved: Json) -> Solution:
    layout, design, wide = summary.layout, summary.layout.design, isinstance(summary, Census)
    every = layout.terms
    features = [*(every[i] for i in saved["kept"]), design.target]
    shifted = [_powers(part, len(design.variables)) for part in saved["shifted"]]
    require(
        all(
            k > 0
            for f, part in zip(features, shifted, strict=True)
            for _, k in times(f.powers, part, -1)
        )
    )
    size = len(features) - 1
    require(len(set(features)) == size + 1)
    require(wide or -1e-6 <= saved["parameters"] <= min(size, summary.count[0]) + 1e-6)
    return Solution(
        Basis(layout, summary.frame, features, shifted),
        _unpacked(saved["coef"], size),
        _unpacked(saved["working"], size),
        _unpacked_triangle(saved["whitening"], 1, 0 if wide else size, mirror=False)[0],
        _unpacked(saved["unit_stderr"], 0 if wide else size),
        float(saved["residual"]),
        float(saved["explained"]),
        math.nan if wide else float(saved["parameters"]),
        bool(saved["optimal"]) and not wide,
        None if saved["gap"] is None or wide else _unpacked(saved["gap"], size),
        _unpacked(saved["slopes"], design.matrix_width),
        _unpacked(saved["remainder"], size if saved["remainder"] else 0),
    )
