"""Files, frames, streams and arrays as batches of typed columns.

`table` is what later stages see, and `source` opens one. On the way, a table passes through:

    inputs, paths   where the bytes are: a file, a folder or a pipe
    formats/        where the cells are. Every format gives a `raw.RawTable`, and so does `memory`
    cells/          what a column's cells mean, by the grammars of single cells in `grammar/`
    reader          one table with its columns named, and its totals left out
    tables          one or more of those as a `Source`

`matrix` and `plain_arrays` are shorter ways for arrays that need no reading.
"""

from kaiki.data.file import CommandLineFile, File, follow_pipes, spool_pipes
from kaiki.data.source import open_source
from kaiki.data.table import Batch, Column, Kind, Labels, Progress, Source

__all__ = [
    "Batch",
    "Column",
    "CommandLineFile",
    "File",
    "Kind",
    "Labels",
    "Progress",
    "Source",
    "follow_pipes",
    "open_source",
    "spool_pipes",
]
