import csv
import gzip

import grpc
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroserve import CallError, impute_array, impute_output, wire
from neuroserve.imputing import ImputeRequest
from neuroserve.v1.impute_pb2 import ImputeResponse
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceStub
from tests.dicom import scanner
from tests.impute.gaps import hidden, image, rmse, sensors
from tests.support import nifti_bytes


@pytest.fixture(scope="module")
def head(study):
    """(slice, row, column) at 3 mm."""
    return np.ascontiguousarray(study.images["t1c"].T[::3, ::3, ::3], np.float32)


@pytest.fixture(scope="module")
def fmri(data):
    return np.asarray(nib.load(data("series") / "fmri.nii.gz").dataobj, np.float32).T


def against_a_line(client, truth, gaps, method="auto"):
    holed = np.where(gaps, np.float32(np.nan), truth)
    ours, line = (impute_array(client.impute(holed, method=m)) for m in (method, "linear"))
    return rmse(ours, truth, np.isnan(holed)) / rmse(line, truth, np.isnan(holed))


@settings(max_examples=60)
@given(
    st.tuples(*(st.integers(1, most) for most in (10, 6, 6, 6))),
    st.sampled_from(["uint8", "int16", "int32", "float32", "float64"]),
    st.sampled_from(["auto", "auto", "linear", "cm-fft"]),
    st.integers(0, 999),
)
def test_known_voxels_come_back_exactly_and_the_mask_marks_the_rest(
    client, shape, dtype, method, seed
):
    random = np.random.default_rng(seed)
    top = np.iinfo(dtype).max - 1 if "int" in dtype else 1e12
    voxels = (1 + random.random(shape) * top).astype(dtype)
    gaps = random.random(shape) < random.random() / 2
    for axis in range(4):
        np.moveaxis(gaps, axis, 0)[random.random(shape[axis]) < 0.15] = True
    gaps.flat[seed % gaps.size] = False
    method = method if shape[0] > 1 else "auto"
    answer = client.impute(np.where(gaps, 0, voxels), missing=0, method=method)
    filled = impute_array(answer)
    assert filled.dtype == dtype
    assert (impute_array(answer, "mask") == gaps).all()
    assert (filled == voxels)[~gaps].all()
    assert filled.min() >= voxels[~gaps].min() * 0.999
    assert sum(part.filled for part in answer.parts) == gaps.sum()


@pytest.mark.parametrize("order", "<>")
def test_a_nifti_keeps_its_type_scaling_and_place(client, head, order):
    affine = np.array([[0, -3, 0, 7], [3, 0, 0, -9], [0, 0, 3, 1], [0, 0, 0, 1.0]])
    given = nib.Nifti1Image(head.T.astype(np.int16), affine, nib.Nifti1Header(endianness=order))
    given.set_data_dtype(np.int16)
    given.header.set_slope_inter(0.37, -5)
    before = nib.Nifti1Image.from_bytes(given.to_bytes()).get_fdata()
    answer = client.impute(given.to_bytes(), slices=[20], method="linear")
    filled, mask = image(answer), image(answer, "mask").get_fdata()
    assert filled.get_data_dtype().name == "int16"
    assert b"not acquired" in filled.header["descrip"].item()
    np.testing.assert_array_equal(filled.affine, affine)
    assert mask[..., 20].mean() == 1 == mask.mean(axis=(0, 1)).sum()
    np.testing.assert_array_equal(filled.get_fdata()[mask == 0], before[mask == 0])
    middle = before[..., [19, 21]].mean(axis=2)
    np.testing.assert_allclose(filled.get_fdata()[..., 20], middle, atol=0.2)


def test_slices_missing_from_dicom_are_found_by_position_and_come_back_as_nifti(client, head):
    voxels, lost = head.astype(np.int16), [17, 30, 31]
    kept = [one for n, one in enumerate(scanner.series(voxels)) if n not in lost]
    answer = client.impute(scanner.encoded(kept[::-1]))
    filled, mask = image(answer).get_fdata().T, image(answer, "mask").get_fdata().T
    assert [output.name for output in answer.outputs] == ["filled.nii.gz", "mask.nii.gz"]
    assert np.flatnonzero(mask.all(axis=(1, 2))).tolist() == lost
    np.testing.assert_array_equal(filled[mask == 0], voxels[mask == 0])
    place = image(answer).affine @ (2, 3, 17, 1) * (-1, -1, 1, 1)
    np.testing.assert_allclose(place, scanner.AXIAL @ (17, 3, 2, 1))
    line = image(client.impute(scanner.encoded(kept), method="linear")).get_fdata().T
    assert rmse(filled, voxels, lost) < 0.95 * rmse(line, voxels, lost)


@pytest.mark.parametrize("gap", [np.s_[:, :, 30::9], np.s_[::3, ::5, ::4]])
def test_auto_beats_a_line_in_planes_and_scattered_voxels(client, head, gap):
    gaps = np.zeros(head.shape, bool)
    gaps[gap] = True
    assert against_a_line(client, head, gaps) < 0.97


@pytest.mark.parametrize("name", ["glioma", "lower-grade"])
def test_auto_beats_a_line_on_slices_of_real_scans(client, data, name):
    rows = csv.DictReader((data(name) / "index.csv").read_text().splitlines())
    path = data(name) / next(row for row in rows if row["fold"] != "0")["flair"]
    truth = np.asarray(nib.load(path).dataobj, np.float32).T
    assert against_a_line(client, truth, (np.arange(len(truth)) % 9 == 4)[:, None, None]) < 0.95


def test_auto_beats_a_line_on_frames_and_voxels_of_fmri(client, fmri):
    frames = np.isin(np.arange(64), (5, 20, 21, 40, 55))[:, None, None, None]
    assert against_a_line(client, fmri, frames) < 0.95
    assert against_a_line(client, fmri, np.isnan(hidden(fmri, 0.1))) < 0.8


def test_auto_follows_a_curved_image_through_a_hole(client):
    truth = np.sin(np.indices((30, 30, 30), np.float32) / 4).prod(axis=0)
    gaps = np.zeros(truth.shape, bool)
    gaps[4:9, 4:9, 4:9] = True
    assert against_a_line(client, truth, gaps) < 0.5


@pytest.mark.parametrize("method", ["lagged-knn", "cm-fft"])
def test_the_published_methods_fill_a_4d_scan(client, method):
    truth = (sensors(200)[:, :4].reshape(200, 1, 2, 2) * np.ones((2, 1, 1))).astype(np.float32)
    holed = hidden(truth, 0.1)
    filled, gaps = impute_array(client.impute(holed, method=method)), np.isnan(holed)
    mean = np.broadcast_to(np.nanmean(holed, axis=0), truth.shape)
    assert rmse(filled, truth, gaps) < 0.7 * rmse(mean, truth, gaps)


def test_a_large_scan_streams_within_the_default_message_limit(server):
    voxels = np.random.default_rng(0).random((4, 40, 100, 100), np.float32)
    request = ImputeRequest(nifti_bytes(voxels.T, np.eye(4)), {"frames": [1], "method": "linear"})
    assembler = wire.Assembler(ImputeResponse(), None)
    with grpc.insecure_channel(server.address) as channel:
        for part in NeuroserveServiceStub(channel).ImputeVolume(request.parts()):
            assembler.add(part)
    answer = assembler.answer()
    assert len(impute_output(answer).content) > 4 * 2**20
    np.testing.assert_allclose(image(answer).get_fdata().T[1], voxels[[0, 2]].mean(0), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"slices": [4]}, "numbered 0 to 3"),
        ({"missing": 1}, "Every voxel is missing"),
        ({"missing": "none"}, "must be a number"),
        ({"method": "flk-nn"}, "needs a 4D scan"),
        ({"group": "id"}, "does not apply to a scan"),
    ],
)
def test_a_bad_request_for_a_scan_is_refused_with_its_cause(client, options, cause):
    with pytest.raises(CallError, match=cause):
        client.impute(gzip.compress(nifti_bytes(np.ones((4, 4, 4)), np.eye(4))), **options)
