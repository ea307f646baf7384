"""Work out which cases a path holds."""

import os
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from neuroserve.dicom_files import Entry, is_dicom_file, is_disc_index, study_uid
from neuroserve.errors import CaseError
from neuroserve.names import is_nifti_name, parse_nifti_name

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_UNSUPPORTED_SUFFIXES = (".bmp", ".gif", ".webp", ".heic", ".avif")  # refused, not passed over
RESULTS_MARKER = ".neuroserve-results"  # keeps a later batch out of a folder of results


@dataclass(frozen=True)
class Case:
    path: str  # as given, or leading from there to the case
    files: tuple[Entry, ...]
    is_dicom: bool = False

    def with_file_names(self, text: str) -> str:
        """The server knows a file only by its number, which says little among hundreds."""

        def named(match: re.Match[str]) -> str:
            files = self.files[int(match[1]) - 1 :][:1]
            return match[0] + "".join(f" ({Path(*Path(str(file)).parts[-2:])})" for file in files)

        return re.sub(r"File (\d+)", named, text) if self.is_dicom else text


def find_cases(path: str) -> list[Case]:
    """A file is one case; a folder or zip is one patient's files, or a batch."""
    try:
        Path(path).stat()
        if not path:
            raise CaseError("The path is empty.")
        top = Path(path).parent if is_disc_index(Path(path)) else Path(path)
        if not _is_container(top):
            return [Case(path, (top,), is_dicom_file(top))]
        inside = path if top == Path(path) else str(top)
        cases = _join_studies(list(_cases_in(_opened(top), inside, frozenset())))
    except OSError as error:
        raise CaseError(f"It cannot be read: {error.strerror}.") from None
    if not cases:
        raise CaseError("It holds no pictures, NIfTI or DICOM files.")
    if len(cases) == 1 and (cases[0].is_dicom or is_nifti_name(cases[0].files[0].name)):
        return [replace(cases[0], path=path)]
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
    instances: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: entry.name):
        inner = str(Path(path, entry.name))
        if _is_container(entry):
            if not (entry.is_dir() and (entry / RESULTS_MARKER).exists()):
                cases += _cases_in(_opened(entry), inner, above)
        elif is_nifti_name(entry.name):
            name = parse_nifti_name(entry.name)
            if not name.is_mask:
                patients[name.rest if name.sequence else entry.name].append(entry)
        elif entry.name.lower().endswith((*PICTURE_SUFFIXES, *_UNSUPPORTED_SUFFIXES, ".zip")):
            cases.append(Case(inner, (entry,)))
        elif not is_disc_index(entry) and is_dicom_file(entry):
            instances.append(entry)
    for files in patients.values():
        own_folder = len(patients) == 1 and len(files) > 1
        cases.append(Case(path if own_folder else str(Path(path, files[0].name)), tuple(files)))
    if instances:
        cases.append(Case(path, tuple(instances), is_dicom=True))
    if any(map(is_disc_index, entries)):  # a disc's pictures are its viewer's
        cases = [case for case in cases if case.is_dicom]
    yield from sorted(cases, key=lambda case: case.path)


def _join_studies(cases: list[Case]) -> list[Case]:
    """Folders of one DICOM study become one case, with the stray images that lie in them."""
    folders = [case for case in cases if case.is_dicom]
    studies: dict[str, list[Case]] = defaultdict(list)
    for folder in folders:
        studies[(len(folders) > 1 and study_uid(folder.files)) or folder.path].append(folder)
    loose: dict[Path, list[Case]] = defaultdict(list)
    for case in cases:
        if not case.is_dicom and len(case.files) == 1:
            loose[Path(case.path).parent].append(case)
    below = Counter(top for f in folders for top in (Path(f.path), *Path(f.path).parents))
    becomes: dict[int, Case | None] = {}
    for parts in studies.values():
        places = [Path(part.path) for part in parts]
        top = Path(os.path.commonpath(places))
        top = top if below[top] == len(parts) else places[0]  # no two cases share a path
        if sum(len(part.files) for part in parts) > 1:
            parts.extend(case for place in (top, *places) for case in loose.pop(place, ()))
        files = tuple(file for part in parts for file in part.files)
        becomes |= dict.fromkeys(map(id, parts))
        becomes[id(parts[0])] = Case(str(top), files, is_dicom=True)
    return [kept for case in cases if (kept := becomes.get(id(case), case))]
