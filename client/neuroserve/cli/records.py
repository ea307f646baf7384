"""An answer as the flat record that `--json` prints."""

from typing import Any

from neuroserve.cases import Case
from neuroserve.v1 import findings_pb2, records_pb2, service_pb2, transfer_pb2

Record = dict[str, Any]

_REGIONS = ("whole", "core", "enhancing")
TISSUES = {"csf": "CSF", "gray_matter": "gray matter", "white_matter": "white matter"}


def classification_record(
    answer: service_pb2.ClassifyResponse | service_pb2.SegmentResponse, case: Case
) -> Record:
    found = answer.classification
    if isinstance(answer, service_pb2.ClassifyResponse) and answer.records:
        return {"records": list(map(_assessment, answer.records)), **_about(answer)}
    return {
        "label": found.label,
        "probabilities": dict(sorted(found.probabilities.items())),
        "grade": found.grade or None,
        "high_grade_probability": _optional(found, "high_grade_probability"),
        "uncertain_reason": found.uncertain_reason or None,
        "votes": {vote.member: vote.label for vote in found.votes},
        "series": [
            {
                "name": series.name,
                "sequence": _word(transfer_pb2.Sequence.Name(series.sequence)),
                "guess_probability": _optional(series, "guess_probability"),
                "series_instance_uid": series.series_instance_uid or None,
            }
            for series in found.series
        ],
        "left_out": [
            {"name": case.with_file_names(item.name), "reason": item.reason}
            for item in found.left_out
        ],
        **_about(answer),
    }


def _assessment(found: records_pb2.Assessment) -> Record:
    return {
        "place": found.place,
        "patient": found.patient or None,
        "label": found.label,
        "probabilities": dict(sorted(found.probabilities.items())),
        "risk": found.risk,
        "risk_label": found.risk_label,
        "drivers": [
            {"column": driver.column, "value": driver.value, "log_odds": driver.log_odds}
            for driver in found.drivers
        ],
        "gaps": list(found.gaps),
        "warnings": list(found.warnings),
    }


def _about(answer: service_pb2.ClassifyResponse | service_pb2.SegmentResponse) -> Record:
    info = answer.info
    return {
        "scope": answer.classification.scope,
        "warnings": list(info.warnings),
        "model": info.model,
        "model_version": info.model_version,
        "stage_seconds": dict(info.stage_seconds),
    }


def measurements_record(measured: findings_pb2.Measurements) -> Record:
    return {
        **_sizes(measured),
        **_place(measured),
        "lesions": [
            {
                "voxels": lesion.voxels,
                "volume_ml": _optional(lesion, "volume_ml"),
                **_place(lesion),
                "centroid_index": list(lesion.centroid_index),
                "diameter_region": lesion.diameter_region,
                "diameters_mm": _diameters(_optional(lesion, "diameters_mm")),
                "diameters_pixels": _diameters(_optional(lesion, "diameters_pixels")),
            }
            for lesion in measured.lesions
        ],
        "histograms": [
            {
                "mask_value": histogram.mask_value,
                "name": histogram.name,
                "low": histogram.low,
                "bin_width": histogram.bin_width,
                "counts": list(histogram.counts),
            }
            for histogram in measured.histograms
        ],
        "time_points": [_sizes(point) for point in measured.time_points] or None,
    }


def _sizes(measured: findings_pb2.Measurements) -> Record:
    names = (*_REGIONS, *(name for name in TISSUES if name in measured.voxels))
    return {
        "volumes_ml": {name: measured.volumes_ml.get(name) for name in names},
        "voxels": {name: measured.voxels.get(name) for name in names},
    }


def _place(message: findings_pb2.Measurements | findings_pb2.Lesion) -> Record:
    return {
        "side": _word(findings_pb2.Side.Name(message.side)) if message.side else None,
        "centroid_lps_mm": list(message.centroid_lps_mm) or None,
    }


def _diameters(message: findings_pb2.Diameters | None) -> Record | None:
    return message and {"longest": message.longest, "perpendicular": message.perpendicular}


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def _word(constant: str) -> str:
    return constant.partition("_")[2].lower()
