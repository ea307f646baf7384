import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neuroserve import CallError, array_input, file_input, mask_array
from neuroserve.simulation import simulate_study
from neuroserve.v1 import findings_pb2, transfer_pb2
from tests.support import dice, nifti_bytes, read_nifti_output

THICK = np.diag([1, 1, 5, 1])


def nifti_input(study, sequence, named=True):
    content = nifti_bytes(study.images[sequence], study.index_to_ras_mm)
    return file_input(content, sequence if named else None)


def thick_input(study, sequence, slices=slice(None, None, 5)):
    content = nifti_bytes(study.images[sequence][:, :, slices], study.index_to_ras_mm @ THICK)
    return file_input(content, sequence)


def mask_of(answer):
    return np.asarray(read_nifti_output(answer.outputs[0]).dataobj)


@pytest.fixture(scope="module")
def full(client, study_folder):
    return client.segment(study_folder)


@pytest.fixture(scope="module")
def flair(client, study):
    return client.segment(nifti_input(study, "flair"))


def test_a_study_is_outlined_on_its_own_grid(full, study):
    assert np.array_equal(read_nifti_output(full.outputs[0]).affine, study.index_to_ras_mm)
    mask = mask_of(full)
    assert set(np.unique(mask)) == {0, 1, 2, 3}
    assert dice(mask, study.mask) > 0.88
    assert dice(mask == 3, study.mask == 3) > 0.8
    assert (full.classification.label, full.classification.grade) == ("glioma", "high")


def test_a_study_is_measured_in_patient_space(full, study):
    measured, mask = full.measurements, mask_of(full)
    assert measured.volumes_ml["whole"] == pytest.approx(np.count_nonzero(mask) / 1000)
    assert measured.volumes_ml["core"] == pytest.approx(np.isin(mask, (1, 3)).sum() / 1000)
    assert (len(measured.lesions), measured.side) == (1, findings_pb2.SIDE_LEFT)
    ras = nib.affines.apply_affine(study.index_to_ras_mm, ndimage.center_of_mass(study.mask > 0))
    assert measured.centroid_lps_mm == pytest.approx(ras * (-1, -1, 1), abs=2)


@pytest.mark.parametrize(("sequence", "share"), [("flair", 0.3), ("t1c", 0.15)])
def test_sound_sequences_do_not_hide_a_faint_lesion_in_another(
    client, healthy_study, sequence, share
):
    ill, images = simulate_study(radius_mm=10), dict(healthy_study.images)
    images[sequence] = (1 - share) * images[sequence] + share * ill.images[sequence]
    affine = ill.index_to_ras_mm @ np.diag([2, 2, 2, 1])
    files = [file_input(nifti_bytes(v[::2, ::2, ::2], affine), name) for name, v in images.items()]
    answer = client.segment(files, outputs=["mask", "report"])
    assert answer.classification.label == "glioma"
    assert any("alone does" in warning for warning in answer.info.warnings)
    assert ("whole" in answer.measurements.volumes_ml) == (sequence == "flair")
    assert ill.mask[::2, ::2, ::2][mask_of(answer) > 0].astype(bool).mean() > 0.9


def test_what_a_sequence_cannot_show_is_not_measured(flair, study):
    assert set(flair.measurements.volumes_ml) == {"whole"}
    assert set(np.unique(mask_of(flair))) == {0, 5}
    assert dice(mask_of(flair), study.mask) > 0.85
    assert not flair.classification.HasField("high_grade_probability")


@pytest.mark.parametrize("axes", ["LPS", "PIR"])
def test_axis_order_scale_and_padding_leave_the_answer_as_it_is(client, study, flair, axes):
    voxels = np.pad(study.images["flair"], ((0, 31), (0, 8), (0, 50))) * np.float32(0.25) - 40
    image = nib.Nifti1Image(voxels, study.index_to_ras_mm)
    turn = nib.orientations.axcodes2ornt(axes)
    stored = image.as_reoriented(nib.orientations.ornt_transform([[0, 1], [1, 1], [2, 1]], turn))
    answer = client.segment(file_input(stored.to_bytes(), "flair"))
    mask = nib.as_closest_canonical(read_nifti_output(answer.outputs[0]))
    assert np.array_equal(mask.dataobj[:-31, :-8, :-50], mask_of(flair))
    assert answer.measurements.side == findings_pb2.SIDE_LEFT


def test_a_z_scored_brain_on_a_zero_background_reads_as_any_other(client, study, flair):
    voxels = study.images["flair"].astype(np.float32)
    brain = voxels > 0
    voxels[brain] = (voxels[brain] - voxels[brain].mean()) / voxels[brain].std()
    answer = client.segment(file_input(nifti_bytes(voxels, study.index_to_ras_mm), "flair"))
    assert dice(mask_of(answer), mask_of(flair)) > 0.92


def test_a_raw_array_has_a_side_only_with_an_orientation(client, study, flair):
    voxels = study.images["flair"]
    to_lps = np.diag([-1, -1, 1, 1]) @ study.index_to_ras_mm
    placed = client.segment(array_input(voxels, "flair", index_to_lps_mm=to_lps))
    assert np.array_equal(mask_array(placed), mask_of(flair))
    assert placed.measurements.side == findings_pb2.SIDE_LEFT
    sized = client.segment(array_input(voxels.T[::5], "flair", spacing_mm=(5, 1, 1))).measurements
    assert sized.volumes_ml["whole"] == pytest.approx(study.whole_ml, rel=0.2)
    assert not any([sized.side, sized.centroid_lps_mm])
    bare = client.segment(voxels.T[::5], sequence="flair").measurements
    assert bare.voxels["whole"] > 0
    assert not bare.volumes_ml


def test_unnamed_volumes_get_their_sequences(client, study):
    inputs = [nifti_input(study, name, named=False) for name in ("t2", "flair", "t1c")]
    used = client.classify(inputs).classification.series
    assert [(series.name, series.sequence) for series in used] == [
        ("File 3", transfer_pb2.SEQUENCE_T1C),
        ("File 2", transfer_pb2.SEQUENCE_FLAIR),
        ("File 1", transfer_pb2.SEQUENCE_T2),
    ]


def test_a_series_that_does_not_line_up_is_registered(client, study):
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("xz", (9, -7), degrees=True).as_matrix()
    motion[:3, 3] = (40, -25, 12)
    moved = nifti_bytes(study.images["flair"][:, :, ::5], motion @ study.index_to_ras_mm @ THICK)
    answer = client.segment([file_input(moved, "flair"), nifti_input(study, "t1c")])
    assert not answer.info.warnings
    assert dice(mask_of(answer), study.mask) > 0.85


def test_a_series_that_cannot_be_registered_is_left_out(client, study):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((90, 90, 60), np.float32), 1)
    stranger = file_input(nifti_bytes(noise, np.diag([2, 2, 3, 1])), "flair")
    answer = client.segment([thick_input(study, "t1c"), stranger])
    (warning,) = answer.info.warnings
    assert "File 2 (FLAIR) could not be registered" in warning
    assert set(answer.measurements.volumes_ml) == {"core", "enhancing"}


def test_two_volumes_of_one_sequence_are_refused(client, study):
    with pytest.raises(CallError, match="both named T1c"):
        client.classify([thick_input(study, "t1c")] * 2)


def test_a_whole_healthy_brain_has_no_tumor(client, healthy_study):
    answer = client.segment([nifti_input(healthy_study, name) for name in ("t1c", "flair")])
    assert answer.classification.label == "no_tumor"
    assert not mask_of(answer).any()
    assert dict(answer.measurements.volumes_ml) == {"whole": 0, "core": 0, "enhancing": 0}


@pytest.mark.parametrize(
    ("sequence", "slices", "cause"),
    [
        ("flair", slice(60, None, 5), "whole brain"),
        ("flair", slice(None, 125, 5), "whole brain"),
    ],
)
def test_images_that_cannot_rule_a_tumor_out_are_uncertain(
    client, healthy_study, sequence, slices, cause
):
    found = client.classify(thick_input(healthy_study, sequence, slices)).classification
    assert found.label == "uncertain"
    assert cause in found.uncertain_reason


def test_a_t1_cannot_rule_a_tumor_out(client, healthy_study):
    found = client.classify(nifti_input(healthy_study, "t1")).classification
    assert found.label == "uncertain"
    assert "no T1c or FLAIR" in found.uncertain_reason


def test_thorough_is_another_look_at_the_same_tumor(client, study):
    quick, thorough = (
        mask_of(client.segment(thick_input(study, "flair"), thorough=setting))
        for setting in (False, True)
    )
    assert 0.93 < dice(quick, thorough) < 1


def test_unary_and_streamed_calls_agree(client, study):
    unary, streamed = (client.segment(thick_input(study, "t1c"), stream=s) for s in (False, True))
    assert unary.outputs == streamed.outputs
    assert unary.measurements == streamed.measurements
    assert unary.classification == client.classify(thick_input(study, "t1c")).classification
