"""DICOM in, SEG and SR out. Its modules are slow to import, so they load on first use."""

import logging
import re
import warnings
from dataclasses import dataclass

from neuroserve_server.imaging.study import Sequence

# Each names a series by its number or UID, and gives its sequence, or None to leave it out.
Choices = tuple[tuple[str, Sequence | None], ...]

# Both libraries quote a faulty value, which can be a patient's name.
for _library in ("pydicom", "highdicom"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)
warnings.filterwarnings("ignore", module=rf"pydicom|highdicom|{__name__}")


def is_dicom(content: bytes) -> bool:
    """A Part 10 file, or one without a preamble, which opens with an early tag of group 2 or 8."""
    return content[128:132] == b"DICM" or bool(re.match(rb"(?s)[\x02\x08]\0.\0", content))


@dataclass(frozen=True)
class Report:
    series_instance_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class Provenance:
    """What a result depends on besides its images and its model."""

    settings: tuple[object, ...]
    predecessor: Report | None
