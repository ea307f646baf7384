"""Read a labeled table, and clean it."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.cells import Cells, plain, read_cells
from neuroserve_server.formats.tables.columns import read_columns
from neuroserve_server.formats.tables.table import Table
from neuroserve_server.models.manifest import Feature
from neuroserve_training.errors import DataError
from neuroserve_training.index import open_table

LEAST_ROWS = 5  # that share a category, so that none points to one patient
_MOST_CATEGORIES = 30
_IDENTIFIER = re.compile(
    r"((patient|case|subject|sample|record|study) ?)?(id|uid|mrn)"
    r"|(patient|case|subject|sample|record)( (no|number|name|code))?"
)


@dataclass(frozen=True)
class Reading:
    """How a table is to be read."""

    label: str
    patient: str | None = None
    ignore: tuple[str, ...] = ()
    header: bool | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Records:
    """The rows that have a label."""

    table: Table
    rows: NDArray[np.intp]  # of the table
    label_column: str
    patient_column: str | None
    labels: NDArray[np.object_]
    patients: NDArray[np.intp]  # without a column of them, equal rows count as one patient
    columns: dict[str, Cells]

    def digest(self, features: list[Feature]) -> str:
        """Of all rows at once and in any order, so it gives no single row away."""
        columns = {plain(name): cells.words for name, cells in self.columns.items()}
        used = [columns[plain(one.name)] for one in features if plain(one.name) in columns]
        rows = sorted("\t".join(row) for row in zip(*used, strict=True))
        return hashlib.sha256("\n".join(rows).encode()).hexdigest()


def read_records(path: Path, reading: Reading) -> Records:
    table = open_table(path, reading.header)
    label = find_column(table, reading.label)
    named = [n for n, name in enumerate(table.names) if _IDENTIFIER.fullmatch(plain(name))]
    # Where there are several, such as a sample's and a patient's, the coarsest groups the rows.
    cells = [read_cells(column) for column in read_columns(table, reading.missing)]
    named = sorted({*named} - {label}, key=lambda n: len(set(cells[n].words)))
    patient = find_column(table, reading.patient) if reading.patient else next(iter(named), None)
    unused = {label, patient, *named, *(find_column(table, name) for name in reading.ignore)}
    rows = np.flatnonzero(cells[label].known)
    columns: dict[str, Cells] = {}
    spellings: dict[str, int] = {}
    for number, name in enumerate(table.names):
        if number not in unused and not _counts_rows(cells[number]):
            if (first := spellings.setdefault(plain(name), number)) != number:
                raise DataError(
                    f"Columns {first + 1} and {number + 1} are both {name}. Rename one."
                )
            columns[name] = cells[number][rows]
    if not (len(rows) and columns):
        raise DataError(f"{path} needs rows with a label, and a column to learn from.")
    units = ["\t".join(row) for row in zip(*(one.words for one in columns.values()), strict=True)]
    if patient is not None:
        units = [own or unit for own, unit in zip(cells[patient].words[rows], units, strict=True)]
    return Records(
        table,
        rows,
        table.names[label],
        None if patient is None else table.names[patient],
        _in_one_spelling(cells[label][rows]),
        np.unique(np.array(units, object), return_inverse=True)[1],
        columns,
    )


def find_column(table: Table, name: str) -> int:
    found = table.find(name)
    if found is None:
        raise DataError(f"The table has no column {name}. It has: {', '.join(table.names[:30])}.")
    return found


def _in_one_spelling(labels: Cells) -> NDArray[np.object_]:
    texts = np.where(labels.numbers % 1 == 0, labels.words, labels.texts)  # 1.0 is 1
    first = dict(zip(labels.words[::-1], texts[::-1], strict=True))
    return np.array([first[word] for word in labels.words], object)


def _counts_rows(cells: Cells) -> bool:
    return len(cells.numbers) > 2 and bool((np.diff(cells.numbers) == 1).all())


def describe(name: str, cells: Cells) -> Feature | None:
    """None for a column that holds nothing to learn from: constant, empty, or free text."""
    known = int(cells.known.sum())
    flags, numbers = (values[np.isfinite(values)] for values in (cells.flags, cells.numbers))
    if len(flags) >= max(0.98 * known, 1) and len(flags) >= len(numbers):
        rarer = min(flags.sum(), len(flags) - flags.sum())
        center = _rounded(flags.mean())
        return Feature(name=name, kind="flag", center=center, scale=0.5) if rarer >= 2 else None
    if 2 * len(numbers) > known:
        # A slip of the keyboard must not set the scale.
        low, high = np.quantile(numbers, (0.01, 0.99), method="nearest")
        usual = numbers.clip(low, high) if high > low else numbers
        if len(numbers) < LEAST_ROWS or not usual.std():
            return None
        center, scale = _rounded(usual.mean()), _rounded(usual.std())
        return Feature(name=name, kind="number", center=center, scale=scale)
    words, counts = np.unique(cells.words[cells.known], return_counts=True)
    common = [n for n in np.argsort(-counts, kind="stable") if counts[n] >= LEAST_ROWS]
    common = common[:_MOST_CATEGORIES]
    if len(common) < 2 or 2 * counts[common].sum() < known:
        return None
    shares = {words[n]: _rounded(counts[n] / counts[common].sum()) for n in common}
    return Feature(name=name, kind="category", shares=shares, scale=0.7)


def with_rows(records: Records, rows: NDArray[np.intp]) -> Records:
    return replace(
        records,
        rows=records.rows[rows],
        labels=records.labels[rows],
        patients=records.patients[rows],
        columns={name: cells[rows] for name, cells in records.columns.items()},
    )


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")
