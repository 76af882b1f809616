"""`--plot` and `--report`: checked before the work starts, and written after it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kaiki.api.descent import Descent
from kaiki.api.functions import unwrap
from kaiki.api.model import Model
from kaiki.cli import options
from kaiki.cli.terminal import progress_bar, remark
from kaiki.data import File
from kaiki.errors import KaikiWarning, UsageError
from kaiki.model.reading import open_known_rows
from kaiki.output import checked_path, require_writable

if TYPE_CHECKING:
    from kaiki.analysis.diagnostics.run import Diagnostics
    from kaiki.charts.figure import Figure
    from kaiki.charts.plot import Picture


@dataclass(frozen=True)
class Pictures:
    plot: str | None
    report: str | None
    picture: Picture

    @staticmethod
    def asked(
        plot: str | None,
        report: str | None,
        steps: str | None,
        kind: str | None = None,
        *,
        descends: bool = True,
        of_function: bool = False,
        inputs: Sequence[str] = (),
        save: str | None = None,
    ) -> Pictures | None:
        """Check the options. Return None, and import nothing that draws, if none is given."""
        if plot is None and steps is not None:
            raise UsageError("--plot-steps needs --plot FILE.")
        if plot is None and kind is not None:
            raise UsageError("--plot-kind needs --plot FILE.")
        if plot is None and report is None:
            return None
        from kaiki.charts.figure import picture_format
        from kaiki.charts.plot import DESCENT_KINDS, KINDS, Picture

        if plot is not None:
            picture_format(plot)  # refuses a name with an unknown ending
        _check_outputs([path for path in (plot, report, save) if path is not None], inputs)
        kinds = DESCENT_KINDS if of_function else KINDS
        picture = Picture.of(kind, _parse_steps(steps), descends=descends, kinds=kinds)
        return Pictures(plot=plot, report=report, picture=picture)

    def of_model(self, model: Model, file: File, held_out: File | None) -> Diagnostics | None:
        """Write them. One pass serves most plots, the report, and the diagnostics returned."""
        from kaiki.charts.sample import take_sample
        from kaiki.report.model import write_report

        fit = unwrap(model)
        sample = None
        with progress_bar("Drawing") as progress:
            if self.report is not None or self.picture.needs_sample:
                sample = take_sample(fit, open_known_rows(fit, file), progress)
            if self.plot is not None:
                source = open_known_rows(fit, file) if sample is None else sample.source
                validate = held_out if self.picture.kind == "learning" else None
                figure = self.picture.draw_model(
                    fit, source, validate=validate, sample=sample, progress=progress
                )
                _save_figure(figure, self.plot)
            if self.report is not None and sample is not None:
                write_report(sample, self.report)
        return None if sample is None else sample.diagnostics

    def of_function(self, expression: str, run: Descent) -> None:
        from kaiki.report import report_minimization

        if self.plot is not None:
            _save_figure(run.plot(kind=self.picture.kind, steps=self.picture.steps), self.plot)
        if self.report is not None:
            report_minimization(expression, run, self.report)


def _check_outputs(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    """Refuse any file that could not be written, or whose writing would lose another."""
    paths = [checked_path(path) for path in outputs]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise UsageError("--plot, --report and --save each need a file of their own.")
    for path in paths:
        require_writable(path, inputs)


def _parse_steps(text: str | None) -> list[int]:
    """A fraction becomes -1, which `Picture` refuses as it does any other bad step."""
    numbers = [] if text is None else options.numbers("--plot-steps", text)
    return [int(number) if number.is_integer() else -1 for number in numbers]


def _save_figure(figure: Figure, path: str) -> None:
    """Save it, and print any warning as a note."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KaikiWarning)
        figure.save(path)
    remark(str(warning.message) for warning in caught)
