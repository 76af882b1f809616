"""From each older version of the file to the next."""

import re

from kaiki.model.storage.values import Json

VERSION = 4

# How the notes of versions 1 to 3 begin, where they follow from a fit's numbers.
_NOTE_ON_THE_FIT = re.compile(
    "|".join(
        [
            r"Dropped [\d,]+ of ",
            r"Column .* has only the level ",
            r"Dates in .* count as days ",
            r"With no intercept,",
            r".* aliased: earlier terms determine ",
            r"There are as many coefficients ",
            r".* never varies, so R² ",
            r"The fit is perfect:",
            r"A penalty pulls ",
            r"Degree \d+ is the highest ",
            r"Kept .* cross-validation chose ",
            r"The new table has no rows ",
        ]
    )
)


def migrate(body: Json) -> Json:
    """Return a file's values as the present version has them."""
    migrations = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3}
    for version in range(body["version"], VERSION):
        body = migrations[version](body)
    return body


def _from_version_1(body: Json) -> Json:
    """It had no groups and no matrices, and only its cross-validation showed what "auto" chose."""
    validation = body["validation"] or {}
    chosen = ["degree"] if validation.get("by_degree") else []
    path = validation.get("path")
    if path:
        chosen += [name for name in ("ridge", "lasso") if len(set(path[name])) > 1]
    return body | {
        "chosen": chosen,
        "design": body["design"] | {"by": [], "block": 0},
        "solution": body["solution"] | {"slopes": ""},
    }


def _from_version_2(body: Json) -> Json:
    """It kept no more of a coefficient than a float holds. Groups have no solution."""
    return body | {"solution": body.get("solution", {}) | {"remainder": ""}}


def _from_version_3(body: Json) -> Json:
    """It held all cells of an interaction and no covariance. Only its words told a note's kind."""
    descent = body.get("descent")  # groups have none
    return body | {
        "lasting_notes": [note for note in body["notes"] if not _NOTE_ON_THE_FIT.match(note)],
        "summary": body["summary"] | {"combinations": []},
        "robust_covariance": None,
        "descent": descent and descent | {"momentum": 0.0, "tuned": False},
        "learner": None,
    }
