"""Gives a `LabelReader` the labels that its column has shown."""

from kaiki.data.cells.column import ColumnReader
from kaiki.data.cells.labels import LabelReader
from kaiki.data.known_labels import KnownLabels


class RunningLabelReader:
    def __init__(self, reader: LabelReader, column: ColumnReader, known: KnownLabels) -> None:
        reader.known = known
        self.read = reader.read
