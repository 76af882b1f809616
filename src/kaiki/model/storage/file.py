"""Writing and reading the file, with its version and its checksum."""

import hashlib
import json
import os

from kaiki.errors import KaikiError, LimitError, ModelFileError, printable
from kaiki.model.fit import Fit
from kaiki.model.storage.fits import fit_from_json, fit_to_json
from kaiki.model.storage.migrations import VERSION, migrate
from kaiki.model.storage.values import Json, require
from kaiki.output import checked_path, refuse_to_overwrite, replacing

FORMAT = "kaiki-model"
MAX_FILE_BYTES = 512 * 2**20

# What decoding raises when a file's values are of the wrong type or shape, or do not agree.
_DECODING_ERRORS = (
    ArithmeticError,
    AttributeError,
    KaikiError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    refuse_to_overwrite(checked_path(path), fit.files)
    body = {"format": FORMAT, "version": VERSION, **fit_to_json(fit)}
    body["sha256"] = checksum(body)
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in body.items()]
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(content) > MAX_FILE_BYTES:
        raise LimitError(
            f"This model would be past the limit for a file, {MAX_FILE_BYTES // 2**20} MB. Use "
            "fewer groups or terms."
        )
    with replacing(path) as file:
        file.write(content)


def load(path: str | os.PathLike[str]) -> Fit:
    name = printable(checked_path(path))
    damaged = ModelFileError(
        f"{name} is damaged, or is not a Kaiki model. Fit the model and save it again."
    )
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES // 2**20
            raise LimitError(f"{name} is larger than the limit for a model, {limit} MB.")
        with open(path, "rb") as file:
            body = json.loads(file.read(MAX_FILE_BYTES))
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise damaged from None

    is_model = isinstance(body, dict) and body.get("format") == FORMAT
    if not is_model or not isinstance(body.get("version"), int):
        raise damaged
    if body["version"] > VERSION:
        raise ModelFileError(
            f"{name} has format version {body['version']}, from a newer Kaiki. Upgrade to open it."
        )
    try:
        require(body.pop("sha256") == checksum(body))
        return fit_from_json(migrate(body))
    except _DECODING_ERRORS as error:
        raise damaged from error


def checksum(body: Json) -> str:
    """Hash the values and not the text, so that a tool may lay the file out anew, or write 1.0 as 1."""
    values = json.loads(json.dumps(body), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
