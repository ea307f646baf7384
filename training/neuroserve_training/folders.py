"""Find cases in folders, as `neuroserve classify` does, and take their classes from the names."""

import glob
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pydicom

from neuroserve import CaseError
from neuroserve.cases import PICTURE_SUFFIXES, find_cases
from neuroserve.cases import Case as Found
from neuroserve.dicom_files import Entry, study_uid
from neuroserve.names import is_nifti_name, parse_nifti_name
from neuroserve_server.imaging.study import Sequence
from neuroserve_training.case import Case
from neuroserve_training.errors import DataError
from neuroserve_training.progress import CONSOLE
from neuroserve_training.split import TEST_FOLD, VALIDATION_FOLD

_SIDES = {
    **dict.fromkeys(("train", "training", "images")),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION_FOLD),
    **dict.fromkeys(("test", "testing"), TEST_FOLD),
}
_MASK = {"seg", "segmentation", "mask", "label"}
_MASK_NAME = re.compile(rf"(^|[-_ .+])({'|'.join(_MASK)})\.\w+(\.gz)?$", re.IGNORECASE)
_MASK_FOLDERS = ("masks", "labels", "segmentations")
_ANONYMOUS = re.compile(r"(anon\w*|unknown|none|0*)", re.IGNORECASE)

_Stem = tuple[tuple[str, ...], tuple[str, ...]]


def read_class_folders(root: Path) -> list[Case]:
    """Past any such as `Training`, the first folder names the class and the next the patient."""
    root = root.resolve()
    try:
        found = [part for case in find_cases(str(root)) for part in _by_study(case)]
    except CaseError as error:
        raise DataError(f"{root}: {error} Give an index, or folders named by class.") from None
    masks = _masks(root)
    cases, mask_files = [], set(masks.values())
    for one in found:
        first = _on_disk(one.files[0])
        if first in mask_files:
            continue
        above = first.relative_to(root).parts[:-1]
        folders = [name for name in above if name.lower() not in _SIDES]
        fold = next((n for name in above if (n := _SIDES.get(name.lower())) is not None), None)
        label, patient, *_ = *(folders or [root.name]), None
        case = _case_of(one, None)
        if len(case.images) > 1:
            patient = patient or f"{label}/{parse_nifti_name(first.name).rest}"
        case = replace(
            case, data_set=root.name, label=label, mask=masks.get(_stem(first.relative_to(root)))
        )
        cases.append(replace(case, patient=case.patient or patient, fold=fold))
    if not cases:
        raise DataError(f"{root} holds masks and no images.")
    if spare := sorted(mask_files - {case.mask for case in cases}):
        CONSOLE.print(f"{len(spare)} masks match no image by name, such as {spare[0]}.")
    return cases


def images_in(paths: dict[Sequence | None, Path]) -> Case:
    """A case without a label. Each path is a file, or a folder or zip that holds one study."""
    parts = []
    for sequence, path in paths.items():
        found, *others = find_cases(str(path))
        if others:
            raise CaseError(f"{path} holds {len(others) + 1} cases. Give each a row.")
        parts.append(_case_of(found, sequence))
    return Case(
        "",
        {sequence: path for part in parts for sequence, path in part.images.items()},
        "",
        patient=parts[0].patient,
        dicom={path: files for part in parts for path, files in part.dicom.items()},
    )


def _case_of(found: Found, sequence: Sequence | None) -> Case:
    if found.is_dicom:
        path, patient = Path(found.path), _patient_id(found.files[0])
        return Case("", {sequence: path}, "", patient=patient, dicom={path: found.files})
    files = [file for file in found.files if isinstance(file, Path)]
    if not files:
        raise DataError(f"Unpack {found.path}: of zip files, training reads only those of DICOM.")
    names = [parse_nifti_name(f.name).sequence if is_nifti_name(f.name) else None for f in files]
    if len(files) == 1 and sequence:
        return Case("", {sequence: files[0]}, "")
    images = {Sequence(name) if name else None: f for name, f in zip(names, files, strict=True)}
    return Case("", images, "")


def _by_study(found: Found) -> Iterator[Found]:
    """A class's folder may hold loose DICOM files of many patients."""
    if not found.is_dicom:
        yield found
        return
    studies: dict[str | None, list[Entry]] = defaultdict(list)
    for file in found.files:
        studies[study_uid([file])].append(file)
    studies.pop(None, None)
    for files in studies.values():
        yield replace(
            found, path=found.path if len(studies) == 1 else str(files[0]), files=(*files,)
        )


def _on_disk(file: Entry) -> Path:
    return file if isinstance(file, Path) else Path(str(file.root.filename))


def _patient_id(file: Entry) -> str | None:
    try:
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(stream, force=True, specific_tags=["PatientID"])
            patient = str(header.get("PatientID") or "")
    except Exception:  # damage surfaces as any exception, and reading the case will name it
        return None
    return None if _ANONYMOUS.fullmatch(patient) else patient


def _stem(path: Path) -> _Stem:
    """What an image shares with its mask: the other folders, and the other words of its name."""
    name = parse_nifti_name(path.name).rest if is_nifti_name(path.name) else path.stem.lower()
    words = re.findall(r"[^-_ .+]+", name)
    folders = [part for part in path.parts[:-1] if part.lower() not in ("images", *_MASK_FOLDERS)]
    return (*folders,), (*(words[:-1] if {*words[-1:]} & _MASK else words),)


def _masks(root: Path) -> dict[_Stem, Path]:
    """The files whose name ends in `seg` or `mask`, or that lie in a folder `masks`."""
    masks: dict[_Stem, Path] = {}
    # Unlike Path.rglob, this follows links to folders.
    for path in map(Path, sorted(glob.glob("**", root_dir=root, recursive=True))):  # noqa: PTH207
        is_apart = {part.lower() for part in path.parts[:-1]} & {*_MASK_FOLDERS}
        is_image = is_nifti_name(path.name) or path.suffix.lower() in PICTURE_SUFFIXES
        is_mask = is_image and (is_apart or _MASK_NAME.search(path.name))
        if is_mask and (other := masks.setdefault(_stem(path), root / path)) != root / path:
            raise DataError(f"{other} and {root / path} outline one image. Keep one.")
    return masks
