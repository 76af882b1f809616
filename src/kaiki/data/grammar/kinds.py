"""Whether one cell is a number, a date or a word, and whether a word labels a row of totals."""

import re
from collections.abc import Iterable

from kaiki.data.grammar.dates import WORDED_DATE, lacks_year, read_date
from kaiki.data.grammar.numbers import BOOLEANS, CURRENCY_CODES, read_number
from kaiki.data.spelling import is_blank, is_missing, loose
from kaiki.data.table import Kind

BARE_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?")
# Most labels are such, and no number or date is. That is far quicker to see than to parse them.
_WHOLE_VALUE = "|".join([*BOOLEANS, "inf", "infinity"])
_START_OF_VALUE = "|".join([WORDED_DATE, *sorted(CURRENCY_CODES)])
_PLAIN_WORDS = rf"(?ai)(?!(?:{_WHOLE_VALUE}) *$)(?:[a-z][a-z ]*|(?!{_START_OF_VALUE})[a-z][\w .-]*)"
# Where a spreadsheet failed to show a number.
_ERROR_CELL = re.compile(r"#[¡¿]?[A-ZÀ-ÝА-Я/0]{2,}[!?]|#{3,}|Err:\d{3}")

_SUMS = "totals?|totale|totaal|sum|summe|gesamt|suma|somme|итого|합계|(合|総|総合|总|小)? ?[計计]"
TOTAL_LABEL = re.compile(rf"(grand |sub)?({_SUMS})( ?[:(].*)?")
TOTAL_HINT = re.compile(r".*\b(total|sum|all|overall)\b.*|(ins)?gesamt.*|.*(全国|全体|総数|合計)")
MEAN_LABEL = re.compile(r"(average|avg|mean|mittelwert|durchschnitt|moyenne|平均値?)\W*")
STATISTIC_LABEL = re.compile(
    rf"{MEAN_LABEL.pattern}|(median|count|n ?=|min|max|sd|std|件数|最大値?|最小値?)\W*"
)
_LONGEST_LABEL = 60  # characters


def cell_kind(cell: object, *, dated: bool = False) -> Kind | None:
    """Judge one cell. None if it is missing. `dated` is whether the user has named a date order."""
    if isinstance(cell, str) and BARE_NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if is_missing(cell):
        return None
    number = read_number(cell)
    if (number and number.is_plain) or (
        isinstance(cell, str) and _ERROR_CELL.fullmatch(cell.strip())
    ):
        return Kind.NUMBER
    date = read_date(cell)
    if date and (dated or not date.doubtful):
        return Kind.DATE
    return Kind.DATE if lacks_year(cell) else Kind.TEXT


def are_plain_words(cells: Iterable[object]) -> bool:
    """Whether it is plain at a glance that no cell is a number or a date."""
    is_plain = re.compile(_PLAIN_WORDS).fullmatch
    return all((isinstance(cell, str) and is_plain(cell)) or is_blank(cell) for cell in cells)


def has_label(row: Iterable[object], *labels: re.Pattern[str]) -> bool:
    """Whether some cell of a row is one of these labels."""
    texts = (cell for cell in row if isinstance(cell, str) and len(cell) < _LONGEST_LABEL)
    words = [loose(text) for text in texts if not text[-1:].isdigit()]
    return any(label.fullmatch(word) for word in words for label in labels)


def has_summary_label(row: Iterable[object]) -> bool:
    """Whether a row calls itself a total, a mean or the like."""
    return has_label(row, TOTAL_LABEL, TOTAL_HINT, STATISTIC_LABEL)
