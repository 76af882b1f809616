"""The combinations that a fit cannot do, and what to do instead."""

from collections.abc import Mapping

from kaiki.descent.settings import SGD
from kaiki.errors import UsageError, quoted
from kaiki.formula.design import Design
from kaiki.formula.terms import MAX_FEATURES
from kaiki.plan.options import Options


def refuse_conflicts(options: Options) -> None:
    """Refuse options that cannot go together on any table."""
    if options.lasso and options.descent is not None:
        solver = "sgd" if isinstance(options.descent, SGD) else "gd"
        raise UsageError(
            f"The lasso cannot be combined with the {solver} solver: its cost has no gradient at "
            "0. Use the exact solver, or ridge."
        )
    if options.is_penalised and options.robust:
        raise UsageError(
            f"{options.errors.name} cannot be combined with ridge or lasso: a penalised fit has no "
            "standard errors."
        )
    if options.is_penalised and "diagnose" in options.follow_ups:
        raise UsageError(
            "--diagnose cannot be combined with --ridge or --lasso: it describes the unpenalised "
            "fit."
        )


def refuse_for_groups(options: Options) -> None:
    if options.has_auto:
        raise UsageError(
            'Groups cannot be combined with "auto". Choose the degree or penalty first, and give '
            "its value."
        )
    # Only the command line can ask for these: `fit_groups` has no such arguments.
    given = {
        "solver": options.descent,
        "cv": options.folds,
        "validate": options.held_out is not None,
        options.errors.option: options.robust,
    }
    refused = [*_given(given), *options.follow_ups]
    if refused:
        raise UsageError(
            f"--by cannot be combined with --{refused[0]}. Fit that group's rows by themselves."
        )


def refuse_for_absorbed(options: Options, design: Design) -> None:
    remedies = {
        'cross-validation or "auto"': (options.folds, "Give the degree and the penalty yourself"),
        "a descent": (options.descent, "Use the exact solver"),
        "groups": (design.by, "Fit each group's rows by themselves, chosen by a condition"),
    }
    for name, (given, remedy) in remedies.items():
        if given:
            raise UsageError(
                f"Absorbed effects cannot be combined with {name}. {remedy}, or write "
                f"{quoted(design.absorbed[0].name)} as a category before the |."
            )


def refuse_on_cluster(options: Options) -> None:
    needs_rows = {
        options.errors.name: options.robust,
        "SGD": isinstance(options.descent, SGD),
    }
    refused = _given(needs_rows)
    if refused:
        raise UsageError(
            f"{refused[0]} cannot be used on a Dask cluster, whose workers send only summaries. "
            "Use the exact solver or gd there, or fit on one machine."
        )


def refuse_for_wide_model(options: Options) -> None:
    needs_gram = {
        'Cross-validation and "auto"': options.folds is not None,
        "The lasso": bool(options.lasso),
        options.errors.name: options.robust,
    }
    refused = _given(needs_gram)
    if refused:
        raise UsageError(
            f"{refused[0]} cannot be combined with more than {MAX_FEATURES:,} columns of the "
            "design matrix, counting each level of a category. Use fewer terms, or the exact "
            "solver with a ridge that you choose."
        )


def _given(options: Mapping[str, object]) -> list[str]:
    return [name for name, value in options.items() if value]
