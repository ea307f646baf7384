"""The tumor's methods, through the RPCs."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from neuroserve import CallError, Client, array_input, file_input, mask_array
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED
from tests.methods.scans import thick, thick_input
from tests.support import dice, nifti_bytes, picture_bytes, read_nifti_output, run

METHODS = ("fcm", "kmeans", "region-growing", "graph-cut")


def center_of(mask):
    return np.argwhere(mask).mean(0).round().astype(int).tolist()


@pytest.fixture(scope="module")
def flair(study):
    return thick_input(study, "flair")


@pytest.fixture(scope="module")
def by_network(client, flair):
    return client.segment(flair, method="network")


def test_a_volume_gets_the_graph_cut_by_default_and_a_slice_the_network(client, flair, picture):
    for case, method in ((flair, "graph-cut"), (picture, "network")):
        named = client.segment(case, method=method)
        assert np.array_equal(mask_array(client.segment(case)), mask_array(named))


def test_the_model_lists_its_methods(client):
    assert client.models()[0].methods == ["network", *METHODS, "tissue"]


@pytest.mark.parametrize("method", METHODS)
def test_a_method_outlines_a_volume_and_keeps_the_label(client, study, flair, by_network, method):
    answer = client.segment(flair, method=method)
    mask = mask_array(answer)
    assert dice(mask, thick(study.mask)) > 0.75
    assert not np.array_equal(mask, mask_array(by_network))
    assert answer.measurements.volumes_ml["whole"] == pytest.approx((mask > 0).sum() * 0.024)
    assert answer.classification == by_network.classification


@pytest.mark.parametrize("method", METHODS)
def test_a_method_outlines_a_slice(client, picture, picture_core, method):
    answer = client.segment(array_input(picture, "t1c"), method=method)
    assert dice(mask_array(answer), picture_core) > 0.7


@pytest.mark.parametrize("method", METHODS)
def test_a_method_marks_nothing_in_a_healthy_brain(client, healthy_study, method):
    answer = client.segment(thick_input(healthy_study, "flair"), method=method)
    assert not mask_array(answer).any()
    assert not answer.measurements.histograms


@pytest.mark.parametrize("method", METHODS)
def test_a_method_keeps_the_parts_of_the_tumor_apart(client, study, flair, method):
    mask = mask_array(client.segment([thick_input(study, "t1c"), flair], method=method))
    assert dice(mask == 2, thick(study.mask) == 2) > 0.6
    assert dice(mask == 3, thick(study.mask) == 3) > 0.6


@pytest.mark.parametrize("method", [*METHODS, "tissue"])
def test_what_is_no_brain_gets_an_answer_or_a_reason(client, method):
    shapes = np.zeros((3, 40, 40), np.uint8)
    shapes[0, 10:30, 10:30], shapes[1, 20], shapes[2, 5, 5] = 200, 9, 1
    for pixels in (*shapes, shapes):
        try:
            answer = client.segment(array_input(pixels, "t1"), method=method)
        except CallError as error:
            assert "No brain was found" in error.message  # noqa: PT017
        else:
            assert mask_array(answer).shape == pixels.shape


def test_fcm_gives_memberships_on_the_grid_of_the_mask(client, study):
    affine = study.index_to_ras_mm * (2, 2, 6, 1)
    voxels = thick(study.images["flair"]).T
    scan = file_input(nifti_bytes(voxels, affine), "flair")
    answer = client.segment(scan, method="fcm", outputs=["mask", "memberships"])
    mask, memberships = map(read_nifti_output, answer.outputs)
    shares, tumor = memberships.get_fdata(), mask.get_fdata() > 0
    assert shares.shape == (*voxels.shape, 6)
    np.testing.assert_allclose(memberships.affine, affine)
    assert np.median(shares.sum(3)[voxels > 0]) == pytest.approx(1, abs=0.01)
    assert shares[tumor].mean(0).argmax() == 5
    levels = np.tensordot(voxels, shares, 3) / shares.sum((0, 1, 2))
    assert (np.diff(levels) > 0).all()


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_seed_grows_where_it_is_put_in_any_axis_order(client, healthy_study, axes):
    voxels = thick(healthy_study.images["flair"]).copy()
    spots = np.zeros((2, *voxels.shape), bool)
    spots[0, 15:18, 40:50, 28:38] = spots[1, 15:18, 65:75, 58:68] = True
    voxels[spots.any(0)] = 1200
    scan = thick_input(healthy_study, "flair")
    matrix = np.reshape(scan.array.index_to_lps_mm, (4, 4))[:, [*axes, 3]]
    scan = array_input(voxels.transpose(axes), "flair", index_to_lps_mm=matrix)
    first, second = (spot.transpose(axes) for spot in spots)
    mask = mask_array(client.segment(scan, method="region-growing", seeds=[center_of(first)]))
    assert dice(mask, first) > 0.85
    assert not mask[second].any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "watershed"}, "Use one of: network, fcm, kmeans"),
        ({"seeds": [(90, 90)]}, "Seeds are for the method region-growing"),
        ({"method": "kmeans", "outputs": ["memberships"]}, "Only the methods fcm and tissue"),
        ({"method": "region-growing", "seeds": [(90, 900)]}, "233 rows, 197 columns"),
        ({"method": "region-growing", "seeds": [(90,)]}, "233 rows, 197 columns"),
        ({"method": "region-growing", "seeds": [(1, 1)]}, "outside the head"),
        ({"method": "region-growing", "seeds": [(90, 90)] * 17}, "at most 16"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(client, picture, options, words):
    with pytest.raises(CallError, match=words):
        client.segment(picture, **options)


def test_a_bundle_without_a_region_svm_serves_the_other_methods(picture, tmp_path):
    shutil.copytree(SHIPPED / DEFAULT_MODEL, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["sha256"]["regions.onnx"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with Client(models=tmp_path) as client:
        assert "fcm" not in client.models()[0].methods
        assert mask_array(client.segment(picture, method="graph-cut")).any()
        with pytest.raises(CallError, match="fcm needs an SVM"):
            client.segment(picture, method="fcm")


def test_the_command_takes_a_seed_and_writes_memberships(server, study, tmp_path):
    flair = (study.images["flair"][:, :, 96] / 5).astype(np.uint8)
    (path := tmp_path / "slice.png").write_bytes(picture_bytes(flair))

    def segment(*options):
        common = ("--out", tmp_path / "out", "--json", "--server", server.address)
        return run("neuroserve", "segment", path, "--sequence", "flair", *common, *options)

    necrosis = study.mask[:, :, 96] == 1
    seed = "{}, {}".format(*center_of(necrosis))
    grown = json.loads(segment("--method", "region-growing", "--seed", seed).stdout)
    mask = np.asarray(Image.open(grown["mask"])) > 0
    assert mask[necrosis].mean() > 0.8
    assert np.mean(study.mask[:, :, 96][mask] > 0) > 0.9
    clustered = json.loads(segment("--method", "fcm", "--memberships").stdout)
    assert nib.load(clustered["memberships"]).shape == (*flair.shape[::-1], 1, 6)
    assert "120,85" in segment("--seed", "left").stderr
