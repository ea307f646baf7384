"""Read a case's files with the server's own readers."""

import atexit
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

from neuroserve import file_input
from neuroserve.dicom_files import is_dicom_file
from neuroserve.v1 import transfer_pb2
from neuroserve_server.assembly import assemble
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.nifti import read_nifti
from neuroserve_server.formats.nifti_start import is_nifti
from neuroserve_server.formats.pictures import decode_picture
from neuroserve_server.formats.reading import Input, read_study
from neuroserve_server.imaging.scan import Scan
from neuroserve_server.imaging.study import REFERENCE_ORDER, Sequence, Series, Study
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.limits import Limits, VoxelBudget
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED
from neuroserve_server.models.manifest import NETWORK_FILE
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.models.sessions import SliceNetwork
from neuroserve_server.trace import Trace
from neuroserve_training.case import Case
from neuroserve_training.errors import DataError

_LEAST_KEPT = 0.7  # of a mask's volume, once it is resampled


def inputs_for(case: Case, sequence: Sequence | None, *, named: bool) -> list[transfer_pb2.Input]:
    """One of a case's images, to be sent to a server."""
    path = case.images[sequence]
    files = case.dicom.get(path, (path,))
    return [file_input(file.read_bytes(), sequence if named else None) for file in files]


def read_volume(path: Path) -> Volume:
    try:
        content = path.read_bytes()
        if is_nifti(content):
            return read_nifti(content, VoxelBudget(Limits()))[0][0]
        pages = decode_picture(content, Limits().max_picture_pixels)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except NeuroserveError as error:
        raise DataError(f"{path}: {error}") from None
    return Volume(pages.astype(np.float32), Geometry.unoriented())


def read_series(case: Case, *, only_reference: bool = False) -> list[Series]:
    """With `only_reference`, it leaves out what is sure not to be the series of the mask."""
    images, series = case.images, []
    if only_reference and None not in images:
        images = next({name: images[name]} for name in REFERENCE_ORDER if name in images)
    for sequence, path in images.items():
        if path not in case.dicom:
            series.append(Series(read_volume(path), path.name, sequence))
            continue
        inputs = [Input(file.read_bytes(), sequence) for file in case.dicom[path]]
        try:
            found = read_study(inputs, Limits(), _decoders()).series
        except NeuroserveError as error:
            raise DataError(f"{path}: {error}") from None
        series += [replace(one, name=f"{path.name}, {one.name}") for one in found]
    return series


def assembled(series: list[Series]) -> Scan:
    """Named and registered as the server does it, with the shipped network's guess where needed."""
    with ThreadPoolExecutor() as pool:
        reader = SliceReader(_shipped_network(), False, pool, Trace())
        return assemble(Study(tuple(series)), reader, [])[0]


def read_mask(path: Path, onto: Volume | None = None) -> NDArray[np.float32]:
    """The stored values. One in patient coordinates is brought onto the image's grid."""
    mask = _read_segmentation(path) if is_dicom_file(path) else _read_labels(path)
    if onto is None or mask.shares_grid_with(onto):
        return mask.voxels
    if not (mask.geometry.has_orientation and onto.geometry.has_orientation):
        if mask.voxels.squeeze().shape != onto.voxels.squeeze().shape:
            raise DataError(f"{path} has another size than its image.")
        return mask.voxels.reshape(onto.voxels.shape)
    to_mask = np.linalg.solve(mask.geometry.index_to_lps_mm, onto.geometry.index_to_lps_mm)
    moved: NDArray[np.float32] = ndimage.affine_transform(
        mask.voxels, to_mask, output_shape=onto.voxels.shape, order=0, mode="grid-constant"
    )
    size_mm3 = np.count_nonzero(mask.voxels) * mask.geometry.voxel_mm3
    if np.count_nonzero(moved) * onto.geometry.voxel_mm3 < _LEAST_KEPT * size_mm3:
        raise DataError(f"{path} lies outside its image. Save it with the image's geometry.")
    return moved


def _read_labels(path: Path) -> Volume:
    """A palette picture gives its indices, and not their colors."""
    volume = read_volume(path)
    if path.suffix.lower() == ".png":
        with Image.open(path) as image:
            if image.mode == "P":
                indices = np.asarray(ImageOps.exif_transpose(image), np.float32)
                return replace(volume, voxels=indices[None])
    return volume


def _read_segmentation(path: Path) -> Volume:
    """Each voxel has its segment's number."""
    from highdicom.seg import segread  # noqa: PLC0415  (slow to import)

    try:
        found = segread(path).get_volume(combine_segments=True, skip_overlap_checks=True)
    except Exception:  # damage surfaces as any exception
        raise DataError(f"{path} is no DICOM Segmentation on a regular grid.") from None
    return Volume(np.asarray(found.array, np.float32), Geometry(found.affine))


@cache
def _decoders() -> DecoderPool:
    pool = DecoderPool(2)
    atexit.register(pool.close)
    return pool


@cache
def _shipped_network() -> SliceNetwork:
    return SliceNetwork((SHIPPED / DEFAULT_MODEL / NETWORK_FILE).read_bytes())
