"""A design, a summary and a solution as JSON values, and back."""

import math
from collections import Counter
from typing import Any

import numpy as np

from kaiki.data import Column, Kind
from kaiki.formula import calendar
from kaiki.formula.design import Design, Powers, Term
from kaiki.formula.expression import names
from kaiki.formula.parser import parse_expression
from kaiki.formula.resolver import Resolver
from kaiki.formula.terms import check_degree
from kaiki.model.storage.level_sums import level_sums_from_json, level_sums_to_json
from kaiki.model.storage.values import (
    Json,
    pack,
    pack_bits,
    pack_triangles,
    read_texts,
    require,
    unpack,
    unpack_bits,
    unpack_triangles,
)
from kaiki.numerics.arrays import Floats
from kaiki.numerics.double_double import DoubleDouble
from kaiki.record import plain
from kaiki.solve.accuracy import Accuracy, Verdict
from kaiki.solve.basis import Basis
from kaiki.solve.solution import Solution
from kaiki.summary.layout import Layout
from kaiki.summary.monomials import degree, divide
from kaiki.summary.scaling import Scaling
from kaiki.summary.summary import WHOLE_TABLE, ColumnStats, Gram, Summary, needs_totals

# No float64 needs a larger power of two to scale it, or to scale its square root.
_MOST_EXPONENT = 1024
_MOST_WEIGHT_EXPONENT = 540
_PARAMETER_ROUNDING = 1e-6  # of the effective number of parameters


def design_to_json(design: Design) -> Json:
    if_used = {
        "absorbed": design.absorbed,
        "clusters": design.clusters,
        "where": design.where and design.where.text,
        "derived": list(design.derived),
        "raw": list(design.raw.items()),
        "orders": list(design.orders.items()),
        "references": list(design.references.items()),
    }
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
        **{key: value for key, value in if_used.items() if value},
    }


def design_from_json(saved: Json) -> Design:
    numbers = {name: Kind(kind) for name, kind in saved["numbers"]}
    raw = {name: Kind(kind) for name, kind in saved.get("raw", ())}
    kinds = numbers | raw
    resolver = Resolver(kinds, find=str, kind=kinds.__getitem__)
    variables = tuple(resolver.resolve(parse_expression(text)) for text in saved["variables"])
    derived_names = read_texts(saved.get("derived", ()))
    for name in derived_names:
        resolver.derive(resolver.resolve(parse_expression(name)))
    where = None
    if "where" in saved:
        where = resolver.resolve_condition(parse_expression(saved["where"]))
    derived, used_raw = resolver.trace(variables, derived_names, where)
    require(set(derived) == set(derived_names) and used_raw == raw)

    terms = [
        Term(_read_powers(powers, len(variables) - 1), tuple(sorted(set(categories))))
        for powers, categories in saved["terms"]
    ]
    design = Design(
        variables=variables,
        categories=_read_label_columns(saved["categories"]),
        terms=tuple(terms),
        weights=saved["weights"],
        numbers=numbers,
        input_order=read_texts(saved["input_order"]),
        na=read_texts(saved["na"]),
        by=_read_label_columns(saved["by"]),
        matrix_width=int(saved["block"]),
        absorbed=_read_label_columns(saved.get("absorbed", ())),
        clusters=_read_label_columns(saved.get("clusters", ())),
        where=where,
        derived={name: derived[name] for name in derived_names},
        raw=raw,
        orders={name: read_texts(levels) for name, levels in saved.get("orders", ())},
        references=dict(saved.get("references", ())),
    )
    _check_design(design)
    return design


def _check_design(design: Design) -> None:
    terms = design.terms
    variables = design.variables
    require(variables and len(set(terms)) == len(terms))
    for term in terms:
        require(all(type(i) is int and 0 <= i < len(design.categories) for i in term.categories))
    require(set(design.numbers) == {*names(*variables), design.weights} - {None})
    require(set(design.numbers.values()) <= {Kind.NUMBER, Kind.DATE})
    require(set(design.raw.values()) <= {Kind.NUMBER, Kind.DATE, Kind.TEXT})
    require({*design.orders, *design.references} <= {name for name, _ in design.categories})
    require(all(len(set(levels)) == len(levels) for levels in design.orders.values()))
    read_texts(design.references.values())
    for name, _ in design.labels:
        definition = design.derived.get(name)
        require(definition is None or getattr(definition, "function", None) in calendar.PARTS)
    if design.matrix_width:
        require(design.matrix_width > 0 and len(variables) == 1)
        require(len(terms) == int(design.intercept) and not design.labels)


def summary_to_json(summary: Summary) -> Json:
    stats = summary.stats
    has_rows = stats.count[:, None] > 0  # a group may have no rows, and so no range
    saved: Json = {
        "levels": summary.layout.levels,
        "combinations": list(summary.layout.combinations.items()),
        "count": stats.count.tolist(),
        "dropped": list(stats.dropped.items()),
        "exponent": summary.scaling.exponent.tolist(),
        "weight_exponent": summary.scaling.weight_exponent,
        "centre": pack(summary.scaling.centre),
        "low": pack(np.where(has_rows, stats.low, 0)),
        "high": pack(np.where(has_rows, stats.high, 0)),
        "log_weights": pack(stats.log_weights),
    }
    if stats.forgotten.any():
        saved["forgotten"] = pack(stats.forgotten)
    totals = stats.totals if needs_totals(summary.design) else None
    if totals is not None and np.isfinite(totals).all():
        saved["totals"] = pack(totals)
    if summary.is_wide:
        return saved | {"filled": pack_bits(summary.filled), "products": None}
    if summary.level_sums is not None:
        saved["level_sums"] = level_sums_to_json(summary.level_sums)
    values, error = summary.pooled_gram
    return saved | {
        "keys": summary.keys,
        "products": [pack_triangles(values.hi), pack_triangles(values.lo)],
        "error": pack_triangles(error),
    }


def summary_from_json(saved: Json, design: Design) -> Summary:
    layout = _read_layout(saved, design)
    is_wide = saved["products"] is None
    keys = WHOLE_TABLE if is_wide else read_texts(saved["keys"])
    require(len(set(keys)) == len(keys) and (design.by or len(keys) == 1))

    require(not design.absorbed or (design.intercept and not is_wide and not design.by))
    gram = None
    if is_wide:
        require(not design.by)
    else:
        require(not design.matrix_width and not layout.is_wide)
        high, low = (unpack_triangles(half, len(keys), layout.size) for half in saved["products"])
        gram = Gram(
            DoubleDouble(high, low), unpack_triangles(saved["error"], len(keys), layout.size)
        )
    return Summary(
        layout=layout,
        keys=keys,
        scaling=_read_scaling(saved, len(keys), len(design.variables)),
        stats=_read_stats(saved, len(keys), len(design.tracked) + design.matrix_width),
        stored_gram=gram,
        stored_filled=unpack_bits(saved["filled"], layout.size) if is_wide else None,
        level_sums=level_sums_from_json(saved["level_sums"], layout) if design.absorbed else None,
    )


def solution_to_json(solution: Solution) -> Json:
    """For a solution of one key."""
    basis = solution.basis
    keeps_all = len(basis.terms) == len(basis.layout.terms) and basis.kept.all()
    return {
        "kept": None if keeps_all else np.flatnonzero(basis.kept).tolist(),
        "shifted": basis.centred if any(basis.centred[:-1]) else basis.centred[-1:],
        "coef": pack(solution.coef),
        "working": pack(solution.working),
        "remainder": "" if solution.remainder is None else pack(solution.remainder),
        "slopes": pack(solution.matrix_coef),
        "unit_stderr": pack(solution.unit_stderr),
        "whitening": pack_triangles(solution.inverse_cholesky),
        "residual": float(solution.rss[0]),
        "explained": float(solution.explained[0]),
        "parameters": plain(solution.parameters),
        "optimal": solution.is_optimum,
        "gap": None if solution.gap is None else pack(solution.gap),
    }


def solution_from_json(saved: Json, summary: Summary, *, has_ridge: bool) -> Solution:
    basis = _read_basis(saved, summary)
    size = len(basis.terms)
    inverted = 0 if summary.is_wide else size  # a wide model has no standard errors
    parameters = math.nan
    if not summary.is_wide:
        parameters = float(saved["parameters"])
        most = min(size, summary.row_count)
        require(-_PARAMETER_ROUNDING <= parameters <= most + _PARAMETER_ROUNDING)
        if not has_ridge:
            parameters = round(parameters)
    has_gap = saved["gap"] is not None and not summary.is_wide
    return Solution(
        keys=np.arange(1),
        basis=basis,
        accuracy=Accuracy.of_verdict(Verdict.WITHIN_TOLERANCE),  # the notes tell any shortfall
        coef=unpack(saved["coef"], 1, size),
        working=unpack(saved["working"], 1, size),
        remainder=unpack(saved["remainder"], 1, size) if saved["remainder"] != "" else None,
        inverse_cholesky=unpack_triangles(saved["whitening"], 1, inverted, symmetric=False),
        unit_stderr=unpack(saved["unit_stderr"], 1, inverted),
        rss=np.array([float(saved["residual"])]),
        explained=np.array([float(saved["explained"])]),
        parameters=parameters,
        is_optimum=bool(saved["optimal"]) and not summary.is_wide,
        gap=unpack(saved["gap"], 1, size) if has_gap else None,
        matrix_coef=unpack(saved["slopes"], summary.design.matrix_width),
    )


def _read_label_columns(pairs: Any) -> tuple[Column, ...]:
    columns = tuple(Column(name, Kind(kind)) for name, kind in pairs)
    read_texts(column.name for column in columns)
    require(all(column.kind in (Kind.TEXT, Kind.LEVEL) for column in columns))
    return columns


def _read_powers(pairs: Any, variable_count: int) -> Powers:
    powers = tuple(sorted(dict(pairs).items()))
    for variable, power in powers:
        require(type(variable) is int and 0 <= variable < variable_count)
        require(type(power) is int and power > 0)
    check_degree(degree(powers))
    return powers


def _read_layout(saved: Json, design: Design) -> Layout:
    levels = [list(set(read_texts(found))) for found in saved["levels"]]
    require(all(levels))
    combinations = {}
    for categories, cells in saved["combinations"]:
        combinations[tuple(categories)] = [read_texts(cell) for cell in cells]
        require(cells and all(len(cell) == len(categories) > 1 for cell in cells))
    return Layout.of(design, levels, combinations)


def _read_scaling(saved: Json, key_count: int, variable_count: int) -> Scaling:
    scaling = Scaling(
        centre=unpack(saved["centre"], key_count, variable_count),
        exponent=np.array(saved["exponent"], np.intp).reshape(variable_count),
        weight_exponent=int(saved["weight_exponent"]),
    )
    require(np.abs(scaling.exponent).max() <= _MOST_EXPONENT)
    require(abs(scaling.weight_exponent) <= _MOST_WEIGHT_EXPONENT)
    return scaling


def _read_stats(saved: Json, key_count: int, column_count: int) -> ColumnStats:
    count = np.array(saved["count"], np.intp)
    require(count.shape == (key_count,) and count.min() >= 0 and count.any())
    dropped = Counter({name: int(rows) for name, rows in saved["dropped"]})
    read_texts(name for name in dropped if name is not None)
    has_rows = count[:, None] > 0
    forgotten: Floats = np.zeros(key_count)
    if "forgotten" in saved:
        forgotten = unpack(saved["forgotten"], key_count)
    require(bool(np.all((forgotten >= 0) & (forgotten <= count))))
    return ColumnStats(
        count=count,
        forgotten=forgotten,
        log_weights=unpack(saved["log_weights"], key_count),
        low=np.where(has_rows, unpack(saved["low"], key_count, column_count), np.inf),
        high=np.where(has_rows, unpack(saved["high"], key_count, column_count), -np.inf),
        totals=unpack(saved["totals"], key_count, column_count) if "totals" in saved else None,
        dropped=dropped,
    )


def _read_basis(saved: Json, summary: Summary) -> Basis:
    design = summary.design
    terms = summary.layout.terms
    if saved["kept"] is not None:
        terms = [terms[i] for i in saved["kept"]]
    features = [*terms, design.target]
    require(len(set(features)) == len(features))
    centred = [_read_powers(factor, len(design.variables)) for factor in saved["shifted"]]
    if len(centred) == 1:  # the target's alone, since no term is centred
        centred = [*[()] * len(terms), *centred]
    for feature, factor in zip(features, centred, strict=True):
        require(all(power > 0 for _, power in divide(feature.powers, factor)))
    return Basis(layout=summary.layout, scaling=summary.scaling, features=features, centred=centred)
