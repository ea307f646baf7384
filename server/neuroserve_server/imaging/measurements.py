"""The size and place of what a mask marks."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.components import Component, components
from neuroserve_server.imaging.diameters import Diameters, axial_diameters, slice_diameters
from neuroserve_server.imaging.regions import REGION_VALUES, Region
from neuroserve_server.imaging.volume import Geometry

_MIDLINE_MM = 5.0  # a center this close to the midline is on it
_LEAST_SHARE_OF_LARGEST = 0.005  # smaller parts are crumbs that resampling broke off

Point = tuple[float, ...]


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"
    MIDLINE = "midline"
    BOTH = "both"


@dataclass(frozen=True)
class Lesion:
    voxels: int
    volume_ml: float | None
    side: Side | None
    centroid_lps_mm: Point | None
    centroid_index: Point
    diameter_region: Region
    diameters: Diameters


@dataclass(frozen=True)
class Measurements:
    voxels: dict[Region, int]  # of the regions that can be measured
    volumes_ml: dict[Region, float]
    lesions: list[Lesion]
    side: Side | None
    centroid_lps_mm: Point | None
    in_mm: bool  # else the diameters are in pixels


def measure(
    mask: NDArray[np.uint8],
    geometry: Geometry,
    regions: tuple[Region, ...],
    midline_x_mm: float | None,
) -> Measurements:
    """`regions` are those that the images can show; the others are not measured."""
    marked = mask != 0
    counts = np.bincount(mask[marked], minlength=256)
    voxels = {region: int(counts[list(REGION_VALUES[region])].sum()) for region in regions}
    voxel_ml = geometry.voxel_mm3 / 1000 if geometry.has_spacing and 1 not in mask.shape else None
    parts = components(marked)
    lesions = [
        _lesion(part, mask, geometry, voxel_ml, midline_x_mm)
        for part in parts
        if part.voxels >= _LEAST_SHARE_OF_LARGEST * parts[0].voxels
    ]
    sides = {lesion.side for lesion in lesions}
    center = None
    if lesions and geometry.has_orientation:
        weights = [lesion.voxels for lesion in lesions]
        index = np.average([lesion.centroid_index for lesion in lesions], 0, weights)
        center = tuple(geometry.to_lps_mm(index).tolist())
    return Measurements(
        voxels=voxels,
        volumes_ml={name: count * voxel_ml for name, count in voxels.items()} if voxel_ml else {},
        lesions=lesions,
        side=Side.BOTH if {Side.LEFT, Side.RIGHT} <= sides else lesions[0].side if sides else None,
        centroid_lps_mm=center,
        in_mm=geometry.has_spacing,
    )


def _lesion(
    part: Component,
    mask: NDArray[np.uint8],
    geometry: Geometry,
    voxel_ml: float | None,
    midline_x_mm: float | None,
) -> Lesion:
    index = mean_index(part.inside) + [span.start for span in part.box]
    center = geometry.to_lps_mm(index)
    side = None
    if geometry.has_orientation and midline_x_mm is not None:
        leftward = center[0] - midline_x_mm
        side = Side.LEFT if leftward > 0 else Side.RIGHT
        side = Side.MIDLINE if abs(leftward) <= _MIDLINE_MM else side
    cores = components(part.inside & np.isin(mask[part.box], REGION_VALUES[Region.CORE]))
    spanned = (cores[0] if cores else part).inside
    if 1 in mask.shape:
        axis = mask.shape.index(1)
        diameters = slice_diameters(spanned.squeeze(axis), np.delete(geometry.spacing_mm, axis))
    else:
        diameters = axial_diameters(spanned, geometry)
    return Lesion(
        voxels=part.voxels,
        volume_ml=part.voxels * voxel_ml if voxel_ml else None,
        side=side,
        centroid_lps_mm=tuple(center.tolist()) if geometry.has_orientation else None,
        centroid_index=tuple(index.tolist()),
        diameter_region=Region.CORE if cores else Region.WHOLE,
        diameters=diameters,
    )


def areas(mask: NDArray[np.bool_], axis: int) -> NDArray[np.intp]:
    """The number of true voxels in each slice along `axis`."""
    others = tuple({0, 1, 2} - {axis})
    counts: NDArray[np.intp] = mask.view(np.uint8).sum(others, np.uint32).astype(np.intp)
    return counts


def mean_index(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    return np.array(
        [np.average(np.arange(size), weights=areas(mask, n)) for n, size in enumerate(mask.shape)]
    )
