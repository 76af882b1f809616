"""The plan of a fit: which models to try, by which route, and in how many passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from kaiki.data import Batch, Progress, Source
from kaiki.data.passes import Table, open_table
from kaiki.data.tables import allow_running_labels
from kaiki.descent.settings import SGD
from kaiki.formula.design import INTERCEPT, Design
from kaiki.formula.expression import is_condition
from kaiki.formula.knots import place_knots
from kaiki.formula.matrix import offer_sparse
from kaiki.formula.prepare import prepare_source
from kaiki.formula.splines import expand_splines, is_spline_call
from kaiki.formula.terms import MAX_FEATURES, check_degree
from kaiki.model.held_out import HeldOutTable
from kaiki.plan import refusals
from kaiki.plan.arguments import Problem, open_problem
from kaiki.plan.options import Options
from kaiki.solve.selection import Search, choose_scheme
from kaiki.summary.layout import Layout

# A degree that is chosen goes up to the first of these limits.
_HIGHEST_DEGREE = 10
_MOST_TERMS = 1_000


class Route(Enum):
    SUMMARY = "one pass gives a Gram matrix, and everything is found from that"
    ROWS = "the model is too wide for a Gram matrix, so the rows are read again and again"


@dataclass(frozen=True, kw_only=True)
class Plan:
    source: Source
    formula: str
    options: Options
    search: Search
    route: Route
    notes: Sequence[str]  # on the columns that the formula leaves out
    held_out: HeldOutTable | None = None

    @property
    def may_widen(self) -> bool:
        """Whether the ROWS route can take over, should a category have too many levels."""
        design = self.search.widest
        return self.source.spread is None and not (design.by or design.absorbed)

    @property
    def is_stochastic(self) -> bool:
        return isinstance(self.options.descent, SGD)

    @property
    def can_do_without_optimum(self) -> bool:
        """Whether the ROWS route can take over, should the exact solver fail."""
        return self.options.descent is not None and self.may_widen and not self.options.needs_gram

    def is_too_wide_to_descend(self, layout: Layout) -> bool:
        """A descent has a coordinate for each cell of an interaction, filled or not."""
        return self.options.descent is not None and len(layout.terms) > MAX_FEATURES

    def widen(self) -> Plan:
        """Return the plan for the ROWS route, or refuse the options that it cannot serve."""
        refusals.refuse_for_wide_model(self.options)
        return replace(self, route=Route.ROWS)

    def with_knots(self, table: Table) -> Plan:
        """Return the plan with the knots of its splines placed, which may read the table."""
        knots, notes = place_knots(self.search.widest, table)
        if not knots:
            return self
        designs = {key: expand_splines(own, knots) for key, own in self.search.designs.items()}
        search = replace(self.search, designs=designs)
        plan = replace(self, search=search, notes=[*self.notes, *notes])
        return plan.widen() if _needs_rows_route(plan) else plan

    @contextmanager
    def open_table(self, progress: Progress | None) -> Iterator[Table]:
        """Open the source. A stream is copied if its rows are sure to be read more than once."""
        design = self.search.widest
        if self.source.replayable:  # the copy of a stream would hold all the labels in each batch
            many = set(design.labels).difference(design.categories, design.by)
            allow_running_labels(self.source, [column.name for column in many])
        scheme = self.search.scheme
        columns = design.columns
        if scheme is not None and scheme.columns:
            columns = list(dict.fromkeys([*columns, *scheme.columns]))
        with open_table(self.source, columns, progress) as table:
            if self.options.robust or isinstance(self.options.descent, SGD):
                table.keep_all()
            # A matrix that is read as a whole has no column of times or clusters.
            yield offer_sparse(table, design, self.source) if columns is design.columns else table


def make_plan(
    data: Any,
    target: Any,
    options: Options,
    *,
    weights: Any = None,
    by: Any = None,
    where: Any = None,
) -> Plan:
    """Open the table, bind the formula, and refuse what cannot be done, all before any fitting."""
    refusals.refuse_conflicts(options)
    if by is not None:
        refusals.refuse_for_groups(options)
    problem = open_problem(data, target, weights, by, cluster=options.errors.cluster, where=where)
    designs, notes = _make_designs(problem, options)
    if problem.source.spread is not None:
        refusals.refuse_on_cluster(options)

    scheme = None
    if options.folds is not None:
        scheme = choose_scheme(options.folds, designs[min(designs)], problem.source)
    search = Search(
        designs=designs,
        ridge=options.ridge,
        lasso=options.lasso,
        standardize=options.standardize,
        scheme=scheme,
    )
    plan = Plan(
        source=prepare_source(problem.source, search.widest),
        formula=problem.formula,
        options=options,
        search=search,
        route=Route.SUMMARY,
        notes=notes,
    )
    if options.held_out is not None:
        plan = _hold_out(plan, HeldOutTable.of(options.held_out))
    return plan.widen() if _needs_rows_route(plan) else plan


def _hold_out(plan: Plan, table: HeldOutTable) -> Plan:
    """Return the plan that measures its fit on this table, and chooses any "auto" by it."""
    design = plan.search.widest
    table.open(design, plan.source.conventions)  # so that a wrong table is refused before the fit

    def read_rows() -> Iterator[Batch]:
        return table.batches(design, plan.source.conventions)

    search = plan.search
    if plan.options.has_auto:
        search = replace(search, scheme=None, read_held_out=read_rows)
    return replace(plan, held_out=table, search=search)


def _make_designs(problem: Problem, options: Options) -> tuple[dict[int, Design], list[str]]:
    """Return the design of each degree to try, and the notes on the columns left out."""
    lowest = 1 if options.degree == "auto" else options.degree
    check_degree(lowest)
    first, notes = problem.make_design(lowest, options.intercept)
    if first.absorbed:
        refusals.refuse_for_absorbed(options, first)
        if not first.intercept:  # the levels' effects hold a constant in any case
            first = replace(first, terms=(INTERCEPT, *first.terms))
    designs = {lowest: first}
    has_numbers = first.matrix_width or not all(
        is_spline_call(node) or is_condition(node) for node in first.variables[:-1]
    )
    if options.degree != "auto" or not has_numbers:
        return designs, notes

    for degree in range(2, _HIGHEST_DEGREE + 1):
        terms = len(designs[degree - 1].terms) + len(first.variables)
        if degree > 2 and terms > _MOST_TERMS:
            break
        designs[degree], _ = problem.make_design(degree, options.intercept)
    return designs, notes


def _needs_rows_route(plan: Plan) -> bool:
    """Whether the formula alone shows that the ROWS route is needed, whatever the levels.

    A plan that cannot take that route is refused here.
    """
    design = plan.search.widest
    one_level_each = [[""] for _ in design.categories]
    least = Layout.of(design, one_level_each)
    if not plan.may_widen:
        least.require_room(key_count=1)
    return least.is_wide
