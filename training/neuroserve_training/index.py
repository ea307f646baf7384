"""Data sets on disk: an index table, or folders named by class."""

from dataclasses import replace
from pathlib import Path

from neuroserve import CaseError
from neuroserve_server.classify.cells import plain
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.formats.tables.table import MISSING, Table, read_table, tidy
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.labels import GLIOMA, NO_TUMOR
from neuroserve_training.case import Case
from neuroserve_training.classes import with_classes
from neuroserve_training.errors import DataError
from neuroserve_training.folders import images_in, read_class_folders
from neuroserve_training.progress import CONSOLE

__all__ = ["Case", "is_index", "open_table", "read_data_set"]

_INDEX_NAMES = ("index.csv", "index.xlsx")
_COLUMNS = ("image", *Sequence, "sequence", "label", "mask", "brain", "grade", "patient", "fold")
_OTHER_NAMES = {
    **dict.fromkeys(("patient id", "patientid", "subject", "subject id"), "patient"),
    **dict.fromkeys(("seg", "segmentation"), "mask"),
    **dict.fromkeys(("t1ce", "t1gd"), "t1c"),
    "class": "label",
}


def read_data_set(
    path: Path, sequence: Sequence | None = None, *, needs_labels: bool = True
) -> list[Case]:
    """`sequence` is that of an index's `image` column, for rows that do not name it."""
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    index = next(
        (file for file in (*(path / n for n in _INDEX_NAMES), path) if file.is_file()), None
    )
    cases = _read_index(index, sequence, needs_labels) if index else read_class_folders(path)
    return with_classes(cases)


def open_table(path: Path, header: bool | None = None) -> Table:
    try:
        return read_table(path.read_bytes(), header=header)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except NeuroserveError as error:
        raise DataError(f"{path}: {error}") from None


def is_index(table: Table) -> bool:
    return any(_column(name) in ("image", *Sequence) for name in table.names)


def _column(name: str) -> str:
    return _OTHER_NAMES.get(plain(name), plain(name))


def _read_index(index: Path, sequence: Sequence | None, needs_labels: bool) -> list[Case]:
    table = open_table(index, header=True)
    names = list(map(_column, table.names))
    if not is_index(table):
        raise DataError(
            f"{index} lists no images: it needs a column image, or any of {', '.join(Sequence)}. "
            f"It has: {', '.join(table.names[:30])}."
        )
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise DataError(f"{index} has two columns {twice[0]}. Keep one.")
    for note in table.warnings:
        CONSOLE.print(f"{index}: {note}")
    cases = []
    for number, row in enumerate(zip(*table.cells(), strict=True)):
        # A path keeps its own spelling, which is the file system's.
        cells = {name: cell.strip() for name, cell in zip(names, row, strict=True)}
        try:
            cases.append(_case(index.resolve().parent, cells, sequence, needs_labels))
        except (ValueError, CaseError) as error:
            raise DataError(f"{index}, {table.place(number)}: {error}") from None
    return cases


def _case(
    folder: Path, cells: dict[str, str], sequence: Sequence | None, needs_label: bool
) -> Case:
    def file(column: str) -> Path:
        path = folder / cells[column].replace("\\", "/")
        if not path.exists():
            raise ValueError(f"{path} does not exist.")
        return path

    cells = {name: "" if cell in MISSING else cell for name, cell in cells.items()}
    paths: dict[Sequence | None, Path] = {name: file(name) for name in Sequence if cells.get(name)}
    if cells.get("image"):
        named = _column(cells.get("sequence", ""))
        if named and named not in [*Sequence]:
            raise ValueError(f"the sequence is {named!r}; use one of {', '.join(Sequence)}.")
        paths[Sequence(named) if named else sequence] = file("image")
    if not paths:
        raise ValueError(f"it names no file in a column image, {', '.join(Sequence)}.")
    grade = cells.get("grade", "").lower() or None
    if grade not in (None, "low", "high"):
        raise ValueError(f"the grade is {grade!r}; use low or high.")
    label = tidy(cells.get("label", "")) or (GLIOMA if grade else "")
    if not label and "label" not in cells and "mask" not in cells and cells.get("brain"):
        label = NO_TUMOR
    if needs_label and not label:
        raise ValueError("it has no label.")
    fold = cells.get("fold", "").removesuffix(".0")
    if fold and not fold.isdecimal():
        raise ValueError(f"the fold is {fold!r}; use a whole number.")
    found = images_in(paths)
    return replace(
        found,
        data_set=folder.name,
        label=label,
        mask=file("mask") if cells.get("mask") else None,
        brain=file("brain") if cells.get("brain") else None,
        grade=grade,
        patient=tidy(cells.get("patient", "")) or found.patient,
        fold=int(fold) if fold else None,
    )
