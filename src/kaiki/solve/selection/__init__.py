"""Cross-validation from one summary for each fold, and the choice of degree and penalty by it."""

from kaiki.solve.selection.schemes import choose_scheme, make_folds, number_rows
from kaiki.solve.selection.search import Choice, Search, choose

__all__ = ["Choice", "Search", "choose", "choose_scheme", "make_folds", "number_rows"]
