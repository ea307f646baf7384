"""CSV and its kin. Whatever is not replaced is written back byte for byte."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.limits import claim_memory

_SEPARATORS = "\t;|,"  # the first wins a tie, since a comma may be a decimal mark
_SAMPLE_RECORDS = 100
_COPIES_OF_TEXT, _BYTES_PER_LINE, _BYTES_PER_CELL = 8, 250, 65
_BOM = "\ufeff"
_LONE_NUMBER = re.compile(r"\s*(-?\d+(,\d+)?|[^,]*)\s*")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,eE+-]*$)")


@dataclass(frozen=True)
class Delimited:
    records: list[list[str]]
    separator: str
    lines: list[str]  # with their ends
    starts: list[int]  # each record's first line, and then the number of lines
    mark: str  # the byte-order mark, if there is one

    def place(self, record: int) -> str:
        return f"line {self.starts[record] + 1}"

    def replaced(self, cells: Mapping[int, Mapping[int, str]]) -> bytes:
        """The file with new text in these cells, by record and field."""
        texts = ["".join(self.lines[start:end]) for start, end in pairwise(self.starts)]
        for record, changes in cells.items():
            body = texts[record].rstrip("\r\n")
            fields = body.split(self.separator)
            if '"' in body:
                pieces = iter(fields)
                counts = (cell.count(self.separator) + 1 for cell in self.records[record])
                fields = [self.separator.join(islice(pieces, count)) for count in counts]
            fields += [""] * (max(changes) + 1 - len(fields))
            for field, text in changes.items():
                fields[field] = _quoted(text, self.separator)
            texts[record] = self.separator.join(fields) + texts[record][len(body) :]
        return (self.mark + "".join(texts)).encode("utf-8", "surrogateescape")


def read_delimited(content: bytes, max_cells: int) -> Delimited:
    """Bytes that are not UTF-8 pass through as they are."""
    if b"\0" in content[:64]:
        raise InputError("It is not a CSV file in UTF-8, or an xlsx workbook. Save it as one.")
    line_ends = max(content.count(b"\n"), content.count(b"\r"))
    check_cells(line_ends, max_cells)
    claim_memory(len(content) * _COPIES_OF_TEXT + line_ends * _BYTES_PER_LINE)
    text = content.decode("utf-8", "surrogateescape")
    lines = io.StringIO(text.removeprefix(_BOM), newline="").readlines()
    separator = _separator(lines)
    cells = text.count(separator) + line_ends
    check_cells(cells, max_cells)
    claim_memory(cells * _BYTES_PER_CELL)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    records, starts = [], [0]
    try:
        for record in reader:
            if record and separator != ",":  # left by a program that took it for commas
                record[-1] = record[-1].rstrip(",")
            records.append(record)
            starts.append(reader.line_num)
    except csv.Error:
        raise InputError(
            f"Line {starts[-1] + 1} has a quotation mark that does not close at the end of its "
            f"cell, or a cell of over {csv.field_size_limit():,} characters. Correct that line."
        ) from None
    return Delimited(records, separator, lines, starts, _BOM if text.startswith(_BOM) else "")


def new_delimited(records: Iterable[Iterable[str]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if _FORMULA.match(cell) else cell for cell in record] for record in records
    )
    return text.getvalue().encode()


def check_cells(cells: int, max_cells: int) -> None:
    if cells > max_cells:
        raise TooLargeError(f"A table can have at most {max_cells:,} cells. Send it in parts.")


def _separator(lines: list[str]) -> str:
    """The one that splits the most records."""
    sample = list(islice(filter(str.strip, lines), _SAMPLE_RECORDS))
    shares = {separator: _share_split(sample, separator) for separator in _SEPARATORS}
    if sample and "," not in sample[0] and all(map(_LONE_NUMBER.fullmatch, sample)):
        del shares[","]  # a single column with decimal commas
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] or "," not in shares else ","


def _share_split(sample: list[str], separator: str) -> float:
    widths: list[int] = []
    with suppress(csv.Error):
        widths += map(len, csv.reader(sample, delimiter=separator, skipinitialspace=True))
    return sum(width > 1 for width in widths) / max(1, len(widths))


def _quoted(text: str, separator: str) -> str:
    if separator in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text
