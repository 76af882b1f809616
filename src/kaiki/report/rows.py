"""Single rows in the report: the suspicious ones, and the one that a reader points at."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from kaiki.charts.axis import Json, shorten
from kaiki.charts.drivers import Driver
from kaiki.charts.sample import Sample
from kaiki.charts.target import Target
from kaiki.data import Kind
from kaiki.data.grammar.dates import as_iso
from kaiki.errors import counted, printable
from kaiki.report.embedding import count_bytes, write_json
from kaiki.view.html import escaped, tag
from kaiki.view.layout import number

_MOST_NAMED_OUTLIERS = 5
_MOST_TABLE_INPUTS = 4
_MOST_TOOLTIP_INPUTS = 10
_MOST_TOOLTIP_BYTES = 300_000
_LONGEST_CELL = 80  # characters
_CELL_DIGITS = 12  # all that a user is likely to have typed, and none of a logarithm's rounding
_PREDICTION_DIGITS = 5


def describe_outliers(sample: Sample) -> str:
    target = Target.of(sample.model)
    named = []
    for row in sample.outliers[:_MOST_NAMED_OUTLIERS]:
        actual, predicted = target.values([row.actual, row.predicted])
        place = _shorten_place(sample, row.place)
        values = f"{_format_cell(actual)}, predicted {_format_prediction(predicted)}"
        named.append(f"{place} ({target.name} {values})")
    if len(sample.outliers) > len(named):
        named.append("and more, which the diagnostics list")
    rows = counted(len(sample.outliers), "row")
    return (
        f"{rows} far from the rest: {'; '.join(named)}. "
        "Look for a typing error, or a code that means missing."
    )


def write_suspects(sample: Sample, drivers: Sequence[Driver]) -> str:
    """Return an HTML table of the most suspicious rows."""
    rows = sample.suspects
    target = Target.of(sample.model)
    if not rows or sample.model.solution.rss[0] == 0:
        return ""
    heading = "Most influential rows" if sample.diagnostics else "Rows furthest from the fit"
    places = [_shorten_place(sample, row.place) + (" ⚠" if row.warns else "") for row in rows]
    actual = target.values([row.actual for row in rows])
    predicted = target.values([row.predicted for row in rows])
    columns = [
        [heading, *places],
        [f"Actual {target.name}", *map(_format_cell, actual)],
        ["Predicted", *map(_format_prediction, predicted)],
    ]
    for name in _choose_inputs(sample, drivers)[:_MOST_TABLE_INPUTS]:
        columns.append([name, *(_format_cell(row.inputs[name]) for row in rows)])
    legend = "⚠ marks a row that is far from the rest." if sample.outliers else ""
    if sample.diagnostics:
        columns += [
            ["Cook's distance", *(number(row.cooks_distance, 3) for row in rows)],
            ["Studentized residual", *(number(row.studentized, 3) for row in rows)],
            ["Leverage", *(number(row.leverage, 3) for row in rows)],
        ]
        legend += (
            " Cook's distance is how far the fit would move without the row. The studentized "
            "residual is the row's error in typical errors. Leverage, from 0 to 1, is how unusual "
            "its inputs are."
        )
    return _write_cards(columns) + (tag("p", legend.strip(), "aside") if legend else "")


def tabulate_tooltips(sample: Sample, drivers: Sequence[Driver]) -> Json:
    """Return the text for each number that a chart gives its points, column by column."""
    target = Target.of(sample.model)
    suspects = sample.suspects
    places = [*map(sample.rows.locate, range(sample.rows.size)), *(row.place for row in suspects)]
    actual = target.values(np.append(sample.actual, [row.actual for row in suspects]))
    predicted = target.values(np.append(sample.predicted, [row.predicted for row in suspects]))
    columns = [
        (f"Actual {target.name}", list(map(_format_cell, actual.tolist()))),
        ("Predicted", list(map(_format_prediction, predicted.tolist()))),
    ]
    for name in _choose_inputs(sample, drivers)[:_MOST_TOOLTIP_INPUTS]:
        cells = sample.cells(name).tolist()
        if name not in sample.rows.labels and sample.model.design.numbers[name] is Kind.DATE:
            cells = list(map(as_iso, cells))
        cells += [row.inputs[name] for row in suspects]
        columns.append((name, list(map(_format_cell, cells))))

    kept = []
    room = _MOST_TOOLTIP_BYTES
    for name, texts in columns:
        column = _encode_column(name, texts)
        size = count_bytes(write_json(column))
        if size <= room:
            kept.append(column)
            room -= size
    return {"places": [_shorten_place(sample, place) for place in places], "columns": kept}


def remove_folders(sample: Sample, text: str) -> str:
    """A page that is sent on should not carry the sender's folders."""
    # The longest goes first, because one path may end with another.
    for path in sorted(map(printable, sample.files), key=len, reverse=True):
        text = text.replace(path, os.path.basename(path))
    return text


def _encode_column(name: str, cells: list[str]) -> Json:
    """Cells that repeat are written once, and each row gives its position among them."""
    position_of = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    if 2 * len(position_of) > len(cells):
        return {"name": printable(name), "cells": cells}
    positions = [position_of[cell] for cell in cells]
    return {"name": printable(name), "cells": list(position_of), "positions": positions}


def _write_cards(columns: Sequence[Sequence[str]]) -> str:
    """Each cell carries its heading, so that the page can show each row as a card."""
    headings, *rows = zip(*columns, strict=True)
    head = "".join(tag("th", heading) for heading in headings)
    body = ""
    for name, *cells in rows:
        pairs = zip(map(escaped, headings[1:]), map(escaped, cells), strict=True)
        values = "".join(f'<td data-heading="{heading}">{cell}</td>' for heading, cell in pairs)
        body += f"<tr>{tag('th', name)}{values}</tr>"
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="cards">{table}</div>'


def _shorten_place(sample: Sample, place: str) -> str:
    """Leave out the file's name if there is only one: the top of the page gives it."""
    files = sample.source.files
    if len(files) == 1:
        place = place.removeprefix(f"{printable(files[0])}, ")
    return shorten(remove_folders(sample, place), _LONGEST_CELL)


def _choose_inputs(sample: Sample, drivers: Sequence[Driver]) -> list[str]:
    """Return the model's columns, the strongest first."""
    columns = [driver.column for driver in drivers]
    return list(dict.fromkeys(columns + [name for name, _ in sample.model.design.inputs]))


def _format_cell(value: float | str) -> str:
    if isinstance(value, str):
        return shorten(printable(value), _LONGEST_CELL)
    return f"{value:z.{_CELL_DIGITS}g}"


def _format_prediction(value: float) -> str:
    return number(value, _PREDICTION_DIGITS)
