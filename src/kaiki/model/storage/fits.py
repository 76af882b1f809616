"""A whole fit as JSON values, and back."""

from typing import cast

import numpy as np

from kaiki.descent.record import DescentRecord
from kaiki.model.building import Origin, fit_summary
from kaiki.model.covariance import CLASSICAL, Covariance, CovarianceKind
from kaiki.model.fit import Fit, conventions_in_use
from kaiki.model.groups import GroupIndex
from kaiki.model.notes import Note, NoteKind
from kaiki.model.storage.learners import learner_from_json, learner_to_json
from kaiki.model.storage.parts import (
    design_from_json,
    design_to_json,
    solution_from_json,
    solution_to_json,
    summary_from_json,
    summary_to_json,
)
from kaiki.model.storage.values import Json, pack_triangles, read_texts, require, unpack_triangles
from kaiki.record import from_plain, plain
from kaiki.solve.penalised import Penalty
from kaiki.solve.selection import Choice
from kaiki.solve.selection.validation import Validation
from kaiki.solve.solution import Solution

_MOST_ROWS = 2**63


def fit_to_json(fit: Fit) -> Json:
    """Groups keep only their summary and their lasting notes. Loading solves them again."""
    lasting_notes = [note.text for note in fit.notes if note.is_lasting]
    head = {"formula": fit.formula, "degree": fit.degree, "penalty": fit.penalty._asdict()}
    tail = {"design": design_to_json(fit.design), "conventions": fit.conventions}
    if fit.is_grouped:
        return {**head, "notes": lasting_notes, "summary": summary_to_json(fit.summary), **tail}

    results = fit.shown
    return {
        **head,
        "terms": list(results.terms),
        "coef": plain(results.coef),
        "notes": list(results.notes),
        "lasting_notes": lasting_notes,
        "chosen": fit.chosen,
        "summary": summary_to_json(fit.summary),
        "solution": solution_to_json(fit.solution),
        "descent": plain(fit.descent),
        "validation": plain(fit.validation),
        "robust_stderr": plain(fit.results.stderr) if results.robust else None,
        "robust_covariance": _covariance_to_json(fit.covariance),
        "learner": learner_to_json(fit.learner),
        **tail,
    }


def fit_from_json(body: Json) -> Fit:
    summary = summary_from_json(body["summary"], design_from_json(body["design"]))
    (formula,) = read_texts([body["formula"]])
    degree = int(body["degree"])
    penalty = Penalty(
        ridge=float(body["penalty"]["ridge"]),
        lasso=float(body["penalty"]["lasso"]),
        standardize=bool(body["penalty"]["standardize"]),
    )
    conventions = {
        name: dict(zip(known, read_texts(known.values()), strict=True))
        for name, known in body["conventions"].items()
    }
    texts = read_texts(body["notes"])

    if summary.design.by:
        choice = Choice(degree=degree, penalty=penalty, validation=None)
        notes = [Note(NoteKind.READING, text) for text in texts]
        origin = Origin(formula=formula, notes=notes, conventions=conventions)
        groups = fit_summary(summary, choice, origin)
        require(len(GroupIndex(groups).key_columns) == len(summary.design.by))
        return groups

    chosen = read_texts(body["chosen"])
    require(set(chosen) <= {"degree", "ridge", "lasso"})
    lasting = set(read_texts(body["lasting_notes"]))
    solution = solution_from_json(body["solution"], summary, has_ridge=penalty.ridge > 0)
    fit = Fit(
        formula=formula,
        degree=degree,
        penalty=penalty,
        chosen=chosen,
        summary=summary,
        solutions=[solution],
        covariance=_covariance_from_json(body, solution),
        descent=_descent_from_json(body["descent"]),
        validation=_validation_from_json(body["validation"]),
        learner=learner_from_json(body.get("learner"), summary),
        notes=tuple(Note(NoteKind.READING if x in lasting else NoteKind.FIT, x) for x in texts),
        conventions=conventions_in_use(conventions, summary),
    )
    require(fit.results.n)  # working out the results shows whether the parts agree
    return fit


def _descent_from_json(saved: Json | None) -> DescentRecord | None:
    if saved is None:
        return None
    descent: DescentRecord = from_plain(DescentRecord, saved)
    for run in descent.by_rate:
        require(run.rate is not None and run.cost.ndim == 1 and len(run.cost))
    return descent


def _validation_from_json(saved: Json | None) -> Validation | None:
    if saved is None:
        return None
    validation: Validation = from_plain(Validation, saved)
    for trials in (validation.by_degree, validation.path):
        if trials is not None:
            settings = [trials.degree, trials.ridge, trials.lasso]
            errors = [trials.training_mse, trials.held_out_mse, trials.standard_error]
            require(all(column.shape == (len(trials.degree),) for column in (*settings, *errors)))
    return validation


def _covariance_to_json(covariance: Covariance) -> Json | None:
    if covariance.meat is None:
        return None
    saved: Json = {"meat": pack_triangles(covariance.meat)}
    if covariance.kind is not CovarianceKind.HC3:
        saved["kind"] = covariance.kind.value
    if covariance.undefined is not None:
        saved["undefined"] = pack_triangles(covariance.undefined)
    if covariance.lags is not None:
        saved["lags"] = covariance.lags
    if covariance.clusters:
        saved["clusters"] = dict(covariance.clusters)
    return saved


def _covariance_from_json(body: Json, solution: Solution) -> Covariance:
    if body["robust_stderr"] is None:
        return CLASSICAL
    require(not solution.basis.layout.design.matrix_width)  # such a model has no standard errors
    saved = body["robust_covariance"]
    if saved is None:
        kept = solution.basis.kept
        stderr = np.array(body["robust_stderr"], np.float64).reshape(len(kept))
        return Covariance(kind=CovarianceKind.HC3, saved_stderr=stderr[kept])
    size = len(solution.basis.terms)
    meat = unpack_triangles(saved["meat"], 1, size)[0]
    kind = CovarianceKind(saved.get("kind", "hc3"))
    require(kind is not CovarianceKind.CLASSICAL)
    if kind is CovarianceKind.HAC:
        return Covariance(kind=kind, meat=meat, lags=_read_count(saved["lags"], least=0))
    if kind is CovarianceKind.CLUSTER:
        counts = {name: _read_count(count, least=2) for name, count in saved["clusters"].items()}
        require(len(counts) in (1, 2))
        return Covariance(kind=kind, meat=meat, clusters=counts)
    undefined = unpack_triangles(saved["undefined"], 1, size)[0]
    return Covariance(kind=kind, meat=meat, undefined=undefined)


def _read_count(value: object, *, least: int) -> int:
    require(type(value) is int and least <= value < _MOST_ROWS)
    return cast(int, value)
