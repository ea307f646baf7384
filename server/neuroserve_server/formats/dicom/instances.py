"""Parse a case's files, and keep each image of its one study once."""

import io
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset, config, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial
from pydicom.multival import MultiValue

from neuroserve_server.errors import InputError, NeuroserveError, TooLargeError
from neuroserve_server.formats.dicom import is_dicom
from neuroserve_server.imaging.study import LeftOut
from neuroserve_server.limits import Limits, claim_memory

config.settings.reading_validation_mode = config.IGNORE

MR_IMAGE_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
)
_NOT_SCANS = ("SEG", "RTDOSE")  # they have pixels all the same
_PIXEL_DATA = 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PAST_IDENTITY = 0x00210000
_META_START = 132
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


@dataclass(frozen=True, eq=False)
class Instance:
    number: int  # among the call's inputs, from 1
    dataset: Dataset
    content: bytes
    series_uid: str
    uid: str


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An attribute's values; none if it is absent or empty."""
    try:
        value = dataset.get(keyword)
    except Exception:  # pydicom parses it only now
        raise InputError(
            f"The value of {keyword} is truncated or damaged. Export it again."
        ) from None
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list) else [value]


def text(dataset: Dataset, *keywords: str) -> str:
    return " ".join(str(value) for keyword in keywords for value in values(dataset, keyword))


def number(dataset: Dataset, keyword: str) -> float | None:
    """None if the attribute is absent, empty or no number."""
    try:
        return float(values(dataset, keyword)[0])
    except (IndexError, ValueError, TypeError):
        return None


@contextmanager
def parsing(file_number: int) -> Iterator[None]:
    """pydicom parses a value on first use, and damage can surface as any exception."""
    try:
        yield
    except NeuroserveError as error:
        raise type(error)(f"File {file_number}: {error}") from None
    except Exception:
        raise InputError(
            f"File {file_number}: The DICOM file is truncated or damaged. Export it again."
        ) from None


def read_images(contents: list[bytes], limits: Limits) -> tuple[list[Instance], list[LeftOut]]:
    """The images, whatever their modality, and the files that are none or repeat one."""
    claim_memory(sum(map(len, contents)))  # pydicom copies each file's values
    images, left_out, room = [], [], limits.max_case_bytes
    seen: dict[tuple[object, ...], int] = {}
    for file_number, content in enumerate(contents, 1):
        name = f"File {file_number}"
        if not is_dicom(content):
            left_out.append(LeftOut(name, "is not a DICOM file" if content else "is empty"))
            continue
        with parsing(file_number):
            room -= _inflated_bytes(content, room)
            dataset = _parse(content)
            if not _is_image(dataset):
                left_out.append(LeftOut(name, f"has no pixels of a scan ({_kind(dataset)})"))
                continue
            image = instance_of(file_number, dataset, content)
            first = min(seen.setdefault(key, file_number) for key in _identities(image))
        if first == file_number:
            images.append(image)
        else:
            left_out.append(LeftOut(name, f"repeats File {first}"))
    check_one_study(images)
    return images, left_out


def read_header(file_number: int, content: bytes, limits: Limits) -> Instance:
    """As far as the patient, study and series, whatever follows."""
    with parsing(file_number):
        _inflated_bytes(content, limits.max_case_bytes)
        header = read_partial(io.BytesIO(content), lambda tag, *_: tag > _PAST_IDENTITY, force=True)
        return instance_of(file_number, header, content)


def instance_of(file_number: int, dataset: Dataset, content: bytes) -> Instance:
    if any(len(values(dataset, keyword)) != 1 for keyword in _UIDS):
        raise InputError("It lacks a valid study, series or instance UID. Export it again.")
    _, series_uid, sop_uid = (text(dataset, keyword) for keyword in _UIDS)
    return Instance(file_number, dataset, content, series_uid, sop_uid)


def check_one_study(images: Iterable[Instance]) -> None:
    first: dict[str, tuple[str, int]] = {}
    for image in images:
        for keyword in ("PatientID", "PatientName", "StudyInstanceUID"):
            with parsing(image.number):
                value = text(image.dataset, keyword).casefold()
            if keyword == "PatientName":  # a workstation may write "Doe, Jane" for "DOE^JANE^^"
                value = "".join(filter(str.isalnum, value))
            if value and first.setdefault(keyword, (value, image.number))[0] != value:
                two = "studies" if keyword == "StudyInstanceUID" else "patients"
                raise InputError(
                    f"File {first[keyword][1]} and File {image.number} belong to two {two}: "
                    f"their {keyword} differs. Send each study as a case of its own."
                )


def by_series(images: list[Instance]) -> dict[str, list[Instance]]:
    """Each series under a name such as "Series 5", in an order that the files' does not change."""
    groups: dict[str, list[Instance]] = {}
    for image in sorted(images, key=lambda image: (image.series_uid, image.uid)):
        groups.setdefault(image.series_uid, []).append(image)
    named, taken = {}, Counter[int]()
    for group in sorted(map(_typical_first, groups.values()), key=series_number):
        taken[count := series_number(group)] += 1
        named[f"Series {count}" + (f" ({taken[count]})" if taken[count] > 1 else "")] = group
    return named


def _typical_first(series: list[Instance]) -> list[Instance]:
    """The first speaks for the series, and a scanner may put a reference picture ahead."""
    kinds = {image: text(image.dataset, "ImageType") for image in series}
    counts = Counter(kinds.values())
    return sorted(series, key=lambda image: -counts[kinds[image]])


def series_number(series: list[Instance]) -> int:
    with parsing(series[0].number):
        return int(number(series[0].dataset, "SeriesNumber") or 0)


def _parse(content: bytes) -> Dataset:
    dataset = dcmread(io.BytesIO(content), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    if not isinstance(dataset.file_meta.TransferSyntaxUID, uid.UID):
        raise ValueError
    return dataset


def _inflated_bytes(content: bytes, room: int) -> int:
    """pydicom would inflate a deflated file whole, whatever its size."""
    if uid.DeflatedExplicitVRLittleEndian.encode() not in content:
        return 0
    stream = io.BytesIO(content)
    stream.seek(_META_START if content[128:_META_START] == b"DICM" else 0)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return 0
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while chunk := stream.read(2**14):
        size += len(inflater.decompress(chunk))
        if size > room:
            raise TooLargeError("It inflates past the limit on a case's bytes.")
    claim_memory(2 * size)
    return size


def sop_class(dataset: Dataset) -> uid.UID:
    # The file meta comes first, since a cut can fall inside the data set's own copy.
    return uid.UID(
        text(dataset.file_meta, "MediaStorageSOPClassUID") or text(dataset, "SOPClassUID")
    )


def _kind(dataset: Dataset) -> str:
    kind = sop_class(dataset)
    return kind.name if kind.keyword else "an unknown kind of object"


def _is_image(dataset: Dataset) -> bool:
    pixels = dataset.get_item(_PIXEL_DATA)
    if pixels is None or not pixels.value:
        if sop_class(dataset) in MR_IMAGE_CLASSES or not len(dataset):
            raise InputError(
                "It has no pixels: it is truncated, or only a header. Export it again."
            )
        return False
    if isinstance(pixels, RawDataElement) and len(pixels.value) < pixels.length < _UNDEFINED_LENGTH:
        raise EOFError
    return text(dataset, "Modality") not in _NOT_SCANS


def _identities(image: Instance) -> list[tuple[object, ...]]:
    """A copy has the same UID, or else the same pixels, at the same place in its series."""
    dataset = image.dataset
    position = tuple(values(dataset, "ImagePositionPatient"))
    place = (image.series_uid, position, number(dataset, "InstanceNumber"))
    moment = (number(dataset, keyword) for keyword in ("AcquisitionNumber", "EchoTime"))
    return [(*place, image.uid), (*place, *moment, dataset.PixelData)]
