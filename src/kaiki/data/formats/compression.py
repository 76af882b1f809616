"""Unpacks a compressed file as it is read."""

import importlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kaiki.data.inputs import PIECE_BYTES, ByteSource
from kaiki.errors import DataError, KaikiError, LimitError

# Real tables shrink by less than a hundred times. Gzip can shrink a file by a thousand.
MAX_EXPANSION = 500
FREELY_UNPACKED = 200 << 20

_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY|\x17rE)",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}


@dataclass(frozen=True)
class Compression:
    name: str
    member: str = ""  # the file to read, in a zip archive

    def unpack(self, packed: io.BufferedReader, source: ByteSource) -> Iterator[bytes]:
        """Give the unpacked bytes in pieces."""
        size = 0
        try:
            with self._open(packed) as stream:
                while piece := stream.read1(PIECE_BYTES):
                    size += len(piece)
                    if size > FREELY_UNPACKED:
                        _check_expansion(size, source.size or packed.tell(), source.title)
                    yield piece
        except (KaikiError, MemoryError):
            raise
        except Exception as error:  # each library has errors of its own
            problem = "cut short, damaged or encrypted" if self.member else "cut short or damaged"
            raise DataError(
                f"{source.title} is a {self.name} file that is {problem}. Get a new copy."
            ) from error

    def _open(self, packed: io.BufferedReader) -> Any:
        if self.name in _MODULES:
            return importlib.import_module(_MODULES[self.name]).open(packed)
        if self.name == "zip":
            import zipfile

            return zipfile.ZipFile(packed).open(self.member)
        import pyarrow as pa

        return pa.CompressedInputStream(packed, "zstd")


def find_compression(first_bytes: bytes) -> Compression | None:
    for name, magic in _MAGIC.items():
        if re.match(magic, first_bytes):
            return Compression(name)
    return None


def _check_expansion(unpacked: int, packed: int, title: str) -> None:
    if unpacked > MAX_EXPANSION * packed:
        raise LimitError(
            f"{title}: past {FREELY_UNPACKED >> 20} MB, a compressed file may unpack to at most "
            f"{MAX_EXPANSION} times its size. If it is a real table, unpack it first."
        )
