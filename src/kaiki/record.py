"""Results as frozen records that turn into plain JSON values and back."""

from __future__ import annotations

import math
import typing
from dataclasses import dataclass, fields
from types import NoneType, UnionType
from typing import Any, Literal, Self

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A frozen dataclass whose arrays are read-only too. A field with metadata is internal."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def to_dict(self) -> dict[str, Any]:
        """The same names as plain JSON values. What is undefined or infinite is None."""
        return {
            field.name: plain(getattr(self, field.name))
            for field in fields(self)
            if not field.metadata
        }

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """The reverse of `to_dict`. A value of the wrong type raises TypeError or ValueError."""
        kinds = typing.get_type_hints(cls)
        return cls(
            **{field.name: _typed(values[field.name], kinds[field.name]) for field in fields(cls)}
        )


def plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.to_dict() if isinstance(value, Record) else value


def _typed(value: Any, kind: Any) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union) and NoneType in parts:
        return None if value is None else _typed(value, parts[0])
    if origin is tuple:
        return tuple(_typed(item, parts[0]) for item in value)
    if origin is None and issubclass(kind, Record):
        return kind.from_dict(value)
    if kind in (float, int, bool):
        return np.nan if value is None and kind is float else kind(value)
    if kind is str or origin is Literal:
        if not isinstance(value, str) or (parts and value not in parts):
            raise ValueError(f"{value!r} is not a {kind}")
        return value
    return np.array([*value], np.float64 if "float" in str(kind) else np.intp)
