"""Where each case's files go."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from neuroserve.cases import RESULTS_MARKER, Case
from neuroserve.cli.records import Record
from neuroserve.v1 import transfer_pb2

_SUFFIX = re.compile(r"\.(nii\.gz|nii|png|jpe?g|tiff?|zip|dcm)$", re.IGNORECASE)
_RESULT = re.compile(r"(seg|sr|mask|overlay|report|memberships)(-\d+)?\.(dcm|nii\.gz|png|html)")


def save_outputs(outputs: Iterable[transfer_pb2.Output], case: Case, out: Path) -> Record:
    """Write an answer's files to the case's own folder, and return their paths by kind."""
    folder = _claim_folder(case, out)
    for earlier in folder.iterdir():
        if _RESULT.fullmatch(earlier.name):  # it would outlive a run that has none of its kind
            earlier.unlink()
    paths: Record = {}
    for output in outputs:
        path = folder / Path(output.name).name
        path.write_bytes(output.content)
        kind = transfer_pb2.OutputKind.Name(output.kind).removeprefix("OUTPUT_KIND_").lower()
        paths.setdefault(kind, str(path))
    if "dicom_sr" in paths:
        paths["dicom"] = {"seg": paths.pop("dicom_seg", None), "sr": paths.pop("dicom_sr")}
    return paths


def _claim_folder(case: Case, out: Path) -> Path:
    """Named for the case and a digest of where it lies, so no two share one, in any run."""
    source = Path(case.path).resolve()
    digest = hashlib.sha256(os.fsencode(source)).hexdigest()[:10]
    folder = out / f"{_SUFFIX.sub('', source.name)[:60]}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RESULTS_MARKER).touch()
    return folder
