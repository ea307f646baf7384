"""The grid that the network works on, and the way to it and back."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.head import Box, Head, find_head
from neuroserve_server.imaging.volume import RADIOLOGICAL_AXES, Geometry, Volume

CANVAS_PIXELS = 192  # the side of the square that the network is trained on
HEAD_PIXELS = 188
AXIAL, CORONAL, SAGITTAL = range(3)
_FINEST_PIXEL_MM = 1.0
_THICKEST_REFORMATTED_MM = 2.6
_THINNEST_REFORMATTED_SHARE = 0.3  # of the head's length


@dataclass(frozen=True)
class Orientation:
    """The swaps and flips that bring a grid closest to RADIOLOGICAL_AXES, without resampling."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        cosines = RADIOLOGICAL_AXES.T @ geometry.index_to_lps_mm[:3, :3] / geometry.spacing_mm
        down, back, left = abs(cosines).tolist()
        order = max(permutations(range(3)), key=lambda to: down[to[0]] + back[to[1]] + left[to[2]])
        return cls(order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0))

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, so writing to it writes to the array."""
        return np.flip(array.transpose(self.order), self.flipped)

    def to_source_index(self, source_shape: tuple[int, ...]) -> NDArray[np.float64]:
        matrix = np.zeros((4, 4))
        matrix[3, 3] = 1
        for axis, source_axis in enumerate(self.order):
            matrix[source_axis, axis] = -1 if axis in self.flipped else 1
            matrix[source_axis, 3] = source_shape[source_axis] - 1 if axis in self.flipped else 0
        return matrix


@dataclass(frozen=True)
class WorkingGrid:
    """A volume's own axes, turned upright, cropped to the head and scaled to fit the canvas.

    Thick slices stay as they were acquired and give one plane; fine ones give all three.
    """

    source_shape: tuple[int, ...]
    orientation: Orientation
    box: Box  # in the upright volume
    shape: tuple[int, ...]
    geometry: Geometry
    planes: tuple[int, ...]  # the axes along which slices are taken, best first

    @classmethod
    def around_head(cls, volume: Volume, head_pixels: int = HEAD_PIXELS) -> tuple[Self, Head]:
        source = volume.geometry
        orientation = Orientation.of(source)
        upright = orientation.apply(volume.voxels)
        head = find_head(upright)
        counts = np.array([span.stop - span.start for span in head.box])
        spacing = source.spacing_mm[list(orientation.order)]
        extent = counts * spacing
        planes = _planes(upright.shape, extent, spacing, source.has_spacing)
        scaled = [axis for axis in range(3) if len(planes) > 1 or axis != planes[0]]
        pixel = extent[scaled].max() / head_pixels
        if source.has_spacing and not volume.is_slice:
            pixel = max(pixel, min(_FINEST_PIXEL_MM, 1.3 * pixel))
        shape = counts.copy()
        shape[scaled] = np.maximum(1, np.rint(extent[scaled] / pixel))
        to_upright = np.diag([*(counts / shape), 1.0])
        to_upright[:3, 3] = np.array([span.start for span in head.box]) + (counts / shape - 1) / 2
        to_source = orientation.to_source_index(volume.voxels.shape) @ to_upright
        geometry = Geometry(
            source.index_to_lps_mm @ to_source, source.has_spacing, source.has_orientation
        )
        grid = cls(
            volume.voxels.shape, orientation, head.box, tuple(shape.tolist()), geometry, planes
        )
        return grid, head

    def crop(self, source: NDArray[Any]) -> NDArray[Any]:
        """The head's box in an array on the source grid, upright, as a view."""
        return self.orientation.apply(source)[self.box]

    def take(self, source: NDArray[np.float32], head: Head) -> NDArray[np.uint8]:
        """Bring an image from the source grid to this one, normalized."""
        resized = resize(head.normalize(self.crop(source)), self.shape)
        return np.asarray(resized + 0.5, np.uint8)


def _planes(
    shape: tuple[int, ...],
    extent: NDArray[np.float64],
    spacing: NDArray[np.float64],
    has_spacing: bool,
) -> tuple[int, ...]:
    if 1 in shape:
        return (shape.index(1),)
    if not has_spacing:
        return (AXIAL,)
    if spacing.max() > max(_THICKEST_REFORMATTED_MM, 1.5 * spacing.min()):
        return (int(spacing.argmax()),)
    if extent.min() < _THINNEST_REFORMATTED_SHARE * extent.max():
        return (int(extent.argmin()),)
    return (AXIAL, CORONAL, SAGITTAL)


def resize(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Stretch a 3D array over the same extent: averaging where it shrinks, else linear."""
    if array.shape[1:] != shape[1:]:
        array = np.stack([_resize_plane(plane, shape[1], shape[2]) for plane in array])
    if array.shape[0] != shape[0]:
        rows = array.reshape(array.shape[0], -1)
        array = _resize_plane(rows, shape[0], rows.shape[1]).reshape(shape)
    return np.ascontiguousarray(array)


def _resize_plane(plane: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    shrinks = rows * columns * 1.2 < plane.size
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(plane, (columns, rows), interpolation=method)
