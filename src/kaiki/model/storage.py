"""A model as versioned JSON. Loading parses numbers, names and the closed formula grammar, and nothing else."""

import base64
import hashlib
import json
import os
from collections import Counter
from typing import Any, TypeVar

import numpy as np

from kaiki.data import Column, Kind
from kaiki.descent.record import Descent
from kaiki.errors import KaikiError, LimitError, ModelFileError, printable
from kaiki.formula.design import Design, Powers, Term
from kaiki.formula.expression import names
from kaiki.formula.parser import arithmetic, parse_expression
from kaiki.formula.terms import check_degree
from kaiki.model.fitted import Fitted
from kaiki.output import checked_path, refuse_to_overwrite, replacing
from kaiki.record import plain
from kaiki.solve.basis import Basis
from kaiki.solve.penalised import Penalty
from kaiki.solve.solution import Solution
from kaiki.solve.validation import Validation
from kaiki.summary.extended import Extended, Floats
from kaiki.summary.frame import Frame
from kaiki.summary.layout import Layout, degree, times
from kaiki.summary.summary import Summary

FORMAT, VERSION = "kaiki-model", 1
MAX_FILE_BYTES = 512 * 2**20

Json = dict[str, Any]
Loaded = TypeVar("Loaded", bound=Fitted)


def save(model: Fitted, path: str | os.PathLike[str]) -> None:
    refuse_to_overwrite(checked_path(path), model.files)
    body = {
        "format": FORMAT,
        "version": VERSION,
        "formula": model.formula,
        "degree": model.degree,
        "penalty": {"ridge": model.ridge, "lasso": model.lasso, "standardize": model.standardize},
        "terms": list(model.terms),
        "coef": plain(model.coef),
        "notes": list(model.notes),
        "design": _design_json(model.design),
        "conventions": model.conventions,
        "summary": _summary_json(model.summary),
        "solution": _solution_json(model.solution),
        "descent": plain(model.descent),
        "validation": plain(model.validation),
        "robust_stderr": plain(model.stderr) if model.robust else None,
    }
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in (body | {"sha256": checksum(body)}).items()]
    with replacing(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def load(kind: type[Loaded], path: str | os.PathLike[str]) -> Loaded:
    title = printable(checked_path(path))
    damaged = ModelFileError(f"{title} is damaged, or is not a Kaiki model. Fit the model and save it again.")
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise LimitError(f"{title} is larger than the limit for a model, {MAX_FILE_BYTES // 2**20} MB.")
        with open(path, "rb") as file:
            body = json.loads(file.read(MAX_FILE_BYTES))
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {title}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise damaged from None
    if not isinstance(body, dict) or body.get("format") != FORMAT or not isinstance(body.get("version"), int):
        raise damaged
    if body["version"] > VERSION:
        raise ModelFileError(f"{title} has format version {body['version']}, from a newer Kaiki. Upgrade to open it.")
    try:
        _require(body.pop("sha256") == checksum(body))
        summary = _summary(_design(body["design"]), body["summary"])
        solution, penalty, robust = _solution(summary, body["solution"]), body["penalty"], body["robust_stderr"]
        formula, *notes = _texts([body["formula"], *body["notes"]])
        return kind.of(
            summary,
            solution,
            formula=formula,
            degree=int(body["degree"]),
            penalty=Penalty(float(penalty["ridge"]), float(penalty["lasso"]), bool(penalty["standardize"])),
            descent=None if body["descent"] is None else Descent.from_dict(body["descent"]),
            validation=None if body["validation"] is None else Validation.from_dict(body["validation"]),
            robust_stderr=None if robust is None else np.array(robust, np.float64).reshape(len(solution.basis.kept)),
            notes=notes,
            conventions={
                name: dict(zip(known, _texts(known.values()), strict=True))
                for name, known in body["conventions"].items()
            },
        )
    except (ArithmeticError, AttributeError, KaikiError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged from error


def checksum(body: Json) -> str:
    """Of the values, so that a tool may lay the file out anew, or write 1.0 as 1."""
    values = json.loads(json.dumps(body), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the parts of the model do not agree")


def _texts(values: Any) -> tuple[str, ...]:
    _require(all(isinstance(value, str) for value in values))
    return tuple(values)


def _packed(values: Floats) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _unpacked(text: str, *shape: int) -> Floats:
    values = np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(np.float64).reshape(shape)
    _require(np.isfinite(values).all())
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
    _require(all(type(v) is type(k) is int and 0 <= v < variables and k > 0 for v, k in powers))
    check_degree(degree(powers))
    return powers


def _design_json(design: Design) -> Json:
    return {
        "variables": [node.text for node in design.variables],
        "categories": design.categories,
        "terms": design.terms,
        "weights": design.weights,
        "numbers": list(design.numbers.items()),
        "input_order": design.input_order,
        "na": design.na,
    }


def _design(saved: Json) -> Design:
    variables = tuple(arithmetic(parse_expression(text), lambda name: name) for text in saved["variables"])
    categories = tuple(Column(_texts([name])[0], Kind(kind)) for name, kind in saved["categories"])
    terms = tuple(
        Term(_powers(powers, len(variables) - 1), tuple(sorted({*among}))) for powers, among in saved["terms"]
    )
    numbers = {name: Kind(kind) for name, kind in saved["numbers"]}
    design = Design(
        variables, categories, terms, saved["weights"], numbers, _texts(saved["input_order"]), _texts(saved["na"])
    )
    _require(variables and len(set(terms)) == len(terms))
    _require(all(type(i) is int and 0 <= i < len(categories) for term in terms for i in term.categories))
    _require(set(numbers) == {*names(*variables), design.weights} - {None})
    _require({*numbers.values()} <= {Kind.NUMBER, Kind.DATE} and {k for _, k in categories} <= {Kind.TEXT, Kind.LEVEL})
    return design


def _summary_json(summary: Summary) -> Json:
    return {
        "levels": summary.layout.levels,
        "keys": summary.keys,
        "count": summary.count.tolist(),
        "dropped": list(summary.dropped.items()),
        "exponent": summary.frame.exponent.tolist(),
        "weight_exponent": summary.frame.weight_exponent,
        "centre": _packed(summary.frame.centre),
        "low": _packed(summary.low),
        "high": _packed(summary.high),
        "log_weights": _packed(summary.log_weights),
        "products": [_packed_triangle(summary.products.hi), _packed_triangle(summary.products.lo)],
        "error": _packed_triangle(summary.error),
    }


def _summary(design: Design, saved: Json) -> Summary:
    layout, keys = Layout.of(design, [list({*_texts(levels)}) for levels in saved["levels"]]), _texts(saved["keys"])
    count, size, variables = len(keys), len(layout.index), len(design.variables)
    exponent = np.array(saved["exponent"], np.intp).reshape(variables)
    frame = Frame(_unpacked(saved["centre"], count, variables), exponent, int(saved["weight_exponent"]))
    _require(
        all(layout.levels)
        and max(np.abs(exponent).max(), abs(frame.weight_exponent)) <= 1024
        and abs(frame.weight_exponent) <= 540
    )
    return Summary(
        layout,
        keys,
        frame,
        Extended(*(_unpacked_triangle(part, count, size) for part in saved["products"])),
        _unpacked_triangle(saved["error"], count, size),
        np.array(saved["count"], np.intp).reshape(count),
        _unpacked(saved["log_weights"], count),
        _unpacked(saved["low"], count, len(design.tracked)),
        _unpacked(saved["high"], count, len(design.tracked)),
        Counter({name: int(rows) for name, rows in saved["dropped"]}),
    )


def _solution_json(solution: Solution) -> Json:
    return {
        "kept": np.flatnonzero(solution.basis.kept).tolist(),
        "shifted": solution.basis.shifted,
        "coef": _packed(solution.coef),
        "working": _packed(solution.working),
        "unit_stderr": _packed(solution.unit_stderr),
        "whitening": _packed_triangle(solution.whitening),
        "residual": solution.residual,
        "explained": solution.explained,
        "parameters": solution.parameters,
        "optimal": solution.optimal,
        "gap": None if solution.gap is None else _packed(solution.gap),
    }


def _solution(summary: Summary, saved: Json) -> Solution:
    layout, design = summary.layout, summary.layout.design
    every = layout.terms
    features = [*(every[i] for i in saved["kept"]), design.target]
    shifted = [_powers(part, len(design.variables)) for part in saved["shifted"]]
    _require(all(k > 0 for f, part in zip(features, shifted, strict=True) for _, k in times(f.powers, part, -1)))
    size = len(features) - 1
    _require(len(summary.keys) == 1 and len(set(features)) == size + 1 and summary.count[0] > 0)
    _require(-1e-6 <= saved["parameters"] <= min(size, summary.count[0]) + 1e-6)
    return Solution(
        Basis(layout, summary.frame, features, shifted),
        _unpacked(saved["coef"], size),
        _unpacked(saved["working"], size),
        _unpacked_triangle(saved["whitening"], 1, size, mirror=False)[0],
        _unpacked(saved["unit_stderr"], size),
        float(saved["residual"]),
        float(saved["explained"]),
        float(saved["parameters"]),
        bool(saved["optimal"]),
        None if saved["gap"] is None else _unpacked(saved["gap"], size),
    )
