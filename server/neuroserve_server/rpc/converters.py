"""Between wire messages and the server's own types."""

import re
from dataclasses import asdict

from neuroserve.v1 import findings_pb2, service_pb2, transfer_pb2
from neuroserve_server.classify.classical import Opinion
from neuroserve_server.classify.records import Assessments
from neuroserve_server.engine import Options
from neuroserve_server.errors import InputError
from neuroserve_server.findings import Findings
from neuroserve_server.formats.arrays import ArrayLayout
from neuroserve_server.formats.dicom import Report
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.writing import Output, OutputKind
from neuroserve_server.imaging.measurements import Lesion, Measurements, Side
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.trace import Trace

_SEQUENCES = {transfer_pb2.Sequence.Value(f"SEQUENCE_{name.name}"): name for name in Sequence}
_OUTPUTS = {transfer_pb2.OutputKind.Value(f"OUTPUT_KIND_{kind.name}"): kind for kind in OutputKind}


def input_of(message: transfer_pb2.Input) -> Input:
    layout = None
    if message.HasField("array"):
        array = message.array
        layout = ArrayLayout(
            tuple(array.shape),
            array.data_type,
            tuple(array.spacing_mm),
            tuple(array.index_to_lps_mm),
        )
    return Input(message.content, _sequence(message.sequence), layout)


def _sequence(value: transfer_pb2.Sequence.ValueType) -> Sequence | None:
    if value and value not in _SEQUENCES:
        raise InputError("An input's sequence is not one that this server knows.")
    return _SEQUENCES.get(value)


def options_of(message: service_pb2.Options) -> Options:
    if not _OUTPUTS.keys() >= set(message.outputs):
        raise InputError("An output kind is not one that this server knows.")
    outputs = tuple(_OUTPUTS[kind] for kind in message.outputs)
    series = tuple((choice.series, _sequence(choice.sequence)) for choice in message.series)
    earlier = _report(message.predecessor) if message.HasField("predecessor") else None
    return Options(
        message.model,
        message.thorough,
        message.method,
        outputs,
        series=series,
        predecessor=earlier,
        seeds=tuple(tuple(seed.index) for seed in message.seeds),
    )


def _report(message: transfer_pb2.ReportReference) -> Report:
    uids = (message.series_instance_uid, message.sop_instance_uid)
    if not all(re.fullmatch(r"[0-9.]{1,64}", uid) for uid in uids):
        raise InputError("A predecessor needs its series and instance UID.")
    return Report(*uids)


def output_message(output: Output, first_bytes: int | None = None) -> transfer_pb2.Output:
    return transfer_pb2.Output(
        kind=transfer_pb2.OutputKind.Value(f"OUTPUT_KIND_{output.kind.name}"),
        name=output.name,
        content=output.content[:first_bytes],
        shape=output.shape,
    )


def classification(findings: Findings) -> findings_pb2.Classification:
    verdict, grade = findings.verdict, findings.grade
    uids = {series.name: series.uid for series in findings.study.series}
    return findings_pb2.Classification(
        label=verdict.label,
        probabilities=verdict.probabilities,
        votes=[
            findings_pb2.Vote(
                member=name, label=max(vote, key=vote.__getitem__), probabilities=vote
            )
            for name, vote in verdict.votes.items()
        ],
        uncertain_reason=verdict.uncertain_reason or "",
        grade=(grade and grade.name) or "",
        high_grade_probability=grade.high_probability if grade else None,
        scope=findings.scope,
        series=[
            findings_pb2.UsedSeries(
                name=series.name,
                sequence=transfer_pb2.Sequence.Value(f"SEQUENCE_{series.sequence.name}"),
                guess_probability=series.guess_probability,
                series_instance_uid=uids[series.name],
            )
            for series in findings.series
        ],
        left_out=[findings_pb2.LeftOut(**asdict(item)) for item in findings.left_out],
    )


def call_info(findings: Findings | Opinion | Assessments, trace: Trace) -> transfer_pb2.CallInfo:
    return transfer_pb2.CallInfo(
        model=findings.bundle.manifest.name,
        model_version=findings.bundle.version,
        warnings=findings.warnings,
        stage_seconds={stage.value: seconds for stage, seconds in trace.end().items()},
    )


def measurements(findings: Findings) -> findings_pb2.Measurements:
    message = _measurements(findings.measurements)
    message.volumes_ml.update({t.name.lower(): ml for t, ml in findings.tissue_volumes_ml.items()})
    message.voxels.update({t.name.lower(): count for t, count in findings.tissue_voxels.items()})
    message.histograms.extend(findings_pb2.Histogram(**vars(one)) for one in findings.histograms)
    message.time_points.extend(map(_measurements, findings.time_points))
    return message


def _measurements(measured: Measurements) -> findings_pb2.Measurements:
    return findings_pb2.Measurements(
        volumes_ml={region.value: ml for region, ml in measured.volumes_ml.items()},
        voxels={region.value: count for region, count in measured.voxels.items()},
        lesions=[_lesion(lesion, measured.in_mm) for lesion in measured.lesions],
        side=_side(measured.side),
        centroid_lps_mm=measured.centroid_lps_mm,
    )


def _lesion(lesion: Lesion, in_mm: bool) -> findings_pb2.Lesion:
    diameters = findings_pb2.Diameters(**asdict(lesion.diameters))
    return findings_pb2.Lesion(
        voxels=lesion.voxels,
        volume_ml=lesion.volume_ml,
        side=_side(lesion.side),
        centroid_lps_mm=lesion.centroid_lps_mm,
        centroid_index=lesion.centroid_index,
        diameter_region=lesion.diameter_region.value,
        diameters_mm=diameters if in_mm else None,
        diameters_pixels=None if in_mm else diameters,
    )


def _side(side: Side | None) -> findings_pb2.Side.ValueType:
    return findings_pb2.Side.Value(f"SIDE_{side.name if side else 'UNSPECIFIED'}")
