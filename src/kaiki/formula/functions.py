"""The functions that a formula may call, what each takes, and hints for other tools' spellings."""

import difflib
import math
from typing import NamedTuple

from kaiki.errors import FormulaError, quoted
from kaiki.formula import calendar
from kaiki.formula.expression import EXTREMES, FUNCTIONS, Call

BACKTICKS = "Put `backticks` around a name that has spaces or signs in it."
_MISSING_CELLS = (
    "Rows that lack a cell of the formula are dropped by themselves. "
    'For another column, choose rows by x == x, or for text by g != "".'
)


class _Signature(NamedTuple):
    usage: str = "one argument"  # follows "f() takes"
    fewest: int = 1  # arguments without a keyword
    most: float = 1
    keywords: tuple[str, ...] = ()


_SIGNATURES = {
    **dict.fromkeys(FUNCTIONS, _Signature()),
    **dict.fromkeys(
        EXTREMES, _Signature("two or more values of a row, as in max(x, 0)", 2, math.inf)
    ),
    **dict.fromkeys(calendar.PARTS, _Signature("one column of dates")),
    "lag": _Signature("a column and a number of rows, as in lag(x, 12, by=firm)", 1, 2, ("by",)),
    "diff": _Signature("a column and a number of rows, as in diff(x, 12, by=firm)", 1, 2, ("by",)),
    "spline": _Signature(
        "a column and its number of terms or its knots: spline(x, 4) or spline(x, knots=[80, 120])",
        most=2,
        keywords=("knots", "ends", "term"),
    ),
    "poly": _Signature("columns and then a degree, as in poly(x, 3)", most=math.inf),
    "I": _Signature(),
    "C": _Signature('one argument, and perhaps its baseline: C(g, ref="a")', keywords=("ref",)),
}

# What to write for the functions of R, patsy, pandas, NumPy and spreadsheets.
_OTHER_FUNCTIONS = {
    "Did you mean log?": ("ln",),
    "Did you mean C?": ("factor", "category", "categorical", "character", "dummies"),
    "Write spline(x, 4), which is a natural cubic spline.": ("bs", "ns", "cr", "rcs", "s"),
    'Write C(g, ref="a") to choose the baseline.': ("relevel", "treatment", "fct_relevel"),
    "Write min(a, b).": ("pmin", "minimum", "least"),
    "Write max(a, b).": ("pmax", "maximum", "greatest"),
    "Write min(max(x, 0), 1).": ("clip", "clamp"),
    "A condition is 1 or 0, so write I(x > 0), or I((x > 0)*a).": (
        "ifelse",
        "if_else",
        "where",
        "if",
    ),
    "Write lag(x) or lag(x, 12).": ("shift", "l"),
    "Write diff(x).": ("d",),
    "Write weekday(d).": ("wday", "weekdays", "dayofweek", "day_of_week", "day_name"),
    "Write x^2.": ("pow", "power", "square"),
    'Write g == "a" or g == "b".': ("isin", "is_in", "in", "%in%"),
    "Write 1 <= x and x <= 5.": ("between",),
    "Write a list as [80, 120].": ("c",),
    "Take it from the target: I(y - x) ~ z.": ("offset",),
    _MISSING_CELLS: ("na", "isna", "notna", "isnull"),
    "Write I((x - 50)/10), with your own centre and scale.": ("scale", "center", "standardize"),
    "A formula sees one row at a time, so write that number itself.": ("mean", "median", "sd"),
    "Write a:b.": ("interaction",),
    "A condition or a boolean is a number already: write I(x > 0).": ("numeric", "integer", "int"),
    "Write the name in backticks.": ("q",),
}
_ADVICE_FOR_FUNCTION = {name: advice for advice, own in _OTHER_FUNCTIONS.items() for name in own}

_ADVICE_FOR_SIGN = {
    "%in%": 'For one of several values, write g == "a" or g == "b". For nesting, write g/x.',
    "in": 'For one of several values, write g == "a" or g == "b".',
    "is": _MISSING_CELLS,
    "&": "Join conditions with the word and.",
    "|": "Join conditions with the word or. A formula's one | comes before what it absorbs.",
    ">": "The comparisons are <, <=, >, >=, == and !=.",
    "!": "Write the word not, or != for unequal.",
    "~": "In a condition, write the word not.",
    "=": "Write == to compare.",
    "AND": "Write and in small letters.",
    "OR": "Write or in small letters.",
    '"': "The text has no closing quote.",
}


def check_function(name: str) -> None:
    if name not in _SIGNATURES:
        raise FormulaError(f"{quoted(name)} is not a function. {_advise(name)} {BACKTICKS}")


def check_arguments(call: Call, formula: str) -> None:
    signature = _SIGNATURES[call.function]
    keywords = [keyword for keyword, _ in call.keywords]
    has_own_keywords = len(set(keywords) & set(signature.keywords)) == len(keywords)
    if not (has_own_keywords and signature.fewest <= len(call.arguments) <= signature.most):
        hint = f" {hint_for_sign('=')}" if keywords and call.function == "I" else ""
        problem = f"{call.function}() takes {signature.usage}.{hint}"
        raise FormulaError(f"In {quoted(formula)}: {problem}")


def hint_for_sign(sign: str) -> str | None:
    """Return what to write for another tool's operator."""
    return _ADVICE_FOR_SIGN.get(sign)


def _advise(function: str) -> str:
    _, _, name = function[-40:].lower().rpartition(".")  # np.log is log, and as.factor is factor
    name = name.replace("arc", "a")
    if name in _ADVICE_FOR_FUNCTION:
        return _ADVICE_FOR_FUNCTION[name]
    if name == "i":
        return "Write C(g) for a category, or I(a/b) for arithmetic."
    if near := difflib.get_close_matches(name, _SIGNATURES, n=1, cutoff=0.7):
        return f"Did you mean {near[0]}?"
    return f"The functions are {', '.join(_SIGNATURES)}."
