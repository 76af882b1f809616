"""A table as one design reads it: with its derived columns, and only the rows that it chooses."""

from kaiki.data import Source
from kaiki.data.style import Conventions
from kaiki.formula.derived import with_derived
from kaiki.formula.design import Design
from kaiki.formula.where import with_condition


def prepare_source(source: Source, design: Design, fitted: Conventions | None = None) -> Source:
    """`fitted` is the model's conventions, or None for the table that it is being fitted to.

    Each `with_derived` works out only what the step after it asks for. So a column is derived as
    late as it can be, and no row that the condition leaves out can make it fail.
    """
    if design.where is not None:
        source = with_condition(with_derived(source, design, fitted), design)
    return with_derived(source, design, fitted, is_last=True)
