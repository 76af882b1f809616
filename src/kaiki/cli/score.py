"""`kaiki score`"""

import json
from collections.abc import Sequence
from typing import Any

import click

from kaiki.cli import options
from kaiki.cli.saved import load_model
from kaiki.cli.scale import scale_options
from kaiki.cli.sections import SectionedCommand
from kaiki.cli.terminal import progress_bar, remark
from kaiki.data import CommandLineFile

EXAMPLES = """\b
Examples:
  kaiki score model.json later-sales.csv
  kaiki score log-model.json later-sales.csv --scale original"""


@click.command("score", cls=SectionedCommand, sections=options.READING_SECTION, epilog=EXAMPLES)
@options.model_path
@options.paths
@scale_options
@options.as_json
def command(
    model_path: str, paths: Sequence[str], scale: str, mean: bool, as_json: bool, **reading: Any
) -> None:
    """Give a saved model's RMSE, MAE and R² on a table.

    The table must have the target's column. FILE may be - for standard input.
    """
    with progress_bar("Scoring") as report:
        model = load_model(model_path)
        file = CommandLineFile(paths, **reading)
        score = model.score(file, scale=scale, mean=mean, progress=report)
    if as_json:
        print(json.dumps(score.to_dict()))
    else:
        print(score)
        remark(score.notes)
