"""Texts and arrays as JSON values, and back. What does not add up raises an error."""

import base64
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from kaiki.numerics.arrays import Floats, Ints, Mask

Json: TypeAlias = dict[str, Any]


def require(condition: object) -> None:
    if not condition:
        raise ValueError("the parts of the model do not agree")


def read_texts(values: Iterable[Any]) -> tuple[str, ...]:
    texts = tuple(values)
    require(all(isinstance(text, str) for text in texts))
    return texts


def pack(values: Floats) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def unpack(text: str, *shape: int) -> Floats:
    values = np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(np.float64)
    require(np.isfinite(values).all())
    return values.reshape(shape)


def pack_triangles(matrices: Floats) -> str:
    """Keep the lower triangle of each matrix, row by row."""
    return pack(matrices[..., np.tri(matrices.shape[-1], dtype=bool)])


def unpack_triangles(text: str, count: int, size: int, *, symmetric: bool = True) -> Floats:
    """Return (count, size, size), with the upper triangles mirrored or else 0."""
    values = unpack(text, count, size * (size + 1) // 2)
    matrices = np.zeros((count, size, size))
    lower = np.tri(size, dtype=bool)
    if symmetric:
        matrices.mT[:, lower] = values
    matrices[:, lower] = values
    return matrices


def pack_positions(positions: Ints) -> str:
    return base64.b64encode(positions.astype("<i4").tobytes()).decode()


def unpack_positions(text: str, size: int) -> Ints:
    """Return positions in a list of this size."""
    positions = np.frombuffer(base64.b64decode(text, validate=True), "<i4").astype(np.intp)
    require(((positions >= 0) & (positions < size)).all())
    return positions


def pack_bits(mask: Mask) -> str:
    return base64.b64encode(np.packbits(mask).data).decode()


def unpack_bits(text: str, count: int) -> Mask:
    packed = np.frombuffer(base64.b64decode(text, validate=True), np.uint8)
    return np.unpackbits(packed, count=count).astype(bool)
