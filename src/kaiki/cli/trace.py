"""What `fit` and `minimize` print of a descent's steps, and of a descent that fails."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from kaiki.api.descent import Descent
from kaiki.api.model import Model
from kaiki.cli.terminal import emit, remark, show
from kaiki.view.descent import compare_rates, describe_steps

if TYPE_CHECKING:
    from kaiki.analysis.diagnostics.run import Diagnostics


def show_with_steps(model: Model, form: str, diagnostics: Diagnostics | None) -> None:
    """Print the steps before the text, or in place of the coefficient table. JSON has them."""
    assert model.descent is not None
    _show_steps(model.descent, form)
    if form in ("text", "json"):
        show(model, form, diagnostics)
    else:
        remark([*model.notes, *(diagnostics.advice if diagnostics else ())])


def show_failure(run: Descent, form: str, *, trace: bool) -> None:
    """Print what comes before the error's message."""
    if trace:
        _show_steps(run, form)
    if run.by_rate:
        print(compare_rates(run), file=sys.stdout if form == "text" else sys.stderr)
    sys.stdout.flush()


def _show_steps(run: Descent, form: str) -> None:
    if form == "text":
        print(describe_steps(run), end="\n\n")
    elif form != "json":
        from kaiki.view.table import table_text

        emit(table_text(run.table(), form))
