"""From a file's bytes to a header and cells of text."""

import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from isal import igzip, isal_zlib

from neuroserve_server.errors import InputError
from neuroserve_server.formats.tables.delimited import Delimited, check_cells, read_delimited
from neuroserve_server.limits import Limits, claim_memory

if TYPE_CHECKING:
    from neuroserve_server.formats.tables.workbook import Sheet

MISSING = ("", "NA", "NaN", "nan", "NAN", "?", "--")
MAX_CELLS = Limits().max_table_cells
_TEXT_BYTES_PER_CELL = 30
_GZIP_ERRORS: tuple[Any, ...] = (OSError, EOFError, isal_zlib.error)
_BYTES_PER_CELL = 50  # of its columns and their values
_TOP_RECORDS = 100  # the header must lie among them
_NUMERIC = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_SUMMARY = re.compile(r"\s*((grand )?totals?|sum|mean|average):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The data in a file, without titles, empty rows and totals."""

    source: "Delimited | Sheet"
    names: tuple[str, ...]  # "column 3" where the file gives none
    rows: tuple[int, ...]  # the source's records that hold data
    warnings: tuple[str, ...] = ()

    def cells(self) -> list[tuple[str, ...]]:
        """By column, then row; as they were written."""
        width, records = len(self.names), self.source.records
        blank = [""] * width
        return list(zip(*((records[row] + blank)[:width] for row in self.rows), strict=True))

    def place(self, row: int) -> str:
        """Where a user finds a row: "line 7"."""
        return self.source.place(self.rows[row])

    def find(self, name: str) -> int | None:
        """A column by its name, in any case if that is clear, or by its number from 1."""
        name = tidy(name)
        exact = [i for i, own in enumerate(self.names) if own == name]
        found = exact or [i for i, own in enumerate(self.names) if own.lower() == name.lower()]
        if len(found) > 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} have the same name. Give a number."
            )
        if not found and name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        return found[0] if found else None

    def with_empty_rows(self) -> Self:
        """Counts empty rows between the data as rows, unless they lack even separators."""
        records, least = self.source.records, min(2, len(self.names) - 1)
        if not isinstance(self.source, Delimited):
            least = 0
        between = range(self.rows[0], self.rows[-1] + 1)
        return replace(self, rows=tuple(row for row in between if len(records[row]) >= least))


def tidy(text: str) -> str:
    """One spelling for text that looks the same, safe to put in a message."""
    readable = text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", readable).strip()


def read_table(
    content: bytes, *, header: bool | None = None, sheet: str = "", max_cells: int = MAX_CELLS
) -> Table:
    """Read CSV, gzipped CSV or xlsx. With `header` None, one is expected and checked for."""
    source = _read_source(content, sheet, max_cells)
    records = source.records
    rows = [row for row, record in enumerate(records) if "".join(record).strip()]
    if not rows:
        raise InputError("The table is empty.")
    top = [records[row] for row in rows[:_TOP_RECORDS]]
    first = _first_of_data(top) if header is False else _header_among(top)
    notes = []
    if first:
        notes.append(f"What stands above {source.place(rows[first])} was taken for a title.")
    if not isinstance(source, Delimited) and source.note:
        notes.append(source.note)
    rows = rows[first:]
    heading = [] if header is False else records[rows.pop(0)]
    if header is None and 2 * sum(map(_is_numeric, heading)) > _filled(heading):
        raise InputError(
            "The first row holds numbers, so it may be data or the columns' names. "
            "Say which, with --no-header or --header."
        )
    if header is not False and len(rows) > 2 and _is_units(*(records[row] for row in rows[:5])):
        notes.append(f"The text on {source.place(rows.pop(0))} was taken for units.")
    while len(rows) > 1 and _is_footer(records[rows[-1]], records[rows[0]]):
        notes.append(f"The text on {source.place(rows.pop())} was taken for a total or a note.")
    if not rows:
        raise InputError("The table has a header and no rows.")
    width = _width(source, rows, heading)
    check_cells(width * (rows[-1] - rows[0] + 1), max_cells)
    claim_memory(width * len(rows) * _BYTES_PER_CELL)
    given = [*map(tidy, heading), *[""] * width][:width]
    names = tuple(name or f"column {number}" for number, name in enumerate(given, 1))
    table = Table(source, names, tuple(rows), tuple(notes))
    return table.with_empty_rows() if width == 1 else table


def _read_source(content: bytes, sheet: str, max_cells: int) -> "Delimited | Sheet":
    if content.startswith(b"PK\x03\x04"):
        from neuroserve_server.formats.tables.workbook import read_sheet  # noqa: PLC0415  (slow)

        return read_sheet(content, sheet, max_cells)
    if content.startswith(b"\x1f\x8b"):
        claim_memory(max_cells * _TEXT_BYTES_PER_CELL)
        try:
            content = igzip.open(io.BytesIO(content)).read((max_cells + 1) * _TEXT_BYTES_PER_CELL)
        except _GZIP_ERRORS:
            raise InputError("The gzip file is truncated or damaged.") from None
        check_cells(len(content) // _TEXT_BYTES_PER_CELL, max_cells)
    return read_delimited(content, max_cells)


def _filled(record: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _extent(record: list[str]) -> int:
    extent = len(record)
    while extent and not record[extent - 1].strip():
        extent -= 1
    return extent


def _is_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell))


def _header_among(top: list[list[str]]) -> int:
    """The first record that is about as full as any. The corner above an index may be empty."""
    fullness = [_filled(record) + (not record[0].strip()) for record in top]
    usual = sorted(map(_filled, top))[len(top) * 3 // 4]
    full = next(at for at, count in enumerate(fullness) if count >= usual)
    if any(map(_is_numeric, top[full])):  # data, below a header that leaves columns unnamed
        named = (at for at in reversed(range(full)) if not any(map(_is_numeric, top[at])))
        return next((at for at in named if fullness[at] > max(1, usual / 2)), full)
    return full


def _first_of_data(top: list[list[str]]) -> int:
    titles = (len(record) == 1 < len(top[-1]) and not _is_numeric(record[0]) for record in top)
    return next(at for at, is_title in enumerate(titles) if not is_title)


def _is_units(record: list[str], *below: list[str]) -> bool:
    """Words, and no number, above the columns of numbers."""
    numeric = {field for row in below for field, cell in enumerate(row) if _is_numeric(cell)}
    above = [cell for field, cell in enumerate(record) if field in numeric]
    words = [cell for cell in above if cell.strip() not in MISSING]
    return len(set(words)) > 1 and not any(map(_is_numeric, record))


def _is_footer(record: list[str], first: list[str]) -> bool:
    if len(record) == 1:
        return len(first) > 2 and not record[0].strip()[0].isdigit()
    return bool(_SUMMARY.fullmatch(record[0])) and not _SUMMARY.fullmatch(first[0])


def _width(source: "Delimited | Sheet", rows: list[int], heading: list[str]) -> int:
    records = source.records
    fields = len(heading) or Counter(len(records[row]) for row in rows).most_common(1)[0][0]
    extents = [_extent(records[row]) for row in rows]
    if isinstance(source, Delimited) and max(extents) > fields:
        row = next(row for row, extent in zip(rows, extents, strict=True) if extent > fields)
        raise InputError(
            f"There are more cells on {source.place(row)} than the table has columns ({fields}). "
            "Put quotation marks around each cell that holds the separator."
        )
    return max(_extent(heading), *extents)
