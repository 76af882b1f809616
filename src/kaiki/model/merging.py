"""One fit from several models' summaries, and why some cannot be joined."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import TypeVar

from kaiki.data import Column, Kind
from kaiki.data.style import RESPELLED, Conventions, joined_conventions
from kaiki.descent.surface import Surface
from kaiki.errors import UsageError, listed, printable, quoted, series
from kaiki.formula.design import Design, Feature
from kaiki.model.groups import GroupFits
from kaiki.model.updating import Updated, carried_notes, refitted, without_old_rows
from kaiki.solve.exact import solve
from kaiki.solve.penalised import Penalty
from kaiki.summary.summary import Summary

Grouped = TypeVar("Grouped", bound=GroupFits)


def merge(models: Sequence[Updated]) -> Updated:
    """Its terms are in the first model's order. A penalty that each chose for itself is that of the largest."""
    _require_one_unit([model.conventions for model in models])
    if len(degrees := {model.degree: None for model in models}) > 1 and any(
        "degree" in x.chosen for x in models
    ):
        raise UsageError(
            f'Only models of one formula can be merged, and "auto" chose degree {series([*map(str, degrees)])}. Fit '
            "the parts with one degree, or fit the first and update it with the rest."
        )
    summary = _merged([model.require_summary("Merges") for model in models])
    largest = max(models, key=lambda model: (model.n, model.penalty))
    for name in ("ridge", "lasso", "standardize"):
        chosen = all(name in model.chosen for model in models)
        if not chosen and (name != "standardize" or largest.penalty.applies):
            _require_equal(name, [getattr(model, name) for model in models])
    with without_old_rows():
        return refitted(models, largest, Surface.of(summary, largest.penalty, solve), [], {}, ())


def merge_groups(parts: Sequence[Grouped]) -> Grouped:
    _require_one_unit([part.conventions for part in parts])
    texts = {name for part in parts for name, kind in part.design.by if kind is Kind.TEXT}
    first, summary = parts[0], _merged([_keyed_by_text(part, texts) for part in parts])
    for name in Penalty._fields[: 2 + first.penalty.applies]:
        _require_equal(name, [getattr(part.penalty, name) for part in parts])
    return first.of(
        summary, formula=first.formula, degree=first.degree, penalty=first.penalty,
        notes=carried_notes([note for part in parts for note in part.reading_notes], []),
        conventions=joined_conventions(*(part.conventions for part in parts)),
        files=[path for part in parts for path in part.files],
    )  # fmt: skip


def _keyed_by_text(groups: GroupFits, names: set[str]) -> Summary:
    """A part's keys may happen to be all digits. They serve as text unless reading them changed them, as 007 to 7."""

    def as_typed(name: str) -> bool:
        known = groups.conventions.get(name, {})
        return all(key[1:] == label for key, label in known.items() if key.startswith(RESPELLED))

    summary, by = groups.summary, groups.design.by
    by = tuple(
        Column(name, Kind.TEXT if name in names and as_typed(name) else kind) for name, kind in by
    )
    return replace(summary, layout=replace(summary.layout, design=replace(groups.design, by=by)))


def _merged(summaries: Sequence[Summary]) -> Summary:
    """The sum of summaries of the same terms, in any order."""
    designs = [summary.layout.design for summary in summaries]
    for number, other in enumerate(designs[1:], 2):
        if difference := next(_differences(designs[0], other, number), None):
            raise UsageError(f"Only models of one formula can be merged: {difference}.")
    design = replace(
        designs[0], na=tuple(dict.fromkeys(mark for each in designs for mark in each.na))
    )
    parts = [summary.reordered(design) for summary in summaries]
    while len(parts) > 1:  # in pairs, since each addition takes as long as its sum has keys
        parts = [reduce(add, parts[start : start + 2]) for start in range(0, len(parts), 2)]
    return parts[0]


def _require_one_unit(tables: Sequence[Conventions]) -> None:
    """Bare numbers may be in a currency. Beside percentages, they may be points or fractions."""
    for name in dict.fromkeys(name for table in tables for name in table):
        signs = [table.get(name, {}).get("sign", "") for table in tables]
        if len(found := set(signs) if "%" in signs else set(signs) - {""}) > 1:
            ways = [
                f"{f'in {sign}' if sign else 'bare'} in model {signs.index(sign) + 1}"
                for sign in sorted(found)
            ]
            raise UsageError(
                f"Column {quoted(name)} is {printable(series(ways))}. Write it one way, and fit again."
            )


def _require_equal(name: str, values: Sequence[object]) -> None:
    for number, value in enumerate(values, 1):
        if value != values[0]:
            raise UsageError(
                f"Only models fitted alike can be merged: {name} is {values[0]} in model 1, and {value} in model "
                f"{number}."
            )


def _differences(first: Design, other: Design, number: int) -> Iterator[str]:
    targets = [design.feature_name(design.target) for design in (first, other)]
    if first.variables[-1] != other.variables[-1]:
        yield f"the target is {quoted(targets[0])} in model 1, and {quoted(targets[1])} in model {number}"
    kinds, columns = dict(other.columns), set(other.columns)
    for name, kind in first.columns:
        if name in kinds and (name, kind) not in columns:
            yield f"column {quoted(name)} is read as {kind} in model 1, and as {kinds[name]} in model {number}"
    ours, theirs = _term_names(first), _term_names(other)
    for has, lacks, (owner, rest) in ((ours, theirs, (1, number)), (theirs, ours, (number, 1))):
        if extra := [name for term, name in has.items() if term not in lacks]:
            yield f"model {owner} has {listed(extra, 5)}, and model {rest} does not"
    if first.by != other.by:
        by = [listed([name for name, _ in design.by]) for design in (first, other)]
        yield f"the groups are by {by[0]} in model 1, and by {by[1]} in model {number}"
    if first.weights != other.weights:
        weights = [
            "no weights" if d.weights is None else f"the weights {quoted(d.weights)}"
            for d in (first, other)
        ]
        yield f"model 1 has {weights[0]}, and model {number} has {weights[1]}"


def _term_names(design: Design) -> dict[frozenset[object], str]:
    """By what each term is made of, whatever the order that it was written in."""
    found: dict[frozenset[object], str] = {}
    for powers, among in design.terms:
        factors = [
            *((design.variables[v], power) for v, power in powers),
            *(design.categories[i] for i in among),
        ]
        numeric = [design.feature_name(Feature(powers))] if powers or not among else []
        found[frozenset(factors)] = ":".join([*numeric, *map(design.category_name, among)])
    return found
