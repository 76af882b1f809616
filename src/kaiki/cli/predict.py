"""`kaiki predict`"""

from __future__ import annotations

import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import numpy as np
from click import Choice, option

from kaiki.api.functions import load, unwrap
from kaiki.cli import options
from kaiki.cli.saved import load_model
from kaiki.cli.scale import scale_options
from kaiki.cli.sections import SectionedCommand
from kaiki.cli.terminal import emit, output_file, progress_bar, remark
from kaiki.data import Batch, Column, CommandLineFile, File, Source, follow_pipes
from kaiki.data.file import is_pipe
from kaiki.data.prefetch import ahead
from kaiki.data.spelling import free_names
from kaiki.errors import UsageError
from kaiki.formula.expression import names
from kaiki.formula.rows import evaluate_variables
from kaiki.model.fit import Fit
from kaiki.model.intervals import Interval
from kaiki.model.reading import NewWeights, open_new_rows
from kaiki.model.scale import FITTED, Scale, ScaledPredictor
from kaiki.numerics.threads import thread_count
from kaiki.output import replacing

if TYPE_CHECKING:
    from kaiki.analysis.calibration.inversion import Calibrator

_ROWS_PER_THREAD = 8_000  # of a large batch from a pipe

EXAMPLES = """\b
Examples:
  kaiki predict model.json new.csv
  kaiki predict model.json new.csv --interval prediction --level 0.9 --output priced.csv
  kaiki predict model.json new.csv --output priced.parquet
  kaiki predict log-model.json new.csv --scale original
  kaiki predict curve.json readings.csv --invert --replicates 3"""


@click.command("predict", cls=SectionedCommand, sections=options.READING_SECTION, epilog=EXAMPLES)
@options.model_path
@options.paths
@option(
    "--interval",
    type=Choice(["prediction", "confidence"]),
    help="Add bounds for a new observation, or for the mean.",
)
@option("--level", type=float, metavar="L", help="The interval's level. By default 0.95.")
@scale_options
@option("--residuals", is_flag=True, help="Add each row's target minus its prediction.")
@option(
    "--invert",
    is_flag=True,
    help="Calibrate: FILE holds measured values of the target. Find the x of each.",
)
@option(
    "--replicates",
    type=float,
    metavar="M",
    help="With --invert: each value is the mean of this many measurements.",
)
@option(
    "--weights",
    metavar="COL",
    help="After a weighted fit: the column of the new rows' weights, or one number for all.",
)
@option(
    "--output",
    "-o",
    metavar="FILE",
    help="Write to this file: CSV, or Parquet if the name ends in .parquet.",
)
def command(
    model_path: str,
    paths: Sequence[str],
    interval: str | None,
    level: float | None,
    scale: str,
    mean: bool,
    residuals: bool,
    invert: bool,
    replicates: float | None,
    weights: str | None,
    output: str | None,
    **reading: Any,
) -> None:
    """Predict for each row of a table.

    It is printed as CSV. Columns are matched by name. A row gets a blank if it has a missing cell
    or an unseen level, or if the fit cannot estimate it. One outside the fitted range is flagged.
    FILE may be - for standard input.
    """
    if level is not None and interval is None and not invert:
        raise UsageError("--level needs --interval prediction, --interval confidence or --invert.")
    if invert and interval:
        raise UsageError("--invert gives an interval of its own. Leave out --interval.")
    wanted_scale = Scale(scale, mean)
    if invert and wanted_scale != FITTED:
        raise UsageError("--invert reads the target's column in its own units. Leave out --scale.")
    if invert and residuals:
        raise UsageError("--invert makes no predictions, so it has no --residuals.")
    if replicates is not None and not invert:
        raise UsageError("--replicates needs --invert.")
    if weights is not None and interval != "prediction" and not invert:
        raise UsageError("--weights needs --interval prediction or --invert.")
    output = output_file(output, [model_path, *paths])
    file = CommandLineFile(paths, **reading)
    if output is None:  # somebody may be waiting for each answer
        follow_pipes(file)
    level = 0.95 if level is None else level
    given = _number_or_name(weights)
    if invert:
        from kaiki.analysis.calibration.inversion import Calibrator

        replicates = 1 if replicates is None else replicates
        answers = _inversions(
            Calibrator(unwrap(load_model(model_path)), level, replicates, given), file
        )
    else:
        model = unwrap(load(model_path))
        new_weights = NewWeights.of(model.design, given).source
        wanted = Interval(interval, level, new_weights) if interval else None
        answers = _predictions(model, file, wanted_scale, wanted, residuals=residuals)
    _write(answers, output, file)
    remark([*answers.source.notes, *answers.notes()])


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


class _Answers(NamedTuple):
    """The columns to add to a table's own."""

    source: Source
    inputs: Sequence[Column]
    names: Sequence[str]
    rows: Iterator[
        tuple[Batch, Sequence[Any]]
    ]  # batches with their cells, each with an Arrow array for every column
    notes: Callable[[], Iterable[str]]  # complete once the rows have ended


def _predictions(
    model: Fit, file: File, scale: Scale, interval: Interval | None, *, residuals: bool
) -> _Answers:
    from kaiki.view.table import as_arrow

    predictor = ScaledPredictor(model, scale, interval, check_range=True)
    source = open_new_rows(model, file)
    target = scale.target(model.design)
    inputs = list(predictor.columns(source))
    if residuals:
        inputs += [Column(name, model.design.numbers[name]) for name in names(target)]

    def rows() -> Iterator[tuple[Batch, Sequence[Any]]]:
        for batch in source.batches(list(dict.fromkeys(inputs)), keep_cells=True):
            value, low, high, outside = predictor.predict(batch, may_compile=not source.files)
            added = [value, low, high] if interval else [value]
            if residuals:
                (actual,) = evaluate_variables([target], batch.numbers, batch.size)
                added.append(np.where(np.isfinite(actual), actual, np.nan) - value)
            yield batch, [as_arrow(column) for column in (*added, outside)]

    def notes() -> Iterator[str]:
        yield from predictor.notes()
        yield from scale.describe(model)
        if (
            interval
            and not model.is_grouped
            and not (model.solution.is_optimum and model.results.df_resid)
        ):
            yield "The intervals are blank, because this model has no standard errors."

    headings = ["prediction", "low", "high"] if interval else ["prediction"]
    headings += ["residual", "outside_range"] if residuals else ["outside_range"]
    return _Answers(source, model.design.inputs, headings, rows(), notes)


def _inversions(calibrator: Calibrator, file: File) -> _Answers:
    from kaiki.analysis.calibration.inversion import STATUSES
    from kaiki.data.arrow import from_strings
    from kaiki.view.table import as_arrow

    source, words = calibrator.open(file), from_strings(STATUSES)
    rows = (
        (batch, [*map(as_arrow, values), words.take(as_arrow(status))])
        for batch, (*values, status) in calibrator.batches(source, keep_cells=True)
    )
    return _Answers(
        source, [calibrator.measured], ["estimate", "low", "high", "status"], rows, calibrator.notes
    )


def _write(answers: _Answers, output: str | None, table: File) -> None:
    to_file = output is not None or (sys.stdout.seekable() and not sys.stdout.isatty())
    with progress_bar("Predicting", wanted=to_file, needs_statistics=False) as report:

        def rows() -> Iterator[tuple[Batch, Sequence[Any]]]:
            for batch, added in answers.rows:
                yield batch, added
                report(batch.progress)

        if output is not None and output.lower().endswith(".parquet"):
            from kaiki.export.parquet import write_parquet

            with replacing(output) as file:
                write_parquet(file, _record_batches(answers._replace(rows=rows())))
        elif output is not None:
            # Written as it was read, so that the program it came from can open it.
            emit(_csv(answers._replace(rows=rows()), keep_mark=True), output, table.encoding)
        else:
            live = any(map(is_pipe, table.paths))
            pieces = _csv(answers._replace(rows=rows()), live=live)
            emit(_flushing(pieces) if live else pieces)


def _flushing(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Send each piece on before waiting for the next."""
    for piece in pieces:
        yield piece
        sys.stdout.buffer.flush()


def _csv(answers: _Answers, *, keep_mark: bool = False, live: bool = False) -> Iterator[bytes]:
    """Give pieces of UTF-8.

    keep_mark: whether to begin with a byte-order mark, if the table did.
    live: whether the next rows may be long in coming, so that none may wait for them.
    """
    import pyarrow as pa

    from kaiki.view.csv import header_line, lines

    def side_by_side(batch: Batch, added: Sequence[Any]) -> tuple[list[Any], bool]:
        assert batch.cells is not None
        added = [x.cast(pa.uint8()) if x.type == pa.bool_() else x for x in added]
        return [*batch.cells.columns, *added], not _is_text(batch.cells)

    def write(piece: tuple[list[Any], bool]) -> bytes:
        columns, guarded = piece
        return lines(columns, guarded=guarded)

    first = next(answers.rows)
    cells = first[0].cells
    assert cells is not None
    header = header_line(free_names(cells.schema.names, answers.names), guarded=not _is_text(cells))
    has_mark = cells.schema.metadata.get(b"text") == b"byte-order mark"
    yield BOM_UTF8 + header if keep_mark and has_mark else header

    pieces = starmap(side_by_side, chain([first], answers.rows))
    if not live:
        yield from ahead(write, pieces, thread_count())
        return
    for columns, guarded in pieces:
        starts = range(0, len(columns[0]), _ROWS_PER_THREAD)
        slices = [([x[at : at + _ROWS_PER_THREAD] for x in columns], guarded) for at in starts]
        yield from ahead(write, slices, thread_count()) if len(slices) > 1 else map(write, slices)


def _is_text(cells: Any) -> bool:
    """A text file's cells need no guard: they mean in the output what they meant in it."""
    return b"text" in cells.schema.metadata


def _record_batches(answers: _Answers) -> Iterator[Any]:
    import pyarrow as pa

    from kaiki.export.parquet import Retyping

    retyped = Retyping(answers.source, answers.inputs)
    for batch, added in answers.rows:
        assert batch.cells is not None
        own = [
            heading or f"column{number}"
            for number, heading in enumerate(batch.cells.schema.names, 1)
        ]
        yield pa.RecordBatch.from_arrays(
            [*retyped(batch), *added], free_names([], [*own, *answers.names])
        )
