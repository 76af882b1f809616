"""Opens a file as the format that its first bytes show, whatever its name."""

import re
from collections.abc import Collection

from kaiki.data.file import File, line_range, option_spelling
from kaiki.data.formats.blocks import TextFile
from kaiki.data.formats.compression import Compression, find_compression
from kaiki.data.formats.header import HeaderClues
from kaiki.data.inputs import ByteSource, as_stream, reporting_os_errors
from kaiki.data.raw import RawTable
from kaiki.data.spelling import NameIndex
from kaiki.data.style import ReadingRules
from kaiki.errors import DataError, UsageError, counted, listed

_FIRST_BYTES = 64
_PARQUET = b"PAR1\x15"  # with the first byte of what follows, since a header could begin so
_FEATHER = b"ARROW1\0"
_ZIP = b"PK\x03\x04"  # xlsx and ods too
_OLE = b"\xd0\xcf\x11\xe0"  # xls
_JSON_LINES = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*("|\}|$)')
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}

# Each format that is not read: how it begins, what it is, and what to do.
_FOREIGN_FORMATS = [
    (
        rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00",
        "a Stata file",
        "Load it with pandas.read_stata and fit the frame, or export it as CSV.",
    ),
    (
        rb"\$FL[23]@|.{40}\w+ SPSS PORT",
        "an SPSS file",
        "Load it with pandas.read_spss and fit the frame, or export it as CSV.",
    ),
    (
        rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
        "a SAS file",
        "Load it with pandas.read_sas and fit the frame, or export it as CSV.",
    ),
    (
        rb"RD[XAB][23]\n|[XB]\n\x00\x00\x00[\x02\x03]",
        "an R data file",
        "In R, open it with load or readRDS, and save it with write.csv.",
    ),
    (
        rb"SQLite format 3\x00",
        "an SQLite database",
        "In Python, fit a cursor: kaiki.fit(connection.execute(query)).",
    ),
    (rb"7z\xbc\xaf", "a 7z archive", "Unpack it first."),
    (
        rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"',
        "JSON, but not JSON Lines",
        "Save it with one object on each line, or in Python fit json.load(file).",
    ),
]


def open_table(
    source: ByteSource, file: File, wanted: Collection[str], rules: ReadingRules
) -> RawTable:
    """`wanted` names columns, which point to the header, the separator and the sheet."""
    option = option_spelling(file)
    start = _read_start(source, None)
    if start.startswith((_PARQUET, _FEATHER)):
        from kaiki.data.formats.arrow_files import FeatherTable, ParquetTable

        if file.lines is not None:
            raise UsageError(f"{option('lines')} is for text and sheets, not for {source.title}.")
        table_type = ParquetTable if start.startswith(_PARQUET) else FeatherTable
        return table_type(source.on_disk(), wanted)

    clues = HeaderClues(wanted=wanted, names=file.names, na=rules.na)
    compression = find_compression(start)
    if start.startswith((_ZIP, _OLE)):
        source = source.on_disk()
        compression = _choose_archived_file(source, file) if start.startswith(_ZIP) else None
        if compression is None:
            from kaiki.data.formats.workbook import open_sheet

            return open_sheet(source, file, clues, certain=rules.certain)
    if compression:
        start = _read_start(source, compression)
        if start.startswith((_PARQUET, _FEATHER, _ZIP, _OLE)):
            packed = {"gzip": "gzipped", "zip": "zipped"}.get(compression.name, "compressed")
            raise DataError(
                f"{source.title} is a {packed} workbook, Parquet or Feather file. Unpack it first."
            )
    for pattern, name, remedy in _FOREIGN_FORMATS:
        if re.match(pattern, start, re.DOTALL):
            raise DataError(f"{source.title} is {name}. {remedy}")

    text = TextFile(
        source=source,
        compression=compression,
        encoding="utf-8" if source.is_text else file.encoding,
        lines=line_range(file),
        option=option,
    )
    if _JSON_LINES.match(start):
        from kaiki.data.formats.json_lines import JsonLinesTable

        return JsonLinesTable(text, wanted)
    from kaiki.data.formats.text import TextTable

    return TextTable(text, file.sep, clues)


def _read_start(source: ByteSource, compression: Compression | None) -> bytes:
    """Read the first bytes. Of a live pipe, no more than a line is waited for."""
    with reporting_os_errors(source.title), source.open(preview=True) as packed:
        stream = as_stream(compression.unpack(packed, source)) if compression else packed
        return stream.readline(_FIRST_BYTES) if source.live else stream.read(_FIRST_BYTES)


def _choose_archived_file(source: ByteSource, file: File) -> Compression | None:
    """Choose the file to read in a zip archive. None if the archive is, or may be, a workbook."""
    import zipfile

    try:
        with source.open() as stream, zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return None  # the workbook's reader reports the damage
    if _WORKBOOK_PARTS.intersection(names):
        return None

    # Folders end in a slash, and macOS adds a hidden file beside each real one.
    members = [name for name in names if name.rpartition("/")[2][:1] not in ("", ".")]
    if not members:
        raise DataError(f"{source.title} is empty.")
    if len(members) == 1:
        return Compression("zip", members[0])
    if file.sheet is None:
        raise DataError(
            f"{source.title} holds {counted(len(members), 'file')}: {listed(members)}. Choose one "
            f"by its name or number with {option_spelling(file)('sheet')}."
        )
    by_number = {str(number): name for number, name in enumerate(members, 1)}
    chosen = by_number.get(str(file.sheet), str(file.sheet))
    return Compression(
        "zip", members[NameIndex(members, source.title, noun="file").position(chosen)]
    )
