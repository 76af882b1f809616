"""The note on a boolean column that gives another model than it does in R.

Kaiki takes a boolean as the numbers 1 and 0, and R takes it as a category. The two agree unless a
term with the boolean lacks its *margin*: the same term without the boolean.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from kaiki.data import Source
from kaiki.errors import printable, quoted
from kaiki.formula.expression import Chain, Dot, Expression, Name, operands
from kaiki.formula.terms import Product

# The powers of a term's variables, and its categories.
_Term: TypeAlias = tuple[Product, tuple[int, ...]]


def note_booleans(
    terms: Sequence[_Term], variables: Sequence[Expression], right_side: Expression, source: Source
) -> list[str]:
    """Return a note for each boolean that stands bare in a term that lacks its margin."""
    suspects = _find_variables_without_margin(terms)
    if not suspects:
        return []
    bare = list(_bare_factors(right_side))
    mentioned = {source.find(node.name) for node in bare if isinstance(node, Name)}
    has_dot = Dot() in bare
    notes = []
    for variable in suspects:
        node = variables[variable]
        if type(node) is not Name:
            continue
        is_bare = has_dot or node.name in mentioned
        if is_bare and source.holds_booleans(node.name):
            notes.append(
                f"{quoted(node.name)} counts as 1 and 0, so a term with it is 0 where it is false. "
                f"To fit a coefficient for false too, as R does, write C({printable(node.text)})."
            )
    return notes


def _find_variables_without_margin(terms: Sequence[_Term]) -> list[int]:
    """A term with the margin's powers and further categories serves as the margin too."""
    categories_by_powers: dict[Product, list[tuple[int, ...]]] = {}
    for powers, categories in terms:
        categories_by_powers.setdefault(powers, []).append(categories)
    found: dict[int, None] = {}
    for powers, categories in terms:
        for i, (variable, _) in enumerate(powers):
            margin = powers[:i] + powers[i + 1 :]
            candidates = categories_by_powers.get(margin, ())
            if categories not in candidates and not any(map(set(categories).issubset, candidates)):
                found[variable] = None
    return list(found)


def _bare_factors(node: Expression) -> Iterator[Expression]:
    """Yield the operands of a formula's operators. Inside a function, R too has a number."""
    if isinstance(node, Chain):
        for operand in operands(node):
            yield from _bare_factors(operand)
    else:
        yield node
