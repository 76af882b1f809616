"""Tells a column that only numbers the rows, by its name and its values together."""

import re
from collections.abc import Sequence
from functools import lru_cache

from kaiki.data.cells.arrays import distinct
from kaiki.data.raw import Cells
from kaiki.data.spelling import as_text, loose

# What pandas and Dask call an index that has no name, wherever it stands.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# What pandas and R make of the empty name above an index in the first column.
_NAMELESS = re.compile(r"\s*|Unnamed: \d+|\.\.\.1")
# Names that are hardly ever given to a measurement, such as "row.names" and "customer_id".
_IDENTIFIER = re.compile(r"(.*[\W_])?id|row[\W_]?(names?|id|index|idx|number|num|no|nr)\.?")
_CAMEL_CASE_IDENTIFIER = re.compile(r".*[a-z]I[Dd]")
# Names that a measurement may have too, such as a price "index".
_COUNTER = re.compile(
    r"#|index|idx|level_0|unnamed: [\d.]+|row|obs|observation|record|case|serial|番号|連番|行番号"
    r"|((s|sl|sr|serial|obs|record|case)\W*)?(no|nr)\.?"
)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,30})(\.0+)?")


@lru_cache(maxsize=1024)  # small fits ask about the same names again and again
def is_nameless_index(name: str, position: int) -> bool:
    """Whether a name is one that a program gave to an index."""
    return bool(_STORED_INDEX.fullmatch(name) or (position == 0 and _NAMELESS.fullmatch(name)))


@lru_cache(maxsize=1024)
def may_number_rows(name: str) -> bool:
    """Whether a column of this name is worth the look that `numbers_rows` takes."""
    return _is_identifier(name) or _COUNTER.fullmatch(loose(name)) is not None


def numbers_rows(name: str, cells: Cells) -> bool:
    """Whether a column's first cells are whole numbers that never repeat.

    Under a name that a measurement may have, they must also leave no gap.
    """
    numbers = _whole_numbers(cells)
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        return False
    return _is_identifier(name) or max(numbers) - min(numbers) + 1 == len(numbers)


def _is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(loose(name)) or _CAMEL_CASE_IDENTIFIER.fullmatch(name))


def _whole_numbers(cells: Cells) -> Sequence[int]:
    """Pass over cells with no digit, such as "Total". Any other number gives []."""
    codes, values = distinct(cells)
    numbers = []
    for code in codes[codes >= 0].tolist():
        text = as_text(values[code]).strip()
        if whole := _WHOLE_NUMBER.fullmatch(text):
            numbers.append(int(whole[1]))
        elif any(map(str.isdigit, text)):
            return []
    return numbers
