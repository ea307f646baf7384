"""The planes in an instance: one if it is classic, many if it is Enhanced or a mosaic."""

from dataclasses import dataclass, replace
from math import ceil, hypot, isfinite, sqrt
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from neuroserve_server.errors import InputError
from neuroserve_server.formats.dicom.instances import Instance, number, parsing, text, values

_SQUARENESS_TOLERANCE = 0.01
_PHILIPS_SCALE = (0x2005, 0x0E, "Philips MR Imaging DD 001")
_PHILIPS_FRAME = (0x2005, 0x0F, "Philips MR Imaging DD 005")
_SIEMENS_TILES = (0x0019, 0x0A, "SIEMENS MR HEADER")
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MREchoSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRModifierSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"}
_DIXON_REMAINDERS = {"F", "FAT", "OP", "OPP_PHASE", "OUT_PHASE", "OUT_OF_PHASE"}


class UnusableError(InputError):
    """Images that form no volume. The text continues a sentence that names them."""


@dataclass(frozen=True, eq=False)
class Frame:
    instance: Instance
    attributes: Dataset  # under the names of a classic image, where it has them
    index: int  # among the instance's frames
    tile: int | None  # in a mosaic
    shape: tuple[int, int]
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing_mm: tuple[float, ...]  # between rows, between columns
    slope: float
    intercept: float
    echo_ms: float | None
    inversion_ms: float | None
    image_type: tuple[str, ...]
    moments: tuple[float | None, ...]  # counters that may tell one acquisition from the next
    instance_number: int

    @property
    def normal(self) -> NDArray[np.float64]:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return np.asarray(normal / np.linalg.norm(normal), np.float64)

    @property
    def thickness_mm(self) -> float:
        spacing = number(self.attributes, "SpacingBetweenSlices")
        return abs(spacing or number(self.attributes, "SliceThickness") or 1.0)

    @property
    def is_magnitude(self) -> bool:
        return _NOT_MAGNITUDE.isdisjoint(self.image_type[2:])

    @property
    def is_dixon_remainder(self) -> bool:
        return not _DIXON_REMAINDERS.isdisjoint(self.image_type[2:])


def frames_of(instance: Instance) -> list[Frame]:
    dataset = instance.dataset
    with parsing(instance.number):
        count = int(number(dataset, "NumberOfFrames") or 1)
        if groups := dataset.get("PerFrameFunctionalGroupsSequence"):
            if len(groups) != count:
                raise EOFError
            shared = dataset.get("SharedFunctionalGroupsSequence") or []
            planes = [_flattened(*shared, own) for own in groups]
        else:
            planes = [dataset]
        if dataset.get("SamplesPerPixel", 1) != 1 or "PALETTE" in text(
            dataset, "PhotometricInterpretation"
        ):
            fault = "is in color"
        elif len(planes) != count or not all(map(_has_geometry, planes)):
            fault = "has no valid position, orientation or pixel spacing"
        else:
            frames = [_frame(instance, plane, index) for index, plane in enumerate(planes)]
            if "MOSAIC" not in frames[0].image_type:
                return frames
            if tiles := _tiles(frames[0]):
                return tiles
            fault = "is a mosaic whose Siemens header was removed"
    raise UnusableError(fault)


def _flattened(*groups: Dataset) -> Dataset:
    flat = Dataset()
    for group in groups:
        for keyword in _GROUPS:
            for item in group.get(keyword) or ():
                flat.update({element.tag: element for element in item})
        for item in _private(group, *_PHILIPS_FRAME) or ():
            if isinstance(item, Dataset) and (scale := _private(item, *_PHILIPS_SCALE)):
                flat.private_block(0x2005, _PHILIPS_SCALE[2], True).add_new(0x0E, "FL", scale)
    return flat


def _private(dataset: Dataset, group: int, offset: int, creator: str) -> Any:
    try:
        return dataset.get_private_item(group, offset, creator).value
    except KeyError:
        return None


def _floats(plane: Dataset, keyword: str) -> tuple[float, ...]:
    return tuple(map(float, values(plane, keyword)))


def _has_geometry(plane: Dataset) -> bool:
    position, cosines, spacing = (
        _floats(plane, keyword)
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    )
    if (len(position), len(cosines), len(spacing)) != (3, 6, 2) or min(spacing) <= 0:
        return False
    across, down = cosines[:3], cosines[3:]
    faults = (hypot(*across) - 1, hypot(*down) - 1, sum(map(mul, across, down)))
    return isfinite(sum(position + spacing)) and hypot(*faults) < _SQUARENESS_TOLERANCE


def _frame(instance: Instance, plane: Dataset, index: int) -> Frame:
    dataset = instance.dataset
    slope, intercept = number(plane, "RescaleSlope") or 1, number(plane, "RescaleIntercept") or 0
    if isinstance(scale := _private(plane, *_PHILIPS_SCALE), float) and scale:
        # Philips' own floating-point values, which alone compare between series
        slope, intercept = 1 / scale, intercept / (slope * scale)
    kind = values(plane, "FrameType") + values(plane, "ComplexImageComponent")
    return Frame(
        instance=instance,
        attributes=plane,
        index=index,
        tile=None,
        shape=(int(dataset.Rows), int(dataset.Columns)),
        position_mm=_floats(plane, "ImagePositionPatient"),
        orientation=_floats(plane, "ImageOrientationPatient"),
        pixel_spacing_mm=_floats(plane, "PixelSpacing"),
        slope=slope,
        intercept=intercept,
        echo_ms=number(plane, "EchoTime") or number(plane, "EffectiveEchoTime"),
        inversion_ms=number(plane, "InversionTime") or number(plane, "InversionTimes"),
        image_type=tuple(map(str, kind or values(dataset, "ImageType"))),
        moments=(
            number(plane, "TemporalPositionIdentifier") or number(plane, "TemporalPositionIndex"),
            number(dataset, "AcquisitionNumber"),
            number(plane, "EchoNumbers"),
            number(plane, "StackID"),
        ),
        instance_number=int(number(dataset, "InstanceNumber") or 0),
    )


def _tiles(mosaic: Frame) -> list[Frame]:
    from nibabel.nicom import csareader  # noqa: PLC0415  (only a mosaic needs it)

    dataset = mosaic.instance.dataset
    header = csareader.get_csa_header(dataset)
    count = (header and csareader.get_n_mosaic(header)) or _private(dataset, *_SIEMENS_TILES)
    toward = header and csareader.get_slice_normal(header)
    if not isinstance(count, int) or toward is None or not 0 < count <= min(mosaic.shape):
        return []
    side = ceil(sqrt(count))
    rows, columns = (size // side for size in mosaic.shape)
    # The stated position is that of an image as large as the mosaic, centered on the first tile.
    margin_mm = (np.subtract(mosaic.shape, (rows, columns)) / 2) * mosaic.pixel_spacing_mm
    first = mosaic.position_mm + margin_mm[::-1] @ np.reshape(mosaic.orientation, (2, 3))
    step = mosaic.normal * mosaic.thickness_mm * (-1 if mosaic.normal @ toward < 0 else 1)
    return [
        replace(mosaic, tile=n, shape=(rows, columns), position_mm=tuple(first + n * step))
        for n in range(count)
    ]
