"""A labeled case on disk."""

from dataclasses import dataclass, field
from pathlib import Path

from neuroserve.dicom_files import Entry
from neuroserve_server.imaging.study import Sequence


@dataclass(frozen=True)
class Case:
    """One row of a data set."""

    data_set: str
    images: dict[Sequence | None, Path]  # None for an image whose sequence is unknown
    label: str  # empty if it has none
    mask: Path | None = None
    brain: Path | None = None
    grade: str | None = None
    patient: str | None = None
    fold: int | None = None
    dicom: dict[Path, tuple[Entry, ...]] = field(default_factory=dict)  # each image's instances
    own_label: str = ""  # the site's word, where `label` has no_tumor for it

    @property
    def first_image(self) -> Path:
        return next(iter(self.images.values()))
