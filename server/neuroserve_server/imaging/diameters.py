"""A lesion's longest axial diameter and the one at right angles to it, as RANO uses them."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.volume import RADIOLOGICAL_AXES, Geometry

_SEARCH_SAMPLES = 64  # along the lesion, while looking for the plane
_FINE_SAMPLES = 256


@dataclass(frozen=True)
class Diameters:
    longest: float
    perpendicular: float


def axial_diameters(lesion: NDArray[np.bool_], geometry: Geometry) -> Diameters:
    """In the patient's true axial planes, however the grid is tilted."""
    from scipy import ndimage  # noqa: PLC0415  (slow to import, and a picture does without)

    image = np.pad(lesion, 1).astype(np.uint8) * 255
    to_axial = RADIOLOGICAL_AXES.T @ geometry.index_to_lps_mm[:3, :3]
    corners = np.array(list(product(*((0, size - 1) for size in image.shape)))) @ to_axial.T
    low, extent = corners.min(0), np.ptp(corners, axis=0)
    to_index = np.linalg.inv(to_axial)

    def cut(height: float, samples: int) -> tuple[NDArray[np.bool_], float]:
        step = float(extent[1:].max()) / samples
        shape = (1, *(np.ceil(extent[1:] / step).astype(int) + 1))
        origin = to_index @ (height, *low[1:])
        cuts = ndimage.affine_transform(image, to_index * step, origin, shape, order=1)
        return cuts[0] >= 128, step

    slice_step = float(np.abs(to_axial[0]).max())  # so an untilted grid is cut on its own slices
    height_step = slice_step * max(1, round(extent[0] / slice_step / _SEARCH_SAMPLES))
    heights = np.arange(low[0], low[0] + extent[0], height_step)
    best = max(heights, key=lambda at: _longest(cut(at, _SEARCH_SAMPLES)[0])[0])
    return _measure(*cut(best, _FINE_SAMPLES))


def slice_diameters(lesion: NDArray[np.bool_], spacing: NDArray[np.float64]) -> Diameters:
    """Of a (row, column) lesion, in its own plane."""
    image = np.pad(lesion, 1).astype(np.uint8) * 255
    extent = image.shape * spacing
    step = float(extent.max()) / _FINE_SAMPLES
    rows, columns = np.maximum(1, np.rint(extent / step)).astype(int)
    return _measure(cv2.resize(image, (columns, rows)) >= 128, step)


def _longest(cut: NDArray[np.bool_]) -> tuple[float, NDArray[np.float64]]:
    """The length, in samples, and the direction as (x, y)."""
    contours, _ = cv2.findContours(cut.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return 0.0, np.array([1.0, 0.0])
    hull = cv2.convexHull(np.concatenate(contours)).reshape(-1, 2).astype(np.float64)
    chords = (hull[:, None] - hull).reshape(-1, 2)
    chord = chords[np.square(chords).sum(1).argmax()]
    length = float(np.hypot(*chord))
    return length + 0.5, chord / length if length else np.array([1.0, 0.0])


def _measure(cut: NDArray[np.bool_], step: float) -> Diameters:
    length, (dx, dy) = _longest(cut)
    if not length:
        return Diameters(0.0, 0.0)
    y, x = np.nonzero(cut)
    along, across = x * dx + y * dy, y * dx - x * dy
    strip = (along - along.min()).astype(np.intp)
    near, far = np.full(strip.max() + 1, np.inf), np.full(strip.max() + 1, -np.inf)
    np.minimum.at(near, strip, across)
    np.maximum.at(far, strip, across)
    return Diameters(length * step, min(length, float((far - near).max()) + 0.5) * step)
