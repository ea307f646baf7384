"""Data sets on disk: an index CSV, or folders named by class."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.labels import GLIOMA, NO_TUMOR
from neuroserve_training.errors import DataError

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".nii", ".nii.gz")
_MEANS_NO_TUMOR = re.compile(r"no|no[-_ ]?tumou?r.*|healthy|normal", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """One row of a data set."""

    data_set: str
    images: dict[Sequence | None, Path]  # None for an image whose sequence is unknown
    label: str
    mask: Path | None = None
    brain: Path | None = None
    grade: str | None = None
    patient: str | None = None
    fold: int | None = None

    @property
    def first_image(self) -> Path:
        return next(iter(self.images.values()))


def read_data_set(path: Path, sequence: Sequence | None = None) -> list[Case]:
    """`sequence` is that of an index's `image` column, for rows that do not name it."""
    index = path / "index.csv" if path.is_dir() else path
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    cases = _read_index(index, sequence) if index.is_file() else _read_class_folders(path)
    if not cases:
        raise DataError(f"{path} holds no cases. Give an index CSV or folders named by class.")
    return cases


def _label(name: str) -> str:
    return NO_TUMOR if _MEANS_NO_TUMOR.fullmatch(name) else name


def _read_class_folders(root: Path) -> list[Case]:
    root = root.resolve()
    return [
        Case(root.name, {None: file}, _label(file.parent.name))
        for file in sorted(root.rglob("*"))
        if file.name.lower().endswith(_IMAGE_SUFFIXES)
        and not any(part.startswith(".") for part in file.relative_to(root).parts)
    ]


def _read_index(index: Path, sequence: Sequence | None) -> list[Case]:
    try:
        lines = index.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(f"{index} is not UTF-8 text. Save it as CSV UTF-8.") from None
    delimiter = max(",;\t", key="".join(lines[:1]).count)
    cases = []
    reader = csv.DictReader(lines, delimiter=delimiter, restval="")
    for row in reader:
        cells = {name.strip().lower(): cell.strip() for name, cell in row.items() if name}
        if any(cells.values()):
            try:
                cases.append(_case(index.resolve().parent, cells, sequence))
            except ValueError as error:
                raise DataError(f"{index}, line {reader.line_num}: {error}") from None
    return cases


def _case(folder: Path, cells: dict[str, str], sequence: Sequence | None) -> Case:
    def file(column: str) -> Path:
        path = folder / cells[column].replace("\\", "/")
        if not path.is_file():
            raise ValueError(f"{path} does not exist.")
        return path

    images: dict[Sequence | None, Path] = {name: file(name) for name in Sequence if cells.get(name)}
    if cells.get("image"):
        named = cells.get("sequence", "").lower()
        images[Sequence(named) if named else sequence] = file("image")
    if not images:
        raise ValueError(f"it names no file in a column image, {', '.join(Sequence)}.")
    grade = cells.get("grade", "").lower() or None
    if grade not in (None, "low", "high"):
        raise ValueError(f"the grade is {grade!r}; use low or high.")
    if cells.get("label"):
        label = _label(cells["label"])
    elif grade:
        label = GLIOMA
    elif "label" not in cells and "mask" not in cells and cells.get("brain"):
        label = NO_TUMOR
    else:
        raise ValueError("it has no label.")
    fold = cells.get("fold", "")
    if fold and not fold.isdigit():
        raise ValueError(f"the fold is {fold!r}; use a whole number.")
    return Case(
        data_set=folder.name,
        images=images,
        label=label,
        mask=file("mask") if cells.get("mask") else None,
        brain=file("brain") if cells.get("brain") else None,
        grade=grade,
        patient=cells.get("patient") or None,
        fold=int(fold) if fold else None,
    )
