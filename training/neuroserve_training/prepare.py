"""Read cases with the server's own readers and preprocessing."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from neuroserve_server.errors import NeuroserveError
from neuroserve_server.formats.nifti import is_nifti, read_nifti
from neuroserve_server.formats.pictures import decode_picture
from neuroserve_server.imaging.grid import HEAD_PIXELS, WorkingGrid, resize
from neuroserve_server.imaging.head import find_head
from neuroserve_server.imaging.regions import BRAIN, Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.limits import Limits, VoxelBudget
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example
from neuroserve_training.index import Case

MaskValues = dict[Region, tuple[int, ...]]

_BRATS: MaskValues = {
    Region.WHOLE: (1, 2, 3, 4),
    Region.CORE: (1, 3, 4),
    Region.ENHANCING: (3, 4),
}
_SLICE_HEAD_PIXELS = 224  # finer than the network's, so that zooming in does not blur
_LARGEST_BRAIN_MM3 = 2.0e6


def read_volume(path: Path) -> Volume:
    content = path.read_bytes()
    try:
        if is_nifti(content):
            return read_nifti(content, VoxelBudget(Limits()))[0][0]
        pages = decode_picture(content, Limits().max_picture_pixels)
    except NeuroserveError as error:
        raise DataError(f"{path}: {error}") from None
    return Volume(pages.astype(np.float32), Geometry.unoriented())


def read_mask(path: Path) -> NDArray[np.float32]:
    """The stored values, so a palette picture gives its indices and not their colors."""
    if path.suffix.lower() == ".png":
        with Image.open(path) as image:
            if image.mode == "P":
                return np.asarray(ImageOps.exif_transpose(image), np.float32)[None]
    return read_volume(path).voxels


def read_regions(case: Case, values: MaskValues | None) -> dict[Region, NDArray[np.bool_]]:
    """The regions that a case's mask labels.

    Without `values`, several values are read as BraTS has them, and a single one as the
    tumor's mass on a slice and as the whole tumor in a volume.
    """
    if case.mask is None:
        return {}
    mask = read_mask(case.mask)
    if values is None:
        found = set(np.unique(mask[mask != 0]).tolist())
        if len(found) <= 1:
            return {Region.CORE if 1 in mask.shape else Region.WHOLE: mask != 0}
        if not found <= set(_BRATS[Region.WHOLE]):
            raise DataError(f"{case.mask} has values outside 0 to 4. Map them with --mask-values.")
        values = _BRATS
    return {region: np.isin(mask, members) for region, members in values.items()}


def prepare(case: Case, values: MaskValues | None = None) -> Example:
    volumes = {sequence: read_volume(path) for sequence, path in case.images.items()}
    reference = volumes.get(Sequence.T1C) or next(iter(volumes.values()))
    masks = {list(Region).index(name): mask for name, mask in read_regions(case, values).items()}
    if case.brain:
        masks[BRAIN] = read_mask(case.brain) != 0
    if not all(volume.shares_grid_with(reference) for volume in volumes.values()) or any(
        mask.shape != reference.voxels.shape for mask in masks.values()
    ):
        raise DataError(f"{case.first_image}: a case's images and masks must share one grid.")
    try:
        pixels = _SLICE_HEAD_PIXELS if reference.is_slice else HEAD_PIXELS
        grid, _ = WorkingGrid.around_head(reference, pixels)
        images = {
            sequence: grid.take(volume.voxels, find_head(grid.orientation.apply(volume.voxels)))
            for sequence, volume in volumes.items()
        }
    except NeuroserveError as error:
        raise DataError(f"{case.first_image}: {error}") from None
    content = reference.voxels != reference.voxels[0, 0, 0]
    stripped = (
        len(grid.planes) == 3 and content.sum() * reference.geometry.voxel_mm3 < _LARGEST_BRAIN_MM3
    )
    if stripped:
        masks.setdefault(BRAIN, content)
    return Example(
        images=images,
        masks={
            channel: resize(grid.crop(mask).astype(np.float32), grid.shape) >= 0.5
            for channel, mask in masks.items()
        },
        spacing=tuple(grid.geometry.spacing_mm.tolist()),
        planes=grid.planes,
        label=case.label,
        skull_stripped=bool(stripped),
    )
