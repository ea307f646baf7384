"""xlsx workbooks.

Cells are written into the sheet's own XML. Saving through openpyxl would round known numbers to
16 digits, drop charts and the results of formulas, and put the table in a temporary file.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import openpyxl
from lxml import etree
from openpyxl.utils import column_index_from_string, get_column_letter

from neuroserve_server.errors import InputError, NeuroserveError, TooLargeError
from neuroserve_server.formats.tables.delimited import check_cells
from neuroserve_server.limits import claim_memory
from neuroserve_server.trace import CallEndedError

Cells = Mapping[int, Mapping[int, str | float]]  # by row and column, from 0

_EMPTY = Path(__file__).with_name("empty.xlsx")  # openpyxl would need a temporary file for one
_XML_BYTES_PER_CELL = 100
_MEMORY_PER_XML_BYTE = 25  # with the tree that writing builds
_BYTES_PER_NEW_CELL = 800
_LARGEST_SHEET = (2**20, 2**14)
_UNWRITABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

warnings.filterwarnings("ignore", module="openpyxl")  # they quote cells, and would reach the log


@dataclass(frozen=True)
class Sheet:
    records: list[list[str]]
    values: list[list[Any]]  # the same cells, with their types
    content: bytes  # of the whole workbook
    part: str  # the sheet's file inside it
    note: str  # on the choice of this sheet, if there was one

    @cached_property
    def fractions(self) -> frozenset[str]:
        """The text of each fraction that the sheet stores as a number."""
        return frozenset(str(v) for row in self.values for v in row if isinstance(v, float))

    def place(self, record: int) -> str:
        return f"row {record + 1}"

    def replaced(self, cells: Cells) -> bytes:
        with _blaming_the_file():  # reading leaves some parts unopened
            return _with_cells(self.content, self.part, cells)


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (NeuroserveError, CallEndedError):
        raise
    except Exception:  # openpyxl has no error of its own for a damaged file
        raise InputError("It is damaged, or not an xlsx workbook. Save it as one.") from None


def read_sheet(content: bytes, name: str, max_cells: int) -> Sheet:
    """The named sheet, or the first visible one with a table. A formula gives its last result."""
    with _blaming_the_file():
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        check_cells((size - 2**20) // _XML_BYTES_PER_CELL, max_cells)
        claim_memory(size * _MEMORY_PER_XML_BYTE)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
        sheets: list[Any] = [sheet for sheet in book.worksheets if name in ("", sheet.title)]
        if not sheets:
            raise InputError("The workbook has no sheet of that name.")
        sheet, values = _first_table(sheets, max_cells)
        if any(_is_formula(value) for row in values for value in row):
            results = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            values = [
                [cell if result is None else result for cell, result in zip(*rows, strict=True)]
                for rows in zip(values, _values(results[sheet.title], max_cells), strict=True)
            ]
    records = [["" if value is None else str(value) for value in row] for row in values]
    note = f"Sheet {sheets.index(sheet) + 1} of the workbook's {len(sheets)} was read."
    return Sheet(records, values, content, sheet._worksheet_path, note if sheets[1:] else "")


def new_workbook(cells: Cells) -> bytes:
    rows, columns = _LARGEST_SHEET
    if any(row >= rows or max(found, default=0) >= columns for row, found in cells.items()):
        raise TooLargeError(f"A sheet holds {rows:,} rows of {columns:,} cells. Ask for CSV.")
    claim_memory(sum(map(len, cells.values())) * _BYTES_PER_NEW_CELL)
    return _with_cells(_EMPTY.read_bytes(), "xl/worksheets/sheet1.xml", cells)


def _first_table(sheets: list[Any], max_cells: int) -> tuple[Any, list[list[Any]]]:
    """A sheet with a single column and no number may be a page of notes, so it comes last."""
    spare: tuple[Any, list[list[Any]]] = sheets[0], []
    for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"):
        values = _values(sheet, max_cells)
        rows = ([value for value in row if value is not None] for row in values)
        if any(row[1:] or isinstance(row[0], int | float) for row in rows if row):
            return sheet, values
        spare = spare if any(spare[1]) else (sheet, values)
    return spare


def _values(sheet: Any, max_cells: int) -> list[list[Any]]:
    sheet.reset_dimensions()  # programs declare them wrongly
    rows, cells = [], 0
    for row in sheet.iter_rows(values_only=True):
        cells += len(row) or 1
        check_cells(cells, max_cells)
        rows.append(list(row))
    return rows


def _is_formula(value: object) -> bool:
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _with_cells(content: bytes, part: str, cells: Cells) -> bytes:
    written = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            new.writestr(name, _edited(old.read(name), cells) if name == part else old.read(name))
    return written.getvalue()


def _edited(xml: bytes, cells: Cells) -> bytes:
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    space = root.tag.removesuffix("worksheet")
    etree.strip_elements(root, f"{space}dimension")  # optional, and may no longer hold
    data = next(root.iter(f"{space}sheetData"))
    rows = _numbered(data)
    for row, changes in cells.items():
        if row not in rows:
            rows[row] = etree.SubElement(data, f"{space}row", r=str(row + 1))
        rows[row].attrib.pop("spans", "")
        present = _numbered(rows[row])
        for column, value in changes.items():
            if column in present and present[column].find(f"{space}f") is not None:
                raise InputError(
                    f"The gap in cell {get_column_letter(column + 1)}{row + 1} is the result of a "
                    "formula, which would be lost. Exclude its column, or ask for CSV."
                )
            cell = etree.SubElement(rows[row], f"{space}c")
            if column in present and (style := present[column].get("s")):
                cell.set("s", style)
            present[column] = cell
            _write(cell, space, value)
        for column, cell in present.items():
            cell.set("r", f"{get_column_letter(column + 1)}{row + 1}")
        rows[row][:] = [present[column] for column in sorted(present)]
    data[:] = [rows[row] for row in sorted(rows)]
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)


def _numbered(parent: Any) -> dict[int, Any]:
    """Rows or cells by their place from 0. One that states none follows the one before."""
    children, place = {}, -1
    for child in parent:
        stated = child.get("r", str(place + 2))
        letters = stated.rstrip("0123456789")
        place = (column_index_from_string(letters) if letters else int(stated)) - 1
        children[place] = child
    return children


def _write(cell: Any, space: str, value: str | float) -> None:
    if isinstance(value, str):
        cell.set("t", "inlineStr")  # never a formula, whatever it begins with
        text = etree.SubElement(etree.SubElement(cell, f"{space}is"), f"{space}t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = _UNWRITABLE.sub("\ufffd", value)
    else:
        cell.set("t", "b" if isinstance(value, bool) else "n")
        etree.SubElement(cell, f"{space}v").text = repr(float(value)).removesuffix(".0")
