"""Every failure that Kaiki reports, and the safe quoting of users' text in messages."""

import unicodedata
from collections.abc import Sequence


class KaikiError(Exception):
    """Base class. The message says what went wrong, where, and what to do."""


class UsageError(KaikiError, ValueError):
    """An argument or option that cannot be used as given."""


class FormulaError(UsageError):
    """A formula or expression outside the grammar."""


class DataError(KaikiError, ValueError):
    """A table that cannot be read, or a value that cannot be fitted."""


class LimitError(KaikiError):
    """Input past one of the documented limits."""


class PrecisionError(KaikiError):
    """A fit whose answer would have fewer correct digits than promised."""


class GroupError(KaikiError, KeyError):
    """A key that names no group, or a group that has no model."""

    __str__ = Exception.__str__  # a KeyError would put quotes around its message


class ModelFileError(KaikiError):
    """A saved model that is missing, damaged or from a newer Kaiki."""


class OutputError(KaikiError):
    """A file that could not be written."""


class ClusterError(KaikiError):
    """A Dask cluster that cannot be reached, or cannot do the work."""


class KaikiWarning(UserWarning):
    """Something about a result that the caller may not expect."""


_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def printable(text: str) -> str:
    """Spell out control characters, so that a name or label cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _INVISIBLE else c for c in text)


def quoted(text: str) -> str:
    """A user's name, label or cell as it appears in a message."""
    return f'"{printable(text if len(text) <= 60 else text[:57] + "...")}"'


def require_flags(**values: object) -> None:
    """Refuse an argument that is not true or false: Python would take the text "no" as true."""
    for name, value in values.items():
        if getattr(value, "ndim", 0) or value not in (True, False):
            raise UsageError(f"{name} is True or False; {printable(repr(value)[:60])} is not.")


def series(words: Sequence[str]) -> str:
    """Words in a sentence: a, b and c."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names in a sentence: "a", "b" and "c"."""
    shown = [
        *map(quoted, names[:most]),
        *([f"{len(names) - most:,} more"] if len(names) > most else []),
    ]
    return series(shown)


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
