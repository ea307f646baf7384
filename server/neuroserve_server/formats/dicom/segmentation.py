"""A mask as a DICOM Segmentation on the grid of its source."""

from dataclasses import dataclass

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from neuroserve_server.formats.dicom import codes
from neuroserve_server.formats.dicom.frames import Frame
from neuroserve_server.formats.dicom.instances import number, sop_class, text
from neuroserve_server.formats.dicom.origin import Origin, frame_of_reference, references
from neuroserve_server.formats.dicom.stacks import Stack
from neuroserve_server.imaging.regions import MaskValue, Tissue
from neuroserve_server.segment.legend import LEGEND, TISSUE_LEGEND, Legend

_SERIES_NUMBER = 9001


@dataclass(frozen=True)
class Segment:
    number: int
    value: MaskValue | Tissue
    tracking_uid: str
    volume_ml: float | None
    time_point: int | None

    @property
    def label(self) -> str:
        name = self.legend[self.value][0]
        when = f", time point {self.time_point}" if self.time_point else ""
        return name[0].upper() + name[1:] + when

    @property
    def legend(self) -> Legend:
        return TISSUE_LEGEND if isinstance(self.value, Tissue) else LEGEND

    @property
    def code(self) -> Code:
        if isinstance(self.value, Tissue):
            return codes.NORMAL_TISSUES[self.value]
        return codes.TISSUES[self.value]


@dataclass(frozen=True)
class Segmentation:
    """What a SEG will hold. A report can refer to it without its being written."""

    origin: Origin
    stack: Stack
    uid: str
    series_uid: str
    segments: list[Segment]
    slices: list[int]  # those that are marked and have a source
    planes: NDArray[np.uint8]  # segment numbers, in those slices


def plan(
    origin: Origin,
    stack: Stack,
    mask: NDArray[np.uint8],
    kind: type[MaskValue | Tissue] = MaskValue,
    time_point: int | None = None,
) -> Segmentation | None:
    """None if nothing is marked."""
    slices = [k for _, k in stack.frames if mask[k].any()]
    if not slices:
        return None
    planes, counts = mask[slices], np.bincount(mask[mask != 0])
    values = [value for value in kind if (planes == value).any()]
    numbers = np.zeros(256, np.uint8)
    numbers[values] = range(1, len(values) + 1)
    voxel_ml = stack.geometry.voxel_mm3 / 1000 if len(mask) > 1 else None
    name = stack.name if kind is MaskValue else f"{stack.name}, tissues"
    segments = [
        Segment(n, v, origin.uid(name, int(v)), voxel_ml and counts[v] * voxel_ml, time_point)
        for n, v in enumerate(values, 1)
    ]
    uids = (origin.uid(name, role) for role in ("SEG", "SEG series"))
    return Segmentation(origin, stack, next(uids), next(uids), segments, slices, numbers[planes])


def write_segmentation(seg: Segmentation, description: str) -> bytes:
    frames = [seg.stack.frames[0, index] for index in seg.slices]
    result = hd.seg.Segmentation(
        source_images=_stand_ins(seg, frames),
        pixel_array=seg.planes,
        segmentation_type="BINARY",
        segment_descriptions=[_describe(segment, seg.origin) for segment in seg.segments],
        series_instance_uid=seg.series_uid,
        sop_instance_uid=seg.uid,
        content_label="TISSUES" if isinstance(seg.segments[0].value, Tissue) else "TUMOR",
        content_description="For research use only",
        **seg.origin.arguments(_SERIES_NUMBER, description),
    )
    organization = seg.origin.uid(seg.stack.name, "dimensions")
    for item in (*result.DimensionIndexSequence, *result.DimensionOrganizationSequence):
        item.DimensionOrganizationUID = organization
    _refer_to_sources(result, seg.stack, frames)
    return seg.origin.encode(result)


def _describe(segment: Segment, origin: Origin) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=segment.number,
        segment_label=segment.label,
        segmented_property_category=codes.TISSUE
        if isinstance(segment.value, Tissue)
        else codes.ABNORMAL_STRUCTURE,
        segmented_property_type=segment.code,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            origin.algorithm, codes.ARTIFICIAL_INTELLIGENCE, origin.algorithm_version
        ),
        tracking_id=segment.label,
        tracking_uid=segment.tracking_uid,
        anatomic_regions=[codes.BRAIN],
        display_color=hd.color.CIELabColor.from_rgb(*segment.legend[segment.value][1]),
    )


def _stand_ins(seg: Segmentation, frames: list[Frame]) -> list[Dataset]:
    """One classic image for each frame, whose UID is its index."""
    first = seg.stack.first
    source = first.instance
    step_mm = abs(float(seg.stack.geometry.index_to_lps_mm[:3, 0] @ first.normal))
    thickness_mm = number(first.attributes, "SliceThickness") or 0
    shared = seg.origin.stand_in(
        SeriesInstanceUID=source.series_uid,
        FrameOfReferenceUID=frame_of_reference(source),
        Rows=first.shape[0],
        Columns=first.shape[1],
        ImageOrientationPatient=_decimals(*first.orientation),
        PixelSpacing=_decimals(*first.pixel_spacing_mm),
        SliceThickness=_decimals(thickness_mm if 0 < thickness_mm < np.inf else step_mm)[0],
        SpacingBetweenSlices=_decimals(step_mm)[0],
        LossyImageCompression="01"
        if text(source.dataset, "LossyImageCompression") == "01"
        else "00",
    )
    images = [Dataset(dict(shared.items())) for _ in frames]
    for index, (image, frame) in enumerate(zip(images, frames, strict=True)):
        image.SOPInstanceUID = str(index)
        image.ImagePositionPatient = _decimals(*frame.position_mm)
    return images


def _refer_to_sources(result: Dataset, stack: Stack, frames: list[Frame]) -> None:
    """In place of the stand-ins."""
    sources = references(frame.instance for frame in stack.frames.values())
    result.SourceImageSequence = sources
    result.ReferencedSeriesSequence[0].ReferencedInstanceSequence = sources
    items = {
        id(item): item  # the segments of one slice share theirs
        for groups in result.PerFrameFunctionalGroupsSequence
        for item in groups.DerivationImageSequence[0].SourceImageSequence
    }
    for item in items.values():
        frame = frames[int(item.ReferencedSOPInstanceUID)]
        item.ReferencedSOPClassUID = sop_class(frame.instance.dataset)
        item.ReferencedSOPInstanceUID = frame.instance.uid
        if "PerFrameFunctionalGroupsSequence" in frame.instance.dataset:
            item.ReferencedFrameNumber = frame.index + 1
        if frame.tile is not None:
            item.SpatialLocationsPreserved = "NO"


def _decimals(*values: float) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]
