"""One fit from the summaries of several, and the reasons why some cannot be merged."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from kaiki.data import Column, Kind
from kaiki.data.style import RESPELLED, Conventions, joined_conventions
from kaiki.errors import UsageError, listed, printable, quoted, series
from kaiki.formula.design import Design, Feature
from kaiki.formula.splines import find_different_knots
from kaiki.model.building import Origin, fit_summary
from kaiki.model.fit import Fit
from kaiki.model.updating import carry_notes, mention_one_fit, require_independent_rows
from kaiki.solve.selection import Choice
from kaiki.summary.combine import add_summaries
from kaiki.summary.rearrange import reorder
from kaiki.summary.summary import Summary


def merge(fits: Sequence[Fit]) -> Fit:
    """The terms are in the first fit's order. A penalty that each chose is the largest fit's."""
    _require_same_units([fit.conventions for fit in fits])
    _require_same_degree(fits)
    summary = _add_all(_summaries_of(fits))
    largest = max(fits, key=lambda fit: (fit.summary.row_count, fit.penalty))
    _require_same_penalty(fits, largest)

    choice = Choice(degree=fits[0].degree, penalty=largest.penalty, validation=None)
    origin = Origin(
        formula=fits[0].formula,
        chosen=largest.chosen,
        notes=carry_notes(fits),
        conventions=joined_conventions(*(fit.conventions for fit in fits)),
        files=tuple(dict.fromkeys(path for fit in fits for path in fit.files)),
    )
    with mention_one_fit():
        return fit_summary(summary, choice, origin)


def _summaries_of(fits: Sequence[Fit]) -> list[Summary]:
    """Return the fits' summaries, with a column of groups made text if any fit read it as text.

    One part's labels may happen to be all digits. If reading them as numbers changed them, as 007
    to 7, the column keeps its kind, and the merge is refused later.
    """
    text_columns = {name for fit in fits for name, kind in fit.design.by if kind is Kind.TEXT}
    summaries = []
    for fit in fits:
        fit.summary.require_gram("Merges")
        require_independent_rows(fit, "merged")
        by = []
        for name, kind in fit.design.by:
            is_text = name in text_columns and _is_read_as_typed(fit.conventions.get(name, {}))
            by.append(Column(name, Kind.TEXT if is_text else kind))
        layout = replace(fit.summary.layout, design=replace(fit.design, by=tuple(by)))
        summaries.append(replace(fit.summary, layout=layout))
    return summaries


def _is_read_as_typed(conventions: Mapping[str, str]) -> bool:
    respellings = {key: label for key, label in conventions.items() if key.startswith(RESPELLED)}
    return all(key.removeprefix(RESPELLED) == label for key, label in respellings.items())


def _add_all(summaries: Sequence[Summary]) -> Summary:
    """Add summaries of the same terms, which may stand in any order."""
    first, *others = [summary.design for summary in summaries]
    for number, other in enumerate(others, 2):
        difference = next(_find_differences(first, other, number), None)
        if difference is not None:
            raise UsageError(f"Only models of one formula can be merged: {difference}.")
    missing_marks = dict.fromkeys(mark for design in (first, *others) for mark in design.na)
    design = replace(first, na=tuple(missing_marks))

    parts = [reorder(summary, design) for summary in summaries]
    while len(parts) > 1:  # in pairs, since an addition takes time for each key of its result
        parts = [reduce(add_summaries, parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return parts[0]


def _require_same_degree(fits: Sequence[Fit]) -> None:
    degrees = [str(degree) for degree in dict.fromkeys(fit.degree for fit in fits)]
    if len(degrees) > 1 and any("degree" in fit.chosen for fit in fits):
        raise UsageError(
            f'Only models of one formula can be merged, and "auto" chose degree {series(degrees)}. '
            "Fit the parts with one degree, or fit the first and update it with the rest."
        )


def _require_same_penalty(fits: Sequence[Fit], largest: Fit) -> None:
    settings = ["ridge", "lasso", "standardize"] if largest.penalty.applies else ["ridge", "lasso"]
    for name in settings:
        if all(name in fit.chosen for fit in fits):
            continue
        first, *others = [getattr(fit.penalty, name) for fit in fits]
        for number, value in enumerate(others, 2):
            if value != first:
                raise UsageError(
                    f"Only models fitted alike can be merged: {name} is {first} in model 1, and "
                    f"{value} in model {number}."
                )


def _require_same_units(tables: Sequence[Conventions]) -> None:
    """Bare numbers may be in a currency. Beside percentages, they may be points or fractions."""
    for name in dict.fromkeys(name for table in tables for name in table):
        signs = [table.get(name, {}).get("sign", "") for table in tables]
        rivals = set(signs) if "%" in signs else set(signs) - {""}
        if len(rivals) < 2:
            continue
        ways = []
        for sign in sorted(rivals):
            unit = f"in {sign}" if sign else "bare"
            ways.append(f"{unit} in model {signs.index(sign) + 1}")
        raise UsageError(
            f"Column {quoted(name)} is {printable(series(ways))}. Write it one way, and fit again."
        )


def _find_differences(first: Design, other: Design, number: int) -> Iterator[str]:
    def contrast(ours: str, theirs: str) -> str:
        return f"{ours} in model 1, and {theirs} in model {number}"

    if first.variables[-1] != other.variables[-1]:
        targets = [quoted(design.feature_name(design.target)) for design in (first, other)]
        yield f"the target is {contrast(*targets)}"

    for ours in find_different_knots(first, other):
        yield (
            f"model 1 and model {number} have different knots for {quoted(ours.argument.text)}. "
            f"Fit each with {printable(ours.call)}, or fit the first and update it with the rest"
        )

    other_kinds = dict(other.columns)
    for name, kind in first.columns:
        if name in other_kinds and (name, kind) not in other.columns:
            readings = contrast(f"as {kind}", f"as {other_kinds[name]}")
            yield f"column {quoted(name)} is read {readings}"

    terms = {1: _name_terms(first), number: _name_terms(other)}
    for has, lacks in ((1, number), (number, 1)):
        extra = [name for term, name in terms[has].items() if term not in terms[lacks]]
        if extra:
            yield f"model {has} has {listed(extra, 5)}, and model {lacks} does not"

    if set(first.absorbed) != set(other.absorbed):
        absorbed = [listed([name for name, _ in d.absorbed]) or "none" for d in (first, other)]
        yield f"the absorbed categories are {contrast(*absorbed)}"
    if first.by != other.by:
        groups = [f"by {listed([name for name, _ in design.by])}" for design in (first, other)]
        yield f"the groups are {contrast(*groups)}"
    if first.weights != other.weights:
        yield f"model 1 has {_name_weights(first)}, and model {number} has {_name_weights(other)}"
    if first.where != other.where:
        rows = [
            f"those where {printable(d.where.text)}" if d.where else "all" for d in (first, other)
        ]
        yield f"the rows are {contrast(*rows)}"


def _name_weights(design: Design) -> str:
    return "no weights" if design.weights is None else f"the weights {quoted(design.weights)}"


def _name_terms(design: Design) -> dict[frozenset[Hashable], str]:
    """Return each term's name, by what it is made of, whatever order that was written in."""
    found: dict[frozenset[Hashable], str] = {}
    for powers, categories in design.terms:
        factors: list[Hashable] = [(design.variables[i], power) for i, power in powers]
        factors += [design.categories[i] for i in categories]
        parts = [design.category_name(i) for i in categories]
        if powers or not categories:
            parts.insert(0, design.feature_name(Feature(powers)))
        found[frozenset(factors)] = ":".join(parts)
    return found
