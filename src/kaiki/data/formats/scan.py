"""A table that another library hands over piece by piece: a file, a query or a stream."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

from kaiki.data.cells.arrays import as_list, concatenate, is_arrow, is_categorical, typed
from kaiki.data.formats.columns import SMALL_PIECE, MemoryTable, table_of
from kaiki.data.inputs import PreviewEnded
from kaiki.data.raw import SAMPLE_ROWS, Cells, ChunkRequest, RawChunk, RawTable, chunk_rows
from kaiki.data.spelling import find_positions
from kaiki.errors import UsageError, warn

# Reads the columns at some positions, in pieces of about so many rows.
ReadPieces: TypeAlias = Callable[[Sequence[int], int], Iterator[MemoryTable]]

_MOST_JOINED = 1_000  # pieces, since each takes memory of its own


@dataclass
class _ScanHead:
    """The first pieces of some columns, and the rest of that reading."""

    places: dict[int, int]  # where each column stands in a piece
    pieces: list[MemoryTable]
    rest: Iterator[MemoryTable]

    def runs(self, index: int) -> list[Cells]:
        return [piece.cells(self.places[index], 0, piece.size) for piece in self.pieces]


class ScannedTable(RawTable):
    """Only the columns that are asked for are read.

    outline: the table without its rows, if its types are known. Numbers and dates need no sample.
    wanted: the columns that are likely to be asked for. Without any, a table that is not
        `replayable` is read with all its columns.
    """

    def __init__(
        self,
        header: Sequence[str],
        read: ReadPieces,
        *,
        replayable: bool,
        outline: MemoryTable | None = None,
        wanted: Collection[str] = (),
    ) -> None:
        self.header = header
        self.replayable = replayable
        self.stored_index = outline.stored_index if outline else ()
        self._read = read
        self._outline = outline
        self._wanted = find_positions(header, wanted)
        self._head: _ScanHead | None = None
        self._used = False

    def sample(self, index: int) -> Cells:
        runs = [] if self._is_typed(index) else self._head_with([index]).runs(index)
        if not runs:
            return self._outline.sample(index) if self._outline else []
        runs = [run[:SAMPLE_ROWS] for run in runs]
        cells = concatenate(runs)
        if cells is None and is_categorical(runs[0]):
            cells = runs[0]
        elif cells is None:
            cells = [cell for run in runs for cell in as_list(run)]
        return cells[:SAMPLE_ROWS]

    def preview(self, index: int) -> Iterator[Cells]:
        runs = self._head_with([index]).runs(index)
        yield from runs
        seen = sum(map(len, runs))
        if seen < SAMPLE_ROWS:
            return
        if not self.replayable:
            raise PreviewEnded
        for piece in self._read([index], chunk_rows(1)):
            if piece.size > seen:
                yield piece.cells(0, max(seen, 0), piece.size)
            seen -= piece.size

    def chunks(self, request: ChunkRequest) -> Iterator[RawChunk]:
        indexes = list(request.columns) or self._wanted[:1] or [0]
        places = {index: place for place, index in enumerate(indexes)}
        by_place = request._replace(
            columns=range(len(indexes)), numeric={places[index] for index in request.numeric}
        )
        least_rows = chunk_rows(len(indexes if self._outline else self.header)) // SMALL_PIECE
        start = 0
        for piece in _join_small(self._read_all(indexes), least_rows):
            for chunk in piece.chunks(by_place):
                yield RawChunk(
                    size=chunk.size,
                    columns={index: chunk.columns[places[index]] for index in request.columns},
                    locate=self.rows_from(start),
                    progress=(start + chunk.size) / self.size if self.size else None,
                )
                start += chunk.size
        if not (start or self.replayable or self._outline):  # nothing tells spent from empty
            warn(
                "The cursor or stream gave no rows. If it has been read before, run its query or "
                "open it again."
            )

    def _read_all(self, indexes: Sequence[int]) -> Iterator[MemoryTable]:
        if self.replayable:
            return self._read(indexes, chunk_rows(len(indexes)))
        if self._used:
            raise UsageError(
                "This stream has been read already. Collect it into a table to use it again."
            )
        head = self._head_with(indexes)
        self._used = True
        places = [head.places[index] for index in indexes]
        return (piece.select(places) for piece in chain(head.pieces, head.rest))

    def _is_typed(self, index: int) -> bool:
        cells = self._outline.sample(index) if self._outline else None
        return is_arrow(cells) and typed(cells) is not None

    def _head_with(self, indexes: Sequence[int]) -> _ScanHead:
        """Begin to read the wanted columns, or all of them once another is asked for."""
        if self._head is None or not all(index in self._head.places for index in indexes):
            are_wanted = set(self._wanted).issuperset(indexes)
            chosen: Sequence[int] = self._wanted if are_wanted else range(len(self.header))
            if self.replayable and not any(map(self._is_typed, indexes)):
                chosen = [index for index in chosen if not self._is_typed(index)]
            rest = self._read(chosen, min(chunk_rows(len(chosen)), SAMPLE_ROWS))
            self._head = _ScanHead(
                places={index: place for place, index in enumerate(chosen)},
                pieces=next(_gather(rest, SAMPLE_ROWS, most_pieces=SAMPLE_ROWS), []),
                rest=iter(()) if self.replayable else rest,
            )
        return self._head


def _gather(
    pieces: Iterable[MemoryTable], least_rows: int, most_pieces: int
) -> Iterator[list[MemoryTable]]:
    held = []
    rows = 0
    for piece in pieces:
        if piece.size:
            held.append(piece)
            rows += piece.size
        if rows >= least_rows or len(held) == most_pieces:
            yield held
            held = []
            rows = 0
    if held:
        yield held


def _join_small(pieces: Iterable[MemoryTable], least_rows: int) -> Iterator[MemoryTable]:
    """Join runs of small pieces, where their types agree."""
    for group in _gather(pieces, least_rows, _MOST_JOINED):
        header = group[0].header
        if len(group) > 1:
            columns = [
                concatenate([piece.cells(place, 0, piece.size) for piece in group])
                for place in range(len(header))
            ]
            if not any(column is None for column in columns):
                group = [table_of(header, columns)]
        yield from group
