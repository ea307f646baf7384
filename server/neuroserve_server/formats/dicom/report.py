"""Findings as a Comprehensive 3D SR, template 1500."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from neuroserve_server.formats.dicom import Report, codes
from neuroserve_server.formats.dicom.instances import Instance
from neuroserve_server.formats.dicom.origin import (
    MANUFACTURER,
    Origin,
    dataset,
    frame_of_reference,
    plain,
    reference,
    references,
)
from neuroserve_server.formats.dicom.segmentation import Segment, Segmentation
from neuroserve_server.imaging.measurements import Lesion, Measurements, Side
from neuroserve_server.imaging.regions import REGION_VALUES, Region

_SERIES_NUMBER = 9002

Group = sr.MeasurementsAndQualitativeEvaluations
SegmentGroup = sr.VolumetricROIMeasurementsAndQualitativeEvaluations


@dataclass(frozen=True)
class Summary:
    title: str
    presence: Code
    conclusion: str
    comments: list[str]
    tumor_class: Code | None = None
    grade: Code | None = None
    probabilities: dict[Code, float] = field(default_factory=dict)


def write_report(
    origin: Origin,
    summary: Summary,
    sources: Iterable[Instance],
    predecessor: Report | None,
    segs: list[Segmentation],
    measured: Measurements | None,
) -> bytes:
    """`measured` is of the first SEG. The series' UID does not depend on the predecessor."""
    groups: list[Group | SegmentGroup] = [_summary_group(origin, summary, segs, measured)]
    if measured:
        groups += [_lesion_group(segs[0], n, one) for n, one in enumerate(measured.lesions, 1)]
    groups += [_segment_group(seg, segment) for seg in segs for segment in seg.segments]
    device = sr.DeviceObserverIdentifyingAttributes(
        origin.device_uid, MANUFACTURER, MANUFACTURER, origin.algorithm
    )
    observer = sr.ObservationContext(
        None, sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device)
    )
    content = sr.MeasurementReport(observer, codes.MRI, groups, codes.ONCOLOGY_REPORT)
    for container in (content[0], content[0].ContentSequence[-1], *(group[0] for group in groups)):
        container.ContinuityOfContent = "SEPARATE"
    evidence = [origin.stand_in(SeriesInstanceUID="1", SOPInstanceUID="1")]
    result = sr.Comprehensive3DSR(
        evidence=evidence
        + [origin.stand_in(SeriesInstanceUID="1", SOPInstanceUID=s.uid) for s in segs],
        content=content,
        series_instance_uid=origin.uid("SR series"),
        sop_instance_uid=origin.uid("SR", predecessor and predecessor.sop_instance_uid),
        is_complete=True,
        record_evidence=False,
        **origin.arguments(_SERIES_NUMBER, summary.title),
    )
    series = defaultdict(list)
    for source in sources:
        series[source.series_uid].append(source)
    result.CurrentRequestedProcedureEvidenceSequence = _in_study(
        result,
        {key: references(instances) for key, instances in series.items()}
        | {seg.series_uid: [reference(uid.SegmentationStorage, seg.uid)] for seg in segs},
    )
    if predecessor:
        earlier = reference(uid.Comprehensive3DSRStorage, predecessor.sop_instance_uid)
        result.PredecessorDocumentsSequence = _in_study(
            result, {predecessor.series_instance_uid: [earlier]}
        )
    return origin.encode(result, declare_scheme=True)


def _in_study(result: Dataset, series: dict[str, list[Dataset]]) -> list[Dataset]:
    items = [dataset(SeriesInstanceUID=key, ReferencedSOPSequence=v) for key, v in series.items()]
    return [dataset(StudyInstanceUID=result.StudyInstanceUID, ReferencedSeriesSequence=items)]


def _summary_group(
    origin: Origin, summary: Summary, segs: list[Segmentation], measured: Measurements | None
) -> Group:
    numbers = [_number(name, 100 * p, codes.PERCENT) for name, p in summary.probabilities.items()]
    numbers += [
        _number(codes.REGION_VOLUMES[region], ml, codes.MILLILITER, _segments(segs[0], region))
        for region, ml in (measured.volumes_ml.items() if measured else ())
    ]
    evaluations = {codes.NEOPLASM: summary.presence, codes.GRADE: summary.grade}
    group = Group(
        tracking_identifier=sr.TrackingIdentifier(origin.uid("summary"), "Summary"),
        finding_type=summary.tumor_class,
        algorithm_id=_algorithm(origin),
        finding_sites=_sites(measured.side if measured else None),
        measurements=numbers,
        qualitative_evaluations=[sr.QualitativeEvaluation(*e) for e in evaluations.items() if e[1]],  # type: ignore[arg-type]
    )
    texts = [
        (codes.CONCLUSION, summary.conclusion),
        *((codes.COMMENT, c) for c in summary.comments),
    ]
    for name, words in texts:
        group[0].ContentSequence.append(sr.TextContentItem(name, plain(words), "CONTAINS"))
    return group


def _lesion_group(seg: Segmentation, number: int, lesion: Lesion) -> Group:
    spanned = _segments(seg, lesion.diameter_region)
    center = sr.CoordinatesForMeasurement3D(
        "POINT", np.array([lesion.centroid_lps_mm]), frame_of_reference(seg.stack.first.instance)
    )
    numbers = [
        _number(codes.LONG_AXIS, lesion.diameters.longest, codes.MILLIMETER, spanned),
        _number(
            codes.PERPENDICULAR_AXIS, lesion.diameters.perpendicular, codes.MILLIMETER, spanned
        ),
    ]
    if lesion.volume_ml:
        numbers.append(_number(codes.VOLUME, lesion.volume_ml, codes.MILLILITER, center=center))
    return Group(
        tracking_identifier=sr.TrackingIdentifier(seg.origin.uid(number), f"Lesion {number}"),
        finding_type=codes.LESION,
        algorithm_id=_algorithm(seg.origin),
        finding_sites=_sites(lesion.side),
        measurements=numbers,
    )


def _segment_group(seg: Segmentation, segment: Segment) -> SegmentGroup:
    source = sr.SourceSeriesForSegmentation(seg.stack.first.instance.series_uid)
    volume = segment.volume_ml
    return SegmentGroup(
        tracking_identifier=sr.TrackingIdentifier(segment.tracking_uid, segment.label),
        referenced_segment=sr.ReferencedSegment(
            uid.SegmentationStorage, seg.uid, segment.number, source_series=source
        ),
        finding_type=segment.code,
        algorithm_id=_algorithm(seg.origin),
        finding_sites=_sites(None),
        measurements=[_number(codes.VOLUME, volume, codes.MILLILITER)] if volume else None,
    )


def _segments(seg: Segmentation, region: Region) -> sr.SourceImageForMeasurement | None:
    """A reference to those that make up the region."""
    numbers = [one.number for one in seg.segments if one.value in REGION_VALUES[region]]
    item = sr.SourceImageForMeasurement(uid.SegmentationStorage, seg.uid)
    item.ReferencedSOPSequence[0].ReferencedSegmentNumber = numbers
    return item if numbers else None


def _number(
    name: Code,
    value: float,
    unit: Code,
    segments: sr.SourceImageForMeasurement | None = None,
    center: sr.CoordinatesForMeasurement3D | None = None,
) -> sr.Measurement:
    return sr.Measurement(
        name,
        round(float(value), 3 if unit == codes.MILLILITER else 1),
        unit,
        referenced_images=[segments] if segments else None,
        referenced_coordinates=[center] if center else None,
    )


def _algorithm(origin: Origin) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(origin.algorithm, origin.algorithm_version)


def _sites(side: Side | None) -> list[sr.FindingSite]:
    return [sr.FindingSite(codes.BRAIN, codes.LATERALITIES.get(side))]
