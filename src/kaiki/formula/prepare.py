"""A table as one design reads it: with its derived columns, and only the rows that it chooses."""

from contextlib import suppress
from dataclasses import replace

from kaiki.data import Source
from kaiki.data.style import Conventions
from kaiki.data.tables import Tables
from kaiki.errors import DataError, KaikiError
from kaiki.formula.derived import with_derived
from kaiki.formula.design import Design
from kaiki.formula.expression import Comparison, Name, names, walk
from kaiki.formula.parser import parse_expression
from kaiki.formula.resolver import Resolver
from kaiki.formula.where import with_condition


def prepare_source(source: Source, design: Design, fitted: Conventions | None = None) -> Source:
    """`fitted` is the model's conventions, or None for the table that it is being fitted to.

    Each `with_derived` works out only what the step after it asks for. So a column is derived as
    late as it can be, and no row that the condition leaves out can make it fail.
    """
    if fitted is None and isinstance(source, Tables):
        _record_compared_types(source, design)
    if design.where is not None:
        source = with_condition(with_derived(source, design, fitted), design)
    return with_derived(source, design, fitted, is_last=True)


def _record_compared_types(source: Tables, design: Design) -> None:
    """Put the type of each compared column in the conventions: an export must know a float32."""
    computed = [node for node in design.variables if not isinstance(node, Name)]
    for root in (*computed, *design.derived.values()):
        comparisons = [node for node in walk(root) if isinstance(node, Comparison)]
        for name in design.table_columns(names(*comparisons)):
            source.column(name)


def define_weights(design: Design, source: Source, text: str) -> Design:
    """Return the design with one more derived column, if new rows' weights are an expression."""
    with suppress(DataError):
        source.find(text)
        return design
    resolver = Resolver(source.names, source.find, source.kind)
    try:
        weights = resolver.derive(resolver.resolve(parse_expression(text)))
    except KaikiError:  # whoever asks for the column says what new rows need
        return design
    derived, raw = resolver.trace([weights], (), None)
    derived[text] = weights.definition
    return replace(design, derived={**design.derived, **derived}, raw={**raw, **design.raw})
