"""Reads a whole source into plain lists, with None for a missing cell."""

import math
import os

from kaiki.data import Column, CommandLineFile, Kind, open_source


def collect(source, columns=None, *, fitting=True):
    """`columns` maps names to kinds. By default every column is read as its own kind."""
    columns = columns or {name: source.kind(name) for name in source.names}
    table = {name: [] for name in columns}
    for batch in source.batches(
        [Column(name, kind) for name, kind in columns.items()], fitting=fitting
    ):
        for name, values in batch.numbers.items():
            assert len(values) == batch.size
            table[name] += [None if math.isnan(value) else value for value in values.tolist()]
        for name, times in batch.clocks.items():
            table[name] += times.tolist()
        for name, labels in batch.labels.items():
            assert len(labels.codes) == batch.size
            assert len(set(labels.names)) == len(labels.names)
            table[name] += [
                None if code < 0 else labels.names[code] for code in labels.codes.tolist()
            ]
    return table


def read(data, wanted=(), **options):
    """A path is read as the command line reads it."""
    if isinstance(data, os.PathLike):
        data = CommandLineFile(data)
    return collect(open_source(data, wanted, **options))


def column(cells, kind=None, **options):
    """One column of a dict, as the given kind or as its own."""
    source = open_source({"x": cells}, **options)
    return collect(source, {"x": Kind(kind) if kind else source.kind("x")})["x"]
