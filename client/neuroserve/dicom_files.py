"""The little that the client needs to know of a DICOM file. The server reads the rest."""

import re
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path

Entry = Path | zipfile.Path

_START = re.compile(rb"(?s).{128}DICM|[\x02\x08]\0.\0")
_STUDY_UID = 0x0020000D
# Linux shows a disc's names in lower case, and Philips puts a DIRFILE in each folder.
_DISC_INDEX = re.compile(r"dicomdir(\.dcm|\.?;1)?|dirfile", re.IGNORECASE)


def is_disc_index(file: Entry) -> bool:
    return bool(_DISC_INDEX.fullmatch(file.name)) and file.is_file()


def is_dicom_file(file: Entry) -> bool:
    """One that cannot be opened counts, so that its case fails with the cause."""
    if file.name.lower().endswith(".dcm"):
        return True
    if not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            return bool(_START.match(stream.read(132)))
    except Exception:
        return True


def study_uid(files: Iterable[Entry]) -> str | None:
    """That of the first file that has one."""
    from pydicom.filereader import read_partial  # noqa: PLC0415  (slow to import)

    for file in files:
        try:
            with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
                header = read_partial(stream, lambda tag, *_: tag > _STUDY_UID, force=True)  # type: ignore[arg-type]
                return str(header[_STUDY_UID].value)
        except Exception:  # damage surfaces as any exception, and the server will name it
            continue
    return None
