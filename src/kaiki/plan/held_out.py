"""Adding a held-out table to a plan."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kaiki.data import Batch
from kaiki.errors import UsageError
from kaiki.model.held_out import HeldOutTable
from kaiki.plan.route import Plan


def hold_out(plan: Plan, validate: Any, *, has_folds: bool) -> Plan:
    """Return the plan that measures its fit on this table, and chooses any "auto" by it.

    has_folds: whether cross-validation was asked for by name.
    """
    if validate is None:
        return plan
    design = plan.search.widest
    if design.by:
        raise UsageError(
            "--by cannot be combined with --validate. Fit that group's rows by themselves."
        )
    if has_folds:
        raise UsageError(
            "A held-out table takes the place of cross-validation, so give only one of them. To "
            "choose by folds and then test on a table, save the model and score that table."
        )
    table = HeldOutTable.of(validate)
    table.open(design, plan.source.conventions)  # so that a wrong table is refused before the fit

    def read_rows() -> Iterator[Batch]:
        return table.batches(design, plan.source.conventions)

    search = plan.search
    if plan.options.has_auto:
        search = replace(search, scheme=None, read_held_out=read_rows)
    return replace(plan, held_out=table, search=search)
