"""Which series of a study are used, as what, and what is refused."""

import shutil

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.fileset import FileSet

from neuroserve import CallError
from neuroserve.cases import find_cases
from neuroserve.inputs import mask_array
from neuroserve_server.errors import InputError
from neuroserve_server.formats.dicom.series import read_series
from neuroserve_server.formats.reading import Input, read_study
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.limits import Limits
from tests.dicom.scanner import AXIAL, encoded, files_in, head, head_voxels, save, series
from tests.support import dice

VOXELS = np.random.default_rng(0).integers(0, 900, (7, 16, 18))


@pytest.fixture
def read(decoders):
    def read(instances, *others, choices=()):
        inputs = [Input(content) for content in (*encoded(instances), *others)]
        return read_study(inputs, Limits(), decoders, choices)

    return read


def used(study):
    return {series.name: series.sequence for series in study.series}


def reasons(study):
    return {item.name: item.reason for item in study.left_out}


@pytest.mark.parametrize(
    ("title", "tags", "possible"),
    [
        ("3D_AX_T1_postcontrast", {}, "t1c"),
        ("Ax T1 FSPGR +C", {}, "t1c"),
        ("pre-op T1 Gd", {}, "t1c"),
        ("post-op T1", {}, "t1 t1c"),
        ("sub-01_T1w", {}, "t1 t1c"),
        ("t1_mprage_sag", {"ContrastBolusAgent": "Gadovist"}, "t1c"),
        ("t1_mprage_sag", {"ContrastBolusAgent": "NONE"}, "t1 t1c"),
        ("T1 pre", {"ContrastBolusAgent": "Gadovist"}, "t1"),
        ("Ax T1 FLAIR", {"RepetitionTime": 2200, "EchoTime": 22, "InversionTime": 860}, "t1 t1c"),
        ("t2_tirm_tra_dark-fluid", {}, "flair"),
        ("AX", {"RepetitionTime": 9000, "EchoTime": 120, "InversionTime": 2500}, "flair"),
        ("AX", {"RepetitionTime": 4000, "EchoTime": 100}, "t2"),
        ("AX", {"RepetitionTime": 9000, "EchoTime": 120}, "t2 flair"),
        ("AX T2", {"RepetitionTime": 9000, "EchoTime": 120}, "t2"),
        ("CUBE", {"RepetitionTime": 5000, "EchoTime": 130, "InversionTime": 1420}, "flair"),
        ("t1_dark-fl", {"RepetitionTime": 2000, "EchoTime": 62, "InversionTime": 860}, "t1 t1c"),
        ("T1wCE", {}, "t1c"),
        ("AXT1POST", {}, "t1c"),
        ("3DT1", {}, "t1 t1c"),
        ("3DFLAIR", {}, "flair"),
        ("eT2W_TSE", {}, "t2"),
        ("T1 3D con contraste", {}, "t1c"),
        ("T1 sin contraste", {}, "t1"),
        ("T1 non-CE", {}, "t1"),
        ("T1 precontrast", {}, "t1"),
        ("T1 w/wo contrast", {}, "t1 t1c"),
        ("T1 pre and post", {}, "t1 t1c"),
        ("pre-surgical T1 +C", {}, "t1c"),
        ("T1 post fossa", {}, "t1 t1c"),
        ("Brain T2", {"BodyPartExamined": "CSPINE"}, "t2"),
        ("", {}, "t1 t1c t2 flair"),
    ],
)
def test_headers_narrow_the_sequence_down(read, title, tags, possible):
    (found,) = read(series(VOXELS, title=title, **tags)).series
    assert found.possible_sequences == tuple(possible.split())


@pytest.mark.parametrize(
    ("title", "tags", "cause"),
    [
        ("Ax FIESTA", {"RepetitionTime": 5, "EchoTime": 2, "ScanningSequence": "GR"}, "steady"),
        ("T2W_FFE", {"RepetitionTime": 600, "EchoTime": 14, "ScanningSequence": "GR"}, "another"),
        ("AX", {"RepetitionTime": 28, "EchoTime": 20, "EchoPulseSequence": "GRADIENT"}, "another"),
        ("AX", {"EchoPlanarPulseSequence": "YES"}, "echo-planar"),
        ("PD/T2", {"RepetitionTime": 3000, "EchoTime": 34}, "another sequence"),
        ("t1_mp2rage_INV1", {}, "inversion"),
        ("t1_dixon", {"ImageType": ["DERIVED", "PRIMARY", "DIXON", "FAT"]}, "Dixon"),
        ("MASK_Tumor", {}, "a map"),
    ],
)
def test_a_sequence_that_the_model_does_not_know_is_not_taken_for_one(read, title, tags, cause):
    with pytest.raises(InputError, match=cause):
        read(series(VOXELS, title=title, **tags))


def test_only_a_choice_of_the_series_overrules_a_wrong_body_part(read, decoders):
    instances = series(VOXELS, BodyPartExamined="ABDOMEN")
    with pytest.raises(InputError, match="its header says abdomen"):
        read_study([Input(file, Sequence.T1C) for file in encoded(instances)], Limits(), decoders)
    assert used(read(instances, choices=(("1", Sequence.T1C),))) == {"Series 1": "t1c"}


def test_of_thick_slices_the_axial_ones_are_used(read):
    coronal = series(VOXELS, AXIAL[[0, 2, 1, 3]], number=2)
    assert used(read(series(VOXELS) + coronal)) == {"Series 1": "t1c"}


def test_packages_whose_echo_times_barely_differ_form_one_volume(read):
    instances = series(VOXELS, title="T2", EchoTime=102.3)
    for instance in instances[::2]:
        instance.EchoTime = 102.7
    np.testing.assert_array_equal(read(instances).series[0].volume.voxels, VOXELS)


@pytest.mark.parametrize("instance_uid", ["1.1", "2.25.9"])
def test_a_reference_picture_in_a_series_does_not_speak_for_it(read, decoders, instance_uid):
    tags = {"SOPInstanceUID": instance_uid, "ImageType": ["DERIVED", "SECONDARY", "LOCALIZER"]}
    instances = series(VOXELS[:1], AXIAL[[2, 1, 0, 3]], **tags) + series(VOXELS)
    study = read(instances)
    assert list(reasons(study).values()) == ["is a localizer"]
    np.testing.assert_array_equal(study.series[0].volume.voxels, VOXELS)
    whole = read_series(encoded(instances), Limits(), decoders)
    np.testing.assert_array_equal(whole.voxels, [VOXELS])


def test_a_name_written_another_way_is_the_same_patient(read):
    other = series(VOXELS, number=2, title="T2", PatientName="SIMULATED, HEAD")
    assert len(read(series(VOXELS) + other).series) == 2


def test_a_whole_exam_yields_the_best_of_each_sequence_and_a_reason_for_the_rest(read):
    titles = ["AAHead_Scout", "T1 post", "DWI b1000", "T2", "SWI", "FLAIR", "T2 repeat"]
    exam = [i for n, title in enumerate(titles, 1) for i in series(VOXELS + n, AXIAL, n, title)]
    exam += series(VOXELS, number=8, Modality="CT") + series(0 * VOXELS, AXIAL, 9, "T1 pre")
    study = read(exam)
    assert used(study) == {"Series 2": "t1c", "Series 6": "flair", "Series 7": "t2"}
    assert reasons(study) == {
        "Series 1": "is a localizer",
        "Series 3": "is a diffusion scan",
        "Series 4": "repeats a sequence for which Series 7 serves better",
        "Series 5": "is a susceptibility scan",
        "Series 8": "is CT",
        "Series 9": "is constant: every voxel has the same value",
    }
    choices = (("4", Sequence.T2), ("2.25.1.6", None), ("5", Sequence.T1))
    assert used(read(exam, choices=choices)) == {
        "Series 2": "t1c",
        "Series 4": "t2",
        "Series 5": "t1",
    }
    with pytest.raises(InputError, match="not in the study"):
        read(exam, choices=(("12", None),))


def test_a_missing_slice_is_warned_of_and_jitter_is_not(read):
    instances = series(VOXELS)
    for n, instance in enumerate(instances):
        instance.ImagePositionPatient = [
            x + 0.001 * (-1) ** n for x in instance.ImagePositionPatient
        ]
    assert read(instances).warnings == ()
    study = read(instances[:2] + instances[3:])
    assert "lacks 1 of its 7 slices" in study.warnings[0]
    np.testing.assert_array_equal(study.series[0].volume.voxels[3:], VOXELS[3:])


@pytest.mark.parametrize("new_uid", [False, True])
def test_an_instance_sent_twice_counts_once(read, new_uid):
    again = series(VOXELS)[2]
    again.SOPInstanceUID += ".9" * new_uid
    study = read([*series(VOXELS), again])
    np.testing.assert_array_equal(study.series[0].volume.voxels, VOXELS)
    assert reasons(study) == {"File 8": "repeats File 3"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}),
        ({"EchoTime": 12}, {"EchoTime": 100}),
        ({}, {}),
    ],
)
def test_two_acquisitions_or_echoes_in_one_series_are_never_mixed(read, first, second):
    tags = {"title": "T2", "RepetitionTime": 4000, "ScanningSequence": "SE"}
    later = series(VOXELS + 1000, **tags, **second)
    for instance in later:
        instance.SOPInstanceUID += ".2"
        instance.InstanceNumber += 7
    study = read(later + series(VOXELS, **tags, **first))
    (found,) = study.series
    np.testing.assert_array_equal(found.volume.voxels, VOXELS + 1000)
    assert list(reasons(study)) == ["Series 1, part 1"]


def test_a_localizer_report_dicomdir_or_stray_file_is_listed_and_changes_nothing(read, tmp_path):
    turned = series(VOXELS[:1], AXIAL[[2, 1, 0, 3]], SOPInstanceUID="2.25.9")
    report = Dataset()
    report.file_meta = series(VOXELS)[0].file_meta
    report.update({"SOPClassUID": uid.BasicTextSRStorage, "SOPInstanceUID": "2.25.8"})
    FileSet().write(tmp_path)
    study = read([*series(VOXELS), *turned, report], *files_in(tmp_path), b"Thumbs", b"")
    np.testing.assert_array_equal(study.series[0].volume.voxels, VOXELS)
    assert reasons(study) == {
        "Series 1, part 2": "is a single slice beside a volume",
        "File 9": "has no pixels of a scan (Basic Text SR Storage)",
        "File 10": "has no pixels of a scan (Media Storage Directory Storage)",
        "File 11": "is not a DICOM file",
        "File 12": "is empty",
    }


@pytest.mark.parametrize(
    ("tags", "cause"),
    [({"PatientID": "SIM-8"}, "two patients"), ({"study": "2.25.2"}, "two studies")],
)
def test_two_patients_or_studies_are_refused_without_naming_them(client, tags, cause):
    with pytest.raises(CallError, match=cause) as refusal:
        client.classify(encoded(series(VOXELS) + series(VOXELS, number=2, **tags)))
    assert refusal.value.code.name == "INVALID_ARGUMENT"
    assert "SIM" not in refusal.value.message


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("not-brain-mri/ct_head_3slices", "Series 2 is CT"),
        ("not-brain-mri/pet_3slices", "Series 7 is PET"),
        ("not-brain-mri/mr_spectroscopy_no_pixels", "no pixels"),
        ("not-brain-mri/mr_knee", "its header says knee"),
        ("not-brain-mri/mr_shoulder_hitachi", "This model reads brain MRI"),
        ("scanners/ge_3plane_localizer_phantom", "is a localizer"),
    ],
)
def test_what_is_no_brain_mri_is_refused_with_the_cause(client, data, folder, cause):
    with pytest.raises(CallError, match=cause):
        client.classify(data("dicom") / folder)


def test_shuffled_slices_give_the_same_mask_on_the_tumor(client, study):
    files = encoded(head(study, "t1c") + head(study, "flair", number=2, title="FLAIR"))
    shuffled = [files[n] for n in np.random.default_rng(0).permutation(len(files))]
    answers = [client.segment(case, outputs=["mask_array"]) for case in (files, shuffled)]
    np.testing.assert_array_equal(*map(mask_array, answers))
    assert dice(mask_array(answers[0]), head_voxels(study, study.mask)[0]) > 0.7
    assert [s.series_instance_uid for s in answers[1].classification.series] == [
        "2.25.1.1",
        "2.25.1.2",
    ]


def test_pixels_name_the_series_that_headers_do_not(client, study):
    exam = head(study, "flair", title="") + head(study, "t2", number=2, title="")
    found = client.classify(encoded(exam)).classification.series
    assert [(s.name, s.sequence) for s in found] == [("Series 1", 4), ("Series 2", 3)]
    assert all(s.HasField("guess_probability") for s in found)


def test_of_two_unnamed_series_that_look_alike_the_finer_is_used(client, study):
    fine, thick = (head(study, "t2", number=number, title="") for number in (1, 2))
    for exam in (fine + thick[::3], fine[::3] + thick):
        (found,) = client.classify(encoded(exam)).classification.series
        assert sum(one.SeriesInstanceUID == found.series_instance_uid for one in exam) == len(fine)


def test_a_study_in_many_folders_is_one_case_and_two_studies_are_two(tmp_path):
    for patient, study in (("a", "2.25.1"), ("b", "2.25.2")):
        for number in (1, 2):
            save(
                series(VOXELS, number=number, study=study),
                tmp_path / "top" / patient / f"s{number}",
            )
    for stray in ("a/s1/notes.txt", "a/preview.jpg", "c.jpg"):
        (tmp_path / "top" / stray).write_bytes(b"x")
    archive = shutil.make_archive(tmp_path / "top", "zip", tmp_path / "top")
    for path in (str(tmp_path / "top"), archive):
        cases = {case.path.removeprefix(path): len(case.files) for case in find_cases(path)}
        assert cases == {"/a": 15, "/b": 14, "/c.jpg": 1}


@pytest.mark.parametrize("index", ["DICOMDIR", "dicomdir"])
def test_a_disc_is_one_case_without_its_viewers_pictures(tmp_path, index):
    save(series(VOXELS), tmp_path / "DICOM/0001")
    for name in (index, "DICOM/DIRFILE", "logo.png"):
        (tmp_path / name).write_bytes(bytes(128) + b"DICM")
    for path in (tmp_path, tmp_path / index):
        (case,) = find_cases(str(path))
        assert (case.path, len(case.files)) == (str(path), 7)
