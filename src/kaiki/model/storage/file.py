"""Writing and reading the file, with its version and its checksum."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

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
    lists: dict[int, str] = {}
    body["sha256"] = checksum(body, lists)
    size = 0
    with replacing(path) as file:
        for piece in _lay_out(body, lists):
            size += file.write(piece.encode())
            if size > MAX_FILE_BYTES:
                raise LimitError(
                    f"This model would be past the limit for a file, {MAX_FILE_BYTES // 2**20} MB. "
                    "Use fewer groups, levels or terms."
                )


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
        raise ModelFileError(
            f"{name} is not a Kaiki model, or is damaged. A model is the file that "
            "kaiki fit --save or model.save writes, and a command takes it before any table."
        ) from None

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


def checksum(body: Json, lists: dict[int, str] | None = None) -> str:
    """Hash the values, so that a tool may lay the file out anew, or write 1.0 as 1.

    What is hashed is their JSON text, with sorted keys and every number as a float. `lists` gets
    the text of each list, by its id, where that is also the text for the file.
    """

    def write_value(value: Any) -> str:
        if isinstance(value, str):
            return json.dumps(value)
        text = json.dumps(value)
        if not _has_only_floats_and_texts(value):
            return json.dumps(json.loads(text, parse_int=float), sort_keys=True)
        if lists is not None:
            lists[id(value)] = text
        return text

    digest = hashlib.sha256()
    for piece in _write_pieces(body, write_value, sort_keys=True):
        digest.update(piece.encode())
    return digest.hexdigest()


def _lay_out(body: Json, lists: dict[int, str]) -> Iterator[str]:
    """Yield the file's text, with a line for each key."""

    def write_value(value: Any) -> str:
        return lists.get(id(value)) or json.dumps(value)

    for number, (key, value) in enumerate(body.items()):
        yield ",\n" if number else "{\n"
        yield f"  {json.dumps(key)}: "
        yield from _write_pieces(value, write_value, sort_keys=False)
    yield "\n}\n"


def _write_pieces(
    value: Any, write_value: Callable[[Any], str], *, sort_keys: bool
) -> Iterator[str]:
    """Yield JSON text a value at a time, so that a large model is never held as one string."""
    if not (isinstance(value, dict) and value):
        yield write_value(value)
        return
    for number, key in enumerate(sorted(value) if sort_keys else value):
        yield ", " if number else "{"
        yield f"{json.dumps(key)}: "
        yield from _write_pieces(value[key], write_value, sort_keys=sort_keys)
    yield "}"


def _has_only_floats_and_texts(value: Any) -> bool:
    """Whether this is a list of those, or a list of such lists."""
    if not isinstance(value, list | tuple):
        return False
    kinds = set(map(type, value))
    if kinds <= {list, tuple}:
        return all(set(map(type, inner)) <= {float, str} for inner in value)
    return kinds <= {float, str}
