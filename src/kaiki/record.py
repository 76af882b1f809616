"""Results as frozen records that turn into plain JSON values and back."""

from __future__ import annotations

import math
import typing
from dataclasses import dataclass, fields
from types import NoneType, UnionType
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A frozen dataclass whose arrays are read-only too."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def to_dict(self) -> dict[str, Any]:
        """Return the public fields as plain JSON values. What is undefined or infinite is None."""
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: plain(getattr(self, name)) for name in names}


def plain(value: Any) -> Any:
    """Return a record, an array, a tuple or a number as a JSON value."""
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value


def from_plain(annotation: Any, value: Any) -> Any:
    """Undo `plain`, given the type. A value of the wrong type raises TypeError or ValueError."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (UnionType, typing.Union) and NoneType in arguments:
        return None if value is None else from_plain(arguments[0], value)
    if origin is tuple:
        return tuple(from_plain(arguments[0], item) for item in value)
    if origin is Literal or annotation is str:
        if not isinstance(value, str) or (arguments and value not in arguments):
            raise ValueError(f"{value!r} is not a {annotation}")
        return value
    if annotation is float:
        return math.nan if value is None else float(value)
    if annotation in (int, bool):
        return annotation(value)
    if origin is None and issubclass(annotation, Record):
        types = typing.get_type_hints(annotation)
        names = [field.name for field in fields(annotation) if field.name in value]
        return annotation(**{name: from_plain(types[name], value[name]) for name in names})
    return np.array([*value], np.float64 if "float" in str(annotation) else np.intp)
