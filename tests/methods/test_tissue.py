"""`--method tissue`, and histograms."""

import json

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from neuroserve import CallError, array_input, file_input, mask_array
from neuroserve_server.formats.chart import chart_of
from neuroserve_server.imaging.histograms import histograms
from neuroserve_server.segment.legend import TISSUE_LEGEND
from tests.dicom.results import errors_in, groups_of, value_of
from tests.dicom.scanner import decoded, encoded, series
from tests.methods.scans import thick, thick_input, thick_to_lps_mm
from tests.support import dice, nifti_bytes, read_nifti_output, run

TISSUES = {"csf": 1, "gray_matter": 2, "white_matter": 3}


def tissue_map(client, scan):
    return mask_array(client.segment(scan, method="tissue", outputs=["mask_array"]))


def overlaps(first, second):
    return np.array([dice(first == value, second == value) for value in TISSUES.values()])


@pytest.fixture(scope="module")
def answer(client, healthy_study):
    outputs = ["mask_array", "memberships"]
    return client.segment(thick_input(healthy_study, "t1"), method="tissue", outputs=outputs)


@pytest.mark.parametrize("name", ["oasis1000", "oasis1001", "oasis1002"])
def test_each_tissue_of_a_real_brain_reaches_the_floor(client, data, name):
    folder = data("tissue") / name
    truth = np.asarray(nib.load(folder / f"{name}_tissues.nii.gz").dataobj).T
    assert overlaps(tissue_map(client, folder / f"{name}_t1.nii.gz"), truth).min() >= 0.8


def test_a_real_head_has_the_same_tissues_with_and_without_its_skull(client, data):
    head, brain = (nib.load(data("healthy") / f"IXI013_{name}.nii.gz") for name in ("t1", "brain"))
    stripped = nifti_bytes(head.get_fdata() * (brain.get_fdata() > 0), head.affine)
    maps = (tissue_map(client, file_input(scan, "t1")) for scan in (head.to_bytes(), stripped))
    assert (overlaps(*maps) > (0.7, 0.9, 0.9)).all()


def test_volumes_histograms_and_memberships_are_those_of_the_map(answer, healthy_study):
    mask, measured, t1 = mask_array(answer), answer.measurements, thick(healthy_study.images["t1"])
    for (name, value), histogram in zip(TISSUES.items(), measured.histograms[:3], strict=True):
        assert measured.volumes_ml[name] == pytest.approx((mask == value).sum() * 0.024)
        edges = histogram.low + histogram.bin_width * np.arange(len(histogram.counts) + 1)
        assert histogram.counts == np.histogram(t1[mask == value], edges)[0].tolist()
    shares = read_nifti_output(answer.outputs[1]).get_fdata().T
    assert np.mean(shares.argmax(0)[mask > 0] + 1 == mask[mask > 0]) > 0.99
    assert "does not detect CSF leaks" in answer.classification.scope


def test_a_coil_that_brightens_one_end_changes_little(client, healthy_study, answer):
    t1 = thick(healthy_study.images["t1"])
    drifting = t1 * np.linspace(0.6, 1.4, t1.shape[1])[:, None]
    found = tissue_map(client, thick_input(healthy_study, "t1", drifting))
    assert overlaps(found, mask_array(answer)).min() > 0.93


def test_a_slice_has_the_tissues_that_it_has_in_its_volume(client, healthy_study, answer):
    pixels = thick(healthy_study.images["t1"])[16]
    found = tissue_map(client, array_input(pixels, "t1"))
    assert overlaps(found, mask_array(answer)[16]).min() > 0.8


def test_a_tumor_is_not_counted_as_tissue(client, study):
    found = tissue_map(client, [thick_input(study, name) for name in ("t1", "flair")])
    assert dice(found == 5, thick(study.mask)) > 0.75
    assert set(np.unique(found)) == {0, 1, 2, 3, 5}


def test_a_case_without_a_t1_is_refused(client, study):
    with pytest.raises(CallError, match="needs a T1"):
        tissue_map(client, array_input(thick(study.images["flair"])[16], "flair"))


def test_dicom_gets_a_seg_of_the_tissues_and_their_volumes(client, healthy_study, tmp_path):
    t1 = series(thick(healthy_study.images["t1"]), thick_to_lps_mm(healthy_study), title="T1")
    outputs = ["dicom_seg", "dicom_sr"]
    answer = client.segment(encoded(t1), method="tissue", sequence="t1", outputs=outputs)
    seg, *_, report = (output.content for output in answer.outputs)
    labels = [segment.SegmentLabel for segment in decoded(seg).SegmentSequence]
    assert labels == ["CSF", "Gray matter", "White matter"]
    volume = value_of(groups_of(decoded(report))["CSF"]["Volume"])
    assert volume == pytest.approx(answer.measurements.volumes_ml["csf"], abs=0.01)
    assert errors_in(seg, tmp_path) + errors_in(report, tmp_path) == []


def test_the_command_prints_the_volumes(server, healthy_study, answer, tmp_path):
    path, affine = tmp_path / "head_t1.nii", healthy_study.index_to_ras_mm * (2, 2, 6, 1)
    path.write_bytes(nifti_bytes(thick(healthy_study.images["t1"]).T, affine))
    command = ("segment", path, "--method", "tissue", "--out", tmp_path, "--server", server.address)
    record = json.loads(run("neuroserve", *command, "--json").stdout)
    assert record["volumes_ml"]["csf"] == pytest.approx(answer.measurements.volumes_ml["csf"])
    assert f"CSF {record['volumes_ml']['csf']:.0f} mL" in run("neuroserve", *command).stdout


@given(
    arrays(np.float32, 30, elements=st.floats(-1e6, 1e6, width=32) | st.integers(0, 300)),
    arrays(np.uint8, 30, elements=st.integers(0, 3)),
)
def test_histograms_count_each_marked_voxel_once_and_fit_their_chart(voxels, labels):
    found = histograms(voxels, labels, {value: name for name, value in TISSUES.items()})
    counts = dict(zip(*np.unique(labels[labels > 0], return_counts=True), strict=True))
    assert {histogram.mask_value: sum(histogram.counts) for histogram in found} == counts
    if chart := chart_of(found, TISSUE_LEGEND):
        assert all(-0.01 <= place <= 100.01 for place, _ in chart.across + chart.up)
