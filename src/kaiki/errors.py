"""Every failure that Kaiki reports, and the safe quoting of users' text in messages."""

import sys
import unicodedata
import warnings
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


def warn(text: str) -> None:
    """Give a `KaikiWarning` that points at the user's own line, however deep the call is."""
    frame = sys._getframe()
    level = 1
    own = ("kaiki.", "numpy.")  # np.errstate, as a decorator, stands between Kaiki's frames
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(own):
        frame = frame.f_back
        level += 1
    warnings.warn(text, KaikiWarning, stacklevel=level)


# Unicode's categories for controls, formatting, surrogates, and line and paragraph separators.
_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_LONGEST_QUOTE = 60  # characters of a user's text, so that a message stays readable


def printable(text: str) -> str:
    """Spell out control characters, so that a name or label cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(map(_escape_if_invisible, text))


def _escape_if_invisible(character: str) -> str:
    if unicodedata.category(character) in _INVISIBLE:
        return ascii(character).strip("'")
    return character


def quoted(text: str) -> str:
    """Return a user's name, label or cell as it appears in a message."""
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - len("...")] + "..."
    return f'"{printable(text)}"'


def short_repr(value: object) -> str:
    """Return a user's argument as it appears in a message."""
    return printable(repr(value)[:_LONGEST_QUOTE])


def require_flags(**values: object) -> None:
    """Refuse an argument that is not true or false: Python would take the text "no" as true."""
    for name, value in values.items():
        is_array = getattr(value, "ndim", 0)
        if is_array or value not in (True, False):
            raise UsageError(f"{name} is True or False; {short_repr(value)} is not.")


def series(words: Sequence[str]) -> str:
    """Return words as in a sentence: a, b and c."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def listed(names: Sequence[str], most: int = 12) -> str:
    """Return names as in a sentence: "a", "b" and "c". Those after `most` are only counted."""
    shown = [quoted(name) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return series(shown)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun: "1 row", "1,200 rows"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"
