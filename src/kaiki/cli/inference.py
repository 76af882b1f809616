"""`kaiki test`, `kaiki anova` and `kaiki means`"""

import json
from collections.abc import Sequence
from typing import Any

import click
from click import Choice, argument, option

from kaiki.cli import options
from kaiki.cli.saved import load_model
from kaiki.cli.terminal import emit, remark, result_width
from kaiki.errors import UsageError, quoted

TEST_EXAMPLES = """\b
Examples:
  kaiki test model.json "district[Harbour] = district[Hillside]"
  kaiki test model.json "rooms = 0" "10*size + age = 30000" """

ANOVA_EXAMPLES = """\b
Examples:
  kaiki anova model.json"""

MEANS_EXAMPLES = """\b
Examples:
  kaiki means model.json district
  kaiki means model.json district --at size=100 --pairs"""

result_form = options.several(
    options.as_json,
    option(
        "--format",
        "form",
        type=Choice(["text", "csv", "markdown"]),
        default="text",
        help="With csv or markdown, just the table.",
    ),
)


# A hypothesis such as "-a = b" begins as an option does.
@click.command("test", epilog=TEST_EXAMPLES, context_settings={"ignore_unknown_options": True})
@options.model_path
@argument("hypotheses", metavar="HYPOTHESIS...", nargs=-1, required=True)
@result_form
def test_command(model_path: str, hypotheses: Sequence[str], as_json: bool, form: str) -> None:
    """Test equations in a saved model's terms.

    Several are tested together. The test uses the model's own kind of standard errors.
    """
    for text in hypotheses:
        if text.startswith("--"):
            raise click.NoSuchOption(text)
    shown = options.chosen_form(form, as_json)
    show_result(load_model(model_path).test(*hypotheses), shown)


@click.command("anova", epilog=ANOVA_EXAMPLES)
@options.model_path
@result_form
def anova_command(model_path: str, as_json: bool, form: str) -> None:
    """Test each term of a saved model (type II ANOVA).

    The levels of a category are tested together.
    """
    shown = options.chosen_form(form, as_json)
    show_result(load_model(model_path).anova(), shown)


@click.command("means", epilog=MEANS_EXAMPLES)
@options.model_path
@argument("categories", metavar="CATEGORY...", nargs=-1, required=True)
@option("--pairs", is_flag=True, help="Give the differences between the means, with Tukey's p.")
@option(
    "--at",
    multiple=True,
    metavar="COL=VALUE",
    help="Hold a column at this number or level. May be repeated.",
)
@option("--level", type=float, metavar="L", help="The intervals' level. By default 0.95.")
@result_form
def means_command(
    model_path: str,
    categories: Sequence[str],
    pairs: bool,
    at: Sequence[str],
    level: float | None,
    as_json: bool,
    form: str,
) -> None:
    """Give the adjusted mean of each level.

    Numbers are held at their means, and the levels of other categories count equally.
    """
    shown = options.chosen_form(form, as_json)
    if pairs and level is not None:
        raise UsageError("--level is for the means' intervals, and --pairs has none.")
    held = dict(map(_split_setting, at))
    level = 0.95 if level is None else level
    means = load_model(model_path).means(*categories, at=held, level=level)
    show_result(means.pairs if pairs else means, shown)


def _split_setting(text: str) -> tuple[str, str]:
    column, sign, value = text.partition("=")
    if not sign:
        raise UsageError(f"--at takes a column and its value, as in age=40, not {quoted(text)}.")
    return column.strip(), value.strip()


def show_result(result: Any, form: str) -> None:
    """Print one of the results in `view.inference` as text, json, csv or markdown."""
    if form == "json":
        print(json.dumps(result.to_dict()))
    elif form == "text":
        print(result.describe(result_width()))
    else:
        from kaiki.view.table import table_text

        emit(table_text(result.table(), form))
        remark(getattr(result, "notes", ()))
