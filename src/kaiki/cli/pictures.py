"""`--plot` and `--report`: checked before the work starts, and written after it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kaiki.cli import options
from kaiki.cli.terminal import remark
from kaiki.descent.record import Descent
from kaiki.errors import KaikiWarning, OutputError, UsageError, printable
from kaiki.output import checked_path, refuse_read_only, refuse_to_overwrite

if TYPE_CHECKING:
    from kaiki.charts.figure import Figure
    from kaiki.charts.plot import Picture
    from kaiki.charts.study import Study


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
        inputs: Sequence[str] = (),
        save: str | None = None,
    ) -> Pictures | None:
        """None if there are to be none, and then nothing that draws is imported."""
        if plot is None and (steps, kind) != (None, None):
            raise UsageError(f"--plot-{'kind' if steps is None else 'steps'} needs --plot FILE.")
        if plot is None and report is None:
            return None
        from kaiki.charts.figure import picture_format
        from kaiki.charts.plot import Picture

        if plot is not None:
            picture_format(plot)
        outputs = [checked_path(path) for path in (plot, report, save) if path is not None]
        if len(set(map(os.path.realpath, outputs))) < len(outputs):
            raise UsageError("--plot, --report and --save each need a file of their own.")
        for path in outputs:
            refuse_to_overwrite(path, inputs)
            refuse_read_only(path)
            if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
                cause = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
                raise OutputError(f"Cannot write {printable(path)}: {cause}.")
        numbers = [] if steps is None else options.numbers("--plot-steps", steps)
        wanted = [int(number) if number.is_integer() else -1 for number in numbers]
        return Pictures(plot, report, Picture.of(kind, wanted, descends=descends))

    def of_fit(self, study: Study) -> None:
        from kaiki.report.model import write_report

        if self.plot is not None:
            _save_figure(self.picture.figure(study), self.plot)
        if self.report is not None:
            write_report(study, self.report)

    def of_function(self, expression: str, run: Descent) -> None:
        from kaiki.charts import plot_minimization
        from kaiki.report import report_minimization

        if self.plot is not None:
            _save_figure(plot_minimization(expression, run, self.picture.steps), self.plot)
        if self.report is not None:
            report_minimization(expression, run, self.report)


def _save_figure(figure: Figure, path: str) -> None:
    """Save it, and print any warning as a note."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KaikiWarning)
        figure.save(path)
    remark(str(warning.message) for warning in caught)
