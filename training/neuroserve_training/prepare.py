"""From a case to an example, with the server's own preprocessing."""

import numpy as np
from numpy.typing import NDArray

from neuroserve.dicom_files import is_dicom_file
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.imaging.grid import HEAD_PIXELS, WorkingGrid, resize
from neuroserve_server.imaging.head import find_head
from neuroserve_server.imaging.regions import BRAIN, Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.imaging.volume import Volume
from neuroserve_training.case import Case
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example
from neuroserve_training.reading import assembled, read_mask, read_series, read_volume

__all__ = ["MaskValues", "prepare", "read_mask", "read_regions", "read_volume"]

MaskValues = dict[Region, tuple[int, ...]]

_BRATS: MaskValues = {
    Region.WHOLE: (1, 2, 3, 4),
    Region.CORE: (1, 3, 4),
    Region.ENHANCING: (3, 4),
}
SLICE_HEAD_PIXELS = 224  # finer than the network's, so that zooming in does not blur
_LARGEST_BRAIN_MM3 = 2.0e6


def read_regions(
    case: Case, values: MaskValues | None, reference: Volume | None = None
) -> dict[Region, NDArray[np.bool_]]:
    """The regions that a case's mask labels, on the grid of the series that the server outlines.

    Without `values`, several values are read as BraTS has them, and a single one as the
    tumor's mass on a slice and as the whole tumor in a volume.
    """
    if case.mask is None:
        return {}
    if reference is None and case.images:
        series = read_series(case, only_reference=True)
        reference = (series[0] if len(series) == 1 else assembled(series).reference.series).volume
    mask = read_mask(case.mask, reference)
    if values is None:
        found = set(np.unique(mask[mask != 0]).tolist())
        if len(found) <= 1:
            return {Region.CORE if 1 in mask.shape else Region.WHOLE: mask != 0}
        if not found <= set(_BRATS[Region.WHOLE]) or is_dicom_file(case.mask):
            raise DataError(f"{case.mask} has values unlike BraTS's. Map them with --mask-values.")
        values = _BRATS
    return {region: np.isin(mask, members) for region, members in values.items()}


def prepare(
    case: Case, values: MaskValues | None = None, slice_pixels: int = SLICE_HEAD_PIXELS
) -> Example:
    reference, grid, images = _on_one_grid(case, slice_pixels)
    regions = read_regions(case, values, reference)
    masks = {list(Region).index(name): mask for name, mask in regions.items()}
    if case.brain:
        masks[BRAIN] = read_mask(case.brain, reference) != 0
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


def _on_one_grid(
    case: Case, slice_pixels: int
) -> tuple[Volume, WorkingGrid, dict[Sequence | None, NDArray[np.uint8]]]:
    series = read_series(case)
    volumes = {one.sequence: one.volume for one in series}
    reference = volumes.get(Sequence.T1C) or series[0].volume
    is_named = len(series) == 1 or (len(volumes) == len(series) and None not in volumes)
    try:
        if is_named and all(volume.shares_grid_with(reference) for volume in volumes.values()):
            pixels = slice_pixels if reference.is_slice else HEAD_PIXELS
            grid, _ = WorkingGrid.around_head(reference, pixels)
            heads = {s: find_head(grid.orientation.apply(v.voxels)) for s, v in volumes.items()}
            return reference, grid, {s: grid.take(v.voxels, heads[s]) for s, v in volumes.items()}
        if all(one.volume.is_slice for one in series):
            raise DataError("The slices of a case must share one grid. Or give each a row.")
        scan = assembled(series)
    except NeuroserveError as error:
        raise DataError(f"{case.first_image}: {error}") from None
    return scan.reference.series.volume, scan.grid, {s: image for s, image in scan.images.items()}  # noqa: C416
