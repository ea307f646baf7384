import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neuroserve_server.formats.nifti import read_nifti, write_mask
from neuroserve_server.imaging.grid import CANVAS_PIXELS, WorkingGrid
from neuroserve_server.imaging.measurements import Side, measure
from neuroserve_server.imaging.regions import Region
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.limits import Limits, VoxelBudget


@st.composite
def grids(draw, finest=0.8, coarsest=3.0, extent_mm=90):
    """A shape and an affine in any axis order and tilt, centered on the origin."""
    spacing = np.array([draw(st.floats(finest, coarsest)) for _ in range(3)])
    tilt = Rotation.from_euler("xyz", [draw(st.integers(-30, 30)) for _ in range(3)], degrees=True)
    signs = [draw(st.sampled_from([-1, 1])) for _ in range(3)]
    axes = tilt.as_matrix()[:, draw(st.permutations(range(3)))] * signs * spacing
    shape = np.ceil(extent_mm / spacing).astype(int)
    return tuple(shape), nib.affines.from_matvec(axes, -axes @ (shape - 1) / 2)


def ellipsoid(shape, geometry, center, radii):
    points = geometry.to_lps_mm(np.moveaxis(np.indices(shape), 0, -1))
    return np.square((points - center) / radii).sum(-1) <= 1


@given(grids(coarsest=2.0), st.sampled_from([-12, 12]))
def test_an_ellipsoid_measures_the_same_on_any_grid(grid, x):
    shape, geometry = grid[0], Geometry(grid[1])
    mask = ellipsoid(shape, geometry, (x, 3, -2), (12, 22, 28)).astype(np.uint8) * 3
    measured = measure(mask, geometry, tuple(Region), midline_x_mm=0)
    (lesion,) = measured.lesions
    assert lesion.volume_ml == pytest.approx(4 / 3 * np.pi * 12 * 22 * 28 / 1000, rel=0.02)
    assert lesion.centroid_lps_mm == pytest.approx((x, 3, -2), abs=0.3)
    assert lesion.side == measured.side == (Side.LEFT if x > 0 else Side.RIGHT)
    # Axial, so not the 56 mm from top to bottom
    assert lesion.diameters.longest == pytest.approx(44, abs=2)
    assert lesion.diameters.perpendicular == pytest.approx(24, abs=2)


def test_each_lesion_has_its_own_side_and_spans_its_core():
    shape, geometry = (20, 120, 200), Geometry(Geometry.unoriented((5, 0.5, 0.5)).index_to_lps_mm)
    mask = np.zeros(shape, np.uint8)
    mask[ellipsoid(shape, geometry, (75, 30, -50), 20)] = 2
    mask[ellipsoid(shape, geometry, (75, 30, -50), 8)] = 3
    mask[ellipsoid(shape, geometry, (20, 30, -50), 12)] = 2
    measured = measure(mask, geometry, (Region.WHOLE,), midline_x_mm=50)
    assert [(lesion.side, lesion.diameter_region) for lesion in measured.lesions] == [
        (Side.LEFT, Region.CORE),
        (Side.RIGHT, Region.WHOLE),
    ]
    assert [lesion.diameters.longest for lesion in measured.lesions] == pytest.approx(
        [16, 24], abs=0.7
    )
    assert (measured.side, list(measured.volumes_ml)) == (Side.BOTH, [Region.WHOLE])


def test_a_slice_with_a_pixel_size_has_diameters_in_mm_and_no_volume():
    geometry = Geometry.unoriented((1, 0.4, 0.8))
    mask = ellipsoid((1, 200, 100), geometry, (40, 40, 0), (15, 25, 1)).astype(np.uint8)
    measured = measure(mask, geometry, (Region.CORE,), None)
    assert measured.lesions[0].diameters.longest == pytest.approx(50, abs=1)
    assert measured.lesions[0].diameters.perpendicular == pytest.approx(30, abs=1)
    assert (measured.volumes_ml, measured.side, measured.in_mm) == ({}, None, True)


@given(grids(2.0, 6.0, 220))
def test_the_working_grid_keeps_things_in_their_place(grid):
    shape, geometry = grid[0], Geometry(grid[1])
    spot = ellipsoid(shape, geometry, (25, -20, 10), 20)
    voxels = ellipsoid(shape, geometry, 0, (70, 90, 65)) + 2 * spot.astype(np.float32)
    working, head = WorkingGrid.around_head(Volume(voxels, geometry))
    image = working.take(voxels, head)
    assert np.delete(image.shape, working.planes[0]).max() <= CANVAS_PIXELS
    found = working.geometry.to_lps_mm(np.array(ndimage.center_of_mass(image > 140)))
    assert found == pytest.approx(geometry.to_lps_mm(np.argwhere(spot).mean(0)), abs=0.7)


@given(
    grids(8.0, 12.0),
    st.sampled_from(["u1", "<i2", ">i2", "<u4", ">f4", "<f8"]),
    st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
    st.booleans(),
)
def test_nifti_reads_as_nibabel_does_and_its_mask_lies_on_it(grid, dtype, kind, packed):
    shape, affine = grid
    header = kind.header_class(endianness=">" if dtype[0] == ">" else "<")
    values = np.random.default_rng(0).uniform(-5, 900, shape)
    content = kind(values, affine, header, dtype=dtype).to_bytes()  # integers get a scaling
    image = kind.from_bytes(content)
    (volume,), like = read_nifti(
        gzip.compress(content) if packed else content, VoxelBudget(Limits())
    )
    assert np.allclose(volume.voxels, image.get_fdata().T, atol=1e-3)
    ras = nib.affines.apply_affine(image.affine, (3, 2, 1))
    assert volume.geometry.to_lps_mm(np.array([1, 2, 3])) == pytest.approx(ras * (-1, -1, 1))
    mask = (volume.voxels > 400).astype(np.uint8)
    for source, written_kind in ((like, kind), (None, nib.Nifti1Image)):
        written = written_kind.from_bytes(
            gzip.decompress(write_mask(mask, volume.geometry, source))
        )
        assert np.array_equal(written.get_fdata(), mask.T)
        assert np.allclose(written.affine, image.affine, atol=1e-4)


def test_a_nifti_in_meters_is_read_in_mm():
    image = nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.diag([0.001, 0.002, 0.003, 1]))
    image.header.set_xyzt_units("meter", "sec")
    (volume,), _ = read_nifti(image.to_bytes(), VoxelBudget(Limits()))
    assert volume.geometry.spacing_mm == pytest.approx((3, 2, 1))
