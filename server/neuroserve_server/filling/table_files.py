"""A filled table as a file again."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroserve_server.errors import InputError
from neuroserve_server.filling.features import Feature
from neuroserve_server.filling.job import File
from neuroserve_server.formats.arrays import stored_array
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.tables.columns import Column
from neuroserve_server.formats.tables.delimited import Delimited, check_cells, new_delimited
from neuroserve_server.formats.tables.table import Table
from neuroserve_server.impute.rows import Floats, Indices
from neuroserve_server.limits import Limits, claim_memory

FORMATS = ("csv", "xlsx")
_LARGEST_EXACT = 1e15  # a spreadsheet drops the digits of a longer number
_BYTES_PER_ARRAY_CELL = 60


@dataclass(frozen=True)
class Fill:
    feature: Feature
    rows: Indices
    values: Floats  # numbers, or the numbers of labels


def array_as_csv(item: Input, limits: Limits) -> bytes:
    """So that arrays and files take one path."""
    assert item.array
    if len(item.array.shape) != 2:
        raise InputError("A table as an array must have the shape (rows, columns).")
    check_cells(item.array.shape[0] * item.array.shape[1], limits.max_table_cells)
    values = stored_array(item.content, item.array)
    claim_memory(values.size * _BYTES_PER_ARRAY_CELL)
    return "\n".join(",".join(map(str, row)) for row in values.tolist()).encode()


def filled_file(
    item: Input, table: Table, columns: list[Column], fills: list[Fill], format_name: str
) -> File:
    if item.array:
        values = stored_array(item.content, item.array).copy()
        for fill in fills:
            values[fill.rows, fill.feature.index] = fill.values
        return File.of_array("filled", values)
    source = table.source
    if isinstance(source, Delimited) and format_name == "xlsx":
        return File("filled", ".xlsx", _as_workbook(table, columns, fills))
    if isinstance(source, Delimited):
        return File(
            "filled", ".csv", source.replaced(_changes(table, fills, source.records, False))
        )
    if format_name != "csv":
        return File("filled", ".xlsx", source.replaced(_changes(table, fills, source.values, True)))
    changes = _changes(table, fills, source.records, False)
    width = max(map(len, source.records))
    records = (
        [
            changes[row].get(at, cell)
            for at, cell in enumerate(record + [""] * (width - len(record)))
        ]
        for row, record in enumerate(source.records)
    )
    return File("filled", ".csv", new_delimited(records))


def _changes(
    table: Table, fills: list[Fill], cells: list[list[Any]], typed: bool
) -> dict[int, dict[int, Any]]:
    """By record and field. A label is copied from one of `cells`."""
    changes: dict[int, dict[int, Any]] = defaultdict(dict)
    for fill in fills:
        feature, at = fill.feature, fill.feature.index
        if feature.variable.is_category:
            new = [cells[table.rows[row]][at] for row in feature.examples(fill.values)]
        else:
            new = fill.values.tolist() if typed else feature.texts(fill.values)
        for row, cell in zip(fill.rows.tolist(), new, strict=True):
            changes[table.rows[row]][at] = cell
    return changes


def _as_workbook(table: Table, columns: list[Column], fills: list[Fill]) -> bytes:
    from neuroserve_server.formats.tables.workbook import new_workbook  # noqa: PLC0415  (slow)

    cells: list[list[Any]] = [list(record) for record in table.source.records]
    for at, column in enumerate(columns):
        if column.is_numeric and not column.has_codes:
            for row in np.flatnonzero(np.abs(column.numbers) < _LARGEST_EXACT).tolist():
                cells[table.rows[row]][at] = float(column.numbers[row])
    changes = _changes(table, fills, cells, True)
    return new_workbook(
        {
            row: {at: cell for at, cell in enumerate(record) if cell != ""} | changes[row]
            for row, record in enumerate(cells)
        }
    )
