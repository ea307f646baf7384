"""From instances to voxels in their true places."""

import io
import json
import subprocess

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread, uid
from scipy.spatial.transform import Rotation

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.formats.dicom.pixels import read_voxels
from neuroserve_server.formats.dicom.series import read_series, read_stacks
from neuroserve_server.limits import Limits, VoxelBudget
from tests.dicom.scanner import AXIAL, encoded, enhanced, files_in, series
from tests.support import need_program

VOXELS = np.random.default_rng(0).integers(0, 900, (7, 16, 18))
SYNTAXES = (
    *("implicit_le", "explicit_le", "explicit_be", "deflate_DERIVED", "rle", "jpeg2000"),
    *("jpeg_lossless_dcmtk", "jpeg_lossless_gdcm", "jpegls_dcmtk", "jpegls_gdcm"),
)
SCANNERS = (
    *("siemens_mosaic_ax", "siemens_mosaic_sag", "ge_fmri_4d"),
    *("philips_classic_asl", "philips_enhanced_asl", "philips_enhanced_multiecho"),
)


@pytest.fixture(scope="module")
def read(decoders):
    return lambda instances: read_series(encoded(instances), Limits(), decoders)


def in_order_of(voxels, index_to_lps_mm, shape, wanted):
    """(time, ...) voxels, as seen from the grid `wanted`, which must hit their centers."""
    indices = np.indices(shape).reshape(3, -1)
    matrix = np.linalg.solve(index_to_lps_mm, wanted)
    exact = matrix[:3, :3] @ indices + matrix[:3, 3:]
    assert np.abs(exact - np.rint(exact)).max() < 0.01
    assert np.rint(exact).min() == 0
    assert voxels[0].size == indices.shape[1]
    return voxels[(slice(None), *np.rint(exact).astype(int))].reshape(-1, *shape)


def assert_same_places(found, voxels, index_to_lps_mm):
    seen = in_order_of(found.voxels, found.geometry.index_to_lps_mm, voxels.shape, index_to_lps_mm)
    np.testing.assert_array_equal(seen, [voxels])


@pytest.mark.parametrize(
    "folder", [f"{name}/dicom" for name in SCANNERS] + [f"transfer_syntaxes/{s}" for s in SYNTAXES]
)
def test_geometry_and_values_match_dcm2niix(data, decoders, folder):
    folder = data("dicom") / "scanners" / folder
    stacks, _ = read_stacks(files_in(folder), Limits())
    references = sorted(folder.parent.glob("ref/*.nii.gz"))
    assert len(stacks) == len(references)
    for path in references:
        notes = json.loads(path.with_name(path.name.replace("nii.gz", "json")).read_text())
        (stack,) = [
            stack
            for stack in stacks
            if len(stacks) == 1
            or (
                ("_ph" not in path.name) == stack.first.is_magnitude
                and stack.first.echo_ms == pytest.approx(1000 * notes["EchoTime"], abs=0.01)
            )
        ]
        image = nib.load(path)
        voxels = read_voxels(stack, VoxelBudget(Limits()), decoders)
        wanted = np.diag([-1, -1, 1, 1]) @ image.affine
        seen = in_order_of(voxels, stack.geometry.index_to_lps_mm, image.shape[:3], wanted)
        expected = np.moveaxis(image.get_fdata().reshape(*image.shape[:3], -1), -1, 0)
        share = 2e-4 if "_ph" in path.name else 1e-5  # the phase images' slope is rounded there
        np.testing.assert_allclose(seen, expected, atol=share * np.abs(expected).max())


@given(
    angles=st.tuples(*[st.integers(-180, 180)] * 3),
    order=st.permutations(range(7)),
    numbers=st.permutations(range(1, 8)),
    lost=st.sets(st.integers(1, 5), max_size=2),
    step_mm=st.sampled_from([-6.5, -1, 0.4, 3]),
    multi_frame=st.booleans(),
)
def test_any_plane_order_and_numbering_keeps_each_voxel_in_place(
    read, angles, order, numbers, lost, step_mm, multi_frame
):
    matrix = AXIAL @ np.diag([step_mm / 3, 1, 1, 1])
    matrix[:3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ matrix[:3]
    instances = series(VOXELS, matrix)
    for instance, number in zip(instances, numbers, strict=True):
        instance.InstanceNumber = number
    sent = [instances[index] for index in order if index not in lost]
    found = read([enhanced(sent)] if multi_frame else sent)
    expected = VOXELS.astype(float)
    expected[list(lost)] = np.nan
    assert_same_places(found, expected, matrix)
    assert len(found.missing) == len(lost)
    assert all(np.isnan(found.voxels[place]).all() for place in found.missing)


def test_instance_numbers_against_position_change_nothing(read):
    instances = series(VOXELS)
    for instance in instances:
        instance.InstanceNumber = 8 - instance.InstanceNumber
    assert_same_places(read(instances[::-1]), VOXELS, AXIAL)


def test_interleaved_frames_keep_their_own_rescale(read):
    instances = series(VOXELS)
    for n, instance in enumerate(instances):
        instance.RescaleSlope, instance.RescaleIntercept = n + 1, -n
    n = np.arange(7)[:, None, None]
    for sent in (instances, [enhanced(instances[::2] + instances[1::2])]):
        assert_same_places(read(sent), VOXELS * (n + 1) - n, AXIAL)


def test_rows_and_columns_may_run_backward(read):
    matrix = np.diag([-1, -1, 1, 1]) @ AXIAL
    instances = series(VOXELS, matrix)
    assert instances[0].ImageOrientationPatient == [-1, 0, 0, 0, -1, 0]
    assert_same_places(read(instances), VOXELS, matrix)


def test_monochrome1_is_turned_so_that_bright_is_high(read):
    found = read(series(VOXELS.max() - VOXELS, PhotometricInterpretation="MONOCHROME1"))
    assert_same_places(found, VOXELS - VOXELS.min(), AXIAL)


@pytest.mark.parametrize("counter", ["TemporalPositionIdentifier", "AcquisitionNumber", None])
def test_a_4d_series_names_its_missing_slices_and_frames(read, counter):
    instances = []
    for time in range(6):
        for index, instance in enumerate(series(VOXELS + time, RepetitionTime=2000)):
            instance.SOPInstanceUID += f".{time}"
            instance.InstanceNumber = 7 * time + index + 1
            if counter:
                setattr(instance, counter, time + 1)
            if time != 3 and (time, index) != (1, 4):
                instances.append(instance)
    found = read(instances[::-1])
    assert found.missing == [(1, 4), *((3, index) for index in range(7))]
    np.testing.assert_array_equal(found.voxels[[0, 5]], [VOXELS, VOXELS + 5])
    assert found.repetition_seconds == 2


def test_a_file_without_preamble_or_meta_is_read(decoders):
    files = []
    for instance in series(VOXELS):
        del instance.file_meta
        instance.save_as(buffer := io.BytesIO(), implicit_vr=True)
        files.append(buffer.getvalue())
    assert_same_places(read_series(files, Limits(), decoders), VOXELS, AXIAL)


def test_lossy_12_bit_jpeg_reads_as_in_dcmtk(decoders, tmp_path):
    plain, lossy, restored = (tmp_path / name for name in ("plain", "lossy", "restored"))
    plain.write_bytes(encoded(series(VOXELS))[0])
    subprocess.run([need_program("dcmcjpeg"), "+ee", plain, lossy], check=True)
    subprocess.run([need_program("dcmdjpeg"), lossy, restored], check=True)
    image = dcmread(restored)
    expected = image.pixel_array * image.get("RescaleSlope", 1) + image.get("RescaleIntercept", 0)
    found = read_series([lossy.read_bytes()], Limits(), decoders)
    np.testing.assert_allclose(found.voxels[0, 0], expected, atol=1)


def test_unevenly_spaced_slices_are_refused(read):
    instances = series(VOXELS)
    instances[3].ImagePositionPatient[2] += 1.1
    with pytest.raises(InputError, match="unevenly spaced"):
        read(instances)


@given(share=st.floats(0, 0.9999))
def test_a_file_cut_anywhere_is_never_taken_for_whole(decoders, share):
    *files, last = encoded(series(VOXELS))
    cut = last[: 132 + int(share * (len(last) - 132))]
    with pytest.raises(InputError, match=r"File 7: .*truncated"):
        read_series([*files, cut], Limits(), decoders)


@pytest.mark.parametrize("value", [b"2.25.1.1.7", b"1.2.840.10008.1.2.1"])
def test_a_damaged_uid_is_refused(decoders, value):
    *files, last = encoded(series(VOXELS))
    damaged = last.replace(value, value.replace(b".", b"\\", 1))
    with pytest.raises(InputError, match=r"File 7: .*Export it again"):
        read_series([*files, damaged], Limits(), decoders)


@pytest.mark.parametrize("syntax", ["rle", "jpeg2000", "jpeg_lossless_gdcm", "deflate_DERIVED"])
def test_a_truncated_compressed_file_is_refused(data, decoders, syntax):
    (content,) = files_in(data("dicom") / "scanners/transfer_syntaxes" / syntax)
    with pytest.raises(InputError, match="truncated"):
        read_series([content[:-9000]], Limits(), decoders)


def test_a_deflated_file_is_not_inflated_past_the_limit(decoders):
    (instance,) = series(np.zeros((1, 1024, 1024)))
    instance.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    with pytest.raises(TooLargeError, match="inflates"):
        read_series(encoded([instance]), Limits(max_case_bytes=10**6), decoders)


def test_a_declared_size_past_the_limit_is_refused_before_decoding(read):
    with pytest.raises(TooLargeError, match="along an axis"):
        read(series(VOXELS, Rows=60_000, Columns=60_000))
