"""The SEG and the SR, through the RPCs."""

import json
from pathlib import Path

import numpy as np
import pytest
from pydicom import uid
from scipy.spatial.transform import Rotation

from neuroserve import CallError
from neuroserve.inputs import mask_array
from neuroserve.v1.transfer_pb2 import ReportReference
from tests.dicom.results import (
    errors_in,
    evidence_of,
    groups_of,
    mask_by_dcmqi,
    summary_of,
    value_of,
)
from tests.dicom.scanner import decoded, encoded, enhanced, head, head_voxels, save, series
from tests.support import picture_bytes, run

OUTPUTS = ("mask_array", "dicom_seg", "dicom_sr")


def results(client, instances, **options):
    answer = client.segment(encoded(instances), outputs=OUTPUTS, **options)
    files = {output.name: output.content for output in answer.outputs}
    return answer, files.get("seg.dcm"), files["sr.dcm"]


@pytest.fixture(scope="module")
def exam(study):
    return head(study, "t1c") + head(study, "flair", number=2, title="FLAIR")


@pytest.fixture(scope="module")
def analyzed(client, exam):
    return results(client, exam)


@pytest.mark.parametrize("form", ["classic", "enhanced", "gap", "sagittal"])
def test_dcmqi_reads_the_same_voxels_in_the_same_places(client, study, tmp_path, form):
    voxels, matrix = head_voxels(study, study.images["flair"])
    matrix[:3] = Rotation.from_euler("xz", (17, -9), degrees=True).as_matrix() @ matrix[:3]
    if form == "sagittal":  # turned so that slices still run along the normal
        voxels, matrix = voxels.transpose(2, 0, 1), matrix[:, [2, 0, 1, 3]]
    if np.linalg.det(matrix[:3, :3]) > 0:
        voxels, matrix = voxels[:, ::-1], matrix @ np.diag([1, -1, 1, 1])
    instances = series(voxels, matrix, title="FLAIR")
    sent = [enhanced(instances[1::2] + instances[::2])] if form == "enhanced" else list(instances)
    if form == "gap":
        del sent[48]
    answer, seg, report = results(client, sent)
    mask = mask_array(answer)
    assert set(np.unique(mask)) == {0, 5}
    if form == "gap":
        assert mask[48].any()
        mask[48] = 0
    np.testing.assert_array_equal(mask_by_dcmqi(seg, mask.shape, matrix, tmp_path), mask)
    assert errors_in(seg, tmp_path) + errors_in(report, tmp_path) == []
    sources = {instance.SOPInstanceUID: instance for instance in sent}
    for frame in decoded(seg).PerFrameFunctionalGroupsSequence:
        (named,) = frame.DerivationImageSequence[0].SourceImageSequence
        source = sources[named.ReferencedSOPInstanceUID]
        assert named.ReferencedSOPClassUID == source.SOPClassUID
        if form == "enhanced":
            groups = source.PerFrameFunctionalGroupsSequence[named.ReferencedFrameNumber - 1]
            (source,) = groups.PlanePositionSequence
        assert frame.PlanePositionSequence[0].ImagePositionPatient == source.ImagePositionPatient


def test_the_report_holds_the_answer_and_is_tied_to_the_segments(analyzed, exam, tmp_path):
    answer, *contents = analyzed
    assert [error for content in contents for error in errors_in(content, tmp_path)] == []
    seg, report = map(decoded, contents)
    summary, groups, measured = summary_of(report), groups_of(report), answer.measurements
    assert (summary["Neoplasm"], summary["Finding"]) == ("Present", "Glioma")
    assert summary["Predicted grade"].lower() == f"{answer.classification.grade} grade"
    assert summary["Whole tumor volume"] == pytest.approx(measured.volumes_ml["whole"], abs=1e-3)
    assert summary["Tumor core volume"] == pytest.approx(measured.volumes_ml["core"], abs=1e-3)
    long_axis = groups["Lesion 1"]["Long Axis"]
    assert value_of(long_axis) == round(measured.lesions[0].diameters_mm.longest, 1)
    assert long_axis.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSegmentNumber == [1, 3]
    for segment in seg.SegmentSequence:
        group = groups[segment.TrackingID]
        (named,) = group["Referenced Segment"].ReferencedSOPSequence
        assert named.ReferencedSOPInstanceUID == seg.SOPInstanceUID
        assert named.ReferencedSegmentNumber == segment.SegmentNumber
        assert segment.TrackingUID == group["Tracking Unique Identifier"].UID
        voxels = np.count_nonzero(mask_array(answer) == segment.SegmentNumber)
        assert value_of(group["Volume"]) == pytest.approx(0.008 * voxels, abs=1e-3)
    assert evidence_of(report) == {one.SOPInstanceUID for one in (*exam, seg)}
    assert seg.FrameOfReferenceUID == exam[0].FrameOfReferenceUID
    for result in (seg, report):
        assert (result.PatientID, result.StudyInstanceUID) == ("SIM-7", exam[0].StudyInstanceUID)
        assert "research use" in result.SeriesDescription
        assert answer.info.model_version in result.SoftwareVersions
        assert result.DeviceUID == report.ContentSequence[2].UID


def test_a_retry_has_the_same_uids_and_a_corrected_run_has_others(client, study, analyzed):
    def uids(found):
        return {
            one[tag].value for one in map(decoded, found[1:]) for tag in (0x00080018, 0x0020000E)
        }

    again = head(study, "t1c") + head(study, "flair", number=2, title="FLAIR")
    for instance in again:
        instance.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    assert uids(results(client, again[::-1])) == uids(analyzed)
    one, other = again[48:50]
    runs = [results(client, [one], **o) for o in ({}, {"thorough": True}, {"series": {"1": "t1"}})]
    for correction in ({"PatientName": "Other^Name"}, {"PixelData": other.PixelData}):
        one.update(correction)
        runs.append(results(client, [one]))
    assert len(set().union(*map(uids, runs))) == 4 * len(runs)


def test_a_report_names_its_predecessor(client, exam, analyzed, tmp_path):
    earlier = ReportReference(series_instance_uid="2.25.5", sop_instance_uid="2.25.6")
    report = results(client, exam, predecessor=earlier)[2]
    assert evidence_of(decoded(report), "PredecessorDocumentsSequence") == {"2.25.6"}
    assert decoded(report).SOPInstanceUID != decoded(analyzed[2]).SOPInstanceUID
    assert errors_in(report, tmp_path) == []


@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 192", "Müller^Zoë=王^小东"),
        ("ISO_IR 100", "Müller^Zoë"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
    ],
)
def test_one_slice_with_a_non_ascii_name_and_empty_tags_gets_valid_results(
    client, study, tmp_path, charset, name
):
    empty = dict.fromkeys(
        ("PatientID", "StudyDate", "SeriesNumber", "InstanceNumber", "SliceThickness")
    )
    one = head(study, "t1c", 1, SpecificCharacterSet=charset, PatientName=name, **empty)[96]
    one.PatientSex = "U"
    _, seg, report = results(client, [one])
    assert errors_in(seg, tmp_path) + errors_in(report, tmp_path) == []
    assert decoded(seg).PatientName == decoded(report).PatientName == name
    assert "Whole tumor volume" not in summary_of(decoded(report))
    assert value_of(groups_of(decoded(report))["Lesion 1"]["Long Axis"]) > 20


def test_an_infinite_slice_thickness_gives_way_to_the_slices_distance(client, study):
    _, seg, _ = results(client, head(study, "t1c", 5, SliceThickness="1e999")[17:22])
    (measures,) = decoded(seg).SharedFunctionalGroupsSequence[0].PixelMeasuresSequence
    assert measures.SliceThickness == 5


@pytest.mark.parametrize(
    ("sequence", "label", "presence"),
    [("flair", "no_tumor", "Absent"), ("t2", "uncertain", "Indeterminate")],
)
def test_a_healthy_study_gets_a_report_and_uncertain_never_reads_as_no_findings(
    client, healthy_study, tmp_path, sequence, label, presence
):
    answer, seg, report = results(client, head(healthy_study, sequence, 1, title=sequence))
    summary = summary_of(decoded(report))
    assert (answer.classification.label, summary["Neoplasm"], seg) == (label, presence, None)
    assert ("no findings" in summary["Conclusion"].lower()) == (label == "no_tumor")
    assert "Finding" not in summary
    assert errors_in(report, tmp_path) == []


@pytest.mark.parametrize("folder", ["mr_knee", "mr_shoulder_hitachi"])
def test_a_knee_or_shoulder_gets_no_label_even_if_its_header_claims_a_brain(client, data, folder):
    paths = sorted((data("dicom") / "not-brain-mri" / folder).iterdir())
    instances = [decoded(path.read_bytes()) for path in paths]
    for instance in instances:
        instance.BodyPartExamined = "BRAIN"
    choice = {str(instances[0].SeriesNumber): "t1c"}
    answer, seg, report = results(client, instances, series=choice)
    assert answer.classification.label == "uncertain"
    assert seg is None
    assert summary_of(decoded(report))["Neoplasm"] in ("Not Attempted", "Indeterminate")


def test_the_command_writes_both_files_or_a_report_of_why_not(server, exam, tmp_path):
    save(exam, tmp_path / "in/good")
    cut = sorted(save(series(np.ones((3, 20, 20)), study="2.25.2"), tmp_path / "in/cut").iterdir())[
        1
    ]
    cut.write_bytes(cut.read_bytes()[:-99])
    save(series(np.ones((3, 20, 20)), study="2.25.3", Modality="CT"), tmp_path / "in/ct")
    arguments = ("--out", tmp_path / "out", "--json", "--server", server.address)
    done = run("neuroserve", "segment", tmp_path / "in", *arguments)
    ct, damaged, good = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert ct.keys() == {"input", "error"}
    assert f"File 2 (cut/{cut.name}): The DICOM file is truncated" in damaged["error"]
    report = Path(damaged["dicom"]["sr"]).read_bytes()
    assert summary_of(decoded(report))["Neoplasm"] == "Not Attempted"
    assert "truncated" in summary_of(decoded(report))["Conclusion"]
    assert errors_in(report, tmp_path) == []
    kinds = {key: decoded(Path(path).read_bytes()).Modality for key, path in good["dicom"].items()}
    assert kinds == {"seg": "SEG", "sr": "SR"}


def test_one_healthy_slice_does_not_clear_a_study(client, healthy_study):
    found = client.classify(encoded(head(healthy_study, "flair", title="FLAIR")[48:49]))
    assert found.classification.label == "uncertain"


def test_a_picture_cannot_have_a_seg(client, picture):
    with pytest.raises(CallError, match="needs DICOM input"):
        client.segment(picture_bytes(picture), outputs=["dicom_seg"])
