"""Work out which cases a path holds."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from neuroserve.errors import CaseError
from neuroserve.names import is_nifti_name, parse_nifti_name

Entry = Path | zipfile.Path

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_UNSUPPORTED_SUFFIXES = (".bmp", ".gif", ".webp", ".heic", ".avif")  # refused, not passed over
RESULTS_MARKER = ".neuroserve-results"  # keeps a later batch out of a folder of results


@dataclass(frozen=True)
class Case:
    path: str  # as given, or leading from there to the case
    files: tuple[Entry, ...]


def find_cases(path: str) -> list[Case]:
    """A file is one case; a folder or zip is one patient's files, or a batch."""
    try:
        Path(path).stat()
        if not path:
            raise CaseError("The path is empty.")
        if not _is_container(Path(path)):
            return [Case(path, (Path(path),))]
        cases = list(_cases_in(_opened(Path(path)), path, frozenset()))
    except OSError as error:
        raise CaseError(f"It cannot be read: {error.strerror}.") from None
    if not cases:
        raise CaseError("It holds no pictures or NIfTI files.")
    if len(cases) == 1 and is_nifti_name(cases[0].files[0].name):
        return [Case(path, cases[0].files)]
    return cases


def _is_container(entry: Entry) -> bool:
    if entry.is_dir():
        return True
    return isinstance(entry, Path) and entry.suffix.lower() == ".zip" and zipfile.is_zipfile(entry)


def _opened(entry: Entry) -> Entry:
    if entry.is_dir() or not isinstance(entry, Path):
        return entry
    try:
        return zipfile.Path(entry)
    except zipfile.BadZipFile:
        raise CaseError(f"The zip file {entry} is damaged.") from None


def _cases_in(folder: Entry, path: str, above: frozenset[Path]) -> Iterator[Case]:
    if isinstance(folder, Path):
        if folder.resolve() in above:  # a link back to a parent
            return
        above |= {folder.resolve()}
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    cases: list[Case] = []
    patients: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.name):
        inner = str(Path(path, entry.name))
        if _is_container(entry):
            if not (entry.is_dir() and (entry / RESULTS_MARKER).exists()):
                cases += _cases_in(_opened(entry), inner, above)
        elif is_nifti_name(entry.name):
            name = parse_nifti_name(entry.name)
            if not name.is_mask:
                patients[name.rest if name.sequence else entry.name].append(entry)
        elif entry.name.lower().endswith((*_PICTURE_SUFFIXES, *_UNSUPPORTED_SUFFIXES, ".zip")):
            cases.append(Case(inner, (entry,)))
    for files in patients.values():
        own_folder = len(patients) == 1 and len(files) > 1
        cases.append(Case(path if own_folder else str(Path(path, files[0].name)), tuple(files)))
    yield from sorted(cases, key=lambda case: case.path)
