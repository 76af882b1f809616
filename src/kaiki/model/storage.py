"""A model as versioned JSON. Loading parses numbers, names and the closed formula grammar, and nothing else."""

import hashlib
import json
import os
import re

import numpy as np

from kaiki.descent.record import Descent
from kaiki.errors import KaikiError, LimitError, ModelFileError, printable
from kaiki.model.encoding import (
    Json,
    covariance_from,
    covariance_json,
    design_from,
    design_json,
    require,
    solution_from,
    solution_json,
    summary_from,
    summary_json,
    texts,
)
from kaiki.model.fitted import Fitted
from kaiki.model.groups import GroupFits
from kaiki.output import checked_path, refuse_to_overwrite, replacing
from kaiki.record import plain
from kaiki.solve.penalised import Penalty
from kaiki.solve.validation import Validation
from kaiki.summary.summary import Summary

FORMAT, VERSION = "kaiki-model", 4
MAX_FILE_BYTES = 512 * 2**20
# The notes of versions 1 to 3 that speak of one fit, and not of how its rows were read.
_PASSING_NOTE = re.compile(
    r"""Dropped\ [\d,]+\ of\ .* | Column\ .*\ has\ only\ the\ level\ .* | Dates\ in\ .*\ 1970-01-01\.
    | With\ no\ intercept,.* | .*\ aliased:\ earlier\ terms\ determine\ .* | There\ are\ as\ many\ .*
    | .*\ never\ varies,\ so\ R²\ .* | The\ fit\ is\ perfect:.* | A\ penalty\ pulls\ .*
    | Degree\ \d+\ is\ the\ highest\ .* | Kept\ .*\ cross-validation\ chose\ .*
    | The\ new\ table\ has\ no\ rows\ .*""",
    re.VERBOSE,
)


def save(model: Fitted | GroupFits, path: str | os.PathLike[str]) -> None:
    refuse_to_overwrite(checked_path(path), model.files)
    body = {
        "format": FORMAT,
        "version": VERSION,
        "formula": model.formula,
        "degree": model.degree,
        "penalty": model.penalty._asdict(),
        **(_model_json(model) if isinstance(model, Fitted) else _groups_json(model)),
        "design": design_json(model.design),
        "conventions": model.conventions,
    }
    lines = [
        f"  {json.dumps(key)}: {json.dumps(value)}"
        for key, value in (body | {"sha256": checksum(body)}).items()
    ]
    if sum(map(len, lines)) + 100 > MAX_FILE_BYTES:
        raise LimitError(
            f"This model would be past the limit for a file, {MAX_FILE_BYTES // 2**20} MB. Use fewer groups or terms."
        )
    with replacing(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _model_json(model: Fitted) -> Json:
    return {
        "terms": list(model.terms),
        "coef": plain(model.coef),
        "notes": list(model.notes),
        "lasting_notes": list(model.lasting_notes),
        "chosen": model.chosen,
        "summary": summary_json(model.census),
        "solution": solution_json(model.solution),
        "descent": plain(model.descent),
        "validation": plain(model.validation),
        "robust_stderr": plain(model.stderr) if model.robust else None,
        "robust_covariance": None
        if model.covariance is None
        else covariance_json(model.covariance),
    }


def _groups_json(groups: GroupFits) -> Json:
    """Their solutions are found again from the summary."""
    return {"notes": list(groups.reading_notes), "summary": summary_json(groups.summary)}


def load(
    single: type[Fitted], grouped: type[GroupFits], path: str | os.PathLike[str]
) -> Fitted | GroupFits:
    title = printable(checked_path(path))
    damaged = ModelFileError(
        f"{title} is damaged, or is not a Kaiki model. Fit the model and save it again."
    )
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise LimitError(
                f"{title} is larger than the limit for a model, {MAX_FILE_BYTES // 2**20} MB."
            )
        with open(path, "rb") as file:
            body = json.loads(file.read(MAX_FILE_BYTES))
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {title}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise damaged from None
    if (
        not isinstance(body, dict)
        or body.get("format") != FORMAT
        or not isinstance(body.get("version"), int)
    ):
        raise damaged
    if body["version"] > VERSION:
        raise ModelFileError(
            f"{title} has format version {body['version']}, from a newer Kaiki. Upgrade to open it."
        )
    try:
        require(body.pop("sha256") == checksum(body))
        for version, migrate in enumerate((_from_version_1, _from_version_2, _from_version_3), 1):
            body = migrate(body) if body["version"] <= version else body
        return _opened(single, grouped, body)
    except (
        ArithmeticError,
        AttributeError,
        KaikiError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise damaged from error


def checksum(body: Json) -> str:
    """Of the values, so that a tool may lay the file out anew, or write 1.0 as 1."""
    values = json.loads(json.dumps(body), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _from_version_1(body: Json) -> Json:
    """It had no groups and no blocks, and only its cross-validation showed what "auto" had chosen."""
    found = body["validation"] or {}
    path = found.get("path") or {"ridge": [], "lasso": []}
    chosen = ["degree"] * bool(found.get("by_degree")) + [
        name for name in ("ridge", "lasso") if len({*path[name]}) > 1
    ]
    design, solution = body["design"] | {"by": [], "block": 0}, body["solution"] | {"slopes": ""}
    return body | {"chosen": chosen, "design": design, "solution": solution}


def _from_version_2(body: Json) -> Json:
    """It kept no more of a coefficient than a float holds. Groups have no solution."""
    return body | {"solution": body.get("solution", {}) | {"remainder": ""}}


def _from_version_3(body: Json) -> Json:
    """It held every cell of an interaction and no covariance, and only its words told a note's kind."""
    lasting = [note for note in body["notes"] if not _PASSING_NOTE.fullmatch(note)]
    summary = body["summary"] | {"combinations": []}
    return body | {"lasting_notes": lasting, "summary": summary, "robust_covariance": None}


def _opened(single: type[Fitted], grouped: type[GroupFits], body: Json) -> Fitted | GroupFits:
    census, penalty = summary_from(design_from(body["design"]), body["summary"]), body["penalty"]
    formula, *notes = texts([body["formula"], *body["notes"]])
    shared: Json = {
        "formula": formula,
        "notes": notes,
        "degree": int(body["degree"]),
        "penalty": Penalty(
            float(penalty["ridge"]), float(penalty["lasso"]), bool(penalty["standardize"])
        ),
        "conventions": {
            name: dict(zip(known, texts(known.values()), strict=True))
            for name, known in body["conventions"].items()
        },
    }
    if census.layout.design.by and isinstance(census, Summary):
        groups = grouped.of(census, **shared)
        require(len(groups.key_columns) == len(groups.by))
        return groups
    solution, robust = solution_from(census, body["solution"]), body["robust_stderr"]
    covariance = body["robust_covariance"]
    require({*body["chosen"]} <= {"degree", "ridge", "lasso"})
    return single.of(
        census,
        solution,
        chosen=body["chosen"],
        lasting_notes=texts(body["lasting_notes"]),
        covariance=None if covariance is None else covariance_from(covariance, len(solution.coef)),
        descent=None if body["descent"] is None else Descent.from_dict(body["descent"]),
        validation=None if body["validation"] is None else Validation.from_dict(body["validation"]),
        robust_stderr=None
        if robust is None
        else np.array(robust, np.float64).reshape(len(solution.basis.kept)),
        **shared,
    )
