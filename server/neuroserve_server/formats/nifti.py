"""NIfTI-1 and NIfTI-2 in and out."""

from math import prod
from typing import Any, BinaryIO

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.formats.nifti_start import HEADER_BYTES, READ_ERRORS, inflated, nifti_version
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.limits import VoxelBudget

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]  # NIfTI's i runs fastest, as a Volume's column does
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by the header's code: meter, micron
_LARGEST_HEADER_BYTES = 2**24  # extensions included
_DAMAGED = "The NIfTI file is truncated or damaged. Export it again."
_HEADER_ERRORS = (HeaderDataError, WrapStructError, ValueError, KeyError, OverflowError)

nib.imageglobals.logger.disabled = True  # it would log the contents of a faulty header


def read_nifti(content: bytes, budget: VoxelBudget) -> tuple[list[Volume], nib.Nifti1Header]:
    """One volume for each frame, and the header that `write_mask` needs."""
    stored, header = read_stored(content, budget)
    slope, intercept = header.get_slope_inter()
    with np.errstate(over="ignore", invalid="ignore"):
        frames = stored.astype(np.float32)
        if slope is not None and (slope, intercept) != (1, 0):
            frames *= slope
            frames += intercept
    geometry = _geometry(header)
    return [Volume(frame, geometry) for frame in frames], header


def read_stored(content: bytes, budget: VoxelBudget) -> tuple[NDArray[Any], nib.Nifti1Header]:
    """(frame, slice, row, column) in the file's own type, before scaling."""
    try:
        stream = inflated(content)
        header = _read_header(stream)
        shape = (*map(int, header.get_data_shape()), 1, 1)
        dtype, offset = header.get_data_dtype(), header.get_data_offset()
        header.get_slope_inter()  # raises if they are invalid
        if min(shape) < 1 or not 0 <= offset <= _LARGEST_HEADER_BYTES:
            raise InputError(_DAMAGED)
        if dtype.kind not in "uif":
            raise InputError("Its voxels are complex numbers or colors. Send a magnitude image.")
        budget.spend_on_volume(shape[:-2])
        _geometry(header)
        stream.seek(max(offset, header.single_vox_offset))
        stored = np.frombuffer(stream.read(prod(shape) * dtype.itemsize), dtype)
        stream.read(1)  # at the end of a gzip stream, this checks its sum
        return stored.reshape(-1, *shape[2::-1]), header
    except READ_ERRORS + _HEADER_ERRORS:
        raise InputError(_DAMAGED) from None


def new_header(
    shape: tuple[int, ...], geometry: Geometry, frame_seconds: float | None
) -> nib.Nifti1Header:
    """For an oriented (slice, row, column) or (frame, slice, row, column)."""
    header = nib.Nifti1Header()
    header.set_data_shape(shape[::-1])
    affine = _RAS_TO_LPS @ geometry.index_to_lps_mm[:, _REVERSED_AXES]
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm", "sec" if frame_seconds else "unknown")
    header["pixdim"][4] = frame_seconds or 1
    return header


def write_stored(stored: NDArray[Any], like: nib.Nifti1Header) -> bytes:
    """A .nii.gz of these very values, with the shape, scaling and transforms of `like`."""
    header = like.copy()
    header.set_data_dtype(stored.dtype)
    header["vox_offset"] = header.single_vox_offset
    start = header.binaryblock.ljust(header.single_vox_offset, b"\0")
    values = stored.astype(header.get_data_dtype(), copy=False).tobytes()
    return bytes(igzip.compress(start + values, compresslevel=1, mtime=0))


def write_mask(
    mask: NDArray[np.uint8],
    geometry: Geometry,
    like: nib.Nifti1Header | None,
    *,
    of_shares: bool = False,
) -> bytes:
    """A .nii.gz label map, with the very transforms of the header `like` if there is one.

    A fourth axis comes first in `mask`. With `of_shares`, its 0 to 255 are read as 0 to 1.
    """
    voxels: NDArray[Any] = mask.T
    if like is None:
        image = nib.Nifti1Image(voxels, _RAS_TO_LPS @ geometry.index_to_lps_mm[:, _REVERSED_AXES])
        image.header.set_xyzt_units("mm" if geometry.has_spacing else "unknown")
        if not geometry.has_orientation:
            image.set_sform(None, code=0)
    else:
        kind: Any = nib.Nifti2Image if isinstance(like, nib.Nifti2Header) else nib.Nifti1Image
        shape = like.get_data_shape()[:3] if mask.ndim == 3 else voxels.shape
        image = kind(voxels.reshape(shape), None, like, dtype=np.uint8)
        image.header["cal_min"] = image.header["cal_max"] = 0
    image.header.set_intent("none" if of_shares else "label")
    if of_shares:
        image.header.set_slope_inter(1 / 255, 0)
    return bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def _read_header(stream: BinaryIO) -> nib.Nifti1Header:
    start = stream.read(HEADER_BYTES)
    version = nifti_version(start)
    if version is None:
        raise InputError(_DAMAGED)
    kind: type[nib.Nifti1Header] = nib.Nifti1Header if version == 1 else nib.Nifti2Header
    return kind(start[: kind.sizeof_hdr])


def _geometry(header: nib.Nifti1Header) -> Geometry:
    mm_per_unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    if header["sform_code"] == 0 and header["qform_code"] == 0:
        column, row, slice_ = (header["pixdim"][1:4] * mm_per_unit).tolist()
        return Geometry.unoriented((slice_, row, column))
    matrix = _RAS_TO_LPS @ header.get_best_affine()[:, _REVERSED_AXES]
    matrix[:3] *= mm_per_unit
    return Geometry(matrix)
