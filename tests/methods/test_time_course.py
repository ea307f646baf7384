"""`graph-cut` on a 4D scan."""

import numpy as np
import pytest

from neuroserve import CallError, array_input, file_input, mask_array
from tests.dicom.results import errors_in, mask_by_dcmqi
from tests.dicom.scanner import decoded, encoded, series
from tests.methods.scans import thick, thick_input, thick_to_lps_mm
from tests.support import dice, nifti_bytes, read_nifti_output


@pytest.fixture(scope="module")
def frames(study, healthy_study):
    """A lesion that appears at the second time point."""
    return np.array([thick(one.images["flair"]) for one in (healthy_study, study, study)])


@pytest.fixture(scope="module")
def followed(client, study, frames):
    scan = thick_input(study, "flair", frames)
    return client.segment(scan, method="graph-cut", outputs=["mask_array", "report"])


def test_each_time_point_gets_its_mask_and_its_volume(followed, study):
    masks = mask_array(followed)
    assert not masks[0].any()
    assert min(dice(mask, thick(study.mask)) for mask in masks[1:]) > 0.75
    volumes = [point.volumes_ml["whole"] for point in followed.measurements.time_points]
    assert volumes == pytest.approx(np.count_nonzero(masks, (1, 2, 3)) * 0.024)
    assert followed.measurements.volumes_ml["whole"] == max(volumes)
    assert "Over time" in followed.outputs[1].content.decode()


def test_a_4d_nifti_gets_a_4d_mask(client, study, frames, followed):
    affine = study.index_to_ras_mm * (2, 2, 6, 1)
    scan = file_input(nifti_bytes(frames.T, affine), "flair")
    mask = read_nifti_output(client.segment(scan, method="graph-cut").outputs[0])
    np.testing.assert_array_equal(np.asarray(mask.dataobj).T, mask_array(followed))
    np.testing.assert_allclose(mask.affine, affine)
    with pytest.raises(CallError, match=r"4D scan of 3 frames.*graph-cut"):
        client.segment(scan)


def test_a_4d_dicom_series_gets_a_seg_for_each_time_point_with_tumor(
    client, study, frames, followed, tmp_path
):
    matrix, instances = thick_to_lps_mm(study), []
    for time, frame in enumerate(frames, 1):
        for image in series(frame, matrix, title="FLAIR", TemporalPositionIdentifier=time):
            image.SOPInstanceUID += f".{time}"
            image.InstanceNumber = len(instances) + 1
            instances.append(image)
    outputs = ["mask_array", "dicom_seg", "dicom_sr"]
    answer = client.segment(encoded(instances[::-1]), method="graph-cut", outputs=outputs)
    masks = mask_array(answer)
    *segs, report = (one.content for one in answer.outputs if one.name.endswith(".dcm"))
    np.testing.assert_array_equal(masks, mask_array(followed))
    by_label = {decoded(seg).SegmentSequence[0].SegmentLabel: seg for seg in segs}
    assert len(segs) == 2
    for time in (2, 3):
        seg, mask = by_label[f"Tumor, time point {time}"], masks[time - 1]
        np.testing.assert_array_equal(mask_by_dcmqi(seg, mask.shape, matrix, tmp_path), mask)
    assert errors_in(segs[0], tmp_path) + errors_in(report, tmp_path) == []


def test_one_slice_over_time_is_followed_too(client, study, frames):
    scan = array_input(frames[:, 16:17], "flair", spacing_mm=(6, 2, 2))
    masks = mask_array(client.segment(scan, method="graph-cut"))
    assert masks.shape == frames[:, 16:17].shape
    assert not masks[0].any()
    assert dice(masks[2], thick(study.mask)[16:17]) > 0.75
