"""What a table's cells mean: numbers in either notation, labels, and gaps."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.formats.tables.delimited import Delimited
from neuroserve_server.formats.tables.table import MISSING, Table, tidy

_PLAIN = re.compile(r"[-+]?[0-9]+")
_NOTATIONS = {  # by decimal mark
    mark: re.compile(
        rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{group} '’][0-9]{{3}})+)([{mark}][0-9]*)?"  # noqa: RUF001
        rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_PLAIN = {
    mark: str.maketrans(mark, ".", group + " '’")  # noqa: RUF001
    for mark, group in (".,", ",.")
}
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width ASCII
_LARGEST_NUMBER = 1e100  # squares of larger ones overflow


@dataclass(frozen=True)
class Column:
    name: str
    texts: tuple[str, ...]  # each different cell, as it was written
    codes: NDArray[np.intp]  # each row's place in `texts`
    missing: NDArray[np.bool_]  # by row
    numbers: NDArray[np.float64]  # by row; NaN in a gap, and where the cell is no number
    decimal_mark: str

    @property
    def is_numeric(self) -> bool:
        """Most of its known cells are numbers."""
        return bool(2 * np.isfinite(self.numbers).sum() > (~self.missing).sum())

    @property
    def has_codes(self) -> bool:
        """Such as 007, whose zeros a number would lose."""
        return any(text[0] == "0" and text[1:].isdecimal() for text in self.texts if text)

    @property
    def strays(self) -> NDArray[np.intp]:
        """The rows that hold neither a number nor a gap."""
        return np.flatnonzero(np.isnan(self.numbers) & ~self.missing)

    @cached_property
    def labels(self) -> list[str | None]:
        """By row: the text in one spelling, or None in a gap."""
        tidied = [" ".join(tidy(text).translate(_NARROW).split()) for text in self.texts]
        pairs = zip(self.codes.tolist(), self.missing.tolist(), strict=True)
        return [None if is_gap else tidied[code] for code, is_gap in pairs]


def read_columns(table: Table, missing: Iterable[str] = (), decimal_mark: str = "") -> list[Column]:
    """`missing` adds to the usual markers, and one that is a number matches it in any spelling.

    Without `decimal_mark`, a column's own cells decide what 1,234 means, and then the others'.
    """
    if decimal_mark not in ("", *_NOTATIONS):
        raise InputError("The decimal mark must be a point or a comma.")
    markers = {*MISSING, *map(tidy, missing)}
    marked = marker_numbers(markers)
    found = [_Readings(cells, markers) for cells in table.cells()]
    shown = {readings.mark for readings in found} - {""}
    separator = table.source.separator if isinstance(table.source, Delimited) else ","
    if not isinstance(table.source, Delimited):
        for readings in found:
            readings.settle(table.source.fractions)
    columns = []
    for number, (name, readings) in enumerate(zip(table.names, found, strict=True), 1):
        mark = decimal_mark or readings.mark or ("".join(shown) if len(shown) == 1 else "")
        doubtful = [text for text in readings.doubtful if "," in text or separator == ";"]
        if doubtful and not mark:
            row = int(np.argmax(readings.codes == readings.texts.index(doubtful[0])))
            raise InputError(
                f"The number in column {number} on {table.place(row)} has a mark that may set off "
                "decimals or thousands. Add a zero to its decimals or drop its thousands mark, "
                "or give `impute` the decimal mark with --decimal."
            )
        columns.append(readings.column(name, mark or ".", marked))
    return columns


def marker_numbers(markers: Iterable[str]) -> list[float]:
    """Those that are numbers."""
    readings = (_both_ways(marker.strip()) for marker in markers)
    numbers = (comma if math.isnan(point) else point for point, comma in readings)
    return [number for number in numbers if not math.isnan(number)]


class _Readings:
    """A column's different cells, each read with a decimal point and with a decimal comma."""

    def __init__(self, cells: tuple[str, ...], markers: set[str]) -> None:
        places = {text: code for code, text in enumerate(dict.fromkeys(cells))}
        self.texts = tuple(places)
        self.codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
        bare = [text.strip() if text.isascii() else tidy(text) for text in self.texts]
        self._marked = np.array([text in markers for text in bare])
        point, comma = np.array(list(map(_both_ways, bare))).T
        self._values: dict[str, NDArray[np.float64]] = {".": point, ",": comma}
        lead = np.isfinite(point).sum() - np.isfinite(comma).sum()
        mostly_numbers = 2 * np.isfinite(np.fmax(point, comma)).sum() > (~self._marked).sum()
        self.mark = "" if not (lead and mostly_numbers) else "." if lead > 0 else ","
        differ = (np.abs(point - comma) > 0) & ~self._marked & mostly_numbers
        self.doubtful = [self.texts[code] for code in np.flatnonzero(differ)]

    def settle(self, fractions: frozenset[str]) -> None:
        """These have a decimal point, whatever mark the text around them has."""
        codes = [code for code, text in enumerate(self.texts) if text in fractions]
        self._values[","][codes] = self._values["."][codes]

    def column(self, name: str, mark: str, marked: list[float]) -> Column:
        own, other = self._values[mark], self._values["," if mark == "." else "."]
        values: NDArray[np.float64] = np.where(np.isnan(own), other, own)
        is_gap = self._marked | np.isin(values, marked)
        values[is_gap] = np.nan
        return Column(name, self.texts, self.codes, is_gap[self.codes], values[self.codes], mark)


def _both_ways(text: str) -> tuple[float, float]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if _PLAIN.fullmatch(text):
        return (_bounded(text),) * 2
    point, comma = (
        _bounded(text.translate(_TO_PLAIN[mark])) if notation.fullmatch(text) else math.nan
        for mark, notation in _NOTATIONS.items()
    )
    return point, comma


def _bounded(text: str) -> float:
    value = float(text)
    return value if abs(value) < _LARGEST_NUMBER else math.nan
