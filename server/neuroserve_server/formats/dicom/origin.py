"""What every result says of where it comes from: patient, study, equipment and UIDs."""

import io
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import highdicom as hd
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, config, uid
from pydicom.valuerep import validate_value

from neuroserve_server.formats.dicom import codes
from neuroserve_server.formats.dicom.instances import Instance, sop_class, text

MANUFACTURER = "neuroserve"  # by which the gateway knows its own results
_NAMESPACE = uuid.UUID("6f0c7f0e-5a0b-4d53-9c3e-2b8a51d7e4a6")
_ALWAYS_PRESENT = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_IDENTITY = (
    *_ALWAYS_PRESENT,
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "PatientAge"),
    *("IssuerOfAccessionNumberSequence", "StudyDescription", "SpecificCharacterSet"),
)


@dataclass(frozen=True)
class Origin:
    source: Instance
    model: str
    model_version: str
    basis: str  # all that decides the result, as a digest

    def uid(self, *role: object) -> str:
        return derived_uid(self.basis, *role)

    @property
    def device_uid(self) -> str:
        return derived_uid("device", self.model)

    @property
    def algorithm(self) -> str:
        return plain(f"{MANUFACTURER} {self.model}")[:64]

    @property
    def algorithm_version(self) -> str:
        return f"{software_version()}+{self.model_version}"

    def stand_in(self, **attributes: object) -> Dataset:
        """A source as highdicom demands one. It refuses many that scanners write."""
        return dataset(
            **dict.fromkeys(_ALWAYS_PRESENT),
            SOPClassUID=uid.MRImageStorage,
            Modality="MR",
            StudyInstanceUID=self.source.dataset.StudyInstanceUID,
            **attributes,
        )

    def arguments(self, series_number: int, description: str) -> dict[str, Any]:
        """For highdicom's constructors."""
        equipment = {
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": self.algorithm,
            "software_versions": self.algorithm_version,
            "device_serial_number": self.model_version,
        }
        return equipment | {
            "series_number": series_number,
            "instance_number": 1,
            "series_description": f"{plain(description)[:45]} (research use)",
            "contributing_equipment": [
                hd.ContributingEquipment(
                    purpose_of_reference=codes.PROCESSING_EQUIPMENT, **equipment
                )
            ],
        }

    def encode(self, result: Dataset, declare_scheme: bool = False) -> bytes:
        """The file, with the patient and study in the source's own character set."""
        result.SpecificCharacterSet = "ISO_IR 100"
        result.update({element.tag: element for element in identity(self.source)})
        result.DeviceUID = result.ContributingEquipmentSequence[0].DeviceUID = self.device_uid
        result.SeriesDate, result.SeriesTime = result.ContentDate, result.ContentTime
        if declare_scheme:
            scheme = CodingSchemeIdentificationItem(codes.PRIVATE_SCHEME, name=MANUFACTURER)
            result.CodingSchemeIdentificationSequence = [scheme]
        result.save_as(buffer := io.BytesIO(), enforce_file_format=True)
        return buffer.getvalue()


@cache
def software_version() -> str:
    return version("neuroserve")


def derived_uid(*parts: object) -> str:
    return f"2.25.{uuid.uuid5(_NAMESPACE, ascii(parts)).int}"


def identity(source: Instance) -> Dataset:
    """Names and IDs stay as they are, since a PACS files by them. An invalid date or sex goes."""
    found = Dataset()
    for keyword in _IDENTITY:
        with suppress(Exception):  # absent, invalid or damaged
            element = source.dataset[keyword]
            if element.VR in ("DA", "TM", "AS"):
                validate_value(element.VR, element.value, config.RAISE)
            if element.value and (keyword != "PatientSex" or element.value in ("M", "F", "O")):
                found.add(element)
    return found


def frame_of_reference(source: Instance) -> str:
    return text(source.dataset, "FrameOfReferenceUID") or derived_uid("frame", source.series_uid)


def reference(sop_class_uid: str, sop_instance_uid: str) -> Dataset:
    return dataset(ReferencedSOPClassUID=sop_class_uid, ReferencedSOPInstanceUID=sop_instance_uid)


def references(instances: Iterable[Instance]) -> list[Dataset]:
    """Each instance once."""
    distinct = {instance.uid: instance for instance in instances}
    return [reference(sop_class(one.dataset), one.uid) for one in distinct.values()]


def dataset(**attributes: object) -> Dataset:
    made = Dataset()
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def plain(words: str) -> str:
    """Printable ASCII, which every character set of a source can hold."""
    words = words.replace("×", "x").replace("\\", "/")
    return "".join(letter if " " <= letter <= "~" else "?" for letter in words)
